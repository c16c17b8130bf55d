"""The spectra of simulated skies before and after their filters, under a survey's masks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._util.errors import InputError
from .._util.progress import Reporter
from ..data.bins import Bins
from ..data.transfer import SPECTRA, filter_pairs
from .coverage import Coverage
from .map_channel import MapChannel
from .single_map import MapLike, open_map
from .spectra import map_spectra
from .survey import Survey

_BATCH = 12  # maps: more share the masks' work, but their cross-spectra are wasted


class SimulatedSky(NamedTuple):
    """One sky with no noise, before and after the filters.

    Attributes
    ----------
    unfiltered
        A path or an array, as for a `MapChannel`.
    filtered
        One map for every channel, or a mapping from the names of the filtered channels.
    pure_b
        Whether it has only B modes. Otherwise its polarisation is all or mostly E.
    band
        The ``(lmin, lmax)`` outside which it has no power, if there is one.
    """

    unfiltered: MapLike
    filtered: MapLike | Mapping[str, MapLike]
    pure_b: bool = False
    band: tuple[int, int] | None = None


class SkySpectra(NamedTuple):
    """``[pair of filters, spectrum, bin]`` of one sky, with and without the filters."""

    filtered: np.ndarray
    unfiltered: np.ndarray


@dataclass(frozen=True, eq=False)
class Filters:
    """The distinct filters of a survey. One filter under two masks counts as two.

    Attributes
    ----------
    index
        Each filtered channel's filter, from 1.
    examples
        The index of a channel of each filter.
    masks
        For each filter, the first that has its masks, counting from 0.
    """

    survey: Survey
    index: dict[str, int]
    examples: list[int]
    masks: list[int]

    @classmethod
    def of(cls, survey: Survey, sky: SimulatedSky) -> "Filters":
        given = _by_channel(survey, sky)
        if unknown := sorted(given.keys() - {channel.name for channel in survey.channels}):
            raise InputError(f"there are filtered maps of '{unknown[0]}', which is not a channel.")
        index: dict[str, int] = {}
        examples: dict[tuple, int] = {}
        for number, channel in enumerate(survey.channels):
            if channel.name in given:
                masks = tuple(i for i, g in enumerate(survey.groups) if number in g.channels)
                maps = given[channel.name]
                key = masks, Path(maps).resolve() if isinstance(maps, str | PathLike) else id(maps)
                examples.setdefault(key, number)
                index[channel.name] = 1 + list(examples).index(key)
        groups = [key[0] for key in examples]
        return cls(survey, index, list(examples.values()), list(map(groups.index, groups)))

    @property
    def count(self) -> int:
        """With filter 0, which is none."""
        return len(self.examples) + 1

    def measure(
        self, skies: Iterable[SimulatedSky], bins: Bins, reporter: Reporter
    ) -> Iterator[tuple[SimulatedSky, SkySpectra, np.ndarray]]:
        """Each sky with its spectra, and the masks' sky fractions as ``[filter, field]``."""
        size = max(1, _BATCH // (len(self.examples) + len(set(self.masks))))
        batch: list[SimulatedSky] = []
        for sky in skies:
            if len(batch) == size or (batch and batch[0].pure_b != sky.pure_b):
                yield from self._measure(batch, bins, reporter)
                batch = []
            batch.append(sky)
        yield from self._measure(batch, bins, reporter)

    def _measure(
        self, skies: Sequence[SimulatedSky], bins: Bins, reporter: Reporter
    ) -> Iterator[tuple[SimulatedSky, SkySpectra, np.ndarray]]:
        survey, masks, channels = self.survey, sorted(set(self.masks)), []
        for sky in skies:
            given = _by_channel(survey, sky)
            if given.keys() != self.index.keys():
                raise InputError("every simulated sky needs filtered maps of the same channels.")
            channels += [
                self._channel(k, given[survey.channels[i].name])
                for k, i in enumerate(self.examples)
            ]
            channels += [self._channel(m, sky.unfiltered, filtered=False) for m in masks]
        fields = [x for x in survey.fields if x != "T" or not skies[0].pure_b]
        # A filter may leave a field as it was. Scaled, such a map is not refused as a copy.
        scales = 1 + np.arange(len(channels)) / 100
        channels = [
            replace(channel, name=f"simulation {number + 1}", calibration=scales[number])
            for number, channel in enumerate(channels)
        ]
        options: dict = {"purify": survey.purify, "remove_dipole": survey.remove_dipole}
        batch = Survey(channels, fields=fields, check_units=False, **options)
        spectra = map_spectra(batch, bins, reporter=reporter)
        count, each = len(channels), len(channels) // len(skies)
        dl = np.zeros((len(bins), 3, 3, count, count))
        fsky = np.zeros((self.count, 3))
        for x, y in product(fields, repeat=2):
            own = spectra.dl[:, spectra.rows_of(x), spectra.rows_of(y)]
            dl[:, "TEB".index(x), "TEB".index(y)] = own / np.outer(scales, scales)
            fsky[1:, "TEB".index(x)] = spectra.fsky[spectra.rows_of(x)][: self.count - 1]
        x, y = np.transpose([["TEB".index(field) for field in name] for name in SPECTRA])
        dl = dl[:, x, y].transpose(2, 3, 1, 0)
        # The places of each pair's maps. Filter 0 is seen through the mask of its partner.
        plain = len(self.examples) + np.searchsorted(masks, [0, *self.masks])
        i, j = np.transpose(filter_pairs(self.count))
        before = np.array([plain[np.where(i, i, j)], plain[j]])
        after = np.where([i, j], [i - 1, j - 1], before)
        for number, sky in enumerate(skies):
            filtered, unfiltered = (dl[*(places + number * each)] for places in (after, before))
            yield sky, SkySpectra(filtered, unfiltered), fsky

    @cached_property
    def _weights(self) -> dict[int, dict[str, Any]]:
        """For each of the `masks`, the keys that weight a map as the real ones are weighted."""
        survey, found = self.survey, {}
        coverage = Coverage(survey, pure=survey.purify, lmin=2)
        for first in set(self.masks):
            groups = {spin: survey.group_of(self.examples[first], spin) for spin in survey.spins}
            premasked = survey.is_premasked(survey.channels[self.examples[first]])
            found[first] = {
                "mask_pol" if spin else "mask": group.mask if premasked else coverage.as_mask(group)
                for spin, group in groups.items()
            }
        return found

    def _channel(self, number: int, maps: MapLike, *, filtered: bool = True) -> MapChannel:
        """A simulated map with the weights of a filter's real ones."""
        survey, real = self.survey, self.survey.channels[self.examples[number]]
        stated = open_map(maps, "a simulated map").grid.frame
        return MapChannel(
            real.name,
            real.frequency,
            [maps],
            fwhm=0,
            unit=unit_of(maps, survey.stokes[-1]),
            frame=None if stated else survey.grids[self.examples[number]].frame,
            premasked=filtered and bool(survey.is_premasked(real)),
            pixel_window=survey.is_averaged(real),
            **self._weights[self.masks[number]],
        )


def unit_of(maps: MapLike, stokes: str) -> str | None:
    """Only ratios matter, so a file that states no unit is taken to be in µK."""
    return None if open_map(maps, "a simulated map").unit(stokes) else "uK"


def _by_channel(survey: Survey, sky: SimulatedSky) -> Mapping[str, MapLike]:
    if isinstance(sky.filtered, Mapping):
        return sky.filtered
    return dict.fromkeys((channel.name for channel in survey.channels), sky.filtered)
