"""From an analysis file's `data` and `bins` to spectra."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._util.errors import InputError, blame
from .._util.progress import Reporter
from ..data.delensing import delens
from ..data.spectra import Spectra
from ..io.template import TemplateLike, read_template, template_file, with_file
from .data_schema import BinsSection, Data
from .filter_schema import TransferFile
from .release_source import read_release, release_files
from .selection import Selection
from .table_source import read_tables, table_files
from .transfer_source import read_transfers, transfer_keys, transfer_path

if TYPE_CHECKING:
    from ..maps.survey import Survey
    from .simulator import Simulator
    from .truth import Truth


@dataclass(frozen=True)
class Source:
    """The data of an analysis, whose paths are relative to `folder`."""

    data: Data
    bins: BinsSection
    folder: Path

    def __post_init__(self) -> None:
        foreign = bool(self.data.sacc and self.data.sacc.quantity)
        if not self.data.channels and self.data.tables:
            raise InputError(
                "`data.channels` is missing. List each channel, with its `name`, `frequency` and "
                "`fsky`."
            )
        names = [channel.name for channel in self.data.channels]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two channels are named {twice[0]}. Give each its own `name`.")
        for channel in self.data.channels:
            with blame(f"channel {channel.name}"):
                has_beam = channel.beam or channel.beam_pol or channel.fwhm
                if has_beam and not (self.data.tables or self.data.has_maps):
                    raise InputError("these spectra have no beam left to remove. Remove the key.")
                if has_beam and self.data.tables and self.data.tables.beams:
                    raise InputError("it has a beam, and so has `tables.beams`. Keep one of them.")
                if (channel.tracers or channel.tracers_pol) and not foreign:
                    raise InputError(
                        "`tracers` needs a `sacc` file with its `quantity` (cl or dl)."
                    )

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.data, self.folder)

    def files(self) -> list[Path]:
        """Every file that `load` reads."""
        files = self.selection.files()
        if self.data.lensing_template:
            files.append(template_file(self._template_spectrum))
        files += [transfer_path(key, self.folder) for key in self._transfer_keys]
        if self.data.has_maps:
            return files + self.survey.paths()
        if self.data.simulation:
            return files + self.simulator.paths()
        if self.data.tables:
            return files + table_files(self.data.tables, self.selection)
        return files + release_files(self.selection)

    @property
    def _transfer_keys(self) -> list[TransferFile]:
        return list(filter(None, transfer_keys(self.data)))

    @cached_property
    def bare_survey(self) -> "Survey":
        """Without its transfer functions, which may be yet to be estimated."""
        from .map_source import read_survey

        return read_survey(self.data, self.folder, self.selection.bandpass)

    @cached_property
    def survey(self) -> "Survey":
        if not self._transfer_keys:
            return self.bare_survey
        transfers = read_transfers(self.data, self.folder, self.bins.build())
        pairs = zip(self.bare_survey.channels, transfers, strict=True)
        return replace(self.bare_survey, channels=[replace(c, transfer=t) for c, t in pairs])

    @cached_property
    def simulator(self) -> "Simulator":
        from .simulator import Simulator

        assert self.data.simulation
        fields = self.selection.fields
        return Simulator(self.data.simulation, self.bins.build(), fields, self.folder, {})

    @property
    def _template_spectrum(self) -> TemplateLike:
        assert self.data.lensing_template
        given = self.data.lensing_template.spectrum
        return with_file(given, lambda name: str(self.selection.path(name)))

    def load(self, reporter: Reporter) -> "tuple[Spectra, Truth | None]":
        spectra, truth = self._load(reporter)
        self.selection.note_bandpasses(reporter)
        spectra = _without_empty_fields(spectra)
        if (spectra.covariance or spectra.masks) and (self.data.modes or self.data.shared_sky):
            source = "their own covariance" if spectra.covariance else "their masks"
            key = "modes" if self.data.modes else "shared_sky"
            raise InputError(f"the errors of these spectra come from {source}. Remove `{key}`.")
        if self.data.modes is not None:
            spectra = self._with_modes(spectra, np.array(self.data.modes))
        if template := self.data.lensing_template:
            reach = max(window.shape[1] for window in spectra.windows)
            used = spectra.select([template.channel]).bins.ell
            dl = read_template(self._template_spectrum, used, reach, "BB")
            spectra = delens(spectra, template.channel, dl)
        stated = self.selection.stated("aberration", "super_sample")
        return replace(spectra, **stated) if stated else spectra, truth

    def _load(self, reporter: Reporter) -> "tuple[Spectra, Truth | None]":
        selection = self.selection
        if self.data.has_maps:
            from ..maps.spectra import map_spectra

            bins = self.bins.build()
            spectra = map_spectra(self.survey, bins, pairs=selection.pairs, reporter=reporter)
            channels = (
                replace(channel, effective_frequencies=section.effective_frequencies or {})
                for channel, section in zip(spectra.channels, self.data.channels, strict=True)
            )
            return replace(spectra, channels=tuple(channels)), None
        if self.data.simulation:
            known, rng = self.simulator.truth(), np.random.default_rng(self.data.simulation.seed)
            return selection.restrict(self.simulator.spectra(known, rng, reporter)), known
        if self.data.tables:
            return read_tables(self.data.tables, selection, self.bins.build()), None
        return read_release(selection, self.bins), None

    def _with_modes(self, spectra: Spectra, modes: np.ndarray) -> Spectra:
        if self.data.tables and len(modes) == len(bins := self.bins.build()):
            modes = modes[np.isin(bins.lmin, spectra.bins.lmin)]
        return spectra.with_modes(modes)


def _without_empty_fields(spectra: Spectra) -> Spectra:
    """Drop the fields whose every spectrum has been left out."""
    used = [field for field in spectra.fields if spectra.present[:, spectra.rows_of(field)].any()]
    return spectra if len(used) == len(spectra.fields) else spectra.in_fields(used)
