"""The pattern of a map's noise under its mask: from its hits, or from the difference of two splits.

The sky's part of a spectrum scatters with the weights w², and the noise's with p = w²σ², where σ²
is the local noise power.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import harmonics
from .healpix import Healpix
from .masked_sky import MaskedSky

_FINEST = 128  # nside


class Depth(NamedTuple):
    """u and v of `MaskEffects`, and how the pattern changes the spectrum of w².

    With p scaled to the mean of w², ``changes[0]`` is C_L(p, p) - C_L(w², w²), and ``changes[1]``
    is C_L(p, w²) - C_L(w², w²). `pattern` has the coefficients of p.
    """

    u: float = 1.0
    v: float = 1.0
    changes: np.ndarray = np.zeros((2, 0))
    pattern: np.ndarray | None = None


def known_depth(sky: MaskedSky, variances: Sequence[np.ndarray]) -> Depth:
    """From each split's σ², up to a common factor, at the sky's `sample`.

    The noise of a cross-spectrum scatters with the product of two splits' patterns.
    """
    area, even = _sampled(sky)
    powers = np.array(variances) * even
    powers *= (even @ area) / (powers.mean(axis=0) @ area)
    count = len(powers)
    pairs = 1 - np.eye(count) if count > 1 else np.ones((1, 1))
    pairs /= (means := powers @ area / (even @ area)) @ pairs @ means
    fourth = even**2 @ area
    u2, v = np.sum(pairs * (powers * area @ powers.T)), powers.mean(axis=0) * even @ area
    if max(abs(u2 / fourth - 1), abs(v / fourth - 1)) < 1e-3:
        return Depth()
    alm, cl = _spectra(sky, [*powers, even], area, _FINEST)
    terms = np.array([np.tensordot(cl[:, :-1, :-1], pairs, 2), cl[:, :-1, -1].mean(axis=1)])
    return _depth(u2 / fourth, v / fourth, terms - cl[:, -1, -1], alm[:-1].mean(axis=0))


def measure_depth(sky: MaskedSky, noise: np.ndarray, width: int) -> Depth:
    """From `noise` at the sky's `sample`, on the scales that couple bins of this `width`.

    A pattern that could be chance is taken as even.
    """
    if not noise.any():
        return Depth()
    area, even = _sampled(sky)
    power = even * noise**2 * area
    # Variable sources and glitches are no part of the depth.
    some = power[:: 1 + power.size // 20_000]
    np.minimum(power, 3 * np.quantile(some, 0.999) or np.inf, out=power)
    power *= (even @ area) / (power @ area)
    fourth = even**2 * area
    u2, v = power**2 @ area / 3 / fourth.sum(), power * even @ area / fourth.sum()
    chance = np.sqrt(fourth @ fourth) / fourth.sum()
    if abs(u2 - 1) < 10 * chance and abs(v - 1) < 5 * chance:
        return Depth()
    alm, cl = _spectra(sky, [power, even], area, 2 * width)
    # A squared Gaussian has two thirds of its mean square in its scatter, which is white.
    cl[:, 0, 0] -= 2 / 3 * np.sum((area * power) ** 2) / (4 * np.pi)
    return _depth(u2, v, cl[:, 0].T - cl[:, 1, 1], alm[0])


def _depth(u2: float, v: float, changes: np.ndarray, pattern: np.ndarray) -> Depth:
    return Depth(float(np.sqrt(u2)), float(min(v, np.sqrt(u2))), changes, pattern)


def _sampled(sky: MaskedSky) -> tuple[np.ndarray, np.ndarray]:
    """The area that each pixel of the `sample` stands for, and its w²."""
    even = sky.weights[sky.sample].astype(float) ** 2
    return sky.stride * sky.grid.areas(sky.sample) * np.ones(even.size), even


def _spectra(
    sky: MaskedSky, maps: list[np.ndarray], area: np.ndarray, nside: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of sampled maps and ``cl[L, map, map]``, at an `nside` or a lower one."""
    most = min(_FINEST, max(sky.grid.lmax / 6 / sky.stride**0.5, 8))
    coarse = Healpix(int(np.clip(nside, 8, most)))
    patches = coarse.holding(sky.grid.places(sky.sample))
    means = (np.bincount(patches, x * area, coarse.size) / coarse.areas(patches) for x in maps)
    alm = np.array([coarse.analyse(m[None], coarse.lmax)[0] for m in means])
    return alm, harmonics.cross_spectra(list(map(harmonics.by_multipole, alm)))
