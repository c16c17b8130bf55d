"""Gaps of missing pixels. Narrow ones can be filled from their surroundings."""

import numpy as np

from .grid import Grid, amid
from .healpix import or_healpix

_SWEEPS = 12  # enough to relax a gap of four pixels across


def wide_gaps(blank: np.ndarray, wanted: np.ndarray, grid: Grid | None = None) -> np.ndarray:
    """Those of the `wanted` pixels, all `blank`, that are in gaps more than four pixels across."""
    grid, missing, pixels = or_healpix(grid, blank), wanted.copy(), np.flatnonzero(wanted)
    # A gap may go on where no pixel is wanted. A few steps there show whether it is wide.
    front = pixels[~amid(grid, wanted, pixels)]
    for _ in range(5):
        front = np.unique(grid.neighbours(front))
        missing[front := front[blank[front] & ~missing[front]]] = True
    wide, pixels = missing.copy(), np.flatnonzero(missing)
    shell = pixels[~amid(grid, missing, pixels)]
    wide[shell] = wide[grid.neighbours(shell)] = False
    # What is left is the cores, which now take back the pixels around them.
    rest = pixels[~wide[pixels]]
    around = grid.neighbours(rest)
    for _ in range(6):
        wide[rest] |= wide[around].any(axis=1)
    return wide & wanted


def fill_gaps(
    values: np.ndarray, pixels: np.ndarray, weights: np.ndarray, grid: Grid | None = None
) -> bool:
    """Make each of the `pixels` the mean of its neighbours, and say whether all could be.

    Neighbours that the mask's `weights` leave out may be bright, so they hardly count.
    """
    around = or_healpix(grid, values).neighbours(pixels)
    trust = np.where(weights[around] > 0, 1, 1e-6)
    for _ in range(_SWEEPS):
        known = ~np.isnan(near := values[around])
        with np.errstate(invalid="ignore"):
            values[pixels] = np.nansum(near * trust, axis=1) / (known * trust).sum(axis=1)
    return not np.isnan(values[pixels]).any()
