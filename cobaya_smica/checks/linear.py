"""The joint fit of a cosmology and a SMICA model to the spectra, to first order.

Each prior counts as one more datum of unit variance. An estimate is then θ = Wᵀy, where y holds the
whitened spectra and priors. Two estimates from any parts of y differ by (W₁ - W₂)ᵀy, whose
covariance is (W₁ - W₂)ᵀ(W₁ - W₂), however much their data overlap.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from ..model.parameters import Point
from ..results.fit import Fit
from .theory import Theory
from .whitened import Whitened

# A prior this much weaker than all the data holds whatever a part of them leaves undetermined.
_RIDGE = 1e-7


class Solved(NamedTuple):
    """The directions of y that the parameters take up, and the estimator.

    Attributes
    ----------
    local, shared
        Orthonormal: ``[block, row, power]`` within the blocks, and ``[datum, parameter]``.
    weights
        W, as ``[datum, parameter]``, for the parameters that the `Theory` reports.
    """

    local: np.ndarray
    shared: np.ndarray
    weights: np.ndarray


class LinearFit:
    """A `Fit` whose CMB follows a `Theory`, expanded about the best values of both.

    Attributes
    ----------
    y
        ``[datum]``: the residuals there. Each block has its spectra and then its powers' priors,
        and the priors of the global parameters come last.
    sky, cmb
        ``[bin, row, row]``: the model there without its noise, for the rows of the `Spectra`; and
        the CMB's part of it.
    """

    def __init__(self, fit: Fit, theory: Theory, space: Whitened) -> None:
        self.fit, self.theory, self.space = fit, theory, space
        problem, whitening = fit.problem, space.whitening
        spectrum, q = np.divmod(fit.bands[theory.bands], len(fit.smooth))
        tied = q, np.array(problem.cmb_powers)[spectrum]
        point = Point(fit.point.values, fit.smooth.copy())
        point.powers[tied] = theory.dl - fit.shift[fit.bands[theory.bands]]
        slopes = np.zeros((*point.powers.shape, len(theory.prior_root)))
        free = problem.movable.copy()
        slopes[tied], free[tied] = theory.slopes, False
        rest = point.powers.copy()
        rest[:, problem.cmb_powers] = 0
        self.sky, self.cmb = (
            problem.data.to_channels(problem.matrix(point) - part)
            for part in (problem.instrument(point), problem.matrix(Point(point.values, rest)))
        )

        by_powers = whitening.power_jacobian(problem.power_derivatives(point))
        blocks, self._entries = by_powers.shape[:2]
        by_theory = by_powers @ slopes.reshape(blocks, -1, slopes.shape[2])
        by_values = by_theory[..., :0]
        if fit.free.any():
            by_values = whitening.jacobian(problem.derivatives(point, fit.free))
        self._used = used = free.reshape(blocks, -1).any(axis=0)
        free, precision, offset = (
            array.reshape(blocks, -1)[:, used]
            for array in (free, problem.powers.precision, problem.powers.mean - point.powers)
        )
        self._by_powers = by_powers[..., used] * free[:, None]
        self._by_globals = np.concatenate([by_values, by_theory], axis=2)
        self._power_prior = np.sqrt(precision) * free
        table = problem.values
        root = np.sqrt(table.precision[fit.free])
        ridge = _RIDGE * np.linalg.norm(by_values, axis=(0, 1))
        self._global_prior = block_diag(np.diag(np.hypot(root, ridge)), theory.prior_root)
        residual = whitening.residual(problem.residual(point))
        self.y = np.concatenate(
            [
                np.hstack([residual, self._power_prior * offset]).ravel(),
                root * (table.mean - point.values)[fit.free],
                theory.prior_pulls,
            ]
        )

    def _in_blocks(self, vectors: np.ndarray) -> np.ndarray:
        """``[block, row, k]``: a view of ``vectors[datum, k]``, without the global priors."""
        rows = vectors[: -len(self._global_prior)]
        return rows.reshape(len(self._by_powers), -1, vectors.shape[1])

    def of_spectra(self, vectors: np.ndarray) -> np.ndarray:
        """``[block, entry, k]``: a view of the spectra's part of ``vectors[datum, k]``."""
        return self._in_blocks(vectors)[:, : self._entries]

    def embedded(self, whitened: np.ndarray) -> np.ndarray:
        """``[datum, k]``, from ``whitened[block, entry, k]``, with zeros for the priors."""
        vectors = np.zeros((self.y.size, whitened.shape[2]))
        self.of_spectra(vectors)[...] = whitened
        return vectors

    def solve(self, dropped: np.ndarray | None = None) -> Solved:
        """The fit without the spectra ``dropped[bin, pair]``. The model and its priors stay."""
        by_powers, by_globals = self._by_powers, self._by_globals
        norm = np.linalg.norm(by_powers, axis=1)
        prior = np.hypot(self._power_prior, np.where(norm > 0, _RIDGE * norm, 1.0))
        if dropped is not None:
            gaps = self.space.gaps(dropped)
            by_powers, by_globals = (x - gaps @ (gaps.mT @ x) for x in (by_powers, by_globals))
        priors = prior[:, None] * np.eye(prior.shape[1])
        local = np.linalg.qr(np.concatenate([by_powers, priors], axis=1))[0]
        across = self._beside(local, self.embedded(by_globals))
        across[-len(self._global_prior) :] = self._global_prior
        scale = np.linalg.norm(across, axis=0)
        shared, triangle = np.linalg.qr(across / scale)
        reported = self.theory.reported
        rows = (np.linalg.inv(triangle) / scale[:, None])[-reported.shape[1] :]
        return Solved(local, shared, shared @ (reported @ rows).T)

    def _beside(self, frame: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Take from ``vectors[datum, k]``, in place, their part along each block's `frame`."""
        blocks = self._in_blocks(vectors)
        blocks -= frame @ (frame.mT @ blocks)
        return vectors

    @cached_property
    def whole(self) -> Solved:
        """The fit to all the data."""
        return self.solve()

    @property
    def values(self) -> np.ndarray:
        """The reported parameters, from all the data."""
        return self.theory.values + self.y @ self.whole.weights

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.whole.weights.T @ self.whole.weights

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def leftover(self, vectors: np.ndarray) -> np.ndarray:
        """What the fit cannot take up of ``vectors[datum, k]``."""
        local, shared, _ = self.whole
        vectors = self._beside(local, vectors.copy())
        return vectors - shared @ (shared.T @ vectors)

    def misfit(self) -> tuple[float, float]:
        """The chi² of the spectra at the best fit, and its expected value."""
        local, shared, _ = self.whole
        chi2 = np.sum(self.of_spectra(self.leftover(self.y[:, None])) ** 2)
        leverage = np.sum(local[:, : self._entries] ** 2) + np.sum(self.of_spectra(shared) ** 2)
        return float(chi2), float(self.space.fitted.sum() - leverage)

    def less(self, whitened: np.ndarray) -> Self:
        """The same fit, to spectra from which ``whitened[block, entry]`` has been taken."""
        other = copy(self)
        other.y = self.y - self.embedded(whitened[..., None])[:, 0]
        return other

    @property
    def prior_weights(self) -> dict[str, np.ndarray]:
        """The rows of W that multiply the priors, as ``[row, parameter]`` by what they are on."""
        weights, problem = self.whole.weights, self.fit.problem
        local = np.zeros((len(self._by_powers), self._used.size, weights.shape[1]))
        local[:, self._used] = self._in_blocks(weights)[:, self._entries :]
        local = local.reshape(*self.fit.smooth.shape, -1).swapaxes(0, 1)
        names = np.array(problem.values.names)[self.fit.free]
        shared, theory = np.split(weights[-len(self._global_prior) :], [names.size])
        rows = zip([*problem.powers.names, *names], [*local, *shared[:, None]], strict=True)
        return dict(rows) | {"the cosmology": theory}
