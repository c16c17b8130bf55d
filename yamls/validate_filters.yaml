# r from maps like those of the Simons Observatory's small telescopes, with a cubic removed along
# each ring. The skies are those of validate_bmodes_pysm.yaml, whose header says what FOLDER holds.
#   cobaya-smica campaign validate_filters.yaml --data-dir FOLDER

seeds: 100
fields: B
# Above 2 nside, the pixels alias E into B, with or without a filter.
bins: {lmin: 30, lmax: 260, width: 10}
simulation:
  sky: none
  foregrounds:
    file: pysm_d1s1/map_d1s1_equ_{frequency}ghz_r7_uKcmb_qu.fits
    frequencies: ["027", "039", "093", "145", "225", "280", "350", "410", "850"]
    unit: uK_CMB
  frame: equatorial
  cosmology: {r: 0}
  instrument: so_sat
  hits: pysm_d1s1/nhits_SAT_r7.FITS
  mask: pysm_d1s1/mask_apodized_r7.fits
  nside: 128
skies:
  unfiltered: {}
  scans: {filter: {degree: 3}}
  scans_uncorrected: {filter: {degree: 3, transfer: none}}
  # One cubic for both fields, with a step at longitude 0: it leaks far more E into B.
  rings: {filter: {degree: 3, span: ring}}
  rings_uncorrected: {filter: {degree: 3, span: ring, transfer: none}}
  # The noise of the shallow edges is spread along the scans.
  unweighted: {filter: {degree: 3, weighted: false}}
  unequal: {filter: {degree: {"27": 1, "39": 1, "93": 3, "145": 3, "225": 9}}}
  car: {filter: {degree: 3}, nside: null, car: {resolution: 30, dec: [-80, 30]}}

likelihoods:
  r: cobaya/tensor.yaml
