"""The files that describe a fit."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .._util.csv_table import write_csv
from .._util.files import write_text
from ..model.presets import bands
from ..results.fit import Fit
from ..results.montecarlo import MismatchBands
from ..sky.fiducial import fiducial
from . import spectrum_plots
from .component_plots import write_components
from .pair_plot import pair_pulls
from .shifts import plus_minus
from .style import save


def write_fit_report(
    fit: Fit,
    folder: Path,
    truth: Mapping[str, np.ndarray] | None = None,
    simulated: Mapping[str, MismatchBands] | None = None,
) -> list[str]:
    """Write tables and figures, and return their names. `truth` is a simulation's CMB D_l."""
    goodness = fit.goodness
    lines = [fit.summary(), str(fit.verdict)]
    lines += [f"mismatch of {n}: PTE {some.pte:.3g}" for n, some in (simulated or {}).items()]
    if (
        (cmb := fit.problem.cmb_part)
        and fit.free[cmb.values].any()
        and bands(fit.spectra.channels) > 1
    ):
        lines.append(f"index of the CMB's SED = {plus_minus(*fit.cmb_index())}")
    lines += [f"{name} = {plus_minus(*estimate)}" for name, estimate in fit.parameters.items()]
    write_text(folder / "fit.txt", "\n".join(lines) + "\n")
    columns = (goodness.mismatch, goodness.expected, goodness.bin_chi2, goodness.bin_dof)
    rows = zip(fit.spectra.bins.ell, *columns, strict=True)
    write_csv(
        folder / "mismatch.csv", ("ell", "mismatch", "expected", "chi2", "dof"), rows, digits=6
    )
    save(spectrum_plots.mismatch(fit, simulated or {}), folder / "mismatch")
    files, figures = ["fit.txt", "mismatch.csv", *write_components(fit, folder)], ["mismatch"]
    if fit.verdict.failures or fit.verdict.doubts:
        save(pair_pulls(fit), folder / "pairs")
        figures.append("pairs")
    if fit.has_bandpowers:
        data = fit.bandpowers
        data.save(folder / "bandpowers.fits")
        data.save_csv(folder / "bandpowers.csv")
        theory = data.binned(truth or {name: fiducial(name, data.reach) for name in data.fields})
        label = "fiducial ΛCDM" if truth is None else "input"
        save(spectrum_plots.bandpowers(data, theory, label), folder / "bandpowers")
        files += ["bandpowers.fits", "bandpowers.csv"]
        figures.append("bandpowers")
    return files + [f"{name}.{suffix}" for name in figures for suffix in ("pdf", "png")]
