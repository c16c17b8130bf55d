"""`Spectra` as a header, arrays and windows, which our files store each in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..data.bins import Bins
from ..data.channel import Channel
from ..data.filter_effects import FilterEffects
from ..data.given_covariance import GivenCovariance
from ..data.mask_effects import MaskEffects
from ..data.spectra import Spectra
from ..sky.bandpass import Bandpass

_SCALARS = ("splits", "averaged_te", "aberration", "super_sample")
_ARRAYS = ("dl", "present", "noise", "fsky_factor", "delensed")


def take_apart(spectra: Spectra) -> tuple[dict[str, Any], dict[str, np.ndarray], list[csr_array]]:
    """A header for JSON, the arrays by name, and the distinct windows."""
    windows = {id(window): window for window in spectra.windows}
    numbers = {key: number for number, key in enumerate(windows)}
    header = {
        "channels": [asdict(channel) for channel in spectra.channels],
        "fields": spectra.fields,
        "warnings": spectra.warnings,
        "shared_sky": [(*pair, fsky) for pair, fsky in spectra.shared_sky.items()],
        "window_of": [numbers[id(window)] for window in spectra.windows],
        **{name: getattr(spectra, name) for name in _SCALARS},
    }
    arrays = {name: getattr(spectra, name) for name in _ARRAYS} | vars(spectra.bins)
    groups = {"masks": spectra.masks, "given": spectra.covariance and spectra.covariance.compact()}
    for prefix, group in (groups | {"filters": spectra.filters}).items():
        arrays |= {f"{prefix}_{name}": a for name, a in vars(group).items()} if group else {}
    return header, {name: a for name, a in arrays.items() if a is not None}, list(windows.values())


def put_together(
    header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], windows: Sequence[csr_array]
) -> Spectra:
    """The inverse of `take_apart`. What an older file lacks has its default."""
    channels = [
        Channel(**(c | {"bandpass": c["bandpass"] and Bandpass(**c["bandpass"])}))
        for c in header["channels"]
    ]
    options: dict[str, Any] = {name: header[name] for name in _SCALARS if name in header}
    options |= {name: arrays[name] for name in _ARRAYS if name in arrays}
    options["present"] = arrays["present"].astype(bool)
    return Spectra(
        tuple(channels),
        group_of(Bins, arrays, ""),
        **options,
        windows=tuple(windows[i] for i in header.get("window_of", range(len(windows)))),
        fields=tuple(header["fields"]),
        covariance=group_of(GivenCovariance, arrays, "given_"),
        shared_sky={(a, b): fsky for a, b, fsky in header.get("shared_sky", ())},
        masks=group_of(MaskEffects, arrays, "masks_"),
        filters=group_of(FilterEffects, arrays, "filters_"),
        warnings=tuple(header.get("warnings", ())),
    )


def group_of(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str) -> Any:
    """The dataclass whose fields are the arrays of that prefix, or None if there are none."""
    held = {f.name: arrays[prefix + f.name] for f in fields(kind) if prefix + f.name in arrays}
    return kind(**held) if held else None
