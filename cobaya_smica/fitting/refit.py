"""The fit repeated with some global parameters given, as a sampler needs it.

Under the Gaussian criterion, the chi² of all the spectra splits into its minimum over the powers
and the other global parameters, and the chi² of the CMB's band powers about that minimum.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._util.errors import FitError, InputError, suggest
from .._util.linalg import fisher_root
from .._util.patterns import matching
from ..covariance.derivatives import dense
from ..covariance.given import Given
from ..covariance.hamimeche_lewis import SpectraLikelihood
from ..model.parameters import Point
from ..results.bandpowers import band_variances
from ..results.errors import linked_powers
from ..results.fit import Fit
from ..results.smooth_model import linearise
from ..solver.criteria import Gaussian
from ..solver.linear_system import within_bins
from ..solver.scoring import solve

# Below this expected gain, the last step is taken on the linearised model.
_TOLERANCE = 0.2
_MAX_STEPS = 60
_MOST_VARIANCE = 2.0  # over that of the stand-alone fit, in the geometric mean of the bands


class Refitted(NamedTuple):
    """The CMB's band powers, with a covariance within each bin, plus ``shared @ shared.T``.

    Attributes
    ----------
    chi2
        The minimum, with the model's priors.
    variance, cross
        As in `BandPowers`.
    linked
        ``[band, band]``: in place of those, if the data's covariance links the bins.
    values, spread
        Every global parameter, and a square root of the refitted ones' covariance.
    """

    chi2: float
    dl: np.ndarray
    variance: np.ndarray
    cross: np.ndarray | None
    linked: np.ndarray | None
    shared: np.ndarray
    values: np.ndarray
    spread: np.ndarray


class Refit:
    """Refits about one solution. The result is a function of the given values alone."""

    def __init__(self, fit: Fit, patterns: Sequence[str]) -> None:
        if not fit.has_bandpowers or fit.criterion != Gaussian.name:
            raise InputError("a refit needs a free CMB, and the Gaussian criterion.")
        self.fit, table = fit, fit.problem.values
        self.sampled = np.zeros(fit.free.size, dtype=bool)
        for pattern in patterns:
            self.sampled |= self._matches(pattern)
        self.names = [
            name for name, chosen in zip(table.names, self.sampled, strict=True) if chosen
        ]
        self.problem = fit.problem.holding(self.sampled | ~fit.free, regauge=False)
        self.criterion = Gaussian(fit.problem.data, fit.total, fit.mask_exponent or 0.0)
        # How the other parameters follow the sampled ones, to first order
        given, covariance = self.sampled[fit.free], fit.covariance.values
        self.covariance = covariance[given][:, given]
        self.sigma = np.sqrt(np.diag(self.covariance))
        correlation = self.covariance / np.outer(self.sigma, self.sigma)
        self._slope = np.zeros((fit.free.size, given.sum()))
        self._slope[fit.free] = (
            covariance[:, given] / self.sigma @ np.linalg.inv(correlation) / self.sigma
        )
        self.conditional_sigma = self.sigma / np.sqrt(np.diag(np.linalg.inv(correlation)))
        self.centre = fit.point.values[self.sampled]

    def _matches(self, pattern: str) -> np.ndarray:
        table = self.fit.problem.values
        named = np.isin(table.names, matching(table.names, pattern))
        usable = self.fit.free & ~table.gauge
        if (named & usable).any():
            return named & usable
        if (named & table.gauge & self.fit.free).any():
            raise InputError(
                f"`{pattern}` depends on an arbitrary rotation or mixing within its component. Fix "
                "one of that component's parameters in the model, or sample others."
            )
        state = "is fixed by the model" if named.any() else "is not a global parameter of the model"
        choices = np.array(table.names)[usable].tolist()
        raise InputError(
            f"`{pattern}` {state}, so it cannot be sampled. {suggest(pattern, choices)}"
        )

    @cached_property
    def _steadying(self) -> np.ndarray:
        """``[band, parameter]``: what `Problem.steadied` adds to the bands' coupling."""
        fit, problem = self.fit, self.problem
        steady = problem.steadied(Point(fit.point.values, fit.smooth))
        plain, steadied = (
            linearise(one, fit.point, ~problem.values.fixed, self.criterion.whitening)[1].coupling
            for one in (problem, steady)
        )
        return fit.by_band(steadied - plain)

    def __call__(self, given: np.ndarray) -> Refitted:
        problem, fit, cmb = self.problem, self.fit, self.problem.cmb_powers
        values = np.maximum(
            fit.point.values + self._slope @ (given - self.centre), problem.values.lower
        )
        values[self.sampled] = given
        start = Point(values, fit.point.powers)
        try:
            solution = solve(
                problem,
                self.criterion,
                start,
                tolerance=_TOLERANCE,
                max_steps=_MAX_STEPS,
                bounds=False,
            )
            spread = fisher_root(solution.reduced.fisher)
        except np.linalg.LinAlgError:
            raise FitError("the refit is degenerate") from None
        state, coupling = solution.state, fit.by_band(solution.reduced.coupling)
        if not (solution.remaining < 10 * _TOLERANCE and solution.powers.pivot.min() > 1e-6):
            raise FitError("the refit did not converge")
        local, (bins, count) = solution.powers.covariance(), state.point.powers.shape
        variance, cross = band_variances(fit, within_bins(local, bins))
        linked = None
        if len(local) < bins:
            linked = linked_powers(local, count, cmb)[fit.bands[:, None], fit.bands]
        # A free spectrum with the CMB's law would fit any cosmology, and draw the chain to itself.
        if np.mean(np.log(variance / fit.bandpowers.variance)) > np.log(_MOST_VARIANCE):
            raise FitError("a foreground's SED has come so near the CMB's that they are confused")
        values = state.point.values.copy()
        values[solution.free] += solution.step
        # `Problem` leaves out the priors of what it holds.
        table = fit.problem.values
        prior = table.precision[self.sampled] @ (given - table.mean[self.sampled]) ** 2
        return Refitted(
            state.cost - solution.remaining + prior,
            fit.by_band(state.point.powers) + fit.shift[fit.bands] - coupling @ solution.step,
            variance,
            cross,
            linked,
            (coupling + self._steadying) @ spread,
            values,
            spread,
        )

    @cached_property
    def exact(self) -> Callable[[np.ndarray, np.ndarray], float] | None:
        """The chi² of all the spectra, given the sampled values and the CMB's band powers.

        There is one for a release of few modes if nothing is left to refit. It knows how the
        covariance grows with the foregrounds, which the band powers alone do not.
        """
        fit, problem = self.fit, self.fit.problem
        covariance, others = problem.data.covariance, ~problem.powers.fixed
        others[problem.cmb_powers] = False
        if not (isinstance(covariance, Given) and covariance.follows_sky):
            return None
        if others.any() or np.any(fit.free & ~self.sampled):
            return None
        likelihood, bands = SpectraLikelihood(covariance), fit.bands
        bins, index = bands % len(fit.total), np.take(problem.cmb_powers, bands // len(fit.total))

        def chi2(given: np.ndarray, predicted: np.ndarray) -> float:
            point = Point(fit.point.values.copy(), fit.point.powers.copy())
            point.values[self.sampled] = given
            point.powers[bins, index] = predicted - fit.shift[bands]
            return likelihood(problem.matrix(point)) + float(problem.values.penalty(point.values))

        return chi2

    def ranges(self) -> np.ndarray:
        """``[parameter, 2]``: round limits, far wider than the posterior and not taken from it."""
        problem, point = self.fit.problem, self.fit.point
        table, data = problem.values, problem.data
        if not self.names:
            return np.zeros((0, 2))
        # No term can outshine the maps, and a nonlinear parameter has a natural scale.
        power = np.sqrt(np.einsum("qii->qi", data.rough))
        effect = np.abs(dense(problem.derivatives(point, self.sampled)))
        effect = effect * (data.present / power[:, :, None] / power[:, None, :])[:, None]
        scales, precision = table.scale[self.sampled], table.precision[self.sampled]
        width = np.where(np.isfinite(scales), 5 * scales, 10 / effect.max(axis=(0, 2, 3)))
        centre = np.where(np.isfinite(scales), table.start[self.sampled], 0.0)
        stated = precision > 0
        centre[stated], width[stated] = (
            table.mean[self.sampled][stated],
            10 / precision[stated] ** 0.5,
        )
        while np.any(tight := np.abs(self.centre - centre) + 8 * self.sigma > width):
            width[tight] *= 10
        unit = 10 ** np.floor(np.log10(width))
        low, high = (
            np.floor((centre - width) / unit + 1e-6),
            np.ceil((centre + width) / unit - 1e-6),
        )
        return np.column_stack([np.maximum(low * unit, table.lower[self.sampled]), high * unit])

    def mimics(self, shape: np.ndarray) -> list[str]:
        """The sampled parameters that can add `shape` to the CMB while no spectrum changes."""
        fit = self.fit
        _, reduced = linearise(fit.problem, fit.point, fit.free, self.criterion.whitening)
        root = np.linalg.cholesky(
            fit.covariance.values / np.outer(*[np.diag(fit.covariance.values) ** 0.5] * 2)
        )
        root *= np.diag(fit.covariance.values)[:, None] ** 0.5
        seen = reduced.across.reshape(-1, len(root)) @ root
        strength, axes = np.linalg.eigh(seen.T @ seen)
        unseen = root @ axes[:, strength < 1e-4]
        weight = fit.bandpowers.variance**-0.5
        moves = weight[:, None] * fit.by_band(reduced.coupling) @ unseen
        mix = np.linalg.lstsq(moves, weight * shape, rcond=1e-6)[0]
        if np.sum((moves @ mix - weight * shape) ** 2) > 1e-3 * np.sum((weight * shape) ** 2):
            return []
        size = np.abs(unseen @ mix) / np.sqrt(np.diag(fit.covariance.values))
        involved = (size > 0.05 * size.max())[self.sampled[fit.free]]
        return [name for name, moved in zip(self.names, involved, strict=True) if moved]
