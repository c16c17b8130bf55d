"""The likelihood of SMICA band powers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from .. import __version__
from .._util.errors import InputError
from ..data.bandpowers import BandPowers, Cut
from ..data.theory_misfit import TheoryMisfit
from ..data.verdict import Verdict
from .adapter import REFIT_PRODUCT, check_options, check_unchanged, logged, supplier
from .comparison import Comparison
from .fisher import offer_fisher_proposal
from .internals import may_change_at_resume, provider_of, record_option, theory_block
from .likelihood_options import (
    as_chosen,
    built_in_terms,
    check_spectrum,
    check_verdict,
    checked,
    chosen_bands,
    dilations,
    selection,
    term_names,
)
from .nuisance import NuisanceTerm, ResidualTemplate, Scaled, built_in, default_params
from .priors import check_single_priors

STORED_WARNING = "Stored with the band powers: %s"
BEST_POINT = "Of the points evaluated: %s"
_SEARCHED = 1000  # evaluations, after which the lowest chi² is near enough to the best fit's
_GAINS = {
    name: {
        "prior": {"dist": "norm", "loc": 1.0, "scale": width},
        "ref": {"dist": "norm", "loc": 1.0, "scale": 0.0005},
        "proposal": 0.0005,
        "latex": rf"y_\mathrm{{{name[2:]}}}",
    }
    for name, width in (("y_cal", 0.0025), ("y_pol", 0.05))
}


def _kappa(width: float) -> dict[str, Any]:
    """The parameter of super-sample lensing, with a prior of 0 ± `width`."""
    return {
        "prior": {"dist": "norm", "loc": 0.0, "scale": width},
        "ref": {"dist": "norm", "loc": 0.0, "scale": width / 2},
        "proposal": width,
        "latex": r"\kappa",
    }


def _refit_bands(theories: Mapping[str, Any]) -> BandPowers | None:
    from .refit import stand_alone_bands  # a likelihood of a file loads none of the fitting code

    return stand_alone_bands(theories)


def _from_zero(theory: Mapping[str, np.ndarray], name: str, reach: int) -> np.ndarray:
    """A theory's spectrum below `reach`, indexed by l wherever its own `ell` starts."""
    dl, ell = theory[name.lower()], theory.get("ell")
    if ell is None:
        if np.any(dl[0]):  # l (l + 1) is zero there
            raise InputError(f"the theory's {name} does not start at l = 0. Give its `ell` too.")
    elif ell[0] > 2 or ell[-1] - ell[0] != len(ell) - 1:
        raise InputError("the theory's `ell` must hold every multipole, from l = 0 or l = 2.")
    elif first := int(ell[0]):
        dl = np.concatenate([np.zeros((first, *np.shape(dl)[1:])), dl])
    return _up_to(dl, reach, f"the theory's {name}")


def _up_to(dl: np.ndarray, reach: int, what: str) -> np.ndarray:
    if len(dl) < reach:
        raise InputError(f"{what} has {len(dl)} entries. Give it from l = 0 to {reach - 1}.")
    return dl[:reach]


# The fingerprint stands for the files, so they may move.
@may_change_at_resume("bandpowers", "template", "accept_bad_fit", "record")
class SmicaLikelihood(Likelihood):
    """The cobaya likelihood of the CMB's band powers (Umiltà et al. 2019, eq. 26).

    The theory's spectra, plus any nuisance terms, are compared with the band powers through their
    windows. Only the option `bandpowers` is usually needed.
    ``cobaya-doc cobaya_smica.SmicaLikelihood`` lists them all.
    """

    bandpowers: str | BandPowers | None
    fields: list[str] | None
    covariance: str
    form: str
    lmin: Cut
    lmax: Cut
    nuisance: list[str] | None
    own_terms: list[str] | None
    template: str | dict | None
    aberration: float | None
    super_sample: float | None
    accept_bad_fit: bool
    y_cal: bool
    y_pol: bool
    prefix: str
    fingerprint: str | None
    record: dict | None

    @classmethod
    def get_modified_defaults(cls, defaults: dict, input_options: Mapping = {}) -> dict:
        # This runs before cobaya touches the output, so bad input costs no chain.
        check_options(input_options, defaults)
        data = chosen_bands({**defaults, **input_options})
        theories = theory_block()
        refitted = None if data else _refit_bands(theories)
        if data is None:
            defaults = defaults | {"covariance": "full"}
            if refitted and (refitted.nuisance_priors or not refitted.default_nuisance):
                defaults["nuisance"] = []
        else:
            # A cut leaves out the terms of the spectra that it drops.
            names = data.default_nuisance or ()
            covariance = input_options.get("covariance", data.default_covariance)
            if data.nuisance_priors and covariance != data.default_covariance:
                # The terms stand for what the diagonal leaves out.
                names = list(data.nuisance_priors) if covariance == "diagonal" else ()
            terms = {name: built_in(name) for name in names}
            kept = [name for name, term in terms.items() if not term or term[1] in data.fields]
            defaults = defaults | {"covariance": data.default_covariance, "nuisance": kept}
        options = {**defaults, **input_options}
        if own := [n for n in built_in_terms(options) if n in theories]:
            defaults = defaults | {"own_terms": own}
            options = {**defaults, **input_options}
        params = {name: info for name, info in _GAINS.items() if options[name]}
        if width := dilations(options, data or refitted)["super_sample"]:
            params["kappa"] = _kappa(width)
        bands = data or refitted
        widths = (bands and options["covariance"] == "diagonal" and bands.nuisance_priors) or {}
        for name, term in built_in_terms(options).items():
            params |= default_params(*term, widths.get(name))
        prefix = options["prefix"] or ""
        params = {prefix + name: dict(info) for name, info in params.items()}
        for info in params.values() if prefix else ():
            info["latex"] = rf"{{{info['latex']}}}^\mathrm{{{prefix.replace('_', '')}}}"
        return defaults | {"params": params, "fingerprint": checked(cls, options, data)}

    def initialize(self) -> None:
        with logged(self):
            data = chosen_bands(vars(self))
            self._digest = checked(type(self), vars(self), data)
        self.prefix = self.prefix or ""
        self.refitted = data is None
        self._reach: dict[str, int] = {}
        self._lowest, self._points = np.inf, 0
        if data is not None:
            self._adopt(data)
            self._whitener = data.whitener(self.covariance)
        self._built_in = built_in_terms(vars(self))
        self._products = [
            f"{self.get_name()}.{name}" if name in self._built_in else name
            for name in term_names(self.nuisance)
        ]
        if not self._products and self.covariance == "diagonal":
            self.mpi_warning(
                "With no nuisance terms, the diagonal covariance ignores the errors that the bands "
                "share, which can bias parameters by many σ. Use `covariance: full`, or add terms."
            )

    def _adopt(self, data: BandPowers) -> None:
        self.data, self._comparison = data, Comparison(data, self.form)
        self._reach = self._comparison.reach
        for sentence in data.verdict.failures + data.verdict.doubts + data.verdict.input_warnings:
            self.mpi_warning(STORED_WARNING, sentence)
        self._polarisations = 2 - np.char.count(data.field, "T")

    def get_helper_theories(self) -> dict[str, NuisanceTerm]:
        helpers = {}
        for name, product in zip(term_names(self.nuisance), self._products, strict=True):
            if term := self._built_in.get(name):
                kind, spectrum = term
                info: dict[str, Any] = {"prefix": self.prefix, "params": {}}
                info |= {"spectrum": spectrum, "suffix": f"_{spectrum}"} if spectrum != "TT" else {}
                info |= {"template": self.template} if kind is ResidualTemplate else {}
                helpers[product] = kind(info, name=product, timing=bool(self.timer))
        return helpers

    def get_can_support_params(self) -> list[str]:
        return [self.prefix + name for name in (*_GAINS, "kappa")]

    def get_requirements(self) -> dict[str, Any]:
        # A refit's bands are unknown until cobaya has found the theory.
        reach, ell = (self._reach, self.data.ell) if self._reach else ({"TT": 3}, np.zeros(1))
        request = {"lmax": max(reach.values()) - 1, "span": (float(ell.min()), float(ell.max()))}
        needs: dict[str, Any] = {"Cl": {name.lower(): size - 1 for name, size in reach.items()}}
        needs |= dict.fromkeys(self._products, request)
        if self.refitted:
            with logged(self):
                options = {"cut": selection(vars(self)), "covariance": self.covariance}
            needs[REFIT_PRODUCT] = options | {"form": self.form, "for": self.get_name()}
        return needs

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        with logged(self):
            check_unchanged(self, self._digest, f"{self.bandpowers or 'the data'} or the template")
        if not self._reach:
            refit = provider_of(provider, REFIT_PRODUCT)
            with logged(self):
                check_verdict(refit.bandpowers, vars(self))
                self._adopt(as_chosen(refit.bandpowers, vars(self)))
            provider.model.add_requirements({})  # asks every component again, and returns here
            self._note_shared_directions(refit, provider.model)
            return
        self._get_cl = provider.get_Cl
        self._terms = []
        for product in self._products:
            spectrum = getattr(provider_of(provider, product), "spectrum", "TT")
            with logged(self):
                check_spectrum(product.rpartition(".")[2], spectrum, self.data)
            self._terms.append((spectrum, supplier(provider, product)))
        if self.refitted:
            self._bands = supplier(provider, REFIT_PRODUCT)
        with logged(self):
            check_single_priors(provider.model)
            self._check_kappa(provider.model)
            self._check_own_terms(provider.model)
        record = {"bands": len(self.data.dl), "verdict": self.data.verdict.as_dict()}
        record_option(provider.model, self.get_name(), "record", record)
        offer_fisher_proposal(provider.model)

    def _check_kappa(self, model: Any) -> None:
        name, width = self.prefix + "kappa", self.data.super_sample
        if width and name not in self.input_params:
            raise InputError(
                f"these band powers need super-sample lensing, but there is no parameter {name}. "
                f"Give `super_sample: {width}`, or 0 to leave the effect out."
            )
        users = [other for other in model.theory.values() if name in other.input_params]
        if users and not width:
            raise InputError(
                f"{name} is a parameter of {users[0].get_name()}, but would be taken for the mean "
                "lensing convergence too. Rename it, or give this likelihood a `prefix`."
            )

    def _check_own_terms(self, model: Any) -> None:
        for theory in model.theory.values():
            products = {*theory.get_can_provide(), *theory.get_can_provide_methods()}
            if both := sorted(products & set(self._built_in)):
                raise InputError(
                    f"{theory.get_name()} provides `{both[0]}`, which is also a built-in term. "
                    f"Give `own_terms: [{both[0]}]` to use yours, or rename it."
                )

    def _note_shared_directions(self, theory: Any, model: Any) -> None:
        """Say so if a nuisance amplitude and the refit are sampled along one direction."""
        sampled = model.parameterization.sampled_params()
        bands = replace(theory.bandpowers, aberration=0.0)  # which acts on the CMB alone
        for product in self._products:
            term = provider_of(model.provider, product)
            if not isinstance(term, NuisanceTerm) or not theory.refit.names:
                continue
            for name, dl in term.slopes().items():
                dl = np.pad(dl, (0, max(0, bands.reach - dl.size)), mode="edge")
                shape = bands.binned(
                    {field: dl * (field == term.spectrum) for field in bands.fields}
                )
                twins = [twin for twin in theory.refit.mimics(shape) if twin in sampled]
                if name in sampled and twins:
                    self.mpi_warning(
                        "%s and %s are sampled along one direction. The data measure only their "
                        "sum, and their priors share it out. Fix one of them, or drop the term.",
                        name,
                        ", ".join(twins),
                    )

    def get_version(self) -> str:
        return __version__

    def prediction(self, **params: Any) -> np.ndarray:
        """Predict the band powers from the current theory and nuisance terms.

        Parameters
        ----------
        **params
            The values of `y_cal`, `y_pol` and `kappa`, where the likelihood has them.

        Returns
        -------
        ndarray
            D_l in µK², as ``[band]`` or, in a batch, ``[band, point]``.
        """
        theory, binned = self._get_cl(ell_factor=True, units="FIRASmuK2"), self._comparison.binned
        spectra = {name: _from_zero(theory, name, reach) for name, reach in self._reach.items()}
        scaled, terms = [], dict[str, np.ndarray]()
        for name, term in self._terms:
            if isinstance(dl := term(), Scaled):
                scaled.append((binned({name: dl.shape[: self._reach[name]]}), dl.amplitudes))
            else:
                dl = _up_to(dl, self._reach[name], "a nuisance term")
                terms[name] = terms[name] + dl if name in terms else dl
        predicted = self._comparison.predicted(spectra, terms, params.get(self.prefix + "kappa"))
        for shape, amplitudes in scaled:
            predicted += np.outer(shape, amplitudes)
        if params:
            y_cal, y_pol = (params.get(self.prefix + name, 1.0) for name in _GAINS)
            predicted = (predicted.T / np.power.outer(y_pol, self._polarisations)).T / y_cal**2
        return predicted

    def residual(self, **params: Any) -> np.ndarray:
        """Compute the whitened residual at the current point.

        Parameters
        ----------
        **params
            The values of `y_cal`, `y_pol` and `kappa`, where the likelihood has them.

        Returns
        -------
        ndarray
            Shaped like the `prediction`. Its squared length is the chi² of the band powers.
        """
        predicted = self.prediction(**params)
        if self.refitted:
            bands = self._bands()
            return bands.whitened(self._comparison.difference(bands.dl, predicted))
        return self._whitener(self._comparison.difference(self.data.dl, predicted))

    def _total(self, chi2: Any, params: Mapping[str, Any]) -> Any:
        """The chi² of the band powers, with that of any refit."""
        if not self.refitted:
            return chi2
        return self._bands().total(chi2, lambda: self.prediction(**params))

    def observed(self) -> BandPowers:
        """The band powers at the current point, with only their independent errors."""
        data = self.data
        if self.refitted:
            data = replace(data, dl=self._bands().dl, variance=self._bands().variance)
        return replace(data, covariance=np.diag(data.variance))

    def judge(self, **params: float) -> tuple[TheoryMisfit, Verdict]:
        """Test the current point as a best fit.

        Parameters
        ----------
        **params
            The values of `y_cal`, `y_pol` and `kappa`, where the likelihood has them.

        Returns
        -------
        tuple
            The chi² of the band powers with their number, and the `Verdict` on it.
        """
        residual, data = self.residual(**params), self.observed()
        misfit = TheoryMisfit(float(residual @ residual), len(data.dl))
        sigma = self.data.sigma if self.covariance == "full" else data.sigma
        pulls = self._comparison.difference(data.dl, self.prediction(**params)) / sigma
        return misfit, misfit.verdict_by_band(data, pulls)

    def close(self, *args: Any) -> None:
        if self._points >= _SEARCHED:
            verdict = (misfit := TheoryMisfit(self._lowest, len(self.data.dl))).verdict()
            faults = verdict.failures + verdict.doubts
            (self.log.warning if faults else self.log.info)(BEST_POINT, " ".join(faults) or misfit)

    def calculate(self, state: dict, want_derived: bool = True, **params: float) -> None:
        state["logp"] = self.logp(None, **params)  # nothing is derived: skip that bookkeeping

    def calculate_batch(self, state: dict, **params: Any) -> np.ndarray:
        """Do `calculate` for many points at once.

        Parameters
        ----------
        state
            The batch's state, which is filled in.
        **params
            Each of the likelihood's own parameters, as a float or an ``(n,)`` array.

        Returns
        -------
        ndarray
            Which points have a finite chi².
        """
        residual = self.residual(**params)
        chi2 = np.einsum("bn,bn->n", residual, residual)
        served = state["served"] & np.isfinite(chi2)
        self._lowest = min(self._lowest, float(chi2[served].min(initial=np.inf)))
        self._points += int(served.sum())
        state["logp"] = -0.5 * self._total(chi2, params)
        return served

    def logp(self, _derived: dict | None = None, **params: float) -> float:
        try:
            residual = self.residual(**params)
        except InputError as error:  # `logged` would slow every step
            raise LoggedError(self.log, "%s", str(error)) from None
        chi2 = float(residual.dot(residual))
        self._lowest, self._points = min(self._lowest, chi2), self._points + 1
        chi2 = self._total(chi2, params)
        if chi2 != chi2:
            with logged(self):
                raise InputError(f"the theory or a nuisance term is NaN at {self.provider.params}.")
        return -0.5 * chi2
