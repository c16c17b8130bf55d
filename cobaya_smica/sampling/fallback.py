"""Going on with cobaya's mcmc, from what importance sampling has learnt."""

from contextlib import suppress
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.input import update_info

from .._util.errors import FitError, InputError
from .history import History
from .learning import moments, tempered

BURN_IN = 0.3


def mcmc_options(given: dict[str, Any] | None) -> dict[str, Any]:
    """All of mcmc's options. cobaya refuses any that it does not know."""
    # Measured speeds would make a seeded chain depend on the machine's load.
    options = {"measure_speeds": False, "learn_every": "200d", "max_tries": "1000d"} | (given or {})
    if options.get("temperature", 1) != 1:  # getdist would not know of it
        raise InputError("a fall-back cannot have a `temperature`. Use the mcmc sampler itself.")
    return update_info({"sampler": {"mcmc": options}})["sampler"]["mcmc"]


def learnt(history: History) -> dict[str, Any]:
    """A seed and, if the draws give them, a covariance, each chain's start, and rough means."""
    rng, start = history.rng(2), dict[str, Any]()
    if history.rounds:
        pooled = history.pooled()
        with suppress(FitError, np.linalg.LinAlgError):
            weights = tempered(pooled.log_weights, 3 * pooled.points.shape[1] + 15)
            mean, covariance = moments(pooled.points, weights)
            np.linalg.cholesky(covariance)
            start["covmat"] = covariance
            start["points"] = rng.choice(pooled.points, mpi.size(), p=weights)
            if (count := pooled.quality().effective_samples) > 50:
                start["mean"], start["error"] = mean, np.sqrt(np.diag(covariance) / count)
    return start | {"seed": int(rng.integers(2**32))}


def run_mcmc(sampler: Any, options: dict[str, Any], start: dict[str, Any]) -> tuple[Any, float]:
    """Run or resume chains in the sampler's place, until they converge and are long enough.

    Returns cobaya's sampler, and its count of effective samples.
    """
    # Importing it compiles code for seconds, wherever numba is installed.
    from cobaya.samplers.mcmc import MCMC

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
        counts, means = zip(*mpi.allgather(_count_and_mean(mcmc, len(names))), strict=True)
        if not mcmc.converged or sum(counts) >= sampler.effective_samples:
            break
        mcmc.converged = False
    if "mean" in start and all(counts):
        error = np.hypot(start["error"], np.sqrt(np.diag(start["covmat"]) / sum(counts)))
        shifts = np.abs(np.average(means, axis=0, weights=counts) - start["mean"]) / error
        if shifts.max() > 5:
            sampler.mpi_warning(
                "The chain's mean of %s is %.0fσ from that of the weighted draws, so one of them "
                "misses part of the posterior. If it has several modes, use nested sampling.",
                names[shifts.argmax()],
                shifts.max(),
            )
    return mcmc, sum(counts)


def _count_and_mean(mcmc: Any, dimension: int) -> tuple[float, np.ndarray]:
    """Of this process's chain: the worst parameter's effective samples, and the means."""
    if len(mcmc.collection) < 100:
        return 0.0, np.zeros(dimension)
    chain = mcmc.collection.skip_samples(BURN_IN).to_getdist()
    return min(map(chain.getEffectiveSamples, range(dimension))), chain.getMeans()[:dimension]
