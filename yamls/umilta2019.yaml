# The simulations of Umiltà et al. (2019, sections 5.1 and 6.2), with their model, errors and priors.
#   cobaya-smica campaign umilta2019.yaml
# `inference: chains` gives marginal means, as theirs are, in about 20 s for each run.

# Some of these models are meant to misfit, and their biases are what is measured.
accept_bad_fit: true

seeds: 30
skies: [set1, set2, set3]
fsky: [0.3, 0.5, 0.6]
bins: {lmin: 100, lmax: 2500, width: 15}

models:
  paper: {preset: umilta2019, smooth: false, split_errors: false}

likelihoods:
  positive:
    cobaya: cobaya/quickstart.yaml
    params:
      A_ps: {prior: {min: 0, max: 500}, ref: 3}
      A_cib: {prior: {min: 0, max: 500}, ref: 3}
      A_dust: {prior: {min: 0, max: 500}, ref: 3}
  no_nuisance:
    cobaya: cobaya/quickstart.yaml
    options: {nuisance: []}
  # Not theirs: the same band powers, with amplitudes of either sign
  signed: cobaya/quickstart.yaml

priors: {tau: 0.02}
