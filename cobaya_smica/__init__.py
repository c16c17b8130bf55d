"""SMICA component separation, from multi-frequency CMB maps to cosmological parameters."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names are imported on first use, so that cobaya-run loads no plotting or map library.
_MODULES = {
    "campaign.runner": ("run_campaign",),
    "checks.suite": ("check",),
    "checks.command": ("check_analysis",),
    "checks.findings": ("Findings",),
    "checks.tables": ("save_findings",),
    "data.transfer": ("TransferFunction", "TransferMatrix"),
    "data.transfer_correction": ("correct_transfer",),
    "io.transfer_file": ("read_transfer_function", "read_transfer_matrix", "write_transfer_matrix"),
    "maps.transfer_estimate": ("estimate_transfer",),
    "maps.transfer_spectra": ("SimulatedSky",),
    "display.html": ("to_html",),
    "display.plots": (
        "plot_bandpowers",
        "plot_chains",
        "plot_findings",
        "plot_fit",
        "plot_map",
        "plot_spectra",
    ),
    "report.chains": ("Run", "load_run"),
    "model.response": ("Response", "Slopes"),
    "model.responses.beams": ("Beams",),
    "model.responses.leakage": ("Leakage",),
    "model.responses.rotations": ("Angles", "Birefringence"),
    "model.responses.band_shifts": ("BandShifts",),
    "io.bandpass_table": ("read_bandpass",),
    "data.bandpowers": ("BandPowers",),
    "io.bandpowers_file": ("read_bandpowers", "write_bandpowers"),
    "io.spectra_file": ("read_spectra", "write_spectra"),
    "io.sacc_release": ("read_sacc",),
    "io.candl": ("read_candl",),
    "io.cmblikes": ("read_cmblikes",),
    "io.data_vector": ("DataVector",),
    "io.vector_spectra": ("spectra_from_vector",),
    "io.beams": ("Beam",),
    "data.bins": ("Bins",),
    "data.channel": ("Channel",),
    "sky.bandpass": ("Bandpass",),
    "io.cl_tables": ("read_cl_tables",),
    "_util.errors": ("FitError", "InputError", "SmicaError"),
    "io.plik_lite": ("read_plik_lite",),
    "data.spectra": ("Spectra",),
    "data.delensing": ("delens",),
    "data.verdict": ("BadFitError", "Verdict"),
    "model.components.cmb": ("CMB",),
    "model.components.foreground": ("Foreground",),
    "model.component": ("Component", "Parameter"),
    "covariance.derivatives": ("Pairs",),
    "model.components.correlation": ("Correlation",),
    "fitting.dimension": ("suggest_dimension",),
    "model.model": ("Model",),
    "model.components.moments": ("Moments",),
    "model.components.noise": ("Noise",),
    "model.components.source": ("Source",),
    "model.components.source_correlation": ("SourceCorrelation",),
    "fitting.fit": ("BadFitWarning", "fit"),
    "results.fit": ("Fit",),
    "model.components.free_matrix": ("FreeMatrix",),
    "model.components.shot_noise": ("ShotNoise",),
    "maps.components": ("ComponentMap", "component_maps"),
    "maps.correlation": ("correlate",),
    "maps.masks": ("Mask", "make_mask"),
    "maps.spectra": ("map_spectra",),
    "maps.map_channel": ("MapChannel",),
    "maps.hits": ("Hits",),
    "maps.survey": ("Survey",),
    "modelfile": ("load_fit", "read_model", "save_fit"),
    "inference.emulator": ("Emulator",),
    "sampling.sampler": ("ImportanceSampler",),
    "inference.likelihood": ("SmicaLikelihood",),
    "inference.refit": ("SmicaRefit",),
    "inference.nuisance": (
        "ClusteredCIB",
        "Dust",
        "KineticSZ",
        "NuisanceTerm",
        "PointSources",
        "ResidualTemplate",
        "Synchrotron",
    ),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
