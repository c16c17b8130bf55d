"""Fitting an emulator's sheets to CAMB's runs, by least squares and principal components."""

from collections.abc import Mapping, Sequence

import numpy as np

from .boltzmann import POTENTIAL, SPECTRA, Cosmology
from .derived import REDSHIFTS, encode, encode_background
from .domain import Box
from .runs import Point, Samples
from .sheet import Sheet, knots, monomials
from .spectra import Targets, encode_lensing, encode_spectra, encode_tensors
from .variants import Shifts, Variant

Sheets = dict[str, Sheet]


def polynomial(costs: Sequence[float], budget: float) -> np.ndarray:
    """The ``exponents[term, axis]`` with Σ cost × power ≤ budget. The constant is first."""
    terms: list[tuple[tuple[int, ...], float]] = [((), budget)]
    for cost in costs:
        terms = [
            ((*powers, power), left - power * cost)
            for powers, left in terms
            for power in range(int(left / cost + 1e-9) + 1)
        ]
    return np.array([powers for powers, _ in terms], dtype=np.int8)


class Regression:
    """Fits polynomials with these `exponents` to values at these `points`."""

    def __init__(self, box: Box, exponents: np.ndarray, points: Sequence[Point]) -> None:
        self.exponents = exponents
        scaled = np.array([box.scaled(point) for point in points]).T
        self._solver = np.linalg.pinv(monomials(exponents)(scaled).T)

    def plain(self, values: np.ndarray) -> Sheet:
        """The sheet of ``values[point, name]``, in double precision."""
        return Sheet.plain(self.exponents, self._solver @ values)

    def __call__(
        self,
        values: np.ndarray,
        nodes: np.ndarray,
        weight: np.ndarray,
        threshold: float,
        dtype: type = np.float32,
    ) -> Sheet:
        """The sheet of ``values[point, node]``, in modes of weighted rms above `threshold`."""
        mean = values.mean(axis=0)
        left, strength, right = np.linalg.svd((values - mean) * weight, full_matrices=False)
        keep = strength > threshold * np.sqrt(len(values))
        coefficients = self._solver @ (left[:, keep] * strength[keep])
        modes = right[keep] / weight
        return Sheet(self.exponents, coefficients.astype(dtype), mean, modes.astype(dtype), nodes)

    def spectra(self, found: Sequence[Targets], ell: np.ndarray, threshold: float) -> Sheets:
        """Sheets with the modes that can change a spectrum by `threshold` cosmic-variance σ."""
        sheets, weight = {}, np.sqrt((ell + 0.5) * np.gradient(ell))
        for name in found[0]:
            values, shares = np.array([one[name] for one in found]).swapaxes(0, 1)
            sheets[name] = self(values, ell, weight * (shares.max(axis=0) + 1e-6), threshold)
        return sheets

    def temperature(self, values: np.ndarray, threshold: float) -> Sheet:
        """The sheet of ln D_l from l = 2, at every l, with the modes of the fitted coefficients."""
        coefficients = self._solver @ values
        mean, ell = coefficients[0].copy(), np.arange(2, 2 + values.shape[1], dtype=np.int16)
        coefficients[0] = 0
        weight = np.sqrt(ell + 0.5)
        left, strength, right = np.linalg.svd(coefficients * weight, full_matrices=False)
        keep = strength > threshold
        modes = (right[keep] / weight).astype(np.float32)
        return Sheet(self.exponents, left[:, keep] * strength[keep], mean, modes, ell)


def _points(samples: Samples) -> list[Point]:
    return [point for point, _ in samples]


def _visible(values: Mapping[str, np.ndarray], ell: np.ndarray) -> Targets:
    """Above l = 3000, or 500 for the potential, noise hides far more than cosmic variance does."""
    return {
        name: (sheet, 1 / (1 + (ell / (500 if name in POTENTIAL else 3000)) ** 2))
        for name, sheet in values.items()
    }


def fit_base(
    box: Box, exponents: np.ndarray, samples: Samples, threshold: float, lmax: int
) -> Sheets:
    """The derived parameters, and TT below `lmax`."""
    regression = Regression(box, exponents, _points(samples))
    derived = regression.plain(np.array([encode(run.derived) for _, run in samples]))
    tt = np.log([run.dl[2:lmax] for _, run in samples])
    return {"derived": derived, "TT": regression.temperature(tt, threshold)}


def with_reionisation(exponents: np.ndarray, axis: int) -> np.ndarray:
    """The `exponents`, and the high powers of tau, on `axis`, that polarisation's bump needs."""
    unit, most = np.eye(exponents.shape[1], dtype=np.int8)[axis], {0: 14, 1: 9, 2: 4}
    others = exponents[exponents[:, axis] == 0]
    more = [row + k * unit for row in others for k in range(most.get(row.sum(), 0) + 1)]
    return np.unique(np.vstack([exponents, more]), axis=0)


def fit_polarisation(
    box: Box, exponents: np.ndarray, samples: Samples, threshold: float, lmax: int
) -> Sheets:
    """EE, BB, TE, Alens and r, given the `exponents` of TT."""
    exponents, ell = with_reionisation(exponents, box.names.index("tau")), knots(lmax)
    found = []
    for _, run in samples:
        spectra = encode_spectra(run, ell)
        plain = {name: (spectra[name], np.ones(ell.size)) for name in SPECTRA[1:]}
        found.append(plain | encode_lensing(run, ell) | encode_tensors(run, ell))
    return Regression(box, exponents, _points(samples)).spectra(found, ell, threshold)


def fit_background(box: Box, exponents: np.ndarray, samples: Samples) -> Sheets:
    """The thermal parameters, H(z) and the distance."""
    regression = Regression(box, exponents, _points(samples))
    found = [encode_background(run.background) for _, run in samples]
    values = {name: np.array([one[name] for one in found]) for name in found[0]}
    nodes, weight = np.log1p(REDSHIFTS), np.ones(REDSHIFTS.size)
    sheets = {"thermal": regression.plain(values.pop("thermal"))}
    return sheets | {n: regression(v, nodes, weight, 1e-7, float) for n, v in values.items()}


def fit_potential(
    box: Box, exponents: np.ndarray, samples: Samples, threshold: float, variant: Variant
) -> Sheets:
    """The lensing potential, and its correlation with T."""
    ell, found = variant.knots, []
    for point, run in samples:
        spectra = encode_spectra(run, ell, point.get("Alens", 1.0))
        found.append(_visible({name: spectra[name] for name in POTENTIAL}, ell))
    return Regression(box, exponents, _points(samples)).spectra(found, ell, threshold)


def fit_high(
    box: Box, exponents: np.ndarray, samples: Samples, threshold: float, lmin: int, *, lensing: bool
) -> Sheets:
    """The spectra from `lmin` to the end of the runs or, with `lensing`, their Alens sheets."""
    ell, found = knots(samples[0][1].dl.size, lmin, step=12), []
    for _, run in samples:
        if lensing:
            sheets = encode_lensing(run, ell)
            visible = _visible({name: values for name, (values, _) in sheets.items()}, ell)
            found.append({n: (v, share * sheets[n][1]) for n, (v, share) in visible.items()})
        else:
            spectra = encode_spectra(run, ell)
            found.append(_visible({name: spectra[name] for name in SPECTRA}, ell))
    fitted = Regression(box, exponents, _points(samples)).spectra(found, ell, threshold)
    return {f"high_{name}": sheet for name, sheet in fitted.items()}


def _difference(run: Cosmology, reference: Cosmology, ell: np.ndarray) -> dict[str, np.ndarray]:
    first, second = encode_spectra(run, ell), encode_spectra(reference, ell)
    return {name: first[name] - second[name] for name in first}


def fit_shifts(central: Mapping[Variant, Cosmology], reference: Variant) -> Shifts:
    """From runs at the centre of the core. The `reference` must have the highest lmax."""
    stored = {v: _difference(run, central[reference], v.knots) for v, run in central.items()}
    return Shifts({v: {n: a.astype(np.float32) for n, a in s.items()} for v, s in stored.items()})


def fit_accuracy(
    box: Box,
    exponents: np.ndarray,
    pairs: Sequence[tuple[Point, Cosmology, Cosmology]],
    threshold: float,
    variant: Variant,
) -> Sheets:
    """What `variant` adds to the spectra, less what it adds at the first point, the core's centre.

    Each of the `pairs` is a point, its run as `variant`, and its run at the reference accuracy.
    """
    ell = variant.knots
    changes = [_difference(run, reference, ell) for _, run, reference in pairs]
    found = [_visible({n: one[n] - changes[0][n] for n in one}, ell) for one in changes]
    fitted = Regression(box, exponents, [pair[0] for pair in pairs]).spectra(found, ell, threshold)
    return {f"accuracy{variant.accuracy:g}_{name}": sheet for name, sheet in fitted.items()}
