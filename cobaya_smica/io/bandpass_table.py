"""Bandpasses from tables, in any unit of frequency and either convention."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from astropy import units

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..data.channel import Channel
from ..sky import sed as emission
from ..sky.bandpass import Bandpass, Convention
from ..sky.units import parse_unit
from .tables import Column, Table, name_key, read_table

# The names of the abscissa, best first, with the units that each is found in.
# Planck LFI's WAVENUMBER is in GHz.
_AXES = {
    r"freq.*|(nu|ν|f)s?([kmgt]?hz)?|[mgt]?hz": ("GHz", "Hz", "MHz", "THz"),
    r"wavenum.*|wn|cm1": ("1/cm", "GHz"),
    r"wavelength.*|lambda": ("mm", "um"),
}
_TRANSMISSION = re.compile(r"trans|resp|bandpass|passband|weight|throughput|^(tau|t|bp)$")
_CONVENTIONS: dict[Convention, str] = {
    "rayleigh_jeans": r"rayleigh|(?<![a-z])k?rj(?![a-z])|(antenna|brightness).temp",
    "intensity": r"intensity|radiance|(?<![a-z])i_(nu|ν)|jy/sr",
}
_CLAIM = r"(?:resp|trans|convention|bandpass|passband|\bper\b).*"
_HEDGE = re.compile(r"\bnot\b|convert|multipl|divid", re.I)
_RADIOMETERS = re.compile(r"(?<![a-z])(lfi|wmap|litebird)(?![a-z])|bandpass_0[347][04]\b", re.I)


def _axis_units(label: str) -> tuple[str, ...]:
    return next((u for names, u in _AXES.items() if re.fullmatch(names, name_key(label))), ())


def _is_key(label: str) -> bool:
    # In a line of its own, "GHz" is a unit or part of a title.
    return bool(_axis_units(label)) and not re.fullmatch(r"[mgt]?hz|cm1", name_key(label))


def _transmission(table: Table, axis: Column) -> Column:
    columns = [
        c for c in table.columns if c is not axis and not c.is_error and not _axis_units(c.label)
    ]
    named = [c for c in columns if _TRANSMISSION.search(c.key)]
    columns = [c for c in columns if c.is_numeric or not c.label]
    if len(named or columns) == 1:
        return (named or columns)[0]
    if columns and not any(c.label for c in columns):
        # Any other column must be another abscissa, or small enough to be the errors.
        columns = [c for c in columns if not _is_abscissa(c.values, axis.values)]
        peaks = [np.abs(c.values).max() for c in columns]
        if peaks and all(peak < 0.2 * peaks[0] for peak in peaks[1:]):
            return columns[0]
    raise table.unclear("the transmission")


def _is_abscissa(values: np.ndarray, axis: np.ndarray) -> bool:
    values, axis = values[axis > 0], axis[axis > 0]
    return axis.size > 1 and any(
        np.ptp(x) < 1e-3 * x.mean() for x in (values / axis, values * axis)
    )


def _response(
    table: Table, column: Column, name: str, given: Convention | None
) -> Convention | None:
    """The convention that the user or the header states, if either does."""
    label = f"{column.label} {column.unit}"
    stated = [r for r, words in _CONVENTIONS.items() if re.search(words, label, re.I)]
    lines = table.notes.splitlines()
    claims = [
        (response, line)
        for response, words in _CONVENTIONS.items()
        for line in lines
        if re.search(f"{_CLAIM}(?:{words})|(?:{words}){_CLAIM}|(?:{words}).*{_CLAIM}", line, re.I)
    ]
    hedged = not stated and any(_HEDGE.search(line) for _, line in claims)
    stated = stated or sorted({response for response, _ in claims})
    if len(stated) == 1 and not hedged:
        if given not in (None, stated[0]):
            raise InputError(
                f"its header says that the response is per {stated[0]}, which contradicts "
                f"`response: {given}`. Remove the key, or mend the header."
            )
        return stated[0]
    instrument = _RADIOMETERS.search(f"{name} {table.extension} {table.notes}")
    if given is None and (stated or instrument):
        cause = (
            f"it names {instrument[0]}, whose bands are published per Rayleigh-Jeans temperature "
            "but are also passed on per intensity"
            if instrument
            else "its header leaves its convention unclear"
        )
        raise InputError(
            f"{cause}. Give the bandpass as {{file: ..., response: rayleigh_jeans}}, or with "
            "`response: intensity`."
        )
    return given


def read_stated_bandpass(
    path: PathLike,
    frequency: float | None = None,
    *,
    column: str | int | None = None,
    extension: str | int | None = None,
    unit: str | None = None,
    response: Convention | None = None,
) -> tuple[Bandpass, bool]:
    """The result of `read_bandpass`, and whether its convention was stated."""
    with blame(path):
        table = read_table(path, is_key=_is_key, extension=extension)
        named = (c for names in _AXES for c in table.columns if re.fullmatch(names, c.key))
        axis = next(named, None) or next((c for c in table.columns if c.is_numeric), None)
        if axis is None or len(table.columns) < 2:
            raise InputError(
                "it has one column of numbers at most. Give frequency and transmission."
            )
        chosen = _transmission(table, axis) if column is None else table.chosen(column)
        response = _response(table, chosen, Path(path).name, response)
        values = chosen.values
        if chosen.unit.lower() == "db" or chosen.label.lower().endswith("_db"):
            values = 10 ** (values / 10)

        def band(unit: str) -> Bandpass:
            used = axis.values != 0  # a wavelength of 0 has no frequency
            frequencies = axis.values[used] * parse_unit(unit)
            return Bandpass(frequencies, values[used], response or "intensity")

        if unit is not None and not _is_spectral(unit):
            raise InputError(f"`unit` cannot be '{unit}'. Give one such as GHz, Hz or 1/cm.")
        stated = [u for u in (unit, axis.unit, axis.label.split("_")[-1]) if u and _is_spectral(u)]
        # These units are at least 30 times apart, so the channel's frequency tells which it is.
        usual = _axis_units(axis.label) or ("GHz", "Hz", "MHz", "THz", "1/cm")
        for candidate in stated[:1] or usual:
            result = band(candidate)
            centre = result.weights @ result.frequency
            if 0.7 < centre / frequency < 1.4 if frequency else 0.01 <= centre <= 10_000:
                return result, response is not None
        first = band((stated or usual)[0])
        raise InputError(
            f"its band is centred on {first.weights @ first.frequency:.4g} GHz, far from "
            + (f"the channel's {frequency:g} GHz" if frequency else "any channel")
            + ". Check the file, or give the `unit` of its frequencies."
        )


def _is_spectral(text: str) -> bool:
    unit = parse_unit(text)
    return unit is not None and any(map(unit.is_equivalent, (units.Hz, units.m, units.m**-1)))


def read_bandpass(
    path: PathLike,
    frequency: float | None = None,
    *,
    column: str | int | None = None,
    extension: str | int | None = None,
    unit: str | None = None,
    response: Convention | None = None,
) -> Bandpass:
    """Read a table of frequency, wavenumber or wavelength, and transmission.

    Parameters
    ----------
    path
        A text or FITS table.
    frequency
        The channel's, in GHz. It tells the unit of a table that states none.
    column, extension
        The name or number of the transmission's column, and of a FITS extension.
    unit
        That of the frequencies, in place of the header's.
    response
        "intensity" or "rayleigh_jeans". By default it is the header's, or else "intensity".

    Returns
    -------
    Bandpass
        The band, per unit intensity.
    """
    return read_stated_bandpass(
        path, frequency, column=column, extension=extension, unit=unit, response=response
    )[0]


def response_matters(band: Bandpass) -> float:
    """The larger relative change of dust and synchrotron, between the two conventions."""
    # Divided by ν², a floor of noise far below the band would outweigh it.
    inside = band.transmission * (band.transmission > 0.01 * band.transmission.max())
    bands = [Bandpass(band.frequency, inside, response) for response in _CONVENTIONS]
    dust = partial(emission.modified_blackbody, beta=1.6, temperature=19.4)
    channels = [Channel("band", b.weights @ b.frequency, bandpass=b) for b in bands]
    seds = (emission.law(channels, sed) for sed in (dust, partial(emission.power_law, beta=-3)))
    return max(abs(sed[1] / sed[0] - 1) for sed in seds)
