"""The widths of the priors on the beams and the leakage, as far as the data choose them.

What all channels share is known only from its prior. So a wide one costs precision, and a narrow
one hides a real error. The channels' disagreement with one another tells which of them is right.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._util.linalg import invert_fisher
from ..model.problem import Problem
from ..model.responses.choice import AUTO, KINDS, NARROWEST, WIDEST
from ..solver.scoring import Solution
from .evidence import width_cost

_DOUBT = 0.1  # the probability, before the data, that the instrument is worse than `NARROWEST`


def with_chosen_widths(problem: Problem, solution: Solution) -> Problem:
    """The problem with a number in place of each width that its model leaves to the data."""
    keys = [key for key in NARROWEST if getattr(problem.model, key) == AUTO]
    if not keys:
        return problem
    table, free, reduced = problem.values, solution.free, solution.reduced
    covariance, column = invert_fisher(reduced.fisher), np.cumsum(free) - 1
    best = solution.state.point.values[free] + covariance @ reduced.gradient
    factors, widths = np.ones(free.size), dict[str, Any]()
    for key in keys:
        response, own = next(f for f in problem.factors if type(f.response) is KINDS[key])
        firsts, chosen = np.ravel(response.width), []  # type: ignore[attr-defined]
        for term, (first, least) in enumerate(zip(firsts, np.ravel(NARROWEST[key]), strict=True)):
            index = np.arange(own.start + term, own.stop, firsts.size)
            index = index[free[index] & ~table.constrained[index]]
            at = column[index]
            scatter = covariance[at[:, None], at] / first**2
            ratio = _by_evidence(best[at] / first, scatter, least / first, WIDEST / first)
            chosen.append(float(f"{first * ratio:.2g}"))
            factors[index] = (first / chosen[-1]) ** 2
        widths[key] = tuple(chosen) if np.ndim(NARROWEST[key]) else chosen[0]
    other = problem.tightened(factors)
    other.model = replace(problem.model, **widths)
    return other


def _by_evidence(mean: np.ndarray, covariance: np.ndarray, least: float, most: float) -> float:
    """The width s of the priors, given the posterior of some parameters under priors of 0 ± 1.

    Beforehand s is `least` or, with the probability `_DOUBT`, uniform in ln s up to `most`. The
    result is the posterior's mean of ln s.
    """
    widths = np.geomspace(least, most, 41)
    prior = np.r_[1 - _DOUBT, np.full(widths.size - 1, _DOUBT / (widths.size - 1))]
    weights = prior * np.exp(-width_cost(mean, covariance, widths) / 2)
    return float(np.exp(np.average(np.log(widths), weights=weights)))
