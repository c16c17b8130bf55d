"""Units of spectra."""

from .errors import InputError, suggest

UNITS = {"uK2": 1.0, "mK2": 1e6, "K2": 1e12}


def unit_factor(unit: str) -> float:
    """µK² per `unit`."""
    if unit not in UNITS:
        raise InputError(f"`unit` cannot be '{unit}'. {suggest(unit, UNITS)}")
    return UNITS[unit]
