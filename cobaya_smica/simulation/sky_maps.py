"""Simulated maps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..io.beams import gaussian_beam
from ..maps import harmonics
from ..maps.frames import rotate_alm
from ..maps.grid import Grid
from ..maps.healpix import Healpix
from ..maps.masks import Mask
from .emissions import Emission, Separable, Stationary
from .instruments import Detector
from .noise import detector_variance, red_dl

_TAPER = 10.0  # degrees


class View(NamedTuple):
    """A detector's pixels, and ``variance[pixel]``, which multiplies its noise power."""

    grid: Grid
    variance: np.ndarray | None = None


def draw_maps(
    emissions: Iterable[Emission],
    detectors: Sequence[Detector],
    views: Sequence[View] | int,
    *,
    splits: int,
    rng: np.random.Generator,
    fields: Sequence[str] = "T",
    frame: str | None = None,
) -> Iterator[list[np.ndarray]]:
    """Each detector's splits in turn, as ``[Stokes parameter, pixel]`` in µK.

    `views` has each detector's, or is one nside for all. `frame` is that of the `emissions`.
    """
    if isinstance(views, int):
        views = [View(Healpix(views, frame))] * len(detectors)
    drawn, lmax = drawn_fields(fields), max(view.grid.lmax for view in views)
    nside = -(-lmax // 3)
    realisations = [part.draw(drawn, nside, rng) for part in merged(emissions)]
    reds = []
    if any(detector.knee or detector.knee_pol for detector in detectors):
        red = Stationary({f + f: splits * red_dl(detectors, lmax, f) for f in drawn})
        reds = [red.draw(drawn, nside, rng) for _ in range(splits)]
    for index, (detector, (grid, variance)) in enumerate(zip(detectors, views, strict=True)):

        def seen(alm: np.ndarray, grid: Grid = grid) -> np.ndarray:
            return rotate_alm(harmonics.truncated(alm, grid.lmax), frame, grid.frame)

        alm = seen(np.sum([realisation(index) for realisation in realisations], axis=0))
        for row, field in zip(alm, drawn, strict=True):
            beam = gaussian_beam(detector.fwhm, harmonics.lmax_of(alm), 0 if field == "T" else 2)
            row[:] = harmonics.filtered(row, beam)
        sky = harmonics.to_stokes(alm, grid, averaged=True)
        variance = detector_variance(detector, grid, variance)
        uneven = np.ones(1, np.float32) if variance is None else np.sqrt(variance)
        levels = np.radians([[detector.level(f) / 60 * splits**0.5] for f in drawn])
        sigma = (uneven / np.sqrt(grid.areas(slice(None)))).astype(np.float32)
        sigma = sigma * levels.astype(np.float32)
        maps = [sky + sigma * rng.standard_normal(sky.shape, np.float32) for _ in range(splits)]
        for values, realisation in zip(maps, reds, strict=False):
            values += uneven * harmonics.to_stokes(seen(realisation(index)), grid)
        yield maps


def drawn_fields(fields: Sequence[str]) -> str:
    """The fields that maps must hold: Q and U have both E and B."""
    return "T" * ("T" in fields) + "EB" * (set(fields) != {"T"})


def merged(emissions: Iterable[Emission]) -> list[Emission]:
    """Gaussian emissions as one, which is drawn faster."""
    total: dict[str, np.ndarray] = {}
    others = []
    for part in emissions:
        if isinstance(part, Stationary | Separable):
            total |= {name: total.get(name, 0) + dl for name, dl in part.mean().items()}
        else:
            others.append(part)
    return [Stationary(total), *others] if total else others


def latitude_mask(fsky: float) -> Mask | None:
    """A tapered cut in latitude whose effective sky fraction is `fsky`, or as near as can be."""
    if fsky >= 1:
        return None
    height, cuts = np.arange(0.00025, 1, 0.0005), np.arange(0, 79.0, 0.25)
    taper = min(_TAPER, 90 * (1 - fsky))
    x = np.clip((np.degrees(np.arcsin(height)) - cuts[:, None]) / taper, 0, 1)
    squares = (x - np.sin(2 * np.pi * x) / (2 * np.pi)) ** 2
    fractions = squares.mean(axis=1) ** 2 / (squares**2).mean(axis=1)
    return Mask(latitude=float(np.interp(-fsky, -fractions, cuts)), apodise=taper, taper="smooth")
