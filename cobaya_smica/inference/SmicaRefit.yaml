# A SACC file of spectra (the spectra.fits of a run), or example:planck_sim
spectra: null
# The `model` block of an analysis file, a preset's name, or a saved fit (fit.npz), whose spectra
# are used if none are given. By default, the default model for the channels.
model: null
# The model's global parameters to sample, by name; * and ? match several. The others are refitted
# at each step. Each gets a wide flat prior, and keeps any Gaussian prior that the model gives it.
sample: []
# The run stops once more than this share of the refits has failed, and at least ten have.
max_failures: 0.01
# Set from the files, so that a chain cannot be resumed with other data.
fingerprint: null
stop_at_error: true
# Evaluations per second
speed: 800
