# Errors of the beams and leakage that are 5 and 10 times the default priors, which must widen.
#   cobaya-smica campaign validate_poor_instrument.yaml

seeds: 100
fields: [T, E]
simulation: {instrument: planck_pol, sky: polarised, fsky: 0.5}
bins: {lmin: 30, lmax: 2480, width: 50}

skies:
  beams: {detectors: {"*": {scatter: {beam_error: 0.005}}}}
  leakage: {detectors: {"*": {scatter: {leakage: [0.00005, 0.002]}}}}

models:
  default: {}
  exact: {beams: 0, leakage: 0}

likelihoods:
  frozen: cobaya/planck_ttteee.yaml

priors: {tau: 0.02}
# The exact instrument is a wrong model, whose bias is measured too.
accept_bad_fit: true
