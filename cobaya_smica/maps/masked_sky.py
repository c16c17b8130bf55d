"""Transforms of maps under one mask."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from .._util.errors import InputError
from . import harmonics
from .coupling import purity
from .grid import Grid, sky_means, vectors_of
from .pixels import in_chunks
from .premasked import TaperCheck

_SAMPLE = 100_000
TAPER_PIXELS = 10  # across a taper that purifies well
DEGENERATE = 1e-9  # a combination of the monopole and the dipole that is so faint is not fitted


class MissingPixels(Exception):
    """A map lacks pixels that the mask keeps."""


class RoughMask(Exception):
    """A mask varies from pixel to pixel, so its derivatives cannot purify B modes."""


def spread(sample: np.ndarray) -> float:
    """A standard deviation about zero that outliers do not move."""
    return float(1.48 * np.median(np.abs(sample[:: 1 + sample.size // 5000])))


class MaskedSky:
    """A mask's weights, with what the transforms of every map under it share.

    `smoothed` says that any roughness has been taken out of them already.
    """

    def __init__(self, weights: np.ndarray, grid: Grid, *, smoothed: bool = False) -> None:
        self._smoothed = smoothed
        self.weights, self.grid, self.kept = weights, grid, grid.kept_rings(weights)
        if not self.kept.any():
            raise InputError("the mask keeps no pixel. It must be 1 where the sky is used.")
        self.stride = grid.stride(int(np.count_nonzero(weights[::101])) * 101 // _SAMPLE)

    def coefficients(self, lmax: int) -> np.ndarray:
        """Of the weights. On a small patch a dipole is so like a monopole that rounding counts."""
        small = np.linalg.cond(self._dipoles[2]) > 1e3
        weights = self.weights.astype(float) if small else self.weights
        return self.grid.analyse(weights[None], lmax, kept=self.kept)[0]

    @property
    def mean_square(self) -> float:
        return float(sky_means(self.grid, lambda part: [self.weights[part] ** 2])[0])

    @cached_property
    def taper_check(self) -> TaperCheck:
        return TaperCheck(self.weights, self.grid)

    @cached_property
    def _dipole_map(self) -> Callable[[np.ndarray, slice], np.ndarray]:
        return self.grid.dipoles()

    @cached_property
    def sample(self) -> np.ndarray:
        """Those of every `stride`-th pixel that are kept."""
        return np.flatnonzero(self.weights[:: self.stride]) * self.stride

    @cached_property
    def _dipoles(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A monopole and a dipole on the `sample`; those, weighted; and the products of the two."""
        basis = np.ones((4, self.sample.size))
        basis[1:] = vectors_of(self.grid.places(self.sample)).T
        weighted = basis * self.weights[self.sample] * self.grid.areas(self.sample)
        return basis, weighted, weighted @ basis.T

    def dipole(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A map's monopole and dipole on the kept sky, and what they leave on the `sample`."""
        basis, weighted, products = self._dipoles
        if np.isnan(sample := values[self.sample]).any():
            raise MissingPixels
        dipole = np.linalg.pinv(products, rcond=DEGENERATE) @ (weighted @ sample)
        return dipole, sample - dipole @ basis

    def _fill(self, values: np.ndarray, part: slice) -> None:
        """Put zeros in place of missing pixels, none of which the mask may keep."""
        if np.isnan(values[part].min()):
            missing = np.isnan(values[part])
            if self.weights[part][missing].any():
                raise MissingPixels
            values[part][missing] = 0

    def scalar(
        self, values: np.ndarray, lmax: int, dipole: np.ndarray, *, averaged: bool = False
    ) -> np.ndarray:
        """The coefficients of a masked map, less a `dipole`. The map is overwritten."""
        offset, dipole_map = np.float32(dipole[0]), self._dipole_map

        def weigh(part: slice) -> None:
            self._fill(values, part)
            values[part] -= offset  # first, or it would use up the digits of single precision
            values[part] -= dipole_map(dipole[1:], part)
            values[part] *= self.weights[part]

        in_chunks(weigh, values.size)
        return self.grid.analyse(values[None], lmax, kept=self.kept, averaged=averaged)[0]

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The mask's first and second derivatives, as fields of spin 1 and 2."""
        weights, grid = self.weights, self.grid
        if grid.edge_weight(weights) > 0.6 * weights.max():
            width = np.degrees(TAPER_PIXELS * grid.pixel)
            raise InputError(
                "the mask has sharp edges, so B modes cannot be purified. Give it `taper: smooth` "
                f"and an `apodise` of at least {width:.2g}° ({TAPER_PIXELS} pixels), and give "
                "small holes `fill: true`; or set `purify: false`."
            )
        alm, ell = grid.analyse_precisely(weights, grid.lmax), np.arange(grid.lmax)
        if not self._smoothed and _is_rough(alm, 2 * grid.lmax // 3):
            raise RoughMask
        alm = alm[None].astype(np.complex64)
        first, second = (
            grid.synthesise(harmonics.filtered(alm, factor), spin=spin)
            for spin, factor in ((1, -np.sqrt(ell * (ell + 1))), (2, np.sqrt(purity(ell.size))))
        )
        # Only the ringing of the band limit reaches masked pixels, where the Galaxy is bright.
        first *= weights > 0
        second *= weights > 0
        return first, second

    def spin_two(
        self, q: np.ndarray, u: np.ndarray, lmax: int, *, purify: bool, averaged: bool
    ) -> np.ndarray:
        """The E and B coefficients of masked Q and U. Pure B modes (Smith 2006) have no E."""
        analyse = partial(self.grid.analyse, lmax=lmax, kept=self.kept, averaged=averaged)
        slopes = self._slopes if purify else None
        maps = np.empty((2, q.size), np.float32)

        def weigh(part: slice) -> None:
            for values, masked in zip((q, u), maps, strict=True):
                self._fill(values, part)
                np.multiply(values[part], self.weights[part], out=masked[part])

        in_chunks(weigh, q.size)
        alm = analyse(maps, spin=2)
        if slopes:
            ell, norm = np.arange(lmax), np.zeros(lmax)
            norm[2:] = purity(lmax)[2:] ** -0.5

            def times(slope: np.ndarray, part: slice) -> None:
                a, b = slope[:, part]
                maps[0, part], maps[1, part] = a * q[part] + b * u[part], a * u[part] - b * q[part]

            in_chunks(partial(times, slopes[0]), q.size)
            once = analyse(maps, spin=1)[1]
            alm[1] += harmonics.filtered(once, 2 * norm * np.sqrt(ell * (ell + 1)))
            in_chunks(partial(times, slopes[1]), q.size)
            alm[1] += harmonics.filtered(analyse(maps[1:])[0], norm)
        return alm


def _is_rough(alm: np.ndarray, finest: int) -> bool:
    """Whether the multipoles from `finest` on make up most of a mask's curvature, and matter."""
    lmax = harmonics.lmax_of(alm)
    power = 2 * np.bincount(harmonics.multipoles(lmax), alm.real**2 + alm.imag**2)
    power -= alm[:lmax].real ** 2  # m = 0 has no mirror image
    curvature = power * purity(lmax)
    fine, curved = (x[finest:].sum() / x.sum() for x in (power, curvature))
    return bool(fine > 3e-6 and curved > 0.65)
