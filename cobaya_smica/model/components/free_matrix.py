"""Components with one angular shape and free dependence on frequency."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from ...covariance.derivatives import Pairs
from ...sky.shapes import power_law_dl
from .. import typical
from ..component import Component, Parameter
from ..observation import Observation
from .shapes import entry_derivatives, template_dl, template_name


@dataclass
class FreeMatrix(Component):
    """A free symmetric matrix times a fixed angular shape: an emission that decorrelates.

    Its parts along the SEDs of components with free powers cannot be told from those powers, so it
    needs priors or fixed entries.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    index
        C_l goes as l to this power, and the entries are D_3000 in µK².
    template
        A table of l and D_l, to use in place of the power law: a path, or a mapping with `file`,
        `column` and the other options of a template.
    like
        Gives entry (a, b) a Gaussian prior of width `width` × √(D_aa D_bb), from the typical
        level D of this emission.
    mean
        The priors' mean, as a multiple of that typical level.
    width
        The factor on those priors' widths.
    """

    name: str = "matrix"
    _: KW_ONLY
    index: float = 0.0
    template: str | dict[str, Any] | None = None
    like: Literal["cib", "point_sources"] | None = None
    mean: float = 0.0
    width: float = 1.0

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        self._dl = power_law_dl(data.ell, self.index)
        if self.template is not None:
            self._dl = template_dl(data, self.template)
        self._shape = data.binned(self._dl)
        self._a, self._b = np.triu_indices(len(data.names))
        self._pairs = entry_derivatives(self._shape, len(data.names))
        usual = typical.level(data.spectra.channels, self.like) if self.like else None
        parameters = []
        for a, b in zip(self._a, self._b, strict=True):
            prior = None
            if usual is not None:
                width = self.width * np.sqrt(usual[a, a] * usual[b, b])
                prior = (self.mean * usual[a, b], width)
            name = f"{self.name}_{data.names[a]}x{data.names[b]}"
            parameters.append(Parameter(name, prior[0] if prior else 0.0, prior=prior))
        return parameters, []

    def shape(self, values: np.ndarray) -> np.ndarray:
        return self._dl

    def level(self, values: np.ndarray) -> np.ndarray:
        entries = np.empty((self._a[-1] + 1,) * 2)
        entries[self._a, self._b] = entries[self._b, self._a] = values
        return entries

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return self._shape[:, None, None] * self.level(values)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return self._pairs

    def describe(self) -> str:
        shape = f"C_l ∝ l^{self.index:g}" if self.index else "flat C_l"
        shape = template_name(self.template) if self.template else shape
        prior = f", under priors at the typical level of {self.like}" if self.like else ""
        return f"{shape}; free matrix{prior.replace('_', ' ')}"
