"""The figure that shows which spectra a bad fit misses, and at which multipoles."""

import numpy as np
from matplotlib.figure import Figure

from ..results.fit import Fit
from .spectrum_plots import ELL
from .style import StyledFigure, plain, style

_MOST_PAIRS = 30


def pair_pulls(fit: Fit) -> Figure:
    """Draw `Fit.pair_pulls`, with a row for each of the pairs that fit worst."""
    pulls, bins, names = fit.pair_pulls, fit.spectra.bins, fit.problem.data.row_names
    shown = np.sort(np.argsort(-np.nansum(pulls**2, axis=0))[:_MOST_PAIRS])
    pairs = np.transpose(np.triu_indices(len(names)))[shown]
    limit = max(4.0, np.quantile(np.abs(np.nan_to_num(pulls[:, shown])), 0.99))
    with style():
        figure = StyledFigure(figsize=(7.5, 1.3 + 0.22 * shown.size), layout="constrained")
        axes = figure.subplots()
        edges = np.append(bins.lmin, bins.lmax[-1]), np.arange(shown.size + 1) - 0.5
        mesh = axes.pcolormesh(
            *edges, pulls[:, shown].T, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
        )
        axes.set_yticks(range(shown.size), [plain(f"{names[a]} × {names[b]}") for a, b in pairs])
        axes.set(xlabel=ELL, facecolor="0.75")
        axes.invert_yaxis()
        axes.set_title("Each spectrum, less what the others predict", loc="left", fontsize=11)
        figure.colorbar(mesh, label=r"$\Delta D_\ell\,/\,\sigma$", extend="both")
        return figure
