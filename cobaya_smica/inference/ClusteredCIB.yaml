params:
  # D_3000 in µK². It is signed, because a subtraction can err either way.
  A_cib:
    prior: {min: -500, max: 500}
    ref: {dist: norm, loc: 0, scale: 3}
    proposal: 3
    latex: A_\mathrm{CIB}
  # The index of C_l. To sample it, give it a prior: Umiltà et al. use -1.3 ± 0.2.
  n_cib:
    value: -1.3
    latex: n_\mathrm{CIB}
