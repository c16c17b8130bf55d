params:
  # D_3000 in µK². It is signed, because a subtraction can err either way.
  A_ps:
    prior: {min: -1000, max: 1000}
    ref: {dist: norm, loc: 0, scale: 3}
    proposal: 5
    latex: A_\mathrm{PS}
