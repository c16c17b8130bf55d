"""The filters of a set of channels, and what they do to the spectra of each pair."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._util.errors import InputError, blame
from .._util.linalg import symmetric_root
from .bins import Bins
from .transfer import LEAST_GAIN, Transfer, TransferFunction, TransferMatrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class _Gain(NamedTuple):
    """A product of filters at each l: it scales the share `kept` of the modes by `amplitude`."""

    amplitude: np.ndarray
    kept: np.ndarray

    def times(self, other: "_Gain") -> "_Gain":
        return _Gain(self.amplitude * other.amplitude, np.minimum(self.kept, other.kept))

    @property
    def mean(self) -> np.ndarray:
        return self.amplitude * self.kept


class ChannelFilters:
    """Each channel has a `TransferFunction`, or one filter of a shared `TransferMatrix`, or none.

    Attributes
    ----------
    bins, places
        The bins of the matrix, and where those of the spectra stand among them.
    index
        Each channel's filter in the matrix.
    """

    def __init__(
        self,
        names: Sequence[str],
        transfers: Sequence[Transfer | None],
        bins: Bins,
        fields: Sequence[str],
    ) -> None:
        self.functions = [t if isinstance(t, TransferFunction) else None for t in transfers]
        self.filtered = np.array([transfer is not None for transfer in transfers])
        self.matrix: TransferMatrix | None = None
        self.bins, self.places = bins, np.arange(len(bins))
        self.index = np.zeros(len(names), dtype=int)
        removing = {}
        for channel, (name, transfer) in enumerate(zip(names, transfers, strict=True)):
            with blame(f"channel {name}"):
                if isinstance(transfer, TransferMatrix):
                    self._take(transfer, bins, fields)
                    self.index[channel] = transfer.filter_of(name)
                    removing[id(transfer)] = name
                elif isinstance(transfer, TransferFunction):
                    removing |= {} if transfer.isotropic else {0: name}
                elif transfer is not None:
                    raise InputError("`transfer` must be a TransferFunction or a TransferMatrix.")
        if len(removing) > 1:
            first, second, *_ = removing.values()
            raise InputError(
                f"the `transfer` of channel {first} and that of {second} do not say which modes "
                "both keep, so that of their cross-spectrum is unknown. Estimate them together, "
                "into one file, or give both by l."
            )

    def _take(self, matrix: TransferMatrix, bins: Bins, fields: Sequence[str]) -> None:
        if absent := [x for x in fields if x not in matrix.fields]:
            raise InputError(
                f"its `transfer` has no field {absent[0]}. Make it again, or change `fields`."
            )
        same = (bins.lmin[:, None] == matrix.bins.lmin) & (bins.lmax[:, None] == matrix.bins.lmax)
        if not (known := same.any(axis=1)).all():
            raise InputError(
                f"its `transfer` has no bin from l = {bins.lmin[~known][0]} to "
                f"{bins.lmax[~known][0] - 1}. Make it again with these `bins`."
            )
        self.matrix, self.bins, self.places = matrix, matrix.bins, same.argmax(axis=1)

    def _gain(self, channel: int, field: str, size: int) -> _Gain:
        ones = np.ones(size)
        if (function := self.functions[channel]) is None:
            return _Gain(ones, ones)
        power = function.column(field * 2, size)
        return _Gain(np.sqrt(power), ones) if function.isotropic else _Gain(ones, power)

    def by_multipole(self, a: int, b: int, name: str, size: int) -> np.ndarray:
        """T_l of one spectrum of two channels, below l = `size`."""
        stated = [f for c in (a, b) if (f := self.functions[c]) and "TE" in f.columns]
        if set(name) == {"T", "E"} and len(stated) == 2:
            return self._joint(stated, "TE", size)
        return self._gain(a, name[0], size).times(self._gain(b, name[1], size)).mean

    def leak_by_multipole(self, a: int, b: int, size: int) -> np.ndarray:
        """The share of EE that two channels' BB has, at each l."""
        both = [f for c in (a, b) if (f := self.functions[c])]
        return self._joint(both, "EE_to_BB", size) if len(both) == 2 else np.zeros(size)

    @staticmethod
    def _joint(functions: list[TransferFunction], name: str, size: int) -> np.ndarray:
        first, second = (function.column(name, size) for function in functions)
        isotropic = any(function.isotropic for function in functions)
        return np.sqrt(first * second) if isotropic else np.minimum(first, second)

    def loss(self, field: str, window: "csr_array") -> np.ndarray:
        """``[bin, channel, channel, k]``: that of `FilterEffects` for one field."""
        parts = [self._loss_by_multipole(field, window)] if any(self.functions) else []
        if self.matrix:
            pairs = np.vectorize(self.matrix.pair)(self.index[:, None], self.index)
            scatter = self.matrix.scatter["TEB".index(field), self.places]
            parts.append(_roots(scatter, pairs))
        return np.concatenate(parts, axis=3)

    def _loss_by_multipole(self, field: str, window: "csr_array") -> np.ndarray:
        size = window.shape[1]
        # Channels that share a function share its gains.
        owner = np.array([self.functions.index(function) for function in self.functions])
        pairs = np.minimum.outer(owner, owner) * owner.size + np.maximum.outer(owner, owner)
        used, pairs = np.unique(pairs, return_inverse=True)
        gains = [
            reduce(_Gain.times, (self._gain(c, field, size) for c in divmod(pair, owner.size)))
            for pair in used
        ]
        means = window @ np.transpose([gain.mean for gain in gains]) / window.sum(axis=1)[:, None]
        means = np.where(means > LEAST_GAIN, means, np.nan)
        variance = window.power(2).multiply(1 / (2 * np.arange(size) + 1))
        fourth = variance @ np.transpose([p.times(q).mean for p, q in product(gains, repeat=2)])
        fourth = (fourth / variance.sum(axis=1)[:, None]).reshape(-1, used.size, used.size)
        scatter = np.nan_to_num(fourth / means[:, :, None] / means[:, None, :] - 1)
        return _roots(scatter, pairs.reshape(owner.size, -1))


def _roots(scatter: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """``[bin, channel, channel, k]``, from ``[bin, pair, pair]`` and each two channels' pair."""
    used, places = np.unique(pairs, return_inverse=True)
    root = symmetric_root(scatter[:, used[:, None], used])
    return root[:, places.reshape(pairs.shape)]
