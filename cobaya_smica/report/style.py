"""The look of the figures, and how they are saved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl

from ..data.files import atomic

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
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(_STYLE):
        yield


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def plain(text: str) -> str:
    """A user's words, which matplotlib must not read as mathematics, nor hide from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def save(figure: Any, stem: Path, dpi: int = 200, formats: Sequence[str] = ("png", "pdf")) -> None:
    """Write `stem`.png and `stem`.pdf."""
    for suffix in formats:
        with atomic(stem.with_name(f"{stem.name}.{suffix}")) as scratch:
            quick = {"pil_kwargs": {"compress_level": 2}} if suffix == "png" else {}
            figure.savefig(scratch, dpi=dpi, **quick)
        figure.set_layout_engine("none")  # the first save has laid it out
