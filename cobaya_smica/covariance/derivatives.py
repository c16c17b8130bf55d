"""Derivatives of a bin's matrix, in the forms that a whitening takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """Derivatives of the form u vᵀ + v uᵀ, which are far cheaper to whiten than full matrices.

    `u` and `v` are ``[bin, channel, parameter]``, or ``[channel, parameter]`` if they are the
    same in every bin.
    """

    u: np.ndarray
    v: np.ndarray


class Summed(NamedTuple):
    """Derivatives that are each a sum of `Pairs`, with the weights ``mix[pair, parameter]``."""

    pairs: Pairs
    mix: np.ndarray


Derivatives = Pairs | Summed | np.ndarray
"""`Pairs`, `Summed`, or the full array ``[bin, parameter, channel, channel]``."""


def dense(derivatives: Derivatives) -> np.ndarray:
    """The full array. It lacks the axis of bins if the `Pairs` do."""
    if isinstance(derivatives, Summed):
        whole = dense(derivatives.pairs)
        flat = derivatives.mix.T @ whole.reshape(*whole.shape[:-2], -1)
        return flat.reshape(*flat.shape[:-1], *whole.shape[-2:])
    if not isinstance(derivatives, Pairs):
        return derivatives
    half = np.einsum("...ap,...bp->...pab", *derivatives)
    return half + half.swapaxes(-1, -2)


def select(derivatives: Derivatives, keep: np.ndarray) -> Derivatives:
    """Those with respect to the parameters that `keep` marks."""
    if keep.all():
        return derivatives
    if isinstance(derivatives, Pairs):
        return Pairs(derivatives.u[..., keep], derivatives.v[..., keep])
    return dense(derivatives)[:, keep]


def summed(pairs: Pairs, parameter: np.ndarray, count: int) -> Derivatives:
    """The derivatives with respect to `count` parameters, given the `parameter` of each pair."""
    if np.array_equal(parameter, np.arange(count)):
        return pairs
    return Summed(pairs, np.eye(count)[parameter])


def gather(blocks: Sequence[tuple[np.ndarray, Derivatives]], count: int, bins: int) -> Derivatives:
    """The sum of some blocks, each with the indices of its parameters among `count`."""
    parts, columns = [b for _, b in blocks], np.concatenate([own for own, _ in blocks])
    if np.array_equal(columns, np.arange(count)) and not any(isinstance(b, Summed) for b in parts):
        return join(parts, bins)
    if any(isinstance(block, np.ndarray) for block in parts):
        parts = [dense(block) for block in parts]
        total = np.zeros((bins, count, *np.shape(parts[0])[-2:]))
        for (own, _), block in zip(blocks, parts, strict=True):
            total[:, own] += block
        return total
    unit = np.eye(count)
    pairs = join([b.pairs if isinstance(b, Summed) else b for b in parts], bins)
    assert isinstance(pairs, Pairs)
    mixes = [b.mix @ unit[own] if isinstance(b, Summed) else unit[own] for own, b in blocks]
    return Summed(pairs, np.vstack(mixes))


def join(blocks: Sequence[Derivatives], bins: int) -> Derivatives:
    """The parameters of each block in turn, as `Pairs` if all of them are."""
    pairs = [block for block in blocks if isinstance(block, Pairs)]
    if len(pairs) == len(blocks):
        return Pairs(*(_stack(side, bins, 3, -1) for side in zip(*pairs, strict=True)))
    return _stack([dense(block) for block in blocks], bins, 4, 1)


def _stack(arrays: Sequence[np.ndarray], bins: int, ndim: int, axis: int) -> np.ndarray:
    """Concatenate, giving every array an axis of bins if any has one."""
    if any(array.ndim == ndim for array in arrays):
        arrays = [a if a.ndim == ndim else np.broadcast_to(a, (bins, *a.shape)) for a in arrays]
    return np.concatenate(arrays, axis=axis)
