"""Figures of a fit: band powers with residuals, and the mismatch."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..data.bandpowers import BandPowers
from ..fitting.result import Fit
from .style import GREY, colour, plain, save, style

ELL = r"Multipole $\ell$"


def bandpowers(data: BandPowers, theory: np.ndarray, label: str, stem: Path) -> None:
    """The band powers, and their residuals from `theory`, which is given in the same bands."""
    with style():
        figure = Figure(figsize=(7, 5.6), layout="constrained")
        top, middle, bottom = figure.subplots(3, 1, sharex=True, height_ratios=(2.6, 1.2, 1))
        points = {"fmt": "o", "ms": 2.2, "lw": 0.7, "color": colour(0)}
        top.plot(data.ell, theory, color=colour(1), lw=1, label=plain(label))
        top.errorbar(data.ell, data.dl, data.sigma, label="SMICA", **points)
        top.set_ylabel(r"$D_\ell^{TT}$ [$\mu$K$^2$]")
        top.legend()
        middle.errorbar(data.ell, data.dl - theory, data.sigma, **points)
        middle.set_ylabel(r"$\Delta D_\ell$ [$\mu$K$^2$]")
        for sigmas, shade in ((2, "0.93"), (1, "0.84")):
            bottom.axhspan(-sigmas, sigmas, color=shade, lw=0)
        pulls = (data.dl - theory) / data.sigma
        bottom.plot(data.ell, pulls, "o", ms=2.2, color=colour(0))
        bottom.set_ylabel(r"$\Delta D_\ell\,/\,\sigma$")
        bottom.set_ylim(*np.array([-1.15, 1.15]) * max(3, np.abs(pulls).max()))
        bottom.set_xlabel(ELL)
        bottom.set_xlim(0, data.lmax.max() * 1.01)
        for axes in (middle, bottom):
            axes.axhline(0, color=colour(1), lw=1)
        figure.align_ylabels()
        save(figure, stem)


def mismatch(fit: Fit, stem: Path) -> None:
    """The mismatch in each bin, with its expected value and scatter."""
    from scipy.special import chdtri

    goodness, ell = fit.goodness, fit.spectra.bins.ell
    dof = np.maximum(goodness.bin_dof, 1e-3)
    with style():
        figure = Figure(figsize=(7, 3.2), layout="constrained")
        axes = figure.subplots()
        for share, shade in ((0.95, "0.93"), (0.68, "0.84")):
            low, high = (
                goodness.expected * chdtri(dof, (1 + s * share) / 2) / dof for s in (1, -1)
            )
            axes.fill_between(ell, low, high, step="mid", color=shade, lw=0, label=f"{share:.0%}")
        axes.step(ell, goodness.expected, where="mid", color=GREY, ls="--", lw=1, label="expected")
        axes.plot(ell, goodness.mismatch, "o", ms=2.5, color=colour(0), label="fit")
        if goodness.mismatch.max() > 15 * max(goodness.expected.max(), 1):
            axes.set_yscale("symlog", linthresh=max(goodness.expected.max(), 1))
        axes.set(xlabel=ELL, ylabel="Mismatch", xlim=(0, fit.spectra.bins.lmax[-1] * 1.01))
        axes.set_ylim(0, axes.get_ylim()[1] * 1.15)
        axes.legend(ncols=4, loc="upper right", reverse=True)
        axes.set_title(
            rf"$\chi^2$ = {goodness.chi2:.0f} for {goodness.dof:.0f} degrees of freedom",
            loc="left",
            fontsize=11,
        )
        save(figure, stem)
