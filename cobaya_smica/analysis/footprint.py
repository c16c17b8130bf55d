"""Where some detectors of a simulation look: their pixels, their mask and their depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..maps.car import Car
from ..maps.grid import Grid
from ..maps.grid_array import OnGrid
from ..maps.healpix import Healpix
from ..maps.hits import Hits
from ..maps.map_file import AnyFile, common_frame
from ..maps.masked_sky import TAPER_PIXELS
from ..maps.masks import Mask, MaskLike, factors, mask_on, mask_paths, unrotated_headers
from ..simulation.instruments import Detector
from ..simulation.noise import detector_variance, hits_variance
from ..simulation.sky_maps import latitude_mask
from .map_source import read_hits, read_masks
from .simulation_schema import FootprintKeys

_NSIDE = 512  # of the mask and the hits, if no maps are made
_TAPER = 2.0  # degrees, at the edges of a CAR patch that has no mask


@dataclass(frozen=True, eq=False)
class Footprint:
    """Paths are relative to `folder`. The `others` are files that must be in the same frame."""

    keys: FootprintKeys
    folder: Path
    others: Sequence[AnyFile] = ()

    @cached_property
    def hits(self) -> Hits | None:
        return read_hits(self.keys.hits, self.folder) if self.keys.hits else None

    @cached_property
    def _given_mask(self) -> list[Mask]:
        return read_masks(self.keys.mask, self.folder) or []

    @cached_property
    def frame(self) -> str:
        files = [*self.others, *([self.hits.header] if self.hits else [])]
        if files or self.keys.frame or self.keys.car:
            files += unrotated_headers(self._given_mask)
        return common_frame(files, self.keys.frame) or (
            "equatorial" if self.keys.car else "galactic"
        )

    @cached_property
    def grid(self) -> Grid:
        if self.keys.nside or not (car := self.keys.car):
            return Healpix(self.keys.nside or _NSIDE, self.frame)
        fejer = car.rings == "fejer"
        return Car.covering(car.resolution, car.dec, car.ra, fejer=fejer, frame=self.frame)

    @cached_property
    def _mask(self) -> MaskLike:
        if (
            self.keys.mask is None
            and self.grid.cover < 1
            and "fsky" not in self.keys.model_fields_set
        ):
            width = max(_TAPER, float(np.degrees(TAPER_PIXELS * self.grid.pixel)))
            return Mask(apodise=width, taper="smooth")
        return self._given_mask or latitude_mask(self.keys.fsky)

    @cached_property
    def mask(self) -> np.ndarray:
        """On the `grid`."""
        return mask_on(self.grid, self._mask)

    @cached_property
    def variance(self) -> np.ndarray | None:
        """``[pixel]``: the noise power over the stated one, if there are `hits`."""
        return hits_variance(self.hits, self.mask, self.grid) if self.hits else None

    @cached_property
    def weights(self) -> np.ndarray:
        """The `mask`, times the depth if the maps are weighted."""
        if self.keys.weighting == "uniform" or self.variance is None:
            return self.mask
        return self.mask * (self.variance.min() / self.variance)

    @property
    def any_mask(self) -> MaskLike:
        """The `weights`, in a form that any grid can take."""
        plain = self.weights is self.mask and self.grid.cover == 1
        return self._mask if plain else OnGrid(self.weights, self.grid)

    def hits_of(self, detector: Detector) -> OnGrid | None:
        """In proportion to each pixel's inverse variance, if the depth is uneven."""
        if (variance := detector_variance(detector, self.grid, self.variance)) is None:
            return None
        hits = self.grid.areas(slice(None)) / variance
        return OnGrid((hits / hits.max()).astype(np.float32), self.grid)

    def paths(self) -> list[Path]:
        hits = [self.hits.header.path] if self.hits else []
        return mask_paths(factors(self._given_mask)) + hits
