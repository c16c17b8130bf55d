"""The figure of each run's means and errors (Umiltà et al., figure 11)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .shifts import ShiftTable
from .style import GREY, InnerTicks, StyledFigure, colour, plain, style
from .triangle_plots import MAX_PANELS


def whiskers(table: ShiftTable) -> Figure:
    """Each run's mean and error, over the reference's band."""
    names, runs, reference = table.parameters[: 2 * MAX_PANELS], table.runs, table.reference
    columns = min(len(names), 5)
    rows = -(-len(names) // columns)
    with style():
        size = (1.2 + 1.7 * columns, 0.35 + rows * (0.75 + 0.25 * len(runs)))
        figure = StyledFigure(figsize=size, layout="constrained")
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
            axes.xaxis.set_major_locator(InnerTicks(4))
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
        return figure
