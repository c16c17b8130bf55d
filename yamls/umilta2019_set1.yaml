# SET1 with the model that Umiltà et al. (2019, section 5.1) keep for it: dust and the CIB as two
# independent sources.
#   cobaya-smica campaign umilta2019_set1.yaml

seeds: 30
skies: [set1]
bins: {lmin: 100, lmax: 2500, width: 15}

models:
  paper:
    components: [cmb, {type: foreground, dimension: 2, diagonal: true}, shot_noise]
    smooth: false
    split_errors: false
