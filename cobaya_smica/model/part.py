"""A component's place in a model: its parameters, and its block of the sky's matrix."""

from typing import Any, NamedTuple

import numpy as np

from ..covariance.derivatives import Derivatives, Pairs, dense
from .component import Component
from .components.cmb import CMB
from .components.correlation import Correlation
from .parameters import Point


def is_cmb(component: Component) -> bool:
    return isinstance(component, CMB) or (isinstance(component, Correlation) and component.is_cmb)


def block_of(first: np.ndarray, second: np.ndarray) -> tuple[Any, Any]:
    """The index of these rows and columns of a matrix: slices if they can be, which are quicker."""
    if first[-1] - first[0] < first.size and second[-1] - second[0] < second.size:
        return slice(int(first[0]), int(first[-1]) + 1), slice(int(second[0]), int(second[-1]) + 1)
    return first[:, None], second


class Part(NamedTuple):
    """A component that has been set up.

    Attributes
    ----------
    values, powers
        Where its own parameters stand in a `Point`.
    inputs
        The global parameters that it takes: its own, and then those of its `partners`.
    spectrum, rows
        Its two fields, and their channels among those of all fields.
    block
        The same, as an index of ``[channel, channel]``.
    window_ratio
        ``[bin, channel, channel]``: what each spectrum's own window makes of its matrix.
    """

    component: Component
    values: slice
    powers: slice
    inputs: slice | np.ndarray
    spectrum: str
    rows: tuple[np.ndarray, np.ndarray]
    block: tuple[Any, Any]
    window_ratio: np.ndarray | None

    @property
    def is_cmb(self) -> bool:
        return is_cmb(self.component)

    def of(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of the component's methods."""
        return point.values[self.inputs], point.powers[:, self.powers]

    def full(self, derivatives: Derivatives) -> np.ndarray:
        """The component's derivatives as an array. Between two fields, `Pairs` mean u vᵀ alone."""
        if isinstance(derivatives, Pairs) and self.spectrum == "TE":
            return np.einsum("...ap,...bp->...pab", *derivatives)
        return dense(derivatives)

    def observed(self, derivatives: Derivatives, response: np.ndarray, mixes: bool) -> Derivatives:
        """The component's derivatives in the rows of the data.

        `response` is B, as ``[..., row, channel]``. Unless it `mixes` them, a row sees one channel.
        """
        first, second = (response.take(rows, axis=-1) for rows in self.rows)
        if isinstance(derivatives, Pairs) and self.window_ratio is None:
            return Pairs(first @ derivatives.u, second @ derivatives.v)
        block = self.full(derivatives)
        if self.window_ratio is not None:
            block = block * self.window_ratio[:, None]
        if response.ndim == 3:
            first, second = first[:, None], second[:, None]
        if mixes:
            whole = first @ block @ second.mT
        else:  # the products with B only pick entries and scale them
            a, b = (np.abs(x.reshape(-1, *x.shape[-2:])[0]).argmax(axis=1) for x in (first, second))
            scale = first.sum(axis=-1)[..., None] * second.sum(axis=-1)[..., None, :]
            whole = block[..., a[:, None], b] * scale
        return whole + whole.swapaxes(-1, -2) if self.spectrum == "TE" else whole
