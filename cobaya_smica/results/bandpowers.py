"""The CMB's band powers in a fit: their covariance, and their skew."""

from dataclasses import replace

import numpy as np

from .._util.linalg import diagonal, fisher_root, matrix_root
from ..covariance.filters import Filtered
from ..covariance.given import Given
from ..data.bandpowers import FIELDS, BandPowers, default_terms
from ..data.verdict import Verdict
from ..model.parameters import Point
from ..solver.criteria import Gaussian
from ..solver.linear_system import fit_powers, within_bins
from .nuisance_priors import beyond_terms, implied_priors
from .optimum import Optimum

_MOST_DIVERGENCE = 0.5  # that of the nuisance terms, from the errors that they stand for
# The responses' errors have the CMB's shape, so what the terms leave of them falls on the
# cosmology. This chi² keeps its errors right to 5%.
_MOST_LEFT = 0.1


def cmb_bandpowers(fit: Optimum, verdict: Verdict) -> BandPowers:
    """One spectrum after another, each with a band in every bin where the data have it."""
    spectra, bands, names = fit.spectra, fit.bands, list(fit.problem.cmbs)
    variance, cross = band_variances(fit, fit.covariance.within_bins)
    covariance = fit.covariance.of_powers(fit.problem.cmb_powers, spectra.masks)
    given, linked = fit.problem.data.covariance, False
    if isinstance(given, Filtered):
        variances = diagonal(fit.covariance.within_bins)[:, fit.problem.cmb_powers]
        added = given.across_bands(fit.total, dict(zip(names, variances.T, strict=True)))
        covariance, linked = covariance + added, bool(added.any())
    skewed = not isinstance(given, Given) or given.follows_sky
    bandpowers = BandPowers(
        field=np.repeat(names, len(spectra.bins))[bands],
        lmin=np.tile(spectra.bins.lmin, len(names))[bands],
        lmax=np.tile(spectra.bins.lmax, len(names))[bands],
        dl=fit.by_band(fit.point.powers) + fit.shift[bands],
        window=fit.window[bands],
        variance=variance,
        covariance=covariance[bands[:, None], bands],
        cross=cross,
        fiducial=fit.by_band(fit.smooth) if skewed else None,
        offset=np.ravel([_offset(fit, name) for name in names])[bands] if skewed else None,
        default_covariance="full" if spectra.covariance or linked else None,
        default_nuisance=default_terms(names),
        aberration=spectra.aberration,
        super_sample=spectra.super_sample,
        verdict=verdict,
    )
    if not fit.model.complete_errors:
        return bandpowers
    if bandpowers.offset is not None and bandpowers.fiducial is not None:
        # The errors from the foregrounds' priors do not grow with the CMB, and so dilute the skew.
        total = (bandpowers.fiducial + bandpowers.offset) * bandpowers.sigma**2 / variance
        offset = np.where(bandpowers.field == "TE", 0.0, total - bandpowers.fiducial)
        bandpowers = replace(bandpowers, offset=offset)
    root = fit.by_band(fit.covariance.coupling) @ matrix_root(fit.covariance.values)
    priors, divergence = implied_priors(bandpowers, root)
    if (
        bandpowers.default_covariance == "diagonal"
        and divergence < _MOST_DIVERGENCE
        and beyond_terms(bandpowers, _instrument_modes(fit)) < _MOST_LEFT
    ):
        return replace(bandpowers, nuisance_priors=priors)
    return replace(
        bandpowers, default_covariance="full", default_nuisance=[], nuisance_priors=priors
    )


def _instrument_modes(fit: Optimum) -> np.ndarray:
    """``[band, mode]``: a root of the covariance that the bands would lose if the responses, but
    for the gains, were known.
    """
    own = np.zeros(fit.free.size, dtype=bool)
    own[fit.problem.responses.start : fit.problem.gains.start] = True
    columns = fit.covariance.values[:, own[fit.free]]
    if not columns.size:
        return np.zeros((fit.bands.size, 0))
    return fit.by_band(fit.covariance.coupling) @ columns @ fisher_root(columns[own[fit.free]])


def band_variances(fit: Optimum, local: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The `variance` and the `cross` of the band powers, from ``local[bin, power, power]``."""
    names, index = list(fit.problem.cmbs), fit.problem.cmb_powers
    variance = fit.by_band(diagonal(local))
    if len(names) == 1:
        return variance, None
    cross = np.zeros((variance.size, len(FIELDS)))
    cross[:, [FIELDS.index(name) for name in names]] = fit.by_band(local[:, :, index])
    return variance, cross


def _offset(fit: Optimum, name: str) -> np.ndarray:
    """``[bin]``: the N for which a band's variance and skew are those of (C + N) χ².

    The skew follows from how the variance grows with C, while the other powers keep their best fit.
    """
    problem, power = fit.problem, fit.problem.cmbs[name].powers.start
    if name == "TE":
        return np.zeros(len(fit.total))

    def covariance(total: np.ndarray) -> np.ndarray:
        whitening = Gaussian(problem.data, total, fit.mask_exponent or 0.0).whitening
        residual = whitening.residual(0 * total)
        powers = fit_powers(problem, fit.point, whitening, residual, bounds=False)
        return within_bins(powers.covariance(), len(total))[:, power]

    column = covariance(fit.total)
    variance = np.where(column[:, power] > 0, column[:, power], 1.0)
    step = 0.01 * column / np.sqrt(variance[:, None])
    before, after = (
        problem.matrix(Point(fit.point.values, powers), own_windows=False)
        for powers in (fit.point.powers, fit.point.powers + step)
    )
    growth = covariance(fit.total + (after - before) * problem.data.known)[:, power] / variance - 1
    return 2 * step[:, power] / np.maximum(growth, 1e-6) - fit.smooth[:, power]
