"""The transforms of a survey's masked maps, and the couplings of its masks."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np

from .._util.errors import InputError
from .._util.progress import Reporter
from ..data.bins import Bins
from ..data.layout import PairRanges, presence, row_lmax
from ..sky.units import depends_on_band
from . import harmonics
from .coupling import NEAR_GUARDS, Cells, couplings, finest_cell
from .coverage import Coverage
from .depth import Depth, known_depth, measure_depth
from .dipole import Deprojection
from .frames import rotate_alm, rotate_places
from .grid import Grid, values_at
from .healpix import Healpix
from .masked_sky import MaskedSky
from .masks import effective_fsky
from .survey import Group, Survey

_MASK_TAIL = 1e-3  # the share of a mask's power that may reach beyond the last guard
_NOTHING = 1e-6  # a share that matters neither to errors nor to the width of cells
_ROUGH = 1e-4  # a mask with this share of its power per ln L has a spectrum that is followed on
_FAR_REACHING = 0.01  # with this share beyond the guards, it brings in every multipole of a map
_SQUARE_LMAX = 600  # a mask's square matters only for the coupling of near bins
_SHARED = 0.02  # the least correlation of two masks under which a cross-spectrum is measured
_ALIASING = 0.3  # a beam that keeps this share from lmax to 3 nside leaves E modes to alias
_TASK = "Transforming the maps"
_ByMasks = dict[tuple[int, int], np.ndarray]


class Row(NamedTuple):
    """One spin of one channel: the indices of its mask and of that squared, and the coefficients
    of each split by field."""

    mask: int
    square: int
    fsky: float
    transfer: np.ndarray
    depth: Depth
    fields: dict[str, list[np.ndarray]]


class Transforms:
    """It holds the coefficients of every map and mask, and never more than one map."""

    def __init__(
        self, survey: Survey, bins: Bins, pairs: PairRanges | None, reporter: Reporter
    ) -> None:
        self.survey, self.reporter = survey, reporter
        channels = [channel.channel for channel in survey.channels]
        if any(len(key) > 2 for key in pairs or ()) or any(
            channel.fields != "TEB" or channel.splits for channel in channels
        ):
            raise InputError(
                "every channel's maps need every field and split, and a pair's l range holds for "
                "all of its spectra. Remove `fields`, `splits` and `spectrum` from them."
            )
        present = presence(channels, bins, pairs)
        used = present.max(axis=(1, 2))
        self.bins, self.present = bins[used], present[used]
        for index in np.flatnonzero(~self.present.any(axis=(0, 1))).tolist():
            name = survey.channels[index].name
            raise InputError(f"channel {name} has no whole bin. Widen its `lmin` and `lmax`.")
        self.lmax = row_lmax(self.bins, self.present)
        self.pure = survey.purify and "B" in survey.fields
        for (index, lmax), spin in product(enumerate(self.lmax), survey.spins):
            survey.transfer(index, lmax, lmax, spin)  # any refusal comes before the work
        self._note_units()
        if "B" in survey.fields and not self.pure and self.bins.lmin[0] < 20:
            reporter.warn(
                "without `purify`, the E modes of reionisation can bias BB below l = 20 by several "
                "σ. Purify, or raise `lmin`."
            )
        self._note_aliasing()
        widest = int((self.bins.lmax - self.bins.lmin).max())
        self._most = _farthest(max(self.lmax)) + (NEAR_GUARDS + 1) * widest
        top = max(self._most, *map(_end, survey.grids))
        self.frame = _cheapest_frame(survey.grids, self.lmax)
        """That of all the coefficients."""
        self.points = Healpix(int(np.clip(1 << (3 * widest).bit_length(), 128, 256)), self.frame)
        self.cells = Cells.around(self.bins, top)
        self._coverage = Coverage(survey, pure=self.pure, lmin=int(self.bins.lmin[0]))
        self.rows: dict[tuple[int, int], Row] = {}
        self.samples: dict[int, np.ndarray] = {}
        """Each group's mask at the centres of `points`, by the index of its square."""
        self._masks: list[np.ndarray] = []
        self._last: tuple[tuple, np.ndarray, np.ndarray] | None = None
        for group in survey.groups:
            work = partial(self._transform, group, len(self._masks))
            self._coverage.under_mask([group], work)
        for text in self._coverage.warnings():
            reporter.warn(text)
        self._last = None
        del self._coverage
        self.mask_spectra = harmonics.cross_spectra(self._masks)
        own = sorted({row.mask for row in self.rows.values()})
        # Past as many modes as there are pixels, a spectrum counts the same power again.
        spectra = self.mask_spectra[: max(map(_modes, survey.grids))]
        self.products = np.tensordot(2 * np.arange(len(spectra)) + 1, spectra, 1) / (4 * np.pi)
        """``[mask, mask]``: the mean of the product of two."""
        first, second = np.transpose([m for m in product(own, own) if self.share_sky(*m)])
        self._finest = finest_cell(spectra[: self._spread(_NOTHING) + 2, first, second].T)
        tops = [row.transfer.size for row in self.rows.values()]
        edges = np.union1d(Cells.around(self.bins, top, self._finest).edges, tops)
        self.cells = Cells(edges[edges <= max(tops)], np.searchsorted(edges, self.bins.lmin))
        self._couplings: dict[tuple[tuple[int, int], int], _ByMasks] = {}
        self._changes: dict[tuple[int, int, str, bool], np.ndarray] = {}

    def share_sky(self, first: int, second: int) -> bool:
        """Whether two masks overlap enough for a cross-spectrum."""
        products = self.products
        norm = np.sqrt(products[first, first] * products[second, second])
        return bool(products[first, second] > _SHARED * norm)

    def _note_aliasing(self) -> None:
        survey = self.survey
        for channel, grid, lmax in zip(survey.channels, survey.grids, self.lmax, strict=True):
            if "B" in survey.fields and isinstance(grid, Healpix) and lmax > 2.1 * grid.nside:
                beam = channel.beam_values(lmax, grid.lmax, 2)
                if beam[-1] > _ALIASING * beam[lmax - 1]:
                    return self.reporter.warn(
                        f"channel {channel.name}: its pixels alias E modes into BB above l = "
                        f"{2 * grid.nside}, by as much as lensing gives. Lower `lmax` to that, or "
                        "give maps of a higher nside."
                    )

    def _note_units(self) -> None:
        for channel in self.survey.channels:
            unit = channel.stated_unit(0, self.survey.stokes[0])
            if depends_on_band(unit) and not (channel.bandpass or channel.conversion):
                self.reporter.warn(
                    f"channel {channel.name} is in {unit} and has no `bandpass` or `conversion`, "
                    f"so it is converted at {channel.frequency:g} GHz alone. For a real band, "
                    "that is wrong by some percent."
                )

    def ends(self, index: int, guard: int) -> tuple[int, int]:
        """Where a channel's windows end, and where its transforms do, given the `guard` range."""
        edges, lmax, grid = self.cells.edges, self.lmax[index], self.survey.grids[index]
        edges = edges[edges <= _end(grid) + 1]
        near = edges[min(self.cells.below(lmax) + NEAR_GUARDS, edges.size - 1)]
        wanted = min(lmax + guard, grid.lmax)
        return int(near), int(max(near, edges[edges <= wanted][-1]))

    def _transform(self, group: Group, first_mask: int, weights: np.ndarray, grid: Grid) -> None:
        survey, spin, fsky = self.survey, group.spin, effective_fsky(weights, grid)
        total = len(survey.spins) * len(survey.channels) * survey.splits
        width = int(np.median(self.bins.lmax - self.bins.lmin))
        del self._masks[first_mask:]
        for index in group.channels:
            self.rows.pop((spin, index), None)
        self._masks.append(np.empty(0))  # the place of the square
        places = rotate_places(_centres(self.points), self.frame, grid.frame)
        self.samples[first_mask], extent = values_at(grid, weights, places, 0), 0
        for sky, channels in self._coverage.skies(group, weights, grid):
            self.reporter.progress(_TASK, len(self.rows) * survey.splits, total)
            mask, power, tops = self._transform_mask(sky, channels)
            self._masks.append(mask)
            extent = max(extent, _spread(power, _NOTHING))
            for index, top in zip(channels, tops, strict=True):
                transfer = survey.transfer(index, self.lmax[index], top, spin)
                fields: dict[str, list[np.ndarray]] = {name: [] for name in ("EB" if spin else "T")}
                samples, variances = [], []
                for split in range(survey.splits):
                    alm, sample, variance = self._coverage.measure(index, split, spin, sky, top)
                    samples.append(sample)
                    variances += [] if variance is None else [variance]
                    for name, own in zip(fields, alm, strict=True):
                        fields[name].append(self._packed(own, grid))
                    self.reporter.progress(_TASK, len(self.rows) * survey.splits + split + 1, total)
                noise = samples[0] - samples[-1]
                depth = (
                    known_depth(sky, variances) if variances else measure_depth(sky, noise, width)
                )
                if depth.pattern is not None:
                    depth = depth._replace(
                        pattern=rotate_alm(depth.pattern, grid.frame, self.frame)
                    )
                self.rows[spin, index] = Row(
                    len(self._masks) - 1, first_mask, fsky, transfer, depth, fields
                )
        lmax = min(_SQUARE_LMAX, grid.lmax, 2 * extent + 2)
        square = grid.analyse(weights[None] ** 2, lmax, kept=grid.kept_rings(weights))
        self._masks[first_mask] = self._packed(square[0], grid)

    def _packed(self, alm: np.ndarray, grid: Grid) -> np.ndarray:
        return harmonics.by_multipole(rotate_alm(alm, grid.frame, self.frame))

    def _transform_mask(
        self, sky: MaskedSky, channels: list[int]
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """A mask's coefficients, its power by multipole, and the end of each channel's guards."""
        reach = max(
            min(sky.grid.lmax, self._most * 3 // 2), *(self.ends(c, 0)[0] for c in channels)
        )
        # Q and U usually have the mask of I.
        if (
            (last := self._last)
            and last[0] == (reach, sky.grid)
            and np.array_equal(last[1], sky.weights)
        ):
            mask = last[2]
        else:
            mask = self._packed(sky.coefficients(reach), sky.grid)
        self._last = (reach, sky.grid), sky.weights, mask
        power, total = _power(harmonics.cross_spectra([mask])[:, 0, 0]), sky.mean_square
        tops = []
        for index in channels:
            farthest = _farthest(self.lmax[index]) - self.lmax[index]
            guard = min(_spread(power, _MASK_TAIL), farthest)
            tops.append(self.ends(index, guard)[1])
            if power[:farthest].sum() < (1 - _FAR_REACHING) * total:
                tops[-1] = max(tops[-1], _modes(sky.grid))
        # Multipoles l and l' couple through the mask's up to l + l'. Beyond `_end` those are the
        # grid's own pattern, and `_couple` continues the spectrum as white instead.
        needed = min(2 * max(tops), _end(sky.grid))
        if needed > reach and reach * power[-reach // 10 :].mean() > _ROUGH * total:
            mask = self._packed(sky.coefficients(needed), sky.grid)
        return mask, power, tops

    def _spread(self, tail: float) -> int:
        """That of the widest-reaching mask."""
        masks = {row.mask for row in self.rows.values()}
        return max(_spread(_power(self.mask_spectra[:, m, m]), tail) for m in masks)

    def row(self, field: str, index: int) -> Row:
        return self.rows[0 if field == "T" else 2, index]

    def couplings(self, indices: tuple[int, int], purified: int) -> _ByMasks:
        """One kind of coupling, for every pair of masks that may need it."""
        # functools.cache would make a cycle, which keeps the coefficients alive after use.
        if (indices, purified) not in self._couplings:
            self._couplings[indices, purified] = self._couple(indices, purified)
        return self._couplings[indices, purified]

    def _couple(self, indices: tuple[int, int], purified: int) -> _ByMasks:
        masks = [{row.mask for (s, _), row in self.rows.items() if s == spin} for spin in (0, 2)]
        polarised = purified + (indices[0] != 0) + (indices[1] != 0)
        sides = product(masks[polarised > 0], masks[polarised > 1])
        own = [] if polarised else [(m, m) for m in range(len(self._masks))]
        own += [] if polarised else product(every := masks[0] | masks[1], every)
        pairs = sorted({(min(pair), max(pair)) for pair in [*sides, *own]})
        spectra = np.array([self.mask_spectra[:, a, b] for a, b in pairs])
        white = np.zeros(len(pairs))
        for i, pair in enumerate(pairs):
            if pair[0] not in self.samples:  # a square's spectrum is cut short on purpose
                end = min(isqrt(self._masks[mask].size) for mask in pair)
                white[i] = spectra[i, end - max(end // 16, 2) : end].mean()
                spectra[i, :end] -= white[i]
        return dict(
            zip(pairs, couplings(self.cells, spectra, indices, purified, white), strict=True)
        )

    @cached_property
    def _deprojection(self) -> Deprojection:
        own = {row.mask: self._masks[row.mask] for row in self.rows.values()}
        sources = min(self._spread(_MASK_TAIL) + 8, max(32, 4 * self._finest))
        exact = sources + min(self._spread(_NOTHING * 10), max(64, sources))
        return Deprojection(self.cells, own, self.mask_spectra, sources, exact)

    def without_dipole(self, name: str, masks: tuple[int, int]) -> np.ndarray:
        """The coupling of TT, TE or TB, once a monopole and a dipole are removed from T."""
        purified = name == "TB" and self.pure
        if (key := (*masks, "TT" if name == "TT" else "TE", purified)) not in self._changes:
            self._changes[key] = self._deprojection.change(*key)
        return self.blocks(name, masks)[name, name] + self._changes[key]

    def blocks(self, name: str, masks: tuple[int, int]) -> dict[tuple[str, str], np.ndarray]:
        """The couplings of one spectrum, and of any other that the mask mixes with it."""
        purified = name.count("B") * self.pure
        spinning = 2 - name.count("T") - purified
        if spinning < 2:
            return {(name, name): self.couplings((2 * spinning, 0), purified)[masks]}
        plus, minus = (self.couplings((2, n), 0)[masks] for n in (2, -2))
        other = name.translate(str.maketrans("EB", "BE"))
        same, mixed = (plus + minus) / 2, (plus - minus) / (2 if name[0] == name[1] else -2)
        back = {(other, other): same, (other, name): mixed}
        own = {(name, name): same, (name, other): mixed}
        return own | (self.blocks(other, masks) if self.pure else back)

    def masked_spectra(self) -> tuple[np.ndarray, list[tuple[str, int]]]:
        """``[cell, row, split, row, split]``, and the field and the channel of each row.

        It frees the maps' coefficients, but for the multipoles that `points` resolve.
        """
        rows = [(name, index) for (_, index), row in self.rows.items() for name in row.fields]
        cl = harmonics.cross_spectra([x for n, i in rows for x in self.row(n, i).fields[n]])
        for name, index in rows:
            splits_alm, end = self.row(name, index).fields[name], 2 * self.points.nside
            splits_alm[:] = [alm[: end * (end + 1)].copy() for alm in splits_alm]
        masked = self.cells.sum(cl * self.cells.weights[:, None, None])
        splits, total = self.survey.splits, cl[2:].sum(axis=0)
        autos = np.diag(total)
        sky = np.repeat([not self.survey.channels[i].lensing_template for _, i in rows], splits)
        for i, j in np.argwhere(np.triu((total == autos) & (total == autos[:, None]) & sky, 1))[:1]:
            first, second = (
                self.survey.channels[rows[k // splits][1]].label(k % splits) for k in (i, j)
            )
            raise InputError(f"{second}: it is a copy of {first}. In `maps`, give distinct ones.")
        return masked.reshape(-1, len(rows), splits, len(rows), splits), rows


def _end(grid: Grid) -> int:
    """The multipole at which a grid's pixel window ends: 4 nside."""
    return 4 * grid.lmax // 3


def _modes(grid: Grid) -> int:
    """The multipole below which there are as many modes as pixels."""
    return isqrt(4 * grid.lmax**2 // 3)


@lru_cache(maxsize=1)
def _centres(grid: Grid) -> np.ndarray:
    return grid.places(np.arange(grid.size))


def _cheapest_frame(grids: list[Grid], lmax: Sequence[int]) -> str | None:
    """The frame that spares the most work: rotating a map takes a time that goes as l³."""
    costs = [(grid.frame, float(own) ** 3) for grid, own in zip(grids, lmax, strict=True)]
    return max(dict(costs), key=lambda frame: sum(cost for f, cost in costs if f == frame))


def _farthest(lmax: int) -> int:
    """The end of the guards, unless the mask is rough."""
    return lmax + max(lmax // 2, 500)


def _power(spectrum: np.ndarray) -> np.ndarray:
    """Each multipole's part of a mask's mean square."""
    return spectrum * (2 * np.arange(spectrum.size) + 1) / (4 * np.pi)


def _spread(power: np.ndarray, tail: float) -> int:
    """How far in l a mask moves all but the share `tail` of the power."""
    beyond = np.cumsum(power[::-1])[::-1]
    return int(np.count_nonzero(beyond > tail * beyond[0]))
