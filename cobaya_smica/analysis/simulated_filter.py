"""The `filter` of a simulation: on its maps, and as a transfer function."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._util.errors import InputError, suggest
from .._util.progress import Reporter
from ..data.bins import Bins
from ..data.transfer import Transfer, TransferMatrix, with_lower_bins
from ..maps.grid_array import OnGrid
from ..maps.hits import hits_density
from ..maps.survey import Survey
from ..maps.transfer_estimate import estimate_transfer
from ..maps.transfer_spectra import SimulatedSky
from ..simulation.ring_filter import RingFilter
from ..simulation.transfer_skies import BANDS, SKIES, InputSky, band_edges, input_skies
from .filter_schema import SimulatedFilterBlock
from .footprint import Footprint
from .transfer_source import read_transfer, transfer_path

TRANSFER_FILE = "transfer.npz"


class SimulatedFilter:
    """The filters of some detectors, given every detector's footprint by its name."""

    def __init__(self, block: SimulatedFilterBlock, footprints: Mapping[str, Footprint]) -> None:
        given, names = block.degree, list(footprints)
        degrees = given if isinstance(given, dict) else dict.fromkeys(names, given)
        for name in degrees.keys() - names:
            raise InputError(
                f"`filter` names '{name}', which is no detector. {suggest(name, names)}"
            )
        if len(used := {footprints[name] for name in degrees}) != 1:
            raise InputError(
                "the `filter` needs detectors of one footprint. Name them, as in `degree: {93: 3}`."
            )
        footprint = used.pop()
        if not footprint.keys.has_maps:
            raise InputError("a `filter` acts on maps. Give the simulation `nside` or `car`.")
        self._block, self._grid, self._folder = block, footprint.grid, footprint.folder
        grid, whole, weights = footprint.grid, block.span == "ring", footprint.mask > 0
        if footprint.hits:
            weights |= hits_density(footprint.hits, 0, grid) > 0
        if block.weighted and footprint.variance is not None:
            weights = weights / footprint.variance
        made = {d: RingFilter(grid, weights, d, whole_rings=whole) for d in set(degrees.values())}
        self._filters = {name: made[degree] for name, degree in degrees.items()}
        self._transfer: Transfer | None = None

    @property
    def names(self) -> list[str]:
        """Of the filtered detectors."""
        return list(self._filters)

    def paths(self) -> list[Path]:
        return [transfer_path(key, self._folder)] if (key := self._block.transfer) else []

    def apply(self, name: str, splits: list[np.ndarray]) -> list[np.ndarray]:
        """One detector's maps, filtered."""
        return list(map(self._filters[name], splits)) if name in self._filters else splits

    def _pair(self, sky: InputSky) -> SimulatedSky:
        """A sky before and after each detector's filter."""
        made = {own: OnGrid(own(sky.maps), self._grid) for own in set(self._filters.values())}
        filtered = {name: made[own] for name, own in self._filters.items()}
        return SimulatedSky(OnGrid(sky.maps, self._grid), filtered, sky.pure_b, sky.band)

    def estimate(
        self, survey: Survey, bins: Bins, count: int, bands: int, reporter: Reporter
    ) -> TransferMatrix:
        """From `count` skies in each of so many `bands`."""
        skies = map(self._pair, input_skies(survey, self.names, bins, count, bands))
        wider = with_lower_bins(bins, band_edges(bins, bands))
        return estimate_transfer(survey, wider, skies, reporter=reporter)

    def transfer(self, survey: Survey, bins: Bins) -> Transfer | None:
        """That which the block names or, by default, one that is estimated at the first call."""
        block = self._block
        if self._transfer is None and block.transfer:
            self._transfer = read_transfer(block.transfer, self._folder, bins)
        elif self._transfer is None and "transfer" not in block.model_fields_set:
            self._transfer = self.estimate(survey, bins, SKIES, BANDS, Reporter())
        return self._transfer

    def corrected(self, survey: Survey, bins: Bins) -> Survey:
        """The survey, with the transfer function on each filtered channel."""
        transfer = self.transfer(survey, bins)
        channels = [
            replace(c, transfer=transfer) if c.name in self._filters else c for c in survey.channels
        ]
        return replace(survey, channels=channels)

    def write(self, survey: Survey, bins: Bins, folder: Path, channels: list[dict]) -> None:
        """Name the transfer function in an analysis file's `channels`. A new one is saved."""
        key: str | dict | None = None
        if given := self._block.transfer:
            path = str(transfer_path(given, self._folder).resolve())
            key = given.model_dump(exclude_unset=True) | {
                "matrix" if given.matrix else "file": path
            }
        elif isinstance(transfer := self.transfer(survey, bins), TransferMatrix):
            transfer.save(folder / (key := TRANSFER_FILE))
        for channel in channels:
            if key and channel["name"] in self._filters:
                channel["transfer"] = copy(key)
