"""Simulated data, from the `simulation` block of an analysis or a campaign."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from .._util.errors import InputError, blame, suggest
from .._util.files import atomic, locate, write_text
from .._util.progress import Reporter
from .._util.yaml_file import validate
from ..cosmology.boltzmann import run_camb
from ..cosmology.references import SIMULATION, Reference, truth
from ..data.bins import Bins
from ..data.channel import Channel
from ..data.layout import check_layout, check_size, stokes_of
from ..data.matrices import word
from ..data.spectra import Spectra
from ..io.beams import least_bare_fwhm
from ..maps.healpix_file import MapFile, write_map
from ..maps.map_channel import MapChannel
from ..maps.masks import Mask, MaskLike, effective_fsky, factors, make_mask, mask_paths
from ..maps.pixels import check_nside
from ..maps.spectra import map_spectra
from ..maps.survey import Survey, common_frame
from ..simulation.distortion import Distortion, source_fields, with_errors
from ..simulation.emissions import Emission, coherent
from ..simulation.instruments import INSTRUMENTS, PLANCK_HFI, Detector
from ..simulation.interpolation import interpolation_weights
from ..simulation.matrices import draw_spectra
from ..simulation.noise import Hits, red_correlation
from ..simulation.skies import SKIES, mean_dl, observed, scaled
from ..simulation.sky_maps import draw_maps, drawn_fields, latitude_mask
from ..simulation.templates import Template
from ..simulation.zones import Zones
from .map_source import read_masks
from .simulation_schema import Simulation

MAX_LMAX = 10_000
_MAPS = "maps"  # the name of the user's own foregrounds in `scale`


class Truth(NamedTuple):
    """A simulation's parameters, and its CMB spectra as D_l from l = 0."""

    parameters: Reference
    spectra: Mapping[str, np.ndarray]

    def save(self, folder: Path) -> list[str]:
        self.parameters.save(folder / "truth.yaml")
        columns = np.column_stack([np.arange(self.spectra["TT"].size), *self.spectra.values()])
        with atomic(folder / "truth.txt") as scratch:
            np.savetxt(scratch, columns, fmt="%.9g", header=" ".join(["l", *self.spectra]))
        return ["truth.yaml", "truth.txt"]


def read_truth(folder: Path) -> dict[str, np.ndarray]:
    """The spectra that `Truth.save` wrote."""
    table = np.genfromtxt(folder / "truth.txt", names=True)
    return {name: table[name] for name in table.dtype.names or () if name != "l"}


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
            if block.mask is not None and "fsky" in block.model_fields_set:
                raise InputError("give `mask` or `fsky`, not both.")
            if not block.decorrelated and block.sky != "planck":
                raise InputError("`decorrelated` applies only to the sky 'planck'. Remove it.")
            check_layout(self._channels, block.splits)
            red_correlation(self.detectors)
            if block.hits and any(detector.depth != 1 for detector in self.detectors):
                raise InputError("give `hits` or the detectors' `depth`, not both.")
            check_size(len(self.fields) * len(self.detectors) * block.splits, self.bins)
            needed, sizes = int(self.bins.lmax[-1]), [c.nside for c in self._templates]
            limit = min([MAX_LMAX, *(3 * check_nside(n) for n in [*sizes, block.nside] if n)])
            if needed > limit:
                raise InputError(f"it reaches l = {limit} only. Lower `lmax`, or raise `nside`.")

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
        for name in (*kept, *(["_fixed"] if kept and not self.block.nside else [])):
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
        return min(3 * self.block.nside, MAX_LMAX) if self.block.nside else int(self.bins.lmax[-1])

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
    def _hits(self) -> Hits | None:
        hits = self.block.hits
        return Hits(MapFile.open(self._path(hits.file)), hits.column) if hits else None

    @cached_property
    def _frame(self) -> str:
        files = [MapFile.open(c.label(0)) for c in self._templates]
        files += [self._hits.file] if self._hits else []
        if files or self.block.frame:
            files += [f for m in factors(self._mask) if isinstance(m, Mask) for f in m.headers()]
        with blame("simulation"):
            return common_frame(files, self.block.frame) or "galactic"

    @cached_property
    def _mask(self) -> MaskLike:
        return read_masks(self.block.mask, self.folder) or latitude_mask(self.block.fsky)

    @cached_property
    def _weights(self) -> np.ndarray:
        return make_mask(self._mask, self.block.nside or 512, self._frame)

    @cached_property
    def _variance(self) -> np.ndarray | None:
        return self._hits.variance(self._weights) if self._hits else None

    @cached_property
    def _zones(self) -> Zones | None:
        return None if self._variance is None else Zones.of(self._weights, self._variance)

    @cached_property
    def fsky(self) -> float:
        return self.block.fsky if self.block.mask is None else effective_fsky(self._weights)

    def paths(self) -> list[Path]:
        files = [Path(c.label(0)) for c in self._templates] + mask_paths(factors(self._mask))
        files += [self._hits.file.path] if self._hits else []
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
        fields = drawn_fields(self._sources)
        return Template(self._templates, self._mask, fields, self.lmax, mixing, self._frame)

    @cached_property
    def _random_dl(self) -> np.ndarray | float:
        return mean_dl(self.foregrounds.values(), self._sources)

    @cached_property
    def _fixed(self) -> tuple[np.ndarray | None, tuple[str, ...]]:
        return self._template.measure(self.bins, self._sources) if self._template else (None, ())

    def _cmb(self, known: Truth) -> Emission:
        spectra = {name: dl[: self.lmax] for name, dl in known.spectra.items()}
        turn = Distortion.rotation(self.block.birefringence, len(self.detectors), self.lmax)
        return turn([coherent(np.ones(len(self.detectors)), spectra)])[0]

    def _fwhm(self, detector: Detector) -> Any:
        """Its beam's width, with the unit where a bare number would be taken for a slip."""
        doubtful = detector.fwhm < least_bare_fwhm(self.block.nside or 1)
        return f"{detector.fwhm} arcmin" if doubtful else detector.fwhm

    def maps(self, known: Truth, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        assert self.block.nside
        own = self.realised(rng)
        parts = [self._cmb(known), *own.foregrounds.values(), *filter(None, [own._template])]
        parts = Distortion.of(own.detectors, self.lmax)(parts)
        options: dict = {"splits": self.block.splits, "rng": rng, "fields": self.fields}
        options |= {"variance": self._variance, "frame": self._frame}
        return draw_maps(parts, self.detectors, self.block.nside, **options)

    def spectra(self, known: Truth, rng: np.random.Generator, reporter: Reporter) -> Spectra:
        if self.block.nside:
            pairs = zip(self.detectors, self.maps(known, rng), strict=True)
            channels = [
                MapChannel(
                    d.name, d.frequency, maps, fwhm=self._fwhm(d), bandpass=d.channel.bandpass
                )
                for d, maps in pairs
            ]
            survey = Survey(channels, mask=self._weights, fields=self.fields, check_units=False)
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

    def write_maps(self, folder: Path, rest: Mapping[str, Any], reporter: Reporter) -> None:
        """Write the maps, the mask, the truth, and an analysis file with the keys `rest` too."""
        known, channels = self.truth(), []
        drawn = self.maps(known, np.random.default_rng(self.block.seed))
        names = stokes_of(self.fields)
        for index, (detector, splits) in enumerate(zip(self.detectors, drawn, strict=True)):
            reporter.progress("Simulating", index, len(self.detectors))
            stem = word(detector.name)
            files = [f"map{index + 1}_{stem}_split{s + 1}.fits" for s in range(len(splits))]
            cards = {"FREQ": (detector.frequency, "GHz"), "FWHM": (detector.fwhm, "arcmin")}
            for file, maps in zip(files, splits, strict=True):
                columns = {f"{name}_STOKES": m for name, m in zip(names, maps, strict=True)}
                write_map(
                    folder / file,
                    columns,
                    units=["uK_CMB"] * len(names),
                    frame=self._frame,
                    cards=cards,
                )
            channel: dict[str, Any] = {
                "name": detector.name,
                "frequency": detector.frequency,
                "fwhm": self._fwhm(detector),
            }
            if band := detector.channel.bandpass:
                file = f"map{index + 1}_{stem}_bandpass.txt"
                with atomic(folder / file) as scratch:
                    np.savetxt(scratch, np.c_[band.frequency, band.transmission], header="GHz")
                channel["bandpass"] = {"file": file, "unit": "GHz", "response": "intensity"}
            channels.append(channel | {"maps": files})
        reporter.progress("Simulating", 1, 1)
        write_map(
            folder / "simulated_mask.fits", {"MASK": self._weights}, units=[""], frame=self._frame
        )
        known.save(folder)
        data = {"channels": channels, "mask": "simulated_mask.fits", "fields": list(self.fields)}
        content = {"data": data, **rest, "reference": "truth.yaml"}
        write_text(
            folder / "analysis.yaml",
            yaml.safe_dump(content, sort_keys=False, default_flow_style=None),
        )
