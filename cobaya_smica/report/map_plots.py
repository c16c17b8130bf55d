"""Figures of maps, and of their correlations."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.transforms import Bbox, TransformedBbox

from .._util.csv_table import write_csv
from ..maps.components import ComponentMap
from ..maps.correlation import MapCorrelation
from ..maps.grid import Grid, values_at
from .spectrum_plots import ELL
from .style import GREY, StyledFigure, colour, plain, save, style

# In pixels of the figure: the ellipse's height, the margins, and the room for the colour bar
_HEIGHT, _SIDE, _TITLE, _BAR = 650, 30, 70, 170
_DPI = 200


@lru_cache(maxsize=1)
def _view() -> tuple[np.ndarray, np.ndarray]:
    """Which points of the image are on the sky, and their places.

    It is Mollweide's view from inside the sphere: north is up, and longitude grows leftwards.
    """
    axes = ((np.arange(n) + 0.5) * 2 / n - 1 for n in (_HEIGHT, 2 * _HEIGHT))
    y, x = np.meshgrid(*axes, indexing="ij")
    inside = x**2 + y**2 < 1
    angle = np.arcsin(y[inside])
    theta = np.arccos((2 * angle + np.sin(2 * angle)) / np.pi)
    places = np.column_stack([theta, -np.pi * x[inside] / np.cos(angle)])
    return inside, places


def mollweide(maps: Sequence[np.ndarray], grid: Grid, titles: Sequence[str], unit: str) -> Figure:
    """Draw maps above one another. With no `unit` they are masks."""
    inside, places = _view()
    shown = np.array([values_at(grid, m.ravel(), places, np.nan if unit else 0) for m in maps])
    seen = np.append(shown[~np.isnan(shown)], 0)
    limit = np.quantile(np.abs(seen[:: seen.size // 10**5 + 1]), 0.997) if unit else shown.max()
    scale = ScalarMappable(Normalize(-limit if unit else 0, limit), "RdBu_r" if unit else "viridis")
    width, height = 2 * (_HEIGHT + _SIDE), _BAR + len(maps) * (_HEIGHT + _TITLE)
    with style():
        figure = StyledFigure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
        for row, (values, title) in enumerate(zip(shown, titles, strict=True), 1):
            image, bottom = (
                np.zeros((*inside.shape, 4), np.uint8),
                height - row * (_HEIGHT + _TITLE),
            )
            image[inside] = scale.cmap.with_extremes(bad="0.75")(scale.norm(values), bytes=True)
            # An image with no axes draws faster than an imshow.
            place = Bbox.from_bounds(
                _SIDE / width, bottom / height, 2 * _HEIGHT / width, _HEIGHT / height
            )
            box = TransformedBbox(place, figure.transFigure)
            figure.add_artist(BboxImage(box, data=image, origin="lower", interpolation="nearest"))
            figure.text(0.5, (bottom + _HEIGHT + 18) / height, plain(title), ha="center", size=13)
        bar = figure.add_axes((0.25, (_BAR - 50) / height, 0.5, 25 / height))
        figure.colorbar(scale, bar, orientation="horizontal", label=unit or "Weight")
        return figure


def draw_component(one: ComponentMap) -> Figure:
    """A map of I, or those of Q and U."""
    title = f"{one.component} in {one.channel}, {one.kind.replace('wiener', 'Wiener')}"
    titles = [title] if one.field == "T" else [f"{title}: {one.field} modes of {s}" for s in "QU"]
    return mollweide(list(one.values), one.grid, titles, "µK")


def save_map(figure: Figure, stem: Path) -> None:
    save(figure, stem, _DPI, formats=("png",))


def write_correlations(curves: Mapping[tuple[str, str], MapCorrelation], stem: Path) -> None:
    """The table and the figure of the correlations between pairs of maps."""
    rows = [(*pair, *row) for pair, curve in curves.items() for row in zip(*curve, strict=True)]
    write_csv(
        stem.with_name(f"{stem.name}.csv"), ("map", "other", "ell", "correlation", "chance"), rows
    )
    with style():
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        ell, _, chance = max(curves.values(), key=lambda curve: curve.ell.size)
        axes.fill_between(ell, -chance, chance, color="0.85", lw=0, label="chance, 1σ")
        for index, (pair, curve) in enumerate(curves.items()):
            label = plain(" × ".join(pair))
            axes.plot(
                curve.ell, curve.coefficient, "o-", ms=3, lw=1, color=colour(index), label=label
            )
        axes.axhline(0, color=GREY, lw=0.5)
        axes.set(xlabel=ELL, ylabel="Correlation", ylim=(-1.05, 1.05), xlim=(0, None))
        axes.legend(ncols=2, fontsize=9)
        save(figure, stem)
