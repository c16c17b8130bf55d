# The simulations of Patanchon et al. (2005, section 2.2): eight WMAP detectors with uneven noise.
# Theirs hold the CMB alone; the second sky adds the residuals that they found in the real maps.
#   cobaya-smica campaign patanchon2005.yaml

# Some of these models are meant to misfit, and their biases are what is measured.
accept_bad_fit: true

seeds: 400
skies: [none, wmap]
simulation: {instrument: wmap, fsky: 0.85, splits: 1}
bins:
  edges: [2, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 120, 140, 160, 180, 200, 220, 240, 260, 280,
          300, 325, 350, 375, 400, 450, 500, 550, 600, 650, 700]

models:
  one_component: {components: [{type: cmb, blind: true}]}
  three_components: patanchon2005
