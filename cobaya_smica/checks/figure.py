"""The figure of the checks: the parameters' shifts above, and the null spectra below."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..report.style import COLOURS, GREY, StyledFigure, colour, plain, style
from .findings import Findings
from .outcome import UNMEASURED, Null, Outcome, chance_text

_WIDTH = 7.1  # inches: two columns of a journal
_NARROW = 4.6
_MOST_PARAMETERS = 8
_MOST_ERRORS = 3  # of the instrument
_MOST_LABELS = 6
_ONE, _TWO = "0.78", "0.9"
_PASSES, _FAILS = "black", COLOURS[1]
_MARKERS = "os^Dv<>"


def draw(findings: Findings) -> Figure:
    """Of the instrument's errors, only the most significant are rows."""
    errors = sorted(findings.of_kind("instrument"), key=lambda t: (t.pte_alone, -t.evidence))
    rows = findings.of_kind("model", "subset") + errors[:_MOST_ERRORS]
    panels = defaultdict(list)
    for test in findings.of_kind("null"):
        for null in test.nulls:
            panels[null.panel].append((null, test in findings.failed))
    columns = min(len(panels), 4 if len(panels) in (4, 7, 8) else 3)
    lines = -(-len(panels) // max(columns, 1))
    heights = [0.75 + 0.2 * len(rows), 0.3 + 1.35 * lines][: 1 + bool(panels)]
    width = _WIDTH if len(findings.shown) > 2 or columns > 1 else _NARROW
    with style():
        figure = StyledFigure(figsize=(width, sum(heights)), layout="constrained")
        parts: Any = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)
        _shifts(parts[0, 0], findings, rows)
        if panels:
            grid = parts[1, 0].subplots(lines, columns, sharex=True, squeeze=False).ravel()
            for index, (axes, (title, nulls)) in enumerate(zip(grid, panels.items(), strict=False)):
                _nulls(axes, title, nulls)
                axes.set_ylabel(r"null / $\sigma$" * (index % columns == 0), fontsize=9)
                if index + columns >= len(panels):
                    axes.set_xlabel(r"$\ell$", fontsize=10)
                    axes.tick_params(labelbottom=True)
            for axes in grid[len(panels) :]:
                axes.remove()
        return figure


def _shifts(figure: Any, findings: Findings, tests: list[Outcome]) -> None:
    """A panel for each parameter, with each test's shift over the bands that it should lie in."""
    shown, y = list(findings.shown.items())[:_MOST_PARAMETERS], np.arange(len(tests))
    shifts, expected = (np.array([getattr(t, key) for t in tests]) for key in ("shift", "expected"))
    measured = expected < UNMEASURED
    colours = np.array([_FAILS if test in findings.failed else _PASSES for test in tests])
    edges = [i - 0.5 for i in y[1:] if _group(tests[i]) != _group(tests[i - 1])]
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    # Scaled for the typical test, since one that measures little would flatten the rest.
    sizes = np.maximum(np.abs(shifts), 2 * expected)[:, [index for _, index in shown]]
    limit = float(np.clip(1.5 * np.quantile(sizes, 0.75), 1.5, 50)) if tests else 1.5
    for axes, (name, index) in zip(panels, shown, strict=True):
        for factor, shade in ((2, _TWO), (1, _ONE)) if tests else ():
            width = factor * (expected * measured)[:, index]
            axes.barh(y, 2 * width, 0.7, -width, color=shade, lw=0)
        axes.axvline(0, color=GREY, lw=0.6)
        for edge in edges:
            axes.axhline(edge, color=GREY, lw=0.4)
        for row, tint in enumerate(colours):
            if measured[row, index]:
                _point(axes, shifts[row, index], row, 0.93 * limit, tint)
        axes.set(xlim=(-limit, limit), ylim=(len(tests) - 0.4, -0.6))
        axes.set_title(f"${findings.parameters[name].label}$", fontsize=9, pad=4)
        axes.xaxis.set_major_locator(MaxNLocator(3, symmetric=True, steps=[1, 2, 3, 4, 5, 10]))
        axes.tick_params(labelsize=8, left=False, right=False)
    panels[0].set_yticks(y, [_title(test) for test in tests])
    right = panels[-1].secondary_yaxis("right")
    right.set_yticks(y, [f"${chance_text(findings.pte(t.name), latex=True)}$" for t in tests])
    right.tick_params(labelsize=8, length=0)
    for side in (panels[0], right):
        for label, tint in zip(side.get_yticklabels(), colours, strict=True):
            label.set_color(tint)
    place = {"xycoords": "axes fraction", "textcoords": "offset points", "fontsize": 9}
    panels[-1].annotate("PTE", (1, 1), (3, 4), **place)
    keys = [Line2D([], [], marker="o", ls="", color=_PASSES, ms=3.5), Patch(color=_ONE)]
    words = [r"shift, in $\sigma$ of the main result", r"expected: $1\sigma$", r"$2\sigma$"]
    words[0] += "" if findings.verdict.passed else " (BAD FIT)"
    options = {"loc": "outside lower center", "ncols": 3, "fontsize": 8.5, "borderpad": 0}
    figure.legend([*keys, Patch(color=_TWO)], words, **options)


def _point(axes: Any, shift: float, row: int, end: float, tint: str) -> None:
    """A dot or, beyond the `end` of the panel, an arrow with its value."""
    if abs(shift) <= end:
        axes.plot(shift, row, "o", color=tint, ms=3.5)
        return
    side = int(np.sign(shift))
    axes.plot(side * end, row, "<>"[side > 0], color=tint, ms=3.5)
    look = {"ha": ("left", "right")[side > 0], "va": "center", "color": tint, "fontsize": 6.5}
    axes.text(0.85 * side * end, row + 0.04, f"${shift:.{int(abs(shift) < 9.95)}f}$", **look)


def _group(test: Outcome) -> tuple[str, bool, bool]:
    subset = test.kind == "subset"
    return test.kind, subset and test.name.startswith("without"), subset and bool(test.remark)


def _title(test: Outcome) -> str:
    if test.name in ("low l", "high l"):
        return "$" + test.remark.replace("l", r"\ell").replace("≥", r"\geq") + "$"
    gist = test.remark.partition(":")[0] if test.kind == "model" else ""
    return plain(f"{test.name} ({gist})" if gist else test.name)


def _nulls(axes: Any, title: str, nulls: list[tuple[Null, bool]]) -> None:
    """Null spectra in their own errors. A label's first has filled symbols, and those of tests
    that fail are joined by lines."""
    for width, shade in ((2, _TWO), (1, _ONE)):
        axes.axhspan(-width, width, color=shade, lw=0, alpha=0.6)
    axes.axhline(0, color=GREY, lw=0.6)
    labels = list(dict.fromkeys(null.label for null, _ in nulls))
    if len(labels) > _MOST_LABELS:  # the rest are grey
        worst = sorted(nulls, key=lambda each: (not each[1], -np.sum(each[0].pulls ** 2)))
        labels = list(dict.fromkeys(null.label for null, _ in worst))[:3]
    keys: dict[str, Any] = {}
    for null, failed in nulls:
        look: dict[str, Any] = {"color": "0.55", "marker": "."}
        if null.label in labels:
            index = labels.index(null.label)
            look = {"color": colour(index), "marker": _MARKERS[index], "zorder": 3}
        look |= {"mfc": "none", "mew": 0.5} if null.label in keys else {}
        (line,) = axes.plot(null.ell, null.pulls, ms=2.8, lw=0.8 * failed, **look)
        keys.setdefault(null.label, line)
    limit = max(3.5, *(1.15 * np.abs(null.pulls).max(initial=0) for null, _ in nulls))
    columns = 2 if max(map(len, labels)) > 4 else 4
    axes.set_ylim(-limit, limit * (1.1 + 0.3 * -(-len(labels) // columns)))
    axes.set_title(title, fontsize=9, pad=3)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(labelsize=8)
    spacing = {"handlelength": 1, "handletextpad": 0.2, "columnspacing": 0.7, "labelspacing": 0.1}
    handles, names = [keys[label] for label in labels], list(map(plain, labels))
    axes.legend(
        handles, names, loc="upper center", ncols=columns, fontsize=7, borderpad=0, **spacing
    )
