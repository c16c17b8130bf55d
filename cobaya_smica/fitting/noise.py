"""Instrumental noise, for matrices that contain it."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ..data.errors import InputError
from .component import Component, Pairs, Parameter
from .observation import Observation


@dataclass
class Noise(Component):
    """Independent noise in each map: free in each bin, or `measured` from differences of splits.

    To give a known noise, fix its powers in the model.
    """

    name: str = "noise"
    _: KW_ONLY
    measured: bool = False
    instrumental: ClassVar[bool] = True

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if data.form == "split":
            raise InputError("the split form has no noise to fit. Remove it, or change `form`.")
        if self.measured and data.spectra.splits < 2:
            raise InputError("`measured` needs splits. Remove it, to fit the noise.")
        self._unit = np.eye(len(data.row_names))
        return [], [
            Parameter(f"{self.name}_{name}", start, fixed=self.measured, lower=0.0)
            for name, start in zip(data.row_names, data.rough_noise.T, strict=True)
        ]

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return powers[:, :, None] * self._unit

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return Pairs(self._unit, self._unit / 2)

    def describe(self) -> str:
        return "measured from the splits" if self.measured else "free in each map and bin"
