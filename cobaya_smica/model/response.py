"""What the solver needs of one effect of the instrument."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from .._util.differences import finite_differences
from .component import Component, Parameter
from .observation import Observation

Emitter = tuple[Component, np.ndarray]
"""A component that has been set up, and the first guess of its global parameters."""


class Slopes(NamedTuple):
    """The derivatives of a response's matrix, as terms that each change one of its rows.

    Attributes
    ----------
    parameter, row
        ``[term]``
    change
        ``[bin, channel, term]``, where the first axis may have the length 1.
    """

    parameter: np.ndarray
    row: np.ndarray
    change: np.ndarray


class Response:
    """One factor of B in R = B O Bᵀ + N. A `Component` adds to the sky O; a response multiplies it.

    A subclass lists its parameters in `setup`, and gives its `matrix`. With several fields, each
    channel of each field counts as a channel, in the order of `data.names`.
    """

    name: str
    stage: ClassVar[int] = 2
    """Responses act on the sky in this order: 0 before the telescope, and 4 for the gains."""
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True}

    def setup(self, data: Observation) -> list[Parameter]:
        """Prepare for the data, and list the parameters. A subclass must give this.

        It is called on a copy, so it may keep whatever it needs on `self`.

        Parameters
        ----------
        data
            The data to be fitted. It has the channels' `names`, the multipoles `ell`, and `binned`,
            which takes a D_l at those multipoles to the bins.

        Returns
        -------
        list of Parameter
            The response's parameters.
        """
        raise NotImplementedError

    def matrix(self, values: np.ndarray) -> np.ndarray:
        """Compute this factor of B. A subclass must give this.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray
            ``[bin, channel, channel]``, from the sky (last axis) to the maps; or its diagonal,
            ``[bin, channel]``. The first axis may have the length 1.
        """
        raise NotImplementedError

    def slopes(self, values: np.ndarray) -> Slopes:
        """Differentiate `matrix` with respect to each parameter. By default this is numerical.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        Slopes
            The derivatives that are not zero.
        """
        steps = 1e-6 * np.maximum(np.abs(values), 1.0)
        whole = finite_differences(lambda v: as_matrices(self.matrix(v)), values, steps)
        parameter, row = np.nonzero(whole.any(axis=(1, 3)))
        return Slopes(parameter, row, whole[parameter, :, row].transpose(1, 2, 0))

    def seen_by(self, emitters: Sequence[Emitter]) -> "Response | None":
        """Say how the response acts on one component. By default it acts on all alike.

        Parameters
        ----------
        emitters
            The component and then any partners, each with the first guess of its global parameters.

        Returns
        -------
        Response or None
            None leaves that component alone.
        """
        return self

    def describe(self) -> str:
        """Its line in the fit's summary."""
        return type(self).__name__


def as_matrices(factor: np.ndarray) -> np.ndarray:
    """``[bin, channel, channel]``, from either form of `Response.matrix`."""
    return factor if factor.ndim == 3 else factor[:, :, None] * np.eye(factor.shape[1])
