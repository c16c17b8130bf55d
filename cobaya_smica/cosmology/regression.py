"""Fitting an emulator's polynomials to CAMB's runs, and measuring their errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data.errors import InputError
from .boltzmann import ALENS_NODES, DERIVED, R_NODES, SPECTRA, Cosmology
from .domain import Box, coordinates
from .emulator import Tier, encode
from .extension import Extension, Sheet, knots, sheets

Samples = list[tuple[Mapping[str, float], Cosmology]]


def _design(box: Box, exponents: np.ndarray, samples: Samples) -> np.ndarray:
    scaled = box.scaled(np.array([coordinates(box.names, point) for point, _ in samples]))
    return np.prod(scaled[:, None, :] ** exponents, axis=2)


def fit_tier(
    box: Box, exponents: np.ndarray, samples: Samples, threshold: float, lmax: int
) -> Tier:
    design = _design(box, exponents, samples)
    targets = np.array([[*encode(c.derived), *np.log(c.dl[2:lmax])] for _, c in samples])
    derived, spectrum = np.split(np.linalg.lstsq(design, targets)[0], [len(DERIVED)], axis=1)
    mean = np.concatenate([[-np.inf] * 2, spectrum[0]])  # the first term is the constant
    spectrum[0] = 0
    # Keep the modes that cosmic variance would not hide.
    weight = np.sqrt(np.arange(2, mean.size) + 0.5)
    left, strength, right = np.linalg.svd(spectrum * weight, full_matrices=False)
    keep = strength > threshold
    modes = np.pad(right[keep] / weight, ((0, 0), (2, 0))).astype("f4")
    return Tier(box, exponents, np.hstack([derived, left[:, keep] * strength[keep]]), mean, modes)


def validate(tier: Tier, samples: Samples, centre: np.ndarray) -> dict[str, float]:
    """The worst errors over the samples."""
    modes = np.arange(2, centre.size) + 0.5
    rows = []
    for point, true in samples:
        emulated = tier(coordinates(tier.box.names, point), None)
        if emulated is None:  # CAMB answers there
            continue
        chi2, distance = (
            modes @ np.log(dl[2:] / true.dl[2 : centre.size]) ** 2 for dl in (emulated.dl, centre)
        )
        errors = {name: abs(emulated.derived[name] - true.derived[name]) for name in DERIVED}
        rows.append({"chi2": chi2, "share": chi2 / max(distance, 100.0), **errors})
    if not rows:
        raise InputError("H0 or zrei is out of reach in all of these ranges. Change them.")
    return {name: float(max(row[name] for row in rows)) for name in rows[0]}


def extend(tier: Tier, samples: Samples, threshold: float) -> Tier:
    """Add polarisation, lensing and tensors. Reionisation's bump needs high powers of tau."""
    lmax, axis = tier.mean.size, tier.box.names.index("tau")
    unit, own = np.eye(len(tier.box.names), dtype=int), tier.exponents
    others = own[own[:, axis] == 0]
    most = {0: 14, 1: 9, 2: 4}
    more = [row + k * unit[axis] for row in others for k in range(most.get(row.sum(), 0) + 1)]
    exponents = np.unique(np.vstack([own, more]), axis=0)
    solver = np.linalg.pinv(_design(tier.box, exponents, samples))
    found, ell, stored = [sheets(run, lmax) for _, run in samples], knots(lmax), {}
    for name in found[0]:
        values, shares = np.array([one[name] for one in found]).swapaxes(0, 1)
        weight = np.sqrt((ell + 0.5) * np.gradient(ell)) * (shares.max(axis=0) + 1e-6)
        mean = values.mean(axis=0)
        left, strength, right = np.linalg.svd((values - mean) * weight, full_matrices=False)
        keep = strength > threshold * np.sqrt(len(samples))
        coefficients = solver @ (left[:, keep] * strength[keep])
        stored[name] = Sheet(coefficients.astype("f4"), mean, (right[keep] / weight).astype("f4"))
    return replace(tier, extension=Extension(exponents, stored, lmax))


def validate_extension(tier: Tier, samples: Samples, centre: Cosmology) -> dict[str, float]:
    """As `validate`, for T, E and B together, at other values of `Alens` and `r` too."""
    lmax, rows = tier.mean.size, []
    tier, modes = replace(tier, spectra=SPECTRA), np.arange(2, lmax) + 0.5

    def chi2(spectra: Mapping[str, np.ndarray], true: np.ndarray) -> np.ndarray:
        error = (np.array([spectra[name][:lmax] for name in SPECTRA]) - true)[:, 2:]
        tt, ee, bb, _ = true[:, 2:]
        return modes * ((error / [tt, ee, bb, np.sqrt(tt * ee / 2)]) ** 2).sum(axis=0)

    for index, (point, run) in enumerate(samples):
        node, r = index % len(ALENS_NODES), R_NODES[0] * (index % 2)
        node = 0 if ALENS_NODES[node] == 0 else node  # with no lensing, there may be no BB
        true = np.array([run.spectra[name] for name in SPECTRA]) + run.variations["r"][0] * bool(r)
        true = (true + run.variations["Alens"][node] - run.variations["Alens"][0])[:, :lmax]
        if emulated := tier(coordinates(tier.box.names, point), None, ALENS_NODES[node], r):
            error, distance = chi2(emulated.spectra, true), chi2(centre.spectra, true).sum()
            low, high = error[:48].sum(), error[48:].sum()
            rows.append((high, low, error.sum() / max(distance, 100.0)))
    names = "polarised chi2", "polarised chi2, l < 50", "polarised share"
    return dict(zip(names, np.max(rows, axis=0).tolist(), strict=True))
