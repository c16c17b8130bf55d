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

from ..data.errors import InputError, blame
from ..data.files import fingerprint, locate, read_text, write_text
from ..data.progress import Reporter
from ..inference.adapter import names_in
from ..inference.emulator import Emulator
from ..inference.likelihood import SmicaLikelihood
from ..inference.refit import SmicaRefit
from .cobaya_log import Watcher, cobaya_output

_PATHS = ("bandpowers", "template", "file", "covmat", "python_path", "model")
_IGNORED = ("output", "debug", "resume", "force", "timing", "packages_path")


class CobayaFile:
    """A plain cobaya file, pointed at an output folder."""

    def __init__(self, path: Path, folder: Path) -> None:
        mpi.set_mpi_disabled()
        self.path, self.root = path, folder.absolute() / "chains" / "run"
        with blame(path), cobaya_output():
            self.info = info = yaml_load_file(str(locate(path)), read_text(path))
            if not isinstance(info, dict) or not all(
                isinstance(info.get(k), dict) for k in ("likelihood", "sampler")
            ):
                raise InputError("a cobaya file needs a `likelihood` and a `sampler` block.")
            if info.get("post") or info.get("test"):
                raise InputError("`post` and `test` are for cobaya-run itself. Remove them.")
            for _, _, options in _components(info):
                for key in _PATHS:
                    if isinstance(value := options.get(key), str) and (
                        key != "model" or value.endswith(".npz")
                    ):
                        options[key] = self._absolute(value)
            self.refit = next(iter(self._named("theory", SmicaRefit)), None)
            self.targets = self._targets()
        self._folder = folder.absolute()
        self._connect()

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

    def _connect(self) -> None:
        self.info["output"] = str(self.root)
        if self.refit:
            options = self.info["theory"][self.refit]
            options["spectra"] = str(self._folder / "spectra.fits")
            options["model"] = options.get("model") or str(self._folder / "fit.npz")
        for name in () if self.refit else self.targets:
            self.info["likelihood"][name]["bandpowers"] = str(self._folder / "bandpowers.fits")

    def frozen(self) -> "CobayaFile":
        """This run as Umiltà et al. would make it: no refit, a diagonal covariance, and nuisance
        terms free to take up what the fit's errors leave."""
        with blame(self.path), cobaya_output():
            dropped = set(update_info(deepcopy(self.info))["theory"][self.refit]["params"])
        twin = deepcopy(self)
        del twin.info["theory"][self.refit]
        for name in self.targets:
            options = twin.info["likelihood"][name]
            terms = ["ps", "cib", "dust", *names_in(options.get("nuisance"), "nuisance")]
            options |= {"covariance": "diagonal", "nuisance": list(dict.fromkeys(terms))}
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
        twin.refit, twin.root = None, self._folder / "chains_frozen" / "run"
        twin._connect()
        return twin

    def _absolute(self, value: str) -> str:
        """A path beside the cobaya file or, as cobaya has it, in the working directory."""
        for path in (self.path.parent / value, Path(value)):
            if path.exists() and value != "auto":
                return str(path.resolve())
        return value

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
