"""What the solver needs of a component of the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from .._util.differences import finite_differences
from ..covariance.derivatives import Derivatives
from .observation import Observation


@dataclass(frozen=True)
class Parameter:
    """A global parameter, or a power that has a value in each bin.

    Attributes
    ----------
    start
        The first guess, or the value if it is `fixed`. A power's may be an array over bins.
    prior
        The mean and width of a Gaussian prior.
    scale
        The step over which the model stays roughly linear in it: infinite if it is linear.
    gauge
        Whether its value depends on an arbitrary choice, so that it must not be reported.
    """

    name: str
    start: float | np.ndarray = 0.0
    fixed: bool = False
    lower: float = -np.inf
    prior: tuple[float, float] | None = None
    scale: float = np.inf
    gauge: bool = False


class Gauge(NamedTuple):
    """A component's parameters after a change that leaves its matrix alone, and those to hold."""

    values: np.ndarray
    powers: np.ndarray
    held: np.ndarray
    only_for_errors: bool = False


class Neighbourhood(Protocol):
    """What a component can learn of the cost about a solution."""

    @property
    def looseness(self) -> float:
        """The largest of its parameters' errors, in units of their `scale`."""

    def share(self) -> np.ndarray:
        """``[bin, channel, channel]``: what the other components leave of the data."""


class Component:
    """One term of the model.

    A subclass lists its global `parameters` and per-bin `powers` in `setup`, and gives its
    `matrix`. Derivatives are taken numerically unless it gives those too.
    """

    name: str
    instrumental: ClassVar[bool] = False
    """If true, its matrices have the rows of the data, and no calibration applies to them."""
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True}

    @property
    def partners(self) -> tuple[str, ...]:
        """The names of other components, whose global parameters follow its own in `values`."""
        return ()

    @property
    def joins_fields(self) -> bool:
        """Whether its matrix is the block between T and E. Its `Pairs` then mean u vᵀ alone."""
        return False

    def join(self, partners: Sequence["Component"]) -> None:
        """Take the `partners`, which have been set up. It is called before `setup`."""

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        """Prepare for these data, and return the global parameters and the powers.

        It is called on a copy, so it may keep whatever it needs on `self`.
        """
        raise NotImplementedError

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """``[bin, channel, channel]``, D_l in µK². It must be linear in ``powers[bin, power]``."""
        raise NotImplementedError

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Derivatives:
        """Those of `matrix` with respect to each global parameter.

        They are ``[bin, parameter, channel, channel]``, or `Pairs`.
        """
        steps = 1e-5 * np.where(values == 0, 1.0, np.abs(values))
        return finite_differences(lambda v: self.matrix(v, powers), values, steps).swapaxes(0, 1)

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Derivatives:
        """Those of `matrix` with respect to each power, in the same forms."""
        zero = np.zeros_like(powers)
        offset = self.matrix(values, zero)
        units = np.eye(powers.shape[1])
        return np.stack([self.matrix(values, zero + unit) - offset for unit in units], axis=1)

    def shape(self, values: np.ndarray) -> np.ndarray | None:
        """Its angular spectrum at `data.ell`, in any unit. By default D_l is flat within a bin.

        `matrix` is taken through the mean window. This shape then gives each spectrum's own.
        """
        return None

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        """Remove the freedoms that leave the matrix unchanged.

        `pinned` marks the global parameters, and then the powers, that are fixed or that the
        user has given priors.
        """
        return Gauge(values, powers, np.zeros(values.size, dtype=bool))

    def scales(self, values: np.ndarray) -> np.ndarray | None:
        """Each parameter's `scale`, if that depends on the gauge."""
        return None

    def restarts(self, values: np.ndarray, near: Neighbourhood) -> list[np.ndarray]:
        """Other values to start from, if the fit may have met a local minimum."""
        return []

    def law(self, values: np.ndarray) -> np.ndarray | None:
        """``[channel, source]``: its emission laws, in a form that no gauge changes."""
        return None

    def level(self, values: np.ndarray) -> np.ndarray | None:
        """``[channel, channel]``: the factor of its angular shape, if it has a fixed one."""
        return None

    def describe(self) -> str:
        return type(self).__name__
