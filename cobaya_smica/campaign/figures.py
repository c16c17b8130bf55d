"""A campaign's figures, after those of Umiltà et al. (2019) and Patanchon et al. (2005)."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..data.matrices import word
from ..report.spectrum_plots import ELL
from ..report.style import GREY, colour, plain, save, style
from ..sky.shapes import power_law_dl
from .outcome import Outcome

_SHOWN = 10  # skies that are drawn one by one
_RESIDUAL = r"$\Delta D_\ell^{{{}}}$ [$\mu$K$^2$]"


def draw_figures(
    every_fit: Sequence[Outcome],
    every_inference: Sequence[Outcome],
    stems: Mapping[str, str],
    folder: Path,
) -> None:
    """Draw the figures of each sky, whose name `stems` maps to a part of their files' names."""
    with style():
        for sky, stem in stems.items():
            fits, inferences = (
                [
                    o
                    for o in outcomes
                    if o.case.sky.name == sky and len(o.records) - len(o.failures) > 1
                ]
                for outcomes in (every_fit, every_inference)
            )
            figures = {
                "residuals": (_residuals, fits),
                "template": (_templates, [o for o in fits if "TT" in o.fields]),
                "sources": (_sources, [o for o in fits if o.stack("sources").size]),
                "cmb_law": (_cmb_law, [o for o in fits if o.estimates]),
                "parameters": (_parameters, [o for o in inferences if o.statistics]),
            }
            for name, (draw, outcomes) in figures.items():
                if outcomes:
                    save(draw(outcomes), folder / f"{name}_{stem}", dpi=150)


def _panels(count: int, height: float, width: float = 7) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width, 0.8 + height * count), layout="constrained")
    return figure, figure.subplots(count, sharex=True, squeeze=False)[:, 0]


def _residuals(outcomes: Sequence[Outcome]) -> Figure:
    """Umiltà's figure 5 and Patanchon's 8: the CMB's mean residual, and the mismatch."""
    fields = max((outcome.fields for outcome in outcomes), key=len)
    figure, panels = _panels(len(fields) + 1, 2.6)
    for index, outcome in enumerate(outcomes):
        for axes, field in zip(panels, outcome.fields, strict=False):
            bands = outcome.bands(field)
            residual = bands["dl"] - bands["truth"]
            error = residual.std(axis=0, ddof=1) / np.sqrt(len(residual))
            axes.errorbar(
                bands["ell"][0],
                residual.mean(axis=0),
                error,
                fmt="o",
                ms=2,
                lw=0.5,
                color=colour(index),
            )
            if not index:
                axes.set_ylim(axes.get_ylim())
                axes.plot(
                    bands["ell"][0],
                    0.2 * bands["truth"][0],
                    color=GREY,
                    lw=1,
                    label="a fifth of the CMB",
                )
                axes.axhline(0, color="k", lw=0.5)
                axes.set_ylabel(_RESIDUAL.format(field))
                axes.legend(loc="lower right")
            reach = 1.2 * np.quantile(np.abs(residual.mean(axis=0)) + error, 0.97)
            axes.set_ylim(np.array([-1, 1]) * max(reach, axes.get_ylim()[1] * bool(index)))
        ell, mismatch = outcome.case.sky.simulator.bins.ell, outcome.stack("mismatch")
        panels[-1].fill_between(
            ell, *np.quantile(mismatch, [0.16, 0.84], axis=0), color=colour(index), alpha=0.15, lw=0
        )
        panels[-1].plot(
            ell, mismatch.mean(axis=0), color=colour(index), lw=1, label=plain(outcome.case.name)
        )
        panels[-1].plot(
            ell, outcome.stack("expected").mean(axis=0), "--", color=colour(index), lw=0.8
        )
    panels[-1].set(xlabel=ELL, ylabel="Mismatch (dashed: expected)", ylim=(0, None))
    figure.legend(
        *panels[-1].get_legend_handles_labels(), loc="outside upper center", ncols=3, fontsize=9
    )
    return figure


def _templates(outcomes: Sequence[Outcome]) -> Figure:
    """Umiltà's figure 8."""
    figure, panels = _panels(len(outcomes), 2.4)
    for axes, outcome in zip(panels, outcomes, strict=True):
        bands = outcome.bands("TT")
        ell, residual = bands["ell"][0], bands["dl"] - bands["truth"]
        axes.plot(ell, residual[:_SHOWN].T, color="0.8", lw=0.4)
        axes.plot(ell, residual.mean(axis=0), "k", lw=1, label="mean")
        axes.plot(*outcome.template(), color=colour(1), lw=1.5, label="template")
        reach = 2 * np.median(bands["sigma"]) + 1.5 * np.abs(outcome.template()[1]).max()
        axes.set(
            ylabel=_RESIDUAL.format("TT"), ylim=(-reach, reach), title=plain(outcome.case.name)
        )
    panels[0].legend(ncols=2)
    panels[-1].set_xlabel(ELL)
    return figure


def _by_detector(outcome: Outcome, height: float, count: int = 1) -> tuple[Figure, np.ndarray]:
    figure, panels = _panels(count, height)
    names = [plain(detector.name) for detector in outcome.case.sky.simulator.detectors]
    panels[-1].set_xticks(range(len(names)), names)
    panels[-1].set_xlabel("Channel")
    return figure, panels


def source_levels(outcome: Outcome) -> np.ndarray:
    """The input's D_3000 of point sources in each channel."""
    simulator = outcome.case.sky.simulator
    parts = [
        part for name, part in simulator.foregrounds.items() if name in ("radio", "infrared", "ps")
    ]
    total = sum(
        (np.diag(part.mean()["TT"][-1]) for part in parts), np.zeros(len(simulator.detectors))
    )
    return total / power_law_dl(np.array(simulator.lmax - 1), 0.0)


def _sources(outcomes: Sequence[Outcome]) -> Figure:
    """Umiltà's figure 3."""
    figure, (top, bottom) = _by_detector(outcomes[0], 2.4, 2)
    true = source_levels(outcomes[0])
    where = np.arange(true.size)
    top.hlines(true, where - 0.35, where + 0.35, color=GREY, label="input")
    for index, outcome in enumerate(outcomes):
        levels, x = outcome.stack("sources"), where + 0.6 * ((index + 0.5) / len(outcomes) - 0.5)
        mean, scatter = levels.mean(axis=0), levels.std(axis=0)
        top.errorbar(
            x, mean, scatter, fmt="o", ms=4, color=colour(index), label=plain(outcome.case.name)
        )
        scale = np.where(true > 0, true, np.nan)
        bottom.errorbar(x, mean / scale, scatter / scale, fmt="o", ms=4, color=colour(index))
    top.set(yscale="symlog", ylabel=r"Point sources' $D_{3000}$ [$\mu$K$^2$]")
    top.legend(fontsize=9)
    bottom.axhline(1, color=GREY)
    bottom.set_ylabel("Over the input")
    return figure


def _cmb_law(outcomes: Sequence[Outcome]) -> Figure:
    """Patanchon's figure 2: the CMB's amplitude in each detector, from its law or the gains."""
    figure, panels = _by_detector(outcomes[0], 2.4, len(outcomes))
    for axes, outcome in zip(panels, outcomes, strict=True):
        for where, detector in enumerate(outcome.case.sky.simulator.detectors):
            name = word(detector.name)
            if found := outcome.estimates.get(f"cmb_law_{name}") or outcome.estimates.get(
                f"cal_{name}"
            ):
                errors = found.value.std(ddof=1), np.sqrt(np.mean(found.sigma**2))
                for side, error in enumerate(errors):
                    axes.errorbar(
                        where + 0.16 * side - 0.08,
                        found.value.mean(),
                        error,
                        fmt="o",
                        ms=4,
                        color=colour(side),
                        label=("scatter", "quoted error")[side],
                    )
        axes.axhline(1, color=GREY, lw=0.8)
        axes.set(ylabel="Amplitude of the CMB", title=plain(outcome.case.name))
    panels[0].legend(*(some[:2] for some in panels[0].get_legend_handles_labels()), ncols=2)
    return figure


def _parameters(outcomes: Sequence[Outcome]) -> Figure:
    """Umiltà's figures 9 and 10: ten skies' estimates, over the mean and the scatter of all."""
    names = list(dict.fromkeys(name for outcome in outcomes for name in outcome.statistics))
    figure, panels = _panels(len(names), 1.1, 2.5 + 1.2 * len(outcomes))
    for axes, name in zip(panels, names, strict=True):
        for index, outcome in enumerate(outcomes):
            if found := outcome.estimates.get(name):
                mean, scatter, ends = (
                    found.value.mean(),
                    found.value.std(),
                    [index - 0.45, index + 0.45],
                )
                axes.fill_between(
                    ends, mean - scatter, mean + scatter, color=colour(index), alpha=0.2, lw=0
                )
                axes.plot(ends, [mean] * 2, "--", color=colour(index), lw=1)
                axes.plot(ends, [found.truth.mean()] * 2, "k", lw=1)
                x = index + np.linspace(-0.38, 0.38, min(_SHOWN, found.value.size))
                axes.errorbar(
                    x,
                    found.value[:_SHOWN],
                    found.sigma[:_SHOWN],
                    fmt="o",
                    ms=2.5,
                    lw=0.7,
                    color=colour(index),
                )
        axes.set_ylabel(plain(name), fontsize=9)
    panels[-1].set_xticks(
        range(len(outcomes)), [plain(o.case.name).replace("/", "\n") for o in outcomes], fontsize=9
    )
    figure.align_ylabels()
    return figure
