"""The CMB, with a free power in each bin."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...covariance.derivatives import Pairs
from ..component import Component, Parameter
from ..observation import Observation

# Any source of free SED could trade places with a blind CMB. This says which of them is meant, and
# is thirty times wider than a useful measurement.
_WIDE = (1.0, 0.3)


@dataclass
class CMB(Component):
    """The CMB, with a free power in each bin.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    blind
        Whether its SED is fitted in every channel but the reference. Otherwise it is 1 in all.
    positive
        Whether its power is kept from going below zero.
    """

    name: str = "cmb"
    _: KW_ONLY
    blind: bool = False
    positive: bool = False

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        self._size = len(data.names)
        law = [
            Parameter(
                f"{self.name}_law_{name}",
                1.0,
                fixed=index == data.reference,
                prior=_WIDE,
                scale=0.3,
            )
            for index, name in enumerate(data.names)
        ]
        power = Parameter(self.name, lower=0.0 if self.positive else -np.inf)
        return law if self.blind else [], [power]

    def law(self, values: np.ndarray) -> np.ndarray:
        return values[:, None] if self.blind else np.ones((self._size, 1))

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        law = self.law(values)
        return powers[:, :, None] * (law * law.T)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        shape = (len(powers), self._size, self._size)
        column = powers[:, None, :] * self.law(values)
        return Pairs(np.eye(self._size), np.broadcast_to(column, shape))

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return Pairs(self.law(values), self.law(values) / 2)

    def describe(self) -> str:
        return f"free power in each bin; {'free' if self.blind else 'blackbody'} SED"
