"""Instruments: channels with beams and white noise."""

from dataclasses import dataclass

import numpy as np

from ..data.beams import gaussian_beam
from ..data.bins import dl_factor


@dataclass(frozen=True)
class Detector:
    """Frequency in GHz, beam FWHM in arcmin, and the noise of the full survey in µK arcmin."""

    name: str
    frequency: float
    fwhm: float
    noise: float

    def noise_dl(self, lmax: int) -> np.ndarray:
        """The noise of its map, with the beam removed, from l = 0."""
        white = np.radians(self.noise / 60) ** 2 * dl_factor(np.arange(lmax))
        return white / gaussian_beam(self.fwhm, lmax) ** 2


PLANCK_HFI = (
    Detector("100", 100, 9.66, 77.4),
    Detector("143", 143, 7.22, 33.0),
    Detector("217", 217, 4.90, 46.8),
    Detector("353", 353, 4.92, 153.6),
    Detector("545", 545, 4.67, 819.0),
    Detector("857", 857, 4.22, 30089.0),
)

# The first year's noise per observation in µK, by band: frequency, FWHM, and a typical number of
# observations in a pixel of 6.87 arcmin.
_WMAP = {
    "Q": (40.7, 29.0, 400, (2267, 2156)),
    "V": (60.8, 20.0, 500, (3288, 2937)),
    "W": (93.5, 13.0, 700, (5852, 6533, 6880, 6725)),
}
WMAP = tuple(
    Detector(f"{band}{number}", frequency, fwhm, 6.87 * noise / hits**0.5)
    for band, (frequency, fwhm, hits, levels) in _WMAP.items()
    for number, noise in enumerate(levels, 1)
)
