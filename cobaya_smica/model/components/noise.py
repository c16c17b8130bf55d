"""Instrumental noise, for matrices that contain it."""

from dataclasses import KW_ONLY, dataclass
from itertools import product
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np

from ..._util.errors import InputError
from ...covariance.derivatives import Pairs, dense
from ...covariance.wishart import Wishart
from ...data.layout import channel_index
from ...io.template import with_file
from ..component import Component, Parameter
from ..observation import Observation
from .shapes import template_dl, template_name


@dataclass
class Noise(Component):
    """The noise of each map, and of any pairs that share some. By default it is free in each bin.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    measured
        Take it from the differences of splits, smoothed, with any correlation that they show.
    template
        Take it from a table of l and D_l for each map, with the beam removed. In the path,
        ``{map}`` stands for the channel's name or, in the full form, for NAME_1, NAME_2, ...
        It may be a mapping with `file` and options.
    correlated
        Pairs of channels whose cross-spectrum in each field has noise too, which is free.
    """

    name: str = "noise"
    _: KW_ONLY
    measured: bool = False
    template: str | dict[str, Any] | None = None
    correlated: tuple[tuple[str, str], ...] = ()
    instrumental: ClassVar[bool] = True

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if data.lacks_noise:
            raise InputError(
                f"the {data.form} form has no noise to fit. Remove it, or change `form`."
            )
        if self.measured and data.spectra.split_counts.min() < 2:
            raise InputError("`measured` needs splits. Remove it, to fit the noise.")
        if self.measured and (self.template or self.correlated):
            raise InputError("give `measured` alone, with no `template` and no `correlated`.")
        names, rows = data.row_names, np.arange(len(data.row_names))
        levels = self._templates(data) if self.template else data.rough_noise.T
        fixed = self.measured or bool(self.template)
        powers = [
            Parameter(f"{self.name}_{name}", start, fixed=fixed, lower=0.0)
            for name, start in zip(names, levels, strict=True)
        ]
        shared = self._free_pairs(data)
        self._known = self._measured_crosses(data) if self.measured else 0.0
        powers += [Parameter(f"{self.name}_{names[a]}x{names[b]}") for a, b in shared]
        a, b = np.array([*zip(rows, rows, strict=True), *shared]).T
        unit = np.eye(rows.size)
        self._pairs = Pairs(unit[:, a], unit[:, b] * np.where(a == b, 0.5, 1.0))
        self._basis = dense(self._pairs).reshape(a.size, -1)
        return [], powers

    def _templates(self, data: Observation) -> list[np.ndarray]:
        assert self.template
        fields = np.repeat(data.spectra.fields, len(data.row_names) // len(data.spectra.fields))
        levels = []
        for name, field, row in zip(data.row_names, fields, data.channel, strict=True):
            if not data.spectra.exists[row]:
                levels.append(np.zeros(len(data.modes)))
                continue
            own = with_file(self.template, methodcaller("replace", "{map}", name))
            binned = data.spectra.pair_window(row, row) @ template_dl(data, own, field)
            levels.append(binned / data.cmb_ratio[:, row, row])
        return levels

    def _measured_crosses(self, data: Observation) -> np.ndarray:
        """``[bin, row, row]``: the noise between maps that the splits show to be correlated."""
        assert isinstance(data.covariance, Wishart)
        splits, copies = data.covariance.splits, data.channel.size // data.spectra.rows
        crosses = splits.matrices(splits.level) * (1 - np.eye(data.spectra.rows))
        return np.kron(crosses, copies * np.eye(copies))

    def _free_pairs(self, data: Observation) -> list[tuple[int, int]]:
        spectra, pairs = data.spectra, set()
        copies = data.channel.size // spectra.rows
        for names in self.correlated:
            chosen = sorted(channel_index(spectra.channels, name) for name in names)
            if chosen[0] == chosen[1]:
                raise InputError(f"`correlated` pairs {names[0]} with itself. Give two channels.")
            for field, split in product(spectra.fields, range(copies)):
                a, b = ((spectra.rows_of(field).start + c) * copies + split for c in chosen)
                pairs.add((a, b))
        return sorted(pairs)

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        free = (powers @ self._basis).reshape(len(powers), *[len(self._pairs.u)] * 2)
        return free + self._known if self.measured else free

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return self._pairs

    def describe(self) -> str:
        kind = "measured from the splits" if self.measured else "free in each map and bin"
        if self.template:
            kind = f"known, from {template_name(self.template)}"
        pairs = ", ".join(" × ".join(pair) for pair in self.correlated)
        return f"{kind}; free in {pairs}" if pairs else kind
