"""Figures of posteriors: the triangle, and whiskers (Umiltà et al., figures 12 and 11)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..cosmology.references import Reference
from .chains import DERIVED, Run, quiet_getdist
from .shifts import ShiftTable
from .style import GREY, colour, plain, save, style

MAX_PANELS = 20


@quiet_getdist()
def triangle(
    runs: Sequence[Run], reference: Reference | None, stem: Path, names: Sequence[str] = ()
) -> None:
    """The 68% and 95% contours, by default of H0 and the first run's sampled parameters."""
    import matplotlib.pyplot as plt
    from getdist import plots

    names = names or [name for name in runs[0].parameters if name not in DERIVED[1:]]
    infos = [next(r.columns[n] for r in runs if n in r.columns) for n in names[:MAX_PANELS]]
    for run in runs:  # let getdist match CosmoMC's names with cobaya's
        run.samples.updateRenames({i.name: n for n, i in run.columns.items() if i.name != n})
    with style():
        plotter = plots.get_subplot_plotter(subplot_size=max(1.2, 5 / len(infos)))
        settings = plotter.settings
        settings.scaling, settings.tight_layout = False, False
        settings.axes_fontsize, settings.axes_labelsize = 10, 15
        settings.axis_tick_x_rotation, settings.axis_marker_lw = 45, 0.8
        settings.axis_marker_color, settings.alpha_filled_add = GREY, 0.65
        markers = reference.means if reference else {}
        colours = [colour(index) for index in range(len(runs))]
        plotter.triangle_plot(
            [run.samples for run in runs],
            infos,
            filled=[run is runs[0] for run in runs],
            contour_lws=1.1,
            contour_colors=colours,
            markers={
                i.name: markers[n] for n, i in zip(names, infos, strict=False) if n in markers
            },
            legend_labels=[],
        )
        figure, side = plotter.fig, plotter.fig.get_figwidth()
        for legend in figure.legends[:]:
            legend.remove()
        figure.subplots_adjust(1 / side, 1 / side, 1 - 0.1 / side, 1 - 0.1 / side, 0, 0)
        figure.align_labels()
        handles: list = [Patch(color=colours[0], label=plain(runs[0].title))]
        handles += [
            Line2D([], [], color=colour(i), label=plain(r.title)) for i, r in enumerate(runs) if i
        ]
        if reference:
            handles.append(Line2D([], [], color=GREY, ls="--", label=plain(reference.label)))
        figure.legend(handles=handles, loc="upper right", fontsize=10 + len(infos), borderaxespad=1)
        save(figure, stem, dpi=min(200, int(1900 / side)))
        plt.close(figure)


class _InnerTicks(MaxNLocator):
    """At most three ticks, clear of the edges, where their labels would meet the next panel's."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        margin = 0.12 * (vmax - vmin)
        ticks = [t for t in super().tick_values(vmin, vmax) if vmin + margin < t < vmax - margin]
        return ticks[:: 2 if len(ticks) > 3 else 1]


def whiskers(table: ShiftTable, stem: Path) -> None:
    """Each run's mean and error, over the reference's band."""
    names, runs, reference = table.parameters[: 2 * MAX_PANELS], table.runs, table.reference
    columns = min(len(names), 5)
    rows = -(-len(names) // columns)
    with style():
        size = (1.2 + 1.7 * columns, 0.35 + rows * (0.75 + 0.25 * len(runs)))
        figure = Figure(figsize=size, layout="constrained")
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            if reference and name in reference.means:
                centre, width = reference.means[name], reference.sigmas.get(name, 0)
                axes.axvspan(centre - width, centre + width, color="0.87", lw=0)
                axes.axvline(centre, color=GREY, lw=0.9)
            for index, run in enumerate(runs):
                if row := table.rows.get((run.label, name)):
                    axes.errorbar(
                        row.mean,
                        index,
                        xerr=row.sigma,
                        fmt="o",
                        color=colour(index),
                        ms=4,
                        capsize=2.5,
                    )
            axes.set_xlabel(f"${table.latex_name(name)}$", fontsize=12)
            axes.xaxis.set_major_locator(_InnerTicks(4))
            axes.tick_params(axis="x", labelsize=9)
            axes.tick_params(axis="y", length=0)
            axes.margins(x=0.18)
        for axes in panels[len(names) :]:
            axes.remove()
        panels[0].set_yticks(np.arange(len(runs)), [plain(run.title) for run in runs])
        panels[0].set_ylim(len(runs) - 0.3, -0.7)
        if reference:
            key: Any = (
                Patch(color="0.87" if reference.sigmas else "none"),
                Line2D([], [], color=GREY, lw=0.9),
            )
            figure.legend([key], [plain(reference.label)], loc="outside upper right")
        save(figure, stem)
