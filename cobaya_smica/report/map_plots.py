"""Figures of maps, and of their correlations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ducc0.healpix import Healpix_Base
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from ..maps.correlation import Correlation
from ..maps.pixels import nside_of
from .spectrum_plots import ELL
from .style import GREY, colour, plain, save, style
from .tables import write_csv

_WIDTH = 1300  # pixels of the image


def project(values: np.ndarray) -> np.ndarray:
    """Mollweide's view from inside the sphere: north is up, and longitude grows leftwards."""
    y, x = np.meshgrid(
        *((np.arange(n) + 0.5) * 2 / n - 1 for n in (_WIDTH // 2, _WIDTH)), indexing="ij"
    )
    inside = x**2 + y**2 < 1
    angle = np.arcsin(y[inside])
    theta = np.arccos((2 * angle + np.sin(2 * angle)) / np.pi)
    places = np.column_stack([theta, -np.pi * x[inside] / np.cos(angle)])
    image = np.full(x.shape, np.nan, np.float32)
    image[inside] = values[Healpix_Base(nside_of(values.size), "RING").ang2pix(places)]
    return image


def mollweide(maps: Sequence[np.ndarray], titles: Sequence[str], unit: str, stem: Path) -> None:
    """Draw RING maps above one another. With no `unit` they are masks."""
    images = [project(values) for values in maps]
    limit = np.nanquantile(np.abs(images), 0.997)
    scale: dict = {"vmin": -limit, "vmax": limit, "cmap": colormaps["RdBu_r"]} if unit else {}
    with style():
        figure = Figure(figsize=(7, 0.9 + 3.9 * len(images)), layout="constrained")
        panels = figure.subplots(len(images), squeeze=False)[:, 0]
        for axes, image, title in zip(panels, images, titles, strict=True):
            axes.add_patch(Ellipse((0, 0), 4, 2, color="0.75", lw=0, zorder=0))
            shown = axes.imshow(
                image, origin="lower", extent=(-2, 2, -1, 1), interpolation="none", **scale
            )
            axes.set_title(plain(title))
            axes.set_axis_off()
        figure.colorbar(
            shown,
            ax=panels,
            location="bottom",
            shrink=0.5,
            aspect=30,
            pad=0.02,
            label=unit or "Weight",
        )
        save(figure, stem, formats=("png",))


def write_correlations(curves: Mapping[tuple[str, str], Correlation], stem: Path) -> None:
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
