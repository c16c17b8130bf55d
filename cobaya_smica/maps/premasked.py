"""Recognising maps that were already multiplied by a tapered mask.

Such a map fades with the mask within a few pixels. A sky does not, however its foregrounds or its
noise vary on larger scales, and noise that follows the hits grows where their weights fall.
"""

from functools import cached_property

import numpy as np

from .._util.errors import InputError
from .grid import OUTSIDE, Grid, places_of, values_at, vectors_of
from .healpix import or_healpix

_POINTS = 10_000
_SURE = 5  # standard errors


class TaperCheck:
    """The tests of maps under one mask."""

    def __init__(self, weights: np.ndarray, grid: Grid | None = None) -> None:
        self._weights, self._grid = weights, or_healpix(grid, weights)
        self._pixel = self._grid.pixel
        self._sample = np.arange(0, weights.size, self._grid.stride(weights.size // _POINTS))

    def _vectors(self, pixels: np.ndarray) -> np.ndarray:
        return vectors_of(self._grid.places(pixels))

    def _at(self, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return values_at(self._grid, values, places_of(vectors), np.nan)

    def refuse_if_masked(self, values: np.ndarray) -> None:
        """`values` has NaN where the sky is unobserved."""
        if not self._sky_under_mask(values) > 0.8 and self._follows_mask(values, 0.25):
            raise InputError(
                "it fades where the mask does, so it is already masked, and would be weighted "
                "twice. Set `premasked: true`, or give the map as it was before. (If the sky "
                "itself does that, set `premasked: false`.)"
            )
        if self._fades_into_gaps(values):
            raise InputError(
                "it fades into its blank pixels, so it is already masked by a taper. Give that "
                "taper as the `mask`, with `premasked: true`, or give the map as it was before. "
                "(If the sky itself does that, set `premasked: false`.)"
            )

    def unmasked(self, values: np.ndarray) -> np.ndarray:
        """Divide a map by the mask, if that can be the one that multiplied it."""
        stray = self._sky_under_mask(values) > 0.02 and self._pairs[2].size > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            values /= self._weights
        values[self._weights == 0] = np.nan
        # Noise that follows the hits goes as the weights to the power -1/2.
        if stray or self._follows_mask(values, -0.75) or self._fades_into_gaps(values):
            raise InputError(
                "it is not a sky times its `mask`, as `premasked` says. Give the very mask that "
                "multiplied it, or remove `premasked`."
            )
        return values

    def _sky_under_mask(self, values: np.ndarray) -> float:
        """The share of the masked pixels in which the map is neither blank nor very faint."""
        sizes = np.nan_to_num(np.abs(values[self._sample]))
        masked = sizes[self._weights[self._sample] == 0]
        return float(np.mean(masked > 1e-3 * sizes.mean())) if masked.size else 0.0

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nearby kept pixels of lower and of higher weight, and the log of the weights' ratio."""
        stride = int(np.count_nonzero(self._weights[self._sample]) * self._weights.size)
        stride = self._grid.stride(stride // self._sample.size // _POINTS)
        first = np.arange(0, self._weights.size, stride)
        first = first[self._weights[first] > 0]
        places = self._vectors(first)
        # A fixed seed keeps the verdict on a map the same.
        steps = np.cross(places, np.random.default_rng(0).standard_normal(places.shape))
        distance = max(3 * self._pixel, np.radians(1))
        steps *= distance / np.linalg.norm(steps, axis=1, keepdims=True)
        second = self._grid.holding(places_of(places + steps))
        with np.errstate(divide="ignore"):
            rise = np.log(self._weights[second].astype(float) / self._weights[first])
        low, high = np.where(rise > 0, (first, second), (second, first))
        telling = np.isfinite(rise) & (np.abs(rise) > 0.3) & (second != OUTSIDE)
        return low[telling], high[telling], np.abs(rise[telling])

    def _follows_mask(self, values: np.ndarray, power: float) -> bool:
        """Whether the map's size goes as a power of the weights that is surely beyond `power`."""
        low, high, rise = self._pairs
        growth = np.sign(power) * _log_ratio(values[high], values[low])
        known = np.isfinite(growth)
        return _exceeds(growth[known] - (abs(power) - 0.25) * rise[known], 0.25 * rise[known])

    def _fades_into_gaps(self, values: np.ndarray) -> bool:
        """Whether kept pixels beside blank ones are fainter than those a little further off."""
        blank = np.isnan(values[self._sample])
        outer, inner = self._sample[blank], self._sample[~blank & (self._weights[self._sample] > 0)]
        if not (outer.size and inner.size):
            return False
        # Halve the arcs from blank pixels to kept ones, until each crosses an edge within a pixel.
        rng = np.random.default_rng(0)
        outside, inside = (self._vectors(rng.choice(p, 1000)) for p in (outer, inner))
        onwards = inside - outside
        for _ in range(int(np.log2(np.pi / self._pixel)) + 2):
            middle = outside + inside + 1e-9
            middle /= np.linalg.norm(middle, axis=1, keepdims=True)
            lacking = np.isnan(self._at(values, middle))[:, None]
            outside, inside = np.where(lacking, middle, outside), np.where(lacking, inside, middle)
        onwards -= inside * np.sum(onwards * inside, axis=1, keepdims=True)
        onwards *= 5 * self._pixel / (np.linalg.norm(onwards, axis=1, keepdims=True) + 1e-30)
        edge, once = np.unique(self._grid.holding(places_of(inside)), return_index=True)
        growth = _log_ratio(self._at(values, (inside + onwards)[once]), values[edge])
        growth = growth[np.isfinite(growth) & (self._weights[edge] > 0)]
        return _exceeds(growth, np.log(2.0))


def _log_ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.abs(first.astype(float) / second))


def _exceeds(samples: np.ndarray, least: np.ndarray | float) -> bool:
    """Whether the mean of some samples is surely positive, and is above that of `least`."""
    if samples.size < 30:
        return False
    return samples.mean() > max(np.mean(least), _SURE * samples.std() / np.sqrt(samples.size))
