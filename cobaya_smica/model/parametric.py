"""The parametric model: each known foreground, with a physical SED and a fixed angular shape.

The priors span what Planck, ACT and SPT have measured (Planck Collaboration 2020, V and XI;
Reichardt et al. 2021; Louis et al. 2025). The amplitudes of dust and of point sources depend on a
survey's sky and flux cut. They have wide priors, whose scale the data set.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from .._util.errors import InputError, blame, suggest
from .._util.yaml_file import validate
from ..data.matrices import field_suffix, word
from ..data.spectra import Spectra
from .component import Component
from .components.cmb import CMB
from .components.moments import Moments
from .components.source import Source
from .components.source_correlation import SourceCorrelation

Changes = Mapping[str, Mapping[str, Any] | None]
"""New options for components, by name. None removes one."""

_SHAPES = ("index", "template", "spectrum")
_TILT = {"tilt": (0.0, 0.3)}  # simulations of the SZ effects differ by about this
_DUST = {"beta": (1.55, 0.15), "temperature": (19.6, 2.0)}
_INFRARED = {"beta": (1.8, 0.5), "temperature": (12.0, 4.0)}


def _source(sed: str, pivots: tuple[float, float], priors: dict, **options: Any) -> dict[str, Any]:
    """The options of a `Source`, whose amplitude is D_l at the `pivots` (l, GHz)."""
    options |= {"sed": sed, "pivot_ell": pivots[0], "pivot_frequency": pivots[1], "positive": True}
    index = {"index": priors["index"][0]} if "index" in priors else {}
    return options | index | {"priors": {"amplitude": "wide"} | priors}


def _sources(spectra: Spectra, field: str) -> dict[str, dict[str, Any]]:
    """The options of one field's sources, by the stems of their names."""
    blackbody, polarised = "modified_blackbody", field != "T"
    dust = _DUST | {"index": (-2.45, 0.2) if polarised else (-2.6, 0.2)}
    sources = {"dust": _source(blackbody, (80 if polarised else 500, 353), dust)}
    # Above 100 GHz, synchrotron matters only beside the faint B modes of the CMB.
    if field == "B" or min(c.frequency for c in spectra.channels if field in c.fields) < 100:
        # The width is ten times its level on 70% of the sky.
        amplitude = (0.0, 100.0 if polarised else 3e4)
        synchrotron = {"beta": (-3.1, 0.3), "index": (-2.8, 0.3), "amplitude": amplitude}
        sources["synchrotron"] = _source("power_law", (80, 23), synchrotron)
    if not polarised or spectra.bins.lmax[-1] > 1000:
        sources["radio"] = _source("power_law", (3000, 150), {"beta": (-2.6, 0.3)}, index=0.0)
    if polarised:
        return sources
    clustered = _INFRARED | {"index": (-1.2, 0.2), "amplitude": (4.0, 3.0)}
    return sources | {
        "dusty": _source(blackbody, (3000, 150), _INFRARED, index=0.0),
        "cib": _source(blackbody, (3000, 150), clustered),
        "tsz": _source(
            "thermal_sz", (3000, 143), {"amplitude": (4, 3)} | _TILT, spectrum="thermal_sz"
        ),
        "ksz": _source("cmb", (3000, 150), {"amplitude": (2, 1.2)} | _TILT, spectrum="kinetic_sz"),
    }


def _correlations(fields: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """The options of each correlation, whether or not its sources are in the model."""
    # Clusters are dark at 143 GHz, where the SED of `tsz` is 1, and their galaxies are bright.
    found = {"tsz_cib": (("tsz", "cib"), (-0.1, 0.2))}
    for suffix in (field_suffix(field, fields) for field in fields):
        found[f"dust_synchrotron{suffix}"] = (f"dust{suffix}", f"synchrotron{suffix}"), (0.2, 0.3)
    found["dust_TE"] = ("dust", "dust_E"), (0.35, 0.3)
    found["synchrotron_TE"] = ("synchrotron", "synchrotron_E"), (0.0, 0.3)
    return {name: {"between": pair, "prior": prior} for name, (pair, prior) in found.items()}


def _changed(options: dict[str, Any], change: Mapping[str, Any]) -> Source:
    """A source with some options replaced. A value that is given is held, unless it is `free`."""
    source = validate(Source, options | dict(change))
    if change.keys() & _SHAPES:
        options = options | dict.fromkeys(_SHAPES)
    if "sed" in change:
        options = options | {"priors": {"amplitude": "wide"}}
    if change.keys() & {"pivot", "pivot_frequency", "pivot_ell"}:  # the prior was for the old ones
        options = options | {"priors": options["priors"] | {"amplitude": "wide"}}
    if "pivot" in change or not isinstance(source.sed, str):
        options = options | {"pivot_frequency": None}
    source = validate(Source, options | dict(change))
    dropped = {*change, *(["index", "tilt"] if change.keys() & _SHAPES else [])}
    dropped |= set() if source.shaped else {"amplitude"}
    priors = {name: prior for name, prior in options["priors"].items() if name not in dropped}
    # Bounds on the powers of single bins would bias the CMB's.
    positive = change.get("positive", source.shaped)
    priors |= change.get("priors", {})
    return validate(Source, asdict(source) | {"priors": priors, "positive": positive})


def parametric_components(
    spectra: Spectra, changes: Changes
) -> tuple[list[Component], dict[str, str]]:
    """The model's components for these spectra, and the field of each that has one."""
    components: list[Component] = []
    fields, names = {}, []
    for field in spectra.fields:
        suffix = field_suffix(field, spectra.fields)
        components.append(CMB("cmb" + suffix))
        fields["cmb" + suffix] = field
        for stem, options in _sources(spectra, field).items():
            names.append(name := stem + suffix)
            if (change := changes.get(name, {})) is not None:
                with blame(f"change: {name}"):
                    options["name"], fields[name] = name, field
                    components.append(_changed(options, change) if change else Source(**options))
    shaped = {c.name for c in components if isinstance(c, Source) and c.shaped}
    for name, options in _correlations(spectra.fields).items():
        if set(options["between"]) <= set(names):
            names.append(name)
        if set(options["between"]) <= shaped and (change := changes.get(name, {})) is not None:
            with blame(f"change: {name}"):
                components.append(validate(SourceCorrelation, {"name": name, **options, **change}))
    if "radio" in shaped and "T" in spectra.fields and (spectra.unequal_masks or spectra.patches):
        # Without these, the beams' errors take up the difference between the masks.
        autos = tuple(f"radio_mask_{word(c.name)}x{word(c.name)}" for c in spectra.channels)
        names.append("flux_cuts")
        if (change := changes.get("flux_cuts", {})) is not None:
            options = {"name": "flux_cuts", "emissions": ("radio",), "terms": autos, **change}
            with blame("change: flux_cuts"):
                components.append(validate(Moments, options))
            fields["flux_cuts"] = "T"
    check_names(changes, names)
    return components, fields


def check_names(changes: Changes, names: list[str]) -> None:
    if unknown := [name for name in changes if name not in names]:
        raise InputError(
            f"change: the model has no component '{unknown[0]}' for these data. "
            + suggest(unknown[0], names)
        )
