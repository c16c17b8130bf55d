"""The model for a set of channels when none is given, and the defaults of any model."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.yaml_file import validate
from ..covariance.noise import require_noise
from ..data.channel import Channel, nearest_to_143
from ..data.matrices import Form, field_suffix
from ..data.spectra import Spectra
from .component import Component
from .components.cmb import CMB
from .components.correlation import Correlation
from .components.foreground import Foreground
from .components.moments import Moments
from .components.noise import Noise
from .emissions import GALACTIC
from .model import Model
from .parametric import check_names, parametric_components
from .responses.choice import with_widths

_GAIN_PRIOR = 0.02
_EFFICIENCY_PRIOR = 0.05
_SMALL_SCALES = 1000  # the multipole below which SZ effects and polarised sources are negligible


def bands(channels: Sequence[Channel]) -> int:
    """The number of distinct frequencies, counting detectors within 5% as one."""
    firsts: list[float] = []
    for frequency in sorted(channel.frequency for channel in channels):
        if not firsts or np.log(frequency / firsts[-1]) > 0.05:
            firsts.append(frequency)
    return len(firsts)


def most_dimensions(spectra: Spectra, *, noise: bool) -> int:
    """How many free SEDs one field's channels can hold beside the CMB, and any free `noise`."""
    dimension = int(np.searchsorted([3, 5, 8], bands(spectra.channels))) + 1
    # The bin with the fewest spectra must still have one for each power.
    present = spectra.present[spectra.present.any(axis=(1, 2))]
    spare = np.triu(present).sum(axis=(1, 2)) - 1
    spare -= present.any(axis=1).sum(axis=1) if noise else 0
    while dimension > 1 and dimension * (dimension + 1) // 2 > spare.min(initial=99):
        dimension -= 1
    return dimension


def _galaxy(spectra: Spectra, field: str) -> tuple[str, ...]:
    """Above 100 GHz, synchrotron matters only beside the CMB's faint polarisation."""
    lowest = min(c.frequency for c in spectra.channels if field in c.fields)
    return GALACTIC if field != "T" or lowest < 100 else ("dust",)


def _field_components(spectra: Spectra, field: str, *, blind: bool) -> list[Component]:
    """The default's or the blind model's, in one field."""
    components: list[Component] = [CMB()]
    if not blind or field == "B":
        components.append(Moments(emissions=_galaxy(spectra, field)))
    if blind:
        components.append(
            Foreground("unknown" if field == "B" else "foreground", guided=field != "B")
        )
    small_scales = spectra.bins.lmax[-1] > _SMALL_SCALES
    if field != "T":
        return [*components, Moments("ps", emissions=("radio",))] if small_scales else components
    if max(channel.frequency for channel in spectra.channels) < 120:
        return [*components, Moments("ps", emissions=("radio",))]
    components += [Moments("ps", emissions=("radio", "dusty")), Moments("cib", emissions=("cib",))]
    if small_scales:
        components += [Moments(name, emissions=(name,)) for name in ("tsz", "ksz")]
        components.append(Moments("tsz_cib", emissions=("tsz",), times=("cib",)))
    return components


def default_components(
    spectra: Spectra, model: Model, *, noise: bool
) -> tuple[list[Component], dict[str, str]]:
    """Those of the default or of the blind model, and the field of each that has one."""
    components: list[Any] = []
    fields, blind = {}, model.preset == "blind"
    for field in spectra.fields:
        channels = [channel for channel in spectra.channels if field in channel.fields]
        if bands(channels) < 2 or (noise and len(channels) < 3):
            raise InputError(
                "foregrounds cannot be separated with so few channels. Add some or, to leave the "
                "foregrounds to the likelihood's nuisance terms, give `model: {components: [cmb]}`."
            )
        for component in _field_components(spectra, field, blind=blind):
            component.name += field_suffix(field, spectra.fields)
            components.append(component)
            fields[component.name] = field
    if model.correlated and not blind and {"T", "E"} <= set(spectra.fields):
        first, second = (_galaxy(spectra, field) for field in "TE")
        components.append(Moments("foreground_TE", emissions=first, times=second, te=True))
    check_names(model.change, [component.name for component in components])
    kept = []
    for component in components:
        if (change := model.change.get(component.name, {})) is not None:
            with blame(f"change: {component.name}"):
                changed = change and validate(type(component), asdict(component) | dict(change))
            kept.append(changed or component)
    return kept, fields


def complete(model: Model | None, spectra: Spectra) -> Model:
    """Fill in whatever the model leaves to the defaults, except the criterion."""
    require_noise(spectra)
    model, fields = model or Model(), spectra.fields
    has_noise = any(component.instrumental for component in model.components)
    form = model.form or _usual_form(spectra, has_noise)
    calibrated = spectra.covariance and spectra.covariance.calibration is not None
    gains = (model.is_default or bool(model.preset)) and not calibrated
    gains = gains or bool(model.calibration_lmax)
    calibration = _GAIN_PRIOR * gains if model.calibration is None else model.calibration
    efficiency = model.calibration if model.efficiency is None else model.efficiency
    efficiency = _EFFICIENCY_PRIOR * (gains and "E" in fields) if efficiency is None else efficiency
    model = _written_out(with_widths(model, spectra), spectra, noise=form == "coadded")
    components, places = _in_fields(model, spectra)
    if form in ("coadded", "full") and not has_noise:
        components.append(Noise(correlated=tuple(model.correlated_noise)))
    elif model.correlated_noise and has_noise:
        raise InputError("give `correlated_noise` as the `noise` component's `correlated`.")
    return replace(
        model,
        components=tuple(components),
        fields=places if len(fields) > 1 else {},
        calibration=calibration if "T" in fields else 0.0,
        efficiency=None if fields == ("T",) else efficiency,
        correlated_noise=(),
        reference=model.reference or nearest_to_143(spectra.channels).name,
        form=form,
    )


def _usual_form(spectra: Spectra, has_noise: bool) -> Form:
    if has_noise:
        return "coadded"
    if spectra.debiased:
        return "debiased"
    return "split" if spectra.split_counts.min() > 1 else "coadded"


def _written_out(model: Model, spectra: Spectra, *, noise: bool) -> Model:
    """The model, with the components of the default or of its preset."""
    if model.complete_errors and model.components:  # it has been written out
        return model
    if model.components and not model.preset:
        if model.change:
            raise InputError("`change` applies to the default or a `preset`. Remove `components`.")
        return model
    if model.preset == "parametric":
        components, fields = parametric_components(spectra, model.change)
    else:
        components, fields = default_components(spectra, model, noise=noise)
    return replace(
        model,
        components=(*components, *model.components),
        fields={**fields, **model.fields},
        change={},
        correlated=model.correlated and model.preset == "blind",
        complete_errors=True,
    )


def spans_fields(component: Component) -> bool:
    """Whether a component stands once in a model, and is not repeated in each field."""
    return component.instrumental or component.joins_fields or bool(component.partners)


def _in_fields(model: Model, spectra: Spectra) -> tuple[list[Component], dict[str, str]]:
    """The components, repeated in each field unless they have their own, and the field of each."""
    fields, components, places = spectra.fields, [], {}
    for name, field in model.fields.items():
        if field not in fields:
            raise InputError(f"component {name}: the data have no `field` {field}. Change it.")
    for field in fields:
        for component in model.components:
            if not spans_fields(component) and model.fields.get(component.name, field) == field:
                own = copy(component)
                own.name += "" if own.name in model.fields else field_suffix(field, fields)
                components.append(own)
                places[own.name] = field
    components += filter(spans_fields, model.components)
    with_cmb = {places[c.name] for c in components if isinstance(c, CMB)}
    if {"T", "E"} <= with_cmb and not any(
        isinstance(c, Correlation) and c.is_cmb for c in components
    ):
        components.append(Correlation())
    return components, places
