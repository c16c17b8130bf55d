"""The look of the figures, and how they are saved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from .._util.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "0.35"

_STYLE: dict[Any, Any] = {
    "text.usetex": False,
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 11,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "legend.frameon": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(_STYLE):
        yield


class StyledFigure(Figure):
    """A figure that keeps its look whenever it is drawn, and that a notebook shows unaided."""

    def draw(self, renderer: Any) -> None:
        with style():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=110)
        return image.getvalue()


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def plain(text: str) -> str:
    """A user's words, which matplotlib must not read as mathematics, nor hide from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


class InnerTicks(MaxNLocator):
    """At most three ticks, clear of the edges, where their labels would meet the next panel's."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        margin = 0.12 * (vmax - vmin)
        ticks = [t for t in super().tick_values(vmin, vmax) if vmin + margin < t < vmax - margin]
        return ticks[:: 2 if len(ticks) > 3 else 1]


def signed_log(axes: Any, floor: float) -> None:
    """A y axis that is linear within about `floor` of zero, with few and evenly spaced ticks."""
    first = np.floor(np.log10(floor))
    decades = np.log10(np.maximum(axes.dataLim.intervaly * [-1, 1], floor)) - first
    stride = 1 + decades.sum() // 5
    axes.set_yscale("symlog", linthresh=10**first, linscale=0.9 * stride)
    ticks = 10 ** (first + np.arange(0, decades.max() + 1, stride))
    axes.yaxis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
    axes.minorticks_off()
    axes.autoscale_view()


@style()
def save(figure: Any, stem: Path, dpi: int = 200, formats: Sequence[str] = ("png", "pdf")) -> None:
    """Write `stem`.png and `stem`.pdf."""
    # With an engine still set, each save would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    for suffix in formats:
        with atomic(stem.with_name(f"{stem.name}.{suffix}")) as scratch:
            quick = {"pil_kwargs": {"compress_level": 2}} if suffix == "png" else {}
            figure.savefig(scratch, dpi=dpi, **quick)
