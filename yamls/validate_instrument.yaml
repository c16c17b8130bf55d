# The defaults on T and E, with errors of the instrument that are drawn anew for each sky.
#   cobaya-smica campaign validate_instrument.yaml

seeds: 100
fields: [T, E]
simulation: {instrument: planck_pol, sky: polarised, fsky: 0.5}
bins: {lmin: 30, lmax: 2480, width: 50}

skies:
  # At the widths of the default priors. The reference's efficiency is the likelihood's y_pol.
  gains:
    detectors:
      "*": {scatter: {gain: 0.02, efficiency: 0.05}}
      "143": {scatter: {efficiency: 0.05}}
  beams: {detectors: {"*": {scatter: {beam_error: 0.001}}}}
  leakage: {detectors: {"*": {scatter: {leakage: [0.0002, 0.0002]}}}}
  # Larger ones, for which the data must widen the priors
  poor_beams: {detectors: {"*": {scatter: {beam_error: 0.005}}}}
  poor_leakage: {detectors: {"*": {scatter: {leakage: [0.0002, 0.002]}}}}

models:
  default: {}
  exact: {beams: 0, leakage: 0}

likelihoods:
  frozen: cobaya/planck_ttteee.yaml

priors: {tau: 0.02}
# The exact instrument is a wrong model, whose bias is measured too.
accept_bad_fit: true
