# A SACC file of band powers, relative to the working directory, or example:planck_sim.
# Leave it out to take them from the SmicaRefit theory.
bandpowers: null
# diagonal: the Fisher variances at fixed global parameters. The nuisance terms take up the modes
#   that the bands share.
# full: the covariance with the fit's global parameters marginalised. With SmicaRefit, this is
#   the default.
covariance: diagonal
# Keep only the whole bands with lmin <= l < lmax.
lmin: null
lmax: null
# Terms that are added to the CMB: any of ps, cib, dust and template, and the products of your own
# theories.
nuisance: [ps, cib, dust]
# For the template term: a table of l and D_l in µK², or example:planck_sim
template: null
# Whether to sample the maps' calibration. The theory is divided by y_cal², whose prior is
# 1 ± 0.0025. Giving y_cal in the params block has the same effect.
y_cal: false
# Goes before the names of the nuisance parameters, so that two likelihoods do not share them.
prefix: ""
# Set from the files, so that a chain cannot be resumed with other data.
fingerprint: null
type: CMB
stop_at_error: true
# Evaluations per second
speed: 30000
