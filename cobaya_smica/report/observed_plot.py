"""The figure of the measured spectra, before any fit."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from matplotlib.figure import Figure

from .._util.errors import InputError
from ..data.layout import channel_index
from ..data.spectra import Spectra
from .spectrum_plots import ELL
from .style import COLOURS, GREY, StyledFigure, colour, plain, signed_log, style

_LINES = ("-", "--", ":", "-.")


def observed(spectra: Spectra, pairs: Sequence[tuple[str, str]]) -> Figure:
    """A panel for each of TT, TE, EE and so on, with a line for each pair of channels."""
    pairs = pairs or [(channel.name, channel.name) for channel in spectra.channels]
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError('give `pairs` as a list of two names each, such as [("100", "143")].')
    places = [[channel_index(spectra.channels, name) for name in pair] for pair in pairs]
    every = np.where(
        spectra.present, spectra.cross() if spectra.splits > 1 else spectra.coadded(), np.nan
    )
    panels = {}
    for fields in combinations_with_replacement(spectra.fields, 2):
        starts = [spectra.rows_of(field).start for field in fields]
        curves = np.array([every[:, *np.add(starts, place)] for place in places])
        if np.isfinite(curves).any():
            panels["".join(fields)] = curves
    if not panels:
        raise InputError("none of these spectra is present. Choose other `pairs`.")
    with style():
        figure = StyledFigure(figsize=(7, 1.2 + 2.4 * len(panels)), layout="constrained")
        grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (name, curves) in zip(grid, panels.items(), strict=True):
            for index, ((a, b), dl) in enumerate(zip(pairs, curves, strict=True)):
                look = {"color": colour(index), "ls": _LINES[index // len(COLOURS) % len(_LINES)]}
                axes.plot(spectra.bins.ell, dl, ".", ms=3, lw=1, label=plain(f"{a} × {b}"), **look)
            values = curves[np.isfinite(curves)]
            if name[0] == name[1] and values.min() > 0:
                axes.set_yscale("log")
            elif np.abs(values).max() > 30 * (floor := np.quantile(np.abs(values), 0.3)) > 0:
                signed_log(axes, floor)
            if values.min() <= 0:
                axes.axhline(0, color=GREY, lw=0.5)
            axes.set_ylabel(rf"$D_\ell^{{{name}}}$ [$\mu$K$^2$]")
        grid[-1].set(xlabel=ELL, xlim=(0, None))
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
        return figure
