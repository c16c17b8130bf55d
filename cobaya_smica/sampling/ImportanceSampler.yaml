# The run ends once every mean and variance is as well known as from this many independent samples.
# Raise it, and resume, to add draws to a finished run.
effective_samples: 2000
# Draws of the fast parameters at each slow point. By default, from the components' `speed`.
fast_draws: null
# After this many draws, the run goes on with mcmc. By default, 20 for each effective sample.
max_draws: null
# Options of cobaya's mcmc, for a run that falls back to it
mcmc: null
# An integer makes the run repeatable, with any number of MPI processes.
seed: null
# Seconds between saves of the draws, from which a killed run resumes
output_every: 30
# Set by the run, to tell getdist what the chain is: uncorrelated, or mcmc after a fall-back.
sampler_type: uncorrelated
