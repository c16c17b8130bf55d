"""The arithmetic of HEALPix pixels, and work on large arrays a part at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from math import isqrt
from typing import TypeVar

import numpy as np
from ducc0.healpix import Healpix_Base
from ducc0.misc import thread_pool_size

from .._util.errors import InputError

MAX_NSIDE = 8192
CHUNK = 1 << 17  # pixels that stay in the cache together

T = TypeVar("T")


def nside_of(pixels: int) -> int:
    nside = isqrt(pixels // 12)
    if not pixels or 12 * nside**2 != pixels:
        raise InputError(f"{pixels} pixels are not a whole HEALPix sky. Give a full-sky map.")
    return check_nside(nside)


def check_nside(nside: int) -> int:
    if not 1 <= nside <= MAX_NSIDE:
        raise InputError(f"nside is {nside}, and must be from 1 up to {MAX_NSIDE}.")
    return nside


def can_nest(nside: int) -> bool:
    """Whether the grid has a NESTED order, as it does if nside is a power of 2."""
    return not nside & (nside - 1)


def in_chunks(work: Callable[[slice], T], size: int, chunk: int = CHUNK) -> list[T]:
    """Do array work on slices of `size` items, in as many threads as the transforms use.

    The results are in no set order.
    """
    slices = [slice(first, min(first + chunk, size)) for first in range(0, size, chunk)]
    if (threads := min(thread_pool_size(), len(slices))) < 2:
        return list(map(work, slices))
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(lambda first: list(map(work, slices[first::threads])), range(threads))
        return [result for part in parts for result in part]


@lru_cache(maxsize=8)
def rings(nside: int) -> dict[str, np.ndarray]:
    """The geometry, as the transforms take it."""
    return Healpix_Base(nside, "RING").sht_info()


@lru_cache(maxsize=1)
def ring_index(nside: int) -> np.ndarray:
    """The place in RING order of each NESTED pixel."""
    base, index = Healpix_Base(nside, "NEST"), np.empty(12 * nside**2, dtype=np.int32)

    def fill(part: slice) -> None:
        index[part] = base.nest2ring(np.arange(part.start, part.stop))

    in_chunks(fill, index.size)
    return index


def to_ring(nested: np.ndarray) -> np.ndarray:
    index, ring = ring_index(nside_of(nested.size)), np.empty_like(nested)
    in_chunks(lambda part: ring.put(index[part], nested[part]), ring.size)
    return ring


def to_nested(ring: np.ndarray) -> np.ndarray:
    index, nested = ring_index(nside_of(ring.size)), np.empty_like(ring)
    in_chunks(lambda part: ring.take(index[part], out=nested[part], mode="wrap"), ring.size)
    return nested


def regrade(values: np.ndarray, nside: int) -> np.ndarray:
    """The same map at another nside, both powers of 2: means of smaller pixels, or copies."""
    size = 12 * nside**2
    nested = to_nested(values)
    if values.size > size:
        return to_ring(nested.reshape(size, -1).mean(axis=1, dtype=np.float32))
    return to_ring(nested.repeat(size // values.size))


def directions(nside: int) -> np.ndarray:
    """``[axis, pixel]``: the unit vector of each pixel."""
    grid = rings(nside)
    counts, starts = grid["nphi"].astype(int), grid["ringstart"].astype(int)
    vectors = np.empty((3, 12 * nside**2), dtype=np.float32)

    def fill(some: slice) -> None:
        def each(values: np.ndarray) -> np.ndarray:
            return values.astype(np.float32).repeat(counts[some])

        first, theta = starts[some.start], grid["theta"][some]
        x, y, z = vectors[:, first : first + counts[some].sum()]
        phi = np.arange(x.size, dtype=np.float32) - each(starts[some] - first)
        phi = phi * each(2 * np.pi / counts[some]) + each(grid["phi0"][some])
        radius, z[:] = each(np.sin(theta)), each(np.cos(theta))
        np.multiply(np.cos(phi), radius, out=x)
        np.multiply(np.sin(phi), radius, out=y)

    # The rings of the equatorial belt have only two patterns of longitudes, which alternate.
    cap, size = nside - 1, 2 * nside * (nside - 1)
    in_chunks(fill, cap, max(1, CHUNK // (4 * nside)))
    belt = vectors[:, size : vectors.shape[1] - size].reshape(3, -1, 4 * nside)
    for first in (0, 1):
        theta = grid["theta"][cap + first : counts.size - cap : 2, None]
        phi = grid["phi0"][cap + first] + np.arange(4 * nside) * np.pi / (2 * nside)
        for wave, axis in zip((np.cos, np.sin), belt, strict=False):
            np.multiply(np.sin(theta), wave(phi), out=axis[first::2], dtype=np.float32)
        belt[2, first::2] = np.cos(theta)
    # Read backwards, the southern cap is the northern one turned half way round the x axis.
    np.multiply(
        vectors[:, :size][:, ::-1],
        np.array([[1], [-1], [-1]], np.float32),
        out=vectors[:, vectors.shape[1] - size :],
    )
    return vectors
