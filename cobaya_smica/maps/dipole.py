"""What the removal of a monopole and a dipole does to a mask's coupling.

With f_j = (1, x, y, z), a masked map is w s - Σ_j u_j ∫ e_j s, where u_j = w f_j and the e_j are
the combinations of them that estimate each amplitude. That is a mode deprojection, whose effect is
linear in the sky's C_l. Only low multipoles of the sky have much share in the amplitudes, so a
coarse grid is enough to compute it.
"""

from itertools import pairwise

import numpy as np
from ducc0 import sht
from ducc0.misc import GL_thetas, GL_weights

from . import harmonics
from .coupling import Cells, purity
from .masked_sky import DEGENERATE


class Deprojection:
    """The changes to the couplings of some masks.

    Parameters
    ----------
    masks
        The coefficients of each, from `harmonics.by_multipole`, by its index.
    spectra
        ``[L, mask, mask]``: their spectra.
    sources, exact
        The change is computed for the sky's multipoles below the first, and the masked ones below
        the second. Beyond, it follows the masks' spectra, as both are then the power of edges.
    """

    def __init__(
        self,
        cells: Cells,
        masks: dict[int, np.ndarray],
        spectra: np.ndarray,
        sources: int,
        exact: int,
    ) -> None:
        self._cells, self._spectra = cells, spectra
        self._exact = exact = min(exact, cells.edges[-1])
        self._sources = min(sources, exact)
        # The grid integrates a mask times a harmonic of either range exactly.
        count = exact + self._sources
        self._grid = {
            "theta": (theta := GL_thetas(count)),
            "nphi": np.full(count, 2 * count, np.uint64),
            "phi0": np.zeros(count),
            "ringstart": np.arange(count, dtype=np.uint64) * np.uint64(2 * count),
            "nthreads": 1,
        }
        areas = GL_weights(count, 2 * count).repeat(2 * count)
        self._masks = {
            index: areas * self._synthesise(harmonics.lowest(packed, count)[None], count)[0]
            for index, packed in masks.items()
        }
        phi = np.arange(2 * count) * np.pi / count
        across = [np.outer(np.sin(theta), wave(phi)).ravel() for wave in (np.cos, np.sin)]
        self._basis = np.array([np.ones(areas.size), *across, np.cos(theta).repeat(phi.size)])
        self._modes: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def change(self, first: int, second: int, name: str, purified: bool) -> np.ndarray:
        """``[cell, l]``: what to add to the coupling of TT, TE or TB. T has the `first` mask."""
        gain = np.sqrt(purity(self._cells.edges[-1])) if purified else np.ones(1)
        binning = self._cells.weights / np.where(gain > 0, gain, np.inf)
        # Bands are the cells up to `exact`, and then the upper half of that range.
        ends = [*self._cells.edges[self._cells.edges < self._exact], self._exact]
        bands = [*pairwise(ends), (self._exact // 2, self._exact)]
        spin = 0 if name == "TT" or purified else 2
        terms = -self._overlaps(first, second, bands, binning, spin)
        if name == "TT":
            terms -= -terms if first == second else self._overlaps(second, first, bands, binning, 0)
            terms += self._removed(first, second, bands, binning)
        change = np.zeros((len(self._cells), binning.size))
        change[: len(bands) - 1, : self._sources] = terms[:-1]
        ell, power = np.arange(binning.size), self._edge_power(first, second)
        onwards = self._cells.sum(_continuation(binning * power, self._exact))
        change[:, : self._sources] += np.outer(onwards, terms[-1])
        # The same edges let the sky's higher multipoles into the amplitudes, and so the low cells.
        low = change[: self._cells.below(self._sources // 2)]
        onwards = _continuation((2 * ell + 1) * power, self._sources)
        low += np.outer(low[:, self._sources // 2 :].sum(axis=1), onwards)
        return change * gain

    def _edge_power(self, first: int, second: int) -> np.ndarray:
        """By multipole. It is smoothed, as a symmetric mask has no odd ones."""
        own = np.sqrt(self._spectra[:, first, first] * self._spectra[:, second, second])
        own = np.pad(own, (0, self._cells.edges[-1]), mode="edge")
        return np.convolve(own, [1, 2, 2, 2, 1], "same")[: self._cells.edges[-1]]

    def _templates(self, mask: int) -> tuple[np.ndarray, np.ndarray]:
        """``[template, coefficient]`` of u, and of e."""
        if mask not in self._modes:
            masked = self._basis * self._masks[mask]
            inverse = np.linalg.pinv(masked @ self._basis.T, rcond=DEGENERATE)
            u = self._analyse(masked[:, None], self._exact)[:, 0]
            self._modes[mask] = u, inverse @ u[:, harmonics.indices(self._exact)[1] < self._sources]
        return self._modes[mask]

    def _overlaps(
        self, fitted: int, other: int, bands: list[tuple[int, int]], binning: np.ndarray, spin: int
    ) -> np.ndarray:
        """``[band, l]``: the spectrum of what one map loses, with the other masked map."""
        u, e = self._templates(fitted)
        ell = harmonics.indices(self._exact)[1]
        u = u * binning[ell] / (2 * ell + 1)
        filtered = np.zeros((len(u), 1 + spin // 2, ell.size), complex)
        rows = np.zeros((len(bands), self._sources))
        for row, (low, high) in zip(rows, bands, strict=True):
            if high > 2:
                filtered[:, 0] = u * (ell >= low)
                maps = self._synthesise(filtered, high, spin)
                maps *= self._masks[other]
                back = self._analyse(maps, self._sources, spin)[:, 0]
                row[:] = _sum_over_m(back, e).sum(axis=0)
        return rows

    def _removed(
        self, first: int, second: int, bands: list[tuple[int, int]], binning: np.ndarray
    ) -> np.ndarray:
        """``[band, l]``: the spectrum of what one map loses, with what the other does."""
        (u, e), (v, g) = self._templates(first), self._templates(second)
        ell = np.arange(self._exact)
        shapes = _sum_over_m(u[:, None], v) * binning[ell] / (2 * ell + 1)
        binned = [shapes[:, :, low:high].sum(axis=2) for low, high in bands]
        return np.tensordot(binned, _sum_over_m(e[:, None], g), 2)

    def _synthesise(self, alm: np.ndarray, lmax: int, spin: int = 0) -> np.ndarray:
        """Of the multipoles below `lmax` alone."""
        m = np.arange(lmax, dtype=np.uint64)
        starts = m * (2 * harmonics.lmax_of(alm) - 1 - m) // 2
        return sht.synthesis(alm=alm, lmax=lmax - 1, mstart=starts, spin=spin, **self._grid)

    def _analyse(self, maps: np.ndarray, lmax: int, spin: int = 0) -> np.ndarray:
        return sht.adjoint_synthesis(map=maps, lmax=lmax - 1, spin=spin, **self._grid)


def _continuation(shape: np.ndarray, end: int) -> np.ndarray:
    """A `shape` from `end` on, per unit of its sum over the octave below."""
    known = shape[end // 2 : end].sum()
    return np.where(np.arange(shape.size) >= end, shape / known, 0) if known > 0 else 0 * shape


def _sum_over_m(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """``[..., l]``: Σ_m a_lm b*_lm, over both signs of m."""
    lmax = harmonics.lmax_of(first)
    m, ell = harmonics.indices(lmax)
    products = (first * second.conj()).real * np.where(m > 0, 2, 1)
    table = np.zeros((*products.shape[:-1], lmax, lmax))
    table[..., m, ell] = products
    return table.sum(axis=-2)
