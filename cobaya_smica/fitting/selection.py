"""What the data choose in a model of `Moments`: the centres, the levels and the complexity.

A first fit with wide priors gives the centres and the levels. The model is then nearly linear, so
one more gives the marginal likelihood of any width of the priors, in closed form.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._util.linalg import diagonal, invert_fisher
from ..model.components.cmb import CMB
from ..model.components.foreground import Foreground
from ..model.components.moments import FIRST_COMPLEXITY, GROUPS, Moments
from ..model.expansion import Anchor, Expansion
from ..model.parameters import Point
from ..model.part import Part
from ..model.problem import Problem
from ..solver.linear_system import within_bins
from ..solver.scoring import Solution
from .evidence import width_cost
from .start import rough_solution

_BRIGHT = 100.0  # the mean of (power / error)² over the bins, of which noise gives 1
_FACTORS = np.exp(np.linspace(-3, 4, 15))
_NEEDED = 3.0  # the rise of -2 ln(evidence) below which a factor is ruled out
_MARGIN = 3.0  # over the least factor that the data allow
_MOST = 15.0  # beyond it the foregrounds could take up a wrong beam, which must fail the verdict
_LEAST_IN_BB = 2.5
_MARGIN_IN_BB = 7.0  # over the largest moment that is detected


def unanchored(problem: Problem) -> list[str]:
    """The names of the components for which the data have yet to choose."""
    return [c.name for c in problem.model.components if isinstance(c, Moments) and not c.anchors]


def _parts(problem: Problem, names: list[str]) -> list[tuple[Part, Moments]]:
    pairs = ((part, part.component) for part in problem.parts)
    return [(part, c) for part, c in pairs if isinstance(c, Moments) and c.name in names]


def _changed(problem: Problem, changes: dict[str, dict[str, Any]]) -> Problem:
    """The problem with new options for some components."""
    components: list[Any] = list(problem.model.components)
    components = [replace(c, **changes[c.name]) if c.name in changes else c for c in components]
    model = replace(problem.model, components=tuple(components))
    return Problem(problem.data.spectra, model, problem.data)


def anchored(problem: Problem, solution: Solution) -> Problem:
    """The problem with each emission expanded about the SED, and at the level, of a solution."""
    values, powers = solution.state.point
    sigma = np.zeros(values.size)
    sigma[solution.free] = np.sqrt(np.diag(invert_fisher(solution.reduced.fisher)))
    variance = diagonal(within_bins(solution.powers.covariance(), len(powers)))
    squares = np.divide(powers**2, variance, out=np.zeros_like(powers), where=variance > 0)
    significance = squares.sum(axis=0) / np.maximum((variance > 0).sum(axis=0), 1)
    parts, start = _parts(problem, unanchored(problem)), values.copy()
    anchors: dict[str, Anchor] = {}
    for part, component in parts:
        own = values[part.values], sigma[part.values], significance[part.powers]
        if not component.times:
            anchors |= {k: _anchor(component, e, *own) for k, e in component.expansions.items()}
        # The new centres take the place of these terms.
        moved = np.array([term.kind == "centre" for term in component.linear], dtype=bool)
        start[part.values][moved & solution.free[part.values]] = 0
    changes = {
        component.name: {
            "anchors": {k: anchors.get(k, one.anchor) for k, one in component.expansions.items()},
            "terms": tuple(term.name for term in component.linear + component.powers),
        }
        for _, component in parts
    }
    other = _changed(problem, changes)
    other.values.start, other.powers.start = start, powers
    return other


def centred(problem: Problem) -> Problem:
    """The problem with each polarised `Foreground` that follows known SEDs given their centres.

    These are the default model's, so that one selection serves both.
    """
    model, data = problem.model, problem.data
    lacking = [c for c in model.components if isinstance(c, Foreground) and not c.centre]
    if not (data.polarised and any(c.held or c.guided for c in lacking)):
        return problem
    components = (CMB(), Moments(), *(c for c in model.components if c.instrumental))
    default = Problem(
        data.spectra, replace(model, components=components, fixed={}, priors={}), data
    )
    chosen: Any = anchored(default, rough_solution(default, thorough=False)).model.components[1]
    centre = tuple(round(value, 3) for anchor in chosen.anchors.values() for value in anchor.centre)
    changes = {c.name: {"centre": centre} for c in lacking}
    return _changed(problem, changes)


def _anchor(
    component: Moments,
    one: Expansion,
    values: np.ndarray,
    sigma: np.ndarray,
    significance: np.ndarray,
) -> Anchor:
    """One Gauss-Newton step of an SED's parameters: δβ is the first moment over the power."""
    share, moves = 1.0, {}
    for term, value, error in zip(component.linear, values, sigma, strict=True):
        if term.subject and term.subject[0] == one.name and term.kind == "amplitude":
            share = float(np.clip(np.hypot(max(value, 0), error) / one.anchor.bound[0], 1e-3, 2))
        elif term.subject and term.subject[0] == one.name and term.kind == "centre":
            moves[term.subject[1].option] = value * term.subject[1].unit
    centre = [
        float(mean + np.clip(moves.get(option, 0.0) / max(share, 0.5), -3 * width, 3 * width))
        for option, (mean, width) in one.emission.centre.items()
    ]
    bright = any(
        term.subject and term.subject[0] == one.name and squares > _BRIGHT
        for term, squares in zip(component.powers, significance, strict=True)
    )
    return replace(one.anchor, centre=tuple(centre), share=share, bright=bright)


class _Posterior:
    """The free global parameters of a linear fit, for any widths of their priors."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        table, free, reduced = problem.values, solution.free, solution.reduced
        self.precision = table.precision[free]
        offset = (table.mean - solution.state.point.values)[free]
        self._fisher = reduced.fisher - np.diag(self.precision)
        self._gradient = reduced.gradient - reduced.fisher @ offset

    def of(self, index: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of some parameters, in units of these new prior `widths`."""
        self.precision[index] = widths**-2.0
        rows = invert_fisher(self._fisher + np.diag(self.precision))[index] / widths[:, None]
        return rows @ self._gradient, rows[:, index] / widths


def with_complexity(problem: Problem, solution: Solution, names: list[str]) -> Problem:
    """The problem with the `complexity` that the data choose for the components of these names."""
    posterior, column = _Posterior(problem, solution), np.cumsum(solution.free) - 1
    open_to = solution.free & ~problem.values.constrained
    components, factors = {c.name: c for c in problem.model.components}, np.ones(open_to.size)
    for part, component in _parts(problem, names):
        complexity, unit = dict(component.complexity), component.widths(dict.fromkeys(GROUPS, 1.0))
        for group in (group for group in GROUPS if group not in complexity):
            own = np.array([term.kind == group for term in component.linear], dtype=bool)
            if (own := own & open_to[part.values]).any():
                in_bb = (group, part.spectrum) == ("moments", "BB")
                choose, index = _by_detection if in_bb else _by_evidence, column[part.values][own]
                complexity[group] = factor = float(min(choose(posterior, index, unit[own]), _MOST))
                posterior.precision[index] = (factor * unit[own]) ** -2.0
                factors[part.values][own] = (FIRST_COMPLEXITY / factor) ** 2
        components[component.name] = replace(component, complexity=complexity)
    other = problem.tightened(factors)
    other.model = replace(problem.model, components=tuple(components.values()))
    return other


def under_priors(problem: Problem, before: Problem, solution: Solution) -> Solution:
    """A solution of `before`, moved to where the linear model has its minimum under new priors."""
    free, reduced, (values, powers) = solution.free, solution.reduced, solution.state.point
    extra = (problem.values.precision - before.values.precision)[free]
    gradient = reduced.gradient + extra * (problem.values.mean - values)[free]
    step = np.zeros(values.size)
    step[free] = invert_fisher(reduced.fisher + np.diag(extra)) @ gradient
    step = np.maximum(step, problem.values.lower - values)
    powers = np.maximum(powers - reduced.coupling @ step[free], problem.powers.lower)
    return replace(solution, state=replace(solution.state, point=Point(values + step, powers)))


def _by_evidence(posterior: _Posterior, index: np.ndarray, unit: np.ndarray) -> float:
    """The factor's posterior mean, under a prior of 0 ± 1 on its logarithm.

    Where the data need the terms, the physical model is wrong, and its errors are far from
    Gaussian. So the factor is at least `_MARGIN` times the least that they allow.
    """
    cost = width_cost(*posterior.of(index, _FACTORS[-1] * unit), _FACTORS / _FACTORS[-1])
    weights = np.exp(-(cost + np.log(_FACTORS) ** 2) / 2)
    falling = np.minimum.accumulate(cost[: cost.argmin() + 1])
    least = np.interp(-_NEEDED, -falling, _FACTORS[: falling.size], left=0.0)
    return max(weights @ _FACTORS / weights.sum(), _MARGIN * float(least))


def _by_detection(posterior: _Posterior, index: np.ndarray, unit: np.ndarray) -> float:
    """In B modes, moments that the data barely see can still outshine r.

    So the factor never falls below `_LEAST_IN_BB`, and follows the largest term less its error.
    """
    mean, covariance = posterior.of(index, _LEAST_IN_BB * unit)
    detected = np.max(np.abs(mean) - np.sqrt(np.diag(covariance)))
    return _LEAST_IN_BB * max(1.0, _MARGIN_IN_BB * detected)
