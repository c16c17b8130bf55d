"""Running cobaya on an analysis's band powers."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from cobaya import mpi
from cobaya.component import get_component_class
from cobaya.input import update_info
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import InputImportError, InputSyntaxError, yaml_dump, yaml_load_file

from ..data.errors import InputError, blame
from ..data.files import fingerprint, locate, read_text, write_text
from ..data.progress import Reporter
from ..inference.emulator import Emulator
from ..inference.likelihood import SmicaLikelihood

_PATHS = ("bandpowers", "template", "file", "covmat", "python_path")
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
            targets = self._targets()
            for _, _, options in _components(info):
                for key in _PATHS:
                    if isinstance(value := options.get(key), str):
                        options[key] = self._absolute(value)
            for name in targets:
                info["likelihood"][name]["bandpowers"] = str(folder.absolute() / "bandpowers.fits")
        self.targets = targets
        info["output"] = str(self.root)

    def _targets(self) -> list[str]:
        """The likelihoods that take this analysis's band powers."""
        ours = [
            name
            for kind, name, options in _components(self.info)
            if kind == "likelihood"
            and "external" not in options
            and issubclass(_class(kind, name, self._located(options)), SmicaLikelihood)
        ]
        if len(ours) > 1:  # one of several may hold other data, which must not be replaced
            sources = {name: self.info["likelihood"][name].get("bandpowers") for name in ours}
            ours = [name for name in ours if sources[name] in (None, "bandpowers.fits")]
        if not ours:
            raise InputError(
                "no likelihood takes the band powers. Add cobaya_smica.SmicaLikelihood, with no "
                "`bandpowers`."
            )
        return ours

    def _located(self, options: dict[str, Any]) -> dict[str, Any]:
        path = options.get("python_path")
        return options | {"python_path": path and self._absolute(path)}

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
        resume = self.sampler == "mcmc"
        with (
            self.root.with_suffix(".log").open("a", encoding="utf-8") as log,
            blame(self.path),
            cobaya_output(log, _Watcher(reporter)),
        ):
            _, sampler = run(deepcopy(self.info), resume=resume, force=not resume, no_mpi=True)
        reporter.progress(task, 1, 1)
        return [t.usage() for t in sampler.model.theory.values() if isinstance(t, Emulator)]

    def prediction(self, point: dict[str, float]) -> tuple[Any, Any]:
        """The first likelihood's band powers with the errors that it uses, and its model there."""
        with cobaya_output(), get_model(deepcopy(self.info)) as model:
            model.logposterior(
                {name: point[name] for name in model.parameterization.sampled_params()}
            )
            likelihood = model.likelihood[self.targets[0]]
            data = likelihood.data
            if likelihood.covariance == "diagonal":
                data = replace(data, covariance=np.diag(data.variance))
            return data, likelihood.prediction(**model.provider.params)


def _components(info: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for kind in ("likelihood", "theory", "sampler"):
        for name, options in (block := info.get(kind) or {}).items():
            block[name] = options = options or {}
            if isinstance(options, dict):
                yield kind, name, options


def _class(kind: str, name: str, options: dict[str, Any]) -> Any:
    return get_component_class(name, kind, options.get("python_path"), options.get("class"))


class _Watcher(logging.Handler):
    """Shows cobaya's warnings, and its convergence checks as progress."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__(logging.INFO)
        self.reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        if "Convergence of means" in str(record.msg) and isinstance(record.args, tuple):
            self.reporter.status(f"R-1 = {record.args[0]:.3f} after {record.args[1]:.0f} samples")
        elif record.levelno == logging.WARNING and "not be normalized" not in str(record.msg):
            self.reporter.warn(f"{record.name}: {record.getMessage()}")


@contextmanager
def cobaya_output(
    log: TextIO | None = None, watcher: logging.Handler | None = None
) -> Iterator[None]:
    """Send cobaya's messages to `log`, or nowhere, and raise its errors as ours."""
    root = logging.getLogger()
    saved = root.handlers[:], root.level, sys.excepthook
    root.handlers[:] = [watcher or logging.NullHandler()]
    try:
        with redirect_stdout(log or io.StringIO()):
            yield
    except (LoggedError, InputSyntaxError, InputImportError) as error:
        cause = error.__context__
        raise InputError(str(cause if isinstance(cause, InputError) else error)) from None
    finally:
        root.handlers[:], sys.excepthook = saved[0], saved[2]
        root.setLevel(saved[1])
