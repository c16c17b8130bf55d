"""Components with one angular shape and free dependence on frequency."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from ..data.bins import power_law
from ..data.errors import InputError
from ..data.template import read_template
from . import levels
from .component import Component, Gauge, Pairs, Parameter
from .observation import Observation


def binned_shape(data: Observation, index: float, template: str | None = None) -> np.ndarray:
    """A template's D_l or, without one, the power law that is 1 at l = 3000, in the bins."""
    if template is None:
        return data.binned(power_law(data.ell, index))
    return data.binned(read_template(template, data.spectra.bins.ell, data.ell.size))


@dataclass
class FreeMatrix(Component):
    """A free symmetric matrix times a fixed angular shape: an emission that decorrelates.

    Its parts along the laws of components with free powers cannot be told from those powers, so
    it needs priors or fixed entries.

    Attributes
    ----------
    index
        C_l goes as l to this power, and the entries are D_3000 in µK².
    template
        A table of l and D_l, to use in place of the power law.
    level
        Gives entry (a, b) a Gaussian prior of width `width` × √(D_aa D_bb), from the typical
        level D of this emission.
    mean
        The priors' mean, as a multiple of that typical level.
    """

    name: str = "matrix"
    _: KW_ONLY
    index: float = 0.0
    template: str | None = None
    level: Literal["cib", "point_sources"] | None = None
    mean: float = 0.0
    width: float = 1.0

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        self._shape = binned_shape(data, self.index, self.template)
        unit = np.eye(len(data.names))
        self._a, self._b = np.triu_indices(len(unit))
        halves = np.where(self._a == self._b, 0.5, 1.0)
        self._pairs = Pairs(
            unit[:, self._a], self._shape[:, None, None] * unit[:, self._b] * halves
        )
        typical = levels.level(data.spectra.channels, self.level) if self.level else None
        parameters = []
        for a, b in zip(self._a, self._b, strict=True):
            prior = None
            if typical is not None:
                width = self.width * np.sqrt(typical[a, a] * typical[b, b])
                prior = (self.mean * typical[a, b], width)
            name = f"{self.name}_{data.names[a]}x{data.names[b]}"
            parameters.append(Parameter(name, prior[0] if prior else 0.0, prior=prior))
        return parameters, []

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        entries = np.empty((self._a[-1] + 1,) * 2)
        entries[self._a, self._b] = entries[self._b, self._a] = values
        return self._shape[:, None, None] * entries

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return self._pairs

    def describe(self) -> str:
        shape = self.template or (f"C_l ∝ l^{self.index:g}" if self.index else "flat C_l")
        prior = f", under priors at the typical level of {self.level}" if self.level else ""
        return f"{shape}; free matrix{prior.replace('_', ' ')}"


@dataclass
class ShotNoise(Component):
    """Populations of point sources: flat C_l, each with a free positive emission law.

    The parameters are √D_3000 in µK. Populations can be rotated into each other, so only their
    sum has a meaning.

    Attributes
    ----------
    width
        If given, each amplitude has a Gaussian prior about zero, this many times as wide as the
        typical amplitude. It stops a population from growing along another component's law.
    """

    name: str = "ps"
    _: KW_ONLY
    populations: int = 2
    width: float | None = None

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if self.populations not in (1, 2):
            raise InputError("`populations` must be 1 or 2. For more, use a free matrix.")
        channels = data.spectra.channels
        self._shape = binned_shape(data, 0.0)
        start = np.stack([levels.amplitude(channels, kind) for kind in ("radio", "infrared")], 1)
        self._typical = np.hypot(*start.T)
        start = start if self.populations == 2 else self._typical[:, None]
        self._units = np.repeat(np.eye(len(channels)), self.populations, axis=1)
        return [
            Parameter(
                f"{self.name}{column + 1 if self.populations > 1 else ''}_{name}",
                start[row, column],
                lower=0.0,
                prior=(0.0, self.width * self._typical[row]) if self.width else None,
                scale=self._typical[row],
            )
            for row, name in enumerate(data.names)
            for column in range(self.populations)
        ], []

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        law = values.reshape(-1, self.populations)
        return self._shape[:, None, None] * (law @ law.T)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law = values.reshape(-1, self.populations)
        return Pairs(self._units, self._shape[:, None, None] * np.tile(law, len(law)))

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        held = np.zeros(values.size, dtype=bool)
        if self.populations == 2 and (self.width or not pinned.any()):
            # Each channel is a vector in the positive quadrant. Turn them to its middle, so that
            # no bound binds for want of a rotation, and hold the angle of the first.
            vectors = values[::2] + 1j * values[1::2]
            size = np.abs(vectors) / self._typical
            angles = np.angle(vectors[size >= 1e-6 * size.max()])
            below, above = angles.min(), np.pi / 2 - angles.max()
            if min(below, above) < 0.1 * max(below, above) - 1e-9:
                vectors = vectors * np.exp(0.5j * (above - below))
                values = np.maximum(np.stack([vectors.real, vectors.imag], axis=1).ravel(), 0)
            row = np.argmax(size > 0.3 * np.median(size))
            held[2 * row + np.argmin(values[2 * row : 2 * row + 2])] = True
        return Gauge(values, powers, held)

    def law(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values.reshape(-1, self.populations), axis=1, keepdims=True)

    def describe(self) -> str:
        return f"flat C_l; {self.populations} population(s) with free positive emission laws"
