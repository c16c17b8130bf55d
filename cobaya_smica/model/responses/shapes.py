"""What the built-in responses share: their priors, and their shapes in l."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..._util.errors import InputError
from ...data.layout import channel_index
from ...sky.beams import beam_exponent
from ...sky.fiducial import fiducial
from ...sky.shapes import dl_factor
from ..component import Parameter
from ..observation import Observation

_cmb = lru_cache(8)(fiducial)  # each channel asks for it


def parameter(name: str, width: float, scale: float, mean: float = 0.0) -> Parameter:
    """One with a Gaussian prior of this `width`. It is free if that is infinite, and held if 0."""
    if not width >= 0:
        raise InputError("the width of a prior cannot be negative. Give 0 to leave the effect out.")
    prior = (mean, width) if 0 < width < np.inf else None
    return Parameter(name, mean, fixed=not width, prior=prior, scale=scale)


def channel_rows(
    data: Observation, fields: str, names: Sequence[str] = ()
) -> dict[str, dict[str, int]]:
    """By the name of some or all channels, the row of each of these fields that it has."""
    spectra = data.spectra
    chosen = [channel_index(spectra.channels, name) for name in names]
    rows = {
        channel.name: {
            field: spectra.rows_of(field).start + index
            for field in spectra.fields
            if field in fields and field in channel.fields
        }
        for index, channel in enumerate(spectra.channels)
        if index in chosen or not chosen
    }
    if not any(rows.values()):
        raise InputError(f"the data have none of the `fields` {fields}. Change them, or remove it.")
    return {name: own for name, own in rows.items() if own}


def span(data: Observation, rows: dict[str, int]) -> tuple[float, float]:
    """The centres of the first and of the last bin in which any of these rows takes part."""
    used = data.spectra.present[:, list(rows.values())].any(axis=(1, 2))
    ell = data.spectra.bins.ell[used if used.any() else slice(1)]
    return float(ell.min()), float(ell.max())


def in_bins(data: Observation, shapes: np.ndarray, field: str) -> np.ndarray:
    """``[bin, shape]``: the means of ``shapes[l, shape]``, weighted by the CMB of a field."""
    cmb = _cmb(field * 2, data.ell.size)[:, None]
    binned = data.binned(np.hstack([cmb, cmb * shapes]))
    return binned[:, 1:] / binned[:, :1]


def exponent(data: Observation, row: int) -> np.ndarray:
    """``[l]``: (lσ)² for the beam of a row's channel."""
    channel = data.spectra.channels[row % len(data.spectra.channels)]
    fwhm = _fwhm_from_noise(data, row) if channel.fwhm is None else channel.fwhm
    return beam_exponent(fwhm, data.ell)


def _fwhm_from_noise(data: Observation, row: int) -> float:
    """Once its beam is removed, a map's white noise grows as exp(l²σ²)."""
    count = len(data.spectra.channels)
    own = np.flatnonzero(data.channel % count == row % count)
    row = own[data.active[:, own].sum(axis=0).argmax()]
    ell, noise = data.spectra.bins.ell, data.rough_noise[:, row]
    used = data.active[:, row] & (noise > 0)
    used &= ell > ell[used].max(initial=0) / 2
    if used.sum() < 2:
        return 0.0
    slope = np.polyfit(ell[used] ** 2, np.log(noise[used] / dl_factor(ell[used])), 1)[0]
    return float(60 * np.degrees(np.sqrt(8 * np.log(2) * max(slope, 0.0))))


def about(width: float, unit: str = "%") -> str:
    """A prior's width, for a description."""
    if width == np.inf:
        return "free"
    return f"within {100 * width:.3g}%" if unit == "%" else f"within {width:.3g}{unit}"
