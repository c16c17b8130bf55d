"""A set of maps with their beams, units and masks, which are read one at a time."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data import emission
from ..data.beams import gaussian_beam, pixel_window, read_beam
from ..data.channel import Bandpass, Channel
from ..data.errors import InputError, blame
from ..data.files import PathLike
from ..data.spectra import check_layout, parse_fields
from ..data.units import map_unit_factor
from .healpix_file import MapFile, frame_name, missing_as_nan
from .masked_sky import MaskedSky, spread
from .masks import Mask, MaskLike, factors, mask_paths
from .pixels import nside_of

MapLike = PathLike | np.ndarray
_FAINTEST_BEAM = 1e-3


@dataclass(frozen=True)
class Beam:
    """A file of B_l or, if `squared`, of B_l². `extension` names a FITS extension."""

    file: PathLike
    squared: bool = False
    extension: str | None = None


@dataclass(frozen=True, eq=False)
class MapChannel:
    """The maps of one channel, with a file or an array for each split.

    Attributes
    ----------
    maps
        An array is in RING order, holds I or ``[I, Q, U]`` or ``[Q, U]``, and is in µK unless
        `unit` is given.
    beam, fwhm
        B_l from l = 0 (a `Beam`, a path or an array), or a Gaussian's width in arcmin.
    unit
        In place of the header's.
    conversion
        MJy/sr per K_CMB, for maps of intensity. By default it follows from the `bandpass`.
    calibration, efficiency
        The maps are multiplied by the first, and Q and U divided by the second.
    columns
        The names of the columns of I, Q and U, if they are not the usual ones.
    mask, mask_pol, beam_pol
        In place of the survey's mask; and those for Q and U, if they differ.
    """

    name: str
    frequency: float
    maps: Sequence[MapLike]
    _: KW_ONLY
    beam: Beam | PathLike | np.ndarray | None = None
    fwhm: float | None = None
    unit: str | None = None
    conversion: float | None = None
    calibration: float = 1.0
    efficiency: float = 1.0
    columns: Sequence[str] = ()
    mask: MaskLike = None
    mask_pol: MaskLike = None
    beam_pol: Beam | PathLike | np.ndarray | None = None
    lmin: int | None = None
    lmax: int | None = None
    bandpass: Bandpass | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.maps, list | tuple):
            object.__setattr__(self, "maps", [self.maps])
        with blame(f"channel {self.name}"):
            if (self.beam is None) == (self.fwhm is None):
                raise InputError("give its `beam` or its `fwhm` (0 for none), and not both.")
            for key in ("calibration", "efficiency"):
                if not 0.1 < getattr(self, key) < 10:
                    raise InputError(f"`{key}` must be near 1. For a change of unit, set `unit`.")

    @cached_property
    def channel(self) -> Channel:
        options: dict = {"lmin": self.lmin, "lmax": self.lmax, "bandpass": self.bandpass}
        return Channel(self.name, self.frequency, **options)

    @cached_property
    def sources(self) -> list[MapFile | np.ndarray]:
        return [
            np.atleast_2d(m) if isinstance(m, np.ndarray) else MapFile.open(m) for m in self.maps
        ]

    @cached_property
    def nside(self) -> int:
        with blame(f"channel {self.name}"):
            found = {
                s.nside if isinstance(s, MapFile) else nside_of(s.shape[1]) for s in self.sources
            }
            if len(found) != 1:
                raise InputError("give it `maps`, all of one nside.")
        return found.pop()

    def label(self, split: int) -> str:
        source = self.sources[split]
        return (
            str(source.path) if isinstance(source, MapFile) else f"map {split + 1} of {self.name}"
        )

    def beam_values(self, lmax: int, reach: int, spin: int) -> np.ndarray:
        """B_l below `reach`. It must be known below `lmax`, and is continued if it ends."""
        beam = self.beam_pol if spin and self.beam_pol is not None else self.beam
        if beam is None:
            values = gaussian_beam(self.fwhm or 0.0, reach, spin)
        elif isinstance(beam, np.ndarray):
            values = beam[:reach].astype(float)
            if values.size < lmax or not np.all(values[2:lmax] > 0):
                raise InputError(f"its beam must be positive up to l = {lmax - 1}. Lower `lmax`.")
        else:
            beam = beam if isinstance(beam, Beam) else Beam(beam)
            options: dict = {"squared": beam.squared, "extension": beam.extension}
            values = read_beam(beam.file, 2, lmax, reach=reach, **options)
        if (faint := values[2:lmax] < _FAINTEST_BEAM * values[2:lmax].max()).any():
            raise InputError(
                f"its beam is below {_FAINTEST_BEAM:g} from l = {faint.argmax() + 2}. Set this "
                "channel's `lmax` to that or less."
            )
        known = lmax + int(np.append(values[lmax:] > 0, False).argmin())
        slope = min(values[known - 1] / values[known - 2], 1.0)
        beyond = values[known - 1] * slope ** np.arange(1, reach - known + 1)
        return np.concatenate([[values[2]] * 2, values[2:known], np.maximum(beyond, 1e-30)])

    def stated_unit(self, split: int, stokes: str) -> str:
        if isinstance(source := self.sources[split], MapFile):
            own = source.columns[self._column(source, stokes)][0]
            return self.unit or own
        return self.unit or "uK"

    def factor(self, split: int, stokes: str) -> float:
        """µK_CMB per unit of one Stokes parameter, with its calibration and HEALPix's sign."""
        source, unit = self.sources[split], self.stated_unit(split, stokes)
        sign = -1 if stokes == "U" and isinstance(source, MapFile) and source.iau else 1
        with blame(self.label(split)):
            factor = map_unit_factor(unit, self.channel, self.conversion)
        return sign * factor * self.calibration / (1 if stokes == "I" else self.efficiency)

    def _column(self, file: MapFile, stokes: str) -> str:
        names = dict(zip("QU" if len(self.columns) == 2 else "IQU", self.columns, strict=False))
        return file.column(names[stokes]) if stokes in names else file.stokes(stokes)

    def read(self, split: int, stokes: str) -> np.ndarray:
        """One Stokes parameter in the map's own unit, with NaN for missing pixels."""
        source = self.sources[split]
        if isinstance(source, MapFile):
            return source.read(self._column(source, stokes))
        held = {1: "I", 2: "QU", 3: "IQU"}.get(len(source), "")
        if stokes not in held:
            raise InputError(f"{self.label(split)}: it has no Stokes {stokes}. Change `fields`.")
        return missing_as_nan(np.array(source[held.index(stokes)], dtype=np.float32))


class Group(NamedTuple):
    """The channels whose maps of one spin share a mask."""

    mask: MaskLike
    spin: int
    channels: list[int]


@dataclass(frozen=True, eq=False)
class Survey:
    """Channels of maps. Every channel has the same number of splits.

    Attributes
    ----------
    mask, mask_pol
        A `Mask`, a path, a RING array, or a list of them to multiply. The second is for Q and U,
        if they have their own.
    fields
        Any of T, E and B.
    frame
        "galactic", "equatorial" or "ecliptic", if the headers do not say.
    pixel_window
        Whether the maps are means over pixels, as real ones are.
    remove_dipole
        Whether a monopole and a dipole are fitted on the kept sky, and subtracted from I.
    purify
        Whether B modes are purified of the E modes that the mask mixes in.
    check_units
        Whether to refuse maps that are far from the level of the sky.
    """

    channels: Sequence[MapChannel]
    _: KW_ONLY
    mask: MaskLike = None
    mask_pol: MaskLike = None
    fields: Sequence[str] = ("T",)
    frame: str | None = None
    pixel_window: bool = True
    remove_dipole: bool = True
    purify: bool = True
    check_units: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", parse_fields(self.fields))
        check_layout(
            [c.channel for c in self.channels], len(self.channels[0].maps) if self.channels else 0
        )
        seen: dict[tuple, str] = {}
        for channel in self.channels:
            if len(channel.maps) != self.splits:
                raise InputError(
                    f"channel {channel.name} has {len(channel.maps)} `maps`, and the first has "
                    f"{self.splits}. Give every channel the same number of splits."
                )
            for split, source in enumerate(channel.sources):
                for stokes in self.stokes:
                    channel.factor(split, stokes)
                if isinstance(source, MapFile):
                    if (key := (source.path.resolve(), *channel.columns)) in seen:
                        raise InputError(
                            f"{source.path}: it is given twice, the first time for channel "
                            f"{seen[key]}. In `maps`, give each split its own file."
                        )
                    seen[key] = channel.name
        object.__setattr__(self, "frame", common_frame(self._headers(), self.frame))

    @property
    def splits(self) -> int:
        return len(self.channels[0].maps)

    @property
    def spins(self) -> list[int]:
        return sorted({0 if name == "T" else 2 for name in self.fields})

    @property
    def stokes(self) -> str:
        return "".join("QU" if spin else "I" for spin in self.spins)

    @cached_property
    def groups(self) -> list[Group]:
        groups: dict[tuple, Group] = {}
        for spin in self.spins:
            for index, c in enumerate(self.channels):
                choices = (c.mask_pol, self.mask_pol, c.mask, self.mask)[0 if spin else 2 :]
                parts = factors(next((mask for mask in choices if mask is not None), None))
                key = (spin, *(p if isinstance(p, Mask) else id(p) for p in parts))
                groups.setdefault(key, Group(parts, spin, [])).channels.append(index)
        return list(groups.values())

    def _masks(self) -> list[Mask]:
        parts = (part for group in self.groups for part in factors(group.mask))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Mask)))

    def _headers(self) -> list[MapFile]:
        maps = [s for c in self.channels for s in c.sources if isinstance(s, MapFile)]
        return maps + [file for mask in self._masks() for file in mask.headers()]

    def paths(self) -> list[Path]:
        """The files of the maps and the masks."""
        maps = [s.path for c in self.channels for s in c.sources if isinstance(s, MapFile)]
        return maps + mask_paths(self._masks())

    def transfer(self, index: int, lmax: int, reach: int, spin: int) -> np.ndarray:
        """A channel's beam times its pixel window below `reach`, for an analysis below `lmax`."""
        channel = self.channels[index]
        with blame(f"channel {channel.name}"):
            if lmax > 3 * channel.nside:
                raise InputError(
                    f"maps of nside {channel.nside} support an lmax of up to {3 * channel.nside}, "
                    f"not {lmax}. Lower `lmax`, for the bins or for this channel."
                )
            beam = channel.beam_values(lmax, reach, spin)
        return beam * pixel_window(channel.nside, reach, spin) if self.pixel_window else beam

    def coefficients(
        self, index: int, split: int, spin: int, sky: MaskedSky, lmax: int, *, purify: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """One masked map in µK: ``[field, coefficient]`` of T or of E and B; and some pixels."""
        channel, stokes = self.channels[index], "QU" if spin else "I"
        maps, scales = (
            [channel.read(split, s) for s in stokes],
            [channel.factor(split, s) for s in stokes],
        )
        dipole, sample = sky.dipole(maps[0])
        if self.check_units:
            with blame(channel.label(split)):
                _check_level(abs(scales[0]) * spread(sample), channel.channel, spin)
        if spin:
            maps[1] *= scales[1] / scales[0]
            alm = sky.spin_two(maps[0], maps[1], lmax, purify=purify)
        else:
            alm = sky.scalar(maps[0], lmax, dipole * self.remove_dipole)[None]
        return np.multiply(alm, scales[0], out=alm), scales[0] * sample


def common_frame(files: Sequence[MapFile], stated: str | None) -> str | None:
    """The one frame of those files that state theirs."""
    frame, witness = frame_name(stated), "`frame`"
    if stated and not frame:
        raise InputError("`frame` must be galactic, equatorial or ecliptic.")
    for file in files:
        if frame and file.frame and file.frame != frame:
            raise InputError(
                f"{file.path}: its frame is {file.frame}, but that of {witness} is {frame}. "
                "Give `maps` and a `mask` of one frame."
            )
        if file.frame and not frame:
            frame, witness = file.frame, str(file.path)
    return frame


def _check_level(size: float, channel: Channel, spin: int) -> None:
    """Refuse a map whose fluctuations, in µK, are far from those of the sky at its frequency."""

    def relative(sed: emission.Sed, frequency: float) -> float:
        at_pivot = sed(np.array(frequency)) / emission.cmb(np.array(frequency))
        return float(emission.law([channel], sed)[0] / at_pivot)

    dust = 40 * relative(lambda nu: emission.modified_blackbody(nu, 1.6, 19.4), 217.0)
    synchrotron = 100 * relative(lambda nu: emission.power_law(nu, -3.0), 23.0)
    usual = np.sqrt(100**2 + dust**2 + synchrotron**2) * (0.1 if spin else 1)
    tolerance = 100 if spin else 30
    if size > usual * tolerance or size < usual / tolerance:
        raise InputError(
            f"its fluctuations are {size:.3g} µK, where the sky's are about {usual:.2g}, so its "
            "unit must be wrong. Give the true `unit` (or, for no sky, `check_units: false`)."
        )
