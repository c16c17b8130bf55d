"""Errors in the beams."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ..._util.errors import InputError
from ...data.channel import parse_fields
from ...data.matrices import word
from ...io.response_table import covariance_modes, read_modes
from ..component import Parameter
from ..observation import Observation
from ..response import Slopes
from .linear import Entry, Linear
from .shapes import about, channel_rows, exponent, in_bins, parameter, span


@dataclass
class Beams(Linear):
    """Each channel's true beam over the one that was removed: exp(Σ_k θ_k m_k(l)).

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    width
        The prior on the fraction NAME_CHANNEL by which each beam is wider, for which m = -(lσ)².
    modes
        In its place, a table of l and of each eigenmode of δB_l / B_l at 1σ. In the path,
        ``{channel}`` stands for the channel's name. The parameters NAME_CHANNEL_1 and so on have
        priors of 0 ± 1.
    with_beam
        Whether that table's second column is B_l, and the others are δB_l.
    covariance
        In their place, a table of l and of that row of the covariance of δB_l / B_l. Without
        ``{channel}``, it has the rows of each channel in turn, and the modes are `shared`.
    shared
        Whether each mode has one amplitude for all channels, NAME_1 and so on.
    fields, channels
        Those whose beam it is. By default, all.
    """

    name: str = "beam"
    _: KW_ONLY
    width: float | None = None
    modes: str | None = None
    with_beam: bool = False
    covariance: str | None = None
    shared: bool = False
    fields: str = "TEB"
    channels: tuple[str, ...] = ()
    stage: ClassVar[int] = 3

    def setup(self, data: Observation) -> list[Parameter]:
        if sum(given is not None for given in (self.width, self.modes, self.covariance)) != 1:
            raise InputError("give one of `width`, `modes` and `covariance`.")
        if (self.with_beam or self.shared) and not self.modes:
            raise InputError("`with_beam` and `shared` go with `modes`. Remove them.")
        rows = channel_rows(data, "".join(parse_fields(self.fields)), self.channels)
        names: dict[str, int] = {}
        entries = []
        for (channel, own), modes in zip(rows.items(), self._modes(data, rows), strict=True):
            stem = self.name if self._joint else f"{self.name}_{word(channel)}"
            for field, row in own.items():
                for k, shape in enumerate(in_bins(data, modes, field).T, 1):
                    name = f"{stem}_{k}" if self.width is None else stem
                    entries.append(Entry(names.setdefault(name, len(names)), row, row, shape))
        self.lay_out(entries, len(data.names))
        width, scale = (1.0, 30.0) if self.width is None else (self.width, 0.05)
        return [parameter(name, width, scale) for name in names]

    @property
    def _joint(self) -> bool:
        return self.shared or "{channel}" not in (self.covariance or "{channel}")

    def _modes(self, data: Observation, rows: dict[str, dict[str, int]]) -> list[np.ndarray]:
        """``[l, mode]`` for each channel."""
        if self.width is not None:
            return [-exponent(data, min(own.values()))[:, None] for own in rows.values()]
        spans, size = [span(data, own) for own in rows.values()], data.ell.size
        if self.covariance and self._joint:
            return covariance_modes(self.covariance, spans, size)
        files = [str(self.modes or self.covariance).replace("{channel}", name) for name in rows]
        if self.covariance:
            return [covariance_modes(f, [s], size)[0] for f, s in zip(files, spans, strict=True)]
        return [read_modes(f, s, size, self.with_beam) for f, s in zip(files, spans, strict=True)]

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return np.exp(self._shapes @ (values[self._slopes.parameter, None] * self._rows))

    def slopes(self, values: np.ndarray) -> Slopes:
        return self._slopes._replace(change=self._slopes.change * self.matrix(values)[:, :, None])

    def describe(self) -> str:
        if self.width is not None:
            return f"each beam's width, {about(self.width)}"
        return f"the beams' eigenmodes, from {self.modes or self.covariance}"
