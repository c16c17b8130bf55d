"""Running cobaya on an analysis's band powers."""

import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.component import get_component_class
from cobaya.input import update_info
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_dump, yaml_load_file

from ..cosmology.boltzmann import camb_defaults
from ..cosmology.references import SIMULATION
from ..data.bandpowers import BandPowers
from ..data.errors import InputError, blame
from ..data.files import fingerprint, locate, read_text, write_text
from ..data.progress import Reporter
from ..fitting.result import Fit
from ..inference.adapter import names_in
from ..inference.emulator import Emulator
from ..inference.likelihood import SmicaLikelihood
from ..inference.nuisance import default_terms
from ..inference.refit import SmicaRefit
from .cobaya_log import Watcher, cobaya_output

_PATHS = ("bandpowers", "template", "file", "covmat", "python_path", "model")
_IGNORED = ("output", "debug", "resume", "force", "timing", "packages_path")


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
            for _, _, options in _components(info):
                options |= _with_absolute_paths(options, path.parent)
            self.refit = next(iter(self._named("theory", SmicaRefit)), None)
            self.targets = self._targets()
        self._own_model = self.refit and info["theory"][self.refit].get("model")
        self.connect(folder)

    def _named(self, kind: str, base: type) -> list[str]:
        return [
            name
            for block, name, options in _components(self.info)
            if block == kind
            and "external" not in options
            and issubclass(_class(kind, name, options), base)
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
        self.info = self._given(*files) | {"output": str(self.root)}

    def with_fit(self, fit: Fit) -> dict[str, Any]:
        """The input of a cobaya model that takes its data from memory."""
        info = self._given(fit.spectra, fit.model, None if self.refit else fit.bandpowers)
        return {key: block for key, block in info.items() if key != "output"}

    def _given(self, spectra: Any, model: Any, bandpowers: Any) -> dict[str, Any]:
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
            self.info["likelihood"][name] |= _with_absolute_paths(options, folder)
        if refit:
            self.info["theory"][self.refit] |= _with_absolute_paths(refit, folder)
            self._own_model = refit.get("model", self._own_model)
        self.info["params"] = (self.info.get("params") or {}) | params

    def definition(self) -> list[Any]:
        """What decides the posterior, apart from the data, as parts of a fingerprint."""
        info = self._given(None, None, None)
        files = []
        for _, _, options in _components(info):
            named = [key for key in _PATHS if isinstance(options.get(key), str)]
            files += [Path(options.pop(key)) for key in named if Path(options[key]).is_file()]
        return [{key: block for key, block in info.items() if key not in _IGNORED}, *files]

    def camb_settings(self) -> dict[str, Any]:
        """The arguments of CAMB that the file fixes, other than those of ΛCDM."""
        known = set(camb_defaults()) - {*SIMULATION, "cosmomc_theta", "thetastar"}
        given = {}
        for name, info in (self.info.get("params") or {}).items():
            given[name] = info.get("value") if isinstance(info, dict) else info
        for kind, _, options in _components(self.info):
            given |= options.get("extra_args") or {} if kind == "theory" else {}
        given = {"YHe" if name == "yhe" else name: value for name, value in given.items()}
        return {
            name: value
            for name, value in given.items()
            if name in known - {"lmax"} and isinstance(value, int | float | str)
            if not str(value).startswith("lambda")
        }

    def set_prior(self, name: str, mean: float, sigma: float) -> None:
        """Give a sampled parameter this Gaussian prior, in place of any that it has."""
        info = self.info["params"].get(name)
        if not (isinstance(info, dict) and "prior" in info):
            return
        priors = self.info.get("prior") or {}
        alone = rf"\s*lambda\s+{re.escape(name)}\s*:"
        priors = {key: text for key, text in priors.items() if not re.match(alone, str(text))}
        if isinstance(info["prior"], dict) and info["prior"].get("dist") == "norm":
            info["prior"] = {"dist": "norm", "loc": float(mean), "scale": sigma}
        else:
            priors[f"{name}_prior"] = (
                f"lambda {name}: -0.5 * (({name} - {mean:.12g}) / {sigma}) ** 2"
            )
        self.info["prior"] = priors

    def frozen(self) -> "CobayaFile":
        """This run as Umiltà et al. would make it: no refit, a diagonal covariance, and nuisance
        terms free to take up what the fit's errors leave."""
        with blame(self.path), cobaya_output():
            dropped = set(update_info(deepcopy(self.info))["theory"][self.refit]["params"])
        twin = deepcopy(self)
        del twin.info["theory"][self.refit]
        for name in self.targets:
            options = twin.info["likelihood"][name]
            fields = (
                options.get("fields") or BandPowers.load(self._folder / "bandpowers.fits").fields
            )
            fields = [name.upper() for name in names_in(fields, "fields")]
            terms = default_terms(fields) + names_in(options.get("nuisance"), "nuisance")
            covariance = "diagonal" if fields == ["TT"] else "full"
            options |= {"covariance": covariance, "nuisance": list(dict.fromkeys(terms))}
            dropped |= {options.get("prefix", "") + amplitude for amplitude in ("A_ps", "A_cib")}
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
        twin.connect(self._folder, "chains_frozen")
        return twin

    @property
    def sampler(self) -> str:
        return next(iter(self.info["sampler"]))

    def fingerprints(self) -> tuple[str, str]:
        """Of what a resumed chain must share, and of that plus when it stops."""
        with blame(self.path), cobaya_output():
            info = update_info(deepcopy(self.info))
            get_model(deepcopy(self.info)).close()  # any fault shows before a chain is set aside
            for key in _IGNORED:
                info.pop(key, None)
            limits: dict[str, Any] = {}
            for kind, name, options in _components(info):
                if "external" not in options:
                    free = _class(kind, name, options)._at_resume_prefer_new
                    dropped = {key: options.pop(key, None) for key in free}
                    limits |= dropped if kind == "sampler" else {}
        limits.pop("covmat", None)
        return fingerprint(yaml_dump(info)), fingerprint(yaml_dump(info), limits)

    def write(self) -> None:
        write_text(self.root.with_suffix(".yaml"), yaml_dump(self.info))

    def sample(self, reporter: Reporter) -> list[str]:
        """Start or resume the run, and return remarks on it."""
        self.write()
        task = "Sampling" if self.sampler != "minimize" else "Minimising"
        reporter.progress(task, 0, None)
        resume = self.sampler not in ("minimize", "evaluate")
        with (
            self.root.with_suffix(".log").open("a", encoding="utf-8") as log,
            blame(self.path),
            cobaya_output(log, Watcher(reporter)),
        ):
            _, sampler = run(deepcopy(self.info), resume=resume, force=not resume, no_mpi=True)
        reporter.progress(task, 1, 1)
        return [
            t.usage() for t in sampler.model.theory.values() if isinstance(t, Emulator | SmicaRefit)
        ]

    def prediction(self, point: dict[str, float]) -> tuple[Any, Any]:
        """The first likelihood's band powers and its model of them, at sampled values."""
        with cobaya_output(), get_model(deepcopy(self.info)) as model:
            model.logposterior(
                {name: point[name] for name in model.parameterization.sampled_params()}
            )
            likelihood = model.likelihood[self.targets[0]]
            return likelihood.observed(), likelihood.prediction(**model.provider.params)


def _with_absolute_paths(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A path is in `folder` or else, as cobaya has it, in the working directory."""
    options = dict(options)
    for key in _PATHS:
        value = options.get(key)
        if (
            isinstance(value, str)
            and value != "auto"
            and (key != "model" or value.endswith(".npz"))
        ):
            found = (path for path in (folder / value, Path(value)) if path.exists())
            options[key] = next((str(path.resolve()) for path in found), value)
    return options


def _functions(entry: Any) -> str:
    """The text of any function in an entry of the `params` or the `prior` block."""
    values = [entry.get("value"), entry.get("derived")] if isinstance(entry, dict) else [entry]
    return " ".join(value for value in values if isinstance(value, str))


def _components(info: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for kind in ("likelihood", "theory", "sampler"):
        for name, options in (block := info.get(kind) or {}).items():
            block[name] = options = options or {}
            if isinstance(options, dict):
                yield kind, name, options


def _class(kind: str, name: str, options: dict[str, Any]) -> Any:
    return get_component_class(name, kind, options.get("python_path"), options.get("class"))
