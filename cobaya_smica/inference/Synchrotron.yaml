params:
  # D_80 in µK². It is signed, because a subtraction can err either way.
  A_sync:
    prior: {min: -500, max: 500}
    ref: {dist: norm, loc: 0, scale: 1}
    proposal: 3
    latex: A_\mathrm{sync}
