"""Figures and tables of the components: SEDs and spectra."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from .._util.csv_table import write_csv
from ..data.bandpowers import FIELDS
from ..data.bins import Bins
from ..data.channel import Channel
from ..model.part import Part
from ..results.derived import Estimate, Spectrum
from ..results.fit import Fit
from .spectrum_plots import ELL
from .style import GREY, StyledFigure, colour, plain, save, signed_log, style

_POINTS = 20


class Panel(NamedTuple):
    """A quantity in each of some channels, and its axis label."""

    label: str
    channels: Sequence[Channel]
    estimate: Estimate


def laws(fit: Fit) -> dict[str, Panel]:
    """By title, the SEDs, the levels and the gains that were fitted."""
    found = {}
    for part in fit.problem.parts:
        name, values = part.component.name, fit.point.values[part.values]
        if not fit.free[part.values].any():
            continue
        channels = fit.channels_in(part.spectrum[0])
        if part.component.level(values) is not None:
            level = Estimate(*map(np.diag, fit.level(name)))
            found[name] = Panel(r"$D_{3000}$ [$\mu$K$^2$]", channels, level)
        elif part.component.law(values) is not None:
            value, sigma = fit.law(name)
            for k in range(value.shape[1]):
                title = f"{name} {k + 1}" if value.shape[1] > 1 else name
                law = Estimate(value[:, k], sigma[:, k])
                found[title] = Panel(r"SED [K$_\mathrm{CMB}$]", channels, law)
    names = np.array(fit.problem.values.names[fit.problem.gains])
    for field in fit.spectra.fields if names.size else ():
        if fit.free[fit.problem.gains][rows := fit.problem.data.rows_in(field)].any():
            gains = Estimate(*np.array([fit.parameters[name] for name in names[rows]]).T)
            title = "calibration" if field == "T" else f"efficiency in {field}"
            found[title] = Panel("Gain", fit.channels_in(field), gains)
    return found


def spectra(fit: Fit) -> dict[tuple[str, str], Spectrum]:
    """Each sky component's spectrum in each channel, in wide bins and without cosmic variance."""
    found = {}
    for part in fit.problem.parts:
        name, seen = part.component.name, fit.problem.bins_of(part)
        if part.component.instrumental or not seen.any():
            continue
        bins = fit.spectra.bins[seen]
        edges = np.unique(np.linspace(0, len(bins), _POINTS + 1).astype(int))
        wide = Bins(np.minimum.reduceat(bins.lmin, edges[:-1]), bins.lmax[edges[1:] - 1])
        for channel in fit.spectra.channels:
            if set(part.spectrum) <= set(channel.fields):
                whole = fit.spectrum(name, channel.name, cosmic_variance=False)
                found[name, channel.name] = whole.in_bins(seen).rebin(wide)
    return found


def write_components(fit: Fit, folder: Path) -> list[str]:
    """Write components.* and, if any was fitted, laws.*. Return the files' names."""
    by_component, by_title = spectra(fit), laws(fit)
    rows = [
        (*key, *numbers)
        for key, spectrum in by_component.items()
        for numbers in zip(spectrum.ell, spectrum.dl, spectrum.sigma, strict=True)
    ]
    write_csv(folder / "components.csv", ("component", "channel", "ell", "dl", "sigma"), rows)
    save(draw_spectra(fit, by_component), folder / "components")
    if by_title:
        rows = [
            (title, channel.name, channel.frequency, value, sigma)
            for title, (_, channels, estimate) in by_title.items()
            for channel, value, sigma in zip(channels, *estimate, strict=True)
        ]
        write_csv(
            folder / "laws.csv", ("component", "channel", "frequency", "value", "sigma"), rows
        )
        save(draw_laws(fit, by_title), folder / "laws")
    stems = ("components", "laws") if by_title else ("components",)
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "pdf", "png")]


def _grid(count: int) -> tuple[int, int]:
    """The rows and the columns for this many panels."""
    columns = min(count, 2 if count == 4 else 3)
    return -(-count // columns), columns


def _figure(rows: int, columns: int) -> Figure:
    return StyledFigure(figsize=(0.4 + 3 * columns, 0.3 + 2.5 * rows), layout="constrained")


def _panels(figure: Figure | SubFigure, count: int) -> np.ndarray:
    panels = figure.subplots(*_grid(count), squeeze=False).ravel()
    for axes in panels[count:]:
        axes.remove()
    return panels[:count]


def draw_laws(fit: Fit, by_title: dict[str, Panel]) -> Figure:
    frequency = np.array([channel.frequency for channel in fit.spectra.channels])
    # Detectors of one band stand side by side.
    twins = frequency[:, None] == frequency
    offset = np.tril(twins, -1).sum(axis=1) - (twins.sum(axis=1) - 1) / 2
    ticks = np.unique(frequency)
    ticks = ticks[:: -(-ticks.size // 6)]
    with style():
        panels = _panels(figure := _figure(*_grid(len(by_title))), len(by_title))
        for axes, (title, panel) in zip(panels, by_title.items(), strict=True):
            label, channels, (value, sigma) = panel
            own = [channel in channels for channel in fit.spectra.channels]
            axes.errorbar(
                (frequency * 1.025**offset)[own],
                value,
                sigma,
                fmt="o",
                ms=4,
                color=colour(0),
                capsize=2,
            )
            size = np.maximum(np.abs(value), sigma)
            if size.max() > 30 * (floor := size[size >= 1e-12 * size.max()].min()):
                signed_log(axes, floor)
            axes.set(xscale="log", xlabel="Frequency [GHz]", ylabel=label, title=plain(title))
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.minorticks_off()
            axes.margins(0.1)
            axes.autoscale_view()
        return figure


def _title(channel: Channel) -> str:
    frequency = f"{channel.frequency:g}"
    return f"{frequency} GHz" if channel.name == frequency else channel.name


def draw_spectra(fit: Fit, by_component: dict[tuple[str, str], Spectrum]) -> Figure:
    """A block of panels, one for each channel, for each of TT, TE, EE and BB."""
    blocks = []
    for name in FIELDS:
        parts = [part for part in fit.problem.parts if part.spectrum == name]
        shown = {key[1] for key in by_component if fit.problem.part(key[0]).spectrum == name}
        if channels := [channel for channel in fit.spectra.channels if channel.name in shown]:
            blocks.append((name, parts, channels[:: -(-len(channels) // 9)]))
    rows, columns = np.transpose([_grid(len(channels)) for _, _, channels in blocks])
    with style():
        figure = _figure(rows.sum() + len(blocks) // 3, columns.max())
        subfigures = figure.subfigures(len(blocks), squeeze=False, height_ratios=rows + 0.2)[:, 0]
        for subfigure, (name, parts, channels) in zip(subfigures, blocks, strict=True):
            panels = _panels(subfigure, len(channels))
            for axes, channel in zip(panels, channels, strict=True):
                keys = ((part, (part.component.name, channel.name)) for part in parts)
                _draw_channel(axes, [(p, by_component[k]) for p, k in keys if k in by_component])
                label = rf"$D_\ell^{{{name}}}$ [$\mu$K$^2$]"
                axes.set(xlabel=ELL, ylabel=label, title=plain(_title(channel)), xlim=(0, None))
            legend = panels[0].get_legend_handles_labels()
            subfigure.legend(*legend, loc="outside upper center", ncols=2 * columns.max() - 1)
        return figure


def _draw_channel(axes: Axes, spectra: list[tuple[Part, Spectrum]]) -> None:
    """Points for what is free in each bin, and bands for the rest. Correlations are dashed."""
    for index, (part, spectrum) in enumerate(spectra):
        ell, dl, sigma = spectrum.ell, spectrum.dl, spectrum.sigma
        options: dict = {"color": colour(index), "label": plain(part.component.name)}
        if part.powers.stop > part.powers.start:
            axes.errorbar(ell, dl, sigma, fmt="o", ms=2.5, lw=0.8, **options)
        else:
            axes.plot(ell, dl, "--" if part.component.partners else "-", lw=1.2, **options)
            axes.fill_between(ell, dl - sigma, dl + sigma, color=colour(index), alpha=0.2, lw=0)
    signed_log(axes, 3e-3 * max(1e-30, *(np.abs(spectrum.dl).max() for _, spectrum in spectra)))
    axes.axhline(0, color=GREY, lw=0.5)
