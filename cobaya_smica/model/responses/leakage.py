"""Leakage of T into E and B."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..._util.errors import InputError
from ...data.channel import parse_fields
from ...data.matrices import word
from ...io.response_table import read_leakage
from ..component import Parameter
from ..observation import Observation
from .linear import Entry, Linear
from .shapes import about, channel_rows, exponent, in_bins, parameter, span


@dataclass
class Leakage(Linear):
    """Each channel's E and B gain ε(l) times its T, with ε = Σ_k c_k (lσ)^2k for a beam's width σ.

    A mismatch of the gains of two polarimeters gives c_0, and one of their beams' ellipticities
    c_1. The parameters are NAME0_CHANNEL_E, NAME2_CHANNEL_E and so on, by the power of l.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    width
        That of the prior on each c_k: a number for c_0 and c_1, or a list with one for each.
    template
        In place of the polynomial, a table of l, ε for E, and ε for B. In the path, ``{channel}``
        stands for the channel's name. Its amplitudes NAME_CHANNEL_E are 1 ± `width`.
    fields, channels
        Those into which T leaks. By default, all.
    """

    name: str = "leak"
    _: KW_ONLY
    width: float | tuple[float, ...] = 0.0
    template: str | None = None
    fields: str = "EB"
    channels: tuple[str, ...] = ()

    def setup(self, data: Observation) -> list[Parameter]:
        if self.template and np.ndim(self.width):
            raise InputError("with a `template`, give one `width`: that of its amplitude.")
        if not (self.template or np.any(self.width)):
            raise InputError("give a `width`, or a `template`.")
        parameters: list[Parameter] = []
        entries = []
        fields = "".join(parse_fields(self.fields))
        for channel, own in channel_rows(data, "T" + fields, self.channels).items():
            source = own.pop("T", None)
            for field, row in own.items() if source is not None else ():
                tail = f"{word(channel)}_{field}"
                if self.template:
                    file = self.template.replace("{channel}", channel)
                    shapes = read_leakage(file, field, span(data, {field: row}), data.ell.size)
                    terms = [parameter(f"{self.name}_{tail}", self._widths[0], 10.0, mean=1.0)]
                else:
                    shapes = exponent(data, row)[:, None] ** np.arange(len(self._widths))
                    widths = enumerate(self._widths)
                    terms = [parameter(f"{self.name}{2 * k}_{tail}", w, 0.05) for k, w in widths]
                for term, shape in zip(terms, in_bins(data, shapes, "T").T, strict=True):
                    assert source is not None
                    entries.append(Entry(len(parameters), row, source, shape))
                    parameters.append(term)
        if not entries:
            raise InputError(
                "it needs T beside E or B in one channel. Add those `fields`, or remove it."
            )
        self.lay_out(entries, len(data.names))
        return parameters

    @property
    def _widths(self) -> list[float]:
        return np.ravel(self.width).tolist() * (1 if np.ndim(self.width) else 2)

    def describe(self) -> str:
        if self.template:
            amplitude = f"amplitudes {about(self._widths[0])}" if self.width else "as it stands"
            return f"T into polarisation, from {self.template}; {amplitude}"
        terms = [f"(lσ)^{2 * k} {about(width)}" for k, width in enumerate(self._widths) if width]
        return f"T into polarisation in each channel: {', '.join(terms)}"
