"""Each bin's covariance written out, for maps whose masks differ: see `MaskEffects.pairings`."""

from collections.abc import Sequence

import numpy as np

from .._util.linalg import invert_lower, matrix_function
from .whitening import entries

_FLOOR = 1e-10  # of an entry's variance: below, rounding decides


def unmixed_basis(total: np.ndarray, index: np.ndarray) -> np.ndarray:
    """``[bin, row, row]``: T, which whitens the rows of each mask among themselves.

    It takes out the many decades between a sky and its noise, and mixes no two masks.
    """
    return invert_lower(np.linalg.cholesky(total * (index == index[:, None])))


def overlap_root(
    terms: Sequence[tuple[float, np.ndarray]], pairings: np.ndarray, index: np.ndarray
) -> np.ndarray:
    """The Cholesky factor of one bin's Σ c (X_ac X_bd G_abcd + X_ad X_bc G_abdc).

    `terms` has each c and ``X[row, row]``, and `index` each row's mask in the `pairings` G.
    """
    a, b, _ = entries(index.size)
    factors = pairings[index[a], index[b]]
    covariance = np.zeros((a.size, a.size))
    for c, d in ((a, b), (b, a)):
        products = sum(weight * x[a][:, c] * x[b][:, d] for weight, x in terms)
        covariance += products * factors[:, index[c], index[d]]
    scale = np.sqrt(np.abs(np.diag(covariance)))
    correlation = covariance / scale / scale[:, None] + _FLOOR * np.eye(a.size)
    try:
        return scale[:, None] * np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:  # the size of a negative variance shows how well it is known
        positive = matrix_function(correlation, lambda x: np.maximum(x, _FLOOR - x.min()))
        return scale[:, None] * np.linalg.cholesky(positive)
