"""Which responses a model has, from its widths and its own list."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._util.errors import InputError
from ...data.channel import parse_fields
from ...data.spectra import Spectra
from ..model import Model
from ..response import Response
from .band_shifts import BandShifts
from .beams import Beams
from .leakage import Leakage
from .rotations import Angles, Birefringence

KINDS: dict[str, Any] = {
    "beams": Beams,
    "leakage": Leakage,
    "angles": Angles,
    "birefringence": Birefringence,
    "band_shifts": BandShifts,
}
"""By the key of `Model` that gives the width of its priors."""

AUTO = "auto"
NARROWEST: dict[str, Any] = {"beams": 0.001, "leakage": (5e-5, 2e-4)}
"""The widths that the data may raise, up to `WIDEST`. They suit a well known instrument."""
WIDEST = 0.01
_DEFAULTS = {"beams": AUTO, "leakage": AUTO, "angles": 1.0}
_NEEDS = {Leakage: ("TE", "TB"), Angles: ("EB",), Birefringence: ("EB",)}


def is_possible(kind: type, fields: Sequence[str]) -> bool:
    """Whether data of these fields can show a kind of response."""
    return any(set(pair) <= set(fields) for pair in _NEEDS.get(kind, ("",)))


def _is_width(key: str, width: Any) -> bool:
    if isinstance(width, str):
        return width == AUTO and key in NARROWEST
    return np.ndim(width) <= (key == "leakage") and bool(np.all(np.greater_equal(width, 0)))


def with_widths(model: Model, spectra: Spectra) -> Model:
    """The model with a width for each kind of response.

    The default and the presets fit those that would otherwise bias them. A team's covariance is
    taken to hold its beams' errors, and its spectra to be corrected for leakage.
    """
    widths: dict[str, Any] = {}
    for key, kind in KINDS.items():
        listed = any(type(response) is kind for response in model.responses)
        if (width := getattr(model, key)) is None:
            wanted = (model.is_default or bool(model.preset)) and not listed
            wanted &= kind is Angles or spectra.covariance is None
            wanted &= any(
                is_possible(kind, [f for f in spectra.fields if f in channel.fields])
                for channel in spectra.channels
            )
            width = _DEFAULTS.get(key, 0.0) if wanted else 0.0
        elif not _is_width(key, width):
            raise InputError(f"`{key}` is a prior's width, and cannot be {width}. Give 0 for none.")
        widths[key] = width
    return replace(model, **widths)


def responses_of(model: Model) -> list[Response]:
    """From the sky to the maps, but for the gains. A width that the data have yet to choose stands
    in the middle of its range.
    """
    own = []
    for key, kind in KINDS.items():
        if (width := getattr(model, key)) == AUTO:
            width = np.sqrt(np.multiply(NARROWEST[key], WIDEST)).tolist()
        if np.any(width):
            own.append(kind(width=width))
    return sorted([*own, *model.responses], key=lambda response: response.stage)


def for_fields(model: Model, fields: Sequence[str]) -> Model:
    """The model without the built-in responses that data of these fields cannot show."""
    fields = parse_fields(fields)
    widths: dict[str, Any] = {k: 0.0 for k, kind in KINDS.items() if not is_possible(kind, fields)}
    kept = [
        response
        for response in model.responses
        if is_possible(type(response), fields)
        and (not isinstance(response, Beams | Leakage) or set(response.fields) & set(fields))
    ]
    return replace(model, responses=tuple(kept), **widths)
