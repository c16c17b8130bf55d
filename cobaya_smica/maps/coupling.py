"""How a mask couples multipoles, and the binned inverse of that (MASTER: Hivon et al. 2002).

A coupling is an integral of the masks' correlation function times two Wigner functions. Gauss-
Legendre quadrature gives it exactly, and binning one function first spares most of the work.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from ducc0.misc import GL_thetas, GL_weights

from .._util.errors import InputError
from ..data.bins import Bins
from ..sky.shapes import dl_factor
from .pixels import in_chunks

NEAR_GUARDS = 3
_TABLE = 8_000_000  # numbers in a table of Wigner functions
_MOST_AMPLIFICATION = 300


@dataclass(frozen=True, eq=False)
class Cells:
    """Bins, and the guard cells that tile the other multipoles from 0 up.

    Power outside the bins is solved for in the guards, and so does not leak into them.
    """

    edges: np.ndarray
    bins: np.ndarray
    """The cell of each bin."""

    @classmethod
    def around(cls, bins: Bins, top: int, finest: int = 1) -> "Cells":
        """`finest` is the narrowest cell that the masks resolve."""
        widths = bins.lmax - bins.lmin
        edges = {0, 2, top, *bins.lmin.tolist(), *bins.lmax.tolist()}
        edges |= {1} if finest == 1 else set()
        # Spectra are steepest at the lowest l, where the cells narrow.
        for low, high, width in zip([2, *bins.lmax[:-1]], bins.lmin, widths, strict=True):
            while (high := high - max(finest, min(width, high // 5))) >= low + finest:
                edges.add(int(high))
        edges |= set(range(bins.lmax[-1], top - widths[-1] // 2, widths[-1]))
        ordered = np.array(sorted(edges))
        return cls(ordered, np.searchsorted(ordered, bins.lmin))

    def __len__(self) -> int:
        return self.edges.size - 1

    def below(self, lmax: int) -> int:
        """The number of whole cells below `lmax`."""
        return int(np.searchsorted(self.edges, lmax, side="right")) - 1

    @cached_property
    def shape(self) -> np.ndarray:
        """The C_l of a unit D_l."""
        return 1 / dl_factor(np.maximum(np.arange(self.edges[-1]), 1))

    @cached_property
    def weights(self) -> np.ndarray:
        """Each C_l's weight in its cell's D_l."""
        modes = np.diff(self.edges**2).repeat(np.diff(self.edges))
        return (2 * np.arange(self.edges[-1]) + 1) / modes / self.shape

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum ``values[l, ...]`` over each cell that it covers."""
        count = self.below(len(values))
        return np.add.reduceat(values[: self.edges[count]], self.edges[:count], axis=0)


def wigner(m: int, n: int, mu: np.ndarray, lmax: int) -> np.ndarray:
    """``[l, node]``: d^l_mn for (m, n) = (0, 0), (2, 0) or (2, ±2), at the cosines `mu`."""
    table = np.empty((lmax, mu.size))
    table[:m] = 0
    starts = {0: np.sqrt(0.375) * (1 - mu**2), 2: (1 + mu) ** 2 / 4, -2: (1 - mu) ** 2 / 4}
    table[m] = starts[n] if m else 1
    if not m:
        table[1] = mu
    ell = np.arange(lmax + 1.0)
    root = np.sqrt(np.abs((ell**2 - m**2) * (ell**2 - n**2))) / np.maximum(ell, 1)
    for k in range(max(m, 1), lmax - 1):
        row = np.multiply(mu, (2 * k + 1) / root[k + 1], out=table[k + 1])
        if n:
            row -= m * n * (2 * k + 1) / (k * (k + 1) * root[k + 1])
        row *= table[k]
        row -= root[k] / root[k + 1] * table[k - 1]
    return table


def purity(lmax: int) -> np.ndarray:
    """(l + 2)! / (l - 2)!. Purified B modes are the masked scalar field of this times C_l."""
    ell = np.arange(lmax, dtype=float)
    return np.maximum((ell - 1) * ell * (ell + 1) * (ell + 2), 0)


def couplings(
    cells: Cells,
    spectra: np.ndarray,
    indices: tuple[int, int],
    purified: int = 0,
    white: np.ndarray | float = 0.0,
) -> np.ndarray:
    """``[pair, cell, l]``: masked spectra in the cells, per unit of the sky's C_l.

    ``spectra[pair, L]`` are the cross-spectra of pairs of masks. `indices` are those of the Wigner
    function, and `purified` counts the purified B fields, which couple as scalars do.
    `white` is added to each pair's spectrum at every L, without end: it is the masks' roughness
    at the pixel scale.
    """
    lmax, reach = cells.edges[-1], spectra.shape[1]
    half = (lmax + reach // 2) // 2 + 1
    mu, weight = np.cos(GL_thetas(2 * half)), GL_weights(2 * half, 1) / (2 * np.pi)
    # With n = 0, each southern node is a northern one with the odd multipoles' signs changed.
    signs = (1, -1) if indices[1] == 0 else (1,)
    count, ell = 2 * half // len(signs), np.arange(max(lmax, reach))
    gain = purity(lmax) ** (purified / 2)
    binning = cells.weights / np.where(gain > 0, gain, np.inf)
    series = spectra * (2 * np.arange(reach) + 1) / (4 * np.pi)
    rows = np.zeros((len(spectra), len(cells), lmax))
    if indices[0] == indices[1]:  # it correlates each point with itself alone, where d^l_mn = δ_mn
        spinning = np.arange(lmax) >= indices[0]
        rows += np.multiply.outer(white, np.outer(cells.sum(binning * spinning), spinning))
        rows /= 2 * np.pi
    mirror = np.power.outer(signs, ell)
    series, binning = series[:, None] * mirror[:, :reach], binning * mirror[:, :lmax]
    for nodes in np.array_split(np.arange(count), -(-count * ell.size // _TABLE)):
        legendre = wigner(0, 0, mu[nodes], ell.size)
        correlation = np.tensordot(series, legendre[:reach], 1) * weight[nodes]
        table = legendre[:lmax] if indices == (0, 0) else wigner(*indices, mu[nodes], lmax)
        binned = np.array([binning[:, a:b] @ table[a:b] for a, b in pairwise(cells.edges)])
        _add_products(rows, binned, correlation, table)
    return rows * (gain * (np.arange(lmax) + 0.5))


def _add_products(
    rows: np.ndarray, binned: np.ndarray, correlation: np.ndarray, table: np.ndarray
) -> None:
    """`binned` and `correlation` end in ``[hemisphere, node]``."""

    def add(pair: slice) -> None:
        north, *south = (binned * correlation[pair]).swapaxes(0, 1)
        rows[pair, :, 0::2] += (north + sum(south)) @ table[0::2].T
        rows[pair, :, 1::2] += (north - sum(south)) @ table[1::2].T

    in_chunks(add, len(rows), 1)


def finest_cell(spectra: np.ndarray) -> int:
    """The narrowest cell that masks with these cross-spectra resolve: π over their extent."""
    reach = min(spectra.shape[1], 1000)
    angles = np.linspace(0, 0.9 * np.pi, 400)
    series = spectra[:, :reach] * (2 * np.arange(reach) + 1)
    correlation = series @ wigner(0, 0, np.cos(angles), reach)
    lost = (correlation < 0.02 * correlation[:, :1]).any(axis=0)
    return int(np.ceil(np.pi / angles[max(lost.argmax(), 1)])) if lost.any() else 1


class Decoupling:
    """The inverse of the binned coupling, for one spectrum of two channels.

    Parameters
    ----------
    blocks
        ``[cell, l]`` by (masked spectrum, sky spectrum), such as ("BB", "EE"). The first is the
        wanted spectrum's own.
    transfer
        The product of the two channels' beams and pixel windows, to the end of a cell.
    wanted
        The cells to solve for.
    lowest
        The first multipole that the maps hold.
    """

    def __init__(
        self,
        cells: Cells,
        blocks: Mapping[tuple[str, str], np.ndarray],
        transfer: np.ndarray,
        wanted: np.ndarray,
        lowest: int,
    ) -> None:
        self.names = list(dict.fromkeys(name for name, _ in blocks))
        lmax = transfer.size
        self._cells = own = slice(cells.below(lowest), cells.below(lmax))
        absent, per_dl = np.zeros((len(cells), lmax)), transfer * cells.shape[:lmax]
        responses = [
            np.vstack([blocks.get((masked, sky), absent)[own, :lmax] for masked in self.names])
            * per_dl
            for sky in self.names
        ]
        self._response = responses[0]
        matrix = np.hstack([cells.sum(rows.T)[own].T for rows in responses])
        rows = wanted - own.start
        self._inverse = np.linalg.inv(matrix)[rows]
        amplification = np.abs(self._inverse[range(rows.size), rows] * matrix[rows, rows])
        if not np.all(resolved := amplification < _MOST_AMPLIFICATION):
            raise InputError(
                f"the bin at l = {cells.edges[wanted[resolved.argmin()]]} is narrower than so "
                "small a sky can resolve. Widen the `bins`."
            )

    def solve(self, masked: Sequence[np.ndarray]) -> np.ndarray:
        """D_l in the wanted cells, given ``[cell, ...]`` for each masked spectrum of `names`."""
        return np.tensordot(self._inverse, np.concatenate([x[self._cells] for x in masked]), 1)

    def take_window(self, reach: int) -> np.ndarray:
        """``[cell, l]``: the response of `solve` to the sky's D_l of the same spectrum.

        It can be taken once: what it is made from is large, and every pair has its own.
        """
        window = self._inverse @ vars(self).pop("_response")[:, :reach]
        window[:, :2] = 0
        return window
