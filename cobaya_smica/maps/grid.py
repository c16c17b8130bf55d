"""What the analysis of maps needs to know of their pixels.

A map is a flat single-precision array, with one value for each pixel of its grid. A *place* is a
colatitude and a longitude in radians, along the last axis of an array.
"""

from collections.abc import Callable, Hashable
from typing import Protocol, Self

import numpy as np

from .pixels import in_chunks

OUTSIDE = -1


class Grid(Protocol):
    """Pixels on rings of equal latitude. Grids are immutable, and equal if their pixels are."""

    @property
    def frame(self) -> str | None:
        """One of "galactic", "equatorial" and "ecliptic"; or None if it is not known."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a map as users hold it."""

    @property
    def size(self) -> int: ...

    @property
    def pixel(self) -> float:
        """The side of the largest pixels, in radians."""

    @property
    def lmax(self) -> int:
        """The pixels support the multipoles below this."""

    @property
    def cover(self) -> float:
        """The fraction of the sky that has pixels."""

    @property
    def family(self) -> Hashable:
        """Alike for grids that differ only in how finely they divide the same pixels."""

    def in_frame(self, frame: str | None) -> Self:
        """The same pixels, taken to be in this frame."""

    def window(self, lmax: int, spin: int) -> np.ndarray:
        """The pixel window below `lmax`."""

    def kept_rings(self, weights: np.ndarray) -> np.ndarray:
        """Which rings have any positive weight."""

    def analyse(
        self,
        maps: np.ndarray,
        lmax: int,
        *,
        spin: int = 0,
        kept: np.ndarray | None = None,
        averaged: bool = False,
    ) -> np.ndarray:
        """``[field, coefficient]`` of ``maps[component, pixel]``, as sums over pixels.

        Rings that are not marked in `kept` must be zero, and cost nothing. If the values are
        `averaged` over their pixels, the result is the sky's times `window`.
        """

    def analyse_precisely(self, values: np.ndarray, lmax: int) -> np.ndarray:
        """The coefficients of one smooth map, free of rounding and of quadrature error."""

    def synthesise(self, alm: np.ndarray, *, spin: int = 0, averaged: bool = False) -> np.ndarray:
        """``[component, pixel]``: the sky at the pixels' centres, or `averaged` over them.

        With a `spin`, a single field is the gradient part.
        """

    def areas(self, pixels: np.ndarray | slice) -> np.ndarray | float:
        """In steradians. It is one number if all are equal."""

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """Of the pixels' centres."""

    def holding(self, places: np.ndarray) -> np.ndarray:
        """The pixel at each place, or `OUTSIDE`."""

    def interpolate(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """A map at places within the grid, linearly along rings and between them."""

    def neighbours(self, pixels: np.ndarray) -> np.ndarray:
        """``[pixel, 8]``. A pixel stands in for any that it lacks."""

    def stride(self, least: int) -> int:
        """A step through the pixels, of about `least`, that samples the sky evenly."""

    def dipoles(self) -> Callable[[np.ndarray, slice], np.ndarray]:
        """A function that gives the product of a vector with the directions of some pixels."""

    def drill(self, weights: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> None:
        """Put zeros within `radii` radians of the places `centres`."""

    def distance_to_masked(self, kept: np.ndarray, reach: float) -> np.ndarray:
        """Radians from each pixel to the nearest that is masked or absent, up to `reach`."""

    def edge_weight(self, weights: np.ndarray) -> float:
        """The largest weight beside a pixel that is masked or absent."""


def vectors_of(places: np.ndarray) -> np.ndarray:
    """``[..., axis]``: unit vectors."""
    theta, phi = places[..., 0], places[..., 1]
    across = np.sin(theta)
    return np.stack([across * np.cos(phi), across * np.sin(phi), np.cos(theta)], axis=-1)


def places_of(vectors: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)], axis=-1)


def values_at(grid: Grid, values: np.ndarray, places: np.ndarray, outside: float) -> np.ndarray:
    """The value of the pixel at each place."""
    pixels = grid.holding(places)
    return np.where(pixels == OUTSIDE, values.dtype.type(outside), values[pixels])


def amid(grid: Grid, marked: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Whether all the neighbours of each of the `pixels` are `marked`."""
    found = np.empty(pixels.size, bool)

    def fill(part: slice) -> None:
        found[part] = marked[grid.neighbours(pixels[part])].all(axis=1)

    in_chunks(fill, pixels.size)
    return found


def sky_means(grid: Grid, terms: Callable[[slice], list[np.ndarray]]) -> np.ndarray:
    """The means over the whole sky of some maps, which `terms` gives a part at a time."""

    def sums(part: slice) -> list[float]:
        areas = grid.areas(part)
        return [x @ areas if np.ndim(areas) else float(x.sum()) * areas for x in terms(part)]

    return np.sum(in_chunks(sums, grid.size), axis=0, dtype=float) / (4 * np.pi)
