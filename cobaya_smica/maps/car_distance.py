"""The angular distance to the masked sky, on rings that have the same longitudes.

With hav x = sin²(x/2), two points are apart by hav d = hav Δθ + sin θ sin θ′ hav Δφ. So the
nearest masked pixel of any other ring is the nearest in longitude, which one pass along it finds.
"""

import numpy as np

from .pixels import in_chunks

_TILE = 32, 1024  # rows and columns that stay in the cache together


def distance_to_masked(
    kept: np.ndarray, theta: np.ndarray, ring: int, wraps: bool, reach: float
) -> np.ndarray:
    """Radians for each of ``kept[row, column]``, up to `reach`. A whole ring has `ring` pixels."""
    along = np.array([_along_ring(row, ring, wraps) for row in kept])
    limit, sine = np.float32(_haversine(min(reach, np.pi))), np.sin(theta)
    result = np.where(kept, limit, np.float32(0))

    def fill(rows: slice) -> None:
        apart = _haversine(theta[:, None] - theta[rows]).astype(np.float32)
        near = np.flatnonzero(apart.min(axis=1) < limit)
        near = near[np.argsort(apart[near].mean(axis=1))]
        apart, factor = apart[near], np.outer(sine[near], sine[rows]).astype(np.float32)
        for first in range(0, kept.shape[1], _TILE[1]):
            columns = slice(first, first + _TILE[1])
            tile, others = result[rows, columns], along[near, columns]
            least = (apart + factor * others.min(axis=1)[:, None]).min(axis=1)
            for k in np.flatnonzero(least < tile.max()):
                np.minimum(tile, apart[k, :, None] + factor[k, :, None] * others[k], out=tile)

    in_chunks(fill, len(kept), _TILE[0])
    far = result >= limit
    np.arcsin(np.sqrt(result, out=result), out=result)
    result *= 2
    result[far] = reach
    return result


def _haversine(angle: np.ndarray | float) -> np.ndarray:
    return np.sin(np.divide(angle, 2)) ** 2


def _along_ring(kept: np.ndarray, ring: int, wraps: bool) -> np.ndarray:
    """hav Δφ to a row's nearest masked pixel. It is huge if there is none."""
    if not (masked := np.flatnonzero(~kept)).size:
        return np.full(kept.size, 1e30, np.float32)
    if wraps:
        masked = np.concatenate([masked[-1:] - ring, masked, masked[:1] + ring])
    # Each masked pixel is the nearest from half way to the one before, to half way to the next.
    bounds = np.clip((masked[1:] + masked[:-1] + 1) // 2, 0, kept.size)
    nearest = masked.repeat(np.diff(bounds, prepend=0, append=kept.size))
    return _haversine((np.arange(kept.size) - nearest).astype(np.float32) * (2 * np.pi / ring))
