"""Null spectra between splits: whether the difference of a channel's splits holds any sky."""

from collections.abc import Iterator

import numpy as np

from ..covariance.noise import SplitNoise
from ..data.matrices import Matrices
from ..data.spectra import Spectra
from .outcome import Null, Outcome, Skipped, band_errors, broad_bands

_ENOUGH_BINS = 20  # to measure the scatter from one bin to the next


def split_nulls(spectra: Spectra) -> Iterator[Outcome | Skipped]:
    """For each channel, the spectrum of half its splits less the rest with another channel's map.

    From four splits, there is also that of (1 - 2) with (3 - 4), which needs no other channel.
    Neither has any noise bias, however the splits differ in depth.
    """
    if spectra.splits < 2:
        yield Skipped("nulls between splits", "the data have no splits")
        return
    independent = _independent(spectra)
    for index, channel in enumerate(spectra.channels):
        name, count, nulls = f"null splits {channel.name}", spectra.split_counts[index], []
        if count < 2:
            yield Skipped(name, "it has one")
            continue
        for field in (field for field in spectra.fields if field in channel.fields):
            row = spectra.rows_of(field).start + index
            for pulls in _pulls(spectra, field, row, independent[row]):
                if np.isfinite(pulls).any():
                    bands = _in_broad_bands(spectra, pulls, spectra.fsky[row])
                    nulls.append(Null(f"splits, {field * 2}", channel.name, *bands))
        if not nulls:
            yield Skipped(name, "it needs four splits, or another channel of independent noise")
            continue
        pulls = np.concatenate([null.pulls for null in nulls])
        suspect = f"the splits of channel {channel.name}, whose difference is not noise alone"
        yield Outcome(name, "null", suspect, float(pulls @ pulls), pulls.size, nulls=tuple(nulls))


def _independent(spectra: Spectra) -> np.ndarray:
    """``[row, row]``: whether two are of one survey, and the noise of one's mean map is
    independent of the other's difference."""
    survey = np.tile([channel.survey or "" for channel in spectra.channels], len(spectra.fields))
    others = (survey == survey[:, None]) & ~np.eye(spectra.rows, dtype=bool)
    if spectra.split_counts.min() < 2:
        return others
    noise = SplitNoise(Matrices(spectra, "split"))
    return others if noise.depths is None else others & ~noise.correlation.any(axis=0)


def _pulls(spectra: Spectra, field: str, row: int, partners: np.ndarray) -> Iterator[np.ndarray]:
    """``[bin]``: each null spectrum of a row over its error, or NaN."""
    count = spectra.split_counts[row]

    def mean(row: int, first: int, end: int) -> np.ndarray:
        """``[map]``: the weights of the mean of some of a row's splits."""
        weights = np.zeros((spectra.rows, spectra.splits))
        weights[row, first:end] = 1 / (end - first)
        return weights.ravel()

    difference = mean(row, 0, count // 2) - mean(row, count // 2, count)
    rows = [i for i in range(spectra.rows)[spectra.rows_of(field)] if partners[i]]
    if rows:
        maps = [mean(other, 0, spectra.split_counts[other]) for other in rows]
        pulls, powers = np.swapaxes([_correlation(spectra, difference, m) for m in maps], 0, 1)
        # In each bin, the partner is the channel with the least noise and foregrounds.
        best = np.where(np.isfinite(pulls), powers, np.inf).argmin(axis=0)
        yield pulls[best, np.arange(best.size)]
    if count >= 4:
        first, second = (mean(row, i, i + 1) - mean(row, i + 1, i + 2) for i in (0, 2))
        yield _correlation(spectra, first, second)[0]


def _correlation(spectra: Spectra, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """``[2, bin]``: the spectrum of two sums of maps over its error, and the second's power.

    For independent maps, the correlation coefficient of ν modes has a variance of exactly 1 / ν.
    """
    a, b = (int(np.flatnonzero(weights)[0]) // spectra.splits for weights in (first, second))

    def power(matrices: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        i, j = np.flatnonzero(left), np.flatnonzero(right)
        return matrices[:, i[:, None], j] @ right[j] @ left[i]

    powers = np.array([power(spectra.dl, weights, weights) for weights in (first, second)])
    modes = spectra.modes * spectra.fsky[[a, b]].min()
    if masks := spectra.masks:
        leaks = [power(masks.leak, weights, weights) for weights in (first, second)]
        powers = powers * masks.share[:, [a * spectra.splits, b * spectra.splits]].T + leaks
        modes = modes / masks.unevenness[[a, b]].prod()
    if filters := spectra.filters:
        # The sky that leaks in is the same in every split, so a difference has none.
        leaks = [first.sum() * filters.leak[:, a, a], second.sum() * filters.leak[:, b, b]]
        powers, modes = powers + leaks, modes * filters.kept[:, [a, b]].min(axis=1)
    usable = spectra.present[:, a, b] & (powers > 0).all(axis=0)
    variance = np.where(usable, powers.prod(axis=0), np.nan) / modes
    return np.array([power(spectra.dl, first, second) / np.sqrt(variance), powers[1]])


def _in_broad_bands(
    spectra: Spectra, pulls: np.ndarray, fsky: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean multipoles, and the pulls' sums over their errors.

    Tables say nothing of uneven depth, which raises the errors. So if the scatter between
    neighbouring bins is too large by 2σ, it is taken for the error.
    """
    usable = np.isfinite(pulls)
    bands = broad_bands(usable, spectra.modes * fsky)
    scale = band_errors(bands, spectra.masks)
    if (count := usable.sum()) >= _ENOUGH_BINS and not spectra.masks:
        variance = np.mean(np.diff(pulls[usable]) ** 2) / 2  # which has a variance of 3 / count
        scale *= np.sqrt(variance) if variance > 1 + 2 * np.sqrt(3 / count) else 1.0
    counts = bands.sum(axis=0)
    return spectra.bins.ell @ bands / counts, np.nan_to_num(pulls) @ bands / counts**0.5 / scale
