# B modes from CAR maps of the Simons Observatory's small telescopes, with PySM's d1s1 foregrounds,
# under four weightings. The folder pysm_d1s1 is that of validate_bmodes_pysm.yaml. Its mask is a
# smoothed map of the hits, so the "flat" skies keep only that mask's footprint.
#   cobaya-smica campaign validate_ground_maps.yaml --data-dir FOLDER

seeds: 100
fields: B
simulation:
  sky: none
  instrument: so_sat
  foregrounds:
    file: pysm_d1s1/map_d1s1_equ_{frequency}ghz_r7_uKcmb_qu.fits
    frequencies: ["027", "039", "093", "145", "225", "280", "350", "410", "850"]
    unit: uK_CMB
  frame: equatorial
  car: {resolution: 30, dec: [-80, 30]}
  hits: pysm_d1s1/nhits_SAT_r7.FITS
  cosmology: {r: 0}
skies:
  mask: {mask: pysm_d1s1/mask_apodized_r7.fits}
  mask_weighted: {mask: pysm_d1s1/mask_apodized_r7.fits, weighting: inverse_variance}
  flat:
    mask: &flat {file: pysm_d1s1/mask_apodized_r7.fits, threshold: 0.01, apodise: 10, taper: smooth}
  flat_weighted: {mask: *flat, weighting: inverse_variance}
bins: {lmin: 30, lmax: 300, width: 10}

likelihoods:
  r: cobaya/tensor.yaml
