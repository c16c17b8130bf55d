"""The filter of a telescope that scans along rings of latitude."""

import numpy as np

from ..maps.grid import Grid


class RingFilter:
    """Removes the polynomial in longitude that best fits each scan, from each of I, Q and U.

    Parameters
    ----------
    weights
        ``[pixel]``: each one's weight in the fit, which is 0 if it is not observed.
    whole_rings
        Whether all of a ring's observed pixels are one scan, from its first pixel to its last.
        Otherwise each unbroken run of them is one.
    """

    def __init__(
        self, grid: Grid, weights: np.ndarray, degree: int, *, whole_rings: bool = False
    ) -> None:
        theta, phi = grid.places(np.arange(grid.size)).T
        scans, positions = [], []
        for ring in np.split(np.arange(grid.size), np.flatnonzero(np.diff(theta)) + 1):
            step = np.abs(np.angle(np.exp(1j * (phi[ring[0]] - phi[ring[1]]))))
            closed = step * (ring.size + 0.5) > 2 * np.pi
            for scan in _scans(weights[ring] > 0, closed, whole_rings):
                scans.append(ring[scan % ring.size])
                positions.append((scan - scan.mean()) / max(np.ptp(scan), 1))
        self._pixels, self._lengths = np.concatenate(scans), np.array(list(map(len, scans)))
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._weights, position = weights[self._pixels].astype(float), np.concatenate(positions)
        self._basis: list[np.ndarray] = []
        term = np.ones(position.size)
        for power in range(degree + 1):
            # A short scan keeps one mode: exact zeros would be taken for missing pixels.
            term = self._residual(term) * (self._lengths > power + 1).repeat(self._lengths)
            self._basis.append(term / np.sqrt(np.maximum(self._sums(term**2), 1e-300)))
            term = self._basis[-1] * position

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """At each observed pixel, the weighted sum over its scan."""
        return np.add.reduceat(values * self._weights, self._firsts).repeat(self._lengths)

    def _residual(self, values: np.ndarray) -> np.ndarray:
        for polynomial in self._basis:
            values = values - polynomial * self._sums(polynomial * values)
        return values

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """``[Stokes parameter, pixel]``, filtered. Pixels that are not observed do not change."""
        filtered = maps.copy()
        for values in filtered:
            values[self._pixels] = self._residual(values[self._pixels])
        return filtered


def _scans(observed: np.ndarray, closed: bool, whole: bool) -> list[np.ndarray]:
    """The places along a ring of each scan's pixels. Negative ones count back from its end."""
    if not (pixels := np.flatnonzero(observed)).size:
        return []
    scans = [pixels] if whole else np.split(pixels, np.flatnonzero(np.diff(pixels) > 1) + 1)
    if closed and len(scans) > 1 and observed[0] and observed[-1]:
        return [np.concatenate([scans[-1] - observed.size, scans[0]]), *scans[1:-1]]
    return scans
