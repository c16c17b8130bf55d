"""The correlation between two sources, within one field or between T and E."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._util.errors import InputError
from ..component import Component, Parameter
from ..observation import Observation
from .source import Source


@dataclass
class SourceCorrelation(Component):
    """D_l^ab = ρ √(A s(l) A' s'(l)) (f_a f'_b + f'_a f_b), from two `Source`s of fixed shape.

    Between T and E there is only the first term. The parameter NAME_rho is ρ.

    √A has no derivative at zero, where the data can still hold a correlation. So A stands here for
    √(A² + σ²), where σ is the least amplitude that they could detect.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    between
        The sources' names.
    prior
        The mean and the width of ρ.
    """

    name: str = "correlation"
    _: KW_ONLY
    between: tuple[str, str]
    prior: tuple[float, float] = (0.0, 0.5)

    @property
    def partners(self) -> tuple[str, ...]:
        return self.between

    def join(self, partners: Sequence[Component]) -> None:
        self._sources = [part for part in partners if isinstance(part, Source) and part.shaped]
        if len(self._sources) < 2 or self.between[0] == self.between[1]:
            raise InputError(
                "give two sources that each have an `index`, `template` or `spectrum`."
            )

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if not self.prior[1] > 0:
            raise InputError("give `prior` a mean and a positive width.")
        self._data, self._symmetric = data, len(data.spectra.fields) == 1
        self._last: tuple[Any, np.ndarray] = None, np.zeros(0)
        return [Parameter(f"{self.name}_rho", self.prior[0], prior=self.prior)], []

    def _each(self, values: np.ndarray) -> list[tuple[Source, np.ndarray]]:
        """The sources, each with its own parameters."""
        end = 1 + self._sources[0].size
        return list(zip(self._sources, (values[1:end], values[end:]), strict=True))

    def shape(self, values: np.ndarray) -> np.ndarray:
        first, second = (np.asarray(source.shape(own)) for source, own in self._each(values))
        return np.sqrt(np.abs(first * second))

    def _power(self, values: np.ndarray) -> np.ndarray:
        """``[bin]``: √(A s A' s')."""
        each = self._each(values)
        if (key := [own[:-1].tolist() for _, own in each]) != self._last[0]:
            self._last = key, self._data.binned(self.shape(values))
        first, second = (own[-1] ** 2 + source.sensitivity**2 for source, own in each)
        return (first * second) ** 0.25 * self._last[1]

    def _product(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """``[column, channel, channel]``, from two sets of columns, or from one and a set."""
        half = u.T[:, :, None] * v.T[:, None, :]
        return half + half.swapaxes(1, 2) if self._symmetric else half

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        u, v = (source.law(own) for source, own in self._each(values))
        return values[0] * self._power(values)[:, None, None] * self._product(u, v)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        each, power = self._each(values), self._power(values)
        laws = [source.law(own) for source, own in each]
        plain, spectrum = self._product(*laws), values[0] * power
        weights, matrices = [power], [plain]
        for side, (source, own) in enumerate(each):
            slopes = source.law_slopes(own)
            matrices.append(self._product(*((laws[0], slopes) if side else (slopes, laws[1]))))
            weights += [spectrum] * slopes.shape[1]
            if source.sloped:
                tilted = self._data.binned(self.shape(values) * source.log_ell)
                matrices.append(plain)
                weights.append(spectrum * tilted / (2 * self._last[1]))
            matrices.append(plain)
            weights.append(spectrum * own[-1] / (2 * (own[-1] ** 2 + source.sensitivity**2)))
        return np.transpose(weights)[:, :, None, None] * np.concatenate(matrices)

    def describe(self) -> str:
        first, second = self.between
        return f"{first} × {second}; correlation {self.prior[0]:g} ± {self.prior[1]:g}"
