"""A fit from a cold start: the stages that lead the solver to the minimum, and then its errors."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from ..data.errors import FitError, InputError
from ..data.spectra import Spectra, mix_windows
from .blind import CMB
from .blocks import PowerFit
from .component import Pairs
from .criteria import Gaussian, KullbackLeibler, positive_definite
from .defaults import complete
from .goodness import Goodness, divergence, residual_and_dof
from .model import Model
from .observation import Observation
from .problem import Point, Problem
from .result import Fit
from .rough import first_exponent, hold_undetected, rough_solution
from .solver import Solution, solve
from .uncertainty import optimal_covariance, sandwich_covariance
from .weights import estimate_exponent, linearise, smooth_total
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
    problem = Problem(spectra, complete(model, spectra))
    if not (model and model.components):
        problem = hold_undetected(problem)
    result = fit_problem(problem)
    if verdict := result.goodness.verdict():
        warnings.warn(verdict, BadFitWarning, stacklevel=2)
    return result


def fit_problem(problem: Problem, start: Point | None = None) -> Fit:
    data, model = problem.data, problem.model
    criterion = _criterion(data, model)
    exponent = first_exponent(model)
    solution = rough_solution(problem, start)
    steps = solution.steps
    if criterion == KullbackLeibler.name:
        solution = solve(problem, KullbackLeibler(data), _positive_start(problem, solution))
        steps += solution.steps
        total = smooth_total(problem, solution.state.point, solution.powers)
    else:
        for _ in range(2):
            point = solution.state.point
            total = smooth_total(problem, point, solution.powers)
            if model.mask_exponent is None and np.ptp(data.fsky):
                exponent = estimate_exponent(problem, point, solution.free, total)
            solution = solve(problem, Gaussian(data, total, exponent), point)
            steps += solution.steps
    result = assess(problem, solution.state.point, criterion, total, exponent, steps)
    if not solution.converged:
        raise FitError(
            f"the fit did not converge: after {steps} steps its chi² could still fall by "
            f"{solution.remaining:.2g}. The model may have more freedom than the data can use: "
            "lower a `dimension`, remove a component or add priors."
        )
    return result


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
    problem: Problem, point: Point, criterion: str, total: np.ndarray, exponent: float, steps: int
) -> Fit:
    """The errors and the goodness of a solution, with variances taken at the model `total`."""
    data = problem.data
    point, free = problem.gauge(point)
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
        mismatch, few_modes = divergence(problem, point)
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
        total=total,
        window=_cmb_window(problem, point, whitening, powers),
    )


def _cmb_window(
    problem: Problem, point: Point, whitening: Whitening, powers: PowerFit
) -> "csr_array":
    """The pairs' windows, each weighted by its share of the CMB's estimate."""
    data, spectra = problem.data, problem.data.spectra
    if len(spectra.windows) == 1 or problem.cmb is None:
        return spectra.window
    part = next(part for part in problem.parts if part.powers.start == problem.cmb)
    assert isinstance(part.component, CMB)
    response = problem.response(point.values) * part.component.law(point.values[part.values]).T
    a, b = np.triu_indices(spectra.rows)
    pairs = Pairs(response[:, a], response[:, b] * np.where(a == b, 0.5, 1.0))
    estimator = np.einsum("qp,qmp->qm", powers.basis[:, problem.cmb], powers.frame)
    shares = np.einsum("qm,qms->qs", estimator, whitening.jacobian(pairs))
    return mix_windows(spectra.windows, shares * spectra.present[:, a, b] / data.response[:, a, b])
