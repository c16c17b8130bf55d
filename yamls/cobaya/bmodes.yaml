# The tensor-to-scalar ratio and the lensing amplitude from BB band powers, with ΛCDM fixed at the
# simulations' input. `cobaya-smica run` supplies `bandpowers`.

likelihood:
  cobaya_smica.SmicaLikelihood:
    nuisance: []

theory:
  cobaya_smica.Emulator:
    # CAMB's lensed BB needs a high lmax, even for band powers that stop early.
    extra_args: {lens_potential_accuracy: 1, num_massive_neutrinos: 1, nnu: 3.044, lmax: 2500}

params:
  # Signed, so that r = 0 is not at a bound. For an upper limit, set `min: 0`.
  r:
    prior: {min: -0.1, max: 0.5}
    ref: {dist: norm, loc: 0.01, scale: 0.001}
    proposal: 0.001
    latex: r
  Alens:
    prior: {min: 0.1, max: 2.2}
    ref: {dist: norm, loc: 1, scale: 0.01}
    proposal: 0.02
    latex: A_\mathrm{lens}
  H0: 67.31
  ombh2: 0.02222
  omch2: 0.1197
  tau: 0.078
  As: 2.195511e-9
  ns: 0.9655
  mnu: 0.06

sampler:
  cobaya_smica.ImportanceSampler:
    effective_samples: 10000

output: chains/bmodes
