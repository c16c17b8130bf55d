"""Leaving local minima, by starting again from where the components suggest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._util.linalg import invert_fisher
from ..model.parameters import Point
from ..model.part import Part
from ..model.problem import Problem
from ..solver.scoring import Solution

_LOOSE = 0.02


def search(
    problem: Problem, best: Solution, attempt: Callable[[Point], Solution | None], *, loose: bool
) -> Solution:
    """The best of a solution and its restarts.

    A law that fits well and has small errors has no rival, so most fits try none.
    """
    for _ in range(3):
        others = [found for start in _restarts(problem, best, loose) if (found := attempt(start))]
        other = min(others, key=lambda found: found.state.cost, default=best)
        gain, steps = best.state.cost - other.state.cost, best.steps + sum(s.steps for s in others)
        best = replace(other if gain > 0.02 else best, steps=steps)
        if gain < 1:
            break
    return best


def _restarts(problem: Problem, solution: Solution, loose: bool) -> list[Point]:
    """Other starts for every component if the fit is bad, or else for the `loose` ones."""
    data, table, point, free = problem.data, problem.values, solution.state.point, solution.free
    dof = data.count.sum() - solution.powers.free.sum()
    # Eq. 17's weights leave out a term, which raises its sum of squares by up to a half.
    chi2 = np.sum(solution.powers.residual**2) + table.penalty(point.values)
    bad = chi2 > dof * (1.5 if loose else 1) + 4 * np.sqrt(2 * dof)
    if not (bad or loose):
        return []
    looseness = np.zeros(free.size)  # errors, in units of the range of linearity
    fisher, scales = solution.reduced.fisher, problem.scales(point.values)[free]
    regular = fisher + np.diag(1e-12 * np.diag(fisher) + scales**-2.0 + 1e-300)
    looseness[free] = np.sqrt(np.abs(np.diag(invert_fisher(regular)))) / scales
    if cmb := problem.cmb_part:  # a blind CMB's law trades with the foregrounds'
        looseness = np.maximum(looseness, looseness[cmb.values].max(initial=0) / 2)
    # A loose term of fixed shape has adapted to this minimum, and would lead back to it.
    starts, afresh = [], np.zeros(free.size, dtype=bool)
    for part in problem.parts:
        afresh[part.values] = part.powers.stop == part.powers.start
    afresh &= free & (looseness > _LOOSE)
    for part in problem.parts:
        pinned = (table.fixed | table.constrained)[part.values].any()
        if pinned or not (bad or (loose and np.any(looseness[part.values] > _LOOSE))):
            continue
        for values in part.component.restarts(
            point.values[part.values],
            _Near(problem, solution, part, looseness[part.values].max(initial=0)),
        ):
            starts.append(Point(np.where(afresh, table.start, point.values), point.powers))
            starts[-1].values[part.values] = values
    return starts


@dataclass(frozen=True)
class _Near:
    """The `Neighbourhood` of one part at a solution."""

    problem: Problem
    solution: Solution
    part: Part
    looseness: float

    def share(self) -> np.ndarray:
        point = self.solution.state.point
        residual = self.problem.data.to_channels(self.problem.residual(point))[:, *self.part.block]
        return residual + self.part.component.matrix(*self.part.of(point))
