# What `cobaya-smica check` fits if an analysis has no cobaya file. The Gaussian priors are ten times
# Planck's errors, and keep data of few multipoles within the emulator's range.

likelihood:
  cobaya_smica.SmicaLikelihood:

theory:
  cobaya_smica.Emulator:
    extra_args: {num_massive_neutrinos: 1, nnu: 3.044}

params:
  ombh2:
    prior: {dist: norm, loc: 0.0223, scale: 0.002}
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {dist: norm, loc: 0.12, scale: 0.015}
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {dist: norm, loc: 1.041, scale: 0.005}
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior: {dist: norm, loc: 0.07, scale: 0.02}
    latex: \tau
  logA:
    prior: {dist: norm, loc: 3.07, scale: 0.15}
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior: {dist: norm, loc: 0.965, scale: 0.05}
    latex: n_\mathrm{s}
  r:
    prior: {min: -0.1, max: 0.5}
    ref: 0.01
    proposal: 0.001
  Alens:
    prior: {min: 0.1, max: 2.2}
    ref: 1
    latex: A_\mathrm{lens}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  H0: {latex: H_0}

sampler:
  evaluate:
