# B modes as real maps, masked and purified, beside the fast draws of the same sky.
#   cobaya-smica campaign validate_polarised_maps.yaml

seeds: 60
fields: B
simulation: {sky: polarised_varying, instrument: litebird, fsky: 0.5, cosmology: {r: 0.01}}
skies:
  draws: {}
  maps: {nside: 128}
bins:
  edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]

likelihoods:
  r: cobaya/bmodes.yaml
