"""One call of CAMB, set up as cobaya's own camb theory does it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.errors import InputError

DERIVED = ("H0", "cosmomc_theta", "omegam", "sigma8", "rdrag", "age", "zrei", "YHe", "omegal")
SPECTRA = ("TT", "EE", "BB", "TE")
ALENS_NODES = (1.0, 0.0, 0.5, 1.5, 2.2)
R_NODES = (0.05, 0.25, 0.5)
_MICROKELVIN2 = 2.7255e6**2


class NoSolution(InputError):
    """CAMB has no model at these parameter values."""


class Cosmology(NamedTuple):
    """The lensed spectra, as D_l in µK² from l = 0, and the `DERIVED` parameters. `dl` is TT.

    `variations` has ``[node, spectrum, l]``: the lensed scalars at `ALENS_NODES` under "Alens", and
    the tensors at `R_NODES` under "r".
    """

    dl: np.ndarray
    derived: dict[str, float]
    polarisation: Mapping[str, np.ndarray] = {}
    variations: Mapping[str, np.ndarray] = {}

    @property
    def spectra(self) -> dict[str, np.ndarray]:
        return {"TT": self.dl, **self.polarisation}


def run_camb(
    arguments: Mapping[str, Any], lmax: int, *, sigma8: bool = True, variations: bool = False
) -> Cosmology:
    """Solve for multipoles below `lmax`, given the arguments of `camb.set_params`.

    Asking for `sigma8` makes CAMB integrate more finely, which also moves the spectrum a little.
    """
    import camb

    extra = {"redshifts": [0.0]} if sigma8 else {}
    try:
        params = camb.set_params(**{**arguments, **extra, "lmax": lmax - 1})
        results = camb.get_results(params)
    except camb.baseconfig.CAMBUnknownArgumentError as error:
        raise InputError(f"CAMB does not know a setting ({error}). Check its spelling.") from None
    except (camb.baseconfig.CAMBError, camb.baseconfig.CAMBValueError) as error:
        raise NoSolution(f"CAMB has no solution at {dict(arguments)}: {error}") from None
    background = results.get_derived_params()
    derived = {
        "H0": params.H0,
        "cosmomc_theta": arguments.get("cosmomc_theta") or results.cosmomc_theta(),
        "omegam": params.omegam,
        "sigma8": results.get_sigma8_0() if sigma8 else np.nan,
        "rdrag": background["rdrag"],
        "age": background["age"],
        "zrei": results.Params.get_zre(),
        "YHe": params.YHe,
        "omegal": results.omega_de,
    }
    tt, ee, bb, te = results.get_total_cls(lmax - 1).T * _MICROKELVIN2
    derived = {name: float(value) for name, value in derived.items()}
    more = _variations(results, arguments, lmax) if variations else {}
    return Cosmology(tt, derived, {"TE": te, "EE": ee, "BB": bb}, more)


def _variations(results: Any, arguments: Mapping[str, Any], lmax: int) -> dict[str, np.ndarray]:
    import camb

    lensed = [results.get_partially_lensed_cls(factor, lmax - 1).T for factor in ALENS_NODES]
    tensors: list[np.ndarray] = []
    for r in R_NODES:
        params = camb.set_params(**{**arguments, "lmax": lmax - 1, "r": r})
        params.WantScalars = params.DoLensing = params.WantTransfer = False
        params.NonLinear = 0
        if not tensors:
            transfers = camb.get_transfer_functions(params)
        transfers.power_spectra_from_transfer(params.InitPower)
        tensors.append(transfers.get_tensor_cls(lmax - 1).T)
    return {"Alens": np.array(lensed) * _MICROKELVIN2, "r": np.array(tensors) * _MICROKELVIN2}


def camb_defaults() -> dict[str, Any]:
    """The value that CAMB gives each argument that is left out."""
    import inspect

    import camb

    params = camb.CAMBparams()
    setters = (
        params.set_cosmology,
        params.InitPower.set_params,
        params.DarkEnergy.set_params,
        params.NonLinearModel.set_params,
        params.Reion.set_extra_params,
        params.set_accuracy,
        params.set_for_lmax,
    )
    return {
        name: argument.default
        for setter in setters
        for name, argument in inspect.signature(setter).parameters.items()
        if argument.default is None or isinstance(argument.default, int | float | str)
    }
