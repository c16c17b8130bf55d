# The parametric model's r, with bands that are shifted anew for each sky, and a birefringence.
#   cobaya-smica campaign validate_bands.yaml

seeds: 200
fields: [E, B]
simulation: {instrument: so_sat, sky: polarised, fsky: 0.1, cosmology: {r: 0}}
bins: {lmin: 30, lmax: 300, width: 15}

skies:
  shifted:
    birefringence: 0.35
    detectors: {"*": {scatter: {band_shift: 0.01, angle: 1}}}

models:
  fitted: {preset: parametric, band_shifts: 0.01, birefringence: .inf}

likelihoods:
  r: {cobaya: cobaya/tensor.yaml, options: {fields: [BB]}}
