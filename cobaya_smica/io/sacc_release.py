"""SACC files of other pipelines: mflike, PSpipe, BBPower and NaMaster."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import sacc

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..data.channel import parse_fields
from ..data.spectra import Spectra
from ..sky.bandpass import Convention
from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor
from ..sky.units import unit_factor
from .data_vector import DataVector
from .release import ChannelChoice, Release, channel_options, listed
from .sacc_format import open_file
from .sacc_tracers import TracerLists, Tracers
from .sacc_windows import in_dl, point_windows

_TYPES = re.compile(
    r"(?:cmb_polarization_)?cl_([0eb]{2})|cmb_temperature(?:Polarization)?_cl(_[eb])?"
)


def read_sacc(
    path: PathLike,
    *,
    quantity: str,
    channels: ChannelChoice = (),
    tracers: TracerLists | None = None,
    tracers_pol: TracerLists | None = None,
    fields: str | Sequence[str] | None = None,
    unit: str = "uK2",
    windows: str | None = None,
    response: Convention = "intensity",
    covariance: bool | None = None,
    covariance_file: PathLike | None = None,
    noise_file: PathLike | None = None,
    fiducial_file: PathLike | None = None,
    **options: Any,
) -> Spectra:
    """Read the spectra, free of beams, that another pipeline wrote.

    Parameters
    ----------
    path
        The SACC file.
    quantity
        "cl" or "dl": what the values are, which SACC's data types do not tell.
    channels
        The names of those to keep; or for each name, options of `Channel`; or whole channels. By
        default, all that the tracers stand for.
    tracers, tracers_pol
        For each channel's name, the tracers of its splits; and those of spin 2, if they differ.
    fields
        By default all with a covariance, and else T if the file has it.
    unit
        That of the values, such as "uK2" or "K2".
    windows
        "cl" or "dl": what the windows act on. By default their sums tell.
    response
        The convention of the tracers' bandpasses, as in `Bandpass`.
    covariance
        Whether to use the file's, which needs spectra free of noise. Otherwise errors follow from
        each channel's `fsky`, and the auto-spectra must keep their noise. By default it is used,
        unless a channel states an `fsky`.
    covariance_file, noise_file, fiducial_file
        SACC files with the same data points: mflike's `cov_Bbl_file`, and BBPower's two others.
    **options
        Those of `spectra_from_vector`.

    Returns
    -------
    Spectra
        The file's spectra.
    """
    with blame(path):
        chosen = channel_options(channels)
        if covariance is None and (covariance_file or fiducial_file):
            covariance = True
        # A `Channel` has an fsky of 1 unless one is stated.
        unstated = (None,) if isinstance(channels, Mapping) else (None, 1)
        counts_modes = any(own.get("fsky") not in unstated for own in chosen.values())
        file = SaccFile(
            open_file(path, "spectra"),
            covariance_file=covariance_file,
            noise_file=noise_file,
            fiducial_file=fiducial_file,
        )
        if covariance and file.source.covariance is None:
            raise InputError(
                "it has no covariance. Give the `covariance_file`, or else each channel's `fsky`."
            )
        given = file.source.covariance is not None
        used = given and (not counts_modes if covariance is None else covariance)
        release = file.release(
            quantity,
            Tracers(file.main.tracers, file.tracer_names, list(chosen), tracers, tracers_pol),
            fields=fields or (None if used or "T" not in file.fields else "T"),
            unit=unit,
            acts_on=windows,
            response=response,
            covariance=used,
        )
        if given and not used and covariance is None:
            release = release.noting(
                "the file's covariance is not used, since the channels state an `fsky`. Say which "
                "you mean with `covariance: true` or `covariance: false`."
            )
        return release.spectra(channels=chosen, **options)


@dataclass
class SaccFile:
    """A SACC file, and any others that hold more of its data points."""

    main: sacc.Sacc
    _: KW_ONLY
    covariance_file: PathLike | None = None
    noise_file: PathLike | None = None
    fiducial_file: PathLike | None = None

    def __post_init__(self) -> None:
        self.source = _companion(self.covariance_file) if self.covariance_file else self.main
        self._spectra = {
            index: name
            for index, point in enumerate(self.main.data)
            if len(point.tracers) == 2 and (name := _spectrum(point.data_type))
        }
        if not self._spectra:
            raise InputError("it has no spectra of the types cl_00, cl_0e, cl_ee and so on.")

    @property
    def fields(self) -> set[str]:
        return set("".join(set(self._spectra.values())))

    @property
    def tracer_names(self) -> set[str]:
        return {name for index in self._spectra for name in self.main.data[index].tracers}

    def release(
        self,
        quantity: str,
        tracers: Tracers,
        *,
        fields: str | Sequence[str] | None = None,
        unit: str = "uK2",
        acts_on: str | None = None,
        response: Convention = "intensity",
        covariance: bool = True,
    ) -> Release:
        """The points of the kept `tracers`. The options are those of `read_sacc`."""
        if quantity not in ("cl", "dl") or acts_on not in ("cl", "dl", None):
            raise InputError(
                "state `quantity`, and any `windows`, as cl or dl: a SACC file does not say which."
            )
        entries = self._entries(tracers, parse_fields(fields or "TEB"))
        points = [self.main.data[index] for index in entries]
        ell = np.array([point.tags["ell"] for point in points], dtype=float)
        places = [[tracers.place(*end) for end in ends] for ends in entries.values()]
        rows = np.array(list(entries))
        if self.source is not self.main:
            with blame(self.covariance_file):
                rows = _matches(points, self.source)
        with_windows = [self.source.data[row] for row in rows]
        windows, index = point_windows(with_windows if "window" in with_windows[0].tags else points)
        vector = DataVector(
            dl=np.array([point.value for point in points]),
            spectrum=np.array([x + y for (x, _), (y, _) in entries.values()]),
            channels=np.array([[place[0] for place in ends if place] for ends in places]),
            splits=[[place[1] for place in ends if place] for ends in places],
            windows=windows,
            window_index=index,
            covariance=self.source.covariance.dense[np.ix_(rows, rows)] if covariance else None,
            noise=_values(points, self.noise_file),
            fiducial=_values(points, self.fiducial_file),
        ).in_fields(fields)
        vector = in_dl(vector, ell, quantity, acts_on).scaled(unit_factor(unit))
        used = dict.fromkeys(end for ends in entries.values() for end in ends)
        bands, notes = tracers.bands(used, response)
        return Release(vector, bands=bands, notes=notes + self._left_out(tracers))

    def _entries(self, tracers: Tracers, fields: Sequence[str]) -> dict[int, list[tuple[str, str]]]:
        """By the index of each point that is kept: the field and the tracer of its two maps."""
        entries = {}
        for index, name in self._spectra.items():
            pair = self.main.data[index].tracers
            if name.count("T") == 1:
                # mflike and PSpipe write ET as cl_0e, with the tracer of spin 2 first.
                scalar, polarised = map(tracers.spin, pair if name[0] == "T" else pair[::-1])
                name = name[::-1] if scalar > polarised else name
            ends = list(zip(name, pair, strict=True))
            if all(end[0] in fields and tracers.place(*end) for end in ends):
                entries[index] = ends
        if not entries:
            raise InputError(f"it has no spectra of {', '.join(fields)} between these `tracers`.")
        return entries

    def _left_out(self, tracers: Tracers) -> list[str]:
        """Notes on what the user did not choose to leave out."""
        types = Counter(p.data_type for i, p in enumerate(self.main.data) if i not in self._spectra)
        notes = []
        if types:
            notes.append(f"its {types.total()} points of type {listed(list(types))} are not used.")
        if names := tracers.passed_over:
            notes.append(f"the spectra of the tracers {listed(names)} are not used.")
        if "smica_format" in self.main.metadata:
            notes.append("its own ranges and settings are not used. For them, give no `quantity`.")
        return notes

    def quantity_by_level(self, unit: str) -> str:
        """Whether spectra of the CMB alone are C_l or D_l, which differ far more than skies do."""
        ratios = []
        for name in ("TT", "EE", "BB"):
            points = [self.main.data[i] for i, own in self._spectra.items() if own == name]
            ell = np.array([point.tags["ell"] for point in points], dtype=float)
            values = np.array([point.value for point in points]) * unit_factor(unit)
            ratio = values / np.interp(ell, np.arange(6000), fiducial(name, 6000))
            ratios.append(np.array([ratio, ratio * dl_factor(ell)])[:, (ell > 20) & (ell < 3000)])
        if (found := np.hstack(ratios)).size:
            for quantity, level in zip(("dl", "cl"), np.median(found, axis=1), strict=True):
                if 0.5 < level < 2:
                    return quantity
        raise InputError(
            "as C_l or D_l in µK², its values are not the CMB's, so its conventions must be "
            "stated. Give `quantity` and `unit` to `read_bandpowers`, and save the result."
        )


def _spectrum(data_type: str) -> str | None:
    """The two fields of a SACC data type."""
    if not (match := _TYPES.fullmatch(data_type)):
        return None
    return (match[1] or "0" + (match[2] or "0")[-1]).upper().replace("0", "T")


def _companion(path: PathLike) -> sacc.Sacc:
    with blame(path):
        return open_file(path, "spectra")


def _matches(points: Sequence[Any], other: sacc.Sacc) -> np.ndarray:
    """The index in another file of each point. The files' orders may differ."""

    def key(point: Any) -> tuple:
        return point.data_type, *point.tracers, round(float(point.tags.get("ell", 0)), 3)

    index = {key(point): number for number, point in enumerate(other.data)}
    if missing := [key(point) for point in points if key(point) not in index]:
        raise InputError(
            "it has no {} of {} × {} at l = {:g}. Give the file that goes with the spectra.".format(
                *missing[0]
            )
        )
    return np.array([index[key(point)] for point in points])


def _values(points: Sequence[Any], path: PathLike | None) -> np.ndarray | None:
    """Those of the same points in another file."""
    if path is None:
        return None
    with blame(path):
        other = _companion(path)
        return np.array(other.mean, dtype=float)[_matches(points, other)]
