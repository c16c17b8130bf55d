"""Derivatives of a bin's matrix, in the forms that a whitening takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """Derivatives of the form u vᵀ + v uᵀ, which are far cheaper to whiten than full matrices.

    Attributes
    ----------
    u, v
        ``[bin, channel, parameter]``, or ``[channel, parameter]`` if they are the same in every
        bin.
    """

    u: np.ndarray
    v: np.ndarray


class Summed(NamedTuple):
    """Derivatives that are sums of `Pairs`. The first pairs each stand for one parameter, and the
    last are added up by ``mix[pair, parameter]``.
    """

    pairs: Pairs
    mix: np.ndarray

    def collect(self, each: np.ndarray) -> np.ndarray:
        """``[..., parameter]``, from ``[..., pair]``."""
        first = each.shape[-1] - len(self.mix)
        return np.concatenate([each[..., :first], each[..., first:] @ self.mix], axis=-1)

    @property
    def parameter(self) -> np.ndarray:
        """That of each pair."""
        first = self.pairs.u.shape[-1] - len(self.mix)
        return np.r_[:first, first + self.mix.argmax(axis=1)]


Derivatives = Pairs | Summed | np.ndarray
"""`Pairs`, `Summed`, or the full array ``[bin, parameter, channel, channel]``."""


def dense(derivatives: Derivatives) -> np.ndarray:
    """The full array. It lacks the axis of bins if the `Pairs` do."""
    if isinstance(derivatives, Summed):
        return np.moveaxis(
            derivatives.collect(np.moveaxis(dense(derivatives.pairs), -3, -1)), -1, -3
        )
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
    in_order = int(np.cumprod(parameter == np.arange(parameter.size)).sum())
    first = parameter[in_order:].min(initial=in_order)
    return Summed(pairs, np.eye(count - first)[parameter[first:] - first])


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
    pairs = join([b.pairs if isinstance(b, Summed) else b for b in parts], bins)
    assert isinstance(pairs, Pairs)
    each = [own[b.parameter] if isinstance(b, Summed) else own for own, b in blocks]
    return summed(pairs, np.concatenate(each), count)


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
