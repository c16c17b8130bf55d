"""Spectra from tables, one for each pair of maps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..data.bins import Bins
from ..data.channel import Channel, parse_fields
from ..data.footprints import SharedSky
from ..data.layout import PairRanges, check_layout, check_size, held_maps, presence, with_autos
from ..data.spectra import Spectra
from ..sky.beams import effective_fwhm
from ..sky.shapes import dl_factor
from .beam_table import first_multipole
from .beams import pixel_window
from .spectrum_table import read_spectrum, sibling
from .tables import Table, by_multipole, read_table

Transfer = Callable[[int, int, int, int], np.ndarray]
"""Given channels a <= b, lmin and lmax: the beam W_l of their spectrum, from l = 0."""
Splits = Sequence[str] | Mapping[str, Sequence[str]]
"""The names of the splits: one list for all channels, or one for each by its name."""


def ordered_file(pattern: PathLike, first: Mapping[str, str], second: Mapping[str, str]) -> Path:
    """The path that `pattern` gives to a pair in this order."""
    text = str(pattern)
    for number, names in enumerate((first, second), 1):
        for key, name in names.items():
            text = text.replace(f"{{{key}{number}}}", name)
    return Path(text)


def pair_file(pattern: PathLike, first: Mapping[str, str], second: Mapping[str, str]) -> Path:
    """The file of a pair, in whichever order it exists.

    In the pattern, each key of `first` stands as ``{key1}`` and each of `second` as ``{key2}``.
    """
    paths = ordered_file(pattern, first, second), ordered_file(pattern, second, first)
    for path in paths:
        if path.is_file():
            return path
    other = f", nor {paths[1].name}" if paths[0] != paths[1] else ""
    raise InputError(f"{paths[0]}: no such file{other}. Check the path, or set --data-dir.")


def _split_names(channels: Sequence[Channel], splits: Splits) -> list[Sequence[str]]:
    """Those of each channel."""
    if not isinstance(splits, Mapping):
        return [splits[: channel.splits] for channel in channels]
    if missing := [channel.name for channel in channels if not splits.get(channel.name)]:
        raise InputError(f"`splits` has no names for channel {missing[0]}. Give them.")
    return [splits[channel.name] for channel in channels]


def spectrum_files(
    pattern: PathLike, channels: Sequence[Channel], splits: Splits
) -> dict[tuple[int, int], Path]:
    """The table of each pair of maps, in the order that the file has them.

    Maps are numbered on the grid of channel × split.
    """
    names = _split_names(channels, splits)
    maps = {
        index * max(map(len, names)) + number: {"channel": channel.name, "split": split}
        for index, channel in enumerate(channels)
        for number, split in enumerate(names[index])
    }
    files = {}
    for i, j in combinations_with_replacement(maps, 2):
        file = pair_file(pattern, maps[i], maps[j])
        files[(i, j) if file == ordered_file(pattern, maps[i], maps[j]) else (j, i)] = file
    if len(set(files.values())) < len(files):
        raise InputError(
            f"{pattern}: this gives one file for several spectra. The pattern needs {{channel1}} "
            "and {channel2} and, with splits, {split1} and {split2}."
        )
    return files


def _checked(window: np.ndarray, lmax: int) -> np.ndarray:
    """What a `Transfer` returned, below `lmax`."""
    window = np.asarray(window, dtype=float)
    if window.ndim != 1 or window.size < lmax or first_multipole(window):
        raise InputError(f"`transfer` must return one W_l for each l from 0 to {lmax - 1}.")
    return window[:lmax]


def read_cl_tables(
    pattern: PathLike,
    *,
    channels: Sequence[Channel],
    bins: Bins,
    splits: Splits = ("",),
    fields: Sequence[str] = "T",
    column: str | int | None = None,
    quantity: str | None = None,
    unit: str | None = None,
    extension: str | int | None = None,
    transfer: Transfer | Mapping[str, Transfer] | None = None,
    nside: int | None = None,
    pairs: PairRanges | None = None,
    shared_sky: SharedSky | None = None,
    averaged_te: bool = False,
) -> Spectra:
    """Read mask-corrected spectra, remove the beams and the pixel window, and bin them.

    Parameters
    ----------
    pattern
        The path of a table, with ``{channel1}``, ``{split1}``, ``{channel2}``, ``{split2}``.
    channels, bins, pairs
        As for `Spectra.from_cl`.
    splits
        Their names: one list, of which a channel with fewer takes the first, or one by channel.
    fields, column
        Columns are named TT, TE, Cl_ET and so on, with the first letter for the file's first map.
        `column` is the name of TT, or of the one spectrum of a single field, or its number from 1.
    quantity, unit
        "cl" or "dl", and a unit such as "K2". By default they are the header's, or else C_l in µK².
    extension
        The name or number of a FITS extension.
    transfer, nside
        The beams and the pixels that are still in the spectra, if any. The beams may be given for
        each of TT, TE, ET and so on.
    shared_sky
        For each two surveys that the channels name, the fraction of the whole sky that both see.
    averaged_te
        Whether to fit the mean of TE and ET. A table with no ET is taken to hold that mean as TE.

    Returns
    -------
    Spectra
        The binned spectra.
    """
    fields, counts = parse_fields(fields), list(map(len, _split_names(channels, splits)))
    most, size = max(counts, default=1), len(channels)
    channels = [
        replace(channel, splits=count if count < most else None)
        for channel, count in zip(channels, counts, strict=True)
    ]
    check_layout(channels, most)
    check_size(len(fields) * size * most, bins)
    files = spectrum_files(pattern, channels, splits)
    present = with_autos(presence(channels, bins, pairs, fields))
    lmax = int(bins[present.sum(axis=(1, 2)) > 0].lmax[-1])
    divisors = {"cl": np.ones(lmax), "dl": np.r_[1, 1, dl_factor(np.arange(2, lmax))]}
    pixels = {f: pixel_window(nside, lmax, 2 * (f != "T")) if nside else 1.0 for f in fields}
    cl = np.full((lmax, len(fields), size * most, len(fields), size * most), np.nan)
    for (i, j), file in files.items():
        a, b = i // most, j // most
        if not present[:, a::size, b::size].any():
            continue
        table = read_table(file, extension=extension)
        for (m, x), (n, y) in product(enumerate(fields), repeat=2):
            if (i == j and m > n) or not (wanted := present[:, m * size + a, n * size + b]).any():
                continue
            low, high = int(bins.lmin[wanted][0]), int(bins.lmax[wanted][-1])
            name = y + x if averaged_te and m > n and not _has_column(table, x + y) else x + y
            with blame(file):
                ell, values, kind = read_spectrum(
                    table,
                    name,
                    usual="cl",
                    column=sibling(table, column, name, fields),
                    quantity=quantity,
                    unit=unit,
                    alone=len(fields) == 1,
                )
                if nside and (top := ell[values != 0].max(initial=0)) > 4 * nside:
                    raise InputError(
                        f"it goes on to l = {top:g}, which maps of `nside` {nside} do not hold. "
                        "Give the `nside` of the maps that it is of."
                    )
                divisor = (divisors[kind] * pixels[x] * pixels[y])[:high]
                spectrum = by_multipole(ell, values, low, high) / divisor
            if transfer is not None:
                pair = (x + y)[:: 1 if a <= b else -1]
                beam = transfer[pair] if isinstance(transfer, Mapping) else transfer
                window = _checked(beam(min(a, b), max(a, b), low, high), high)
                spectrum[low:] /= window[low:]
                if a == b and channels[a].fwhm is None and np.ptp(window[low:]):
                    # W_l is the square of the beam.
                    fwhm = effective_fwhm(np.abs(window) ** 0.5, low)
                    channels[a] = replace(channels[a], fwhm=fwhm)
            cl[low:high, m, i, n, j] = cl[low:high, n, j, m, i] = spectrum[low:]
    if averaged_te:
        twin = cl.swapaxes(1, 3)
        cl = np.where(np.isnan(twin), cl, (cl + twin) / 2)
    held = np.flatnonzero(held_maps(channels, most, fields))
    with blame(pattern):
        return Spectra.from_cl(
            cl.reshape(lmax, len(fields) * size * most, -1)[:, held[:, None], held],
            channels=channels,
            bins=bins,
            splits=most,
            fields=fields,
            pairs=pairs,
            shared_sky=shared_sky,
            averaged_te=averaged_te,
        )


def _has_column(table: Table, spectrum: str) -> bool:
    return any(spectrum.lower() in (c.key[:2], c.key[-2:]) for c in table.columns)
