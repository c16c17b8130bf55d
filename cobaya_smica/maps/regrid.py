"""Masks and maps of depth on other grids, and in other frames."""

import numpy as np

from .car import Car
from .frames import differ, rotate_places
from .grid import OUTSIDE, Grid, values_at
from .healpix import Healpix
from .pixels import CHUNK, can_nest, in_chunks, regrade

_FINER = 0.75  # a grid whose pixels are smaller than this share of another's is averaged


def regrid(values: np.ndarray, source: Grid, target: Grid, outside: float = 0.0) -> np.ndarray:
    """A scalar map on another grid, with the value `outside` where it has no pixels.

    Smaller pixels are averaged. Larger ones are copied if HEALPix nests them or if the map holds
    only 0 and 1, and else interpolated. What was zero stays so.
    """
    nested = False
    if not differ(source.frame, target.frame):
        if source.in_frame(target.frame) == target:
            return values
        if isinstance(source, Healpix) and isinstance(target, Healpix):
            if can_nest(source.nside) and can_nest(target.nside):
                return regrade(values, target.nside)
            nested = True
        if (cut := _cut(values, source, target, outside)) is not None:
            return cut
    finer = source.pixel < (1 if nested else _FINER) * target.pixel
    smooth = not (finer or nested or is_binary(values))
    result = np.empty(target.size, np.float32)

    def fill(part: slice) -> None:
        places = target.places(np.arange(part.start, part.stop))
        places = rotate_places(places, target.frame, source.frame)
        result[part] = values_at(source, values, places, outside)
        if smooth:
            own = np.abs(result[part]) > 0
            result[part][own] = source.interpolate(values, places[own])

    in_chunks(fill, target.size)
    return _averaged(values, source, target, result) if finer else result


def is_binary(values: np.ndarray) -> bool:
    return all(np.all((x == 0) | (x == 1)) for x in (values[::997], values))


def holding(pixels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """The pixels of the `target` that hold the centres of these, or `OUTSIDE`."""
    return target.holding(rotate_places(source.places(pixels), source.frame, target.frame))


def _averaged(values: np.ndarray, source: Grid, target: Grid, result: np.ndarray) -> np.ndarray:
    """Give each pixel the mean of those whose centres it holds, if there are any."""
    sums, counts = np.zeros((2, target.size + 1), np.float32)  # the last is for those outside
    for first in range(0, source.size, CHUNK):
        part = values[first : first + CHUNK]
        parents = holding(first + np.arange(part.size), source, target)
        np.add.at(sums, parents, part)
        np.add.at(counts, parents, np.ones_like(part))
    return np.divide(sums[:OUTSIDE], counts[:OUTSIDE], out=result, where=counts[:OUTSIDE] > 0)


def _cut(values: np.ndarray, source: Grid, target: Grid, outside: float) -> np.ndarray | None:
    """Another rectangle of the same CAR pixels, if that is what the `target` is."""
    if not (isinstance(source, Car) and isinstance(target, Car)):
        return None
    height, width = target.shape
    rows = source.coordinates(target.places(np.arange(height) * width))[0]
    columns = source.coordinates(target.places(np.arange(width)))[1]
    stray = max(np.abs(x - np.rint(x)).max() for x in (rows, columns))
    if stray > 0.01 or not np.array_equal(np.abs(source.turn), np.abs(target.turn)):
        return None
    rows, columns = np.rint(rows).astype(int), np.rint(columns).astype(int) % abs(source.turn[1])
    image = values.reshape(source.shape).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    image[(rows < 0) | (rows >= source.shape[0])] = outside
    image[:, columns >= source.shape[1]] = outside
    return image.ravel()
