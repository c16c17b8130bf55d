"""Figures of a fit: band powers with residuals, and the mismatch."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.bandpowers import BandPowers
from ..results.fit import Fit
from ..results.montecarlo import MismatchBands
from .style import GREY, StyledFigure, colour, plain, signed_log, style

ELL = r"Multipole $\ell$"


def bandpowers(data: BandPowers, theory: np.ndarray, label: str) -> Figure:
    """The band powers, and their residuals from `theory`, which is given in the same bands."""
    with style():
        figure = StyledFigure(figsize=(2 + 5 * len(data.fields), 5.6), layout="constrained")
        grid = figure.subplots(
            3, len(data.fields), sharex="col", height_ratios=(2.6, 1.2, 1), squeeze=False
        )
        for panels, name in zip(grid.T, data.fields, strict=True):
            _band_panels(panels, data.cut(fields=[name]), theory[data.field == name], label)
        figure.align_ylabels()
        return figure


def _band_panels(panels: np.ndarray, data: BandPowers, theory: np.ndarray, label: str) -> None:
    top, middle, bottom = panels
    points = {"fmt": "o", "ms": 2.2, "lw": 0.7, "color": colour(0)}
    top.plot(data.ell, theory, color=colour(1), lw=1, label=plain(label))
    top.errorbar(data.ell, data.dl, data.sigma, label="SMICA", **points)
    top.set_ylabel(rf"$D_\ell^{{{data.fields[0]}}}$ [$\mu$K$^2$]")
    top.legend()
    middle.errorbar(data.ell, data.dl - theory, data.sigma, **points)
    middle.set_ylabel(r"$\Delta D_\ell$ [$\mu$K$^2$]")
    # Where noise takes over, its error bars would hide the rest.
    if data.sigma.max() > (reach := max(np.abs(theory).max(), 3 * data.sigma.min())):
        top.set_ylim(min(1.5 * theory.min(), -0.3 * reach), 1.5 * reach)
        middle.set_ylim(-reach, reach)
    for sigmas, shade in ((2, "0.93"), (1, "0.84")):
        bottom.axhspan(-sigmas, sigmas, color=shade, lw=0)
    pulls = (data.dl - theory) / data.sigma
    bottom.plot(data.ell, pulls, "o", ms=2.2, color=colour(0))
    bottom.set_ylabel(r"$\Delta D_\ell\,/\,\sigma$")
    bottom.set_ylim(*np.array([-1.15, 1.15]) * max(3, np.abs(pulls).max()))
    bottom.set(xlabel=ELL, xlim=(0, data.lmax.max() * 1.01))
    for axes in (middle, bottom):
        axes.axhline(0, color=colour(1), lw=1)


def mismatch(fit: Fit, simulated: Mapping[str, MismatchBands]) -> Figure:
    """The mismatch in each bin, with its expected value and scatter.

    There is a panel for each set of `simulated` bands or, with none, one with chi² bands.
    """
    from scipy.special import chdtri

    goodness = fit.goodness
    dof = np.maximum(goodness.bin_dof, 1e-3)
    with style():
        count = max(len(simulated), 1)
        figure = StyledFigure(figsize=(7, 0.6 + 2.6 * count), layout="constrained")
        panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
        for axes, (title, bands) in zip(panels, simulated.items(), strict=False):
            title = f"{plain(title)}: probability to exceed {bands.pte:.2g}, from simulations"
            _mismatch_panel(axes, fit, title, bands.mismatch, bands.expected, bands.interval)
        if not simulated:
            _mismatch_panel(
                panels[0],
                fit,
                rf"$\chi^2$ = {goodness.chi2:.0f} for {goodness.dof:.0f} degrees of freedom",
                goodness.mismatch,
                goodness.expected,
                lambda p: goodness.expected * chdtri(dof, [[(1 + p) / 2], [(1 - p) / 2]]) / dof,
            )
        panels[0].legend(ncols=4, loc="upper right", reverse=True)
        panels[-1].set(xlabel=ELL, xlim=(0, fit.spectra.bins.lmax[-1] * 1.01))
        return figure


def _mismatch_panel(
    axes: Axes,
    fit: Fit,
    title: str,
    observed: np.ndarray,
    expected: np.ndarray,
    interval: Callable[[float], np.ndarray],
) -> None:
    ell = fit.spectra.bins.ell
    for share, shade in ((0.95, "0.93"), (0.68, "0.84")):
        low, high = interval(share)
        axes.fill_between(ell, low, high, step="mid", color=shade, lw=0, label=f"{share:.0%}")
    axes.step(ell, expected, where="mid", color=GREY, ls="--", lw=1, label="expected")
    axes.plot(ell, observed, "o", ms=2.5, color=colour(0), label="fit")
    headroom = 1.15
    if observed.max() > 15 * (usual := max(expected.max(), 1)):
        signed_log(axes, usual)
        headroom = 3
    axes.set_ylim(0, axes.get_ylim()[1] * headroom)
    axes.set_ylabel("Mismatch")
    axes.set_title(title, loc="left", fontsize=11)
