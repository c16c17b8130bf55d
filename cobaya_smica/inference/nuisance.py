"""Theories for what the fit leaves of the foregrounds in the CMB's band powers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from cobaya.theory import HelperTheory

from .._util.differences import finite_differences
from .._util.errors import InputError
from .._util.files import files_named_in, fingerprint
from .._util.source_code import code_fingerprint
from ..io.template import read_template
from ..sky.shapes import kinetic_sz_dl, power_law_dl, residual_dl
from .adapter import check_unchanged, logged


class Scaled(NamedTuple):
    """A term's spectra in a batch, when they differ only by a factor. It is binned only once."""

    shape: np.ndarray
    amplitudes: np.ndarray


class NuisanceTerm(HelperTheory):
    """A spectrum that is added to the CMB's. Subclass it, and give `params` and `dl`.

    List the subclass in the theory block, and its name there in the likelihood's `nuisance`.
    """

    spectrum: str = "TT"
    """The spectrum that it is added to."""
    prefix: str = ""
    suffix: str = ""
    speed: float = 200_000
    stop_at_error: bool = True
    fingerprint: str | None = None
    """Set from the subclass's code and files, so that a chain cannot be resumed with others."""

    @classmethod
    def get_modified_defaults(cls, defaults: dict, input_options: Mapping = {}) -> dict:
        return defaults | {"fingerprint": cls._fingerprint({**defaults, **input_options})}

    @classmethod
    def _fingerprint(cls, options: Mapping[str, Any]) -> str:
        own = {name: options.get(name) for name in cls.get_defaults()}
        return fingerprint(code_fingerprint([cls]), *files_named_in(own))

    def dl(self, **params: float) -> np.ndarray:
        """Compute the term's spectrum. A subclass must give this.

        Parameters
        ----------
        **params
            The value of each parameter that the class declares.

        Returns
        -------
        ndarray
            D_l in µK² at the multipoles `self.ell`, which start at 0.
        """
        raise NotImplementedError

    def prepare(self) -> None:
        """Precompute whatever depends on `self.ell` alone."""

    def initialize(self) -> None:
        self.ell = np.arange(0)

    def get_can_provide(self) -> list[str]:
        return [self.get_name()]

    def get_can_support_params(self) -> list[str]:
        return [self.prefix + name + self.suffix for name in self.get_defaults().get("params", {})]

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        if request := requirements.get(self.get_name()):
            self.ell = np.arange(max(self.ell.size, request["lmax"] + 1))
            self._span = request["span"]

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        with logged(self):
            check_unchanged(self, self._fingerprint(vars(self)), "its code or a file")
            if not self.ell.size:
                raise InputError(
                    "no likelihood uses this nuisance term, so its parameters would be sampled for "
                    f"nothing. Add `{self.get_name()}` to a likelihood's `nuisance`, or remove it."
                )
            self.prepare()

    def slopes(self) -> dict[str, np.ndarray]:
        """What a unit of each amplitude adds, with any other parameter at its default value."""
        params = self.get_defaults().get("params", {})
        values = [p.get("value", 0.0) if isinstance(p, dict) else p or 0.0 for p in params.values()]

        def dl(point: np.ndarray) -> np.ndarray:
            return self.dl(**dict(zip(params, point.tolist(), strict=True)))

        changes = finite_differences(dl, np.array(values, dtype=float), 1.0, central=False)
        named = zip(self.get_can_support_params(), changes, strict=True)
        return {name: change for name, change in named if change.any()}

    def _own_names(self, values: dict[str, Any]) -> dict[str, Any]:
        if not (self.prefix or self.suffix):
            return values
        return {n.removeprefix(self.prefix).removesuffix(self.suffix): v for n, v in values.items()}

    def calculate(self, state: dict, want_derived: bool = True, **values: float) -> None:
        state[self._name] = self.dl(**self._own_names(values))

    def calculate_batch(self, state: dict, **values: Any) -> np.ndarray:
        """Do `calculate` for many points at once.

        Parameters
        ----------
        state
            The batch's state, which is filled in.
        **values
            Each parameter, as a float or an ``(n,)`` array.

        Returns
        -------
        ndarray
            Which points are served: all that were so far.
        """
        served, values = state["served"], self._own_names(values)
        arrays = {name: np.broadcast_to(value, served.shape) for name, value in values.items()}
        amplitude = next((name for name in values if name.startswith("A_")), "")
        others = {name: value for name, value in values.items() if name != amplitude}
        if type(self) in TERMS.values() and not any(map(np.ndim, others.values())):
            state[self._name] = Scaled(self.dl(**others, **{amplitude: 1.0}), arrays[amplitude])
        else:  # `dl` need not be linear, nor take arrays
            points = zip(*(array.tolist() for array in arrays.values()), strict=True)
            spectra = [self.dl(**dict(zip(arrays, point, strict=True))) for point in points]
            state[self._name] = np.transpose(spectra)
        return served


class PointSources(NuisanceTerm):
    """Residual point sources: flat C_l, with D_3000 = A_ps."""

    def prepare(self) -> None:
        self._shape = residual_dl("ps", self.spectrum, self.ell)

    def dl(self, **params: float) -> np.ndarray:
        return params["A_ps"] * self._shape


class ClusteredCIB(NuisanceTerm):
    """Residual clustered CIB: C_l ∝ l^n_cib, with D_3000 = A_cib."""

    def prepare(self) -> None:
        self._shapes: dict[float, np.ndarray] = {}

    def dl(self, **params: float) -> np.ndarray:
        if (index := params["n_cib"]) not in self._shapes:
            self._shapes = {index: power_law_dl(self.ell, index)}
        return params["A_cib"] * self._shapes[index]


class KineticSZ(NuisanceTerm):
    """The kinetic SZ effect, which has the CMB's SED: D_l ∝ l / (l + 600), with D_3000 = A_ksz."""

    def prepare(self) -> None:
        self._shape = kinetic_sz_dl(self.ell)

    def dl(self, **params: float) -> np.ndarray:
        return params["A_ksz"] * self._shape


class Dust(NuisanceTerm):
    """Residual Galactic dust: C_l ∝ l^-2.6, with D_500 = A_dust. Polarised, l^-2.42 and D_80."""

    def prepare(self) -> None:
        self._shape = residual_dl("dust", self.spectrum, self.ell)

    def dl(self, **params: float) -> np.ndarray:
        return params["A_dust"] * self._shape


class Synchrotron(NuisanceTerm):
    """Residual synchrotron: C_l ∝ l^-2.8, with D_80 = A_sync."""

    def prepare(self) -> None:
        self._shape = power_law_dl(self.ell, -2.8, pivot=80)

    def dl(self, **params: float) -> np.ndarray:
        return params["A_sync"] * self._shape


class ResidualTemplate(NuisanceTerm):
    """A tabulated residual, times A_template."""

    template: str | dict | None

    def prepare(self) -> None:
        if self.template is None:
            raise InputError("give `template`: the path of a table of l and D_l in µK².")
        self._shape = read_template(
            self.template, np.array(self._span), self.ell.size, self.spectrum
        )

    def dl(self, **params: float) -> np.ndarray:
        return params["A_template"] * self._shape


TERMS: dict[str, type[NuisanceTerm]] = {
    "ps": PointSources,
    "cib": ClusteredCIB,
    "ksz": KineticSZ,
    "dust": Dust,
    "sync": Synchrotron,
    "template": ResidualTemplate,
}
_SIZES = {"TE": 0.1, "EE": 0.01, "BB": 1e-4}  # of residuals, over those in TT


def built_in(name: str) -> tuple[type[NuisanceTerm], str] | None:
    """The class and the spectrum of a term such as "dust" or "dust_BB", if it is one of ours."""
    kind, _, spectrum = name.partition("_")
    if kind in TERMS and (not spectrum or spectrum.upper() in _SIZES):
        return TERMS[kind], spectrum.upper() or "TT"
    return None


def default_params(
    kind: type[NuisanceTerm], spectrum: str, width: float | None = None
) -> dict[str, dict[str, Any]]:
    """A term's parameters. Its amplitude has a prior of 0 ± `width`, if the fit implies one.

    In polarisation, names end in that of the spectrum, and amplitudes otherwise have flat priors.
    """
    params = kind.get_defaults()["params"]
    for name, info in params.items():
        amplitude = name.startswith("A_") and kind is not ResidualTemplate
        if spectrum != "TT":
            info["latex"] = rf"{{{info['latex']}}}^{{{spectrum}}}"
        if amplitude and width:
            scale = float(f"{width:.3g}")  # so that a chain resumes on another machine
            info["prior"] = {"dist": "norm", "loc": 0, "scale": scale}
            info |= {"ref": info["prior"] | {"scale": scale / 4}, "proposal": scale / 2}
        elif amplitude and spectrum != "TT":
            size = _SIZES[spectrum]
            info["ref"] = {"dist": "norm", "loc": 0, "scale": size}
            info |= {"prior": {"min": -500, "max": 500}, "proposal": 3 * size}
    return params if spectrum == "TT" else {f"{n}_{spectrum}": info for n, info in params.items()}
