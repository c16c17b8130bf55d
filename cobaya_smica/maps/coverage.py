"""Reading a survey's maps under a mask, which must also deal with the pixels that they lack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from .._util.errors import InputError, blame
from ..io.beams import gaussian_beam
from . import harmonics
from .gaps import fill_gaps, wide_gaps
from .grid import OUTSIDE, Grid, sky_means
from .grid_array import OnGrid
from .hits import Hits, hits_density
from .holes import Holes
from .masked_sky import TAPER_PIXELS, MaskedSky, MissingPixels, RoughMask, spread
from .masks import TAPERS, Mask, factors, mask_on
from .missing import blanks_as_nan
from .premasked import TaperCheck
from .regrid import holding, regrid
from .survey import Group, Survey, check_level

T = TypeVar("T")

_MOST_FILLED = 0.005  # of the kept pixels; spectra are biased by up to twice the share
_FAINT = 1e-3  # of the mask's peak: cutting off less makes no edge


class Measured(NamedTuple):
    """One masked map in µK: ``[field, coefficient]`` of T, or of E and B, in its own frame.

    At the sky's `sample`, it has the map's values and, if it has hits, its relative noise power.
    """

    alm: np.ndarray
    values: np.ndarray
    variance: np.ndarray | None


class Coverage:
    """Maps as they enter the transforms.

    Missing pixels are masked in every map that shares their mask. That leaves sharp edges, which
    purification cannot have: for it, narrow gaps are filled, wide ones are tapered, and rough
    weights are smoothed.

    Parameters
    ----------
    pure
        Whether B modes are purified.
    lmin
        The lowest multipole that is used, which sets the width of the tapers.
    fill
        Whether narrow gaps are filled in every map.
    """

    def __init__(self, survey: Survey, *, pure: bool, lmin: int, fill: bool = False) -> None:
        self.survey, self._pure, self._lmin, self._fill = survey, pure, lmin, fill
        self._lacking: dict[str, int] = {}
        self._remedies: set[str] = set()
        self._smoothed = False
        self._notes: set[str] = set()
        self._last: dict[str, tuple] = {}

    def under_mask(self, groups: Sequence[Group], work: Callable[[np.ndarray, Grid], T]) -> T:
        """Do `work` with the weights that the groups' masks all allow, and their grid.

        Most maps lack no kept pixel, so they are searched only once one is found to.
        """
        joint = Group(None, groups[0].spin, [index for g in groups for index in g.channels])
        grid = self.survey.finest(joint.channels)
        weights = self._weights(groups[0], grid)
        for group in groups[1:]:
            np.minimum(weights, self._weights(group, grid), out=weights)
        self._smoothed = False
        while True:
            try:
                return work(weights, grid)
            except MissingPixels:
                mend = self._without_gaps
            except RoughMask:
                mend = self._without_roughness
            weights = mend(joint, weights, grid)

    def skies(
        self, group: Group, weights: np.ndarray, source: Grid
    ) -> Iterator[tuple[MaskedSky, list[int]]]:
        """The mask on each grid of a group, with the channels that have that grid."""
        grids = self.survey.grids
        for grid in dict.fromkeys(grids[index] for index in group.channels):
            own = [index for index in group.channels if grids[index] == grid]
            with blame(f"channel {self.survey.channels[own[0]].name}"):
                sky = MaskedSky(regrid(weights, source, grid), grid, smoothed=self._smoothed)
            yield sky, own

    def measure(self, index: int, split: int, spin: int, sky: MaskedSky, lmax: int) -> Measured:
        survey, channel = self.survey, self.survey.channels[index]
        maps = self._read(index, split, spin, sky)
        scales = [channel.factor(split, s) for s in ("QU" if spin else "I")]
        if spin and scales[1] != scales[0]:
            maps[1] *= scales[1] / scales[0]
        with blame(channel.label(split)):
            if holes := self._holes(index, spin, sky):
                transfer = survey.transfer(index, 3, sky.grid.lmax, spin)
                holes.fill(maps[0], maps[1], transfer, scales[0])
            if self._fills(spin):
                self._fill_gaps(maps, sky, channel.label(split), spin)
            dipole, sample = sky.dipole(maps[0])
            if survey.check_units and not channel.lensing_template:
                for some in (sample, *(u[sky.sample] for u in maps[1:])):
                    check_level(abs(scales[0]) * spread(some), channel.channel, spin)
        averaged = survey.is_averaged(channel)
        if spin:
            with blame(f"channel {channel.name}"):
                alm = sky.spin_two(maps[0], maps[1], lmax, purify=self._pure, averaged=averaged)
        else:
            alm = sky.scalar(maps[0], lmax, dipole * survey.remove_dipole, averaged=averaged)[None]
        variance = None
        if channel.depths:
            hits = self._hits(index, split, spin, sky.grid)[sky.sample].astype(float)
            variance = np.divide(1, hits, out=hits, where=hits > 0)
        return Measured(np.multiply(alm, scales[0], out=alm), scales[0] * sample, variance)

    def as_mask(self, group: Group) -> list[Mask | OnGrid]:
        """A mask that weights any map as the group's own mask and depth do."""
        grid = self.survey.finest(group.channels)
        return [OnGrid(self._weights(group, grid), grid), *self._filled(group)]

    def warnings(self) -> list[str]:
        """What was done to the masks, with one message for all the missing pixels."""
        if not self._lacking:
            return sorted(self._notes)
        (label, count), *others = sorted(self._lacking.items(), key=lambda item: -item[1])
        more = f", and {len(others)} other map(s) lack up to {others[0][1]}" if others else ""
        return [
            *sorted(self._notes),
            f"{label} lacks {count} pixel(s) that the mask keeps{more}. "
            f"They are {'; or '.join(sorted(self._remedies))}.",
        ]

    def _fills(self, spin: int) -> bool:
        return self._fill or (self._pure and spin > 0)

    def _remembered(self, name: str, key: object, make: Callable[[], T]) -> T:
        """What `make` gave last time under this name, if the `key` is the same."""
        if name not in self._last or self._last[name][0] != key:
            self._last.pop(name, None)
            self._last[name] = key, make()
        return self._last[name][1]

    def _filled(self, group: Group) -> list[Mask]:
        """The masks whose holes are filled."""
        parts = factors(group.mask) if self._pure and group.spin else []
        return [part for part in parts if isinstance(part, Mask) and part.fill]

    def _weights(self, group: Group, target: Grid) -> np.ndarray:
        """A group's mask, within its footprint, times its depth if it is weighted."""
        survey, first = self.survey, group.channels[0]
        grid = survey.finest(group.channels)
        grid = target if grid.family == target.family else grid
        filled = self._filled(group)
        parts = [part for part in factors(group.mask) if not any(part is f for f in filled)]
        weights = mask_on(grid, parts, survey.mask_frame(first, group.spin))
        if survey.is_weighted(survey.channels[first]):
            weights *= self._inverse_variance(group, weights, grid)
            weights /= weights.max() or 1
        return regrid(weights, grid, target)

    def _inverse_variance(self, group: Group, mask: np.ndarray, grid: Grid) -> np.ndarray:
        """That of the sum of a group's maps, each over its mean depth under the `mask`.

        The maps share it, because the sky cancels between channels only under equal weights.
        """
        variance = np.zeros(grid.size, np.float32)
        for index, split in product(group.channels, range(self.survey.splits)):
            hits = self._hits(index, split, group.spin, grid)
            with np.errstate(divide="ignore", over="ignore"):
                variance += np.float32(_mean_under(mask, hits, grid) or 1) / hits
        depth = np.reciprocal(variance, out=variance)
        if self._fills(group.spin):  # unobserved pixels are left to the treatment of gaps
            gaps = np.flatnonzero((depth == 0) & (mask > 0))
            depth[gaps] = np.nan
            fill_gaps(depth, gaps, mask, grid)
            np.nan_to_num(depth, copy=False)
        return depth

    def _hits(self, index: int, split: int, spin: int, grid: Grid) -> np.ndarray:
        given, frame = self.survey.channels[index].depths[split], self.survey.grids[index].frame
        key = (given, given.column_for(spin)) if isinstance(given, Hits) else (id(given), spin)
        with blame(f"channel {self.survey.channels[index].name}"):
            return self._remembered(
                "hits", (key, grid, frame), lambda: hits_density(given, spin, grid, frame)
            )

    def _holes(self, index: int, spin: int, sky: MaskedSky) -> Holes | None:
        if not (masks := self._filled(group := self.survey.group_of(index, spin))):
            return None

        def find() -> Holes:
            sharp = [replace(mask, apodise=None) for mask in masks]
            marked = mask_on(sky.grid, sharp, self.survey.mask_frame(index, spin)) < 1
            return Holes(sky.grid, marked, sky.weights)

        return self._remembered("holes", (id(group), sky), find)

    def _note(self, label: str, count: int) -> None:
        self._lacking[label] = max(self._lacking.get(label, 0), count)

    def _read(self, index: int, split: int, spin: int, sky: MaskedSky) -> list[np.ndarray]:
        """I, or Q and U, in their own units and not yet masked, with NaN for unobserved sky."""
        survey, channel = self.survey, self.survey.channels[index]
        maps = [channel.read(split, s) for s in ("QU" if spin else "I")]
        blanks_as_nan(*maps, grid=sky.grid)
        if channel.depths and not (hits := self._hits(index, split, spin, sky.grid)).all():
            for values in maps:
                values[hits == 0] = np.nan
        premasked = survey.is_premasked(channel)
        with blame(channel.label(split)):
            if premasked:
                maps = list(map(self._own_mask(index, spin).unmasked, maps))
            elif premasked is None:
                sky.taper_check.refuse_if_masked(maps[0])
            if holes := self._holes(index, spin, sky):  # whatever they hold, they are no gaps
                for values in maps:
                    values[holes.pixels] = 0
        return maps

    def _own_mask(self, index: int, spin: int) -> TaperCheck:
        survey, grid = self.survey, self.survey.grids[index]
        group, frame = survey.group_of(index, spin), survey.mask_frame(index, spin)
        return self._remembered(
            "premask",
            (id(group), grid),
            lambda: TaperCheck(mask_on(grid, group.mask, frame, rescale=False), grid),
        )

    def _fill_gaps(self, maps: list[np.ndarray], sky: MaskedSky, label: str, spin: int) -> None:
        if not ((blank := _blank(maps)).any() and (missing := blank & (sky.weights > 0)).any()):
            return
        if wide_gaps(blank, missing, sky.grid).any():
            raise MissingPixels
        pixels = np.flatnonzero(missing)
        if self._pure and spin and sky.weights[pixels].sum() > _MOST_FILLED * sky.weights.sum():
            width = np.degrees(self._taper(sky.grid.pixel))
            raise InputError(
                f"it lacks {pixels.size} scattered pixels that the mask keeps, which are too many "
                "to fill, so B modes cannot be purified. Set `purify: false`, give maps of larger "
                f"pixels, or mask that area with `apodise: {width:.2g}`."
            )
        for values in maps:
            if not fill_gaps(values, pixels[np.isnan(values[pixels])], sky.weights, sky.grid):
                raise InputError("the mask keeps specks of sky that it lacks. Mask those too.")
        self._note(label, pixels.size)
        self._remedies.add("filled from their neighbours, in narrow gaps")

    def _taper(self, pixel: float) -> float:
        """The width in radians: a narrower one makes the purified modes of `lmin` noisy."""
        return max(TAPER_PIXELS * pixel, min(np.pi / self._lmin, np.radians(10)))

    def _without_gaps(self, group: Group, weights: np.ndarray, grid: Grid) -> np.ndarray:
        """The weights with zeros on every missing pixel that will not be filled."""
        gaps = np.zeros(weights.size, bool)
        for sky, channels in self.skies(group, weights, grid):
            own = np.zeros(sky.weights.size, bool)
            for index in channels:
                for split in range(self.survey.splits):
                    label = self.survey.channels[index].label(split)
                    blank = _blank(self._read(index, split, group.spin, sky))
                    missing = blank & (sky.weights > 0)
                    if count := np.count_nonzero(missing):
                        self._note(label, int(count))
                        filled = self._fills(group.spin)
                        own |= wide_gaps(blank, missing, sky.grid) if filled else missing
                    if not sky.weights[~own].any():
                        raise InputError(
                            f"{label}: it is blank on all the sky that the mask and the other maps "
                            "leave. Check the `maps`, the `mask` and the `fields`."
                        )
            gaps |= regrid(own.astype(np.float32), sky.grid, grid) > 0
            if sky.grid != grid:  # where grids do not nest, a pixel may hold no finer centre
                held = holding(np.flatnonzero(own), sky.grid, grid)
                gaps[held[held != OUTSIDE]] = True
        remedy = "masked in every map that shares the mask"
        if self._pure and group.spin:
            width = self._taper(self._coarsest(group).pixel)
            edges = gaps & (weights > _FAINT * weights.max())
            weights = weights * _taper_from(edges, width, grid)
            remedy = f"masked in Q and U with a taper of {np.degrees(width):.2g}°"
        self._remedies.add(remedy)
        return weights * ~gaps

    def _without_roughness(self, group: Group, weights: np.ndarray, grid: Grid) -> np.ndarray:
        """The weights smoothed over a few pixels, and still zero wherever they were."""
        coarsest = self._coarsest(group)
        fwhm, lmax = 4 * np.degrees(pixel := coarsest.pixel), coarsest.lmax
        alm = harmonics.filtered(
            grid.analyse_precisely(weights, lmax), gaussian_beam(60 * fwhm, lmax)
        )
        smooth = grid.synthesise(alm[None])[0].astype(np.float32)
        self._smoothed = True
        self._notes.add(
            "the mask of Q and U is too rough for B modes to be purified, so it is smoothed by "
            f"{fwhm:.2g}° and its edges are tapered."
        )
        return np.maximum(smooth, 0) * _taper_from(weights == 0, TAPER_PIXELS * pixel, grid)

    def _coarsest(self, group: Group) -> Grid:
        return max((self.survey.grids[index] for index in group.channels), key=lambda g: g.pixel)


def _taper_from(masked: np.ndarray, width: float, grid: Grid) -> np.ndarray:
    """Weights that rise from 0 on the `masked` pixels to 1 at `width` radians from them."""
    return TAPERS["smooth"](grid.distance_to_masked(~masked, width) / np.float32(width))


def _mean_under(mask: np.ndarray, values: np.ndarray, grid: Grid) -> float:
    total, norm = sky_means(grid, lambda part: [mask[part] * values[part], mask[part]])
    return total / (norm or 1)


def _blank(maps: list[np.ndarray]) -> np.ndarray:
    """Which pixels any of the maps lacks."""
    return reduce(np.logical_or, map(np.isnan, maps))
