"""The shot noise of unresolved point sources."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..._util.errors import InputError
from ...covariance.derivatives import Pairs
from ...sky.shapes import power_law_dl
from .. import typical
from ..component import Component, Gauge, Neighbourhood, Parameter
from ..observation import Observation

_BRIGHTNESS = ((1, 3), (3, 1))  # of radio and of dusty sources, in other starts


@dataclass
class ShotNoise(Component):
    """Populations of point sources, each with a flat C_l and a free, positive SED.

    The parameters are √D_3000 in µK. Populations can be rotated into each other, so only their sum
    has a meaning.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    populations
        1 or 2.
    width
        Each amplitude has a Gaussian prior about zero, this many times as wide as the typical
        amplitude. By default the width is twice the amplitude that would make up all of the
        channel's power. With no prior, a population could grow without end along a foreground's
        SED, while that foreground's power went negative.
    """

    name: str = "ps"
    _: KW_ONLY
    populations: int = 2
    width: float | None = None

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if self.populations not in (1, 2):
            raise InputError("`populations` must be 1 or 2. For more, use a free matrix.")
        channels = data.spectra.channels
        self._dl = power_law_dl(data.ell, 0.0)
        self._shape = data.binned(self._dl)
        start = np.stack([typical.amplitude(channels, kind) for kind in ("radio", "infrared")], 1)
        self._typical = np.hypot(*start.T)
        self._kinds = start
        self._widths = (
            self.width * self._typical if self.width else 2 * np.sqrt(data.ceiling(self._shape))
        )
        start = start if self.populations == 2 else self._typical[:, None]
        self._units = np.repeat(np.eye(len(channels)), self.populations, axis=1)
        return [
            Parameter(
                f"{self.name}{column + 1 if self.populations > 1 else ''}_{name}",
                start[row, column],
                lower=0.0,
                prior=(0.0, self._widths[row]),
                scale=self._typical[row],
                gauge=self.populations > 1,
            )
            for row, name in enumerate(data.names)
            for column in range(self.populations)
        ], []

    def shape(self, values: np.ndarray) -> np.ndarray:
        return self._dl

    def level(self, values: np.ndarray) -> np.ndarray:
        law = values.reshape(-1, self.populations)
        return law @ law.T

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return self._shape[:, None, None] * self.level(values)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law = values.reshape(-1, self.populations)
        return Pairs(self._units, self._shape[:, None, None] * np.tile(law, len(law)))

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        held = np.zeros(values.size, dtype=bool)
        if self.populations == 2 and not pinned.any():
            law = values.reshape(-1, 2)
            sizes = np.linalg.svd(law / self._typical[:, None], compute_uv=False)
            if sizes[1] < 3e-3 * sizes[0]:  # the data have use for one population only
                values = np.column_stack([self.law(values), 0 * law[:, 0]]).ravel()
                return Gauge(values, powers, np.arange(values.size) % 2 == 1, only_for_errors=True)
            # A rotation moves an amplitude in proportion to the other population's.
            held[np.argmax(values.reshape(-1, 2)[:, ::-1] / self._typical[:, None])] = True
        # Holding an amplitude could keep the populations from turning away from a bound.
        return Gauge(values, powers, held, only_for_errors=True)

    def restarts(self, values: np.ndarray, near: Neighbourhood) -> list[np.ndarray]:
        if self.populations == 1:
            return list(self._kinds.T)
        # A population that the data barely show has several minima.
        return [(self._kinds * factors).ravel() for factors in _BRIGHTNESS]

    def law(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values.reshape(-1, self.populations), axis=1, keepdims=True)

    def describe(self) -> str:
        return f"flat C_l; {self.populations} population(s) with free positive SEDs"
