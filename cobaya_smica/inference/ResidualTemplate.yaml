# A table of l and D_l in µK², or example:planck_sim
template: null
params:
  # The multiple of the template
  A_template:
    prior: {min: -100, max: 100}
    ref: {dist: norm, loc: 0, scale: 0.1}
    proposal: 0.2
    latex: A_\mathrm{template}
