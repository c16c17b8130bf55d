# The tensor-to-scalar ratio from one simulated sky of a LiteBIRD-like survey (docs/bmodes.md).
#   cobaya-smica run tensor_forecast.yaml

label: LiteBIRD-like, r = 0.01

data:
  fields: B
  simulation: {instrument: litebird, sky: polarised, fsky: 0.5, cosmology: {r: 0.01}}

bins:
  edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]

cobaya: cobaya/bmodes.yaml
