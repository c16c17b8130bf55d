"""The distribution of one variable, given those before it: a skewed normal within bounds.

With r = (y − location) / scale, the variable z = sinh(tail · asinh r − skew) is normal (Jones &
Pewsey 2009). The location and the logarithm of the scale are polynomials in the earlier variables.
"""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri_exp

Term = list[int]
"""The indices of the earlier variables whose product it is. The constant term has none."""

_FAR = 9.0  # σ, beyond which a bound cuts off nothing
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Conditional:
    """By default, a standard normal. `given` is ``[variable, draw]``, and `bounds` ``[2, draw]``.

    The methods take a `width`, by which z is broadened.
    """

    location_terms: list[Term] = field(default_factory=list)
    location: list[float] = field(default_factory=list)
    scale_terms: list[Term] = field(default_factory=list)
    log_scale: list[float] = field(default_factory=list)
    skew: float = 0.0
    tail: float = 1.0

    def _frame(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        location = np.array(self.location) @ _products(self.location_terms, given)
        return location, np.exp(np.array(self.log_scale) @ _products(self.scale_terms, given))

    def _normal(self, r: np.ndarray) -> np.ndarray:
        if (self.skew, self.tail) == (0, 1):
            return r
        return np.sinh(self.tail * np.arcsinh(r) - self.skew)

    def draw(
        self, given: np.ndarray, bounds: np.ndarray, width: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        location, scale = self._frame(given)
        low, high = self._normal((bounds - location) / scale) / width
        z = rng.standard_normal(low.size)
        if (cut := (z < low) | (z > high)).any():
            sign, low, high = _lower_side(low[cut], high[cut])
            log_share = np.log1p(-rng.random(low.size)) + _log_mass(low, high)
            z[cut] = sign * ndtri_exp(np.logaddexp(log_ndtr(low), log_share))
        return location + scale * np.sinh((np.arcsinh(width * z) + self.skew) / self.tail)

    def log_density(
        self, y: np.ndarray, given: np.ndarray, bounds: np.ndarray, widths: np.ndarray
    ) -> np.ndarray:
        """``[width, draw]``."""
        location, scale = self._frame(given)
        z, widths = self._normal(r := (y - location) / scale), widths[:, None]
        low, high = self._normal((bounds - location) / scale)
        slope = self.tail * np.sqrt((1 + z**2) / (1 + r**2)) / scale
        normal = -0.5 * (z / widths) ** 2 - np.log(widths) - _LOG_ROOT_2PI
        return normal + np.log(slope) - _log_mass(low / widths, high / widths)


def _products(terms: list[Term], given: np.ndarray) -> np.ndarray:
    """``[term, draw]``."""
    rows = [given[term].prod(axis=0) for term in terms]
    return np.array(rows).reshape(len(terms), given.shape[1])


def _lower_side(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sign, and the interval reflected by it to where the normal's integral keeps its digits."""
    flip = low > -high
    return np.where(flip, -1.0, 1.0), np.where(flip, -high, low), np.where(flip, -low, high)


def _log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """ln(Φ(high) − Φ(low))."""
    result, near = np.zeros(low.shape), (low > -_FAR) | (high < _FAR)
    _, low, high = _lower_side(low[near], high[near])
    upper = log_ndtr(high)
    result[near] = upper + np.log(np.maximum(-np.expm1(log_ndtr(low) - upper), 1e-300))
    return result


def fit_conditional(
    y: np.ndarray, given: np.ndarray, bounds: np.ndarray, weights: np.ndarray
) -> Conditional:
    """The weighted maximum-likelihood fit, with only the terms that the draws call for.

    `y` and `given` must be uncorrelated, with zero mean and unit variance, and Σ weights = 1.
    """
    linear = [[i] for i in range(len(given))]
    curved = [list(pair) for pair in combinations_with_replacement(range(len(given)), 2)]
    terms = _select(y, [[], *linear], curved + [3 * term for term in linear], given, weights)
    design = _products(terms, given)
    location = _regress(y, design, weights)
    residual = y - location @ design
    residual /= (scale := np.sqrt(weights @ residual**2))
    scale_terms = _select(np.abs(residual), [[]], linear, given, weights)
    start = [*location, np.log(scale), *[0.0] * (len(scale_terms) - 1), 0.0, 1.0]

    bounded = weights @ (np.abs(bounds - y).min(axis=0) < 0.5 * scale) > 0.01
    skewed = _significance(weights * (residual**3 - 3 * residual)) > 5
    # The mean of |r| is √(2/π) for a normal, and less if the tails are heavy.
    peaked = weights * (np.sqrt(2 / np.pi) * (1 + residual**2) / 2 - np.abs(residual))
    heavy = peaked.sum() > 0 and _significance(peaked) > 5
    best = np.array(start)
    if bounded or skewed or heavy or len(scale_terms) > 1:
        limits = [(-30, 30)] * len(terms) + [(np.log(scale) - 3, np.log(scale) + 2)]
        limits += [(-0.7, 0.7)] * (len(scale_terms) - 1)
        # Tails that are lighter than a normal's would risk large weights.
        limits += [(-1.5, 1.5) if skewed else (0, 0), (0.4 if heavy or skewed else 1, 1)]
        data = (np.vstack([y, bounds]), design, _products(scale_terms, given), weights)
        options = {"ftol": 1e-4, "maxiter": 60}
        best = minimize(_cost, best, data, "L-BFGS-B", True, bounds=limits, options=options).x
    values = best.tolist()
    return Conditional(
        terms, values[: len(terms)], scale_terms, values[len(terms) : -2], *values[-2:]
    )


def _regress(values: np.ndarray, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = design * weights
    return np.linalg.solve(weighted @ design.T + 1e-9 * np.eye(len(design)), weighted @ values)


def _significance(scores: np.ndarray) -> np.ndarray:
    """The chi² of a sum over draws, on its own scatter. No single draw can make it exceed 1."""
    return scores.sum(axis=-1) ** 2 / (np.einsum("...n,...n", scores, scores) + 1e-300)


def _select(
    y: np.ndarray, terms: list[Term], candidates: list[Term], given: np.ndarray, weights: np.ndarray
) -> list[Term]:
    """Add to `terms` the candidates that explain more of `y` than chance would, best first."""
    if not candidates:
        return terms
    design, rows = _products(terms, given), np.vstack([_products(candidates, given), y])
    rows -= _regress(rows.T, design, weights).T @ design
    terms, threshold = list(terms), 3 + 2 * np.log(len(candidates))
    for _ in range(min(len(candidates), 12)):
        scores = rows[:-1] * (weights * rows[-1])
        gain = scores.sum(axis=1) ** 2 / (rows[:-1] ** 2 @ weights + 1e-9)
        gain[_significance(scores) < threshold] = 0
        if gain[best := int(gain.argmax())] < 1e-3 * (rows[-1] ** 2 @ weights):
            break
        terms.append(candidates[best])
        chosen = rows[[best]]
        rows -= _regress(rows.T, chosen, weights).T @ chosen
    return terms


def _cost(
    values: np.ndarray,
    points: np.ndarray,
    design: np.ndarray,
    scale_design: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Minus the mean log density, and its gradient. `points` holds y, and then its two bounds."""
    (skew, tail), log_scale = values[-2:], values[len(design) : -2] @ scale_design
    scale = np.exp(log_scale)
    r = (points - values[: len(design)] @ design) / scale
    angle = np.arcsinh(r)
    z = np.sinh(tail * angle - skew)
    cosh, root, log_mass = np.sqrt(1 + z**2), np.sqrt(1 + r**2), _log_mass(z[1], z[2])
    density = -0.5 * z[0] ** 2 + np.log(tail * cosh[0] / root[0]) - log_scale - log_mass
    # Derivatives of the log density by asinh z, and by r, at each of the three points
    edges = np.exp(np.minimum(-0.5 * z[1:] ** 2 - _LOG_ROOT_2PI - log_mass, 50)) * cosh[1:]
    by_angle = np.array([z[0] / cosh[0] - z[0] * cosh[0], edges[0], -edges[1]])
    by_r = by_angle * tail / root
    by_r[0] -= r[0] / root[0] ** 2
    gradient = [
        *design @ (weights * by_r.sum(axis=0) / scale),
        *scale_design @ (weights * ((by_r * r).sum(axis=0) + 1)),
        weights @ by_angle.sum(axis=0),
        -weights @ (by_angle * angle).sum(axis=0) - 1 / tail,
    ]
    return -weights @ density, np.array(gradient)
