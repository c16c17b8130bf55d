"""Which fields, channels and splits a set of spectra has, and in which bins."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._util.errors import InputError, suggest
from .bins import Bins
from .channel import Channel
from .windows import WindowStack, sparse

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_MAPS = 64
MAX_BAND_POWERS = 5_000_000

PairRanges = Mapping[tuple[str, ...], tuple[int | None, int | None]]
"""An ``(lmin, lmax)`` by two channels' names ("*" is any), and perhaps a spectrum such as TT."""


def row_lmax(bins: Bins, present: np.ndarray) -> list[int]:
    """The end of the last bin in which each row takes part."""
    return (bins.lmax[:, None] * present.max(axis=1)).max(axis=0).tolist()


def with_autos(present: np.ndarray) -> np.ndarray:
    """A row's own spectra give its noise, so they are needed wherever it takes part."""
    return present | (np.eye(present.shape[1], dtype=bool) & present.any(axis=1, keepdims=True))


def stokes_of(fields: Sequence[str]) -> str:
    """The Stokes parameters that hold these fields."""
    return "I" * ("T" in fields) + "QU" * (set(fields) != {"T"})


def check_layout(channels: Sequence[Channel], splits: int) -> None:
    names = [channel.name for channel in channels]
    if not names or splits < 1:
        raise InputError("give at least one channel, and at least one split.")
    if len(names) * splits > MAX_MAPS:
        raise InputError(
            f"{len(names) * splits} maps is beyond the limit of {MAX_MAPS}. Coadd some of them."
        )
    for channel in channels:
        if names.count(channel.name) > 1:
            raise InputError(f"two channels are named {channel.name}. Give each its own `name`.")
        if (getattr(channel, "splits", None) or 1) > splits:
            raise InputError(f"channel {channel.name} has more than {splits} `splits`. Raise that.")


def check_size(maps: int, bins: Bins) -> None:
    """Refuse too many binned spectra, before any is made. Each field of a map counts as a map."""
    bins.require_apart()
    if (count := len(bins) * maps * (maps + 1) // 2) > MAX_BAND_POWERS:
        raise InputError(
            f"{maps} maps in {len(bins)} bins make {count:,} binned spectra, which is beyond the "
            f"limit of {MAX_BAND_POWERS:,}. Widen the `bins`, or coadd some maps."
        )


def channel_index(channels: Sequence[Channel], name: str) -> int:
    names = [channel.name for channel in channels]
    if name not in names:
        raise InputError(f"there is no channel '{name}'. {suggest(str(name), names)}")
    return names.index(name)


def presence(
    channels: Sequence[Channel], bins: Bins, pairs: PairRanges | None, fields: Sequence[str] = "T"
) -> np.ndarray:
    """``[bin, row, row]``: which spectra exist, and lie within their l ranges."""
    inside = np.stack(
        [bins.within(c.lmin, c.lmax) & (field in c.fields) for field in fields for c in channels],
        axis=1,
    )
    present = inside[:, :, None] & inside[:, None, :]
    for key, (lmin, lmax) in (pairs or {}).items():
        letters = "".join(key[2:]).upper()
        if letters and (len(letters) != 2 or set(letters) - set("TEB")):
            raise InputError(f"`spectrum` cannot be '{key[2]}'. Give two fields, as in TT or TE.")
        first, second = (
            _named_rows(channels, fields, name, letter)
            for name, letter in zip(key[:2], letters or ("", ""), strict=True)
        )
        named = np.outer(first, second) | np.outer(second, first)
        present &= bins.within(lmin, lmax)[:, None, None] | ~named
    return present


def _named_rows(
    channels: Sequence[Channel], fields: Sequence[str], name: str, field: str
) -> np.ndarray:
    """``[row]``: those of a channel, or of any for "*"; and of a field, or of any for ""."""
    chosen = np.ones(len(channels), dtype=bool)
    if name != "*":
        chosen = np.arange(len(channels)) == channel_index(channels, name)
    return np.outer([field in ("", own) for own in fields], chosen).ravel()


def held_maps(channels: Sequence[Channel], splits: int, fields: Sequence[str]) -> np.ndarray:
    """Which places in the grid of field × channel × split have a map."""
    return np.array(
        [
            field in channel.fields and split < (channel.splits or splits)
            for field in fields
            for channel in channels
            for split in range(splits)
        ]
    )


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """Which spectra exist, in which bins, and through which windows.

    A *row* is one field of one channel. Rows run over channels within fields, and maps run over
    splits within rows: 100a, 100b, 143a, 143b, ... A channel that lacks a field or a split keeps
    its place in this grid.

    Attributes
    ----------
    channels, bins
        The frequency channels, and the multipole bins.
    splits
        The most that any channel has.
    present
        ``present[bin, row, row]``: which spectra are fitted.
    windows
        Matrices from D_l (from l = 0) to bins: one for all, or one for each pair of rows in the
        order of `numpy.triu_indices`.
    fields
        Those of T, E and B that are present.
    averaged_te
        Whether T_a × E_b and T_b × E_a both hold their mean, which then counts once. The same
        goes for TB and EB.
    """

    channels: tuple[Channel, ...]
    bins: Bins
    _: KW_ONLY
    splits: int
    present: np.ndarray
    windows: tuple["csr_array", ...]
    fields: tuple[str, ...] = ("T",)
    averaged_te: bool = False

    def __post_init__(self) -> None:
        check_layout(self.channels, self.splits)
        if self.present.shape != (shape := (len(self.bins), self.rows, self.rows)):
            raise InputError(f"`present` has the shape {self.present.shape}, and needs {shape}.")
        pairs = self.rows * (self.rows + 1) // 2
        if len(self.windows) not in (1, pairs) or any(
            window.shape != (len(self.bins), self.windows[0].shape[1]) for window in self.windows
        ):
            raise InputError(f"give 1 or {pairs} windows of one shape, with a row for each bin.")
        present = self.present & self.exists & self.exists[:, None]
        object.__setattr__(self, "present", present & present[:, *self.twin])

    def describe(self) -> str:
        """The fields, channels, splits and bins, in one line."""
        names, bins = ", ".join(channel.name for channel in self.channels), self.bins
        fields = "" if self.fields == ("T",) else f"fields {', '.join(self.fields)}; "
        return (
            f"{fields}channels {names}; {self.splits} split(s); {len(bins)} bins from "
            f"l = {bins.lmin.min()} to {bins.lmax[-1] - 1}"
        )

    @property
    def rows(self) -> int:
        """The number of rows: fields times channels."""
        return len(self.fields) * len(self.channels)

    def rows_of(self, field: str) -> slice:
        """Find the rows of one field.

        Parameters
        ----------
        field
            "T", "E" or "B".

        Returns
        -------
        slice
            A row for each channel.
        """
        first = self.fields.index(field) * len(self.channels)
        return slice(first, first + len(self.channels))

    @cached_property
    def exists(self) -> np.ndarray:
        """``[row]``: whether the channel has that field."""
        return held_maps(self.channels, 1, self.fields)

    @cached_property
    def split_counts(self) -> np.ndarray:
        """``[row]``: the number of splits."""
        return np.tile([c.splits or self.splits for c in self.channels], len(self.fields))

    @cached_property
    def twin(self) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays ``[row, row]``: the rows of the spectrum that each is averaged with.

        One that is not averaged is its own twin.
        """
        a, b = np.indices((self.rows, self.rows))
        count, exists = len(self.channels), self.exists
        c, d = a // count * count + b % count, b // count * count + a % count
        averaged = self.averaged_te & (a // count != b // count)
        averaged &= exists[a] & exists[b] & exists[c] & exists[d]
        return np.where(averaged, c, a), np.where(averaged, d, b)

    @cached_property
    def distinct(self) -> np.ndarray:
        """``[row, row]``: the upper triangle, less the second of each averaged pair."""
        return np.triu(np.arange(self.rows)[:, None] <= self.twin[0])

    @property
    def index(self) -> tuple[np.ndarray, ...]:
        """The bin and the two rows of each band power, in the order of a flat data vector."""
        return np.nonzero(self.present & self.distinct)

    def map_name(self, index: int) -> str:
        """Name a map, for messages.

        Parameters
        ----------
        index
            Its place among all the maps.

        Returns
        -------
        str
            Its channel, field and split.
        """
        row, split = divmod(index, self.splits)
        field, channel = divmod(row, len(self.channels))
        name = self.channels[channel].name
        name += "" if self.fields == ("T",) else f" {self.fields[field]}"
        return f"{name} (split {split + 1})" if self.splits > 1 else name

    def pair_window(self, a: int, b: int) -> "csr_array":
        """Give the window of one spectrum.

        Parameters
        ----------
        a, b
            Its two rows.

        Returns
        -------
        csr_array
            ``[bin, ell]``, which acts on D_l from l = 0.
        """
        a, b = min(a, b), max(a, b)
        return self.windows[(a * (2 * self.rows - a - 1) // 2 + b) % len(self.windows)]

    @cached_property
    def stack(self) -> WindowStack:
        """All the `windows` as one matrix."""
        return WindowStack(self.windows)

    @cached_property
    def window(self) -> "csr_array":
        """In each bin, the mean window of the spectra that are present, or else a top hat."""
        if len(self.windows) == 1:
            return self.windows[0]
        used = self.present[:, *np.triu_indices(self.rows)]
        counts = used.sum(axis=1, keepdims=True)
        mean = sparse(self.stack.mix_within_bins(used / np.maximum(counts, 1)))
        if counts.all():
            return mean
        plain = self.bins.window()
        plain.resize(mean.shape)
        return sparse(mean + plain * (counts == 0))
