"""A fit from a cold start: the stages that lead the solver to the minimum, and then its errors."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._util.errors import FitError, InputError, blame
from .._util.linalg import positive_definite
from ..data.spectra import Spectra
from ..model.model import Model
from ..model.observation import Observation
from ..model.parameters import Point
from ..model.presets import complete
from ..model.problem import Problem
from ..results.assessment import assess
from ..results.fit import Fit
from ..results.smooth_model import estimate_exponent, smooth_point, total_matrices
from ..solver.criteria import Gaussian, KullbackLeibler, LeastSquares
from ..solver.scoring import Solution, solve
from .blind import check_identified, with_dimension
from .fields import join_fields, needs_first_guesses
from .response_widths import with_chosen_widths
from .restarts import search
from .selection import anchored, centred, unanchored, under_priors, with_complexity
from .start import least_squares, rough_solution


class BadFitWarning(UserWarning):
    """The fit's `verdict` has failures or doubts."""


def fit(spectra: Spectra, model: Model | None = None) -> Fit:
    """Fit a model of the CMB, the foregrounds and the instrument to spectra.

    In each bin the model is R = B O Bᵀ + N, where O sums the sky's components, B is the
    instrument's response and N is the noise. No starting values are needed.

    Parameters
    ----------
    spectra
        The auto- and cross-spectra of all the maps.
    model
        By default, the default model for these channels.

    Returns
    -------
    Fit
        The band powers, parameters, components and verdict.

    Raises
    ------
    FitError
        If the fit does not converge, or its parameters are degenerate.

    Warns
    -----
    BadFitWarning
        If the verdict has failures or doubts. The fit is still returned.
    """
    result = fit_problem(prepare(spectra, model))
    if faults := result.verdict.failures + result.verdict.doubts:
        warnings.warn(" ".join(faults), BadFitWarning, stacklevel=2)
    return result


def check_size(spectra: Spectra, model: Model) -> None:
    """Refuse at once a fit that is beyond the limits."""
    Problem(spectra, complete(replace(model, fixed={}, priors={}), spectra))


def prepare(spectra: Spectra, model: Model | None) -> Problem:
    """The problem of a model, with its defaults chosen and any separate calibration made."""
    model = complete(model, spectra)
    if len(spectra.fields) > 1 and needs_first_guesses(model):
        problem = join_fields(spectra, model)
    else:
        problem = with_dimension(centred(Problem(spectra, model)))
    model = problem.model
    if model.calibration_lmax and (model.calibration or model.efficiency):
        with blame("calibration_lmax"):
            low = spectra.cut(lmax=model.calibration_lmax)
            first = fit_problem(Problem(low, _in_first_bins(model, len(low.bins))))
        gains = {name: first.parameters[name].value for name in problem.values.names[problem.gains]}
        fixed = {**gains, **model.fixed}
        problem = Problem(spectra, replace(model, fixed=fixed), problem.data)
    return problem


def _in_first_bins(model: Model, count: int) -> Model:
    def cut(value: Any) -> Any:
        return value[:count] if np.ndim(value) else value

    return replace(
        model,
        fixed={name: cut(value) for name, value in model.fixed.items()},
        priors={name: (cut(mean), cut(width)) for name, (mean, width) in model.priors.items()},
    )


class Minimum(NamedTuple):
    """A solution, with its problem, criterion's name, smooth model and mask exponent."""

    problem: Problem
    solution: Solution
    criterion: str
    smooth: Point
    exponent: float


def minimise(problem: Problem) -> Minimum:
    data, model = problem.data, problem.model
    criterion = _criterion(data, model)
    exponent = model.first_exponent
    estimated = model.mask_exponent is None and data.spectra.fits_exponent
    solution = rough_solution(problem)
    steps = solution.steps
    if names := unanchored(problem):
        point = solution.state.point
        total = total_matrices(problem, smooth_point(problem, point, solution.powers))
        if estimated:
            exponent = estimate_exponent(problem, point, total, exponent)
        problem = anchored(problem, solution)
        solution = solve(problem, Gaussian(data, total, exponent), problem.start, tolerance=1.0)
        steps += solution.steps
    chosen = with_complexity(problem, solution, names) if names else problem
    if (chosen := with_chosen_widths(chosen, solution)) is not problem:
        problem, moved = chosen, under_priors(chosen, problem, solution)
        # That step can leave a bin of few modes with a matrix at which the divergence is undefined.
        if criterion == Gaussian.name or _is_positive(problem, moved.state.point).all():
            solution = moved
    start = _positive_start(problem, solution) if criterion == KullbackLeibler.name else None
    if start:
        solution = _minimise_divergence(problem, start)
        smooth = smooth_point(problem, solution.state.point, solution.powers)
    elif model.criterion == KullbackLeibler.name:
        raise FitError(
            "the model's matrices are not positive definite, so the Kullback-Leibler criterion is "
            "undefined. Check any fixed values, or use `criterion: gaussian`."
        )
    else:
        criterion = Gaussian.name
        # The covariance follows the model, which it then barely moves.
        for again in (False, True):
            point = solution.state.point
            smooth = smooth_point(problem, point, solution.powers)
            total = total_matrices(problem, smooth)
            if estimated:
                exponent = estimate_exponent(problem, point, total, exponent)
            descend = partial(solve, problem, Gaussian(data, total, exponent))
            solution = first = descend(point)
            if again:
                break
            solution = search(problem, first, descend, loose=True)
            if names and solution.state is first.state:  # the selection was the first round
                break
            steps += solution.steps
    solution = replace(solution, steps=steps + solution.steps)
    return Minimum(problem, solution, criterion, smooth, exponent)


def fit_problem(problem: Problem) -> Fit:
    problem, solution, criterion, smooth, exponent = minimise(problem)
    steps = solution.steps
    # A degeneracy is the more useful diagnosis, so the errors come before the other checks.
    result = assess(problem, solution.state.point, criterion, smooth, exponent, steps)
    if not solution.converged:
        raise FitError(
            f"the fit did not converge: after {steps} steps its chi² could still fall by "
            f"{solution.remaining:.2g}. The model may have more freedom than the data can use: "
            "lower a `dimension`, remove a component or add priors."
        )
    check_identified(result)
    return result


def _minimise_divergence(problem: Problem, start: Point) -> Solution:
    criterion = KullbackLeibler(problem.data)
    first = solve(problem, criterion, start)
    nearby = LeastSquares(problem.data, first.state.measure.whitening)

    level = np.sum(first.powers.residual**2) + problem.values.penalty(first.state.point.values)
    level += problem.powers.penalty(first.state.point.powers).sum()

    def attempt(start: Point) -> Solution | None:
        found = least_squares(problem, nearby, start, tolerance=0.03)
        gain = level - found.state.cost
        # Far worse, or the same minimum again
        if gain < -30 - 0.01 * level or abs(gain) < 0.05:
            return None
        if not (positive := _positive_start(problem, found)):
            return None
        refined = solve(problem, criterion, positive)
        return replace(refined, steps=found.steps + refined.steps)

    return search(problem, first, attempt, loose=True)


def _criterion(data: Observation, model: Model) -> str:
    """The model's criterion, or the best that the data allow."""
    if model.mask_exponent is not None and model.mask_exponent < 0:
        raise InputError("`mask_exponent` cannot be negative.")
    obstacle = data.covariance.obstacle
    if obstacle and model.criterion == KullbackLeibler.name:
        raise InputError(
            f"the Kullback-Leibler criterion needs sample covariances, but {obstacle}. "
            "Use `criterion: gaussian`."
        )
    # With about as few modes as maps, a law can make the likelihood of one bin infinite.
    # Only the Gaussian criterion can weigh the power that a mask's holes bring from afar.
    leaky = data.spectra.masks and data.spectra.masks.share.min() < 0.98
    unsuited = obstacle or leaky or data.few_modes.any()
    return model.criterion or (Gaussian if unsuited else KullbackLeibler).name


def _is_positive(problem: Problem, point: Point) -> np.ndarray:
    """``[bin]``: whether the model, with its noise, is positive definite."""
    return positive_definite(problem.data.with_noise(problem.matrix(point)))


def _positive_start(problem: Problem, solution: Solution) -> Point | None:
    """The least-squares solution, with every bin made positive definite, if that can be done."""
    point, table = solution.state.point, problem.powers
    fallback = np.where(table.fixed | (table.start > 0), table.start, 0.0)
    for share in (1.0, 0.9, 0.7, 0.4, 0.0):
        valid = _is_positive(problem, point)
        if valid.all():
            return point
        blend = share * point.powers + (1 - share) * fallback
        point = Point(point.values, np.where(valid[:, None], point.powers, blend))
    return point if _is_positive(problem, point).all() else None
