"""Units of spectra and of maps."""

import re

from . import emission
from .channel import Channel
from .errors import InputError, suggest

UNITS = {"uK2": 1.0, "mK2": 1e6, "K2": 1e12}


def unit_factor(unit: str) -> float:
    """µK² per `unit`."""
    if unit not in UNITS:
        raise InputError(f"`unit` cannot be '{unit}'. {suggest(unit, UNITS)}")
    return UNITS[unit]


_KELVIN = re.compile(r"(|n|u|micro|m|milli)k(?:elvin)?(|cmb|thermo|thermodynamic|rj|antenna|ant)")
_MICROKELVIN = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "micro": 1.0, "n": 1e-3}
_JANSKY = {"jysr": 1.0, "kjysr": 1e3, "mjysr": 1e6}


def _spelling(unit: str) -> str:
    plain = re.sub(r"µ|μ|\\?mu(?=[\W_]*k)", "u", unit.lower())
    return re.sub(r"\\mathrm|\\rm|[^a-z0-9]|\bper\b|-1", "", plain).removesuffix("1")


def depends_on_band(unit: str) -> bool:
    """Whether a map's unit is one of intensity, or of Rayleigh-Jeans temperature."""
    return _spelling(unit).endswith(("jysr", "rj", "antenna", "ant"))


def map_unit_factor(unit: str | None, channel: Channel, conversion: float | None = None) -> float:
    """Thermodynamic µK per `unit`. `conversion` is the channel's MJy/sr per K_CMB, if known."""
    word = _spelling(unit or "")
    if word in _JANSKY:
        return _JANSKY[word] / (conversion or emission.intensity_per_kelvin(channel))
    if not (match := _KELVIN.fullmatch(word)):
        fault = f"its unit '{unit}' is unknown" if word else "its header states no unit"
        raise InputError(
            f"{fault}. Give the channel a `unit`, such as K_CMB, mK, uK, uK_RJ or MJy/sr."
        )
    factor = _MICROKELVIN[match[1]]
    if depends_on_band(word):
        factor *= emission.law([channel], emission.rayleigh_jeans)[0]
    return factor
