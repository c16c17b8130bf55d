"""Rotations of the plane of polarisation: each channel's own, and that of the CMB alone."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ..._util.errors import InputError
from ...data.matrices import word
from ..component import Parameter
from ..observation import Observation
from ..part import is_cmb
from ..response import Emitter, Response, Slopes
from .shapes import about, channel_rows, parameter

_PER_DEGREE = np.radians(2.0)


@dataclass
class Angles(Response):
    """Errors of the polarisation angles.

    E + iB becomes exp(2iα) (E + iB), so EB = sin(4α) (EE - BB) / 2.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    width
        That of the prior on each channel's α, which is the parameter NAME_CHANNEL, in degrees.
    """

    name: str = "angle"
    _: KW_ONLY
    width: float = 1.0
    stage: ClassVar[int] = 1

    def setup(self, data: Observation) -> list[Parameter]:
        rows = {
            name: own for name, own in channel_rows(data, "TEB").items() if {"E", "B"} <= set(own)
        }
        if not rows:
            raise InputError("it needs both E and B. Give `fields: [E, B]`, or remove it.")
        self._e, self._b = np.array([(own["E"], own["B"]) for own in rows.values()]).T
        self._size = len(data.names)
        names = list(dict.fromkeys(map(self._named, rows)))
        self._which = np.array([names.index(self._named(channel)) for channel in rows])
        return [parameter(name, self.width, 10.0) for name in names]

    def _named(self, channel: str) -> str:
        return f"{self.name}_{word(channel)}"

    def _turned(self, matrix: np.ndarray, phase: np.ndarray) -> np.ndarray:
        e, b = self._e, self._b
        matrix[e, e] = matrix[b, b] = np.cos(phase)
        matrix[b, e], matrix[e, b] = np.sin(phase), -np.sin(phase)
        return matrix

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return self._turned(np.eye(self._size), _PER_DEGREE * values[self._which])[None]

    def slopes(self, values: np.ndarray) -> Slopes:
        phase, rows = _PER_DEGREE * values[self._which], np.r_[self._e, self._b]
        change = _PER_DEGREE * self._turned(np.zeros((self._size,) * 2), phase + np.pi / 2)
        return Slopes(np.tile(self._which, 2), rows, change[rows].T[None])

    def describe(self) -> str:
        return f"each channel's polarisation angle, {about(self.width, '°')}"


@dataclass
class Birefringence(Angles):
    """The rotation NAME, in degrees, of the CMB and of no foreground.

    The foregrounds are taken to have no EB, and so measure the `Angles` (Minami et al. 2019).

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    """

    name: str = "birefringence"
    stage: ClassVar[int] = 0

    def _named(self, channel: str) -> str:
        return self.name

    def seen_by(self, emitters: Sequence[Emitter]) -> Response | None:
        return self if is_cmb(emitters[0][0]) else None

    def describe(self) -> str:
        return f"a rotation of the CMB alone, {about(self.width, '°')}"
