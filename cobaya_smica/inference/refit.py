"""The theory that re-runs the spectral fit inside a chain."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cobaya.theory import Theory
from threadpoolctl import ThreadpoolController

from .._util.errors import FitError, InputError
from .._util.files import fingerprint
from .._util.linalg import invert_lower
from ..data.bandpowers import BandPowers, Whitener
from ..data.spectra import Spectra
from ..fitting.fit import fit_problem, prepare
from ..fitting.refit import Refit, Refitted
from ..fitting.refit_polynomial import RefitPolynomial
from ..model.components.free_matrix import FreeMatrix
from ..model.model import Model
from ..modelfile import load_fit, read_model
from ..modelfile.dependencies import model_fingerprint
from .adapter import REFIT_PRODUCT, check_options, check_unchanged, loaded, logged, names_in
from .internals import may_change_at_resume

MISMATCH = "smica_mismatch"
# cobaya refuses a theory with no parameters, so with nothing sampled it gets this constant.
_PLACEHOLDER = "smica_refit"

_SYMBOLS = {"cal": "y", "angle": r"\alpha", "birefringence": r"\beta"}

_prepared: dict[str, Refit] = {}


class Bands(NamedTuple):
    """Refitted band powers, in the form that makes a likelihood's evaluation cheap.

    The chi² of a prediction is `chi2` plus the squared length of its `whitened` residual, unless
    there is an `exact` one.
    """

    chi2: float
    dl: np.ndarray
    variance: np.ndarray
    whitener: Whitener
    shared: np.ndarray
    gain: np.ndarray
    exact: Callable[[np.ndarray], float] | None

    def whitened(self, residual: np.ndarray) -> np.ndarray:
        scaled = self.whitener(residual)
        amplitudes = self.gain @ scaled  # of the shared modes, by Woodbury's identity
        return np.concatenate([scaled - self.shared @ amplitudes, amplitudes])

    def total(self, chi2: float, prediction: Callable[[], np.ndarray]) -> float:
        """The chi² of all the spectra, given that of the band powers."""
        return self.exact(prediction()) if self.exact else self.chi2 + chi2


class BatchBands:
    """The `Bands` of each point of a batch, whose axis is the last."""

    def __init__(self, each: list[Bands]) -> None:
        self._each = each
        self.chi2 = np.array([bands.chi2 for bands in each])
        self.dl = np.transpose([bands.dl for bands in each])

    def whitened(self, residual: np.ndarray) -> np.ndarray:
        return np.transpose(list(map(Bands.whitened, self._each, residual.T)))

    def total(self, chi2: np.ndarray, prediction: Callable[[], np.ndarray]) -> np.ndarray:
        if not (exact := [bands.exact for bands in self._each if bands.exact]):
            return self.chi2 + chi2
        return np.array([f(bands) for f, bands in zip(exact, prediction().T, strict=True)])


def _prepare(options: Mapping[str, Any]) -> tuple[Refit, str]:
    """The stand-alone fit, ready for refits, and a fingerprint of its inputs."""
    source, block = options["spectra"], options["model"]
    saved = load_fit(block) if isinstance(block, str) and block.endswith(".npz") else None
    if source is None and saved is None:
        raise InputError("give `spectra`: the spectra.fits of a run, or example:planck_sim.")
    spectra = saved.spectra if saved and source is None else source
    spectra = loaded(Spectra, spectra)
    model = saved.model if saved else block if isinstance(block, Model) else read_model(block)
    model = replace(model, criterion="gaussian")
    digest = fingerprint(spectra.fingerprint(), model_fingerprint(model))
    patterns = names_in(options["sample"], "sample")
    if (key := json.dumps([digest, patterns])) not in _prepared:  # cobaya asks more than once
        _prepared.clear()
        _prepared[key] = Refit(fit_problem(prepare(spectra, model)), patterns)
    return _prepared[key], digest


def stand_alone_bands(theories: Mapping[str, Any]) -> BandPowers | None:
    """Those of the SmicaRefit in a `theory` block, if it has one."""
    for name, block in theories.items():
        options = block if isinstance(block, Mapping) else {"external": block}
        kind = options.get("external") or options.get("class") or name
        if str(getattr(kind, "__name__", kind)).endswith("SmicaRefit"):
            check_options(options, defaults := SmicaRefit.get_defaults())
            return _prepare({**defaults, **options})[0].fit.bandpowers
    return None


def _levels(refit: Refit) -> dict[str, tuple[int, int]]:
    """The component and the channel of each D_3000 that the model or its priors identify."""
    problem, levels = refit.fit.problem, {}
    for index, part in enumerate(problem.parts):
        component, names = part.component, problem.data.in_field(part.spectrum[0]).names
        if component.level(refit.fit.point.values[part.values]) is None:
            continue
        if isinstance(component, FreeMatrix):
            # With so few channels, typical levels would decide nearly all of it.
            typical = component.like and len(names) > 3
            if not (typical or problem.values.constrained[part.values].all()):
                continue
        if refit.names and refit.fit.free[part.values].any():
            for row, name in enumerate(names):
                levels[f"{component.name}_D3000_{name}"] = (index, row)
    return levels


def _latex(name: str) -> str:
    head, _, tail = name.partition("_")
    tail = tail.replace("D3000_", "").replace("_", r"\,")
    tail = r"\times".join(tail.split("x")) if tail[:1].isdigit() else tail
    symbol = _SYMBOLS.get(head, rf"\mathrm{{{head}}}")
    return (rf"D^{symbol}" if "D3000" in name else symbol) + rf"_\mathrm{{{tail}}}" * bool(tail)


# The fingerprint stands for the files, so they may move.
@may_change_at_resume("spectra", "model", "params", "max_failures")
class SmicaRefit(Theory):
    """Samples foreground and calibration parameters, and refits the rest of SMICA's model.

    It gives SmicaLikelihood the CMB's band powers, their covariance and the fit's own chi².
    """

    spectra: str | Spectra | None
    model: dict | str | Model | None
    sample: list[str] | None
    max_failures: float
    fingerprint: str | None

    bibtex_file = "SmicaLikelihood.bibtex"

    @classmethod
    def get_modified_defaults(cls, defaults: dict, input_options: Mapping = {}) -> dict:
        check_options(input_options, defaults)
        refit, digest = _prepare({**defaults, **input_options})
        params: dict[str, Any] = {} if refit.names else {_PLACEHOLDER: 0}
        centres = refit.centre
        rows = zip(refit.names, refit.ranges(), centres, refit.conditional_sigma, strict=True)
        for name, limits, centre, sigma in rows:
            # Rounding keeps a resumed chain's options the same on another machine.
            width = float(f"{sigma:.1g}")
            low, high = (float(f"{limit:.12g}") for limit in limits)
            start = max(round(float(centre), 1 - int(np.floor(np.log10(width)))), low + width)
            params[name] = {
                "prior": {"min": low, "max": high},
                "ref": {"dist": "norm", "loc": start, "scale": width / 2},
                "proposal": width,
                "latex": _latex(name),
            }
        params[MISMATCH] = {"derived": True, "latex": r"\phi_\mathrm{SMICA}"}
        params |= {name: {"derived": True, "latex": _latex(name)} for name in _levels(refit)}
        return defaults | {"params": params, "fingerprint": digest}

    def initialize(self) -> None:
        self.refits = self.failures = self.interpolated = 0
        self._polynomial: RefitPolynomial | None = None
        self._threads = ThreadpoolController().select(user_api="blas")
        self._request: dict[str, Any] | None = None
        with logged(self):
            self.refit, self._digest = _prepare(vars(self))
        self._levels = _levels(self.refit)
        self.mpi_info("The stand-alone fit:\n%s", self.refit.fit.summary())

    @property
    def bandpowers(self) -> BandPowers:
        """The band powers of the stand-alone fit, whose bands and windows every refit shares."""
        return self.refit.fit.bandpowers

    def get_can_provide(self) -> list[str]:
        return [REFIT_PRODUCT]

    def get_can_support_params(self) -> list[str]:
        return [*self.refit.names, _PLACEHOLDER]

    def get_can_provide_params(self) -> list[str]:
        return [MISMATCH, *self._levels]

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        if request := requirements.get(REFIT_PRODUCT):
            with logged(self):
                if self._request not in (None, request):
                    raise InputError(
                        "two likelihoods take these band powers, so the data would count twice. "
                        "Keep one, or give the other a `bandpowers` file of other data."
                    )
                self._request, self._keep = request, self.bandpowers.within(**request["cut"])
                self._kept = self.bandpowers[self._keep]
                whole = (
                    self._keep.size == len(self.bandpowers.dl) and request["covariance"] == "full"
                )
                self._exact = self.refit.exact if whole and request["form"] != "gaussian" else None

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        with logged(self):
            check_unchanged(self, self._digest, f"{self.spectra} (or the model)")
            if self._request is None:
                raise InputError(
                    "no likelihood takes the refit's band powers, so its parameters would be "
                    "sampled for nothing. Remove `bandpowers` from SmicaLikelihood."
                )

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> bool:
        # These matrices are small: threads gain nothing, and under MPI they cost fourfold.
        with self._threads.limit(limits=1):
            return self._calculate(state, values)

    def _calculate(self, state: dict, values: dict[str, float]) -> bool:
        given = np.array([values[name] for name in self.refit.names], dtype=float)
        self.refits += 1
        try:
            result = self.refit(given)
        except FitError as error:
            self._count_failure(error, values)
            return False
        # Always with the derived parameters, so that asking for them does not repeat the refit.
        state[REFIT_PRODUCT], state["derived"] = self._bands(result), self._derived(result, given)
        return True

    def calculate_batch(self, state: dict, **values: Any) -> np.ndarray:
        """Do `calculate` for many points at once, by interpolating between exact refits.

        Parameters
        ----------
        state
            The batch's state, which is filled in.
        **values
            Each sampled parameter, as a float or an ``(n,)`` array.

        Returns
        -------
        ndarray
            Which points are served: those where the interpolation has proved accurate.
        """
        points = np.empty((state["served"].size, len(self.refit.names)))
        for column, name in zip(points.T, self.refit.names, strict=True):
            column[:] = values[name]
        with self._threads.limit(limits=1):
            self._polynomial = self._polynomial or RefitPolynomial(self.refit, self._chi2)
            results, served = self._polynomial(points)
            state[REFIT_PRODUCT] = BatchBands(list(map(self._bands, results)))
            derived = list(map(self._derived, results, points))
        self.interpolated += int(served.sum())
        state["derived"] = {name: np.array([d[name] for d in derived]) for name in derived[0]}
        return served

    def _chi2(self, result: Refitted, predicted: np.ndarray) -> np.ndarray:
        bands = self._bands(result)
        residual = bands.whitened(bands.dl[:, None] - predicted[self._keep])
        return bands.chi2 + np.sum(residual**2, axis=0)

    def _bands(self, result: Refitted) -> Bands:
        """Those that the likelihood asked for."""
        assert self._request
        variance, cross = result.variance[self._keep], result.cross
        whitener: Whitener
        if result.linked is not None and self._request["covariance"] == "full":
            root = np.linalg.cholesky(result.linked[self._keep[:, None], self._keep])
            whitener = partial(np.matmul, invert_lower(root[None])[0])
        else:
            cross = None if cross is None else cross[self._keep]
            whitener = self._kept.bin_whitener(variance, cross)
        shared = whitener(result.shared[self._keep])
        shared = shared if self._request["covariance"] == "full" else shared[:, :0]
        gain = np.linalg.inv(np.eye(shared.shape[1]) + shared.T @ shared) @ shared.T
        exact = self._exact and partial(self._exact, result.values[self.refit.sampled])
        return Bands(result.chi2, result.dl[self._keep], variance, whitener, shared, gain, exact)

    def _derived(self, result: Refitted, given: np.ndarray) -> dict[str, float]:
        derived = {MISMATCH: result.chi2 / 2, **self._draw_levels(result, given)}
        return {name: derived[name] for name in self.output_params}

    def _draw_levels(self, result: Refitted, given: np.ndarray) -> dict[str, float]:
        """The levels at one draw of the refitted parameters, whose best values scatter too little.

        The draw is seeded by the sampled values, so that it is a function of them.
        """
        if not self._levels:
            return {}
        problem = self.refit.problem
        rng, moved = np.random.default_rng(given.view(np.uint64)), result.values.copy()
        moved[~problem.values.fixed] += (
            1e-4 * result.spread @ rng.standard_normal(len(result.spread))
        )
        drawn = {}
        for index in {index for index, _ in self._levels.values()}:
            part = problem.parts[index]
            best, near = (
                np.asarray(part.component.level(v[part.values])) for v in (result.values, moved)
            )
            drawn[index] = np.diag(best + 1e4 * (near - best)).tolist()
        return {name: drawn[index][row] for name, (index, row) in self._levels.items()}

    def _count_failure(self, error: FitError, values: dict[str, float]) -> None:
        self.failures += 1
        if self.failures <= 3:
            self.log.warning("At %s, %s, so the point has no likelihood.", values, error)
        with logged(self):
            if self.failures >= 10 and self.failures > self.max_failures * (
                self.refits + self.interpolated
            ):
                raise FitError(
                    f"{self.usage()} The last time, {error}. The posterior would be cut. Give "
                    "faint foregrounds a physical SED (a `source`), or narrow the priors."
                )

    def usage(self) -> str:
        """A sentence on how many refits were made, were interpolated, or failed."""
        if self._request and self._exact:
            return "Nothing was left to refit, so the likelihood was that of all the spectra."
        more = f", and {self.interpolated} more were interpolated" if self.interpolated else ""
        return f"{self.failures} of {self.refits} refits failed{more}."

    def close(self, *args: Any) -> None:
        (self.log.warning if self.failures else self.log.info)("%s", self.usage())
