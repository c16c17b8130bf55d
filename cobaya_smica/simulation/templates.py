"""Foregrounds from the user's own maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._util.errors import InputError
from .._util.progress import Reporter
from ..data.bins import Bins
from ..data.layout import stokes_of
from ..maps import harmonics
from ..maps.grid import Grid
from ..maps.grid_array import OnGrid
from ..maps.map_channel import MapChannel
from ..maps.masks import MaskLike, mask_on, moments
from ..maps.spectra import map_spectra
from ..maps.survey import Survey
from ..sky.shapes import dl_factor
from .emissions import Realisation, as_rows


@dataclass(frozen=True, eq=False)
class Template:
    """Maps with no beam and no noise, which are the same in every simulated sky.

    Its `mean` is its masked spectra, with no correction for the `mask` but its mean square. The
    mask is made in the maps' `frame`. Each detector sees ``mixing[detector, channel]`` times the
    maps of the `channels`.
    """

    channels: Sequence[MapChannel]
    mask: MaskLike
    fields: str
    lmax: int
    mixing: np.ndarray
    frame: str | None = None

    def _stokes(self, channel: MapChannel) -> np.ndarray:
        parameters = stokes_of(self.fields)
        maps = np.array([channel.read(0, s) * channel.factor(0, s) for s in parameters], np.float32)
        if np.isnan(maps).any():
            raise InputError(
                f"{channel.label(0)}: a foreground map must have every pixel. Fill it."
            )
        return maps

    def _grid(self, channel: MapChannel) -> Grid:
        return channel.grid.in_frame(self.frame)

    def _coefficients(self, maps: np.ndarray, grid: Grid) -> np.ndarray:
        """They are zero beyond what the grid supports."""
        alm = harmonics.from_stokes(maps, self.lmax, grid)
        return harmonics.filtered(alm, np.arange(self.lmax) < grid.lmax)

    @cached_property
    def _unmasked(self) -> list[np.ndarray]:
        given = [self._coefficients(self._stokes(c), c.grid) for c in self.channels]
        return list(np.tensordot(self.mixing, given, 1).astype(np.complex64))

    def draw(self, fields: str, nside: int, rng: np.random.Generator) -> Realisation:
        return self._unmasked.__getitem__

    def mean(self) -> Mapping[str, np.ndarray]:
        masks = {grid: mask_on(grid, self.mask) for grid in set(map(self._grid, self.channels))}
        fields: list[np.ndarray] = []
        for channel in self.channels:
            maps, weights = self._stokes(channel), masks[grid := self._grid(channel)]
            if "T" in self.fields:
                maps[0] -= np.average(maps[0], weights=weights * grid.areas(slice(None)))
            alm = self._coefficients(
                maps * (weights / float(moments(weights, grid)[1]) ** 0.5), grid
            )
            fields += map(harmonics.by_multipole, alm)
        count = len(self.fields)
        dl = harmonics.cross_spectra(fields) * dl_factor(np.arange(self.lmax))[:, None, None]
        return {
            x + y: self.mixing @ dl[:, i::count, j::count] @ self.mixing.T
            for i, x in enumerate(self.fields)
            for j, y in enumerate(self.fields)
        }

    def measure(self, bins: Bins, fields: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
        """``[bin, row, row]``: its spectra as an analysis of maps finds them; and any warning."""
        channels = [
            MapChannel(c.name, c.frequency, [OnGrid(self._stokes(c), self._grid(c))], fwhm=0)
            for c in self.channels
        ]
        options: dict = {"pixel_window": False, "check_units": False, "premasked": False}
        survey = Survey(channels, mask=self.mask, fields=fields, frame=self.frame, **options)
        try:
            dl = map_spectra(survey, bins, reporter=Reporter()).dl
        except InputError as error:  # direct draws need no mask or bins that maps could use
            window, masked = bins.window(), as_rows(self.mean(), fields)
            warning = (
                "the spectra of `foregrounds` keep what the mask mixes between multipoles, and "
                f"between E and B, because {error}"
            )
            return np.tensordot(window.toarray(), masked[: window.shape[1]], 1), (warning,)
        mixing = np.kron(np.eye(len(fields)), self.mixing)
        return mixing @ dl @ mixing.T, ()
