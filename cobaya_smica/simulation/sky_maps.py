"""Simulated maps."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..io.beams import gaussian_beam, pixel_window
from ..maps import harmonics
from ..maps.catalogue import unit_vectors
from ..maps.masks import Mask
from ..maps.pixels import directions
from .emissions import Emission, Separable, Stationary
from .instruments import Detector
from .noise import red_dl

_TAPER = 10.0  # degrees


def draw_maps(
    emissions: Iterable[Emission],
    detectors: Sequence[Detector],
    nside: int,
    *,
    splits: int,
    rng: np.random.Generator,
    fields: Sequence[str] = "T",
    variance: np.ndarray | None = None,
    frame: str | None = None,
) -> Iterator[list[np.ndarray]]:
    """Each detector's splits in turn, as ``[Stokes parameter, pixel]`` in µK and RING order.

    ``variance[pixel]`` multiplies the noise power. The `frame` is Galactic by default.
    """
    drawn = drawn_fields(fields)
    realisations = [part.draw(drawn, nside, rng) for part in merged(emissions)]
    pixel = 60 * np.degrees(np.sqrt(np.pi / 3) / nside)  # arcmin
    pole = unit_vectors(np.array(96.38), np.array(29.81), "galactic", frame).astype(np.float32)
    reds = []
    if any(detector.knee or detector.knee_pol for detector in detectors):
        red = Stationary({f + f: splits * red_dl(detectors, 3 * nside, f) for f in drawn})
        reds = [red.draw(drawn, nside, rng) for _ in range(splits)]
    for index, detector in enumerate(detectors):
        alm = np.sum([realisation(index) for realisation in realisations], axis=0)
        lmax = harmonics.lmax_of(alm)
        for row, field in zip(alm, drawn, strict=True):
            spin = 0 if field == "T" else 2
            transfer = gaussian_beam(detector.fwhm, lmax, spin) * pixel_window(nside, lmax, spin)
            row[:] = harmonics.filtered(row, transfer)
        sky = harmonics.to_stokes(alm, nside)
        sigma = np.array([[detector.level(f) / pixel * splits**0.5] for f in drawn], np.float32)
        uneven = np.ones(1, np.float32) if variance is None else np.sqrt(variance)
        if detector.depth != 1:
            uneven = uneven * np.sqrt(detector.variance(pole @ directions(nside)))
        maps = [
            sky + sigma * uneven * rng.standard_normal(sky.shape, np.float32) for _ in range(splits)
        ]
        for values, realisation in zip(maps, reds, strict=False):
            values += uneven * harmonics.to_stokes(realisation(index), nside)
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
