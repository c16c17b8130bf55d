"""HEALPix pixels in RING order, as a `Grid`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from ducc0.healpix import Healpix_Base

from ..io.beams import pixel_window
from . import harmonics
from .distance import distance_to_masked
from .grid import Grid
from .pixels import check_nside, directions, nside_of, rings


@dataclass(frozen=True)
class Healpix:
    nside: int
    frame: str | None = None
    cover = 1.0

    def __post_init__(self) -> None:
        check_nside(self.nside)

    def __str__(self) -> str:
        return f"nside {self.nside}"

    @cached_property
    def _base(self) -> Healpix_Base:
        return Healpix_Base(self.nside, "RING")

    def __reduce__(self) -> tuple:
        return Healpix, (self.nside, self.frame)  # ducc's object cannot be pickled

    @property
    def size(self) -> int:
        return 12 * self.nside**2

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def pixel(self) -> float:
        return (np.pi / 3) ** 0.5 / self.nside

    @property
    def lmax(self) -> int:
        return 3 * self.nside

    @property
    def family(self) -> Hashable:
        return self.frame

    def in_frame(self, frame: str | None) -> Self:
        return replace(self, frame=frame)

    def window(self, lmax: int, spin: int) -> np.ndarray:
        return pixel_window(self.nside, lmax, spin)

    def kept_rings(self, weights: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(weights, rings(self.nside)["ringstart"].astype(int)) > 0

    def analyse(
        self,
        maps: np.ndarray,
        lmax: int,
        *,
        spin: int = 0,
        kept: np.ndarray | None = None,
        averaged: bool = False,
    ) -> np.ndarray:
        return harmonics.analyse(maps, lmax, spin=spin, kept=kept)

    def analyse_precisely(self, values: np.ndarray, lmax: int) -> np.ndarray:
        maps = values[None].astype(float)
        alm = self.analyse(maps, lmax)
        for _ in range(3):  # the corrections are small, so single precision holds them
            alm += self.analyse((maps - self.synthesise(alm)).astype(np.float32), lmax)
        return alm[0]

    def synthesise(self, alm: np.ndarray, *, spin: int = 0, averaged: bool = False) -> np.ndarray:
        if averaged:
            alm = harmonics.filtered(alm, self.window(harmonics.lmax_of(alm), spin))
        return harmonics.synthesise(alm, self.nside, spin=spin)

    def areas(self, pixels: np.ndarray | slice) -> float:
        return 4 * np.pi / self.size

    def places(self, pixels: np.ndarray) -> np.ndarray:
        return self._base.pix2ang(pixels) if pixels.size else np.empty((0, 2))

    def holding(self, places: np.ndarray) -> np.ndarray:
        return self._base.ang2pix(places) if places.size else np.empty(0, int)

    def interpolate(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        grid, (theta, phi) = rings(self.nside), places.T
        counts, starts = grid["nphi"].astype(int), grid["ringstart"].astype(int)

        def along(ring: np.ndarray) -> np.ndarray:
            count = counts[ring]
            before, past = np.divmod((phi - grid["phi0"][ring]) * count / (2 * np.pi), 1)
            first, second = (
                values[starts[ring] + (before.astype(int) + k) % count] for k in (0, 1)
            )
            return first + past * (second - first)

        place = np.interp(theta, grid["theta"], np.arange(counts.size))
        above = np.minimum(place.astype(int), counts.size - 2)
        return (above + 1 - place) * along(above) + (place - above) * along(above + 1)

    def neighbours(self, pixels: np.ndarray) -> np.ndarray:
        if not pixels.size:
            return np.empty((0, 8), int)
        around = self._base.neighbors(pixels)
        return np.where(around < 0, pixels[:, None], around)

    def stride(self, least: int) -> int:
        return least | 1

    def dipoles(self) -> Callable[[np.ndarray, slice], np.ndarray]:
        vectors = directions(self.nside)
        return lambda axis, part: axis.astype(np.float32) @ vectors[:, part]

    def drill(self, weights: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> None:
        for centre, radius in zip(centres, radii, strict=True):
            for first, end in self._base.query_disc(centre, radius):
                weights[first:end] = 0

    def distance_to_masked(self, kept: np.ndarray, reach: float) -> np.ndarray:
        return distance_to_masked(kept, reach)

    def edge_weight(self, weights: np.ndarray) -> float:
        edges = np.flatnonzero(np.diff(weights > 0))
        return float(np.max(weights[edges] + weights[edges + 1], initial=0))


def or_healpix(grid: Grid | None, values: np.ndarray) -> Grid:
    """An array that comes with no grid is a HEALPix map."""
    return grid or Healpix(nside_of(values.size))
