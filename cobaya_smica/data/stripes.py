"""Noise that a filter has gathered into a few modes, measured from the differences of splits.

Such a difference has no sky, and its E and B modes have no reason to correlate. So their
correlation coefficient is pure chance, and its variance counts the modes that hold the noise.
"""

import numpy as np
from scipy.linalg import helmert
from scipy.ndimage import uniform_filter1d

from .filter_effects import steady_correlation
from .spectra import Spectra

_SAMPLES = 300  # coefficients, over which their variance is averaged
_DETECTION = 5.0  # σ
_SLACK = 0.1  # the accuracy of the variance that is expected


def noise_clumping(
    spectra: Spectra, filtered: np.ndarray, loss: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The noise's `clumping` and `correlation` of `FilterEffects`, given its `loss`.

    One pattern is measured for all the channels marked as `filtered`. It needs their maps of Q and
    U, with splits. A pattern that could be chance is taken as none.
    """
    count = len(spectra.bins)
    clumping, correlation = np.ones((count, spectra.rows)), np.eye(count)
    if spectra.masks is None or spectra.splits < 2 or not {"E", "B"} <= set(spectra.fields):
        return clumping, correlation
    e, b = (spectra.rows_of(field).start + np.flatnonzero(filtered) for field in "EB")
    contrasts, shape = helmert(spectra.splits), (spectra.rows, spectra.splits)
    null = np.einsum(
        "is,qasbt,jt->qaibj", contrasts, spectra.dl.reshape(-1, *shape, *shape), contrasts
    )
    autos = np.einsum("qaiai->qai", null)
    with np.errstate(invalid="ignore", divide="ignore"):
        r = null[:, e][:, :, :, b] / np.sqrt(autos[:, e, :, None, None] * autos[:, None, None, b])
    used = (np.abs(r) < 1) & spectra.present[:, e[:, None], b][:, :, None, :, None]
    # Fisher's z has the variance 1 / modes, and is here divided by what the masks and losses give.
    own = spectra.masks.unevenness / np.sqrt(spectra.fsky)
    expected = np.outer(own[e], own[b]) * (1 + np.sum(loss[:, e[:, None], b] ** 2, axis=3))
    expected *= (spectra.masks.residual_scatter / spectra.modes)[:, None, None]
    expected /= np.maximum(1 - 2 * expected, 0.1)
    z = (np.arctanh(np.where(used, r, 0)) / np.sqrt(expected)[:, :, None, :, None]).reshape(
        count, -1
    )
    samples = used.reshape(count, -1).sum(axis=1).astype(float)
    if np.sum(z**2) <= (1 + _SLACK) * samples.sum() + _DETECTION * np.sqrt(2 * samples.sum()):
        return clumping, correlation
    width = _SAMPLES // z.shape[1] | 1
    squares, samples = (uniform_filter1d(x, width) for x in (np.sum(z**2, axis=1), samples))
    factor = np.maximum(squares / np.maximum(samples, 1e-9), 1)
    clumping[:, np.r_[e, b]] = factor[:, None]
    # The rest of the variance has the masks' own correlation, which is slight.
    share = np.sqrt(np.maximum(1 - 1 / factor, 0.1))
    rest = steady_correlation(spectra.masks.correlation) / np.sqrt(np.outer(factor, factor))
    between = steady_correlation(z @ z.T, 2 * width) - rest
    values, vectors = np.linalg.eigh(between / np.outer(share, share))
    return clumping, steady_correlation(vectors * np.maximum(values, 0) @ vectors.T)
