"""The emulator as a cobaya theory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from ..cosmology.boltzmann import (
    DERIVED,
    POTENTIAL,
    SPECTRA,
    THERMAL,
    Cosmology,
    NoSolution,
    installed_version,
    run_camb,
)
from ..cosmology.emulator import ANGLES, RETRAIN, Predictor, TrainedEmulator
from ..cosmology.sheet import Value
from ..cosmology.spectra import STANDARD
from ..cosmology.variants import ACCURACY
from .adapter import check_unchanged, logged
from .internals import may_change_at_resume
from .products import DENSITIES, REDSHIFT_PRODUCTS, CambProducts, spectrum_name

_ALIASES = {"omega_de": "omegal", "zre": "zrei"}
_GIVEN = ("ombh2", "omch2", "omk", "TCMB", "As")  # camb repeats these inputs as derived ones
_ONLY_CAMB = (
    *("Pk_interpolator", "Pk_grid", "sigma_R", "sigma8_z", "fsigma8", "Omega_nu_massive"),
    *("unlensed_Cl", "lensed_scal_Cl", "source_Cl", "CAMBdata"),
)


@may_change_at_resume("file")
class Emulator(CambProducts):
    """A fast stand-in for the camb theory: lensed spectra, distances and derived parameters.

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
            for option in ("external_primordial_pk", "use_non_linear_ratio"):
                if getattr(self, option):
                    raise InputError(f"it cannot follow `{option}`. Use the camb theory.")
            if self.path not in (None, "global"):
                raise InputError("it cannot follow a CAMB at `path`. Use the camb theory.")
        if (installed := installed_version()) not in (None, self._trained.header["camb"]):
            self.mpi_warning(
                "%s was trained on CAMB %s, but %s is installed. It gives the results of the "
                "first, except beyond its ranges, where it calls the second. %s",
                *(self._label, self._trained.header["camb"], installed, RETRAIN),
            )
        self._settings = dict(self.extra_args or {})
        self._lmax = int(self._settings.pop("lmax", 2)) + 1
        self._hubble_range = tuple(self._settings.pop("theta_H0_range", (10, 100)))
        self._spectra: set[str] = set()
        self._wanted: set[str] = set()

    def _camb_name(self, name: str) -> str:
        name = self.renames.get(name, name)
        return _ALIASES.get(name, name)

    def _with_aliases(self, names: set[str]) -> set[str]:
        return names | {a for a in (*self.renames, *_ALIASES) if self._camb_name(a) in names}

    # It claims all that camb would, so as to refuse in its own words what it cannot do.
    def get_can_support_params(self) -> set[str]:
        return self._with_aliases({*self._trained.header["defaults"], "sigma8", "omnuh2"})

    def get_can_provide_params(self) -> set[str]:
        return self._with_aliases({*DERIVED, *THERMAL, *DENSITIES, *_GIVEN, "h"})

    def get_can_provide(self) -> tuple[str, ...]:
        return _ONLY_CAMB

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        with logged(self), blame(self._label):
            for name, options in requirements.items():
                if name in _ONLY_CAMB:
                    raise InputError(
                        f"it has no {name}, which this run asks for. Use the camb theory, with "
                        "the rest of the yaml as it is."
                    )
                if name == "Cl":
                    self._spectra |= {spectrum_name(key) for key in options}
                    self._lmax = max(self._lmax, *(int(lmax) + 1 for lmax in options.values()))
                elif name in REDSHIFT_PRODUCTS:
                    self.add_redshifts(name, options)
                else:
                    self._wanted.add(self._camb_name(name))

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        with logged(self):
            check_unchanged(self, self._trained.fingerprint(), self._label)
        trained, constants = self._trained, provider.model.parameterization.constant_params()
        fixed = self._settings | {
            self._camb_name(p): constants[p] for p in self.input_params if p in constants
        }
        varied = {self._camb_name(p) for p in self.input_params if p not in constants}
        # In `post`, sigma8 is a stored constant, and the spectra must stay those of the chain.
        self._sigma8 = "sigma8" in self._wanted or "sigma8" in constants
        self._accuracy = self._lensing_accuracy(fixed.get(ACCURACY))
        given = {*varied, *(name for name, value in fixed.items() if value is not None)}
        values = trained.header["defaults"] | fixed
        # The background depends on none of these, so any value in the core will do.
        if not (self._spectra or self._sigma8 or {"zrei", "As"} & self._wanted):
            centre = trained.tiers[0].box.point(np.zeros(len(trained.names)))
            values |= {name: centre[name] for name in {"tau", "As", "ns"} - given}
        self._thermal = bool(self._wanted & {*THERMAL, "omeganu"}) or "thetastar" in given
        with logged(self), blame(self._label):
            trained.check(fixed | {ACCURACY: self._accuracy}, varied)
            if len(given & set(ANGLES)) != 1:
                raise InputError(f"it needs exactly one of {', '.join(ANGLES)}. Give one.")
            for name in set(trained.names) - {*given, *ANGLES}:
                if values[name] is None:  # such as tau, or YHe, which CAMB would take from BBN
                    raise InputError(f"it needs {name}. Give it under `params`, or use camb.")
            self._predict = self._predictor(self._spectra)
        known = {*trained.names, *trained.extras, *ANGLES}
        self._inputs = {p: n for p in self.input_params if (n := self._camb_name(p)) in varied}
        self._constants = {
            name: float(values[name])
            for name in known - varied
            if values.get(name) is not None
            and not (name in trained.extras and values[name] == STANDARD[name])
        }
        self._fixed = {name: values[name] for name in ("omk", "TCMB")}
        self._outputs = {p: self._camb_name(p) for p in self.output_params}
        self._further: dict[str, Predictor] = {}
        self.ell = np.arange(self._lmax)

    def _lensing_accuracy(self, stated: float | None) -> float | None:
        """The accuracy that the camb theory would use. None is CAMB's default."""
        header = self._trained.header
        if stated is not None or self._trained.follows_accuracy:
            return 1 if stated is None and "PP" in self._spectra else stated
        if not self._spectra:
            return header["settings"].get(ACCURACY)
        if ACCURACY in header.get("implied", ()):
            stated = header["settings"].get(ACCURACY)
            self.mpi_warning(
                "%s has only %s: %s, while camb's default is 4 or more. TT differs by 0.5%% at "
                "l = 3000, and BB by 5%%. State that accuracy in `extra_args`, or train it again.",
                *(self._label, ACCURACY, stated),
            )
        return 1 if stated is None and "PP" in self._spectra else stated

    def _predictor(self, spectra: set[str]) -> Predictor:
        return self._trained.matching(
            self._lmax if spectra else 3,
            sigma8=self._sigma8,
            spectra=[name for name in (*SPECTRA, *POTENTIAL) if name in spectra],
            accuracy=self._accuracy,
            thermal=self._thermal,
            redshifts=self.redshifts,
        )

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> bool:
        point = self._constants | {name: float(values[p]) for p, name in self._inputs.items()}
        self.points += 1
        result = self._predict(point) or self._call_camb(point)
        if result is None or not self._allowed(point, result):
            return False
        self._fill(state, point, result, want_derived)
        return True

    def calculate_batch(self, state: dict, **values: float | np.ndarray) -> np.ndarray:
        """Do `calculate` for n points at once, in single precision and with no call of CAMB.

        Parameters
        ----------
        state
            The state to fill. Once it is the current one, the batch is the last axis of every
            product: `get_Cl` gives ``[l, n]``, which may be read-only, `get_Hubble` gives
            ``[z, n]``, and `get_param` and ``state["derived"]`` give ``(n,)``.
        **values
            Each input parameter, as a float or an ``(n,)`` array.

        Returns
        -------
        ndarray
            Which points were served. The others must go through `calculate`: their columns are
            finite, but mean nothing.
        """
        shape = np.broadcast_shapes((1,), *map(np.shape, values.values()))
        given = self._constants | {name: values[p] for p, name in self._inputs.items()}
        point = {name: np.full(shape, value, dtype=float) for name, value in given.items()}
        result, served = self._predict.batch(point)
        served &= self._allowed(point, result)
        self.points += int(served.sum())
        constants = {name: np.full(shape, value) for name, value in self._fixed.items()}
        self._fill(state, constants | point, result, True)
        return served

    def _allowed(self, point: Mapping[str, Value], result: Cosmology) -> Value:
        """Whether there is such a universe.

        CAMB looks for the H0 of a given angle only within `theta_H0_range`. It takes a negative
        optical depth as none, which would give a Gaussian prior on τ a false tail.
        """
        (low, high), hubble = self._hubble_range, result.derived["H0"]
        return (point["tau"] >= 0) & ("H0" in point or (hubble >= low) & (hubble <= high))

    def _fill(self, state: dict, point: dict, result: Cosmology, want_derived: bool) -> None:
        state["cosmology"], state["point"] = result, point
        state["values"] = values = result.derived
        values.update(self._fixed, **result.background)
        values.update(point)
        if want_derived:
            state["derived"] = {
                p: values[name] if name in values else self.density(name, values)
                for p, name in self._outputs.items()
            }

    def _call_camb(self, point: dict[str, float], spectra: bool = False) -> Cosmology | None:
        settings = {ACCURACY: self._accuracy, "theta_H0_range": self._hubble_range}
        try:
            result = run_camb(
                self._trained.header["settings"] | settings | point,
                max(self._lmax, 30) if spectra or self._spectra else 0,
                sigma8=self._sigma8,
                redshifts=self.redshifts,
            )
        except NoSolution as error:  # no likelihood there, as with the camb theory
            self.log.debug("%s", error)
            self.unsolved += 1
            return None
        self.camb_calls += 1
        if self.camb_calls in (10, 100, 1000):
            self.log.warning("%s Wider ranges in `cobaya-smica emulate` would help.", self.usage())
        return result

    def unrequested(self, name: str, state: dict) -> np.ndarray:
        point = state["point"]
        with logged(self), blame(self._label):
            if name not in self._further:
                self._further[name] = self._predictor({name})
            if np.ndim(point["tau"]):
                raise InputError(f"{name.lower()} is read, but not requested. Add it under `Cl`.")
        result = self._further[name](point) or self._call_camb(point, spectra=True)
        assert result  # CAMB's background was solved at this point
        return result.spectra[name]

    def get_param(self, p: str) -> Value:
        values, name = self.current_state["values"], self._camb_name(p)
        return values[name] if name in values else self.density(name, values)

    def usage(self) -> str:
        """A sentence on how often CAMB had to be called."""
        calls = self.camb_calls + self.unsolved
        quick = f", and found no model at {self.unsolved} of them" if self.unsolved else ""
        return f"CAMB was called for {calls} of {self.points} points{quick}."

    def close(self, *args: Any) -> None:
        self.log.info("%s", self.usage())
