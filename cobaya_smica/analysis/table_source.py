"""From an analysis file's `tables` to spectra."""

from functools import cache, partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from .._util.errors import InputError, blame
from ..data.bins import Bins
from ..data.layout import PairRanges
from ..data.spectra import Spectra
from ..data.transfer import leaking_fields
from ..io.beams import checked_fwhm, gaussian_beam, read_beam
from ..io.cl_tables import ordered_file, pair_file, read_cl_tables, spectrum_files
from .data_schema import BeamFile, ChannelSection, Tables
from .selection import Selection
from .transfer_source import read_transfers


def table_files(tables: Tables, selection: Selection) -> list[Path]:
    """The tables of spectra, and those of the pairs' beams."""
    sections = selection.data.channels
    channels = list(map(selection.channel, sections))
    pattern, splits = selection.path(tables.spectra), _splits(tables, selection)
    files = list(spectrum_files(pattern, channels, splits).values())
    if beams := tables.beams:
        pairs = combinations_with_replacement(sections, 2)
        files += [_pair_beam(selection.path(beams.file), *pair) for pair in pairs]
    return files


def _splits(tables: Tables, selection: Selection) -> dict[str, list[str]]:
    return {channel.name: channel.splits or tables.splits for channel in selection.data.channels}


def _pair_beam(pattern: Path, first: ChannelSection, second: ChannelSection) -> Path:
    return pair_file(pattern, {"channel": first.name}, {"channel": second.name})


def read_tables(tables: Tables, selection: Selection, bins: Bins) -> Spectra:
    """The tables' spectra, corrected for any transfer functions."""
    transfers, pairs = read_transfers(selection.data, selection.folder, bins), selection.pairs
    if not any(transfers):
        return _read_tables(tables, selection, bins, selection.fields, pairs)
    from ..data.transfer_correction import correct_transfer

    if (fields := leaking_fields(selection.fields, transfers)) != selection.fields:
        # Of the E modes that leak into B, the tables need have only EE.
        pairs = {**pairs, ("*", "*", "TE"): (None, 0), ("*", "*", "EB"): (None, 0)}
    spectra = _read_tables(tables, selection, bins, fields, pairs)
    return correct_transfer(spectra, transfers, fields=selection.fields)


def _read_tables(
    tables: Tables, selection: Selection, bins: Bins, fields: tuple[str, ...], pairs: PairRanges
) -> Spectra:
    sections, path = selection.data.channels, selection.path

    @cache
    def from_file(file: Path, beam: BeamFile, field: str, lmin: int, lmax: int) -> np.ndarray:
        return read_beam(file, lmin, lmax, field=field, **beam.model_dump(exclude={"file"}))

    def own_beam(section: ChannelSection, field: str, lmin: int, lmax: int) -> np.ndarray:
        if beam := (field != "T" and section.beam_pol) or section.beam:
            return from_file(path(beam.file), beam, field, lmin, lmax)
        with blame(f"channel {section.name}"):
            if section.fwhm is None:
                raise InputError("give its `beam` or `fwhm` (0 for none).")
            fwhm = checked_fwhm(section.fwhm, tables.nside or bins.lmax[-1] / 2)
        return gaussian_beam(fwhm, lmax, 2 * (field != "T"))

    def transfer(name: str, a: int, b: int, lmin: int, lmax: int) -> np.ndarray:
        first, second = sections[a], sections[b]
        if tables.beams:
            file = _pair_beam(path(tables.beams.file), first, second)
            names = {"channel": first.name}, {"channel": second.name}
            turned = file != ordered_file(path(tables.beams.file), *names)
            return from_file(file, tables.beams, name[::-1] if turned else name, lmin, lmax) ** 2
        if not any(c.beam or c.beam_pol or c.fwhm is not None for c in sections):
            return np.ones(lmax)
        return own_beam(first, name[0], lmin, lmax) * own_beam(second, name[1], lmin, lmax)

    return read_cl_tables(
        path(tables.spectra),
        channels=list(map(selection.channel, sections)),
        bins=bins,
        splits=_splits(tables, selection),
        transfer={x + y: partial(transfer, x + y) for x in fields for y in fields},
        fields=fields,
        pairs=pairs,
        shared_sky=selection.shared_sky,
        averaged_te=selection.data.averaged_te,
        **tables.model_dump(exclude={"spectra", "beams", "splits"}),
    )
