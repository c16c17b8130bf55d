"""Training an emulator from CAMB, and validating it on points that it has not seen."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.errors import InputError, SmicaError, suggest
from ..data.files import atomic, fingerprint
from ..data.progress import Progress, silent
from .boltzmann import DERIVED, SPECTRA, Cosmology, NoSolution, camb_defaults, run_camb
from .domain import CORE, SHELL, WIDE, Box, Ranges
from .emulator import TrainedEmulator
from .extension import LIMITS
from .regression import Samples, extend, fit_tier, validate, validate_extension

# The core and the shell of some common extensions.
EXTENSIONS = {
    "nnu": ((2.2, 4.0), (1.5, 5.0)),
    "mnu": ((0.0, 0.4), (0.0, 1.0)),
    "nrun": ((-0.04, 0.04), (-0.1, 0.1)),
    "Alens": ((0.7, 1.6), (0.2, 2.4)),
    "YHe": ((0.17, 0.32), (0.1, 0.4)),
}
CORE_LIMIT = 0.1
"""The largest chi² of the error in the core, for a full sky with no noise."""
SHELL_LIMIT = 1e-3
"""The same in the shell, as a share of the chi² of the distance from the core's centre."""
POLARISED_LIMIT = 0.5
"""The same in the core for T, E and B together, from l = 50."""

WIDE_LMAX = 1001


class _Plan(NamedTuple):
    """How a tier is fitted.

    Attributes
    ----------
    costs, other
        What one power of a parameter counts towards a term's degree. ln D_l is nearly linear in
        the `other` ones.
    threshold
        Modes are kept if they can change the spectrum by this many cosmic-variance σ.
    """

    costs: Mapping[str, float]
    other: float
    points_per_term: float
    threshold: float
    hubble: tuple[int, int] = (5, 200)
    extended: bool = True


_PLANS = (
    _Plan({"ombh2": 1.5, "omch2": 1.25, "cosmomc_theta": 1.25, "tau": 1.0}, 1.66, 2.7, 8e-3),
    _Plan({"ombh2": 1.0, "omch2": 1.0, "cosmomc_theta": 1.0, "tau": 1.0}, 1.5, 2.2, 2e-2),
    _Plan(
        {"ombh2": 0.71, "omch2": 0.55, "cosmomc_theta": 0.62, "tau": 1.66},
        1.66,
        2.0,
        2e-2,
        (8, 130),
        extended=False,
    ),
)


@dataclass(frozen=True)
class Training:
    """What to emulate.

    Attributes
    ----------
    core, shell
        The range of each of CAMB's parameters. That of `As` applies to As exp(-2 tau).
    settings
        Further arguments of CAMB, which stay fixed.
    lmax
        The spectrum is given below this multipole.
    checks
        The number of validation points in each tier.
    wide
        Whether to add the tier for runs that stop below l = 1000.
    """

    core: Ranges = field(default_factory=lambda: CORE)
    shell: Ranges = field(default_factory=lambda: SHELL)
    settings: Mapping[str, Any] = field(default_factory=lambda: {"lens_potential_accuracy": 1})
    lmax: int = 3001
    degree: int = 5
    checks: int = 40
    wide: bool = False

    def __post_init__(self) -> None:
        defaults = camb_defaults()
        if list(self.core) != list(self.shell) or not set(CORE) <= set(self.core):
            raise InputError(f"the core and the shell need the same parameters, with {list(CORE)}.")
        for name, (low, high) in self.core.items():
            if name not in defaults or name in ("H0", "thetastar", "zrei"):
                raise InputError(f"CAMB cannot vary '{name}' here. {suggest(name, EXTENSIONS)}")
            if name in self.settings:
                raise InputError(f"{name} is both varied and set. Choose one.")
            if not self.shell[name][0] <= low < high <= self.shell[name][1]:
                raise InputError(f"the range of {name} must increase, and lie within its shell's.")
        if not (1 <= self.degree <= 7 and 30 <= self.lmax <= 10_001 and len(self.core) <= 10):
            raise InputError("the limits are degree 7, lmax 10,001 and 10 parameters.")

    @classmethod
    def parse(cls, vary: Sequence[str], settings: Sequence[str], **options: Any) -> "Training":
        """From the command line's ``NAME[=LOW:HIGH[:LOW:HIGH]]`` and ``NAME=VALUE``."""
        core, shell, fixed = dict(CORE), dict(SHELL), dict(cls().settings)
        for text in vary:
            name, _, ends = text.partition("=")
            if not ends and name not in EXTENSIONS:
                raise InputError(f"--vary {name} needs a range: write {name}=LOW:HIGH.")
            core[name], shell[name] = _ranges(name, ends) if ends else EXTENSIONS[name]
        for text in settings:
            name, equals, value = text.partition("=")
            if not equals or name in ("lmax", "H0"):
                raise InputError(f"--set {text}: write NAME=VALUE. For lmax, use --lmax.")
            try:
                fixed[name] = json.loads(value.lower())
            except ValueError:
                fixed[name] = value
        return cls(core, shell, fixed, **options)


def _ranges(name: str, text: str) -> tuple[tuple[float, float], tuple[float, float]]:
    """A core and a shell. The default shell is twice as wide, and keeps a positive range so."""
    try:
        low, high, *shell = map(float, text.split(":"))
        margin = (high - low) / 2
        wide = (max(low - margin, low / 2) if low >= 0 else low - margin, high + margin)
        bottom, top = shell or wide
    except ValueError:
        raise InputError(
            f"--vary {name}={text}: write two or four numbers, parted by colons."
        ) from None
    return (low, high), (bottom, top)


def _exponents(costs: Sequence[float], budget: float) -> list[tuple[int, ...]]:
    if not costs:
        return [()]
    return [
        (power, *rest)
        for power in range(int(budget / costs[0] + 1e-9) + 1)
        for rest in _exponents(costs[1:], budget - power * costs[0])
    ]


class _Runs:
    """Calls of CAMB, counted for the progress bar and kept on disk for a restart."""

    def __init__(self, training: Training, total: int, cache: Path | None, progress: Progress):
        self.training, self.total, self.cache, self.progress = training, total, cache, progress
        self.done = 0

    def fill(self, box: Box, plan: _Plan, count: int, seed: int) -> Samples:
        """Points of the box at which CAMB has a solution."""
        samples: Samples = []
        for point in box.design(3 * count, seed):
            with suppress(NoSolution):
                samples.append((point, self(point, plan.hubble, variations=plan.extended)))
            if len(samples) == count:
                return samples
        raise InputError("CAMB has no solution in most of these ranges. Narrow them.")

    def __call__(
        self,
        point: Mapping[str, float],
        hubble: tuple[int, int],
        lmax: int = 0,
        sigma8: bool = True,
        variations: bool = False,
    ) -> Cosmology:
        lmax = lmax or self.training.lmax
        arguments = {**self.training.settings, "theta_H0_range": hubble, **point}
        file = self.cache and self.cache / f"{fingerprint(arguments, lmax, sigma8)}.npz"
        if file and file.exists():
            with np.load(file) as stored:
                result = Cosmology(
                    stored["TT"],
                    dict(zip(DERIVED, stored["derived"].tolist(), strict=True)),
                    *(
                        {k: stored[k] for k in keys if k in stored}
                        for keys in (SPECTRA[1:], LIMITS)
                    ),
                )
        else:
            result = run_camb(arguments, lmax, sigma8=sigma8, variations=variations)
            if file:
                arrays: dict = {**result.spectra, **result.variations}
                with atomic(file) as scratch:
                    np.savez(scratch, derived=list(result.derived.values()), **arrays)
        self.done += 1
        self.progress("Running CAMB", self.done, self.total)
        return result


def train(
    training: Training, *, cache: Path | None = None, progress: Progress = silent
) -> TrainedEmulator:
    """Fit and validate an emulator. With a `cache` folder, a stopped training resumes."""
    import camb

    ranges = [training.core, training.shell]
    if training.wide:
        ranges.append({name: WIDE.get(name, ends) for name, ends in training.shell.items()})
    boxes, plans = [Box.of(r) for r in ranges], _PLANS[: len(ranges)]
    exponents = [
        np.array(
            _exponents([p.costs.get(name, p.other) for name in training.core], training.degree)
        )
        for p in plans
    ]
    counts = [ceil(len(e) * p.points_per_term) for e, p in zip(exponents, plans, strict=True)]
    ends = [*range(510, training.lmax, 200), training.lmax]
    variants = [[lmax, sigma8] for lmax in ends for sigma8 in (False, True)]
    total = sum(counts) + len(plans) * training.checks + len(variants)
    run = _Runs(training, total, cache, progress)

    centre = boxes[0].point(np.zeros(len(training.core)))
    central = [run(centre, plans[0].hubble, lmax, bool(sigma8)) for lmax, sigma8 in variants]
    spectra = [one.dl for one in central]
    offsets = np.zeros((len(variants), training.lmax))
    for offset, dl in zip(offsets, spectra, strict=True):
        offset[2 : dl.size] = np.log(dl[2:] / spectra[-1][2 : dl.size])

    tiers, checks = [], []
    samples: Samples = []
    for index, (box, plan) in enumerate(zip(boxes, plans, strict=True)):
        # Some points of the tier inside keep this one accurate where posteriors lie.
        samples = samples[: len(samples) // 4] if index < 2 else samples
        samples += run.fill(box, plan, counts[index], seed=1 + index)
        lmax = training.lmax if index < 2 else min(training.lmax, WIDE_LMAX)
        tiers.append(fit_tier(box, exponents[index], samples, plan.threshold, lmax))
        unseen = run.fill(box, plan, training.checks, seed=11 + index)
        checks.append(validate(tiers[-1], unseen, spectra[-1][:lmax]))
        if unseen[0][1].variations:
            tiers[-1] = extend(tiers[-1], samples, plan.threshold)
            checks[-1] |= validate_extension(tiers[-1], unseen, central[-1])
    share = max(check["share"] for check in checks)
    if checks[0]["chi2"] > CORE_LIMIT or share > SHELL_LIMIT:
        raise SmicaError(
            f"the emulator is not accurate enough: its error has a chi² of up to "
            f"{checks[0]['chi2']:.2g} in the core (limit {CORE_LIMIT}), and up to "
            f"{share:.2g} of the chi² itself in the shell (limit {SHELL_LIMIT}). "
            "Narrow the ranges, or raise the degree."
        )
    if (error := checks[0].get("polarised chi2", 0.0)) > POLARISED_LIMIT:
        raise SmicaError(
            f"the emulator's polarisation is not accurate enough: its error has a chi² of up to "
            f"{error:.2g} (limit {POLARISED_LIMIT}). Narrow the ranges, or raise the degree."
        )
    header = {
        "camb": camb.__version__,
        "settings": dict(training.settings),
        "defaults": camb_defaults(),
        "ranges": [dict(r) for r in ranges],
        "variants": variants,
        "validation": checks,
    }
    return TrainedEmulator(tuple(tiers), header, offsets)
