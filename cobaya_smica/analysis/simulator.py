"""Simulated data, from the `simulation` block of an analysis or a campaign."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._util.errors import InputError, blame, suggest
from .._util.files import locate
from .._util.progress import Reporter
from .._util.yaml_file import validate
from ..cosmology.boltzmann import run_camb
from ..cosmology.references import SIMULATION, truth
from ..data.bins import Bins
from ..data.channel import Channel
from ..data.layout import check_layout, check_size
from ..data.spectra import Spectra
from ..io.beams import least_bare_fwhm
from ..maps.grid_array import OnGrid
from ..maps.map_channel import MapChannel
from ..maps.map_file import open_file
from ..maps.masks import effective_fsky
from ..maps.spectra import map_spectra
from ..maps.survey import Survey
from ..simulation.distortion import Distortion, source_fields, with_errors
from ..simulation.emissions import Emission, coherent
from ..simulation.instruments import INSTRUMENTS, PLANCK_HFI, Detector
from ..simulation.interpolation import interpolation_weights
from ..simulation.matrices import draw_spectra
from ..simulation.noise import red_correlation
from ..simulation.skies import SKIES, mean_dl, observed, scaled
from ..simulation.sky_maps import View, draw_maps, drawn_fields
from ..simulation.templates import Template
from ..simulation.zones import Zones
from .footprint import Footprint
from .simulated_filter import SimulatedFilter
from .simulation_schema import Simulation
from .truth import Truth

MAX_LMAX = 10_000
_MAPS = "maps"  # the name of the user's own foregrounds in `scale`


@dataclass(frozen=True, eq=False)
class Simulator:
    """Paths are relative to `folder`. `settings` are the inference's arguments of CAMB."""

    block: Simulation
    bins: Bins
    fields: Sequence[str]
    folder: Path
    settings: Mapping[str, Any]

    def __post_init__(self) -> None:
        block = self.block
        with blame("simulation"):
            if block.sky not in SKIES:
                raise InputError(f"there is no `sky` '{block.sky}'. {suggest(block.sky, SKIES)}")
            if not block.decorrelated and block.sky != "planck":
                raise InputError("`decorrelated` applies only to the sky 'planck'. Remove it.")
            check_layout(self._channels, block.splits)
            if block.lensing_template and "B" not in self.fields:
                raise InputError("a `lensing_template` is for B modes. Add B to `fields`.")
            red_correlation(self.detectors)
            self._check_footprints()
            check_size(len(self.fields) * len(self.detectors) * block.splits, self.bins)
            needed, sizes = int(self.bins.lmax[-1]), [c.grid.lmax for c in self._templates]
            limit = min([MAX_LMAX, *sizes, self.lmax])
            if needed > limit:
                raise InputError(
                    f"it reaches l = {limit} only. Lower `lmax`, or raise `nside`, or make the "
                    "`car` pixels smaller."
                )

    def _check_footprints(self) -> None:
        block, names = self.block, [detector.name for detector in self.detectors]
        listed = [name for keys in block.footprints for name in keys.detectors]
        if wrong := [name for name in listed if name not in names or listed.count(name) > 1]:
            raise InputError(
                f"`footprints` must name each detector once at most, but has '{wrong[0]}'. "
                f"{suggest(wrong[0], names)}"
            )
        for keys in (block, *block.footprints):
            if keys.mask is not None and "fsky" in keys.model_fields_set:
                raise InputError("give `mask` or `fsky`, not both.")
            if block.footprints and not keys.has_maps:
                raise InputError(
                    "`footprints` need maps. Give each, and the rest, `nside` or `car`."
                )
        for detector, footprint in zip(self.detectors, self.footprints, strict=True):
            keys = footprint.keys
            if keys.hits and detector.depth != 1:
                raise InputError("give `hits` or the detectors' `depth`, not both.")
            uneven = keys.hits or (keys.has_maps and detector.depth != 1)
            if keys.weighting != "uniform" and not uneven:
                raise InputError("`weighting` needs `hits`, or maps of detectors with a `depth`.")

    def _path(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    @cached_property
    def detectors(self) -> Sequence[Detector]:
        listed, changes = self._instrument(), self.block.detectors
        names = [detector.name for detector in listed]
        for name in changes.keys() - {"*", *names}:
            raise InputError(
                f"`detectors` names '{name}', which is not one. {suggest(name, names)}"
            )
        detectors = []
        for detector in listed:
            for change in filter(None, (changes.get("*"), changes.get(detector.name))):
                keys = asdict(detector)
                if change.keys() & {"bandwidth", "bandpass"}:  # a new band replaces the old one
                    keys |= {"bandwidth": 0, "bandpass": None, "response": None}
                with blame("detectors"):
                    detector = validate(Detector, keys | change)
            if detector.bandpass:
                detector = replace(detector, bandpass=str(self._path(detector.bandpass)))
            detectors.append(detector)
        return detectors

    @property
    def _channels(self) -> list[Channel]:
        return [detector.channel for detector in self.detectors]

    @property
    def _true_channels(self) -> list[Channel]:
        return [detector.true_channel for detector in self.detectors]

    @property
    def _sources(self) -> str:
        return source_fields(self.fields, self.detectors, bool(self.block.birefringence))

    def realised(self, rng: np.random.Generator) -> "Simulator":
        """The simulator of one sky, whose detectors' `scatter` has been drawn."""
        if not any(detector.scatter for detector in self.detectors):
            return self
        shifted = any("band_shift" in detector.scatter for detector in self.detectors)
        kept = () if shifted else ("foregrounds", "_random_dl", "_template")
        for name in (*kept, *(["_fixed"] if kept and not self.block.has_maps else [])):
            getattr(self, name)  # cached here, so that every sky shares it
        other = replace(self) if shifted else copy(self)
        vars(other)["detectors"] = with_errors(self.detectors, rng)
        return other

    def _instrument(self) -> Sequence[Detector]:
        given = self.block.instrument
        if self.block.frequencies is not None:
            known = {detector.frequency: detector for detector in PLANCK_HFI}
            if given != "planck" or not set(self.block.frequencies) <= set(known):
                raise InputError(
                    f"`frequencies` chooses among Planck's, {list(known)}. For others, list the "
                    "detectors under `instrument`."
                )
            return [known[frequency] for frequency in self.block.frequencies]
        if not isinstance(given, str):
            with blame("instrument"):
                return [validate(Detector, detector) for detector in given]
        if given not in INSTRUMENTS:
            raise InputError(f"there is no `instrument` '{given}'. {suggest(given, INSTRUMENTS)}")
        return INSTRUMENTS[given]

    @property
    def lmax(self) -> int:
        if not self.block.has_maps:
            return int(self.bins.lmax[-1])
        return min(max(footprint.grid.lmax for footprint in self.footprints), MAX_LMAX)

    @cached_property
    def _templates(self) -> list[MapChannel]:
        if (maps := self.block.foregrounds) is None:
            return []
        if maps.frequencies:
            key, given = "{frequency}", [Channel(name, float(name)) for name in maps.frequencies]
        else:
            key, given = "{channel}", self._channels
        return [
            MapChannel(
                c.name,
                c.frequency,
                [self._path(maps.file.replace(key, c.name))],
                fwhm=0,
                unit=maps.unit,
                bandpass=c.bandpass,
            )
            for c in given
        ]

    @cached_property
    def _footprint(self) -> Footprint:
        """That of the detectors that have none of their own. Its frame is the sky's."""
        return Footprint(self.block, self.folder, [open_file(c.label(0)) for c in self._templates])

    @cached_property
    def footprints(self) -> list[Footprint]:
        """Each detector's."""
        own: dict[str, Footprint] = {}
        for keys in self.block.footprints:
            own |= dict.fromkeys(keys.detectors, Footprint(keys, self.folder))
        return [own.get(detector.name, self._footprint) for detector in self.detectors]

    @cached_property
    def filter(self) -> SimulatedFilter | None:
        footprints = {d.name: f for d, f in zip(self.detectors, self.footprints, strict=True)}
        with blame("simulation"):
            return SimulatedFilter(self.block.filter, footprints) if self.block.filter else None

    @cached_property
    def _zones(self) -> Zones | None:
        own = self._footprint
        return None if own.variance is None else Zones.of(own.weights, own.variance)

    @cached_property
    def fsky(self) -> float:
        block, own = self.block, self._footprint
        if block.mask is None and block.weighting == "uniform":
            return block.fsky
        return effective_fsky(own.weights, own.grid)

    def paths(self) -> list[Path]:
        files = [Path(c.label(0)) for c in self._templates]
        files += [path for one in dict.fromkeys(self.footprints) for path in one.paths()]
        files += self.filter.paths() if self.filter else []
        return files + [locate(d.bandpass) for d in self.detectors if d.bandpass]

    @property
    def _cosmology(self) -> dict[str, float]:
        inputs = SIMULATION | self.block.cosmology
        if "cosmomc_theta" in inputs:
            del inputs["H0"]
        return inputs

    @property
    def camb_call(self) -> tuple[dict[str, Any], int]:
        """The arguments and the lmax that decide the `truth`."""
        # An accuracy of 1 leaves TT low by 5% at l = 4000.
        accuracy = {"lens_potential_accuracy": 4 if self.block.sky == "ground" else 1}
        # Lensing brings power from smaller scales.
        return {**accuracy, **self.settings, **self._cosmology}, max(self.lmax, 2500)

    def truth(self) -> Truth:
        with blame("simulation.cosmology"):
            cmb = run_camb(*self.camb_call)
        return Truth(truth(self._cosmology, cmb.derived), cmb.spectra)

    @cached_property
    def foregrounds(self) -> dict[str, Emission]:
        """Those of the named sky, which are drawn anew each time."""
        name = self.block.sky if self.block.decorrelated else "planck_coherent"
        fsky = self.fsky
        with blame("simulation"):
            parts = observed(lambda nu: SKIES[name](nu, self.lmax, fsky), self._true_channels)
            scale = self.block.scale
            if self.block.foregrounds:  # a `Template` takes its own factor
                scale = {name: factor for name, factor in scale.items() if name != _MAPS}
            return scaled(parts, scale, len(self.detectors))

    @cached_property
    def _template(self) -> Template | None:
        if (maps := self.block.foregrounds) is None:
            return None
        mixing = np.eye(len(self.detectors))
        if maps.frequencies:
            with blame("simulation.foregrounds"):
                given = [channel.frequency for channel in self._templates]
                mixing = interpolation_weights(given, self._true_channels)
        elif any(detector.band_shift for detector in self.detectors):
            raise InputError("simulation: a `band_shift` needs `foregrounds` by `frequencies`.")
        mixing = mixing * self.block.scale.get(_MAPS, 1.0) ** 0.5
        fields, own = drawn_fields(self._sources), self._footprint
        return Template(self._templates, own.any_mask, fields, self.lmax, mixing, own.frame)

    @cached_property
    def _random_dl(self) -> np.ndarray | float:
        return mean_dl(self.foregrounds.values(), self._sources)

    @cached_property
    def _fixed(self) -> tuple[np.ndarray | None, tuple[str, ...]]:
        return self._template.measure(self.bins, self._sources) if self._template else (None, ())

    @cached_property
    def _delensed(self) -> np.ndarray:
        """The D_l that the lensing template takes out of BB."""
        settings, lmax = self.camb_call
        return self.block.lensing_template * run_camb(settings | {"r": 0}, lmax).spectra["BB"]

    def _cmb(self, known: Truth) -> Emission:
        spectra = {name: dl[: self.lmax] for name, dl in known.spectra.items()}
        if self.block.lensing_template:
            spectra["BB"] = spectra["BB"] - self._delensed[: self.lmax]
        turn = Distortion.rotation(self.block.birefringence, len(self.detectors), self.lmax)
        return turn([coherent(np.ones(len(self.detectors)), spectra)])[0]

    def channel_keys(self, detector: Detector, footprint: Footprint) -> dict[str, Any]:
        """Those of a channel of its maps, apart from the files."""
        # A beam's width has its unit where a bare number would be taken for a slip.
        doubtful = detector.fwhm < least_bare_fwhm(footprint.grid.lmax // 3)
        keys: dict[str, Any] = {"name": detector.name, "frequency": detector.frequency}
        keys["fwhm"] = f"{detector.fwhm} arcmin" if doubtful else detector.fwhm
        if footprint.keys.weighting != "uniform":
            keys["weighting"] = footprint.keys.weighting
        if footprint.grid.lmax < self.bins.lmax[-1]:
            keys["lmax"] = 2 * footprint.grid.lmax // 3  # above it, the pixels alias the sky
        return keys

    def maps(self, known: Truth, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        """Each detector's splits in turn, as ``[Stokes parameter, pixel]`` of its footprint."""
        assert self.block.has_maps
        own = self.realised(rng)
        parts = [self._cmb(known), *own.foregrounds.values(), *filter(None, [own._template])]
        parts = Distortion.of(own.detectors, self.lmax)(parts)
        options: dict = {"splits": self.block.splits, "rng": rng, "fields": self.fields}
        views = [View(footprint.grid, footprint.variance) for footprint in self.footprints]
        drawn = draw_maps(parts, self.detectors, views, frame=self._footprint.frame, **options)
        names = (detector.name for detector in self.detectors)
        return map(self.filter.apply, names, drawn) if self.filter else drawn

    def survey(self, known: Truth, rng: np.random.Generator) -> Survey:
        """One sky's maps, ready to be measured."""
        masks = {one: OnGrid(one.mask, one.grid) for one in self.footprints}
        each = zip(self.detectors, self.footprints, self.maps(known, rng), strict=True)
        alike = {(f, d.depth): d for d, f in zip(self.detectors, self.footprints, strict=True)}
        hits = {(f, depth): f.hits_of(d) for (f, depth), d in alike.items()}
        channels = [
            MapChannel(
                **self.channel_keys(detector, footprint),
                maps=[OnGrid(maps, footprint.grid) for maps in splits],
                mask=masks[footprint],
                hits=hits[footprint, detector.depth],
                bandpass=detector.channel.bandpass,
            )
            for detector, footprint, splits in each
        ]
        return Survey(channels, fields=self.fields, check_units=False)

    def spectra(self, known: Truth, rng: np.random.Generator, reporter: Reporter) -> Spectra:
        spectra = self._observed(known, rng, reporter)
        if not self.block.lensing_template:
            return spectra
        window = spectra.in_fields("B").window
        return replace(spectra, delensed=window @ self._delensed[: window.shape[1]])

    def _observed(self, known: Truth, rng: np.random.Generator, reporter: Reporter) -> Spectra:
        if self.filter or self.block.has_maps:
            survey = self.survey(known, rng)
            survey = self.filter.corrected(survey, self.bins) if self.filter else survey
            return map_spectra(survey, self.bins, reporter=reporter)
        own, sources = self.realised(rng), self._sources
        distortion = Distortion.of(own.detectors, self.lmax)
        sky = mean_dl([self._cmb(known)], sources) + own._random_dl
        sky = distortion.apply(sky, self.fields, sources)
        options: dict = {"splits": self.block.splits, "rng": rng, "fields": self.fields}
        fixed, warnings = own._fixed
        if fixed is not None:
            fixed = distortion.apply(fixed, self.fields, sources, self.bins)
        for text in warnings:
            reporter.warn(text)
        options |= {"fixed": fixed, "zones": self._zones}
        spectra = draw_spectra(sky, self.detectors, self.bins, fsky=self.fsky, **options)
        return replace(spectra, warnings=warnings) if warnings else spectra
