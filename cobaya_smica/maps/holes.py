"""Holes that are filled in Q and U, so that B modes can be purified under a smooth mask.

Each gets the most probable polarisation given the pixels around it, for a Gaussian CMB with white
noise (a Wiener filter). That continues E modes as E modes. Any other smooth filling leaves an error
that is half B.
"""

from itertools import pairwise

import numpy as np

from .._util.errors import InputError
from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor
from .coupling import wigner
from .grid import Grid, vectors_of

MAX_RADIUS = 1.5  # degrees
MAX_SHARE = 0.03  # of the weights; about as much of the B modes' power is lost
_RINGS = 4  # of pixels around a hole
_MOST_KNOWN = 300
_ANGLES = 2000


class Holes:
    """The pixels that are `marked`, where a mask's `weights` keep them."""

    def __init__(self, grid: Grid, marked: np.ndarray, weights: np.ndarray) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        self._grid, self._usable = grid, ~marked & (weights > 0)
        self.pixels = pixels = np.flatnonzero(marked & (weights > 0))
        self._each: list[np.ndarray] = []
        if not pixels.size:
            return
        if (share := np.sum(weights[pixels] ** 2) / np.sum(weights**2)) > MAX_SHARE:
            raise InputError(
                f"the holes to `fill` are {share:.1%} of the kept sky, and the limit is "
                f"{MAX_SHARE:.0%}. Mask the larger ones, with `apodise` and no `fill`."
            )
        around = grid.neighbours(pixels)
        index = np.minimum(np.searchsorted(pixels, around), pixels.size - 1)
        own, side = np.nonzero(pixels[index] == around)
        links = coo_array((np.ones(own.size), (own, index[own, side])), shape=2 * pixels.shape)
        labels = connected_components(links, directed=False)[1]
        ordered, ends = pixels[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()
        self._each = [ordered[start:end] for start, end in pairwise([0, *ends])]
        self._reach = 2 * max(map(self._radius, self._each)) + 4 * (_RINGS + 1) * grid.pixel

    def _radius(self, hole: np.ndarray) -> float:
        vectors = vectors_of(self._grid.places(hole))
        radius = float(np.linalg.norm(vectors - vectors.mean(axis=0), axis=1).max())
        if radius > np.radians(MAX_RADIUS) + self._grid.pixel:
            raise InputError(
                f"a hole to `fill` has a radius of {np.degrees(radius):.2g}°, and the limit is "
                f"{MAX_RADIUS}°. Mask the larger ones, with `apodise` and no `fill`."
            )
        return radius

    def _surroundings(self, hole: np.ndarray) -> np.ndarray:
        """Pixels around a hole, the nearest first."""
        shells, seen = [hole], hole
        for _ in range(_RINGS):
            shells.append(np.setdiff1d(self._grid.neighbours(shells[-1]), seen))
            seen = np.concatenate([seen, shells[-1]])
        around = seen[hole.size :][self._usable[seen[hole.size :]]]
        return around[:: around.size // _MOST_KNOWN + 1]

    def fill(self, q: np.ndarray, u: np.ndarray, transfer: np.ndarray, unit: float) -> None:
        """Overwrite the holes of maps in units of `unit` µK, with this beam and pixel window."""
        if not self._each:
            return
        angles = np.linspace(0, self._reach, _ANGLES)
        correlation = _correlations(transfer, angles) / unit**2
        surroundings = list(map(self._surroundings, self._each))
        noise = self._noise(q, u, np.concatenate(surroundings), correlation, angles)
        for hole, known in zip(self._each, surroundings, strict=True):
            known = known[~np.isnan(q[known] + u[known])]
            places = self._grid.places(np.concatenate([known, hole]))
            matrix, count = _covariance(places, known.size, correlation, angles), 2 * known.size
            matrix[range(count), range(count)] += noise
            data = np.column_stack([q[known], u[known]]).ravel()
            filled = matrix[count:] @ np.linalg.solve(matrix[:count], data)
            q[hole], u[hole] = filled.reshape(-1, 2).T

    def _noise(
        self,
        q: np.ndarray,
        u: np.ndarray,
        pixels: np.ndarray,
        correlation: np.ndarray,
        angles: np.ndarray,
    ) -> float:
        """The variance of a pixel's Q or U beyond the CMB's, from differences of neighbours."""
        others = self._grid.neighbours(pixels)[:, 3]
        squares = (q[pixels] - q[others]) ** 2 + (u[pixels] - u[others]) ** 2
        squares = squares[self._usable[others] & ~np.isnan(squares)]
        sky = correlation[0, 0] - np.interp(self._grid.pixel, angles, correlation[0])
        measured = np.median(squares) / np.log(2) if squares.size else 0.0
        return float(max(measured / 4 - sky / 2, 0.01 * sky))


def _correlations(transfer: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """ξ₊ and ξ₋: ⟨P P′*⟩ and ⟨P P′⟩ of P = Q + iU, along the line that joins two points."""
    ell = np.arange(transfer.size)
    modes = (2 * ell + 1) / (4 * np.pi) * transfer**2 / np.maximum(dl_factor(ell), 1)
    ee, bb = (fiducial(name, ell.size) * modes for name in ("EE", "BB"))
    mu = np.cos(angles)
    return np.array([(ee + sign * bb) @ wigner(2, 2 * sign, mu, ell.size) for sign in (1, -1)])


def _covariance(
    places: np.ndarray, known: int, correlation: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """That of Q and U at each place in turn, with Q and U at the first `known` places."""
    vectors = vectors_of(places)
    south = vectors_of(np.add(places, [np.pi / 2, 0]))
    basis = south + 1j * np.cross(vectors, south)
    apart = np.arccos(np.minimum(vectors @ vectors[:known].T, 1))
    # e^2iα, where α is the bearing of the line between two points, at either end
    here, there = (
        np.exp(2j * np.angle(x)) for x in (basis @ vectors[:known].T, vectors @ basis[:known].T)
    )
    plus = np.interp(apart, angles, correlation[0]) * np.where(apart > 1e-7, here / there, 1)
    minus = np.interp(apart, angles, correlation[1]) * here * there
    blocks = [
        [(plus + minus).real, (minus - plus).imag],
        [(plus + minus).imag, (plus - minus).real],
    ]
    return np.transpose(blocks, (2, 0, 3, 1)).reshape(2 * len(places), 2 * known) / 2
