"""The maps of one channel, with their units and their beam."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..data.channel import Channel
from ..data.transfer import Transfer
from ..io.beams import Beam, map_beam
from ..sky.bandpass import Bandpass
from ..sky.units import map_unit_factor
from .frames import stated_frame
from .grid import Grid
from .hits import HitsLike, as_hits
from .masks import MaskLike
from .single_map import MapLike, Source, open_map

Weighting = Literal["uniform", "inverse_variance"]


@dataclass(frozen=True, eq=False)
class MapChannel:
    """The maps of one channel, with a file or an array for each split.

    Attributes
    ----------
    name, frequency
        The channel's name, and its frequency in GHz.
    maps
        An array holds I or ``[I, Q, U]`` or ``[Q, U]``: HEALPix maps in RING order, or a pixell
        map. It may be a masked array, and is in µK unless it is a Quantity or `unit` is given.
    beam, fwhm
        B_l from l = 0 (a `Beam`, a path or an array), or a Gaussian's width in arcmin.
    unit
        In place of the header's.
    conversion
        MJy/sr per K_CMB, for maps of intensity. By default it follows from the `bandpass`.
    calibration, efficiency
        The maps are multiplied by the first, and Q and U divided by the second.
    columns
        The names of the columns or extensions of I, Q and U, if they are not the usual ones.
    mask, mask_pol, beam_pol
        In place of the survey's mask; and those for Q and U, if they differ.
    premasked, pixel_window, weighting
        In place of the survey's.
    hits
        A map of hits or of inverse variances (a `Hits`, a path or an array), or one for each split.
    convention
        The sign of U, in place of the header's: "cosmo", which is HEALPix's, or "iau".
    frame
        In place of the header's.
    transfer
        What its filter does to its spectra: a `TransferFunction` or a `TransferMatrix`.
    lmin, lmax
        The range of multipoles in which it is used, if that is narrower than the bins'.
    bandpass
        Its transmission, over which the SEDs are integrated.
    lensing_template
        Whether it is one. Its map may then be far fainter than the sky, and serve every split.
    """

    name: str
    frequency: float
    maps: Sequence[MapLike]
    _: KW_ONLY
    beam: Beam | PathLike | np.ndarray | None = None
    fwhm: float | str | None = None
    unit: str | None = None
    conversion: float | None = None
    calibration: float = 1.0
    efficiency: float = 1.0
    columns: Sequence[str] = ()
    mask: MaskLike = None
    mask_pol: MaskLike = None
    beam_pol: Beam | PathLike | np.ndarray | None = None
    premasked: bool | None = None
    hits: HitsLike | Sequence[HitsLike] | None = None
    weighting: Weighting | None = None
    convention: Literal["cosmo", "iau"] | None = None
    frame: str | None = None
    pixel_window: bool | None = None
    transfer: Transfer | None = None
    lmin: int | None = None
    lmax: int | None = None
    bandpass: Bandpass | None = None
    lensing_template: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.maps, list | tuple):
            object.__setattr__(self, "maps", [self.maps])
        with blame(f"channel {self.name}"):
            if (self.beam is None) == (self.fwhm is None):
                raise InputError("give its `beam` or its `fwhm` (0 for none), and not both.")
            for key in ("calibration", "efficiency"):
                if not 0.1 < getattr(self, key) < 10:
                    raise InputError(f"`{key}` must be near 1. For a change of unit, set `unit`.")
            if self.convention not in (None, "cosmo", "iau"):
                raise InputError("`convention` is the sign of U. Give cosmo or iau.")
            if len(self.depths) not in (0, len(self.maps)):
                raise InputError("give one map of `hits`, or one for each of its `maps`.")
            object.__setattr__(self, "frame", stated_frame(self.frame))

    @cached_property
    def depths(self) -> list[HitsLike]:
        """The hits of each split, if it has any."""
        if self.hits is None:
            return []
        given = list(
            map(as_hits, self.hits if isinstance(self.hits, list | tuple) else [self.hits])
        )
        return given * len(self.maps) if len(given) == 1 else given

    @cached_property
    def channel(self) -> Channel:
        """Its name, band and range of multipoles, as a `Channel`."""
        options: dict = {"lmin": self.lmin, "lmax": self.lmax, "bandpass": self.bandpass}
        return Channel(self.name, self.frequency, **options)

    @cached_property
    def sources(self) -> list[Source]:
        """Each split's map, opened but not yet read."""
        return [
            open_map(m, f"map {split + 1} of {self.name}", self.columns)
            for split, m in enumerate(self.maps)
        ]

    @cached_property
    def grid(self) -> Grid:
        """The pixels of its maps, with the frame that it or its files state, if they do."""
        grids = [source.grid for source in self.sources]
        frames = {self.frame or grid.frame for grid in grids} - {None}
        with blame(f"channel {self.name}"):
            if len({grid.in_frame(None) for grid in grids}) != 1 or len(frames) > 1:
                raise InputError("give it `maps`, all of one nside or CAR geometry, and one frame.")
        return grids[0].in_frame(next(iter(frames), None))

    def label(self, split: int) -> str:
        """Name one of its maps, for messages.

        Parameters
        ----------
        split
            The split's index, from 0.

        Returns
        -------
        str
            The file's path, or a description of the array.
        """
        return self.sources[split].label

    def beam_values(self, lmax: int, reach: int, spin: int) -> np.ndarray:
        """Give its beam, without the pixel window.

        Parameters
        ----------
        lmax
            The end of the analysis, up to which the beam must be known.
        reach
            The number of multipoles to give. A beam that ends sooner is continued.
        spin
            0 for T, or 2 for E and B.

        Returns
        -------
        ndarray
            B_l from l = 0.
        """
        beam = self.beam_pol if spin and self.beam_pol is not None else self.beam
        return map_beam(beam, self.fwhm, self.grid.lmax // 3, lmax, reach, spin)

    def stated_unit(self, split: int, stokes: str) -> str:
        """Give the unit of one of its maps.

        Parameters
        ----------
        split
            The split's index, from 0.
        stokes
            "I", "Q" or "U".

        Returns
        -------
        str
            `unit` if it is given, and otherwise the map's own.
        """
        own = self.sources[split].unit(stokes)
        return self.unit or own

    def _iau(self, split: int) -> bool:
        return self.convention == "iau" if self.convention else self.sources[split].iau

    def factor(self, split: int, stokes: str) -> float:
        """Give the factor that converts what `read` returns.

        Parameters
        ----------
        split
            The split's index, from 0.
        stokes
            "I", "Q" or "U".

        Returns
        -------
        float
            µK_CMB per unit of the map, with its calibration and HEALPix's sign of U.
        """
        unit = self.stated_unit(split, stokes)
        sign = -1 if stokes == "U" and self._iau(split) else 1
        with blame(self.label(split)):
            factor = map_unit_factor(unit, self.channel, self.conversion)
        return sign * factor * self.calibration / (1 if stokes == "I" else self.efficiency)

    def read(self, split: int, stokes: str) -> np.ndarray:
        """Read one Stokes parameter of one split.

        Parameters
        ----------
        split
            The split's index, from 0.
        stokes
            "I", "Q" or "U".

        Returns
        -------
        ndarray
            The map in its own unit, with NaN for pixels that are marked as missing.
        """
        return self.sources[split].read(stokes)
