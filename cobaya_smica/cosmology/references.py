"""Named sets of cosmological parameters to compare runs with."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp


@dataclass(frozen=True)
class Reference:
    """Means with their errors or, if `sigmas` is empty, the true values of a simulation."""

    label: str
    means: Mapping[str, float]
    sigmas: Mapping[str, float]


def _constraints(label: str, **rows: tuple[float, float]) -> Reference:
    rows["omegal"] = (1 - rows["omegam"][0], rows["omegam"][1])
    means, sigmas = zip(*rows.values(), strict=True)
    return Reference(label, dict(zip(rows, means, strict=True)), dict(zip(rows, sigmas, strict=True)))


# The input of the simulations of Umiltà et al. (2019), but with CAMB's own helium fraction.
SIMULATION = {
    "H0": 67.31,
    "ombh2": 0.02222,
    "omch2": 0.1197,
    "tau": 0.078,
    "As": 1e-10 * exp(3.089),
    "ns": 0.9655,
}


def truth(inputs: Mapping[str, float], derived: Mapping[str, float]) -> Reference:
    """The reference for a simulation, from the inputs and outputs of CAMB."""
    from math import log

    means = {**derived, **inputs}
    means |= {"theta_MC_100": 100 * means["cosmomc_theta"], "logA": log(1e10 * means["As"])}
    return Reference("input", means, {})


# plik_lite TT with τ = 0.07 ± 0.02 and a fixed calibration, as a Gaussian about the best fit.
# They were computed for this project, and are not Planck's published values.
REFERENCES = {
    "planck2018_tt": _constraints(
        "Planck 2018 TT, l ≥ 30",
        ombh2=(0.02221, 0.00023),
        omch2=(0.1204, 0.0022),
        theta_MC_100=(1.04079, 0.00048),
        tau=(0.084, 0.018),
        logA=(3.103, 0.034),
        ns=(0.9629, 0.0062),
        H0=(67.03, 0.98),
        omegam=(0.319, 0.014),
    ),
    "planck2018_tt_l100": _constraints(
        "Planck 2018 TT, l ≥ 100",
        ombh2=(0.02222, 0.00023),
        omch2=(0.1206, 0.0023),
        theta_MC_100=(1.04079, 0.00048),
        tau=(0.084, 0.018),
        logA=(3.105, 0.035),
        ns=(0.9617, 0.0066),
        H0=(66.98, 1.00),
        omegam=(0.320, 0.014),
    ),
}
