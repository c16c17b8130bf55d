"""Each map's calibration, or its polarisation efficiency."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ..._util.errors import InputError
from ..._util.patterns import matching
from ...data.matrices import word
from ..component import Parameter
from ..model import Model
from ..observation import Observation
from ..response import Response, Slopes


class Gains(Response):
    """B = diag(y), with a gain y for each channel of each field. One in each field is 1.

    There are no parameters unless the model fits or names a gain. `others` are the names of the
    components' parameters, which a pattern such as ``*_143`` may have meant instead.
    """

    name = "gains"
    stage: ClassVar[int] = 4

    def __init__(self, model: Model, others: Sequence[str]) -> None:
        self._model, self._others = model, others

    def setup(self, data: Observation) -> list[Parameter]:
        spectra, model, others = data.spectra, self._model, self._others
        widths = {
            f: (model.calibration if f == "T" else model.efficiency) or 0.0 for f in spectra.fields
        }
        if min(widths.values()) < 0:
            raise InputError("`calibration` and `efficiency` are widths, and cannot be negative.")
        self.held = ~spectra.exists
        """The references' gains, and those of the maps that a channel lacks."""
        for field in spectra.fields:
            self.held[data.rows_in(field)[data.in_field(field).reference]] = True
        stems = {"T": "cal", "E": "eff", "B": "eff_B" if "E" in spectra.fields else "eff"}
        maps = [(field, channel) for field in spectra.fields for channel in spectra.channels]
        gains = [
            Parameter(
                f"{stems[field]}_{word(channel.name)}",
                1.0,
                fixed=not widths[field] or bool(held),
                prior=(1.0, widths[field]) if 0 < widths[field] < np.inf else None,
                scale=0.1,
                gauge=field not in channel.fields,
            )
            for (field, channel), held in zip(maps, self.held, strict=True)
        ]
        named = (
            matching([gain.name for gain in gains], pattern) and not matching(others, pattern)
            for pattern in [*model.fixed, *model.priors]
        )
        return gains if any(widths.values()) or any(named) else []

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return values[None].copy()

    def slopes(self, values: np.ndarray) -> Slopes:
        each = np.arange(values.size)
        return Slopes(each, each, np.eye(values.size)[None])
