"""The boxes of parameter space in which an emulator holds, and points that fill them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, log

import numpy as np

Ranges = Mapping[str, tuple[float, float]]

# `As` stands for As exp(-2 tau), the combination that the spectrum measures.
CORE: Ranges = {
    "ombh2": (0.0203, 0.0242),
    "omch2": (0.103, 0.139),
    "cosmomc_theta": (0.01037, 0.01045),
    "tau": (0.01, 0.2),
    "As": (1.74e-9, 2.03e-9),
    "ns": (0.90, 1.03),
}
SHELL: Ranges = {
    "ombh2": (0.016, 0.030),
    "omch2": (0.07, 0.19),
    "cosmomc_theta": (0.01021, 0.01061),
    "tau": (0.0, 0.4),
    "As": (1.35e-9, 2.6e-9),
    "ns": (0.76, 1.17),
}
# For runs that use only the first peaks, whose posteriors are ten times as wide.
WIDE: Ranges = {
    "ombh2": (0.009, 0.06),
    "omch2": (0.025, 0.55),
    "cosmomc_theta": (0.0097, 0.0113),
    "tau": (0.0, 0.3),
    "As": (0.7e-9, 4.5e-9),
    "ns": (0.7, 1.3),
}

# ln D_l is closer to a polynomial in ln(value + offset) than in these values themselves.
_LOG_OFFSET = {"ombh2": 0.0, "omch2": 0.0, "cosmomc_theta": 0.0, "As": 0.0, "tau": 0.1}


def _warp(name: str, value: float) -> float:
    if name not in _LOG_OFFSET:
        return value
    shifted = value + _LOG_OFFSET[name]
    return log(shifted) if shifted > 0 else -np.inf


def coordinates(names: tuple[str, ...], point: Mapping[str, float]) -> list[float]:
    """The emulator's variables at a point given in CAMB's parameters."""
    # CAMB turns reionisation off below this optical depth.
    tau = point["tau"] if point["tau"] >= 0.001 else 0.0
    values = {**point, "tau": tau, "As": point["As"] * exp(-2 * tau)}
    return list(map(_warp, names, map(values.__getitem__, names)))


def monomials(exponents: np.ndarray) -> Callable[[Sequence[float]], np.ndarray]:
    """The function that gives a polynomial's terms, ``exponents[term, axis]``, at one point."""
    orders = np.arange(exponents.max() + 1.0)
    index = (exponents + orders.size * np.arange(exponents.shape[1])).T.copy()
    return lambda x: np.multiply.reduce(np.power(np.array(x)[:, None], orders).take(index))


@dataclass(frozen=True)
class Box:
    names: tuple[str, ...]
    centre: np.ndarray
    half_width: np.ndarray

    @classmethod
    def of(cls, ranges: Ranges) -> "Box":
        low, high = np.array([[_warp(name, v) for v in ends] for name, ends in ranges.items()]).T
        return cls(tuple(ranges), (low + high) / 2, (high - low) / 2)

    def scaled(self, coordinates: np.ndarray) -> np.ndarray:
        """Coordinates in which the box is [-1, 1] on every axis."""
        return (coordinates - self.centre) / self.half_width

    def point(self, scaled: np.ndarray) -> dict[str, float]:
        """CAMB's parameters at scaled coordinates."""
        warped = self.centre + scaled * self.half_width
        point = {
            name: exp(value) - _LOG_OFFSET[name] if name in _LOG_OFFSET else float(value)
            for name, value in zip(self.names, warped, strict=True)
        }
        # CAMB cannot reach an optical depth between none and that of helium alone.
        point["tau"] = point["tau"] if point["tau"] > 0.003 else 0.0
        point["As"] *= exp(2 * point["tau"])
        return point

    def design(self, count: int, seed: int) -> list[dict[str, float]]:
        """Evenly spread points that reach the faces, so that no part is extrapolated."""
        from scipy.stats import qmc

        unit = 2 * qmc.Halton(len(self.names), seed=seed).random(count) - 1
        return [self.point(row) for row in np.clip(1.06 * unit, -1, 1)]
