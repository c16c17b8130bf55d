"""The triangle of a posterior's contours (Umiltà et al., figure 12).

The densities are getdist's. All the panels share one set of axes, in which each is a unit square:
matplotlib spends most of its time on the ticks of separate ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from ..cosmology.references import Reference
from .chains import DERIVED, Run, quiet_getdist
from .style import GREY, InnerTicks, StyledFigure, colour, plain, style

MAX_PANELS = 20
_MARGIN = 1.0  # inches, for the labels
_COLLINEAR = 1 - 1e-6  # a correlation at which a pair has no contours, and is drawn as a line
_TICK = 0.04  # of a panel


@dataclass(frozen=True)
class _Axis:
    """A parameter's column and row. `curves` are its densities, by the index of the run."""

    name: str
    label: str
    curves: dict[int, Any]
    low: float
    high: float
    marker: float | None

    @classmethod
    def of(cls, name: str, runs: Sequence[Run], reference: Reference | None) -> "_Axis":
        own = {index: run for index, run in enumerate(runs) if name in run.columns}
        curves = {i: run.samples.get1DDensity(run.columns[name].name) for i, run in own.items()}
        ends = np.array([curve.bounds() for curve in curves.values()])
        low, high = ends.min(), ends.max()
        marker = reference.means.get(name) if reference else None
        marker = marker if marker is not None and low <= marker <= high else None
        return cls(name, next(iter(own.values())).latex(name), curves, low, high, marker)

    def share(self, values: Any) -> Any:
        """The place of values in a panel, from 0 to 1."""
        return (values - self.low) / (self.high - self.low)

    def ticks(self) -> tuple[np.ndarray, list[str]]:
        values = np.array(InnerTicks(4).tick_values(self.low, self.high))
        step = np.diff(values).min(initial=self.high - self.low)
        if step < 1e-5:
            return self.share(values), [f"{value:z.4g}".replace("-", "−") for value in values]
        digits = next(n for n in range(9) if np.allclose(values.round(n), values, 0, 1e-3 * step))
        return self.share(values), [f"{value:z.{digits}f}".replace("-", "−") for value in values]


@quiet_getdist()
def triangle(runs: Sequence[Run], reference: Reference | None, names: Sequence[str] = ()) -> Figure:
    """The 68% and 95% contours, by default of H0 and the first run's sampled parameters."""
    names = names or [name for name in runs[0].parameters if name not in DERIVED[1:]]
    parameters = [_Axis.of(name, runs, reference) for name in names[:MAX_PANELS]]
    count = len(parameters)
    panel = max(1.1, 4 / count)
    side = _MARGIN + count * panel + 0.1
    with style():
        figure = StyledFigure(figsize=(side, side))
        edge, width = _MARGIN / side, count * panel / side
        axes = figure.add_axes((edge, edge, width, width))
        axes.set(xlim=(0, count), ylim=(0, count), xticks=[], yticks=[], frame_on=False)
        for column, x in enumerate(parameters):
            _diagonal(axes, x, (column, count - 1 - column))
            for row, y in enumerate(parameters[column + 1 :], column + 1):
                _contours(axes, runs, x, y, (column, count - 1 - row))
        _frames(axes, parameters, 0.72 * _MARGIN / panel)
        handles: list = [Patch(color=colour(0), label=plain(runs[0].title))]
        handles += [
            Line2D([], [], color=colour(i), label=plain(r.title)) for i, r in enumerate(runs) if i
        ]
        if reference:
            handles.append(Line2D([], [], color=GREY, ls="--", label=plain(reference.label)))
        figure.legend(handles=handles, loc="upper right", fontsize=10 + count, borderaxespad=1)
        return figure


def _clip(axes: Axes, artist: Any, corner: tuple[int, int]) -> None:
    artist.set_clip_path(Rectangle(corner, 1, 1, transform=axes.transData))


def _diagonal(axes: Axes, x: _Axis, corner: tuple[int, int]) -> None:
    for index, curve in x.curves.items():
        height = corner[1] + 0.91 * curve.P / curve.P.max()
        (line,) = axes.plot(corner[0] + x.share(curve.x), height, color=colour(index), lw=1.1)
        _clip(axes, line, corner)


def _contours(axes: Axes, runs: Sequence[Run], x: _Axis, y: _Axis, corner: tuple[int, int]) -> None:
    """The first run's are filled."""
    for index in sorted(x.curves.keys() & y.curves.keys()):
        run, shade = runs[index], np.array(to_rgb(colour(index)))
        pair = [run.columns[axis.name] for axis in (x, y)]
        names = [info.name for info in pair]
        if abs(correlation := run.samples.corr(names)[0, 1]) > _COLLINEAR:
            means, sigmas = np.transpose([(run.mean(a.name), run.sigma(a.name)) for a in (x, y)])
            ends = means + 2 * np.outer([-1, 1], sigmas * [1, correlation])
            line = corner[0] + x.share(ends[:, 0]), corner[1] + y.share(ends[:, 1])
            _clip(axes, axes.plot(*line, color=shade, lw=1.5)[0], corner)
            continue
        estimate = partial(
            run.samples.get2DDensityGridData, *names, num_plot_contours=2, fine_bins_2D=96
        )
        try:
            density = estimate(smooth_scale_2D=_kernel_width(run.samples, pair))
        except np.linalg.LinAlgError:  # getdist's search for a width can fail on few samples
            density = estimate(smooth_scale_2D=0.7)
        grid = corner[0] + x.share(density.x), corner[1] + y.share(density.y), density.P
        inner, outer = density.contours
        if index == 0:
            colours = [1 - 0.4 * (1 - shade), shade]
            _clip(axes, axes.contourf(*grid, [outer, inner, 2], colors=colours), corner)
        levels, width = ([outer, inner], 1.1) if index else ([outer], 0.7)
        lines = axes.contour(*grid, levels, colors=[shade], linewidths=width)
        _clip(axes, lines, corner)


def _kernel_width(samples: Any, pair: list[Any]) -> float:
    """In σ, the best width for a pair that is nearly Gaussian, by its third and fourth moments.

    For any other it is -1, for which getdist searches, and that takes most of a panel's time.
    """
    values, weights = (
        np.array([samples[info.name] for info in pair]),
        samples.weights / samples.norm,
    )
    values -= values @ weights[:, None]
    white = np.linalg.solve(np.linalg.cholesky(values * weights @ values.T), values)
    products, unit = (white[:, None] * white).reshape(4, -1), np.eye(2)
    normal = sum(np.einsum(f"{pairs}->ijkl", unit, unit) for pairs in ("ij,kl", "ik,jl", "il,jk"))
    skewness = np.sum((products * weights @ white.T) ** 2)
    kurtosis = np.sum((products * weights @ products.T - np.reshape(normal, (4, 4))) ** 2)
    if skewness > 0.15 or kurtosis > 0.4 or any(info.has_limits for info in pair):
        return -1.0
    return 1.1 * min(info.N_eff_kde for info in pair) ** -0.1


def _frames(axes: Axes, parameters: Sequence[_Axis], gap: float) -> None:
    """Each panel's box, ticks and reference lines, and the labels at a distance `gap`."""
    count, solid, dashed = len(parameters), list[Any](), list[Any]()
    for column, axis in enumerate(parameters):
        top = count - column
        solid += [[(column, 0), (column, top)], [(0, top), (column + 1, top)]]
        shares, texts = axis.ticks()
        small: dict[str, Any] = {"fontsize": 10, "ha": "right"}
        for share, text in zip(shares, texts, strict=True):
            x, y = column + share, top - 1 + share
            solid += [[(x, row), (x, row + _TICK)] for row in range(top)]
            solid += [[(left, y), (left + _TICK, y)] for left in range(column)]
            axes.text(x, -_TICK, text, rotation=45, rotation_mode="anchor", va="top", **small)
            if column:
                axes.text(-_TICK, y, text, va="center", **small)
        solid.append([(column + 1, top - 1), (column + 1, top)])
        large: dict[str, Any] = {"fontsize": 15, "ha": "center", "va": "center"}
        axes.text(column + 0.5, -gap, f"${axis.label}$", **large)
        if column:
            axes.text(-gap, top - 0.5, f"${axis.label}$", rotation=90, **large)
        if axis.marker is not None:
            x, y = column + axis.share(axis.marker), top - 1 + axis.share(axis.marker)
            dashed += [[(x, 0), (x, top)], [(0, y), (column, y)]]
    solid.append([(0, 0), (count, 0)])
    axes.add_collection(LineCollection(dashed, colors=GREY, linewidths=0.8, ls="--", zorder=3))
    axes.add_collection(LineCollection(solid, colors="k", linewidths=0.8, clip_on=False, zorder=4))
