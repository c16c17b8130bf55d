"""A set of maps with their masks, which are read one at a time."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from .._util.errors import InputError, blame
from ..data.channel import Channel, parse_fields
from ..data.layout import check_layout, stokes_of
from ..sky import sed as emission
from .frames import stated_frame
from .grid import Grid
from .healpix_file import MapFile
from .hits import Hits
from .map_channel import MapChannel, Weighting
from .map_file import AnyFile, common_frame
from .masks import Mask, MaskLike, factors, mask_paths, unrotated_headers
from .single_map import FileMap


class Group(NamedTuple):
    """The channels whose maps of one spin share a mask, a footprint and a weighting."""

    mask: MaskLike
    spin: int
    channels: list[int]


@dataclass(frozen=True, eq=False)
class Survey:
    """A set of maps, with their masks and the options for measuring their spectra.

    Every channel has the same number of splits.

    Attributes
    ----------
    channels
        A `MapChannel` for each frequency band.
    mask, mask_pol
        A `Mask`, a path, an array, or a list of them to multiply. The second is for Q and U,
        if they have their own.
    fields
        Any of T, E and B.
    frame
        "galactic", "equatorial" or "ecliptic", for HEALPix maps and masks whose headers do not say.
        Channels may differ in frame, and in grid.
    pixel_window
        Whether the maps are means over pixels, as real ones are.
    remove_dipole
        Whether a monopole and a dipole are fitted on the kept sky, and subtracted from I.
    purify
        Whether B modes are purified of the E modes that the mask mixes in.
    premasked
        Whether the maps were already multiplied by their mask. By default, any that looks so is
        refused.
    check_units
        Whether to refuse maps that are far from the level of the sky.
    weighting
        "uniform", or "inverse_variance": the mask is multiplied by the depth that `hits` gives.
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
    premasked: bool | None = None
    check_units: bool = True
    weighting: Weighting = "uniform"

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
                if isinstance(source, FileMap) and not channel.lensing_template:
                    if (key := (source.file.path.resolve(), *channel.columns)) in seen:
                        raise InputError(
                            f"{source.label}: it is given twice, the first time for channel "
                            f"{seen[key]}. In `maps`, give each split its own file."
                        )
                    seen[key] = channel.name
            with blame(f"channel {channel.name}"):
                if (channel.weighting or self.weighting) not in get_args(Weighting):
                    raise InputError("`weighting` must be uniform or inverse_variance.")
                if self.is_weighted(channel) and not channel.depths:
                    raise InputError(
                        "it has no `hits` to be weighted by. Give those, or `weighting: uniform`."
                    )
        object.__setattr__(self, "frame", stated_frame(self.frame))
        if len(frames := {grid.frame for grid in self.grids}) == 1:
            object.__setattr__(self, "frame", self.frame or frames.pop())

    def is_weighted(self, channel: MapChannel) -> bool:
        """Tell whether a channel's pixels are weighted by their inverse variance.

        Parameters
        ----------
        channel
            One of its channels.

        Returns
        -------
        bool
            By the channel's own `weighting`, or else the survey's.
        """
        return (channel.weighting or self.weighting) == "inverse_variance"

    def is_averaged(self, channel: MapChannel) -> bool:
        """Tell whether a channel's maps have a pixel window.

        Parameters
        ----------
        channel
            One of its channels.

        Returns
        -------
        bool
            By the channel's own `pixel_window`, or else the survey's.
        """
        return self.pixel_window if channel.pixel_window is None else channel.pixel_window

    def is_premasked(self, channel: MapChannel) -> bool | None:
        """Tell whether a channel's maps were multiplied by their mask already.

        Parameters
        ----------
        channel
            One of its channels.

        Returns
        -------
        bool or None
            By the channel's own `premasked`, or else the survey's. None if neither says.
        """
        return self.premasked if channel.premasked is None else channel.premasked

    @cached_property
    def grids(self) -> list[Grid]:
        """The pixels of each channel's maps, with their frame."""
        stated = {c.grid.frame for c in self.channels} - {None}
        files = [file for c in self.channels if not c.frame for file in _files(c)]
        tables = [file for file in files if isinstance(file, MapFile)]
        if self.frame:
            common_frame(tables, self.frame)
        headers = unrotated_headers(self._masks()) + [hits.header for hits in self._hits()]
        grids = [c.grid.in_frame(c.grid.frame or self.frame) for c in self.channels]
        unknown = [c.name for c, grid in zip(self.channels, grids, strict=True) if not grid.frame]
        if unknown and (len(stated) > 1 or len({type(grid) for grid in grids}) > 1):
            raise InputError(
                f"channel {unknown[0]} does not state its frame, and that of the others may "
                "differ. Give it a `frame`."
            )
        if len(known := {grid.frame for grid in grids} - {None}) > 1:
            self._check_mixed_frames(grids, [f for f in headers if f.frame not in known])
            return grids
        stating = common_frame(files, self.frame) and any(file.frame for file in files)
        frame = common_frame([*files, *headers], None if stating else next(iter(known), None))
        return [grid.in_frame(grid.frame or frame) for grid in grids]

    def _check_mixed_frames(self, grids: list[Grid], others: list[AnyFile]) -> None:
        """Masks are rotated between the maps' frames. The `others` state none of those."""
        common_frame(others, grids[0].frame)
        users: dict[Path | int, set] = {}
        for channel, grid in zip(self.channels, grids, strict=True):
            for part in (part for spin in self.spins for part in self._mask_of(channel, spin)):
                bare = isinstance(part, np.ndarray) and not hasattr(part, "wcs")
                paths = [file.path for file in unrotated_headers([part]) if not file.frame]
                for key in [id(part)] if bare else paths:
                    users.setdefault(key, set()).add(grid.frame)
        shared = [key for key, frames in users.items() if len(frames) > 1]
        if shared and not self.frame:
            raise InputError(
                f"{shared[0] if isinstance(shared[0], Path) else 'the mask'}: it does not state "
                "its frame, and serves maps of several. Give the `frame`."
            )

    def mask_frame(self, index: int, spin: int) -> str | None:
        """Give the frame of a channel's mask, for a file that states none.

        Parameters
        ----------
        index
            The channel's index.
        spin
            0 for T, or 2 for E and B.

        Returns
        -------
        str or None
            That of the channel's maps or, for a mask that the channels share, the survey's `frame`.
        """
        channel = self.channels[index]
        own = channel.mask is not None
        if spin:
            own = channel.mask_pol is not None or (own and self.mask_pol is None)
        return (None if own else self.frame) or self.grids[index].frame

    @property
    def splits(self) -> int:
        """The number of maps of each channel."""
        return len(self.channels[0].maps)

    @property
    def spins(self) -> list[int]:
        """The spins of its fields: 0 for T, and 2 for E and B."""
        return sorted({0 if name == "T" else 2 for name in self.fields})

    @property
    def stokes(self) -> str:
        """The Stokes parameters that its fields need: "I", "QU" or "IQU"."""
        return stokes_of(self.fields)

    @cached_property
    def groups(self) -> list[Group]:
        """The sets of channels that share a mask, a spin and a kind of grid."""
        groups: dict[tuple, Group] = {}
        for spin in self.spins:
            for index, (channel, grid) in enumerate(zip(self.channels, self.grids, strict=True)):
                parts = self._mask_of(channel, spin)
                key: tuple = (spin, grid.family, self.is_weighted(channel))
                key += tuple(p if isinstance(p, Mask) else id(p) for p in parts)
                groups.setdefault(key, Group(parts, spin, [])).channels.append(index)
        return list(groups.values())

    def group_of(self, index: int, spin: int) -> Group:
        """Find a channel among the `groups`.

        Parameters
        ----------
        index
            The channel's index.
        spin
            0 for T, or 2 for E and B.

        Returns
        -------
        Group
            The group that holds it.
        """
        return next(g for g in self.groups if g.spin == spin and index in g.channels)

    def finest(self, channels: Sequence[int]) -> Grid:
        """Choose a grid for several channels.

        Parameters
        ----------
        channels
            Their indices.

        Returns
        -------
        Grid
            The finest of their grids, among those that cover the least sky.
        """
        return min((self.grids[index] for index in channels), key=lambda g: (g.cover, g.pixel))

    def _mask_of(self, channel: MapChannel, spin: int) -> list:
        choices = (channel.mask_pol, self.mask_pol, channel.mask, self.mask)[0 if spin else 2 :]
        return factors(next((mask for mask in choices if mask is not None), None))

    def _masks(self) -> list[Mask]:
        parts = (p for spin in self.spins for c in self.channels for p in self._mask_of(c, spin))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Mask)))

    def _hits(self) -> list[Hits]:
        return list(
            dict.fromkeys(h for c in self.channels for h in c.depths if isinstance(h, Hits))
        )

    def paths(self) -> list[Path]:
        """The files of the maps, their hits and the masks."""
        files = [file for channel in self.channels for file in _files(channel)]
        files += [hits.header for hits in self._hits()]
        return [file.path for file in files] + mask_paths(self._masks())

    def transfer(self, index: int, lmax: int, reach: int, spin: int) -> np.ndarray:
        """Give a channel's beam times its pixel window.

        Parameters
        ----------
        index
            The channel's index.
        lmax
            The end of the analysis, up to which the beam must be known.
        reach
            The number of multipoles to give. A beam that ends sooner is continued.
        spin
            0 for T, or 2 for E and B.

        Returns
        -------
        ndarray
            That product, from l = 0.
        """
        channel, grid = self.channels[index], self.grids[index]
        with blame(f"channel {channel.name}"):
            if lmax > grid.lmax:
                raise InputError(
                    f"maps of {grid} support an lmax of up to {grid.lmax}, not {lmax}. Lower "
                    "`lmax`, for the bins or for this channel."
                )
            beam = channel.beam_values(lmax, reach, spin)
        return beam * grid.window(reach, spin) if self.is_averaged(channel) else beam


def _files(channel: MapChannel) -> list[AnyFile]:
    return [source.file for source in channel.sources if isinstance(source, FileMap)]


def check_level(size: float, channel: Channel, spin: int) -> None:
    """Refuse a map whose fluctuations, in µK, are far from those of the sky at its frequency."""

    def relative(sed: emission.Sed, frequency: float) -> float:
        at_pivot = sed(np.array(frequency)) / emission.cmb(np.array(frequency))
        return float(emission.law([channel], sed)[0] / at_pivot)

    dust = 40 * relative(lambda nu: emission.modified_blackbody(nu, 1.6, 19.4), 217.0)
    synchrotron = 100 * relative(lambda nu: emission.power_law(nu, -3.0), 23.0)
    usual = np.sqrt(100**2 + dust**2 + synchrotron**2) * (0.1 if spin else 1)
    tolerance = 100 if spin else 30
    if size == 0:
        raise InputError("it is blank on the kept sky. Check the `maps` and the `fields`.")
    if size > usual * tolerance or size < usual / tolerance:
        raise InputError(
            f"its fluctuations are {size:.3g} µK, where the sky's are about {usual:.2g}, so its "
            "unit must be wrong. Give the true `unit` (or, for no sky, `check_units: false`)."
        )
