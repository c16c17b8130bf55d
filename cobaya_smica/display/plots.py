"""Figures of results, each from one call. None of them writes a file or opens a window."""

from collections.abc import Mapping, Sequence
from os import PathLike as OsPath
from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from .._util.errors import InputError, suggest
from .._util.files import PathLike
from ..checks.figure import draw
from ..checks.findings import Findings
from ..data.bandpowers import BandPowers
from ..data.spectra import Spectra
from ..maps.components import ComponentMap
from ..report import component_plots, spectrum_plots
from ..report.chains import Run, load_run
from ..report.map_plots import draw_component
from ..report.observed_plot import observed
from ..report.pair_plot import pair_pulls
from ..report.posterior_plots import whiskers
from ..report.shifts import ShiftTable
from ..report.summary import draw_triangle, find_reference
from ..results.fit import Fit
from ..sky.fiducial import fiducial


def plot_spectra(spectra: Spectra, pairs: Sequence[tuple[str, str]] = ()) -> Figure:
    """Draw measured spectra, with a panel for each of TT, TE, EE and so on.

    With splits, each line is the mean cross-spectrum of unlike splits, which has no noise bias.

    Parameters
    ----------
    spectra
        The spectra to draw.
    pairs
        Pairs of channel names, such as ``[("100", "143")]``. By default, each channel with itself.

    Returns
    -------
    Figure
        A matplotlib figure. A notebook shows it, and its ``savefig`` writes it.
    """
    return observed(spectra, pairs)


def plot_bandpowers(
    bandpowers: BandPowers,
    theory: np.ndarray | Mapping[str, np.ndarray] | None = None,
    label: str = "theory",
) -> Figure:
    """Draw the CMB's band powers, and their residuals from a theory.

    Parameters
    ----------
    bandpowers
        The band powers to draw, with their marginal errors.
    theory
        D_l in µK² from l = 0: one array, or one for each of "TT", "TE" and so on. By default, a
        fiducial ΛCDM spectrum, which is not fitted to the data.
    label
        The name of your `theory` in the legend.

    Returns
    -------
    Figure
    """
    if theory is None:
        theory = {name: fiducial(name, bandpowers.reach) for name in bandpowers.fields}
        label = "fiducial ΛCDM"
    return spectrum_plots.bandpowers(bandpowers, bandpowers.binned(theory), label)


def _seds(fit: Fit) -> Figure:
    if not (panels := component_plots.laws(fit)):
        raise InputError("this model fits no SED, level or gain, so there is none to draw.")
    return component_plots.draw_laws(fit, panels)


_FIT_PLOTS = {
    "components": lambda fit: component_plots.draw_spectra(fit, component_plots.spectra(fit)),
    "seds": _seds,
    "bandpowers": lambda fit: plot_bandpowers(fit.bandpowers),
    "mismatch": lambda fit: spectrum_plots.mismatch(fit, {}),
    "pairs": pair_pulls,
}


def plot_fit(fit: Fit, kind: str = "components") -> Figure:
    """Draw one view of a fit.

    Parameters
    ----------
    fit
        The result of `fit` or of `load_fit`.
    kind
        "components" is each component's spectrum in each channel. "seds" is the fitted SEDs, levels
        and gains. "bandpowers" is the CMB. "mismatch" is the goodness of fit in each bin, and
        "pairs" the residual of each spectrum in each bin.

    Returns
    -------
    Figure
    """
    if kind not in _FIT_PLOTS:
        raise InputError(f"a fit has no plot '{kind}'. {suggest(str(kind), _FIT_PLOTS)}")
    return _FIT_PLOTS[kind](fit)


def plot_findings(findings: Findings) -> Figure:
    """Draw the consistency tests: the shifts of the parameters, and the null spectra.

    Parameters
    ----------
    findings
        The result of `check` or of `check_analysis`.

    Returns
    -------
    Figure
    """
    return draw(findings)


def plot_map(component: ComponentMap) -> Figure:
    """Draw a component's map of I, or its maps of Q and U, in Mollweide's projection.

    Parameters
    ----------
    component
        One of the results of `component_maps`.

    Returns
    -------
    Figure
    """
    return draw_component(component)


def plot_chains(
    *chains: Run | PathLike,
    parameters: Sequence[str] = (),
    reference: PathLike | None = None,
    kind: Literal["triangle", "whiskers"] = "triangle",
) -> Figure:
    """Draw one posterior, or several together.

    Parameters
    ----------
    *chains
        Each is the result of `load_run`, the root of getdist chains, or a run's output folder.
    parameters
        The parameters of the triangle. By default, H0 and those that the first run sampled.
    reference
        Values to mark: a built-in reference such as "planck2018_tt", a YAML file such as a
        simulation's ``truth.yaml``, or the root of other chains.
    kind
        "triangle" has the 68% and 95% contours. "whiskers" has each mean and standard deviation.

    Returns
    -------
    Figure
    """
    if kind not in (kinds := ("triangle", "whiskers")):
        raise InputError(f"chains have no plot '{kind}'. {suggest(str(kind), kinds)}")
    if not chains or not all(isinstance(one, Run | str | OsPath) for one in chains):
        raise InputError("give each set of chains as an argument of its own: a path, or a `Run`.")
    runs = [one if isinstance(one, Run) else load_run(one) for one in chains]
    table = ShiftTable(runs, find_reference(str(reference)) if reference else None)
    names = [parameters] if isinstance(parameters, str) else parameters
    return draw_triangle(table, names) if kind == "triangle" else whiskers(table)
