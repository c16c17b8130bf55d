"""Quantities that no gauge changes, with their errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._util.differences import finite_differences
from .._util.errors import InputError
from ..covariance.derivatives import Derivatives, Pairs, dense
from ..data.bins import MAX_ELL, Bins
from ..model.parameters import Point
from ..model.part import Part
from .errors import across_bins
from .optimum import Optimum


class Estimate(NamedTuple):
    """A number or an array, and its standard error."""

    value: Any
    sigma: Any


class Spectrum(NamedTuple):
    """D_l in µK², and its covariance between bins."""

    bins: Bins
    dl: np.ndarray
    covariance: np.ndarray

    @property
    def ell(self) -> np.ndarray:
        return self.bins.ell

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def in_bins(self, keep: np.ndarray) -> "Spectrum":
        """Only the bins that `keep` marks."""
        return Spectrum(self.bins[keep], self.dl[keep], self.covariance[keep][:, keep])

    def rebin(self, bins: Bins) -> "Spectrum":
        """The mode-weighted means of the bins that lie whole in each of the new ones."""
        own = self.bins
        inside = (own.lmin >= bins.lmin[:, None]) & (own.lmax <= bins.lmax[:, None])
        inside = inside[inside.any(axis=1)]
        weights = inside * own.modes / (inside @ own.modes)[:, None]
        merged = Bins(
            np.where(inside, own.lmin, MAX_ELL).min(axis=1), (inside * own.lmax).max(axis=1)
        )
        return Spectrum(merged, weights @ self.dl, weights @ self.covariance @ weights.T)


def linearised(
    fit: Optimum, function: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A function of the global parameters, and the covariance of its flattened value."""
    values, covariance = fit.point.values, fit.errors.values
    steps = 1e-4 * np.minimum(np.sqrt(np.diag(covariance)), fit.problem.scales(values)[fit.free])
    centre = function(values)
    jacobian = finite_differences(function, values, steps, np.flatnonzero(fit.free))
    jacobian = jacobian.reshape(-1, centre.size).T
    return centre, jacobian @ covariance @ jacobian.T


def estimate(fit: Optimum, part: Part, quantity: str) -> Estimate:
    """A component's `law` or `level`."""
    method = getattr(part.component, quantity)
    if method(fit.point.values[part.values]) is None:
        raise InputError(f"the component {part.component.name} has no {quantity}.")
    value, covariance = linearised(fit, lambda values: method(values[part.values]))
    return Estimate(value, np.sqrt(np.maximum(np.diag(covariance), 0)).reshape(value.shape))


def spectrum(fit: Optimum, part: Part, a: int, b: int, *, cosmic_variance: bool) -> Spectrum:
    """A component's entry (a, b) in each bin."""
    component, bins = part.component, fit.spectra.bins
    own = part.of(fit.point)

    def entry(derivatives: Derivatives) -> np.ndarray:
        if not isinstance(derivatives, Pairs):
            return dense(derivatives)[..., a, b]
        u, v = derivatives
        half = u[..., a, :] * v[..., b, :]
        return half if part.spectrum == "TE" else half + u[..., b, :] * v[..., a, :]

    by_powers = np.zeros_like(fit.point.powers)
    by_values = np.zeros((len(bins), fit.free.size))
    if own[1].size:
        by_powers[:, part.powers] = entry(component.power_derivatives(*own))
    if fit.free[part.inputs].any():
        by_values[:, part.inputs] = entry(component.derivatives(*own))
    covariance = fit.errors.between_bins(by_powers, by_values[:, fit.free], fit.spectra.masks)
    if (
        not cosmic_variance
        and part.spectrum != "TE"
        and not fit.problem.powers.fixed[part.powers].all()
    ):
        # The errors were taken at the smooth powers, and so is the part to remove.
        smooth = component.matrix(*part.of(Point(fit.point.values, fit.smooth)))
        data = fit.problem.data
        modes = data.covariance.modes * (data.fsky * data.active).max(axis=1)
        sample = (smooth[:, a, a] * smooth[:, b, b] + smooth[:, a, b] ** 2) / modes
        local = np.einsum("qp,qpr,qr->q", by_powers, fit.errors.within_bins, by_powers)
        covariance -= across_bins(np.minimum(sample, local), fit.spectra.masks)
    return Spectrum(bins, component.matrix(*own)[:, a, b], covariance)


def cmb_index(fit: Optimum, calibration: float | np.ndarray) -> Estimate:
    """The index α of a CMB law ∝ ν^α in thermodynamic units (Patanchon et al. 2005, 4.2)."""
    problem, part = fit.problem, fit.problem.cmb_part
    if part is None or not (fit.free[part.values].any() or fit.free[problem.gains].any()):
        raise InputError("the CMB's SED was not fitted. Use `blind: true`, or free calibrations.")

    def log_law(values: np.ndarray) -> np.ndarray:
        gains = values[problem.gains]
        law = np.ravel(part.component.law(values[part.values]))  # type: ignore[arg-type]
        return np.log(np.abs(law * gains[part.rows[0]] if gains.size else law))

    law, covariance = linearised(fit, log_law)
    covariance += np.diag(np.broadcast_to(calibration, law.shape) ** 2)
    # Only ratios to the reference channel are measured.
    data = problem.data.in_field(part.spectrum[0])
    ratios = np.delete(np.eye(law.size), data.reference, axis=0)
    ratios[:, data.reference] = -1
    lever = ratios @ np.log([channel.frequency for channel in data.spectra.channels])
    weights = np.linalg.pinv(ratios @ covariance @ ratios.T, hermitian=True) @ lever
    if not weights @ lever > 0:
        raise InputError("the CMB's SED was fitted at one frequency only, so it has no index.")
    return Estimate(
        float(weights @ ratios @ law / (weights @ lever)), float((weights @ lever) ** -0.5)
    )
