"""The correlation of an emission between two fields."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..._util.errors import InputError
from ...covariance.derivatives import Pairs
from ..component import Component, Parameter
from ..observation import Observation


@dataclass
class Correlation(Component):
    """The correlation of T with E: A X_q Bᵀ, with given SEDs A and B, and X_q free in each bin.

    A model adds it for you. Its `Pairs` stand for u vᵀ alone: the transpose is the block between E
    and T.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    temperature, polarisation
        The columns of A and of B, each with a value for every channel. By default, the CMB's.
    """

    name: str = "cmb_TE"
    _: KW_ONLY
    temperature: tuple[tuple[float, ...], ...] = ()
    polarisation: tuple[tuple[float, ...], ...] = ()

    @property
    def is_cmb(self) -> bool:
        """Whether it is the CMB's TE."""
        return not (self.temperature or self.polarisation)

    @property
    def joins_fields(self) -> bool:
        return True

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        laws = []
        for field, given in (("T", self.temperature), ("E", self.polarisation)):
            count = len(data.in_field(field).names)
            laws.append(list(given) or [(1.0,) * count])
            if any(len(column) != count for column in given):
                raise InputError(f"each SED needs a value for each of the {count} channels.")
        first, second = laws
        i, j = np.indices((len(first), len(second))).reshape(2, -1)
        self._pairs = Pairs(np.transpose(first)[:, i], np.transpose(second)[:, j])
        names = [f"{self.name}_{a + 1}{b + 1}" for a, b in zip(i, j, strict=True)]
        return [], [Parameter(name) for name in (names if i.size > 1 else [self.name])]

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return self._pairs.u * powers[:, None, :] @ self._pairs.v.T

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return self._pairs

    def describe(self) -> str:
        laws = "blackbody SED" if self.is_cmb else "SEDs fixed by a fit of each field"
        return f"free power in each bin; {laws}"
