"""From a solution to a `Fit`: its errors, its goodness and its windows."""

import numpy as np

from ..covariance.whitening import BinWhitening
from ..model.parameters import Point
from ..model.problem import Problem
from ..solver.criteria import Gaussian, KullbackLeibler
from .errors import inflation, optimal_covariance, sandwich_covariance, spurious_information
from .fit import Fit
from .goodness import Goodness, divergence, residual_and_dof
from .smooth_model import linearise, total_matrices
from .windows import cmb_windows, te_shift


def assess(
    problem: Problem, point: Point, criterion: str, smooth: Point, exponent: float, steps: int
) -> Fit:
    """The errors and the goodness of a solution, with variances taken at the model `smooth`."""
    data, plain = problem.data, problem
    problem = problem.steadied(smooth)
    point, free = problem.gauge(point)
    total = total_matrices(problem, smooth)
    true = Gaussian(data, total, exponent)
    powers, reduced = linearise(problem, point, free, true.whitening)
    chi2, dof = residual_and_dof(true.whitening, powers, reduced, data.count)
    mismatch, expected = chi2 / 2, dof / 2
    whitening, covariance = true.whitening, optimal_covariance(powers, reduced)
    if criterion == KullbackLeibler.name:
        if data.form == "split":
            # Eq. 17 weights the spectra as if they had the first term of their covariance alone.
            assert isinstance(whitening, BinWhitening)
            whitening = BinWhitening(whitening.transform, whitening.weight * np.sqrt(true.excess))
            powers, reduced = linearise(problem, point, free, whitening)
            expected = residual_and_dof(whitening, powers, reduced, data.count, true.excess)[1] / 2
            covariance = (
                sandwich_covariance(powers, reduced, true.excess)
                if problem.model.split_errors
                else optimal_covariance(powers, reduced)
            )
        mismatch, few_modes = divergence(data, problem.matrix(point))
        expected = expected + few_modes
    factor = np.eye(len(reduced.fisher))
    if problem.model.smooth:
        system = whitening, powers, reduced
        spurious = spurious_information(problem, point, free, system, covariance.within_bins)
        factor = inflation(reduced.fisher, spurious)
    window = cmb_windows(problem, point, whitening, powers, reduced)
    return Fit(
        problem=plain,
        point=point,
        free=free,
        covariance=covariance,
        goodness=Goodness(chi2 / data.scatter, dof, mismatch / data.scatter, expected),
        criterion=criterion,
        mask_exponent=exponent if data.spectra.fits_exponent else None,
        steps=steps,
        smooth=problem.gauge(smooth)[0].powers,
        total=total,
        inflation=factor,
        window=window,
        shift=te_shift(problem, window),
    )
