"""A response whose entries each follow a parameter."""

from typing import NamedTuple

import numpy as np

from ..response import Response, Slopes


class Entry(NamedTuple):
    """The entry (`row`, `column`) of the matrix gains a parameter times ``shape[bin]``."""

    parameter: int
    row: int
    column: int
    shape: np.ndarray


class Linear(Response):
    """B = 1 + Σ θ_p M_p, where a subclass gives the entries of the M_p to `lay_out`."""

    def lay_out(self, entries: list[Entry], size: int) -> None:
        """Set the matrices M_p, as part of `setup`.

        Parameters
        ----------
        entries
            Those of their entries that are not zero.
        size
            The number of channels.
        """
        parameter, row, column, shape = (np.array(x) for x in zip(*entries, strict=True))
        self._unit = np.eye(size)
        self._slopes = Slopes(parameter, row, self._unit[:, column] * shape.T[:, None])
        self._shapes, self._rows = shape.T, self._unit[row]

    def matrix(self, values: np.ndarray) -> np.ndarray:
        parameter, _, change = self._slopes
        return self._unit + (change @ (values[parameter, None] * self._rows)).mT

    def slopes(self, values: np.ndarray) -> Slopes:
        return self._slopes
