"""Shifts of the channels' band centres."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import ClassVar

import numpy as np

from ...data.channel import Channel
from ...data.matrices import word
from ...sky import sed
from ..component import Parameter
from ..components.moments import Moments
from ..components.source import Source
from ..observation import Observation
from ..response import Emitter, Response, Slopes
from .shapes import about, parameter

_STEP = 1e-4
_Sed = tuple[Callable[..., np.ndarray], Sequence[float]]


@dataclass
class BandShifts(Response):
    """Shifts of the bands' centres.

    To first order an SED f becomes f + δ ∂f/∂ln ν, in the units in which the CMB stays 1. So it
    acts on each component of physical SEDs as 1 + diag(δ) S, where S f = ∂f/∂ln ν for each of them.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    width
        That of the prior on the fraction δ by which each band is higher: the parameter
        NAME_CHANNEL.
    """

    name: str = "shift"
    _: KW_ONLY
    width: float = 0.01
    stage: ClassVar[int] = 0

    def setup(self, data: Observation) -> list[Parameter]:
        self._data, channels = data, data.spectra.channels
        self._channel = np.arange(len(data.names)) % len(channels)
        self._slope = np.zeros((len(data.names),) * 2)
        return [parameter(f"{self.name}_{word(c.name)}", self.width, 0.05) for c in channels]

    def seen_by(self, emitters: Sequence[Emitter]) -> Response | None:
        seds = [one for emitter in emitters for one in _seds(*emitter)]
        if not seds:
            return None
        own = copy(self)
        own._slope = self._slope.copy()
        for field in self._data.spectra.fields:
            rows = self._data.rows_in(field)
            channels = self._data.in_field(field).spectra.channels
            own._slope[rows[:, None], rows] = _differentiator(channels, seds)
        return own

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return (np.eye(len(self._slope)) + values[self._channel, None] * self._slope)[None]

    def slopes(self, values: np.ndarray) -> Slopes:
        return Slopes(self._channel, np.arange(len(self._slope)), self._slope.T[None])

    def describe(self) -> str:
        return f"each band's centre, {about(self.width)}"


def _seds(component: object, values: np.ndarray) -> Iterator[_Sed]:
    """A component's physical SEDs, with their parameters. A free SED takes up any shift itself."""
    if isinstance(component, Moments):
        each = {one.name: one for one in component.expansions.values()}
        yield from ((one.emission.function, one.anchor.centre) for one in each.values())
    elif isinstance(component, Source) and isinstance(component.sed, str):
        function = getattr(sed, component.sed)
        yield function, values[: len(signature(function).parameters) - 1].tolist()


def _differentiator(channels: Sequence[Channel], seds: Sequence[_Sed]) -> np.ndarray:
    """``[channel, channel]``: S. It is diagonal for one SED, and as nearly so as several allow."""

    def laws(shift: float) -> np.ndarray:
        moved = [channel.shifted(shift) for channel in channels]
        rules = [sed.quadrature(moved, function.__name__) for function, _ in seds]
        pairs = zip(rules, seds, strict=True)
        return np.transpose([matrix @ f(nu, *values) for (nu, matrix), (f, values) in pairs])

    law, slope = laws(0.0), (laws(_STEP) - laws(-_STEP)) / (2 * _STEP)
    peak = np.abs(law).max(axis=0)
    law, slope = law / peak, slope / peak
    size = np.linalg.norm(law, axis=1)
    own = np.sum(slope * law, axis=1) / size**2
    rest = (slope - own[:, None] * law) @ np.linalg.pinv(law / size[:, None], rtol=1e-3)
    return np.diag(own) + rest / size
