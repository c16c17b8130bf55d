"""The known foregrounds: their SEDs, how far those can vary, and their rough angular shapes.

The values span what Planck, ACT and SPT have measured. No level here depends on a flux cut.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..sky import sed
from ..sky.shapes import kinetic_sz_dl, power_law_dl, thermal_sz_dl


@dataclass(frozen=True)
class Emission:
    """A foreground, as the default model expects it.

    Attributes
    ----------
    function
        Its SED, of the frequency and of the parameters in `centre`.
    pivot
        The frequency in GHz at which its level is stated.
    shape
        Its usual D_l.
    centre
        The mean and the width of a prior on each parameter of the SED.
    spread
        How much some of them vary over the sky, or between sources.
    roughness
        The relative error that no such change describes: that of each of its spectra or, if it is
        Galactic, of its SED in each channel.
    tilt
        The error of its slope in l.
    amplitude
        A prior on its level, in units of `shape`, if that is the same in every survey.
    most
        A level above which no survey has it.
    """

    function: Callable[..., np.ndarray]
    pivot: float
    shape: Callable[[np.ndarray], np.ndarray]
    centre: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    spread: Mapping[str, float] = field(default_factory=dict)
    roughness: float = 0.0
    tilt: float = 0.0
    amplitude: tuple[float, float] | None = None
    most: float = np.inf


def _slope(index: float, pivot: float = 3000.0) -> Callable[[np.ndarray], np.ndarray]:
    return partial(power_law_dl, index=index, pivot=pivot)


_DUST = {"beta": (1.55, 0.2), "temperature": (19.6, 3.0)}
_INFRARED = {"beta": (1.6, 0.4), "temperature": (12.0, 3.0)}
_BLACKBODY = sed.modified_blackbody
_RADIO = Emission(sed.power_law, 150, _slope(0), {"beta": (-2.55, 0.25)}, {"beta": 0.25}, 0.03)

_TEMPERATURE = {
    # Its free power also takes up whatever the CIB's shape leaves, so its spread is the CIB's.
    "dust": Emission(_BLACKBODY, 353, _slope(-2.6, 80), _DUST, {"beta": 0.25}, 0.01),
    # It stands for free-free emission and spinning dust too.
    "synchrotron": Emission(
        sed.power_law, 23, _slope(-2.6, 80), {"beta": (-2.8, 0.4)}, {"beta": 0.4}, 0.01, most=3e5
    ),
    "radio": _RADIO,
    "dusty": Emission(_BLACKBODY, 220, _slope(0), _INFRARED, {"beta": 0.25}, 0.05),
    "cib": Emission(_BLACKBODY, 220, _slope(-1.25), _INFRARED, {"beta": 0.25}, 0.1, 0.2, (55, 30)),
    "tsz": Emission(sed.thermal_sz, 143, thermal_sz_dl, tilt=0.3, amplitude=(3.5, 3)),
    # It has the CMB's SED, so only its prior holds it: that spans what SPT and ACT measure.
    "ksz": Emission(sed.cmb, 143, kinetic_sz_dl, tilt=0.3, amplitude=(2, 1.2)),
}
_POLARISATION = {
    "dust": Emission(
        _BLACKBODY, 353, _slope(-2.45, 80), _DUST, {"beta": 0.1, "temperature": 1.5}, 0.001
    ),
    "synchrotron": Emission(
        sed.power_law, 23, _slope(-2.8, 80), {"beta": (-3.1, 0.3)}, {"beta": 0.1}, 0.001, most=100
    ),
    "radio": _RADIO,
}
GALACTIC = ("dust", "synchrotron")


def emissions_in(field: str) -> Mapping[str, Emission]:
    return _TEMPERATURE if field == "T" else _POLARISATION
