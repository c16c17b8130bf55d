"""The covariance of the spectra, taken at a smooth model and with the masks' exponent estimated."""

import numpy as np

from ..data.bins import dl_factor
from .blocks import PowerFit, Reduced, fit_powers, reduce
from .criteria import Gaussian, positive_definite
from .noise import Noise
from .observation import Observation
from .problem import Point, Problem
from .smoothing import smooth_signal
from .uncertainty import check_powers, check_values, invert_fisher
from .whitening import Whitening


def linearise(
    problem: Problem, point: Point, free: np.ndarray, whitening: Whitening
) -> tuple[PowerFit, Reduced]:
    """The least-squares system about `point`, without bounds; it must not be degenerate."""
    residual = whitening.residual(problem.residual(point))
    powers = fit_powers(problem, point, whitening, residual, bounds=False)
    check_powers(problem, powers)
    reduced = reduce(problem, point, free, whitening, powers)
    check_values(problem, free, reduced)
    return powers, reduced


def smooth_point(problem: Problem, point: Point, powers: PowerFit) -> Point:
    """The solution with a smooth CMB. Its estimate is blind to the foregrounds' powers."""
    data, cmb, ell = problem.data, problem.cmb, problem.data.spectra.bins.ell
    if cmb is not None and problem.model.smooth and powers.free[:, cmb].all():
        column = np.einsum("qpr,qr->qp", powers.basis, powers.basis[:, cmb])
        estimate, sigma = point.powers[:, cmb], np.sqrt(column[:, cmb])
        smooth = smooth_signal(ell, estimate, sigma, data.modes, data.guide)
        # Powers that scatter with the CMB's move back with it.
        moved = point.powers + column * ((smooth - estimate) / sigma**2)[:, None]
        point = Point(point.values, np.maximum(moved, problem.powers.lower))
    if data.few_modes.any() and problem.model.smooth:
        point = Point(point.values, point.powers.copy())
        for part in problem.parts:
            if isinstance(part.component, Noise) and not problem.powers.fixed[part.powers].any():
                _steady_noise(data, point.powers[:, part.powers])
    return point


def _steady_noise(data: Observation, noise: np.ndarray) -> None:
    """From few modes a map's noise can come out as nothing: use the next bins' white level."""
    few, white = data.few_modes, dl_factor(data.spectra.bins.ell)[:, None]
    near = np.cumsum(data.modes * ~few) - data.modes < 50 * noise.shape[1]
    weights = (near * data.modes)[:, None] * data.active
    level = (weights * noise / white).sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    noise[few] = np.maximum(level * white, noise / 3)[few]


def total_matrices(problem: Problem, point: Point) -> np.ndarray:
    """``[bin, row, row]``: positive definite sky plus noise, at which to take variances."""
    data = problem.data
    total = data.with_noise(problem.matrix(point))
    if data.form == "split":
        # No sky has negative power, whatever a noisy bin's estimate says.
        noise = np.sqrt(np.where(data.active, data.noise, 1.0))
        outer = noise[:, :, None] * noise[:, None, :]
        values, vectors = np.linalg.eigh(total / outer)
        lift = (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.swapaxes(1, 2)
        return data.with_leak(total + lift * outer)
    return data.with_leak(np.where(positive_definite(total)[:, None, None], total, data.rough))


def estimate_exponent(problem: Problem, point: Point, total: np.ndarray) -> float:
    """The masks' exponent of greatest restricted likelihood."""
    from scipy.optimize import minimize_scalar

    point, free = problem.gauge(point)

    def cost(root: float) -> float:
        criterion = Gaussian(problem.data, total, root**2)
        powers, reduced = linearise(problem, point, free, criterion.whitening)
        chi2 = np.sum(powers.residual**2)
        chi2 -= reduced.gradient @ invert_fisher(reduced.fisher) @ reduced.gradient
        chi2 /= problem.data.scatter.mean()
        errors = np.einsum("qii->qi", powers.basis)[powers.free]
        information = np.linalg.slogdet(reduced.fisher)[1] - 2 * np.log(errors).sum()
        return chi2 + criterion.logdet + information

    best = minimize_scalar(cost, bounds=(0, 1.5), method="bounded", options={"xatol": 2e-3})
    return float(best.x**2)
