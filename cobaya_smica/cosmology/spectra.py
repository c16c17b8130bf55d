"""The spectra in terms of smooth sheets, and back.

An auto-spectrum's sheet is ln D_l, and a cross-spectrum's is its correlation coefficient. With
s = √(D^XX D^YY) at Alens = 1, and t the same for the tensors at r = 1,

    D^XY = s [ρ + Σ_k (Alens − 1)^k lensing_k] + r t ρ_tensor,     ln t^XX = Σ_k r^k tensor_k.

So `Alens` and `r` are no axes of the polynomials.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from .boltzmann import ALENS_NODES, POTENTIAL, R_NODES, SPECTRA, Cosmology
from .sheet import Value

LIMITS = {"Alens": (0.0, 2.2), "r": (-0.1, 0.5)}
STANDARD = {"Alens": 1.0, "r": 0.0}
TENSOR_LMAX = 601
"""CAMB's tensors end below this multipole."""

Targets = dict[str, tuple[np.ndarray, np.ndarray]]
"""Sheets' values at some multipoles, and what a unit of each adds to ln D_l at most."""


def scale(name: str, spectra: Mapping[str, np.ndarray]) -> np.ndarray:
    """√(D^XX D^YY) for the spectrum XY."""
    if name[0] == name[1]:
        return spectra[name]
    return np.sqrt(spectra[name[0] * 2] * spectra[name[1] * 2])


def encode_spectra(run: Cosmology, ell: np.ndarray, lens: float = 1.0) -> dict[str, np.ndarray]:
    """The sheets of a run's spectra at `ell`. `lens` is its Alens, which the potential loses."""
    found = {name: dl[ell] for name, dl in (run.spectra | dict(run.potential)).items()}
    sheets = {n: np.log(dl) if n[0] == n[1] else dl / scale(n, found) for n, dl in found.items()}
    return sheets | ({"PP": sheets["PP"] - np.log(lens)} if run.potential else {})


def encode_lensing(run: Cosmology, ell: np.ndarray) -> Targets:
    """The sheets that give the dependence on Alens."""
    base = {name: dl[ell] for name, dl in run.spectra.items()}
    lensed = run.variations["Alens"][:, :, ell] - run.variations["Alens"][0][:, ell]
    powers = (np.array(ALENS_NODES[1:])[:, None] - 1) ** np.arange(1, len(ALENS_NODES))
    return {
        f"lensing{k}_{name}": (term, np.full(ell.size, 0.5**k))
        for index, name in enumerate(SPECTRA)
        for k, term in enumerate(np.linalg.solve(powers, lensed[1:, index]) / scale(name, base), 1)
    }


def encode_tensors(run: Cosmology, ell: np.ndarray) -> Targets:
    """The sheets that give the dependence on r."""
    per_r = run.variations["r"][:, :, np.minimum(ell, TENSOR_LMAX - 1)]
    per_r = per_r / np.array(R_NODES)[:, None, None]
    tensor = dict(zip(SPECTRA, per_r.swapaxes(0, 1), strict=True))
    found: Targets = {}
    for name in SPECTRA[:3]:
        share = tensor[name][0] / (tensor[name][0] + 10 * run.spectra[name][ell])
        terms = np.linalg.solve(np.vander(R_NODES, increasing=True), np.log(tensor[name]))
        found |= {f"tensor{k}_{name}": (term, share / 4**k) for k, term in enumerate(terms)}
    correlation = tensor["TE"][0] / scale("TE", tensor)[0]
    return found | {"tensor_TE": (correlation, found["tensor0_EE"][1])}


def decode_spectra(sheet: Callable[..., np.ndarray], names: Collection[str]) -> dict:
    """The spectra `names` with no tensors and Alens = 1, and the auto-spectra that they need.

    `sheet` evaluates the sheet of a name, with the option `exp` of `Sheet`.
    """
    spectra: dict[str, np.ndarray] = {}
    for name in names:
        for auto in name[0] * 2, name[1] * 2:
            if auto not in spectra:
                spectra[auto] = sheet(auto, exp=True)
                spectra[auto][:2] = 0
        if name not in spectra:
            spectra[name] = sheet(name)
            spectra[name] *= scale(name, spectra)
    return spectra


def relens(
    spectra: dict[str, np.ndarray],
    trained: Mapping[str, np.ndarray],
    sheet: Callable[[str], np.ndarray],
    lens: Value,
) -> None:
    """Change Alens from 1 to `lens`, in place.

    `trained` has the spectra at the accuracy of the lensing sheets. What another accuracy adds is
    lensing too, and so is proportional to Alens.
    """
    changes = {}
    for name, dl in spectra.items():
        if name in POTENTIAL:
            changes[name] = dl * ((lens if name == "PP" else lens**0.5) - 1)
            continue
        factor = sheet(f"lensing{len(ALENS_NODES) - 1}_{name}")
        for k in range(len(ALENS_NODES) - 2, 0, -1):
            factor *= lens - 1
            factor += sheet(f"lensing{k}_{name}")
        factor *= scale(name, trained)
        if trained is not spectra:
            factor += dl - trained[name]
        factor *= lens - 1
        changes[name] = factor
    for name, change in changes.items():
        spectra[name] += change


def add_tensors(
    spectra: dict[str, np.ndarray], sheet: Callable[[str], np.ndarray], r: Value
) -> None:
    """Add the tensors, in place."""
    tensor = {
        name: np.exp(sum(r**k * sheet(f"tensor{k}_{name}") for k in range(len(R_NODES))))
        for name in SPECTRA[:3]
        if name in spectra
    }
    if "TE" in spectra:
        tensor["TE"] = scale("TE", tensor) * sheet("tensor_TE")
    for name, dl in tensor.items():
        spectra[name][2:TENSOR_LMAX] += r * dl[2:]
