"""Plate carrée (CAR) pixels, as a `Grid`: equal steps in longitude and in latitude.

Pixels stay in the order of their image, row by row, whichever way its axes run.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from ducc0 import fft, sht

from .._util.errors import InputError
from . import harmonics
from .car_distance import distance_to_masked
from .grid import OUTSIDE
from .pixels import CHUNK, MAX_NSIDE, in_chunks

_ALIGNED = 1e-3  # of a pixel
_MARGIN = 12  # rings, into which undoing the pixel window spreads a map


@dataclass(frozen=True)
class Car:
    """A rectangle of pixels.

    Attributes
    ----------
    shape
        The numbers of rows and of columns.
    first
        The latitude and the longitude of the first pixel's centre, in degrees.
    turn
        The numbers of rows and of columns in 360°. They are negative if the angle falls.
    """

    shape: tuple[int, int]
    first: tuple[float, float]
    turn: tuple[float, int]
    frame: str | None = "equatorial"

    def __post_init__(self) -> None:
        # Rounded, so that two headers of the same pixels give equal grids
        first = round(float(self.first[0]), 7), round(float(self.first[1]) % 360, 7) % 360
        object.__setattr__(self, "first", first)
        object.__setattr__(self, "turn", (round(float(self.turn[0]), 4), self.turn[1]))
        if self.size > 12 * MAX_NSIDE**2:
            raise InputError(
                f"{self.size:,} pixels are beyond the limit of {12 * MAX_NSIDE**2:,}. Downgrade "
                "the map, or cut it."
            )
        beyond = np.abs(self._theta(np.array([0, self.shape[0] - 1])) - np.pi / 2) - np.pi / 2
        if self.shape[1] > self._ring or beyond.max() > _ALIGNED * abs(self._steps[0]):
            raise InputError(
                "its pixels go past a pole, or more than once around the sky. Cut the image to "
                "one copy of the sky."
            )

    @classmethod
    def covering(
        cls,
        resolution: float,
        latitudes: tuple[float, float] = (-90, 90),
        longitudes: tuple[float, float] = (-180, 180),
        *,
        fejer: bool = True,
        frame: str | None = "equatorial",
    ) -> Self:
        """The part of a whole sky that reaches over these degrees, with east to the left.

        The `resolution` is in arcmin. Fejér's rings start half a pixel from the poles, and
        Clenshaw and Curtis's on them.
        """
        count = round(180 * 60 / resolution)
        step, shift = 180 / count, 0.5 * fejer
        low, high = ((np.array(latitudes) + 90) / step - shift).tolist()
        low, high = max(round(low + _ALIGNED), 0), min(round(high - _ALIGNED), count - fejer)
        west, east = round(longitudes[0] / step), round(longitudes[1] / step)
        columns = (east - west - 1) % (2 * count) + 1
        first = (low + shift) * step - 90, east * step
        return cls((high - low + 1, columns), first, (2 * count, -2 * count), frame)

    def __str__(self) -> str:
        return f"{60 * np.degrees(self.pixel):.3g}′ CAR pixels"

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def _ring(self) -> int:
        return abs(self.turn[1])

    @property
    def _wraps(self) -> bool:
        return self.shape[1] == self._ring

    @property
    def _steps(self) -> tuple[float, float]:
        """In colatitude and in longitude."""
        return -2 * np.pi / self.turn[0], 2 * np.pi / self.turn[1]

    def _theta(self, rows: np.ndarray) -> np.ndarray:
        return np.radians(90 - self.first[0]) + rows * self._steps[0]

    def _phi(self, columns: np.ndarray) -> np.ndarray:
        return np.radians(self.first[1]) + columns * self._steps[1]

    def _on_sphere(self, rows: np.ndarray) -> np.ndarray:
        return np.abs(self._theta(rows) - np.pi / 2) < np.pi / 2 + _ALIGNED * abs(self._steps[0])

    @cached_property
    def _colatitudes(self) -> np.ndarray:
        return np.clip(self._theta(np.arange(self.shape[0])), 0, np.pi)

    @cached_property
    def _areas(self) -> np.ndarray:
        """``[row]``: the weights of Fejér's or Clenshaw and Curtis's rule, or else true areas."""
        step, theta = abs(self._steps[0]), self._colatitudes
        count = round(np.pi / step)
        for rule, shift, rings in (("F1", 0.5, count), ("CC", 0, count + 1)):
            index = theta / step - shift
            if max(abs(np.pi / step - count), abs(index[0] - round(index[0]))) < _ALIGNED:
                return sht.get_gridweights(rule, rings)[np.rint(index).astype(int)] / self._ring
        north, south = (np.cos(np.clip(theta + side * step, 0, np.pi)) for side in (-0.5, 0.5))
        return (north - south) * 2 * np.pi / self._ring

    @property
    def pixel(self) -> float:
        return max(map(abs, self._steps))

    @property
    def lmax(self) -> int:
        return int(np.pi / self.pixel + _ALIGNED)

    @property
    def cover(self) -> float:
        return round(float(self._areas.sum()) * self.shape[1] / (4 * np.pi), 12)

    @property
    def family(self) -> Hashable:
        return self

    def in_frame(self, frame: str | None) -> Self:
        return replace(self, frame=frame)

    def window(self, lmax: int, spin: int) -> np.ndarray:
        """The mean of a rectangle's window over directions, at the rows' mean width."""
        width = np.average(np.sin(self._colatitudes) ** 2, weights=self._areas) ** 0.5
        angles, ell = (np.arange(8) + 0.5) * np.pi / 16, np.arange(lmax)[:, None]
        along = np.sinc(ell * np.cos(angles) / self.turn[0])
        across = np.sinc(ell * np.sin(angles) * width / self._ring)
        return np.mean((along * across) ** 2, axis=1) ** 0.5

    def kept_rings(self, weights: np.ndarray) -> np.ndarray:
        return weights.reshape(self.shape).max(axis=1) > 0

    def _whole_rings(self, count: int) -> dict[str, np.ndarray]:
        """The geometry of some rows once `_eastwards` has put them in whole rings."""
        west = self._phi(np.array([0, self.shape[1] - 1])).min()
        return {
            "nphi": np.full(count, self._ring, np.uint64),
            "phi0": np.full(count, west),
            "ringstart": np.arange(count, dtype=np.uint64) * np.uint64(self._ring),
        }

    def _eastwards(self, rings: np.ndarray) -> np.ndarray:
        """A view of the image's columns, in ``rings[..., pixel]`` that start at its west edge."""
        return rings[..., : self.shape[1]][..., :: 1 if self.turn[1] > 0 else -1]

    def analyse(
        self,
        maps: np.ndarray,
        lmax: int,
        *,
        spin: int = 0,
        kept: np.ndarray | None = None,
        averaged: bool = False,
    ) -> np.ndarray:
        """A rectangle's window depends on direction and on latitude. It is undone exactly, in the
        Fourier modes of the image, and the isotropic `window` is put in its place.
        """
        images = maps.reshape(len(maps), *self.shape)
        rows = np.arange(self.shape[0]) if kept is None else np.flatnonzero(kept)
        margin, count = 0, rows.size
        if averaged:
            rows, margin = np.arange(rows[0], rows[-1] + 1), _MARGIN
            count = fft.good_size(rows.size + 2 * margin, False)
        fourier = np.empty((len(maps), count, lmax), np.result_type(maps, np.complex64))
        fourier[:, :margin] = fourier[:, margin + rows.size :] = 0

        def transform(part: slice) -> None:
            own = rows[part]
            rings = np.zeros((len(maps), own.size, self._ring), maps.dtype)
            self._eastwards(rings)[:] = images[:, own]
            sht.map2leg(
                map=rings.reshape(len(maps), -1),
                leg=fourier[:, margin:][:, part],
                mmax=lmax - 1,
                ringfactor=self._areas[own],
                **self._whole_rings(own.size),
            )

        in_chunks(transform, rows.size, max(1, 2 * CHUNK // self._ring))
        if averaged:
            fft.c2c(fourier, axes=(1,), out=fourier, nthreads=0)
            fourier *= (1 / np.sinc(np.fft.fftfreq(count))).astype(maps.dtype)[:, None]
            fft.c2c(fourier, axes=(1,), forward=False, inorm=2, out=fourier, nthreads=0)
            rows = np.arange(rows[0] - margin, rows[-1] + margin + 1)
            first, last = np.flatnonzero(self._on_sphere(rows))[[0, -1]]
            rows, fourier = rows[first : last + 1], fourier[:, first : last + 1]
        alm = harmonics.from_rings(fourier, np.clip(self._theta(rows), 0, np.pi), spin)
        if averaged:
            window, start = self.window(lmax, spin).astype(maps.dtype), 0
            for m, along in enumerate(np.sinc(np.minimum(np.arange(lmax) / self._ring, 0.5))):
                alm[:, start : (start := start + lmax - m)] *= window[m:] / float(along)
        return alm

    def analyse_precisely(self, values: np.ndarray, lmax: int) -> np.ndarray:
        return self.analyse(values[None].astype(float), lmax, kept=self.kept_rings(values))[0]

    def synthesise(self, alm: np.ndarray, *, spin: int = 0, averaged: bool = False) -> np.ndarray:
        lmax, theta = harmonics.lmax_of(alm), self._colatitudes
        fourier = harmonics.to_rings(alm, theta, spin)
        if averaged:  # by Gauss's rule of three points across each row, and exactly along it
            fourier *= 8 / 5
            for side in (-1, 1):
                moved = np.clip(theta + side * 0.15**0.5 * self._steps[0], 0, np.pi)
                fourier += harmonics.to_rings(alm, moved, spin)
            fourier *= (5 / 18 * np.sinc(np.arange(lmax) / self._ring)).astype(alm.real.dtype)
        images = np.empty((len(fourier), *self.shape), alm.real.dtype)

        def transform(part: slice) -> None:
            rings = sht.leg2map(leg=fourier[:, part], **self._whole_rings(part.stop - part.start))
            images[:, part] = self._eastwards(rings.reshape(len(rings), -1, self._ring))

        in_chunks(transform, theta.size, max(1, 2 * CHUNK // self._ring))
        return images.reshape(len(images), -1)

    def _rows_of(self, part: slice) -> tuple[slice, slice]:
        """The rows that hold some pixels, and where those are in them."""
        (start, stop, _), width = part.indices(self.size), self.shape[1]
        first = start // width
        return slice(first, -(-stop // width)), slice(start - first * width, stop - first * width)

    def areas(self, pixels: np.ndarray | slice) -> np.ndarray:
        if not isinstance(pixels, slice):
            return self._areas[pixels // self.shape[1]]
        rows, within = self._rows_of(pixels)
        return self._areas[rows].astype(np.float32).repeat(self.shape[1])[within]

    def places(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(pixels, self.shape[1])
        return np.stack([self._colatitudes[rows], self._phi(columns)], axis=-1)

    def coordinates(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each place, with fractions, on the image's side of the sky."""
        rows = (places[..., 0] - np.radians(90 - self.first[0])) / self._steps[0]
        columns = (places[..., 1] - np.radians(self.first[1])) / self._steps[1]
        seam = (self._ring - self.shape[1] + 1) / 2
        return rows, (columns + seam) % self._ring - seam

    def holding(self, places: np.ndarray) -> np.ndarray:
        rows, columns = self.coordinates(places)
        row = np.clip(np.rint(rows), 0, self.shape[0] - 1)
        column = np.rint(columns).astype(int) % self._ring
        inside = (np.abs(rows - row) < 0.5 + _ALIGNED) & (column < self.shape[1])
        return np.where(inside, row.astype(int) * self.shape[1] + column, OUTSIDE)

    def _pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The nearest that the image has."""
        height, width = self.shape
        columns = columns % width if self._wraps else np.clip(columns, 0, width - 1)
        return np.clip(rows, 0, height - 1) * width + columns

    def interpolate(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        (row, up), (column, right) = (np.divmod(x, 1) for x in self.coordinates(places))
        corners = [
            values[self._pixels(row.astype(int) + i, column.astype(int) + j)] * a * b
            for i, a in enumerate((1 - up, up))
            for j, b in enumerate((1 - right, right))
        ]
        return np.sum(corners, axis=0)

    def neighbours(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(pixels[:, None], self.shape[1])
        up, right = np.delete(np.mgrid[-1:2, -1:2].reshape(2, 9), 4, axis=1)
        return self._pixels(rows + up, columns + right)

    def stride(self, least: int) -> int:
        """A step that divides the rows would sample a few columns alone."""
        steps = np.arange(max(least, 1), least * 5 // 4 + 2)
        shifts = np.abs(self.shape[1] % steps / steps - 0.5)
        return int(steps[np.abs(shifts - 0.118).argmin()]) if least > 1 else 1  # the golden section

    def dipoles(self) -> Callable[[np.ndarray, slice], np.ndarray]:
        phi, theta = self._phi(np.arange(self.shape[1])), self._colatitudes[:, None]
        around = np.array([np.cos(phi), np.sin(phi)], np.float32)
        radius, height = np.sin(theta).astype(np.float32), np.cos(theta).astype(np.float32)

        def product(axis: np.ndarray, part: slice) -> np.ndarray:
            (rows, within), axis = self._rows_of(part), axis.astype(np.float32)
            return (radius[rows] * (axis[:2] @ around) + axis[2] * height[rows]).ravel()[within]

        return product

    def drill(self, weights: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> None:
        image, theta = weights.reshape(self.shape), self._colatitudes
        middles = self.coordinates(centres)[1]
        for (colatitude, _), middle, radius in zip(centres, middles, radii, strict=True):
            rows = np.flatnonzero(np.abs(theta - colatitude) < radius)
            # The law of cosines gives the hole's half width in each row.
            spare = np.cos(theta[rows] - colatitude) - np.cos(radius)
            cosine = 1 - spare / np.maximum(np.sin(theta[rows]) * np.sin(colatitude), 1e-30)
            half = np.arccos(np.maximum(cosine, -1)) / abs(self._steps[1])
            most = half.max(initial=0)
            columns = np.arange(int(middle - most) - 1, int(middle + most) + 2)
            columns = columns[columns % self._ring < self.shape[1]]
            within = np.abs(columns - middle) <= half[:, None]
            i, j = np.nonzero(within)
            image[rows[i], columns[j] % self._ring] = 0

    def _bordered(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[slice, slice]]:
        """The image with zeros where the sky goes on around it; its rows; and where it is there."""
        below, above = self._on_sphere(np.array([-1, self.shape[0]])).astype(int).tolist()
        side, (height, width) = int(not self._wraps), self.shape
        bordered = np.pad(image.reshape(self.shape), ((below, above), (side, side)))
        own = slice(below, below + height), slice(side, side + width)
        return bordered, np.arange(-below, height + above), own

    def distance_to_masked(self, kept: np.ndarray, reach: float) -> np.ndarray:
        bordered, rows, own = self._bordered(kept)
        theta = np.clip(self._theta(rows), 0, np.pi)
        return distance_to_masked(bordered, theta, self._ring, self._wraps, reach)[own].ravel()

    def edge_weight(self, weights: np.ndarray) -> float:
        image = self._bordered(weights)[0]
        masked = image == 0
        beside = np.roll(masked, 1, axis=1) | np.roll(masked, -1, axis=1)
        beside[1:] |= masked[:-1]
        beside[:-1] |= masked[1:]
        return float(image.max(where=beside, initial=0))
