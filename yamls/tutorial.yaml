# The sky of the tutorial (docs/tutorial.md): four Planck-like channels, each in two half missions.
#   cobaya-smica simulate tutorial.yaml -o maps

label: tutorial

data:
  simulation:
    frequencies: [100, 143, 217, 353]
    fsky: 0.6
    nside: 512
    seed: 0

bins: {lmin: 40, lmax: 1000, width: 20}

cobaya: cobaya/lcdm.yaml
