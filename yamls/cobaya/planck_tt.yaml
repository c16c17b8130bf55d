# ΛCDM from Planck's temperature band powers. `cobaya-smica run` supplies `bandpowers`.

likelihood:
  cobaya_smica.SmicaLikelihood:

theory:
  cobaya_smica.Emulator:
    extra_args: {lens_potential_accuracy: 1, num_massive_neutrinos: 1, nnu: 3.044}

params:
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0222, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.0005}
    proposal: 0.0005
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.0409, scale: 0.0002}
    proposal: 0.0002
    latex: 100\theta_\mathrm{MC}
    drop: true
  # Temperature alone does not measure tau. This is the prior of Planck 2015 and of the reference.
  tau:
    prior: {dist: norm, loc: 0.07, scale: 0.02}
    ref: {dist: norm, loc: 0.078, scale: 0.002}
    proposal: 0.003
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.09, scale: 0.002}
    proposal: 0.001
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.002}
    proposal: 0.002
    latex: n_\mathrm{s}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  mnu: 0.06
  H0: {latex: H_0}
  omegam: {latex: '\Omega_\mathrm{m}'}
  omegal: {latex: '\Omega_\Lambda'}
  sigma8: {latex: '\sigma_8'}

sampler:
  cobaya_smica.ImportanceSampler:
    effective_samples: 10000

output: chains/planck_tt
