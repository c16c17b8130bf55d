# The defaults on T and E, with errors of the instrument that are drawn anew for each sky.
#   cobaya-smica campaign validate_instrument.yaml

seeds: 200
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
  leakage: {detectors: {"*": {scatter: {leakage: [0.00005, 0.0002]}}}}

likelihoods:
  frozen: cobaya/planck_ttteee.yaml

priors: {tau: 0.02}
