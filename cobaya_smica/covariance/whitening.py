"""Maps from the spectra to vectors whose plain sum of squares is the criterion.

The vectors come in independent *blocks*: one for each bin, or one for all if the covariance links
the bins.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from .derivatives import Derivatives, Pairs, Summed, dense

EVERY = slice(None)


@cache
def entries(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The upper triangle, and the weight that evens out a diagonal entry's double variance."""
    a, b = np.triu_indices(size)
    return a, b, np.where(a == b, np.sqrt(0.5), 1.0)


@cache
def unit_entries(size: int) -> Pairs:
    """The derivatives of a symmetric matrix with respect to each entry of its upper triangle."""
    unit, (a, b, _) = np.eye(size), entries(size)
    return Pairs(unit[:, a], unit[:, b] * np.where(a == b, 0.5, 1.0))


class Whitening(Protocol):
    def residual(self, matrices: np.ndarray) -> np.ndarray:
        """``[block, entry]``, from ``[bin, row, row]``."""

    def jacobian(self, derivatives: Derivatives, blocks: slice = EVERY) -> np.ndarray:
        """``[block, entry, parameter]``, for parameters that every bin shares."""

    def power_jacobian(self, derivatives: Derivatives, blocks: slice = EVERY) -> np.ndarray:
        """``[block, entry, power]``, for parameters of which each bin has its own.

        A block has the powers of each of its bins in turn.
        """

    def by_bin(self, values: np.ndarray) -> np.ndarray:
        """``[bin]``: the sums of ``values[block, entry]`` over each bin's entries."""


class Weights(NamedTuple):
    """A covariance at one model.

    Attributes
    ----------
    logdet
        Of the covariance of the spectra that are present, up to a constant.
    excess
        ``[bin, entry]``: each whitened entry's variance, over what a Wishart matrix would give it.
    """

    whitening: Whitening
    logdet: float
    excess: np.ndarray


@dataclass(frozen=True, eq=False)
class BinWhitening:
    """In each bin, X becomes the upper triangle of T X Tᵀ, times `weight`, less its part along
    `gaps`.

    Attributes
    ----------
    transform
        T, as ``[bin, row, row]``.
    weight
        ``[bin, entry]``, or ``[1, entry]``.
    gaps
        ``[bin, entry, gap]``: orthonormal directions that absent spectra leave unknown.
    mix
        ``[bin, entry, entry]``: a last factor, for a covariance that has no such simple form.
    """

    transform: np.ndarray
    weight: np.ndarray
    gaps: np.ndarray | None = None
    mix: np.ndarray | None = None

    def residual(self, matrices: np.ndarray) -> np.ndarray:
        a, b, _ = entries(self.transform.shape[1])
        whitened = self.transform @ matrices @ self.transform.swapaxes(1, 2)
        return self._finish(whitened[:, a, b, None], EVERY)[:, :, 0]

    def jacobian(self, derivatives: Derivatives, blocks: slice = EVERY) -> np.ndarray:
        if isinstance(derivatives, Summed):
            return derivatives.collect(self.jacobian(derivatives.pairs, blocks))
        transform = self.transform[blocks]
        a, b, _ = entries(size := transform.shape[1])
        if isinstance(derivatives, Pairs):
            u, v = (_times(transform, side, blocks) for side in derivatives)
            columns = u.take(a, axis=1)
            columns *= v.take(b, axis=1)
            other = u.take(b, axis=1)
            other *= v.take(a, axis=1)
            columns += other
            return self._finish(columns, blocks)
        # Each product takes all of a bin's parameters at once.
        own = derivatives[blocks] if derivatives.ndim == 4 else derivatives[None]
        shape = len(transform), own.shape[1], size, size
        half = (own.reshape(len(own), -1, size) @ transform.mT).reshape(shape)
        whole = (half.swapaxes(2, 3).reshape(shape[0], -1, size) @ transform.mT).reshape(shape)
        return self._finish(whole[:, :, a, b].swapaxes(1, 2), blocks)

    power_jacobian = jacobian

    def by_bin(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1)

    def _finish(self, columns: np.ndarray, blocks: slice) -> np.ndarray:
        columns *= (self.weight if len(self.weight) == 1 else self.weight[blocks])[:, :, None]
        if self.gaps is not None:
            columns -= self.gaps[blocks] @ (self.gaps[blocks].swapaxes(1, 2) @ columns)
        return columns if self.mix is None else self.mix[blocks] @ columns


def _times(transform: np.ndarray, vectors: np.ndarray, blocks: slice) -> np.ndarray:
    if vectors.ndim == 3:
        return transform @ vectors[blocks]
    flat = transform.reshape(-1, len(vectors)) @ vectors  # one large product is faster
    return flat.reshape(*transform.shape[:2], -1)


class FlatIndex(NamedTuple):
    """Where the band powers of a flat data vector stand in the matrices, in the order of bins.

    Each is the mean of the entries (a, b) and (c, d) of its bin, which are mostly the same one.
    """

    bins: int
    q: np.ndarray
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray

    def of(self, matrices: np.ndarray) -> np.ndarray:
        """``[datum, ...]``, from ``[bin, ..., row, row]``."""
        return (matrices[self.q, ..., self.a, self.b] + matrices[self.q, ..., self.c, self.d]) / 2

    def columns(self, derivatives: Derivatives) -> np.ndarray:
        """``[datum, parameter]``"""
        whole = dense(derivatives)
        return self.of(np.broadcast_to(whole, (self.bins, *whole.shape[-3:])))


class DenseWhitening:
    """The data vector x becomes L⁻¹ x, in one block, where L Lᵀ is its covariance.

    L is lower triangular, so a bin's chi² is that of its spectra given those of the earlier bins.
    """

    def __init__(self, vector: FlatIndex, inverse_root: np.ndarray) -> None:
        self._vector, self._inverse = vector, inverse_root
        self._starts = np.searchsorted(vector.q, np.arange(vector.bins + 1))

    def residual(self, matrices: np.ndarray) -> np.ndarray:
        return (self._inverse @ self._vector.of(matrices))[None]

    def jacobian(self, derivatives: Derivatives, blocks: slice = EVERY) -> np.ndarray:
        return (self._inverse @ self._vector.columns(derivatives))[None]

    def power_jacobian(self, derivatives: Derivatives, blocks: slice = EVERY) -> np.ndarray:
        columns = self._vector.columns(derivatives)
        whitened = np.zeros((len(columns), self._vector.bins, columns.shape[1]))
        # A bin's powers move only its own data, and so only the whitened entries from there on.
        for q, (first, end) in enumerate(pairwise(self._starts.tolist())):
            whitened[first:, q] = self._inverse[first:, first:end] @ columns[first:end]
        return whitened.reshape(1, len(columns), -1)

    def by_bin(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._vector.q, values[0], self._vector.bins)
