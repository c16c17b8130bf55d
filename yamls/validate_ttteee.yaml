# The defaults on temperature and E modes together, with polarised dust and synchrotron.
#   cobaya-smica campaign validate_ttteee.yaml

seeds: 200
fields: [T, E]
skies: [set3, polarised_varying]
simulation: {instrument: planck_pol, fsky: 0.5}
bins: {lmin: 30, lmax: 2500, width: 30}

likelihoods:
  frozen: cobaya/planck_ttteee.yaml

priors: {tau: 0.02}
