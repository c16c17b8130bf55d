"""Derived parameters and the expansion history, in forms that polynomials follow well."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from .boltzmann import DERIVED, THERMAL
from .sheet import Value, rows

LIGHT = 299792.458
"""The speed of light in km/s."""
REDSHIFTS = np.expm1(np.log1p(1e4) * np.linspace(0, 1, 64) ** 1.5)
"""Where H(z) and the distance are stored."""
_LINEAR = ("N_eff", "omnuh2")  # the second may be 0


def encode(derived: Mapping[str, float]) -> np.ndarray:
    """The `DERIVED` parameters, as `decode` takes them."""
    special = {
        "H0": derived["H0"],
        "omegam": np.log(derived["omegam"] * derived["H0"] ** 2),
        "zrei": derived["zrei"] ** 1.5,
        "omegal": derived["omegal"] + derived["omegam"],
    }
    return np.array([special[n] if n in special else np.log(derived[n]) for n in DERIVED])


def decode(values: np.ndarray) -> tuple[dict[str, Value], Value]:
    """The `DERIVED` parameters, and whether they can be trusted.

    They cannot near where CAMB has no solution, and so gave no training points.
    """
    hubble, theta, matter, sigma8, rdrag, age, zrei, helium, total = rows(values)
    exp: Callable = math.exp if values.ndim == 1 else np.exp
    matter = exp(matter) / hubble**2
    derived = {
        "H0": hubble,
        "cosmomc_theta": exp(theta),
        "omegam": matter,
        "sigma8": exp(sigma8),
        "rdrag": exp(rdrag),
        "age": exp(age),
        "zrei": (abs(zrei) * (zrei > 0)) ** (2 / 3),
        "YHe": exp(helium),
        "omegal": total - matter,
    }
    return derived, (hubble > 15) & (hubble < 120) & (zrei <= 45**1.5)


def encode_background(background: Mapping[str, Value]) -> dict[str, np.ndarray]:
    """The `THERMAL` parameters, and ln H and ln[χ / ln(1 + z)] at the `REDSHIFTS`."""
    hubble = background["Hubble"]
    distance = np.r_[LIGHT / hubble[0], background["distance"][1:] / np.log1p(REDSHIFTS[1:])]
    thermal = [background[n] if n in _LINEAR else np.log(background[n]) for n in THERMAL]
    return {"thermal": np.array(thermal), "Hubble": np.log(hubble), "distance": np.log(distance)}


def decode_thermal(values: np.ndarray) -> dict[str, Value]:
    both = zip(THERMAL, rows(values), rows(np.exp(values)), strict=True)
    return {name: value if name in _LINEAR else power for name, value, power in both}


def transverse(distance: np.ndarray, omk: Value, hubble: Value) -> np.ndarray:
    """The transverse comoving distance sin(√K χ) / √K, with K = −Ω_k (H0 / c)²."""
    if not np.any(omk):
        return distance
    angle = np.sqrt(-omk + 0j) * hubble / LIGHT * distance
    return distance * np.sinc(angle / np.pi).real
