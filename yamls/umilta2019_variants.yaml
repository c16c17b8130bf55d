# The cross-tests of Umiltà et al. (2019, sections 5.4 and 6.1 to 6.4), on SET3.
#   cobaya-smica campaign umilta2019_variants.yaml

# Some of these models are meant to misfit, and their biases are what is measured.
accept_bad_fit: true

seeds: 30
skies: [set3]
simulation: {fsky: 0.6}
bins: {lmin: 100, lmax: 2500, width: 15}

models:
  cross: {preset: umilta2019, smooth: false, split_errors: false}
  auto_and_cross: {preset: umilta2019, form: full, smooth: false}

likelihoods:
  positive:
    cobaya: cobaya/quickstart.yaml
    params: &positive
      A_ps: {prior: {min: 0, max: 500}, ref: 3}
      A_cib: {prior: {min: 0, max: 500}, ref: 3}
      A_dust: {prior: {min: 0, max: 500}, ref: 3}
  template:
    cobaya: cobaya/quickstart.yaml
    # This is templates/set3_fsky_0.6.txt of umilta2019.yaml.
    options: {nuisance: [template], template: "example:umilta_set3"}
  free_n_cib:
    cobaya: cobaya/quickstart.yaml
    params:
      <<: *positive
      n_cib: {prior: {dist: norm, loc: -1.3, scale: 0.2}, ref: -1.3, proposal: 0.1}
  y_cal:
    cobaya: cobaya/quickstart.yaml
    options: {y_cal: true}
    params: *positive

priors: {tau: 0.02}
