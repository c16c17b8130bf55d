"""The responses through which some components are seen, and their product B."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..covariance.derivatives import Derivatives, Pairs, summed
from .part import Part
from .response import Response, as_matrices


class Factor(NamedTuple):
    """A response that has been set up, and where its parameters stand in a `Point`."""

    response: Response
    values: slice


class Product(NamedTuple):
    """B at one point.

    Attributes
    ----------
    factors
        The matrix of each response.
    matrix
        ``[bin, row, channel]``, or ``[row, channel]`` if it is the same in every bin.
    gains
        ``[bin, channel]``: its diagonal, if it has nothing else.
    """

    factors: list[np.ndarray]
    matrix: np.ndarray
    gains: np.ndarray | None


def _times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of two matrices in either form of `Response.matrix`."""
    if second.ndim == 2:
        return first * (second if first.ndim == 2 else second[:, None])
    return first[:, :, None] * second if first.ndim == 2 else first @ second


class OpticalPath:
    """B = B_k ... B_2 B_1, where the `factors` run from the sky to the maps.

    `channel` is that of each row of the data.
    """

    def __init__(self, factors: Sequence[Factor], channel: np.ndarray) -> None:
        self.factors, self._channel = factors, channel
        self.parts: list[Part] = []
        self._one = np.ones((1, channel[-1] + 1))
        self._last: tuple[bytes, Product] | None = None

    def _in_rows(self, matrices: np.ndarray) -> np.ndarray:
        return matrices if self._channel.size == self._one.size else matrices[:, self._channel]

    def at(self, values: np.ndarray) -> Product:
        """B. Each step of a fit asks for it several times, so the last is kept."""
        key = b"".join(values[factor.values].tobytes() for factor in self.factors)
        if (last := self._last) is None or last[0] != key:
            factors = [response.matrix(values[own]) for response, own in self.factors]
            whole = reduce(_times, factors[::-1], self._one)
            matrix = self._in_rows(as_matrices(whole))
            gains = whole if whole.ndim == 2 else None
            matrix = matrix[0] if len(matrix) == 1 else matrix
            last = self._last = key, Product(factors, matrix, gains)
        return last[1]

    def apply(self, values: np.ndarray, sky: np.ndarray) -> np.ndarray:
        """B O Bᵀ, as ``[bin, row, row]``. It may overwrite `sky`."""
        _, matrix, gains = self.at(values)
        if gains is None:
            return matrix @ sky @ matrix.mT
        if self.factors:
            sky *= gains[:, :, None] * gains[:, None]
        return self._in_rows(self._in_rows(sky).mT)

    def derivatives(
        self, values: np.ndarray, sky: np.ndarray, free: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Derivatives]]:
        """For each factor, its `free` parameters, and the derivatives of B O Bᵀ by them.

        A term e_a cᵀ in the slope of B_j gives u vᵀ + v uᵀ, with u = B_k ... B_j+1 e_a and
        v = B O (B_j-1 ... B_1)ᵀ c.
        """
        factors, matrix, _ = self.at(values)
        seen = matrix @ sky
        for j, (response, own) in enumerate(self.factors):
            if j:
                seen = _times(
                    seen, factors[j - 1] if factors[j - 1].ndim == 2 else factors[j - 1].mT
                )
            if free[own].any():
                parameter, row, change = response.slopes(values[own])
                keep = free[own][parameter]
                later = as_matrices(reduce(_times, factors[:j:-1], self._one))
                u = self._in_rows(later)[:, :, row[keep]]
                pairs = Pairs(u[0] if len(u) == 1 else u, seen @ change[:, :, keep])
                column = np.cumsum(free[own])[parameter[keep]] - 1
                yield own.start + np.flatnonzero(free[own]), summed(pairs, column, free[own].sum())
