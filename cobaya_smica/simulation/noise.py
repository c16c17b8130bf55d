"""The noise that detectors share, and how a hits map spreads it over the sky."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .._util.errors import InputError
from ..maps.catalogue import unit_vectors
from ..maps.grid import Grid, sky_means
from ..maps.hits import Hits, hits_density
from .instruments import Detector

_SHALLOWEST = 1e-3  # of the deepest pixel's hits
_UNSEEN = 1e-4  # the share of a mask's squared weights that may fall on pixels with no hits


def red_correlation(detectors: Sequence[Detector]) -> np.ndarray:
    """``[channel, channel]``: the correlation of the 1/f noise."""
    matrix = np.eye(len(detectors))
    for (i, a), (j, b) in combinations(enumerate(detectors), 2):
        if a.tube is not None and a.tube == b.tube:
            if a.correlation != b.correlation:
                raise InputError(
                    f"detectors {a.name} and {b.name} share a `tube`. Give them one `correlation`."
                )
            matrix[i, j] = matrix[j, i] = a.correlation
    return matrix


def red_dl(detectors: Sequence[Detector], lmax: int, field: str) -> np.ndarray:
    """``[l, channel, channel]``: the 1/f noise of the full survey's maps, beams left in."""
    size = np.sqrt(np.stack([d.red_dl(lmax, field) for d in detectors], axis=1))
    return size[:, :, None] * size[:, None] * red_correlation(detectors)


def hits_variance(hits: Hits, weights: np.ndarray, grid: Grid) -> np.ndarray:
    """``[pixel]``: the noise power over the stated one, which is ⟨h²⟩ / ⟨h⟩ h for the hits h.

    So a detector's stated noise is what the spectrum of its map shows under weights of h. The
    mask's `weights` must leave out the sky that has none.
    """
    share = hits_density(hits, 0, grid)
    share /= share.max() or 1

    def terms(part: slice) -> list[np.ndarray]:
        square = weights[part] ** 2
        return [square * (share[part] == 0), square, share[part] ** 2, share[part]]

    unseen, kept, second, first = sky_means(grid, terms)
    if unseen > _UNSEEN * kept:
        raise InputError(
            f"{hits.header.path}: {unseen / kept:.2%} of the kept sky has no `hits`. Give a `mask` "
            "that leaves it out, in the same frame."
        )
    return float(second / first) / np.maximum(share, _SHALLOWEST)


def detector_variance(
    detector: Detector, grid: Grid, variance: np.ndarray | None
) -> np.ndarray | None:
    """The `variance` of a map of hits, or that of the detector's own `depth`. None is even."""
    if detector.depth == 1:
        return variance
    pole = unit_vectors(np.array(96.38), np.array(29.81), "galactic", grid.frame)  # the ecliptic's
    own = detector.variance(grid.dipoles()(pole, slice(None)))
    return own if variance is None else own * variance
