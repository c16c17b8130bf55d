"""The pattern of a map's noise under its mask, measured from the difference of two splits.

The sky's part of a spectrum scatters with the weights w², and the noise's with w²σ².
"""

from typing import NamedTuple

import numpy as np

from . import harmonics
from .masked_sky import MaskedSky
from .pixels import holding

_FINEST = 128  # nside


class Depth(NamedTuple):
    """u and v of `MaskEffects`, and how the pattern changes the spectrum of w².

    With p = w²σ², scaled to the mean of w², ``changes[0]`` is C_L(p, p) - C_L(w², w²), and
    ``changes[1]`` is C_L(p, w²) - C_L(w², w²).
    """

    u: float = 1.0
    v: float = 1.0
    changes: np.ndarray = np.zeros((2, 0))


def measure_depth(sky: MaskedSky, noise: np.ndarray, width: int) -> Depth:
    """From `noise` at the sky's `sample`, on the scales that couple bins of this `width`.

    A pattern that could be chance is taken as even.
    """
    if not noise.any():
        return Depth()
    even = sky.weights[sky.sample].astype(float) ** 2
    power = even * noise**2
    # Variable sources and glitches are no part of the depth.
    some = power[:: 1 + power.size // 20_000]
    np.minimum(power, 3 * np.quantile(some, 0.999) or np.inf, out=power)
    power *= even.sum() / power.sum()
    fourth = even**2
    u2, v = power @ power / 3 / fourth.sum(), power @ even / fourth.sum()
    chance = np.sqrt(fourth @ fourth) / fourth.sum()
    if abs(u2 - 1) < 10 * chance and abs(v - 1) < 5 * chance:
        return Depth()
    nside = int(np.clip(2 * width, 8, min(_FINEST, max(sky.nside / 2 / sky.stride**0.5, 8))))
    patches, size = holding(sky.sample, sky.nside, nside), 12 * nside**2
    area = sky.stride * 4 * np.pi / sky.weights.size  # of the sky that a sampled pixel stands for
    maps = (np.bincount(patches, x, size) * area * size / (4 * np.pi) for x in (power, even))
    cl = harmonics.cross_spectra(
        [harmonics.by_multipole(harmonics.analyse(m[None], 3 * nside)[0]) for m in maps]
    )
    # A squared Gaussian has two thirds of its mean square in its scatter, which is white.
    cl[:, 0, 0] -= 2 / 3 * area**2 * (power @ power) / (4 * np.pi)
    return Depth(float(np.sqrt(u2)), float(min(v, np.sqrt(u2))), cl[:, 0].T - cl[:, 1, 1])
