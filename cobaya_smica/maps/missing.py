"""The marks of a missing pixel. In the rest of the package, the only mark is NaN."""

from typing import Any

import numpy as np

from .grid import Grid, amid
from .healpix import or_healpix

# A change of unit moves UNSEEN, but never down to a value that a sky has.
_HUGE = 1e15
_SAMPLE = 5000


def missing_as_nan(values: np.ndarray) -> np.ndarray:
    """Put NaN in place of UNSEEN and of infinities."""
    if not -_HUGE < values.min() <= values.max() < _HUGE:
        values[np.abs(values) >= _HUGE] = np.nan
    return values


def plain_copy(array: Any) -> np.ndarray:
    """An array, a masked array or a Quantity in single precision, with NaN for missing pixels."""
    with np.errstate(over="ignore"):
        values = np.array(array, dtype=np.float32)
    if np.any(hidden := getattr(array, "mask", False)):
        values[np.asarray(hidden)] = np.nan
    return missing_as_nan(values)


def blanks_as_nan(
    values: np.ndarray, partner: np.ndarray | None = None, *, grid: Grid | None = None
) -> np.ndarray:
    """Put NaN where a map of the sky holds a filler: zero, or a number such as -9999.

    Measured values do not repeat, so every pixel that equals a filler is unobserved. In a map of
    rounded or copied values some do so by chance, and only whole regions of them count. Q is
    blank only where its `partner` U is too.
    """
    sample = values[:: values.size // _SAMPLE | 1]
    levels, counts = np.unique(sample[(sample != 0) & ~np.isnan(sample)], return_counts=True)
    fillers = [0.0]
    if counts.size > 1:
        top = counts.argmax()
        # Rounded values are rare at either end of their range, where a filler usually lies.
        rival = counts[{0: 1, counts.size - 1: -2}.get(int(top), np.argsort(counts)[-2])]
        fillers += [levels[top]] if counts[top] > 10 + 5 * rival else []
    for filler in fillers:
        blank = values == filler
        if partner is not None and blank.any():
            blank &= partner == filler
        # In single precision, a sum of sky and noise cancels in about one pixel in 10⁷.
        usual = np.any(levels < filler) and np.any(levels > filler)
        if (2 + values.size // 10**6 if usual else 0) < np.count_nonzero(blank) < values.size:
            blank = _regions(or_healpix(grid, values), blank) if _repeats(values[~blank]) else blank
            values[blank] = np.nan
            if partner is not None:
                partner[blank] = np.nan
    return values


def _repeats(values: np.ndarray) -> bool:
    """Whether the values nearest to zero, where rounding errors are least, come more than once."""
    sizes = np.abs(values)
    sample = sizes[:: sizes.size // _SAMPLE + 1]
    if not (sample := sample[sample > 0]).size:
        return False
    smallest = sizes[(sizes > 0) & (sizes <= np.quantile(sample, 0.005))]
    return np.unique(smallest).size < 0.7 * smallest.size


def _regions(grid: Grid, blank: np.ndarray) -> np.ndarray:
    """The blank pixels that belong to a block of at least 3 × 3."""
    pixels = np.flatnonzero(blank)
    inner, regions = amid(grid, blank, pixels), np.zeros_like(blank)
    regions[pixels[inner]] = True
    rim = pixels[~inner]
    regions[rim] = regions[grid.neighbours(rim)].any(axis=1)
    return regions
