"""Quick least-squares fits, weighted by the data themselves.

No negative power can make them fail, so they lead a cold start, and compare models cheaply.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..model.components.source import Source
from ..model.parameters import Point
from ..model.problem import Problem
from ..results.errors import check_powers
from ..solver.criteria import Gaussian, LeastSquares
from ..solver.scoring import Solution, solve
from .restarts import search


def least_squares(
    problem: Problem, criterion: LeastSquares, start: Point, tolerance: float, max_steps: int = 200
) -> Solution:
    """Descend in the order that keeps a poor start from going astray."""
    options: dict = {"tolerance": tolerance, "max_steps": max_steps}
    steps = 0
    if (cmb := problem.cmb_part) and not problem.values.fixed[cmb.values].all():
        # Let the foregrounds settle first, or one of them may trade places with a blind CMB.
        law = np.zeros(start.values.size, dtype=bool)
        law[cmb.values] = True
        start = Point(np.where(law, problem.start.values, start.values), start.powers)
        first = solve(
            problem.holding(law), criterion, start, tolerance=30, max_steps=20, bounds=False
        )
        start, steps = first.state.point, first.steps
    found = solve(problem, criterion, start, bounds=False, **options)
    if np.any(found.state.point.powers < problem.powers.lower):
        steps += found.steps
        found = solve(problem, criterion, found.state.point, **options)
    return replace(found, steps=steps + found.steps)


def _annealed(problem: Problem, criterion: LeastSquares) -> Point:
    """A start from which sources of similar SEDs do not trade places.

    Their amplitudes are fitted first. Then their priors are tightened by the factor that the chi²
    is too high, so that no SED or index goes far to make up for the first guess of another.
    """
    table, point = problem.values, problem.start
    guided = np.zeros(table.fixed.size, dtype=bool)
    for part in problem.parts:
        guided[part.values] = isinstance(part.component, Source) and bool(part.component.priors)
    guided &= ~table.fixed & (table.precision > 0) & np.isfinite(table.scale)
    if not guided.any():
        return point
    trial, count, tightness = problem.holding(guided), problem.data.count.sum(), np.inf
    for _ in range(10):
        state = solve(
            trial, criterion, point, tolerance=0.05 * count, max_steps=30, bounds=False
        ).state
        point, tightness = state.point, min(state.measure.cost.sum() / count, tightness / 3)
        if tightness < 2:
            break
        trial = problem.tightened(np.where(guided, 10 * tightness, 1.0))
    return point


def rough_solution(problem: Problem, *, thorough: bool = True) -> Solution:
    """The least-squares solution from the components' first guesses and, if need be, others."""
    criterion = Gaussian(problem.data, problem.data.rough, problem.model.first_exponent)
    attempt = partial(
        least_squares, problem, criterion, tolerance=1.0, max_steps=200 if thorough else 25
    )
    solution = attempt(_annealed(problem, criterion))
    check_powers(problem, solution.powers)
    return search(problem, solution, attempt, loose=False) if thorough else solution
