# The tensor-to-scalar ratio from a LiteBIRD-like survey, with the default model. The dust and the
# synchrotron have uniform spectral indices, or ones that vary over the sky.
#   cobaya-smica campaign validate_bmodes.yaml

seeds: 200
fields: B
simulation: {instrument: litebird, fsky: 0.5}
skies:
  uniform: {sky: polarised, cosmology: {r: 0.01}}
  uniform_r0: {sky: polarised, cosmology: {r: 0}}
  varying: {sky: polarised_varying, cosmology: {r: 0.01}}
  varying_r0: {sky: polarised_varying, cosmology: {r: 0}}
bins:
  edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]

likelihoods:
  r: {cobaya: cobaya/bmodes.yaml, test: {r: 0}}
