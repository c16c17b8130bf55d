"""The foregrounds of a Planck-like temperature sky, after Umiltà et al. (2019), section 4.1."""

from collections.abc import Sequence

import numpy as np

from ..data import emission
from ..data.bins import dl_factor, power_law

FREQUENCIES = (100, 143, 217, 353, 545, 857)
# MJy/sr per K_CMB, integrated over Planck's bandpasses
_UNIT = np.array([244.1, 371.74, 483.69, 287.45, 58.04, 2.27])
# C_3000 in Jy²/sr (their table 1)
_RADIO = np.array([8.48, 6.05, 3.12, 3.28, 2.86, 4.28])
_INFRARED = np.array([0.150, 1.20, 16.0, 225, 1454, 5628])
_CIB = np.array([0.136, 3.43, 14.4, 209, 1550, 5397])
# The clustered CIB's correlation between frequencies (their table 2)
_COHERENCE = np.array(
    [
        [1, 0.99, 0.78, 0.54, 0.51, 0.45],
        [0.99, 1, 0.78, 0.54, 0.51, 0.45],
        [0.78, 0.78, 1, 0.91, 0.90, 0.85],
        [0.54, 0.54, 0.91, 1, 0.983, 0.911],
        [0.51, 0.51, 0.90, 0.983, 1, 0.949],
        [0.45, 0.45, 0.85, 0.911, 0.949, 1],
    ]
)
_DUST_D200 = 80.0  # µK² at 217 GHz, on half the sky


def foregrounds(
    frequencies: Sequence[int], lmax: int, *, decorrelated: bool = True
) -> dict[str, np.ndarray]:
    """Each foreground's ``dl[l, channel, channel]``, in µK² from l = 0."""
    keep = [FREQUENCIES.index(frequency) for frequency in frequencies]
    ell = np.arange(lmax)

    def coherent(power: np.ndarray) -> np.ndarray:
        amplitude = (np.sqrt(power * dl_factor(np.array(3000))) / _UNIT)[keep]
        return np.outer(amplitude, amplitude)

    def shape(index: float, pivot: float = 3000.0) -> np.ndarray:
        return power_law(ell, index, pivot)[:, None, None]

    nominal = np.array(FREQUENCIES)
    dust = emission.modified_blackbody(nominal, 1.6, 19.4) / emission.cmb(nominal)
    dust = (dust / dust[FREQUENCIES.index(217)])[keep]
    coherence = _COHERENCE[np.ix_(keep, keep)] if decorrelated else 1.0
    return {
        "dust": _DUST_D200 * np.outer(dust, dust) * shape(-2.6, 200),
        "cib": coherence * coherent(_CIB) * shape(-1.3),
        "radio": coherent(_RADIO) * shape(0),
        "infrared": coherent(_INFRARED) * shape(0),
    }
