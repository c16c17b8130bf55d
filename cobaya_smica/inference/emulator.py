"""The emulator as a cobaya theory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.theory import Theory

from ..cosmology.boltzmann import DERIVED, SPECTRA, Cosmology, NoSolution, run_camb
from ..cosmology.emulator import RETRAIN, TrainedEmulator
from ..data.bins import dl_factor
from ..data.emission import T_CMB
from ..data.errors import InputError, blame
from .adapter import check_unchanged, logged

_ALIASES = {"omega_de": "omegal", "zre": "zrei"}


class Emulator(Theory):
    """A fast stand-in for the camb theory: the lensed spectra and derived parameters.

    It takes camb's options and refuses what it was not trained for. It never extrapolates:
    beyond its validated ranges it calls CAMB.
    """

    file: str | None
    fingerprint: str | None
    extra_args: dict[str, Any] | None
    renames: dict[str, str]
    path: str | None
    external_primordial_pk: bool
    use_non_linear_ratio: bool

    _at_resume_prefer_new = (*Theory._at_resume_prefer_new, "file")

    @classmethod
    def get_modified_defaults(cls, defaults: dict, input_options: Mapping = {}) -> dict:
        return defaults | {
            "fingerprint": TrainedEmulator.load(input_options.get("file")).fingerprint()
        }

    def initialize(self) -> None:
        self.points = self.camb_calls = self.unsolved = 0
        self._label = f"the emulator {self.file}" if self.file else "the shipped emulator"
        with logged(self), blame(self._label):
            self._trained = TrainedEmulator.load(self.file)
            check_unchanged(self.fingerprint, self._trained.fingerprint(), "it")
            for option in ("external_primordial_pk", "use_non_linear_ratio"):
                if getattr(self, option):
                    raise InputError(f"it cannot follow `{option}`. Use the camb theory.")
            if self.path not in (None, "global"):
                raise InputError("it cannot follow a CAMB at `path`. Use the camb theory.")
        self._settings = dict(self.extra_args or {})
        self._lmax = int(self._settings.pop("lmax", 1)) + 1
        self._hubble_range = tuple(self._settings.pop("theta_H0_range", (10, 100)))
        self._sigma8, self._spectra = False, {"TT"}

    def _camb_name(self, name: str) -> str:
        name = self.renames.get(name, name)
        return _ALIASES.get(name, name)

    def _with_aliases(self, names: set[str]) -> set[str]:
        return names | {a for a in (*self.renames, *_ALIASES) if self._camb_name(a) in names}

    def get_can_support_params(self) -> set[str]:
        # Take all that camb would, so as to refuse the untrained ones in our own words.
        return self._with_aliases({*self._trained.header["defaults"], "sigma8"})

    def get_can_provide_params(self) -> set[str]:
        return self._with_aliases(set(DERIVED))

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        self._sigma8 |= "sigma8" in requirements
        for spectrum, lmax in (requirements.get("Cl") or {}).items():
            with logged(self):
                if spectrum.upper() not in SPECTRA:
                    raise InputError(f"{self._label} has no {spectrum} spectrum. Use camb.")
            self._spectra.add(spectrum.upper())
            self._lmax = max(self._lmax, lmax + 1)

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        trained, constants = self._trained, provider.model.parameterization.constant_params()
        fixed = self._settings | {
            self._camb_name(p): constants[p] for p in self.input_params if p in constants
        }
        varied = {self._camb_name(p) for p in self.input_params if p not in constants}
        # In `post`, sigma8 is a stored constant, and the spectra must stay those of the chain.
        self._sigma8 |= "sigma8" in constants
        with logged(self), blame(self._label):
            trained.check(fixed, varied)
            given = {*fixed, *varied}
            if len(given & {"H0", "cosmomc_theta"}) != 1 or "tau" not in given:
                raise InputError(f"it needs tau, and one of H0 and cosmomc_theta. {RETRAIN}")
            self._emulate = trained.matching(
                max(self._lmax, 3), sigma8=self._sigma8, spectra=self._spectra
            )
        known = {*trained.names, *(trained.extras & given), "H0"}
        values = trained.header["defaults"] | fixed
        self._constants = {name: values[name] for name in known if values.get(name) is not None}
        self._inputs = {p: n for p in self.input_params if (n := self._camb_name(p)) in known}
        self._outputs = {p: self._camb_name(p) for p in self.output_params}
        self._ell = np.arange(self._emulate.lmax)

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> bool:
        point = self._constants | {name: float(values[p]) for p, name in self._inputs.items()}
        self.points += 1
        result = self._emulate(point) or self._call_camb(point)
        low, high = self._hubble_range
        if result is None or not ("H0" in point or low <= result.derived["H0"] <= high):
            return False
        state["spectra"], state["cosmology"] = result.spectra, result.derived
        result.derived.update(point)
        if want_derived:
            state["derived"] = {p: result.derived[name] for p, name in self._outputs.items()}
        return True

    def _call_camb(self, point: dict[str, float]) -> Cosmology | None:
        settings = self._trained.header["settings"] | {"theta_H0_range": self._hubble_range}
        try:
            result = run_camb(settings | point, max(self._lmax, 30), sigma8=self._sigma8)
        except NoSolution as error:  # no likelihood there, as with the camb theory
            self.log.debug("%s", error)
            self.unsolved += 1
            return None
        self.camb_calls += 1
        if self.camb_calls in (10, 100, 1000):
            self.log.warning("%s Wider ranges in `cobaya-smica emulate` would help.", self.usage())
        return result

    def get_param(self, p: str) -> float:
        return self.current_state["cosmology"][self._camb_name(p)]

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, np.ndarray]:
        spectra, size = self.current_state["spectra"], self._ell.size
        result = {name.lower(): spectra[name][:size].copy() for name in self._spectra}
        if not (ell_factor and units == "FIRASmuK2"):
            kelvin = self._trained.header["settings"].get("TCMB", T_CMB) / T_CMB
            factors = {"FIRASmuK2": 1.0, "FIRASK2": 1e-6, "muK2": kelvin, "K2": 1e-6 * kelvin}
            for dl in result.values():
                dl *= (factors | {"1": 1e-6 / T_CMB})[units] ** 2
                dl[1:] /= 1 if ell_factor else dl_factor(self._ell[1:])
        result["ell"] = self._ell
        return result

    def usage(self) -> str:
        calls = self.camb_calls + self.unsolved
        quick = f", and found no model at {self.unsolved} of them" if self.unsolved else ""
        return f"CAMB was called for {calls} of {self.points} points{quick}."

    def close(self, *args: Any) -> None:
        self.log.info("%s", self.usage())
