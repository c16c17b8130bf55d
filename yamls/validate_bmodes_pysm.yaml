# The same as validate_bmodes_r0.yaml on PySM's d1s1 dust and synchrotron, for LiteBIRD and for the
# Simons Observatory's small telescopes. The folder pysm_d1s1 holds the maps, the hits and the mask
# of github.com/komatsu5147/CleanCMB.jl.
#   cobaya-smica campaign validate_bmodes_pysm.yaml --data-dir FOLDER

seeds: 200
fields: B
simulation:
  sky: none
  foregrounds:
    file: pysm_d1s1/map_d1s1_equ_{frequency}ghz_r7_uKcmb_qu.fits
    frequencies: ["027", "039", "093", "145", "225", "280", "350", "410", "850"]
    unit: uK_CMB
  # The files' headers do not say so.
  frame: equatorial
  cosmology: {r: 0}
skies:
  litebird: {instrument: litebird, fsky: 0.5}
  so:
    instrument: so_sat
    hits: pysm_d1s1/nhits_SAT_r7.FITS
    mask: pysm_d1s1/mask_apodized_r7.fits
    bins: {lmin: 30, lmax: 300, width: 10}
  # With a template that holds half of the lensing power
  litebird_delensed: {instrument: litebird, fsky: 0.5, lensing_template: 0.5}
bins:
  edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]

likelihoods:
  r: cobaya/tensor.yaml
