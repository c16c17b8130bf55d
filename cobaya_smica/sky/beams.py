"""The scale of a beam, in which its errors are measured."""

import numpy as np

_DEEPEST = 16.0  # the (lσ)² beyond which a map holds only noise


def beam_exponent(fwhm: float, ell: np.ndarray) -> np.ndarray:
    """x = l(l + 1)σ², for a Gaussian beam B_l = exp(-x / 2) of this FWHM in arcmin.

    A width that is larger by the fraction δ multiplies B_l by exp(-δ x).
    """
    return np.minimum(ell * (ell + 1.0) * np.radians(fwhm / 60) ** 2 / (8 * np.log(2)), _DEEPEST)


def effective_fwhm(beam: np.ndarray, lmin: int = 2) -> float:
    """In arcmin, that of the Gaussian which best follows ln B_l over its last three quarters."""
    ell = np.arange(max(lmin, len(beam) // 4), len(beam))
    ell = ell[np.isfinite(beam[ell]) & (beam[ell] > 0)]
    if ell.size < 2:
        return 0.0
    slope = np.polyfit(ell * (ell + 1.0), np.log(beam[ell]), 1)[0]
    return round(float(60 * np.degrees(np.sqrt(max(-16 * np.log(2) * slope, 0.0)))), 3)
