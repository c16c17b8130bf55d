# The tensor-to-scalar ratio from the Simons Observatory's small telescopes, with wrong angles.
#   cobaya-smica campaign validate_angles.yaml

seeds: 200
fields: [E, B]
simulation: {instrument: so_sat, sky: polarised, fsky: 0.1, cosmology: {r: 0}}
bins: {lmin: 30, lmax: 300, width: 15}

skies:
  exact: {}
  common: {detectors: {"*": {angle: 0.5}}}
  drawn: {detectors: {"*": {scatter: {angle: 1}}}}

models:
  default: {}
  no_angles: {angles: 0}

likelihoods:
  r: {cobaya: cobaya/tensor.yaml, options: {fields: [BB]}}

# The model with no angles is wrong, and its bias is measured too.
accept_bad_fit: true
