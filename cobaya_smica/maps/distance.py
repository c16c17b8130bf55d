"""The angular distance from each pixel to the masked sky."""

import numpy as np
from ducc0.healpix import Healpix_Base
from ducc0.misc import thread_pool_size

from .pixels import can_nest, nside_of, to_nested, to_ring

_BLOCK = 8  # pixels a side
_BATCH = 1 << 15  # blocks


def distance_to_masked(kept: np.ndarray, reach: float) -> np.ndarray:
    """Radians from each pixel's centre to the nearest masked one's, up to `reach`."""
    from scipy.spatial import KDTree

    nside = nside_of(kept.size)
    # On a grid that does not nest, each pixel is its own block.
    nests = can_nest(nside)
    order, side = ("NEST", _BLOCK) if nests else ("RING", 1)
    fine, coarse = Healpix_Base(nside, order), Healpix_Base(max(1, nside // side), order)
    blocks = (to_nested(kept) if nests else kept).reshape(coarse.npix(), -1)
    as_ring = to_ring if nests else np.ravel
    distance = np.where(blocks, np.float32(reach), np.float32(0))
    some = blocks.max(axis=1)

    def pixels(which: np.ndarray) -> np.ndarray:
        return (which[:, None] * blocks.shape[1] + np.arange(blocks.shape[1])).ravel()

    # The nearest masked pixel is on the mask's edge, and only blocks near that need a search.
    gaps = np.flatnonzero(~blocks.all(axis=1))
    masked = pixels(gaps[some[gaps] | some[coarse.neighbors(gaps)].any(axis=1)])
    masked = masked[~blocks.ravel()[masked]]
    if not masked.size:
        return as_ring(distance.ravel())
    around = fine.neighbors(masked, nthreads=0)
    tree = KDTree(fine.pix2vec(masked[(blocks.ravel()[around] & (around >= 0)).any(axis=1)]))

    def search(vectors: np.ndarray, angle: float) -> np.ndarray:
        limit = 2 * np.sin(min(angle, np.pi) / 2)
        return tree.query(vectors, distance_upper_bound=limit, workers=thread_pool_size())[0]

    near = np.flatnonzero(some)
    near = near[np.isfinite(search(coarse.pix2vec(near), reach + coarse.max_pixrad()))]
    for first in range(0, near.size, _BATCH):
        wanted = pixels(near[first : first + _BATCH])
        wanted = wanted[blocks.ravel()[wanted]]
        chord = search(fine.pix2vec(wanted, nthreads=0), reach)
        distance.ravel()[wanted] = np.minimum(2 * np.arcsin(np.minimum(chord / 2, 1)), reach)
    return as_ring(distance.ravel())
