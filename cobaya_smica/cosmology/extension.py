"""What an emulator has beyond TT: polarisation, a lensing amplitude and tensors.

Each is a few smooth functions of l, the *sheets*, which are polynomials in the parameters. The
spectra follow from them in closed form, for any `Alens` and `r`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .boltzmann import ALENS_NODES, R_NODES, SPECTRA, Cosmology
from .domain import monomials

LIMITS = {"Alens": (0.0, 2.2), "r": (-0.1, 0.5)}
STANDARD = {"Alens": 1.0, "r": 0.0}
_TENSOR_LMAX = 601  # where CAMB's tensors end
_AUTOS = ("TT", "EE", "BB")


def knots(lmax: int) -> np.ndarray:
    """The multipoles at which sheets are stored."""
    return np.unique([*range(2, min(lmax, 60)), *range(60, lmax - 3, 6), lmax - 1])


def _scale(name: str, spectra: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.sqrt(spectra["TT"] * spectra["EE"]) if name == "TE" else spectra[name]


def sheets(run: Cosmology, lmax: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The sheets of a CAMB run at the knots, and what a unit of each adds to ln D_l at most."""
    ell = knots(lmax)
    base = {name: dl[ell] for name, dl in run.spectra.items()}
    one = np.ones(ell.size)
    found = {name: (np.log(base[name]), one) for name in _AUTOS[1:]}
    found["TE"] = base["TE"] / _scale("TE", base), one
    lensed = run.variations["Alens"][:, :, ell] - run.variations["Alens"][0][:, ell]
    powers = (np.array(ALENS_NODES[1:])[:, None] - 1) ** np.arange(1, len(ALENS_NODES))
    for index, name in enumerate(SPECTRA):
        terms = np.linalg.solve(powers, lensed[1:, index]) / _scale(name, base)
        found |= {f"lensing{k}_{name}": (term, one / 2**k) for k, term in enumerate(terms, 1)}
    per_r = (
        run.variations["r"][:, :, np.minimum(ell, _TENSOR_LMAX - 1)]
        / np.array(R_NODES)[:, None, None]
    )
    tensor = dict(zip(SPECTRA, per_r.swapaxes(0, 1), strict=True))
    for name in _AUTOS:
        share = tensor[name][0] / (tensor[name][0] + 10 * base[name])
        terms = np.linalg.solve(np.vander(R_NODES, increasing=True), np.log(tensor[name]))
        found |= {f"tensor{k}_{name}": (term, share / 4**k) for k, term in enumerate(terms)}
    correlation = tensor["TE"][0] / _scale("TE", tensor)[0]
    return found | {"tensor_TE": (correlation, found["tensor0_EE"][1])}


class Sheet(NamedTuple):
    """``mean + monomials @ coefficients @ modes``"""

    coefficients: np.ndarray
    mean: np.ndarray
    modes: np.ndarray

    def at(self, ell: np.ndarray, lmax: int) -> "Sheet":
        """From the knots `ell` to every l from 2 to below `lmax`."""
        from scipy.interpolate import CubicSpline

        rows = CubicSpline(ell, np.vstack([self.mean, self.modes]), axis=1)(np.arange(2, lmax))
        return Sheet(self.coefficients, rows[0], rows[1:].astype(np.float32))


@dataclass(frozen=True, eq=False)
class Extension:
    """The sheets of one tier, at the `knots` of `lmax`."""

    exponents: np.ndarray
    stored: Mapping[str, Sheet]
    lmax: int


class Extended:
    """Gives some `spectra` below `lmax`."""

    def __init__(self, extension: Extension, spectra: Collection[str], lmax: int) -> None:
        self.extension, self.lmax = extension, lmax
        self.wanted = [name for name in SPECTRA if name in spectra or name == "TT"]
        self._autos = [n for n in _AUTOS if n in self.wanted or (n == "EE" and "TE" in spectra)]
        self._sheets: dict[str, Sheet] = {}
        self._monomials = monomials(extension.exponents)

    def __call__(
        self, scaled: Sequence[float], tt: np.ndarray, lens: float, r: float
    ) -> dict[str, np.ndarray]:
        terms = self._monomials(scaled)

        def sheet(name: str) -> np.ndarray:
            if name not in self._sheets:
                lmax = min(self.lmax, _TENSOR_LMAX) if name.startswith("tensor") else self.lmax
                self._sheets[name] = self.extension.stored[name].at(
                    knots(self.extension.lmax), lmax
                )
            coefficients, mean, modes = self._sheets[name]
            return mean + terms.dot(coefficients).astype(np.float32).dot(modes)

        base = {name: tt[2:] if name == "TT" else np.exp(sheet(name)) for name in self._autos}
        spectra = {name: np.zeros(self.lmax) for name in self.wanted}
        for name, dl in spectra.items():
            factor = sheet("TE") if name == "TE" else 1.0
            for k in range(1, len(ALENS_NODES) if lens != 1 else 0):
                factor = factor + (lens - 1) ** k * sheet(f"lensing{k}_{name}")
            dl[2:] = factor * _scale(name, base)
        if r:
            tensor = {
                name: np.exp(sum(r**k * sheet(f"tensor{k}_{name}") for k in range(len(R_NODES))))
                for name in self._autos
            }
            for name, dl in spectra.items():
                dl[2:_TENSOR_LMAX] += (
                    r * _scale(name, tensor) * (sheet("tensor_TE") if name == "TE" else 1)
                )
        return spectra
