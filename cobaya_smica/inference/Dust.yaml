params:
  # D_500 in µK². Left free, it would widen the error on ns by a fifth and remove no bias.
  A_dust:
    prior: {dist: norm, loc: 0, scale: 5}
    ref: {dist: norm, loc: 0, scale: 1}
    proposal: 3
    latex: A_\mathrm{dust}
