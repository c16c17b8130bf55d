"""Chains, ready to be summarised."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..cosmology.references import Reference
from ..data.errors import InputError
from ..data.files import PathLike
from ..data.yaml_file import read_yaml

BURN_IN = 0.3
CONVERGED = 0.02
COSMOLOGY = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "r", "Alens")
DERIVED = ("H0", "omegam", "omegal", "sigma8")
# CosmoMC's names
_RENAMES = {"omegabh2": "ombh2", "omegach2": "omch2", "theta": "theta_MC_100"}


class NoChainsError(InputError):
    """There are no chains at a path, as opposed to chains that cannot be read."""


@dataclass(frozen=True, eq=False)
class Run:
    """A run's getdist samples, without burn-in. `r_minus_1` is None unless it is an MCMC."""

    label: str
    samples: Any
    r_minus_1: float | None

    @cached_property
    def columns(self) -> dict[str, Any]:
        """getdist's description of each parameter, by cobaya's usual name."""
        infos = self.samples.getParamNames().names
        return {_RENAMES.get(info.name, info.name): info for info in infos}

    @property
    def parameters(self) -> list[str]:
        """The sampled parameters, cosmology first, and then the usual derived ones."""
        sampled = [name for name, info in self.columns.items() if not info.isDerived]
        sampled.sort(key=lambda name: name.startswith("A_"))  # nuisance amplitudes go together
        names = [name for name in COSMOLOGY if name in self.columns] + sampled
        return list(dict.fromkeys(names + [name for name in DERIVED if name in self.columns]))

    def mean(self, name: str) -> float:
        return float(self.samples.mean(self.columns[name].name))

    def sigma(self, name: str) -> float:
        return float(self.samples.std(self.columns[name].name))

    def latex(self, name: str) -> str:
        info = self.columns[name]
        return info.label or r"\mathrm{" + re.sub(r"[^A-Za-z0-9]", r"\\_", info.name) + "}"

    def convergence(self) -> str:
        if self.r_minus_1 is None:
            return "not an MCMC"
        return f"R-1 = {self.r_minus_1:.2g}" + (
            "" if self.r_minus_1 < CONVERGED else ", NOT CONVERGED"
        )

    def as_reference(self) -> Reference:
        means, sigmas = ({name: f(name) for name in self.columns} for f in (self.mean, self.sigma))
        return Reference(f"{self.label} ({self.convergence()})", means, sigmas)


def chain_root(path: PathLike) -> Path:
    """The root of the chains, given the root, one of its files, or a run's output folder."""
    path = Path(path)
    if path.is_dir() and not Path(f"{path}.1.txt").exists():
        found = [*path.glob("*.updated.yaml"), *path.glob("chains/*.updated.yaml")]
        if len(found := [file for file in found if ".minimize." not in file.name]) == 1:
            path = found[0]
    if path.is_file():
        ending = r"([._]\d+)?\.txt$|(\.input|\.updated)?\.yaml$|\.paramnames$"
        return path.with_name(re.sub(ending, "", path.name))
    return path


@contextmanager
def quiet_getdist() -> Iterator[None]:
    """Drop getdist's remarks on its kernel, which come for every strongly correlated pair, and on
    heavy samples, which R-1 already counts."""

    def wanted(record: logging.LogRecord) -> bool:
        return not re.search("fine_bins|bandwidth|outlier fraction", str(record.msg))

    logging.getLogger().addFilter(wanted)
    try:
        yield
    finally:
        logging.getLogger().removeFilter(wanted)


@quiet_getdist()
def load_run(path: PathLike, label: str | None = None, burn_in: float = BURN_IN) -> Run:
    """Load any getdist chains. `burn_in` is the share of each MCMC chain to drop, if none was."""
    from getdist import MCSamples, chains

    if not 0 <= burn_in < 1:
        raise InputError("the burn-in is a share of each chain: give it from 0 to below 1.")
    root = chain_root(path).absolute()
    files = root.parent.is_dir() and (
        chains.chainFiles(str(root)) or chains.chainFiles(str(root), separator=".")
    )
    if not files:
        raise NoChainsError(f"{path}: there are no chains here. Give the ROOT of ROOT.1.txt.")
    chains.print_load_details = False
    try:
        probe = MCSamples(str(root))
        mcmc = probe.sampler == "mcmc"
        burn_in *= mcmc and not _skipped(root)
        samples = MCSamples(str(root), settings={"ignore_rows": burn_in})
        samples.readChains(files)
        if samples.properties.params.get("temperature", 1) != 1:
            samples.cool()
    except Exception as error:  # getdist raises many kinds
        raise InputError(
            f"{path}: getdist cannot read these chains ({error or type(error).__name__}). They "
            "need whole rows, and their .updated.yaml or .paramnames file."
        ) from None
    if samples.numrows < 20:
        raise InputError(
            f"{path}: {samples.numrows} samples are too few. Run the chain for longer."
        )
    default = root.parent.parent.name if root.parts[-2:] == ("chains", "run") else root.name
    return Run(label or default, samples, _r_minus_1(root, samples, len(files)) if mcmc else None)


def _skipped(root: Path) -> bool:
    """Whether cobaya's `post` has dropped the burn-in. Only its input file says so."""
    file = Path(f"{root}.input.yaml")
    return file.is_file() and bool(float((read_yaml(file).get("post") or {}).get("skip") or 0))


def _r_minus_1(root: Path, samples: Any, chains: int) -> float:
    """cobaya's own last value or, without one, that between the chains or a chain's quarters."""
    if (checkpoint := Path(f"{root}.checkpoint")).is_file():
        (state,) = read_yaml(checkpoint)["sampler"].values()
        if np.isfinite(last := float(state.get("Rminus1_last", np.inf))):
            return last
    values = samples.samples[:, : samples.paramNames.numNonDerived()]
    edges = samples.chain_offsets if chains > 1 else np.linspace(0, samples.numrows, 5).astype(int)
    parts = list(
        zip(np.split(values, edges[1:-1]), np.split(samples.weights, edges[1:-1]), strict=True)
    )
    between = np.cov([np.average(x, axis=0, weights=w) for x, w in parts], rowvar=False)
    within = np.mean([np.cov(x, aweights=w, rowvar=False) for x, w in parts], axis=0)
    scale = np.outer(*[np.sqrt(np.diag(np.atleast_2d(within)))] * 2)
    return float(
        np.abs(np.linalg.eigvals(np.linalg.pinv(within / scale) @ (between / scale))).max()
    )
