"""Polynomials that stand in for CAMB, each inside its own box."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, isclose, log
from pathlib import Path
from typing import Any

import numpy as np

from ..data.archive import read_archive, write_archive
from ..data.errors import InputError, suggest
from ..data.files import PathLike, fingerprint
from .boltzmann import DERIVED, Cosmology
from .domain import Box, coordinates, monomials
from .extension import LIMITS, STANDARD, Extended, Extension, Sheet

FORMAT_VERSION = 2
SHIPPED = Path(__file__).with_name("lcdm.npz")
RETRAIN = "Use the camb theory, or train an emulator for this with `cobaya-smica emulate`."

_ARRAYS = ("centre", "half_width", "exponents", "coefficients", "mean", "modes")


def encode(derived: Mapping[str, float]) -> list[float]:
    """The `DERIVED` parameters, in forms that polynomials follow well."""
    special = {
        "H0": derived["H0"],
        "omegam": log(derived["omegam"] * derived["H0"] ** 2),
        "zrei": derived["zrei"] ** 1.5,
        "omegal": derived["omegal"] + derived["omegam"],
    }
    return [special[name] if name in special else log(derived[name]) for name in DERIVED]


def _decode(values: list[float]) -> dict[str, float] | None:
    """None near where CAMB has no solution, and so gave no training points."""
    hubble, theta, matter, sigma8, rdrag, age, zrei, helium, total = values
    if not 15 < hubble < 120 or zrei > 45**1.5:
        return None
    matter = exp(matter) / hubble**2
    return {
        "H0": hubble,
        "cosmomc_theta": exp(theta),
        "omegam": matter,
        "sigma8": exp(sigma8),
        "rdrag": exp(rdrag),
        "age": exp(age),
        "zrei": max(zrei, 0) ** (2 / 3),
        "YHe": exp(helium),
        "omegal": total - matter,
    }


def _inside(scaled: list[float]) -> bool:
    return min(scaled) > -1.000000001 and max(scaled) < 1.000000001


@dataclass(frozen=True, eq=False)
class Tier:
    """One polynomial. Its outputs are the encoded derived parameters, and then the weights of
    the `modes` (in single precision) of ln D_l about its `mean`."""

    box: Box
    exponents: np.ndarray
    coefficients: np.ndarray
    mean: np.ndarray
    modes: np.ndarray
    extension: Extension | None = None
    spectra: tuple[str, ...] = ("TT",)
    """Those that it gives. Any but TT need the `extension`."""

    @cached_property
    def monomials(self) -> Callable[[Sequence[float]], np.ndarray]:
        return monomials(self.exponents)

    @cached_property
    def _extended(self) -> Extended:
        assert self.extension
        return Extended(self.extension, self.spectra, self.mean.size)

    @cached_property
    def _axes(self) -> list[tuple[float, float]]:
        return list(zip(self.box.centre.tolist(), self.box.half_width.tolist(), strict=True))

    def __call__(
        self, coordinates: list[float], hubble: float | None, lens: float = 1.0, r: float = 0.0
    ) -> Cosmology | None:
        """The prediction, or None outside the box. Given `hubble`, theta is solved for."""
        # A sampler calls this at every step, and plain floats are faster than tiny arrays.
        scaled = [(x - mid) / half for x, (mid, half) in zip(coordinates, self._axes, strict=True)]
        if (hubble is not None and not self._solve_theta(scaled, hubble)) or not _inside(scaled):
            return None
        outputs = self.monomials(scaled).dot(self.coefficients)
        if (derived := _decode(outputs[: len(DERIVED)].tolist())) is None:
            return None
        dl = outputs[len(DERIVED) :].astype(np.float32).dot(self.modes).astype(float)
        dl += self.mean
        np.exp(dl, out=dl)
        if len(self.spectra) == 1 and lens == 1 and not r:
            return Cosmology(dl, derived)
        spectra = self._extended(scaled, dl, lens, r)
        return Cosmology(spectra.pop("TT"), derived, spectra)

    def _solve_theta(self, scaled: list[float], hubble: float) -> bool:
        axis = self.box.names.index("cosmomc_theta")
        scaled[axis] = 1.0
        if hubble <= 0 or not _inside(scaled):
            return False
        terms = self.monomials(scaled) * self.coefficients[:, DERIVED.index("H0")]
        series = np.bincount(self.exponents[:, axis], terms).tolist()
        series[0] -= hubble
        if sum(series) < 0 or sum(series[::2]) - sum(series[1::2]) > 0:
            return False  # no root between -1 and 1
        x = 0.0
        for _ in range(8):  # Newton's method, on a gentle curve
            value = slope = 0.0
            for term in reversed(series):
                value, slope = value * x + term, slope * x + value
            x -= value / slope
        scaled[axis] = x
        return abs(value) < 1e-6


@dataclass(frozen=True, eq=False)
class TrainedEmulator:
    """The lensed spectra and derived parameters, in an accurate core and a wide shell.

    A third tier, wider still, may serve runs that use only the first peaks of TT.

    Attributes
    ----------
    header
        CAMB's version, `settings` and `defaults`, the `ranges` of the tiers, and `validation`.
    offsets
        CAMB's own spectrum moves a little with its lmax, and when sigma8 is asked for. These are
        the shifts in ln D_l, for each ``[lmax, sigma8]`` in the header's `variants`.
    """

    tiers: tuple[Tier, ...]
    header: dict[str, Any]
    offsets: np.ndarray

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.tiers[0].box.names

    @cached_property
    def extras(self) -> set[str]:
        """Which of `Alens` and `r` it takes in closed form."""
        taken = {*self.names, *self.header["settings"]}
        return set(LIMITS) - taken if self.tiers[0].extension else set()

    @property
    def lmax(self) -> int:
        return self.tiers[0].mean.size

    def __call__(self, point: Mapping[str, float]) -> Cosmology | None:
        """The prediction at CAMB's parameters (theta or H0), or None beyond every tier."""
        hubble = point.get("H0")
        where = coordinates(self.names, point if hubble is None else {**point, "cosmomc_theta": 1})
        extras = {name: point[name] for name in self.extras if name in point}
        if extras and not all(
            LIMITS[name][0] <= x <= LIMITS[name][1] for name, x in extras.items()
        ):
            return None
        lens, r = (STANDARD | extras).values()
        for tier in self.tiers:
            if not tier.extension and (lens != 1 or r):
                continue
            if (result := tier(where, hubble, lens, r)) is not None:
                return result
        return None

    def matching(
        self, lmax: int, *, sigma8: bool, spectra: Collection[str] = ()
    ) -> "TrainedEmulator":
        """The emulator of CAMB run for multipoles below `lmax`, with or without sigma8."""
        if lmax > self.lmax:
            raise InputError(
                f"it ends at l = {self.lmax - 1}, but l = {lmax - 1} is needed. {RETRAIN}"
            )
        wanted = tuple({"TT", *spectra})
        if len(wanted) > 1 and not self.tiers[0].extension:
            raise InputError(f"it has no spectrum but TT. {RETRAIN}")
        variants = self.header["variants"]
        offset = self.offsets[
            variants.index(min(v for v in variants if v >= [lmax] and v[1] == sigma8))
        ]
        tiers = (
            replace(
                tier,
                mean=tier.mean[:lmax] + offset[:lmax],
                modes=tier.modes[:, :lmax].copy(),
                spectra=wanted,
            )
            for tier in self.tiers
            if tier.mean.size >= lmax and (tier.extension or len(wanted) == 1)
        )
        return replace(self, tiers=tuple(tiers))

    def check(self, fixed: Mapping[str, Any], varied: set[str]) -> None:
        """Refuse arguments of CAMB that differ from the training's."""
        known = {*self.names, *self.extras, "H0"}
        if unknown := sorted(varied - known):
            raise InputError(
                f"it cannot vary {', '.join(unknown)}: it was trained for {', '.join(self.names)}. "
                + RETRAIN
            )
        settings, defaults = self.header["settings"], self.header["defaults"]
        # A yaml that states no accuracy gets the training's.
        implied = {k: defaults.get(k) for k in settings if k != "lens_potential_accuracy"}
        for name, value in {**implied, **fixed}.items():
            if name in known:
                continue
            if name not in settings and name not in defaults:
                hint = suggest(name, [*defaults, *settings])
                hint = f"{hint} " if hint.startswith("Did") else ""
                raise InputError(f"it was not trained for the setting `{name}`. {hint}{RETRAIN}")
            if not _same(value, trained := settings.get(name, defaults.get(name))):
                raise InputError(
                    f"it was trained with {name} = {trained}, but this run has {value}. {RETRAIN}"
                )

    def fingerprint(self) -> str:
        return fingerprint(*(tier.coefficients for tier in self.tiers))

    def save(self, path: PathLike) -> None:
        arrays = {"offsets": self.offsets.astype("f4")}
        for index, tier in enumerate(self.tiers):
            parts = (tier.box.centre, tier.box.half_width, tier.exponents, tier.coefficients)
            values = (*parts, tier.mean, tier.modes)
            arrays |= {f"{name}{index}": v for name, v in zip(_ARRAYS, values, strict=True)}
            if extension := tier.extension:
                arrays[f"extension{index}"] = extension.exponents
                for name, sheet in extension.stored.items():
                    arrays |= {f"{index}.{name}.{k}": v for k, v in sheet._asdict().items()}
        write_archive(
            path, "emulator", FORMAT_VERSION, {"names": self.names, **self.header}, arrays
        )

    @classmethod
    def load(cls, path: PathLike | None = None) -> "TrainedEmulator":
        """Read a file that `cobaya-smica emulate` wrote, or else the shipped ΛCDM one."""
        header, arrays = read_archive(path or SHIPPED, "emulator", FORMAT_VERSION)
        names, tiers = tuple(header.pop("names")), []
        for index in range(len(header["ranges"])):
            centre, width, exponents, coefficients, mean, modes = (
                arrays[f"{name}{index}"] for name in _ARRAYS
            )
            box = Box(names, centre, width)
            stems = {key.rpartition(".")[0] for key in arrays if key.startswith(f"{index}.")}
            sheets = {s[2:]: Sheet(*(arrays[f"{s}.{k}"] for k in Sheet._fields)) for s in stems}
            extension = (
                Extension(arrays[f"extension{index}"], sheets, mean.size) if sheets else None
            )
            tiers.append(Tier(box, exponents, coefficients, mean, modes, extension))
        return cls(tuple(tiers), header, arrays["offsets"].astype(float))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return isclose(first, second, rel_tol=1e-9)
    return bool(first == second)
