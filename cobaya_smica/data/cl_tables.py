"""Spectra from text tables, one for each pair of maps."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from .beams import pixel_window
from .bins import Bins, dl_factor
from .channel import Channel
from .errors import InputError, blame
from .files import PathLike
from .spectra import PairRanges, Spectra, check_layout, presence, with_autos
from .tables import ELL_NAMES, by_multipole, read_table
from .units import unit_factor

Transfer = Callable[[int, int, int, int], np.ndarray]
"""Given two channels' indices, lmin and lmax: the beam W_l of their spectrum, from l = 0."""


def pair_file(pattern: PathLike, first: Mapping[str, str], second: Mapping[str, str]) -> Path:
    """The file of a pair, in whichever order it exists.

    In the pattern, each key of `first` stands as ``{key1}`` and each of `second` as ``{key2}``.
    """
    paths = []
    for pair in ((first, second), (second, first)):
        text = str(pattern)
        for number, names in enumerate(pair, 1):
            for key, name in names.items():
                text = text.replace(f"{{{key}{number}}}", name)
        paths.append(Path(text))
    for path in paths:
        if path.is_file():
            return path
    other = f", nor {paths[1].name}" if paths[0] != paths[1] else ""
    raise InputError(f"{paths[0]}: no such file{other}. Check the path, or set --data-dir.")


def spectrum_files(
    pattern: PathLike, channels: Sequence[Channel], splits: Sequence[str]
) -> dict[tuple[int, int], Path]:
    """The table of each pair of maps i <= j."""
    maps = [{"channel": channel.name, "split": split} for channel in channels for split in splits]
    files = {
        (i, j): pair_file(pattern, maps[i], maps[j])
        for i, j in combinations_with_replacement(range(len(maps)), 2)
    }
    if len(set(files.values())) < len(files):
        raise InputError(
            f"{pattern}: this gives one file for several spectra. The pattern needs {{channel1}} "
            "and {channel2} and, with splits, {split1} and {split2}."
        )
    return files


def read_cl_tables(
    pattern: PathLike,
    *,
    channels: Sequence[Channel],
    bins: Bins,
    splits: Sequence[str] = ("",),
    column: str = "TT",
    quantity: str = "cl",
    unit: str = "uK2",
    transfer: Transfer | None = None,
    nside: int | None = None,
    pairs: PairRanges | None = None,
) -> Spectra:
    """Read mask-corrected spectra, remove the beams and the pixel window, and bin them.

    Parameters
    ----------
    pattern
        The path of a table, with ``{channel1}``, ``{split1}``, ``{channel2}``, ``{split2}``.
    transfer, nside
        The beams and the pixels that are still in the spectra, if any.
    """
    check_layout(channels, len(splits))
    files = spectrum_files(pattern, channels, splits)
    present = with_autos(presence(channels, bins, pairs))
    lmax = int(bins[present.sum(axis=(1, 2)) > 0].lmax[-1])
    factor = np.full(lmax, unit_factor(unit))
    if quantity == "dl":
        factor[2:] /= dl_factor(np.arange(2, lmax))
    if nside is not None:
        factor /= pixel_window(nside, lmax) ** 2
    maps = len(channels) * len(splits)
    cl = np.full((lmax, maps, maps), np.nan)
    for (i, j), file in files.items():
        a, b = i // len(splits), j // len(splits)
        if not present[:, a, b].any():
            continue
        used = bins[present[:, a, b]]
        low, high = int(used.lmin[0]), int(used.lmax[-1])
        with blame(file):
            ell, values = read_table(file).pair(ELL_NAMES, (column,), named=column)
            spectrum = by_multipole(ell, values, low, high) * factor[:high]
        if transfer is not None:
            spectrum[low:] /= transfer(a, b, low, high)[low:]
        cl[low:high, i, j] = cl[low:high, j, i] = spectrum[low:]
    with blame(pattern):
        return Spectra.from_cl(cl, channels=channels, bins=bins, splits=len(splits), pairs=pairs)
