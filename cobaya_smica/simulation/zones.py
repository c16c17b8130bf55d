"""A survey of uneven depth as a few zones of even depth, whose spectra are drawn apart."""

from typing import NamedTuple

import numpy as np

from ..data.mask_effects import MaskEffects

_COUNT = 6


class Zones(NamedTuple):
    """Each zone's share of a spectrum, its effective sky fraction, and its noise variance."""

    weight: np.ndarray
    fsky: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, variance: np.ndarray) -> "Zones":
        """From a mask's `weights` w and the noise's `variance` σ², by pixel.

        The zones follow one another in depth, and each has about an equal part of Σ w²σ².
        """
        square = weights.astype(float) ** 2
        noise, depth = square * variance, np.unique(variance, return_inverse=True)[1]
        each = np.bincount(depth, noise)  # pixels of one depth stay together
        zone = (_COUNT * (np.cumsum(each) - each / 2) / each.sum()).astype(int)[depth]
        sums = np.array([np.bincount(zone, terms) for terms in (square, square**2, noise)])
        second, fourth, power = sums[:, sums[0] > 0]
        return cls(second / second.sum(), second**2 / fourth / weights.size, power / second)

    @property
    def mean_variance(self) -> float:
        """⟨w²σ²⟩/⟨w²⟩, which is the noise power that the masked maps show."""
        return float(self.weight @ self.variance)

    def effects(self, bins: int, rows: int, splits: int) -> MaskEffects:
        """What the depth does to the scatter of spectra, as maps with their hits would give it."""
        scatter, relative = self.weight**2 / self.fsky, self.variance / self.mean_variance
        v, u2 = (np.average(relative**power, weights=scatter) for power in (1, 2))
        maps = rows * splits
        return MaskEffects(
            share=np.ones((bins, maps)),
            leak=np.zeros((bins, maps, maps)),
            correlation=np.eye(bins),
            unevenness=np.full(rows, np.sqrt(u2)),
            index=np.zeros(rows, int),
            moments=np.full((1, 1, 1, 1), scatter.sum()),
            sky_unevenness=np.full(rows, v),
        )
