# How the bias and the error of r depend on the number of foreground dimensions, when the spectral
# indices vary over the sky.
#   cobaya-smica campaign bmodes_dimensions.yaml

# Some of these models are meant to misfit, and their biases are what is measured.
accept_bad_fit: true

seeds: 100
fields: B
simulation: {sky: polarised_varying, instrument: litebird, fsky: 0.5, cosmology: {r: 0.01}}
bins:
  edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]

# The data show three dimensions, whose SEDs can be free.
models:
  default:
  2_free: {components: [cmb, {type: foreground, dimension: 2}]}
  3_free: {components: [cmb, {type: foreground, dimension: 3}]}
  3_held: {components: [cmb, {type: foreground, dimension: 3, held: 3}]}
  4_held: {components: [cmb, {type: foreground, dimension: 4, held: 4}]}
  5_held: {components: [cmb, {type: foreground, dimension: 5, held: 5}]}
  6_held: {components: [cmb, {type: foreground, dimension: 6, held: 6}]}

likelihoods:
  r: cobaya/bmodes.yaml
