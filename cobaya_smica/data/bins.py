"""Multipole bins and their windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._util.errors import InputError
from .._util.files import fingerprint

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ELL = 30_000
MAX_BINS = 5_000


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin q holds the multipoles ``lmin[q] <= l < lmax[q]``.

    Bins may overlap only in spectra that come with their covariance.

    >>> bins = Bins.linear(100, 2500, 15)
    >>> len(bins), int(bins.lmax[-1])
    (160, 2500)

    Attributes
    ----------
    lmin, lmax
        The first multipole of each bin, and the one after its last.
    """

    lmin: np.ndarray
    lmax: np.ndarray

    def __post_init__(self) -> None:
        lmin, lmax = np.asarray(self.lmin), np.asarray(self.lmax)
        if lmin.ndim != 1 or lmin.shape != lmax.shape or not lmin.size:
            raise InputError("bins: there is no whole bin. Widen the l range or narrow the bins.")
        if np.any(lmin % 1) or np.any(lmax % 1):
            raise InputError("bins: the edges must be whole multipoles.")
        if lmin.min() < 2 or np.any(lmax <= lmin) or np.any(lmax[1:] < lmax[:-1]):
            raise InputError("bins: the edges must increase, from l = 2 or higher.")
        _check_size(int(lmax[-1]), lmin.size)
        object.__setattr__(self, "lmin", lmin.astype(int))
        object.__setattr__(self, "lmax", lmax.astype(int))

    @classmethod
    def linear(cls, lmin: int, lmax: int, width: int) -> "Bins":
        """Make bins of equal width.

        Parameters
        ----------
        lmin, lmax
            The range, ``lmin <= l < lmax``. Multipoles that do not fill a last bin are left out.
        width
            The number of multipoles in each bin.

        Returns
        -------
        Bins
            The bins.
        """
        if width < 1:
            raise InputError("bins: the width must be at least 1.")
        _check_size(lmax, (lmax - lmin) // width)
        return cls.from_edges(np.arange(lmin, lmax + 1, width))

    @classmethod
    def from_edges(cls, edges: Sequence[int] | np.ndarray) -> "Bins":
        """Make adjacent bins of any widths.

        Parameters
        ----------
        edges
            The first multipole of each bin, and then the one after the last bin.

        Returns
        -------
        Bins
            One fewer than there are edges.
        """
        return cls(np.asarray(edges)[:-1], np.asarray(edges)[1:])

    def __len__(self) -> int:
        return self.lmin.size

    def __getitem__(self, keep: np.ndarray | slice) -> "Bins":
        return Bins(self.lmin[keep], self.lmax[keep])

    @property
    def modes(self) -> np.ndarray:
        """The sum of 2l + 1 over each bin."""
        return (self.lmax**2 - self.lmin**2).astype(float)

    @property
    def ell(self) -> np.ndarray:
        """The middle of each bin."""
        return (self.lmin + self.lmax - 1) / 2

    def require_apart(self) -> None:
        """Refuse bins that share multipoles, which mode counts would take as independent."""
        if (shared := np.flatnonzero(self.lmin[1:] < self.lmax[:-1])).size:
            raise InputError(
                f"bins: two overlap at l = {self.lmin[shared[0] + 1]}. The edges must increase, "
                "unless the spectra come with their covariance."
            )

    def within(self, lmin: int | None, lmax: int | None) -> np.ndarray:
        """Find the bins that lie wholly in a range of multipoles.

        Parameters
        ----------
        lmin, lmax
            The range, ``lmin <= l < lmax``. None is no limit.

        Returns
        -------
        ndarray
            A flag for each bin.
        """
        return (self.lmin >= (lmin or 0)) & (self.lmax <= (MAX_ELL if lmax is None else lmax))

    def window(self) -> "csr_array":
        """The matrix that averages D_l over each bin, with weights 2l + 1."""
        from scipy.sparse import csr_array

        widths = self.lmax - self.lmin
        rows = np.repeat(np.arange(len(self)), widths)
        ell = np.arange(rows.size) + (self.lmax - np.cumsum(widths))[rows]
        weights = (2 * ell + 1) / self.modes[rows]
        return csr_array((weights, (rows, ell)), shape=(len(self), self.lmax[-1]))


def window_fingerprint(window: "csr_array") -> str:
    """A hash of a window's weights, whichever of its zeros are stored."""
    entries = window.tocoo()
    entries.sum_duplicates()  # which also sorts them
    used = entries.data != 0
    return fingerprint(entries.row[used], entries.col[used], entries.data[used])


def _check_size(lmax: int, count: int) -> None:
    if lmax > MAX_ELL or count > MAX_BINS:
        raise InputError(
            f"bins: {count} bins up to l = {lmax} is beyond the limits of {MAX_BINS} bins and "
            f"l = {MAX_ELL}. Lower lmax or widen the bins."
        )
