# SET3 with the 857 GHz channel and a third foreground dimension (Umiltà et al. 2019, section 5.3).
# Compare it with cross/positive of umilta2019_variants.yaml.
#   cobaya-smica campaign umilta2019_857.yaml

# Some of these models are meant to misfit, and their biases are what is measured.
accept_bad_fit: true

seeds: 30
skies: [set3]
simulation: {instrument: planck_857, fsky: 0.6}
bins: {lmin: 100, lmax: 2500, width: 15}

models:
  paper:
    components: [cmb, {type: foreground, dimension: 3}, shot_noise]
    smooth: false
    split_errors: false

likelihoods:
  positive:
    cobaya: cobaya/quickstart.yaml
    params:
      A_ps: {prior: {min: 0, max: 500}, ref: 3}
      A_cib: {prior: {min: 0, max: 500}, ref: 3}
      A_dust: {prior: {min: 0, max: 500}, ref: 3}

priors: {tau: 0.02}
