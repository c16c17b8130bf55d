"""The covariance of the spectra, taken at a smooth model and with the masks' exponent estimated."""

import numpy as np

from .._util.linalg import (
    cholesky_where_possible,
    diagonal,
    invert_fisher,
    invert_lower,
    matrix_function,
    positive_definite,
)
from ..covariance.smoothing import smooth, smooth_signal
from ..covariance.whitening import Whitening
from ..model.components.noise import Noise
from ..model.observation import Observation
from ..model.parameters import Point
from ..model.problem import Problem
from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor
from ..solver.criteria import Gaussian
from ..solver.linear_system import PowerFit, Reduced, fit_powers, reduce, within_bins
from .errors import check_powers, check_values

_STEP = 0.02  # relative, in the square root of the masks' exponent
_MOST_ROOT = 1.5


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
    data, cmb, seen = problem.data, problem.cmb_powers, problem.cmb_bins
    if cmb and problem.model.smooth and powers.free[:, cmb][seen].all():
        columns = within_bins(powers.covariance(), len(seen))[:, :, cmb]
        own = columns[:, cmb] + ~seen[:, None] * np.eye(len(cmb))
        estimate = point.powers[:, cmb]
        steady = _smooth_cmb(problem, estimate, np.sqrt(diagonal(own)))
        # Powers that scatter with the CMB's move back with it.
        moved = (
            point.powers + (columns @ np.linalg.solve(own, (steady - estimate)[:, :, None]))[..., 0]
        )
        moved[:, cmb] = steady
        point = Point(point.values, np.maximum(moved, problem.powers.lower))
    point = _filled(problem, point)
    if data.few_modes.any() and problem.model.smooth:
        point = Point(point.values, point.powers.copy())
        for part in problem.parts:
            if isinstance(part.component, Noise) and not problem.powers.fixed[part.powers].any():
                _steady_noise(data, point.powers[:, part.powers][:, : data.channel.size])
    return point


def _filled(problem: Problem, point: Point) -> Point:
    """Where TT or EE is absent, its foregrounds still scatter TE: take the nearest bin's powers."""
    powers, ell = point.powers.copy(), problem.data.spectra.bins.ell
    for part in problem.parts:
        if part.is_cmb or part.component.instrumental or part.spectrum == "TE":
            continue
        if (seen := problem.bins_of(part)).any() and not seen.all():
            nearest = np.abs(ell[~seen, None] - ell[seen]).argmin(axis=1)
            powers[~seen, part.powers] = powers[seen, part.powers][nearest]
    return Point(point.values, powers)


def _smooth_cmb(problem: Problem, estimate: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """``[bin, spectrum]``, in the bins that lack a spectrum too.

    TE changes sign, so its correlation coefficient is what is smoothed.
    """
    data, names, ell = problem.data, list(problem.cmbs), problem.data.spectra.bins.ell
    result = estimate.copy()
    for i, (name, seen) in enumerate(zip(names, problem.cmb_bins.T, strict=True)):
        if name != "TE":
            own = data.in_field(name[0])
            result[:, i] = guide = own.guide
            if seen.any():
                known: tuple[np.ndarray, ...] = ell, estimate[:, i], sigma[:, i], own.modes, guide
                level = smooth_signal(*(array[seen] for array in known))
                result[:, i] *= np.interp(ell, ell[seen], level / guide[seen])
    if names[:3] == ["TT", "TE", "EE"]:
        tt, te, ee = (data.binned(fiducial(name, data.ell.size)) for name in names[:3])
        correlation, scale = te / np.sqrt(tt * ee), np.sqrt(result[:, 0] * result[:, 2])
        if (seen := problem.cmb_bins[:, 1]).any():
            known = ell, estimate[:, 1] / scale - correlation, sigma[:, 1] / scale
            correlation += np.interp(ell, ell[seen], smooth(*(array[seen] for array in known)))
        result[:, 1] = scale * np.clip(correlation, -0.95, 0.95)
    return result


def _steady_noise(data: Observation, noise: np.ndarray) -> None:
    """From few modes a map's noise can come out as nothing: use the next bins' white level."""
    few, white = data.few_modes, dl_factor(data.spectra.bins.ell)[:, None]
    near = np.cumsum(data.modes * ~few) - data.modes < 50 * noise.shape[1]
    weights = (near * data.modes)[:, None] * data.active
    level = (weights * noise / white).sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    noise[few] = np.maximum(level * white, noise / 3)[few]


def total_matrices(problem: Problem, point: Point) -> np.ndarray:
    """``[bin, row, row]``: positive definite sky plus noise, at which to take variances."""
    return problem.data.covariance.effective(sky_and_noise(problem, point))


def sky_and_noise(problem: Problem, point: Point) -> np.ndarray:
    """``[bin, row, row]``: the model with its noise, made positive definite."""
    data, doubtful = problem.data, problem.data.few_modes
    total = data.with_noise(problem.matrix(point, own_windows=False))
    if data.lacks_noise and not doubtful.any():
        return _above_noise(data, total, data.noise)
    powers = point.powers.copy()
    powers[:, problem.cmb_powers] = 0
    if data.spectra.delensed is not None and "BB" in problem.cmbs:  # that much of it is gone
        powers[:, problem.cmbs["BB"].powers.start] = data.spectra.delensed
    rest = data.with_noise(problem.matrix(Point(point.values, powers), own_windows=False))
    cmb = total - rest
    if data.lacks_noise:
        noise = data.noise
        total = _above_noise(data, total, noise)
    else:
        noise = problem.instrument(point)
        diagonal(noise)[...] = np.maximum(diagonal(noise), 0.01 * data.rough_noise)
        doubtful = doubtful | ~(positive_definite(total) & positive_definite(rest + cmb / 2))
    if doubtful.any():
        # There a foreground can come out as nothing, or so negative that it cancels the CMB.
        noise = _usable(data, noise)
        foregrounds = data.pooled(_above_noise(data, rest, noise) - noise, data.few_modes)
        steadied = _above_noise(data, data.pad(cmb + foregrounds + noise), noise)
        total[doubtful] = steadied[doubtful]
    return total


def _usable(data: Observation, noise: np.ndarray) -> np.ndarray:
    """The noise, without its correlations in any bin where they leave it not positive definite."""
    valid = cholesky_where_possible(data.pad(noise))[1]
    return np.where(valid[:, None, None], noise, noise * np.eye(noise.shape[1]))


def _above_noise(data: Observation, total: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """No sky has negative power, whatever a noisy bin's estimate says."""
    root = np.linalg.cholesky(data.pad(_usable(data, noise)))
    inverse = invert_lower(root)
    lift = matrix_function(inverse @ total @ inverse.mT, lambda values: np.maximum(1 - values, 0))
    return total + root @ lift @ root.mT


def estimate_exponent(problem: Problem, point: Point, total: np.ndarray, guess: float) -> float:
    """The masks' exponent of greatest restricted likelihood, by Newton steps in its root."""
    point, free = problem.gauge(point)
    residual = problem.residual(point)

    def cost(root: float) -> float:
        criterion = Gaussian(problem.data, total, root**2)
        whitening = criterion.whitening
        powers = fit_powers(problem, point, whitening, whitening.residual(residual), bounds=False)
        check_powers(problem, powers)
        reduced = reduce(problem, point, free, whitening, powers)
        regular = reduced.fisher + np.diag(1e-13 * np.diag(reduced.fisher) + 1e-300)
        chi2 = np.sum(powers.residual**2)
        chi2 -= reduced.gradient @ invert_fisher(regular) @ reduced.gradient
        chi2 /= problem.data.scatter.mean()
        errors = np.einsum("qii->qi", powers.basis)[powers.free]
        information = np.linalg.slogdet(regular)[1] - 2 * np.log(errors).sum()
        return chi2 + criterion.logdet + information

    root = guess**0.5
    for _ in range(20):
        step = max(_STEP * root, 1e-3)
        low, middle, high = (cost(root + change) for change in (-step, 0, step))
        curvature = max(low - 2 * middle + high, 1e-9)
        move = np.clip(step / 2 * (low - high) / curvature, -20 * step, 20 * step)
        root, before = min(root + move, _MOST_ROOT), root
        if abs(root - before) < 5 * step:
            break
    return float(root**2)
