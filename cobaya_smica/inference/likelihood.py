"""The likelihood of SMICA band powers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood

from .. import __version__
from ..data.bandpowers import BandPowers, check_covariance, whiten
from ..data.errors import InputError, blame
from ..data.files import fingerprint, locate
from ..data.template import read_template
from .adapter import REFIT_PRODUCT, check_options, check_unchanged, logged, names_in, supplier
from .fisher import offer_fisher_proposal
from .nuisance import TERMS, NuisanceTerm

_Y_CAL = {
    "prior": {"dist": "norm", "loc": 1.0, "scale": 0.0025},
    "ref": {"dist": "norm", "loc": 1.0, "scale": 0.0005},
    "proposal": 0.0005,
    "latex": r"y_\mathrm{cal}",
}


def _terms(nuisance: Any) -> list[str]:
    return names_in(nuisance, "nuisance")


def _load(options: Mapping[str, Any]) -> tuple[BandPowers | None, str]:
    """The file's band powers within the cuts, if there is one, and a fingerprint of the files."""
    for cut in ("lmin", "lmax"):
        if not isinstance(options[cut], int | float | None):
            raise InputError(f"`{cut}` must be a number, not '{options[cut]}'.")
    check_covariance(options["covariance"])
    if ("template" in _terms(options["nuisance"])) != (options["template"] is not None):
        raise InputError(
            "the `template` option and `template` in `nuisance` go together. Give both."
        )
    bandpowers, parts = None, []
    if (source := options["bandpowers"]) is not None:
        with blame(source):
            bandpowers = source if isinstance(source, BandPowers) else BandPowers.load(source)
            bandpowers = bandpowers.cut(options["lmin"], options["lmax"])
            bandpowers.whitener(options["covariance"])
        parts.append(bandpowers.fingerprint())
    if (template := options["template"]) is not None:
        if bandpowers is not None:
            read_template(template, bandpowers.ell, bandpowers.reach)
        parts.append(fingerprint(locate(template, "template")))
    return bandpowers, fingerprint(parts)


class SmicaLikelihood(Likelihood):
    """A Gaussian likelihood of SMICA's CMB band powers (Umiltà et al. 2019, eq. 26).

    The theory's spectrum and the nuisance terms are compared with them through their windows.
    """

    bandpowers: str | BandPowers | None
    covariance: str
    lmin: int | None
    lmax: int | None
    nuisance: list[str] | None
    template: str | None
    y_cal: bool
    prefix: str
    fingerprint: str | None

    # The fingerprint stands for the files, so they may move.
    _at_resume_prefer_new = (*Likelihood._at_resume_prefer_new, "bandpowers", "template")

    @classmethod
    def get_modified_defaults(cls, defaults: dict, input_options: Mapping = {}) -> dict:
        # This runs before cobaya touches the output, so bad input costs no chain.
        check_options(input_options, defaults)
        if input_options.get("bandpowers") is None:
            defaults = defaults | {"covariance": "full"}
        options = {**defaults, **input_options}
        params = {"y_cal": _Y_CAL} if options["y_cal"] else {}
        for name in _terms(options["nuisance"]):
            params |= TERMS[name].get_defaults()["params"] if name in TERMS else {}
        prefix = options["prefix"] or ""
        params = {prefix + name: dict(info) for name, info in params.items()}
        for info in params.values() if prefix else ():
            info["latex"] = rf"{{{info['latex']}}}^\mathrm{{{prefix.replace('_', '')}}}"
        return defaults | {"params": params, "fingerprint": _load(options)[1]}

    def initialize(self) -> None:
        with logged(self):
            data, current = _load(vars(self))
            check_unchanged(
                self.fingerprint, current, f"{self.bandpowers or 'the data'} or the template"
            )
        self.prefix = self.prefix or ""
        self.refitted = data is None
        self._fields: list[str] = []
        if data is not None:
            self._adopt(data)
            self._whitener = data.whitener(self.covariance)
        self._products = [
            f"{self.get_name()}.{name}" if name in TERMS else name for name in _terms(self.nuisance)
        ]
        if not self._products and self.covariance == "diagonal":
            self.mpi_warning(
                "With no nuisance terms, the diagonal covariance ignores the errors that the bands "
                "share, which can bias parameters by many σ. Use `covariance: full`, or add terms."
            )

    def _adopt(self, data: BandPowers) -> None:
        self.data, self._reach = data, data.reach
        self._fields = sorted(set(data.field.tolist()))

    def get_helper_theories(self) -> dict[str, NuisanceTerm]:
        helpers = {}
        for name, product in zip(_terms(self.nuisance), self._products, strict=True):
            if name in TERMS:
                info: dict[str, Any] = {"prefix": self.prefix, "params": {}}
                info |= {"template": self.template} if name == "template" else {}
                helpers[product] = TERMS[name](info, name=product, timing=bool(self.timer))
        return helpers

    def get_can_support_params(self) -> list[str]:
        return [self.prefix + "y_cal"]

    def get_requirements(self) -> dict[str, Any]:
        # A refit's bands are unknown until cobaya has found the theory.
        lmax, ell = (self.data.reach - 1, self.data.ell) if self._fields else (2, np.zeros(1))
        request = {"lmax": lmax, "span": (float(ell.min()), float(ell.max()))}
        needs = {"Cl": {field.lower(): lmax for field in self._fields or ["TT"]}} | dict.fromkeys(
            self._products, request
        )
        if self.refitted:
            options = {name: getattr(self, name) for name in ("lmin", "lmax", "covariance")}
            needs[REFIT_PRODUCT] = options | {"for": self.get_name()}
        return needs

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if not self._fields:
            refit = provider.requirement_providers[REFIT_PRODUCT]
            with logged(self):
                self._adopt(refit.bandpowers.cut(self.lmin, self.lmax))
            provider.model.add_requirements({})  # asks every component again, and returns here
            self._note_shared_directions(refit, provider.model)
            return
        self._get_cl = provider.get_Cl
        self._terms = [supplier(provider, product) for product in self._products]
        if self.refitted:
            self._bands = supplier(provider, REFIT_PRODUCT)
        offer_fisher_proposal(provider.model)

    def _note_shared_directions(self, theory: Any, model: Any) -> None:
        """Say so if a nuisance amplitude and the refit are sampled along one direction."""
        sampled, bands = model.parameterization.sampled_params(), theory.bandpowers
        for product in self._products:
            term = model.provider.requirement_providers[product]
            if not isinstance(term, NuisanceTerm) or not theory.refit.names:
                continue
            for name, dl in term.slopes().items():
                shape = bands.binned(np.pad(dl, (0, max(0, bands.reach - dl.size)), mode="edge"))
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

    def prediction(self, **params: float) -> np.ndarray:
        """The band powers that the current theory and nuisance terms predict."""
        spectra = self._get_cl(ell_factor=True, units="FIRASmuK2")
        data, reach = self.data, self._reach
        if "TT" in self._fields:
            tt = spectra["tt"][:reach]
            for term in self._terms:
                tt = tt + term()[:reach]
        if self._fields == ["TT"]:
            predicted = data.window @ tt
        else:
            predicted = data.binned(
                {f: tt if f == "TT" else spectra[f.lower()] for f in self._fields}
            )
        gain = params.get(self.prefix + "y_cal")
        return predicted if gain is None else predicted / gain**2

    def residual(self, **params: float) -> np.ndarray:
        """The vector whose squared length is the chi² of the band powers."""
        predicted = self.prediction(**params)
        if self.refitted:
            return self._bands().residual(predicted)
        return whiten(self._whitener, self.data.dl - predicted)

    def observed(self) -> BandPowers:
        """The band powers at the current point, with only their independent errors."""
        data = self.data
        if self.refitted:
            data = replace(data, dl=self._bands().dl, variance=self._bands().weight ** -2)
        return replace(data, covariance=np.diag(data.variance))

    def calculate(self, state: dict, want_derived: bool = True, **params: float) -> None:
        state["logp"] = self.logp(None, **params)  # nothing is derived: skip that bookkeeping

    def logp(self, _derived: dict | None = None, **params: float) -> float:
        residual = self.residual(**params)
        chi2 = float(residual.dot(residual)) + (self._bands().chi2 if self.refitted else 0.0)
        if chi2 != chi2:
            with logged(self):
                raise InputError(f"the theory or a nuisance term is NaN at {self.provider.params}.")
        return -0.5 * chi2
