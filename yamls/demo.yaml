# The whole flow on a simulated sky, as `cobaya-smica demo` runs it.

label: simulated Planck sky

data:
  # Half-mission spectra of the CMB, dust, a decorrelated CIB and two populations of point sources
  simulation:
    frequencies: [100, 143, 217, 353, 545]
    fsky: 0.5
    seed: 0

bins: {lmin: 100, lmax: 2500, width: 15}

cobaya: cobaya/quickstart.yaml
