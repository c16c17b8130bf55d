"""The covariance of spectra under unlike masks, for spectra that are flat.

A band power of the maps a and b is Σ_l F_l C̃_l, where F undoes their masks' coupling. By Wick's
theorem its covariance with that of c and d is S_ac S_bd G_abcd + S_ad S_bc G_abdc, with

    G_abcd = ½ ∫ dμ f^ab(μ) f^cd(μ) ξ^ac,bd(μ).

Here f = Σ_l F_l P_l, and ξ is the correlation function of the products w_a w_c and w_b w_d
(Efstathiou 2004). For wide bins, G is ⟨w_a w_b w_c w_d⟩ / ⟨w_a w_b⟩ ⟨w_c w_d⟩ over the modes. That
limit misses the modes at a bin's ends, on which masks disagree, and so is far too small for
differences between spectra.
"""

from collections.abc import Callable

import numpy as np
from ducc0.misc import GL_thetas, GL_weights

from ..data.bins import Bins
from . import harmonics
from .coupling import Cells, wigner
from .grid import Grid

_TABLE = 4_000_000  # numbers in a table of Legendre functions


def typical_bins(bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """A few bins that stand for all, and which stands for each.

    G times the modes depends on a bin's width and, at low l alone, on where it is.
    """
    width = bins.lmax - bins.lmin
    kinds = np.rint([2 * np.log2(width), np.minimum(np.log2(bins.ell / width), 3)])
    kind = np.unique(kinds, axis=1, return_inverse=True)[1].ravel()
    members = [np.flatnonzero(kind == k) for k in range(kind.max() + 1)]
    return np.array([own[own.size // 2] for own in members]), kind


def pairings(
    cells: Cells,
    wanted: np.ndarray,
    samples: np.ndarray,
    grid: Grid,
    coupling: Callable[[int, int], np.ndarray],
) -> np.ndarray:
    """G as ``[cell, a, b, c, d]``, in the `wanted` cells.

    ``samples[mask, pixel]`` are the masks on a coarse `grid`, and `coupling` gives that of two.
    """
    count = len(samples)
    first, second = (x.tolist() for x in np.triu_indices(count))
    pair = np.zeros((count, count), int)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    products = (samples[[a]] * samples[b].astype(float) for a, b in zip(first, second, strict=True))
    spectra = harmonics.cross_spectra(
        [harmonics.by_multipole(grid.analyse(product, grid.lmax)[0]) for product in products]
    )
    spectra *= ((2 * np.arange(grid.lmax) + 1) / (4 * np.pi))[:, None, None]
    inverses = [
        np.linalg.inv(cells.sum(coupling(a, b).T).T)[wanted]
        for a, b in zip(first, second, strict=True)
    ]
    filters = np.repeat(inverses, np.diff(cells.edges), axis=2) * cells.weights
    size = (lmax := int(cells.edges[-1])) + grid.lmax // 2
    mu, weight = np.cos(GL_thetas(size)), GL_weights(size, 1) / (4 * np.pi)
    result = np.zeros((len(wanted), *4 * (count,)))
    for nodes in np.array_split(np.arange(size), -(-size * size // _TABLE)):
        legendre = wigner(0, 0, mu[nodes], max(lmax, grid.lmax))
        f = (filters @ legendre[:lmax])[pair]
        for a, b in zip(first, second, strict=True):
            xi = np.tensordot(spectra[:, pair[a][:, None], pair[b]], legendre[: grid.lmax], (0, 0))
            result[:, a, b] += np.einsum("qn,cdqn,cdn->qcd", f[a, b] * weight[nodes], f, xi)
    result[:, second, first] = result[:, first, second].swapaxes(2, 3)
    return result
