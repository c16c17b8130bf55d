"""Band powers as teams publish them: one flat vector, with a label and a window for each entry."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._util.errors import InputError
from ..data.bins import MAX_ELL
from ..data.channel import parse_fields
from ..data.windows import sparse
from .band_edges import band_edges

_SQUARE = ("covariance", "fractional")
_BY_ENTRY = ("dl", "spectrum", "channels", "window_index", "splits", "edges", "noise", "fiducial")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DataVector:
    """Band powers in any order. Entry i measures Σ_l windows[i, l] D_l of its spectrum.

    Parameters
    ----------
    dl
        ``[entry]``: D_l in µK².
    spectrum
        ``[entry]``: two fields, such as "TE". The first is that of the first channel.
    channels
        ``[entry, 2]``: the names of the two channels.
    windows
        ``[entry, l]``, from l = 0, dense or sparse.
    window_index
        ``[entry]``: each one's row of `windows`, if entries share rows.
    splits
        ``[entry, 2]``: the split of each of the two maps, from 0.
    edges
        ``[entry, 2]``: the bin, ``lmin <= l < lmax``. By default it is found from the window.
    covariance, fractional
        ``[entry, entry]``: see `GivenCovariance`.
    noise, fiducial
        ``[entry]``: the noise that has been taken out of `dl`, and the sky at which `covariance`
        was computed.
    """

    dl: np.ndarray
    spectrum: np.ndarray
    channels: np.ndarray
    windows: Any
    window_index: Any = None
    splits: Any = None
    edges: np.ndarray | None = None
    covariance: np.ndarray | None = None
    fractional: np.ndarray | None = None
    noise: np.ndarray | None = None
    fiducial: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not (count := np.size(self.dl)):
            raise InputError("no band power is left. Widen the selection.")
        windows = self.windows if hasattr(self.windows, "nnz") else np.atleast_2d(self.windows)
        values = vars(self)
        values["windows"] = windows = sparse(windows).astype(float, copy=False)
        if self.window_index is None:
            values["window_index"] = np.arange(windows.shape[0])
        if self.splits is None:
            values["splits"] = np.zeros((count, 2))
        kinds = {"spectrum": str, "channels": str, "window_index": int, "splits": int, "edges": int}
        for name in (*_BY_ENTRY, *_SQUARE):
            if values[name] is not None:
                array: np.ndarray = np.asarray(values[name], dtype=kinds.get(name, float))
                values[name] = array
                paired = (2,) if name in ("channels", "splits", "edges") else ()
                if array.shape != (shape := (count, *((count,) if name in _SQUARE else paired))):
                    raise InputError(
                        f"the {name.removesuffix('_index')} array has the shape {array.shape}, "
                        f"but {count} band powers need {shape}. Give the one that goes with them."
                    )
        self._check_values()

    def _check_values(self) -> None:
        for name in np.unique(self.spectrum):
            if len(name) != 2 or set(name) - set("TEB"):
                raise InputError(f"a spectrum cannot be '{name}'. Give two of T, E and B.")
        if not np.isfinite(self.windows.data).all() or self.windows.shape[1] > MAX_ELL:
            raise InputError(f"the windows must be finite, and end below l = {MAX_ELL}. Mend them.")
        index = self.window_index
        if min(index.min(), self.splits.min()) < 0 or index.max() >= self.windows.shape[0]:
            raise InputError("`splits` and `window_index` count from 0, the latter over `windows`.")
        for array in (self.dl, self.noise, self.fiducial):
            if array is not None and (bad := np.flatnonzero(~np.isfinite(array))).size:
                raise InputError(f"{self.label(bad[0])} is not finite. Mend it, or leave it out.")

    def __len__(self) -> int:
        return len(self.dl)

    def __getitem__(self, keep: np.ndarray) -> "DataVector":
        """The entries that a mask or some indices choose."""
        if len(keep := np.arange(len(self))[keep]) == len(self) and np.all(np.diff(keep) > 0):
            return self
        given = {name: array for name, array in vars(self).items() if array is not None}
        return replace(
            self,
            **{name: given[name][keep] for name in _BY_ENTRY if name in given},
            **{name: given[name][np.ix_(keep, keep)] for name in _SQUARE if name in given},
        )

    def scaled(self, factor: np.ndarray | float) -> "DataVector":
        """Multiply the values and their errors, but not their windows.

        Parameters
        ----------
        factor
            One number, or one for each entry.

        Returns
        -------
        DataVector
            The scaled vector.
        """
        if np.all(factor == 1):
            return self
        factors = dict.fromkeys(("dl", "noise", "fiducial"), factor)
        factors["covariance"] = np.multiply.outer(factor, factor)
        given = {name: array for name, array in vars(self).items() if array is not None}
        return replace(self, **{n: given[n] * f for n, f in factors.items() if n in given})

    def label(self, entry: int) -> str:
        """Name an entry, for messages.

        Parameters
        ----------
        entry
            Its index.

        Returns
        -------
        str
            Such as "TT of 90 × 150".
        """
        return f"{self.spectrum[entry]} of {' × '.join(self.channels[entry])}"

    @property
    def fields(self) -> tuple[str, ...]:
        """Those of T, E and B that its spectra involve."""
        return parse_fields("".join(np.unique(self.spectrum)))

    @property
    def names(self) -> list[str]:
        """The channels' names, in the order of their first entries."""
        return list(dict.fromkeys(self.channels.ravel().tolist()))

    def in_fields(self, fields: str | Sequence[str] | None) -> "DataVector":
        """Keep the spectra between some fields.

        Parameters
        ----------
        fields
            Any of T, E and B, or None for all.

        Returns
        -------
        DataVector
            Those entries.
        """
        wanted = parse_fields(fields or self.fields)
        if absent := [field for field in wanted if field not in self.fields]:
            raise InputError(f"it has no field {absent[0]}. Change `fields`.")
        return self[np.isin(self.spectrum, [x + y for x in wanted for y in wanted])]

    def by_spectrum(self) -> list[np.ndarray]:
        """The entries of each pair of maps."""
        groups = defaultdict(list)
        labels = self.spectrum, *self.channels.T, *self.splits.T
        for entry, key in enumerate(zip(*(array.tolist() for array in labels), strict=True)):
            groups[key].append(entry)
        return [np.array(entries) for entries in groups.values()]

    def bands(self, centres: np.ndarray | None = None) -> np.ndarray:
        """Find each entry's range of multipoles.

        Parameters
        ----------
        centres
            ``[entry]``: the middles of the bins, if the release states them.

        Returns
        -------
        ndarray
            ``[entry, 2]``: the `edges` if they were given, or else those that the windows imply.
        """
        if self.edges is not None:
            return self.edges
        edges, known = np.empty((len(self), 2), dtype=int), {}
        for entries in self.by_spectrum():
            rows = self.window_index[entries]
            if (key := rows.tobytes()) not in known:
                stated = None if centres is None else centres[entries]
                known[key] = band_edges(self.windows[rows].toarray(), stated)
            edges[entries] = known[key]
        return edges
