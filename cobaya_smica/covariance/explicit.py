"""Each bin's covariance written out, for data in which it has no form K(S₁) + K(S₂).

It is held as a square root, since the variances of sums and of differences of spectra can be
twelve decades apart.
"""

from collections.abc import Sequence

import numpy as np

from .._util.linalg import diagonal, invert_lower, symmetric_root
from ..data.matrices import Matrices
from .whitening import BinWhitening, Weights, entries


def wick(matrices: np.ndarray) -> np.ndarray:
    """``[bin, entry, entry]``: K(S)_ab,cd = S_ac S_bd + S_ad S_bc, over the upper triangle."""
    a, b, _ = entries(matrices.shape[1])
    first, second = matrices[:, a], matrices[:, b]
    return first[:, :, a] * second[:, :, b] + first[:, :, b] * second[:, :, a]


def explicit_root(
    data: Matrices, simple: BinWhitening, terms: Sequence[tuple[float, np.ndarray]]
) -> np.ndarray:
    """``[bin, entry, mode]``: L, where L Lᵀ is the covariance of every entry.

    It starts from the covariance that `simple` whitens, and adds c K(X) for each of the `terms`.
    With several surveys, the spectrum a × b is measured on the area f_ab that both see, and shares
    with c × d only the area that all four see. That multiplies their covariance by
    f_abcd / (f_ab f_cd), in place of the (f_a f_b f_c f_d)^(-1/4) of one footprint.
    """
    transform, (a, b, _) = simple.transform, entries(data.channel.size)
    root = wick(np.linalg.inv(transform)) * np.where(a == b, 0.5, 1.0) / simple.weight[:, None, :]
    if terms:
        added = sum(c * wick(transform @ x @ transform.mT) for c, x in terms)
        whitened = np.eye(a.size) + added * simple.weight[:, :, None] * simple.weight[:, None, :]
        # A rough model can have less power than the noise that these terms take away.
        root = root @ symmetric_root(whitened, 0.01)
    if (patches := data.spectra.patches) is None:
        return root
    covers = patches.covers[:, data.channel]
    both, survey = covers[:, a] & covers[:, b], patches.area @ covers
    shares = both * (survey[a] * survey[b]) ** 0.25 / np.maximum(patches.area @ both, 1e-300)
    shares *= np.sqrt(patches.area)[:, None]
    return np.concatenate([share[:, None] * root for share in shares], axis=2)


def explicit_weights(data: Matrices, root: np.ndarray) -> Weights:
    """The weights of the spectra that are present, from `explicit_root`."""
    size = data.channel.size
    a, b, _ = entries(size)
    place = np.zeros((size, size), dtype=int)
    place[a, b] = place[b, a] = np.arange(a.size)
    unit, counted = np.eye(a.size), data.distinct[:, a, b, None]
    select = counted * (unit + unit[place[data.twin][a, b]]) / 2
    stacked = np.concatenate([select @ root, unit * ~counted], axis=2)
    triangle = np.swapaxes(np.linalg.qr(stacked.mT, mode="r"), 1, 2)
    whitening = BinWhitening(
        np.broadcast_to(np.eye(size), data.present.shape),
        np.ones((1, a.size)),
        mix=invert_lower(triangle) @ select,
    )
    logdet = 2 * np.log(np.abs(diagonal(triangle))).sum()
    return Weights(whitening, float(logdet), np.ones((1, a.size)))
