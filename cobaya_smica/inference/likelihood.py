"""The likelihood of SMICA band powers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood

from .. import __version__
from ..data.bandpowers import BandPowers, whiten
from ..data.errors import InputError, blame, suggest
from ..data.files import fingerprint
from ..data.template import read_template
from .adapter import check_unchanged, logged, supplier
from .fisher import offer_fisher_proposal
from .nuisance import TERMS, NuisanceTerm

_Y_CAL = {
    "prior": {"dist": "norm", "loc": 1.0, "scale": 0.0025},
    "ref": {"dist": "norm", "loc": 1.0, "scale": 0.0005},
    "proposal": 0.0005,
    "latex": r"y_\mathrm{cal}",
}


def _terms(nuisance: Any) -> list[str]:
    if isinstance(nuisance, str):
        nuisance = nuisance.replace(",", " ").split()
    names = list(nuisance or [])
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"`nuisance` must list each term once, by name, not {nuisance}.")
    return names


def _load(options: Mapping[str, Any]) -> tuple[BandPowers, str]:
    """The band powers within the cuts, and a fingerprint of all that was read."""
    source = options["bandpowers"]
    if source is None:
        raise InputError("give `bandpowers`: the bandpowers.fits of a fit, or example:planck_sim.")
    for cut in ("lmin", "lmax"):
        if not isinstance(options[cut], int | float | None):
            raise InputError(f"`{cut}` must be a number, not '{options[cut]}'.")
    with blame(source):
        bandpowers = BandPowers.load(source).cut(options["lmin"], options["lmax"])
        bandpowers.whitener(options["covariance"])
    parts: list[object] = [bandpowers.fingerprint()]
    if ("template" in _terms(options["nuisance"])) != (options["template"] is not None):
        raise InputError(
            "the `template` option and `template` in `nuisance` go together. Give both."
        )
    if options["template"] is not None:
        parts.append(read_template(options["template"], bandpowers.ell, bandpowers.reach))
    return bandpowers, fingerprint(*parts)


class SmicaLikelihood(Likelihood):
    """A Gaussian likelihood of SMICA's CMB band powers (Umiltà et al. 2019, eq. 26).

    The theory's spectrum and the nuisance terms are compared with them through their windows.
    """

    bandpowers: str | None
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
        for name in input_options:
            if (hint := suggest(str(name), defaults)).startswith("Did") and name not in defaults:
                raise InputError(f"there is no option `{name}`. {hint}")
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
            self.data, current = _load(vars(self))
            check_unchanged(self.fingerprint, current, f"{self.bandpowers} (or the template)")
        self.prefix = self.prefix or ""
        self._whitener = self.data.whitener(self.covariance)
        self._fields = {field.lower(): self.data.field == field for field in set(self.data.field)}
        self._products = [
            f"{self.get_name()}.{name}" if name in TERMS else name for name in _terms(self.nuisance)
        ]
        if not self._products and self.covariance == "diagonal":
            self.mpi_warning(
                "With no nuisance terms, the diagonal covariance ignores the errors that the bands "
                "share, which can bias parameters by many σ. Use `covariance: full`, or add terms."
            )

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
        lmax, ell = self.data.reach - 1, self.data.ell
        request = {"lmax": lmax, "span": (float(ell.min()), float(ell.max()))}
        return {"Cl": dict.fromkeys(self._fields, lmax)} | dict.fromkeys(self._products, request)

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        self._get_cl = provider.get_Cl
        self._terms = [supplier(provider, product) for product in self._products]
        offer_fisher_proposal(provider.model)

    def get_version(self) -> str:
        return __version__

    def prediction(self, **params: float) -> np.ndarray:
        """The band powers that the current theory and nuisance terms predict."""
        spectra = self._get_cl(ell_factor=True, units="FIRASmuK2")
        window, reach = self.data.window, self.data.reach
        predicted = np.zeros(window.shape[0])
        for field, bands in self._fields.items():
            dl = spectra[field][:reach]
            for term in self._terms if field == "tt" else ():
                dl = dl + term()[:reach]
            np.copyto(predicted, window @ dl, where=bands)
        return predicted / params.get(self.prefix + "y_cal", 1.0) ** 2

    def residual(self, **params: float) -> np.ndarray:
        """The vector whose squared length is the chi²."""
        return whiten(self._whitener, self.data.dl - self.prediction(**params))

    def logp(self, _derived: dict | None = None, **params: float) -> float:
        residual = self.residual(**params)
        chi2 = float(residual @ residual)
        if chi2 != chi2:
            with logged(self):
                raise InputError(f"the theory or a nuisance term is NaN at {self.provider.params}.")
        return -0.5 * chi2
