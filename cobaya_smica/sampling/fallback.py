"""Going on with cobaya's mcmc, from what importance sampling has learnt."""

from contextlib import suppress
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.input import update_info
from cobaya.samplers.mcmc import MCMC

from ..data.errors import FitError
from .history import History
from .learning import moments, tempered

BURN_IN = 0.3


def mcmc_options(given: dict[str, Any] | None) -> dict[str, Any]:
    """All of mcmc's options. cobaya refuses any that it does not know."""
    # Measured speeds would make a seeded chain depend on the machine's load.
    options = {"measure_speeds": False, "learn_every": "200d", "max_tries": "1000d"} | (given or {})
    return update_info({"sampler": {"mcmc": options}})["sampler"]["mcmc"]


def learnt(history: History) -> dict[str, Any]:
    """A seed and, if the draws give them, a covariance and a starting point for each chain."""
    rng, start = history.rng(2), dict[str, Any]()
    if history.rounds:
        pooled = history.pooled()
        with suppress(FitError, np.linalg.LinAlgError):
            weights = tempered(pooled.log_weights, 3 * pooled.points.shape[1] + 15)
            np.linalg.cholesky(covariance := moments(pooled.points, weights)[1])
            start = {
                "covmat": covariance,
                "points": rng.choice(pooled.points, mpi.size(), p=weights),
            }
    return start | {"seed": int(rng.integers(2**32))}


def run_mcmc(sampler: Any, options: dict[str, Any], start: dict[str, Any]) -> tuple[Any, float]:
    """Run or resume chains in the sampler's place, until they converge and are long enough.

    Returns cobaya's sampler, and its count of effective samples.
    """
    model, names = sampler.model, sampler.model.prior.params
    options = options | {"seed": start["seed"]}
    if "covmat" in start:
        options |= {"covmat": start["covmat"], "covmat_params": names}
        model.prior.set_reference(dict(zip(names, start["points"][mpi.rank()], strict=True)))
    # Under the sampler's name, so that cobaya takes the checkpoint for its own when it resumes.
    mcmc = MCMC(options, model, sampler.output, sampler.packages_path, sampler.get_name())
    mcmc.converged = False
    while True:
        mcmc.run()
        count = sum(mpi.allgather(_effective_samples(mcmc, len(names))))
        if not mcmc.converged or count >= sampler.effective_samples:
            return mcmc, count
        mcmc.converged = False


def _effective_samples(mcmc: Any, dimension: int) -> float:
    """Of the worst parameter in this process's chain, from its autocorrelation."""
    if len(mcmc.collection) < 100:
        return 0.0
    chain = mcmc.collection.skip_samples(BURN_IN).to_getdist()
    return min(chain.getEffectiveSamples(j) for j in range(dimension))
