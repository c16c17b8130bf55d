"""The cobaya file of an analysis or a campaign, joined to its data."""

import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.input import update_info
from cobaya.yaml import yaml_dump, yaml_load_file

from .._util.errors import InputError, blame
from .._util.files import locate, read_text, write_text
from ..data.bandpowers import BandPowers, default_terms
from ..inference.adapter import names_in
from ..inference.likelihood import SmicaLikelihood
from ..inference.refit import SmicaRefit
from ..results.fit import Fit
from .camb_settings import camb_settings
from .cobaya_blocks import class_of, components, with_absolute_paths
from .cobaya_log import cobaya_output


class CobayaFile:
    """A plain cobaya file, pointed at an output folder."""

    def __init__(self, path: Path, folder: Path) -> None:
        mpi.set_mpi_disabled()
        self.path = path
        with blame(path), cobaya_output():
            self.info = info = yaml_load_file(str(locate(path)), read_text(path))
            if not isinstance(info, dict) or not all(
                isinstance(info.get(k), dict) for k in ("likelihood", "sampler")
            ):
                raise InputError("a cobaya file needs a `likelihood` and a `sampler` block.")
            if info.get("post") or info.get("test"):
                raise InputError("`post` and `test` are for cobaya-run itself. Remove them.")
            for _, _, options in components(info):
                options |= with_absolute_paths(options, path.parent)
            self.refit = next(iter(self._named("theory", SmicaRefit)), None)
            self.targets = self._targets()
        self._own_model = self.refit and info["theory"][self.refit].get("model")
        self.connect(folder)

    def _named(self, kind: str, base: type) -> list[str]:
        return [
            name
            for block, name, options in components(self.info)
            if block == kind
            and "external" not in options
            and issubclass(class_of(kind, name, options), base)
        ]

    def _targets(self) -> list[str]:
        """The likelihoods that take this analysis's band powers."""
        ours = self._named("likelihood", SmicaLikelihood)
        if len(ours) > 1 or self.refit:  # one may hold other data, which must not be replaced
            sources = {name: self.info["likelihood"][name].get("bandpowers") for name in ours}
            ours = [name for name in ours if sources[name] is None]
        if not ours:
            raise InputError(
                "no likelihood takes the band powers. Add cobaya_smica.SmicaLikelihood, with no "
                "`bandpowers`."
            )
        return ours

    def connect(self, folder: Path, chains: str = "chains") -> None:
        """Take the data from a run's output folder, and write the chains there."""
        self._folder = folder.absolute()
        self.root = self._folder / chains / "run"
        files = (
            str(self._folder / name) for name in ("spectra.fits", "fit.npz", "bandpowers.fits")
        )
        self.info = self.with_data(*files) | {"output": str(self.root)}

    def with_fit(self, fit: Fit) -> dict[str, Any]:
        """The input of a cobaya model that takes its data from memory."""
        info = self.with_data(fit.spectra, fit.model, None if self.refit else fit.bandpowers)
        return {key: block for key, block in info.items() if key != "output"}

    def with_data(self, spectra: Any, model: Any, bandpowers: Any) -> dict[str, Any]:
        """The input, with these for its refit or else for its likelihoods."""
        info = deepcopy(self.info)
        if self.refit:
            info["theory"][self.refit] |= {"spectra": spectra, "model": self._own_model or model}
        for name in () if self.refit else self.targets:
            info["likelihood"][name]["bandpowers"] = bandpowers
        return info

    def change(self, options: dict, refit: dict, params: dict, folder: Path) -> None:
        """Replace options of our likelihood and of the refit, and entries of the `params` block."""
        if refit and not self.refit:
            raise InputError(f"{self.path} has no SmicaRefit for `refit` to change. Remove it.")
        for name in self.targets:
            self.info["likelihood"][name] |= with_absolute_paths(options, folder)
        if refit:
            self.info["theory"][self.refit] |= with_absolute_paths(refit, folder)
            self._own_model = refit.get("model", self._own_model)
        self.info["params"] = (self.info.get("params") or {}) | params
        for name, info in params.items():
            prior = info.get("prior") if isinstance(info, dict) else None
            if isinstance(prior, dict) and prior.get("dist", "uniform") != "uniform":
                self.info["prior"] = self._priors_without(name)

    @property
    def accepts_bad_fit(self) -> bool:
        return all(self.info["likelihood"][name].get("accept_bad_fit") for name in self.targets)

    def accept_bad_fit(self) -> None:
        for name in self.targets:
            self.info["likelihood"][name]["accept_bad_fit"] = True

    def camb_settings(self) -> dict[str, Any]:
        """The arguments of CAMB that the file fixes, other than those of ΛCDM."""
        with blame(self.path), cobaya_output():
            theories = [
                (class_of(kind, name, options), options)
                for kind, name, options in components(self.info)
                if kind == "theory" and "external" not in options
            ]
            return camb_settings(self.info.get("params") or {}, theories)

    def set_prior(self, name: str, mean: float, sigma: float) -> None:
        """Give a sampled parameter this Gaussian prior, in place of any that it has."""
        info = self.info["params"].get(name)
        if not (isinstance(info, dict) and "prior" in info):
            return
        priors = self._priors_without(name)
        if isinstance(info["prior"], dict) and info["prior"].get("dist") == "norm":
            info["prior"] = {"dist": "norm", "loc": float(mean), "scale": sigma}
        else:
            priors[f"{name}_prior"] = (
                f"lambda {name}: -0.5 * (({name} - {mean:.12g}) / {sigma}) ** 2"
            )
        self.info["prior"] = priors

    def _priors_without(self, name: str) -> dict[str, Any]:
        """The `prior` block, less any entry of this parameter alone."""
        alone, priors = rf"\s*lambda\s+{re.escape(name)}\s*:", self.info.get("prior") or {}
        return {key: text for key, text in priors.items() if not re.match(alone, str(text))}

    def without_refit(self, amplitudes: Sequence[str] = ()) -> "CobayaFile":
        """This run on the stand-alone fit's band powers, without the entries of `params` and
        `prior` that name the refit's parameters, or these `amplitudes` of nuisance terms."""
        info = {key: block for key, block in self.info.items() if key != "sampler"}
        with blame(self.path), cobaya_output():
            dropped = set(update_info(deepcopy(info))["theory"][self.refit]["params"])
        twin = deepcopy(self)
        del twin.info["theory"][self.refit]
        for name in self.targets:
            prefix = twin.info["likelihood"][name].get("prefix", "")
            dropped |= {prefix + amplitude for amplitude in amplitudes}
        for block in ("params", "prior"):
            items = (twin.info.pop(block, None) or {}).items()
            kept = {
                k: v
                for k, v in items
                if not dropped & set(re.findall(r"\w+", f"{k} {_functions(v)}"))
            }
            twin.info |= {block: kept} if kept else {}
        if twin.sampler == "mcmc":
            twin.info["sampler"]["mcmc"].pop("blocking", None)
        twin.refit = None
        return twin

    def frozen(self) -> "CobayaFile":
        """This run as Umiltà et al. would make it: no refit, a diagonal covariance, and nuisance
        terms free to take up what the fit's errors leave."""
        twin = self.without_refit(("A_ps", "A_cib"))
        for name in self.targets:
            options = twin.info["likelihood"][name]
            fields = (
                options.get("fields") or BandPowers.load(self._folder / "bandpowers.fits").fields
            )
            fields = [name.upper() for name in names_in(fields, "fields")]
            terms = default_terms(fields) + names_in(options.get("nuisance"), "nuisance")
            covariance = "diagonal" if fields == ["TT"] else "full"
            options |= {"covariance": covariance, "nuisance": list(dict.fromkeys(terms))}
        twin.connect(self._folder, "chains_frozen")
        return twin

    @property
    def sampler(self) -> str:
        return next(iter(self.info["sampler"]))

    def write(self) -> None:
        write_text(self.root.with_suffix(".yaml"), yaml_dump(self.info))


def _functions(entry: Any) -> str:
    """The text of any function in an entry of the `params` or the `prior` block."""
    values = [entry.get("value"), entry.get("derived")] if isinstance(entry, dict) else [entry]
    return " ".join(value for value in values if isinstance(value, str))
