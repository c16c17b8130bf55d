"""What is left in WMAP's cleaned maps, after Patanchon et al. (2005), section 4."""

import numpy as np

from ..data import emission
from ..data.bins import dl_factor
from ..data.channel import Channel
from .instruments import WMAP

# The residual's amplitude by band, in Rayleigh-Jeans units: the means of their table 1
_GALAXY = {"Q": 1.0, "V": 0.03, "W": -0.21}
_GALAXY_DL = 11.0  # µK² in Q
_SOURCES_CL = 0.0155  # µK² at 41 GHz


def foregrounds(lmax: int) -> dict[str, np.ndarray]:
    """Each residual's ``dl[l, detector, detector]``, in µK² from l = 0."""
    channels = [Channel(detector.name, detector.frequency) for detector in WMAP]
    ell = np.arange(lmax)[:, None, None]

    def relative(beta: float) -> np.ndarray:
        law = emission.law(channels, lambda nu: emission.power_law(nu, beta))
        return law / law[0]

    galaxy = relative(0) * [_GALAXY[channel.name[0]] for channel in channels]
    return {
        "galaxy": _GALAXY_DL * np.outer(galaxy, galaxy) * np.ones_like(ell),
        "ps": _SOURCES_CL * np.outer(relative(-2), relative(-2)) * dl_factor(ell),
    }
