"""A fit from a cold start: the stages that lead the solver to the minimum, and then its errors."""

import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.errors import FitError, InputError, blame
from ..data.spectra import Spectra, mix_windows
from .blind import CMB
from .blocks import PowerFit
from .component import Pairs
from .criteria import Gaussian, KullbackLeibler, LeastSquares, positive_definite
from .defaults import complete
from .goodness import Goodness, divergence, residual_and_dof
from .model import Model
from .observation import Observation
from .problem import Point, Problem
from .result import Fit
from .rough import first_exponent, hold_undetected, least_squares, rough_solution
from .search import impostor, search
from .solver import Solution, solve
from .uncertainty import optimal_covariance, sandwich_covariance
from .weights import estimate_exponent, linearise, smooth_point, total_matrices
from .whitening import Whitening

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class BadFitWarning(UserWarning):
    """The chi² is not that of a right model."""


def fit(spectra: Spectra, model: Model | None = None) -> Fit:
    """Fit a model (by default, one that suits the channels) to the spectra.

    Raises `FitError` if the fit does not converge or is degenerate, and warns with
    `BadFitWarning` if its chi² is improbable.
    """
    result = fit_problem(prepare(spectra, model))
    if verdict := result.goodness.verdict():
        warnings.warn(verdict, BadFitWarning, stacklevel=2)
    return result


def prepare(spectra: Spectra, model: Model | None) -> Problem:
    """The problem of a model, with its defaults chosen and any separate calibration made."""
    problem = Problem(spectra, complete(model, spectra))
    if not (model and model.components):
        problem = hold_undetected(problem)
    model = problem.model
    if model.calibration_lmax and model.calibration:
        with blame("calibration_lmax"):
            low = spectra.cut(lmax=model.calibration_lmax)
            first = fit_problem(Problem(low, _in_first_bins(model, len(low.bins))))
        fixed = {**first.values("cal_*"), **model.fixed}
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


def fit_problem(problem: Problem) -> Fit:
    data, model = problem.data, problem.model
    criterion = _criterion(data, model)
    exponent = first_exponent(model)
    solution = rough_solution(problem)
    steps = solution.steps
    if criterion == KullbackLeibler.name:
        solution = _minimise_divergence(problem, solution)
        smooth = smooth_point(problem, solution.state.point, solution.powers)
    else:
        # The covariance follows the model, which it then barely moves.
        for last in (False, True):
            point = solution.state.point
            smooth = smooth_point(problem, point, solution.powers)
            total = total_matrices(problem, smooth)
            if model.mask_exponent is None and np.ptp(data.fsky):
                exponent = estimate_exponent(problem, point, total)
            descend = partial(solve, problem, Gaussian(data, total, exponent))
            solution = descend(point)
            if not last:
                solution = search(problem, solution, descend, loose=True)
                steps += solution.steps
    steps += solution.steps
    result = assess(problem, solution.state.point, criterion, smooth, exponent, steps)
    if not solution.converged:
        raise FitError(
            f"the fit did not converge: after {steps} steps its chi² could still fall by "
            f"{solution.remaining:.2g}. The model may have more freedom than the data can use: "
            "lower a `dimension`, remove a component or add priors."
        )
    if name := impostor(problem, result.point):
        raise FitError(
            f"the law of {name} is closer to a blackbody than that of the blind CMB, so the CMB "
            "cannot be identified. Remove `blind`, or lower the `dimension`."
        )
    return result


def _minimise_divergence(problem: Problem, rough: Solution) -> Solution:
    criterion = KullbackLeibler(problem.data)
    first = solve(problem, criterion, _positive_start(problem, rough))
    nearby = LeastSquares(problem.data, first.state.measure.whitening)

    def attempt(start: Point) -> Solution | None:
        found = least_squares(problem, nearby, start, tolerance=0.03)
        if found.state.cost > np.sum(first.powers.residual**2) * 1.01 + 30:
            return None
        try:
            refined = solve(problem, criterion, _positive_start(problem, found))
        except FitError:
            return None
        return replace(refined, steps=found.steps + refined.steps)

    return search(problem, first, attempt, loose=True)


def _criterion(data: Observation, model: Model) -> str:
    """The model's criterion, or the best that the data allow."""
    if model.mask_exponent is not None and model.mask_exponent < 0:
        raise InputError("`mask_exponent` cannot be negative.")
    obstacle = None
    if np.ptp(data.fsky):
        obstacle = "the channels have different `fsky`"
    elif np.any(data.known & ~data.present):
        obstacle = "a pair of channels has an l range of its own"
    else:
        total = data.with_noise(data.matrices)
        # Few modes make a matrix singular, which does no harm, but never negative.
        np.einsum("qii->qi", total := total.copy())[...] *= 1 + 1e-9
        if not (valid := positive_definite(total)).all():
            lmin = data.spectra.bins.lmin[~valid][0]
            obstacle = f"the matrix at l = {lmin} is not positive definite"
    if obstacle and model.criterion == KullbackLeibler.name:
        raise InputError(
            f"the Kullback-Leibler criterion needs sample covariances, but {obstacle}. "
            "Use `criterion: gaussian`."
        )
    return model.criterion or (Gaussian if obstacle else KullbackLeibler).name


def _positive_start(problem: Problem, solution: Solution) -> Point:
    """The least-squares solution, with any bin that is not positive definite made so."""
    data, point = problem.data, solution.state.point
    fallback = np.where(problem.powers.start > 0, problem.powers.start, 0.0)
    for share in (1.0, 0.9, 0.7, 0.4, 0.0):
        valid = positive_definite(data.with_noise(problem.matrix(point)))
        if valid.all():
            return point
        blend = share * point.powers + (1 - share) * fallback
        point = Point(point.values, np.where(valid[:, None], point.powers, blend))
    if positive_definite(data.with_noise(problem.matrix(point))).all():
        return point
    raise FitError(
        "the model's matrices are not positive definite, so the Kullback-Leibler criterion is "
        "undefined. Check any fixed values, or use `criterion: gaussian`."
    )


def assess(
    problem: Problem, point: Point, criterion: str, smooth: Point, exponent: float, steps: int
) -> Fit:
    """The errors and the goodness of a solution, with variances taken at the model `smooth`."""
    data = problem.data
    point, free = problem.gauge(point)
    total = total_matrices(problem, smooth)
    true = Gaussian(data, total, exponent)
    powers, reduced = linearise(problem, point, free, true.whitening)
    chi2, dof = residual_and_dof(powers, reduced, data.count)
    mismatch, expected = chi2 / 2, dof / 2
    whitening, covariance = true.whitening, optimal_covariance(powers, reduced)
    if criterion == KullbackLeibler.name:
        if data.form == "split":
            # Eq. 17 weights the spectra as if they had the first term of their covariance alone.
            whitening = Whitening(whitening.transform, whitening.weight * np.sqrt(true.excess))
            powers, reduced = linearise(problem, point, free, whitening)
            expected = residual_and_dof(powers, reduced, data.count, true.excess)[1] / 2
            covariance = (
                sandwich_covariance(powers, reduced, true.excess)
                if problem.model.split_errors
                else optimal_covariance(powers, reduced)
            )
        mismatch, few_modes = divergence(data, problem.matrix(point))
        expected = expected + few_modes
    return Fit(
        problem=problem,
        point=point,
        free=free,
        covariance=covariance,
        goodness=Goodness(chi2, dof, mismatch, expected),
        criterion=criterion,
        mask_exponent=exponent if np.ptp(data.fsky) else None,
        steps=steps,
        smooth=problem.gauge(smooth)[0].powers,
        total=total,
        window=_cmb_window(problem, point, whitening, powers),
    )


def _cmb_window(
    problem: Problem, point: Point, whitening: Whitening, powers: PowerFit
) -> "csr_array":
    """The pairs' windows, each weighted by its share of the CMB's estimate."""
    data, spectra = problem.data, problem.data.spectra
    if len(spectra.windows) == 1 or (part := problem.cmb_part) is None:
        return spectra.window
    assert isinstance(part.component, CMB)
    response = problem.response(point.values) * part.component.law(point.values[part.values]).T
    a, b = np.triu_indices(spectra.rows)
    pairs = Pairs(response[:, a], response[:, b] * np.where(a == b, 0.5, 1.0))
    estimator = np.einsum("qp,qmp->qm", powers.basis[:, problem.cmb], powers.frame)
    shares = np.einsum("qm,qms->qs", estimator, whitening.jacobian(pairs))
    return mix_windows(spectra.windows, shares * spectra.present[:, a, b] / data.response[:, a, b])
