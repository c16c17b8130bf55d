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
    name
        Its name in the results, and in a model's `fixed` and `priors`.
    start
        The first guess, or the value if it is `fixed`. A power's may be an array over bins.
    fixed
        Whether it keeps its `start`.
    lower
        A lower bound.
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
        """Take note of the components that this one correlates. It is called before `setup`.

        Parameters
        ----------
        partners
            Those that its `partners` property names, already set up.
        """

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        """Prepare for the data, and list the parameters. A subclass must give this.

        It is called on a copy, so it may keep whatever it needs on `self`.

        Parameters
        ----------
        data
            The data to be fitted. It has the channels' `names`, the multipoles `ell`, and `binned`,
            which takes a D_l at those multipoles to the bins.

        Returns
        -------
        tuple of two lists of Parameter
            The global parameters, and the powers, which have a value in each bin.
        """
        raise NotImplementedError

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Compute the component's spectra. A subclass must give this.

        They must be linear in the powers.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.
        powers
            ``[bin, power]``, in the order of `setup`.

        Returns
        -------
        ndarray
            ``[bin, channel, channel]``: D_l in µK².
        """
        raise NotImplementedError

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Derivatives:
        """Differentiate `matrix` with respect to each global parameter, by default numerically.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.
        powers
            ``[bin, power]``, in the order of `setup`.

        Returns
        -------
        ndarray or Pairs
            ``[bin, parameter, channel, channel]``, or the same in factors.
        """
        steps = 1e-5 * np.where(values == 0, 1.0, np.abs(values))
        return finite_differences(lambda v: self.matrix(v, powers), values, steps).swapaxes(0, 1)

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Derivatives:
        """Differentiate `matrix` with respect to each power.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.
        powers
            ``[bin, power]``, in the order of `setup`.

        Returns
        -------
        ndarray or Pairs
            ``[bin, power, channel, channel]``, or the same in factors.
        """
        zero = np.zeros_like(powers)
        offset = self.matrix(values, zero)
        units = np.eye(powers.shape[1])
        return np.stack([self.matrix(values, zero + unit) - offset for unit in units], axis=1)

    def shape(self, values: np.ndarray) -> np.ndarray | None:
        """Give the angular spectrum, for data in which each spectrum has its own window.

        `matrix` is taken through the mean window, and this shape then corrects it for each
        spectrum.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray or None
            D_l at `data.ell`, in any unit. None takes D_l as flat within a bin.
        """
        return None

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        """Remove the freedoms that leave `matrix` unchanged, such as the scale of a free SED.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.
        powers
            ``[bin, power]``, in the order of `setup`.
        pinned
            A flag for each global parameter, and then each power, that is fixed or that the user
            has given a prior.

        Returns
        -------
        Gauge
            Equivalent values and powers, and which of the values the solver must not vary.
        """
        return Gauge(values, powers, np.zeros(values.size, dtype=bool))

    def scales(self, values: np.ndarray) -> np.ndarray | None:
        """Give each global parameter's `scale`, if that depends on the `gauge`.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray or None
            None keeps those of `setup`.
        """
        return None

    def restarts(self, values: np.ndarray, near: Neighbourhood) -> list[np.ndarray]:
        """Suggest other starting points, in case the fit has met a local minimum.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.
        near
            What the component may ask about the fit near these values.

        Returns
        -------
        list of ndarray
            Sets of global parameters.
        """
        return []

    def law(self, values: np.ndarray) -> np.ndarray | None:
        """Give the component's SEDs, in a form that no `gauge` changes.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray or None
            ``[channel, source]``, or None if it has no SED.
        """
        return None

    def level(self, values: np.ndarray) -> np.ndarray | None:
        """Give the component's amplitude in each spectrum, if its angular shape is fixed.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray or None
            ``[channel, channel]``: the factor that multiplies that shape.
        """
        return None

    def describe(self) -> str:
        """Its line in the fit's summary."""
        return type(self).__name__
