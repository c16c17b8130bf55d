"""Transforms of maps under one mask."""

from functools import cached_property

import numpy as np

from ..data.errors import InputError
from . import harmonics
from .coupling import purity
from .pixels import directions, in_chunks, nside_of, rings

_SAMPLE = 100_000


class MissingPixels(Exception):
    """A map lacks pixels that the mask keeps."""


def spread(sample: np.ndarray) -> float:
    """A standard deviation about zero that outliers do not move."""
    return float(1.48 * np.median(np.abs(sample[:: 1 + sample.size // 5000])))


class MaskedSky:
    """A mask's weights, with what the transforms of every map under it share."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.nside = weights, nside_of(weights.size)
        peaks = np.maximum.reduceat(weights, rings(self.nside)["ringstart"].astype(int))
        self.kept = peaks > 0
        if not self.kept.any():
            raise InputError("the mask keeps no pixel. It must be 1 where the sky is used.")
        self._peak = peaks.max()

    def coefficients(self, lmax: int) -> np.ndarray:
        return harmonics.analyse(self.weights[None], lmax, kept=self.kept)[0]

    @cached_property
    def _directions(self) -> np.ndarray:
        return directions(self.nside)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An even sample of kept pixels, a monopole and a dipole there, and their estimator."""
        size = self.weights.size
        stride = (int(np.count_nonzero(self.weights[::101])) * 101 // _SAMPLE) | 1
        pixels = np.arange(0, size, stride)
        pixels = pixels[self.weights[pixels] > 0]
        basis = np.vstack([np.ones(pixels.size), self._directions[:, pixels]])
        weighted = basis * self.weights[pixels]
        return pixels, basis, np.linalg.pinv(weighted @ basis.T, rcond=1e-9) @ weighted

    def dipole(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A map's monopole and dipole on the kept sky, and a sample of what they leave."""
        pixels, basis, estimator = self._sample
        if np.isnan(sample := values[pixels]).any():
            raise MissingPixels
        dipole = estimator @ sample
        return dipole, sample - dipole @ basis

    def unevenness(self, noise: np.ndarray) -> float:
        """How much uneven depth raises the scatter of a noise spectrum, from such a sample."""
        weights = self.weights[self._sample[0]] ** 2
        # Variable sources and glitches are no part of the depth.
        power = weights * np.minimum(noise**2, (8 * spread(noise)) ** 2)
        if not power.any():
            return 1.0
        ratio = (
            np.mean(power**2)
            / np.mean(power) ** 2
            / (3 * np.mean(weights**2) / np.mean(weights) ** 2)
        )
        return float(np.sqrt(ratio)) if ratio > 1 + 7 / np.sqrt(noise.size) else 1.0

    def _fill(self, values: np.ndarray, part: slice) -> None:
        """Put zeros in place of missing pixels, none of which the mask may keep."""
        if np.isnan(values[part].min()):
            missing = np.isnan(values[part])
            if self.weights[part][missing].any():
                raise MissingPixels
            values[part][missing] = 0

    def scalar(self, values: np.ndarray, lmax: int, dipole: np.ndarray) -> np.ndarray:
        """The coefficients of a masked map, less a `dipole`. The map is overwritten."""
        offset, *axis = dipole.astype(np.float32)

        def weigh(part: slice) -> None:
            self._fill(values, part)
            values[part] -= offset  # first, or it would use up the digits of single precision
            values[part] -= np.array(axis) @ self._directions[:, part]
            values[part] *= self.weights[part]

        in_chunks(weigh, values.size)
        return harmonics.analyse(values[None], lmax, kept=self.kept)[0]

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The mask's first and second derivatives, as fields of spin 1 and 2."""
        if np.abs(np.diff(self.weights)).max() > 0.6 * self._peak:
            raise InputError(
                "the mask (or a hole of missing pixels) has sharp edges, so B modes cannot be "
                "purified. Give it `apodise` over several pixels, or set `purify: false`."
            )
        alm = harmonics.analyse_iterated(self.weights, 3 * self.nside)
        ell = np.arange(3 * self.nside)
        first, second = (
            harmonics.synthesise(
                np.stack([harmonics.filtered(alm, factor), 0 * alm]), self.nside, spin=spin
            ).astype(np.float32)
            for spin, factor in ((1, -np.sqrt(ell * (ell + 1))), (2, np.sqrt(purity(ell.size))))
        )
        # Only the ringing of the band limit reaches masked pixels, where the Galaxy is bright.
        return first * (self.weights > 0), second * (self.weights > 0)

    def spin_two(self, q: np.ndarray, u: np.ndarray, lmax: int, *, purify: bool) -> np.ndarray:
        """The E and B coefficients of masked Q and U. Pure B modes (Smith 2006) have no E."""
        maps = np.empty((2, q.size), np.float32)

        def weigh(part: slice) -> None:
            for values, masked in zip((q, u), maps, strict=True):
                self._fill(values, part)
                np.multiply(values[part], self.weights[part], out=masked[part])

        in_chunks(weigh, q.size)
        alm = harmonics.analyse(maps, lmax, spin=2, kept=self.kept)
        if purify:
            (a, b), (c, d) = self._slopes
            ell, norm = np.arange(lmax), np.zeros(lmax)
            norm[2:] = purity(lmax)[2:] ** -0.5
            maps[0], maps[1] = a * q + b * u, a * u - b * q
            once = harmonics.analyse(maps, lmax, spin=1, kept=self.kept)[1]
            twice = harmonics.analyse((c * u - d * q)[None], lmax, kept=self.kept)[0]
            alm[1] += harmonics.filtered(once, 2 * norm * np.sqrt(ell * (ell + 1)))
            alm[1] += harmonics.filtered(twice, norm)
        return alm
