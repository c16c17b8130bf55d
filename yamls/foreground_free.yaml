# A sky with no foregrounds, which tests the pipeline itself (Umiltà et al. 2019, section 6.2).
#   cobaya-smica campaign foreground_free.yaml

seeds: 100
skies: [none]
bins: {lmin: 100, lmax: 2500, width: 15}

models:
  default:
  cmb_alone: {components: [cmb]}

likelihoods:
  frozen: cobaya/quickstart.yaml

priors: {tau: 0.02}
