"""From an analysis file's `data` and `bins` to spectra."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data.beams import gaussian_beam, read_beam
from ..data.channel import Bandpass, Channel
from ..data.cl_tables import pair_file, read_cl_tables, spectrum_files
from ..data.errors import InputError, blame
from ..data.files import locate
from ..data.layout import PairRanges, parse_fields, presence
from ..data.progress import Reporter
from ..data.spectra import Spectra
from ..data.tables import read_table
from .data_schema import BeamFile, BinsSection, ChannelSection, Data, Sacc, Tables

if TYPE_CHECKING:
    from ..maps.survey import Survey
    from .simulator import Simulator, Truth


@dataclass(frozen=True)
class Source:
    """The data of an analysis, whose paths are relative to `folder`."""

    data: Data
    bins: BinsSection
    folder: Path

    def __post_init__(self) -> None:
        foreign = bool(self.data.sacc and self.data.sacc.quantity)
        for channel in self.data.channels:
            with blame(f"channel {channel.name}"):
                has_beam = channel.beam or channel.beam_pol or channel.fwhm
                if has_beam and (self.data.sacc or self.data.simulation):
                    raise InputError("these spectra have no beam left to remove. Remove the key.")
                if has_beam and self.data.tables and self.data.tables.beams:
                    raise InputError("it has a beam, and so has `tables.beams`. Keep one of them.")
                if channel.tracers and not foreign:
                    raise InputError(
                        "`tracers` needs a `sacc` file with its `quantity` (cl or dl)."
                    )

    def _path(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    def _sacc_file(self, sacc: Sacc) -> Path:
        return locate(
            sacc.file if sacc.file.startswith("example:") else self._path(sacc.file), "spectra"
        )

    def files(self) -> list[Path]:
        """Every file that `load` reads."""
        sections = self.data.channels
        beams = [beam.file for c in sections for beam in (c.beam, c.beam_pol) if beam]
        files = [
            locate(self._path(name)) for name in [*(c.bandpass for c in sections), *beams] if name
        ]
        if self.data.has_maps:
            files += self.survey.paths()
        if self.data.simulation:
            files += self.simulator.paths()
        if self.data.sacc:
            files.append(self._sacc_file(self.data.sacc))
        if tables := self.data.tables:
            channels = [self._channel(section) for section in sections]
            files += spectrum_files(self._path(tables.spectra), channels, tables.splits).values()
            if tables.beams:
                pairs = combinations_with_replacement(sections, 2)
                files += [self._pair_beam(tables.beams, *pair) for pair in pairs]
        return files

    @cached_property
    def survey(self) -> "Survey":
        from .map_source import read_survey

        return read_survey(self.data, self.folder, self._bandpass)

    @cached_property
    def simulator(self) -> "Simulator":
        from .simulator import Simulator

        assert self.data.simulation
        return Simulator(self.data.simulation, self.bins.build(), self.fields, self.folder, {})

    @property
    def fields(self) -> tuple[str, ...]:
        return parse_fields(self.data.fields)

    def load(self, reporter: Reporter) -> "tuple[Spectra, Truth | None]":
        if self.data.has_maps:
            from ..maps.spectra import map_spectra

            bins = self.bins.build()
            return map_spectra(self.survey, bins, pairs=self._pairs, reporter=reporter), None
        if self.data.simulation:
            known, rng = self.simulator.truth(), np.random.default_rng(self.data.simulation.seed)
            spectra = self.simulator.spectra(known, rng, reporter)
            return self._restrict(spectra), known
        if self.data.tables:
            return self._read_tables(self.data.tables), None
        assert self.data.sacc
        return self._read_sacc(self.data.sacc), None

    @property
    def _pairs(self) -> PairRanges:
        return {pair.channels: (pair.lmin, pair.lmax) for pair in self.data.pairs}

    def _bandpass(self, section: ChannelSection) -> Bandpass | None:
        if not section.bandpass:
            return None
        with blame(path := self._path(section.bandpass)):
            return Bandpass(
                *read_table(path).pair(("frequency", "GHz", "nu", "freq"), ("transmission",))
            )

    def _channel(self, section: ChannelSection, known: Channel | None = None) -> Channel:
        options = section.model_dump(
            include={"frequency", "fsky", "fsky_pol", "lmin", "lmax"}, exclude_none=True
        )
        if section.bandpass:
            options["bandpass"] = self._bandpass(section)
        if known:
            return replace(known, **options)
        # A default sky fraction would give plausible errors that are too small.
        for key in {"frequency", "fsky"} - set(options):
            raise InputError(f"channel {section.name}: `{key}` is missing. Add it.")
        return Channel(section.name, **options)

    def _pair_beam(self, beams: BeamFile, first: ChannelSection, second: ChannelSection) -> Path:
        return pair_file(self._path(beams.file), {"channel": first.name}, {"channel": second.name})

    def _read_tables(self, tables: Tables) -> Spectra:
        sections = self.data.channels
        own = [bool(section.beam or section.fwhm) for section in sections]
        if any(own) and not all(own):
            raise InputError(
                f"channel {sections[own.index(False)].name}: give its `beam` or `fwhm`."
            )

        def beam(file: Path, options: BeamFile, lmin: int, lmax: int) -> np.ndarray:
            return read_beam(file, lmin, lmax, squared=options.squared, extension=options.extension)

        def transfer(name: str, a: int, b: int, lmin: int, lmax: int) -> np.ndarray:
            pair = sections[a], sections[b]
            if tables.beams:
                return beam(self._pair_beam(tables.beams, *pair), tables.beams, lmin, lmax) ** 2
            first, second = (
                beam(self._path(file.file), file, lmin, lmax)
                if (file := (field != "T" and c.beam_pol) or c.beam)
                else gaussian_beam(c.fwhm or 0, lmax, 2 * (field != "T"))
                for c, field in zip(pair, name, strict=True)
            )
            return first * second

        return read_cl_tables(
            self._path(tables.spectra),
            channels=[self._channel(section) for section in sections],
            bins=self.bins.build(),
            transfer={x + y: partial(transfer, x + y) for x in self.fields for y in self.fields},
            fields=self.fields,
            pairs=self._pairs,
            **tables.model_dump(exclude={"spectra", "beams"}),
        )

    def _read_sacc(self, sacc: Sacc) -> Spectra:
        file = self._sacc_file(sacc)
        if sacc.quantity:
            spectra = Spectra.from_sacc(
                file,
                channels=[self._channel(section) for section in self.data.channels],
                tracers={c.name: c.tracers or [c.name] for c in self.data.channels},
                tracers_pol={
                    c.name: c.tracers_pol or c.tracers or [c.name] for c in self.data.channels
                },
                fields=self.fields,
                quantity=sacc.quantity,
                unit=sacc.unit,
                pairs=self._pairs,
            )
        else:
            spectra = self._restrict(Spectra.load(file))
        spectra = spectra.cut(self.bins.lmin, self.bins.lmax)
        if self.bins.edges or (
            self.bins.width and np.any(spectra.bins.lmax - spectra.bins.lmin != self.bins.width)
        ):
            raise InputError(
                f"{file}: its spectra are already binned. In `bins`, give only `lmin` and `lmax`."
            )
        return spectra

    def _restrict(self, spectra: Spectra) -> Spectra:
        """Apply the file's channels and l ranges to spectra that describe themselves."""
        if "fields" in self.data.model_fields_set:
            spectra = spectra.in_fields(self.fields)
        if sections := self.data.channels:
            spectra = spectra.select([section.name for section in sections])
            pairs = zip(sections, spectra.channels, strict=True)
            spectra = replace(spectra, channels=tuple(self._channel(*pair) for pair in pairs))
        present = spectra.present & presence(
            spectra.channels, spectra.bins, self._pairs, spectra.fields
        )
        return replace(spectra, present=present).cut()
