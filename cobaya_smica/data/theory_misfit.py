"""Judging a cosmology by the chi² of its best fit to the band powers."""

from typing import NamedTuple

import numpy as np

from .bandpowers import BandPowers
from .verdict import (
    IMPROBABLE,
    LOCAL_TOLERANCE,
    TOLERANCE,
    Verdict,
    name_stretches,
    probability,
    without_skew,
    worst_stretches,
)

_CAUSES = (
    "Likely causes: an error that every channel shares, such as one in the beams, the pixel window "
    "or `fsky`; too few nuisance terms; parameters that are fixed, or bounded, at wrong values."
)


class TheoryMisfit(NamedTuple):
    """The chi² of the best cosmology, and how many band powers it is of."""

    chi2: float
    bands: int

    def __str__(self) -> str:
        return f"best-fit chi² = {self.chi2:.1f} for {self.bands} band powers"

    def verdict(self) -> Verdict:
        """From the total alone."""
        return self._verdict(1.0, "")

    def verdict_by_band(self, data: BandPowers, pulls: np.ndarray) -> Verdict:
        """From the total and from each band's `pulls`, which also say where the misfit lies."""
        modes = np.full(pulls.size, 1e12)
        if data.offset is not None and data.fiducial is not None:
            own = 2 * (data.fiducial + data.offset) ** 2 / data.variance
            modes = np.where(data.field == "TE", modes, own)
        ones = np.ones(pulls.size)
        # Neighbouring bands can share their errors, so only a single one can fail by itself.
        steadied = without_skew(pulls**2, ones, modes).max()
        chance = probability(steadied / LOCAL_TOLERANCE, 1) * pulls.size
        places = []
        for name in data.fields:
            own = data.field == name
            found = worst_stretches(pulls[own] ** 2, ones[own], modes[own])
            text = f"{name} at {name_stretches(found, data.lmin[own], data.lmax[own])}"
            places.append((found[0].chance, text))
        places.sort()
        named = [text for i, (chance, text) in enumerate(places) if not i or chance < 0.01]
        return self._verdict(chance, f" The worst bands are {'; '.join(named)}.")

    def _verdict(self, band_chance: float, where: str) -> Verdict:
        text = f"{self}.{where} {_CAUSES}"
        if min(probability(self.chi2 / TOLERANCE, self.bands), band_chance) < IMPROBABLE:
            return Verdict(failures=(f"THE COSMOLOGY DOES NOT FIT: {text}",))
        if probability(self.chi2, self.bands) < IMPROBABLE:
            return Verdict(doubts=(f"THE COSMOLOGY DOES NOT FIT WELL: {text}",))
        return Verdict()
