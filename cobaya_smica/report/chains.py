"""Chains, ready to be summarised."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError
from .._util.files import PathLike
from .._util.importance import Quality
from .._util.shown import Shown
from .._util.yaml_file import read_yaml
from ..cosmology.references import Reference
from ..data.theory_misfit import TheoryMisfit
from ..data.verdict import Verdict
from .chain_files import read_chains

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BURN_IN = 0.3
CONVERGED = 0.02
COSMOLOGY = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "r", "Alens")
DERIVED = ("H0", "omegam", "omegal", "sigma8")
_LOOSE = 0.1  # a target of R-1 beyond which even a chain that has met it is rough
_FEWEST = 50  # effective samples
# CosmoMC's names, and CLASS's
_RENAMES = {"omegabh2": "ombh2", "omegach2": "omch2", "theta": "theta_MC_100"}
_RENAMES |= {"omega_b": "ombh2", "omega_cdm": "omch2", "tau_reio": "tau", "n_s": "ns"}
_RENAMES |= {"ln_A_s_1e10": "logA", "Omega_m": "omegam", "Omega_Lambda": "omegal"}


class NoChainsError(InputError):
    """There are no chains at a path, as opposed to chains that cannot be read."""


@dataclass(frozen=True, eq=False, repr=False)
class Run(Shown):
    """The samples of a posterior, without burn-in, as `load_run` gives them.

    Attributes
    ----------
    label
        Its name in tables and figures.
    samples
        A getdist ``MCSamples``.
    r_minus_1, target
        R-1, which is None unless the run is an MCMC, and the value at which it was to stop.
    misfits, verdict
        The best-fit chi² of each of our likelihoods, and the verdict on those and on their data.
    remarks
        What was left out of the chains.
    quality
        The checks on the weights, if the samples are independent draws.
    """

    label: str
    samples: Any
    r_minus_1: float | None
    target: float = CONVERGED
    misfits: tuple[TheoryMisfit, ...] = ()
    verdict: Verdict = Verdict()  # noqa: RUF009 (it is frozen)
    remarks: tuple[str, ...] = ()
    quality: Quality | None = None

    def __repr__(self) -> str:
        return f"<Run {self.label}: {self.status()}>"

    @cached_property
    def columns(self) -> dict[str, Any]:
        """getdist's description of each parameter, by cobaya's usual name."""
        infos = self.samples.getParamNames().names
        own = {info.name for info in infos}

        def usual(info: Any) -> str:
            names = (_RENAMES.get(name, name) for name in (info.name, *info.renames))
            known = (name for name in names if name in (*COSMOLOGY, *DERIVED))
            name = next(known, info.name)
            return info.name if name in own else name

        return {usual(info): info for info in infos}

    @property
    def parameters(self) -> list[str]:
        """The sampled parameters, cosmology first, and then the usual derived ones."""
        sampled = [name for name, info in self.columns.items() if not info.isDerived]
        sampled.sort(key=lambda name: name.startswith("A_"))  # nuisance amplitudes go together
        names = [name for name in COSMOLOGY if name in self.columns] + sampled
        return list(dict.fromkeys(names + [name for name in DERIVED if name in self.columns]))

    def mean(self, name: str) -> float:
        """Give a parameter's posterior mean.

        Parameters
        ----------
        name
            The parameter, by cobaya's usual name.

        Returns
        -------
        float
            The weighted mean of the samples.
        """
        return float(self.samples.mean(self.columns[name].name))

    def sigma(self, name: str) -> float:
        """Give a parameter's posterior standard deviation.

        Parameters
        ----------
        name
            The parameter, by cobaya's usual name.

        Returns
        -------
        float
            The weighted standard deviation of the samples.
        """
        return float(self.samples.std(self.columns[name].name))

    def upper_limits(self) -> list[str]:
        """The 95% limits on any parameter whose posterior reaches a bound of 0."""
        bounded = [n for n in self.parameters if self.samples.getLower(self.columns[n].name) == 0]
        return [
            f"{name} < {self.samples.confidence(self.columns[name].name, 0.05, True):#.3g} (95%)"
            for name in bounded
            if self.mean(name) < 2.5 * self.sigma(name)
        ]

    def latex(self, name: str) -> str:
        """Give a parameter's label.

        Parameters
        ----------
        name
            The parameter, by cobaya's usual name.

        Returns
        -------
        str
            Its LaTeX, without dollar signs.
        """
        info = self.columns[name]
        return info.label or r"\mathrm{" + re.sub(r"[^A-Za-z0-9]", r"\\_", info.name) + "}"

    @property
    def title(self) -> str:
        """Its name in figures."""
        return self.label if self.verdict.passed else f"{self.label} (BAD FIT)"

    @property
    def converged(self) -> bool:
        """Whether an MCMC has met its target of R-1, or weighted draws pass their checks."""
        if self.quality:
            return not self.quality.fault() and self.quality.effective_samples > _FEWEST
        return self.r_minus_1 is None or self.r_minus_1 < max(self.target, CONVERGED)

    def convergence(self) -> str:
        """R-1, or the effective samples and Pareto k, in words."""
        if self.quality:
            return f"{self.quality}" + ("" if self.converged else ", NOT RELIABLE")
        if self.r_minus_1 is None:
            return "not an MCMC"
        loose = f", within its loose target of {self.target:g}" if self.r_minus_1 > _LOOSE else ""
        return f"R-1 = {self.r_minus_1:.2g}" + (loose if self.converged else ", NOT CONVERGED")

    def remedy(self) -> str:
        """What to do if it has not converged."""
        if not self.quality:
            return "Run the chain for longer."
        fault = self.quality.fault() or "there are too few effective samples"
        return f"{fault[0].upper()}{fault[1:]}. If `post` made these weights, sample afresh."

    def status(self) -> str:
        """What stands beside every table: the convergence, the best fit's chi² and the verdict."""
        marks = [] if self.verdict.passed else ["BAD FIT: THESE VALUES CANNOT BE TRUSTED"]
        return ", ".join([self.convergence(), *map(str, self.misfits), *marks])

    def plot(self, **options: Any) -> "Figure":
        """Draw the posterior.

        Parameters
        ----------
        **options
            `parameters`, `reference` and `kind`, as for `plot_chains`.

        Returns
        -------
        Figure
            A matplotlib figure.
        """
        from .. import plot_chains

        return plot_chains(self, **options)

    def as_reference(self) -> Reference:
        """Its means and standard deviations, for other runs to be compared with."""
        means, sigmas = ({name: f(name) for name in self.columns} for f in (self.mean, self.sigma))
        return Reference(f"{self.label} ({self.status()})", means, sigmas)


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
    """Read any getdist chains, such as cobaya's or CosmoMC's.

    Parameters
    ----------
    path
        The ROOT of ROOT.1.txt, one of its files, or the output folder of `cobaya-smica run`.
    label
        The run's name in tables and figures. By default it comes from the path.
    burn_in
        The share of each MCMC chain to drop, unless cobaya's `post` has done that.

    Returns
    -------
    Run
        The samples, with their convergence and their verdict.
    """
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
    with _reading(path):
        options = _sampler_options(root)
        kind = options.get("sampler_type") or MCSamples(str(root)).sampler
        burn_in *= (mcmc := kind == "mcmc") and not _skipped(root)
        samples = MCSamples(str(root), settings={"ignore_rows": burn_in}, sampler=kind)
        infos = samples.paramNames.names
    sampled = max((i + 1 for i, info in enumerate(infos) if not info.isDerived), default=0)
    parts = read_chains(files, sampled, len(infos))
    if (count := sum(map(len, parts))) * (1 - burn_in) < 20:
        raise InputError(f"{path}: {count} samples are too few. Run the chain for longer.")
    remarks = [f"{len(files) - len(parts)} chain(s) are only starting, and are left out."]
    remarks = remarks if len(parts) < len(files) else []
    finite = np.all([np.isfinite(rows[:, 2:]).all(axis=0) for rows in parts], axis=0)
    if odd := [info.name for info, kept in zip(infos, finite, strict=True) if not kept]:
        remarks.append(f"{', '.join(odd)}: not finite in every sample, and so left out.")
    best = min((rows[rows[:, 1].argmin()] for rows in parts), key=lambda row: row[1])
    at_best = dict(zip((info.name for info in infos), best[2:].tolist(), strict=True))
    with _reading(path):
        samples.paramNames.deleteIndices(np.flatnonzero(~finite))
        samples.readChains(
            [rows[:, 2:][:, finite] for rows in parts],
            weights=[rows[:, 0] for rows in parts],
            loglikes=[rows[:, 1] for rows in parts],
        )
        if samples.properties.params.get("temperature", 1) != 1:
            samples.cool()
    default = root.parent.parent.name if root.parts[-2:] == ("chains", "run") else root.name
    info = read_yaml(file) if (file := Path(f"{root}.updated.yaml")).is_file() else {}
    # ImportanceSampler holds mcmc's options under that name.
    target = (options.get("mcmc") or options).get("Rminus1_stop") or CONVERGED
    r_minus_1 = _r_minus_1(root, samples, len(parts)) if mcmc else None
    run = Run(label or default, samples, r_minus_1, float(target), remarks=tuple(remarks))
    if kind == "uncorrelated":
        rows = np.vstack(parts)
        run = replace(run, quality=Quality.of(rows[:, 2 : 2 + sampled], rows[:, 0]))
    return _judged(run, info.get("likelihood") or {}, at_best)


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # getdist raises many kinds
        raise InputError(
            f"{path}: getdist cannot read these chains ({error or type(error).__name__}). They "
            "need their .updated.yaml or .paramnames file."
        ) from None


def _judged(run: Run, likelihoods: dict[str, Any], best: dict[str, float]) -> Run:
    """With what our likelihoods recorded in the chains' yaml, and their chi² at the `best` row."""
    misfits, verdict = [], Verdict()
    for name, options in likelihoods.items():
        record = (options or {}).get("record")
        if not (isinstance(record, dict) and "bands" in record and f"chi2__{name}" in best):
            continue
        # With a refit, the likelihood's chi² holds that of the spectra too.
        refitted = 0.0 if options.get("bandpowers") else 2 * best.get("smica_mismatch", 0.0)
        misfits.append(TheoryMisfit(best[f"chi2__{name}"] - refitted, int(record["bands"])))
        verdict += Verdict.from_dict(record["verdict"])
        if run.converged:  # or else its best row may be far from the best fit
            verdict += misfits[-1].verdict()
    return replace(run, misfits=tuple(misfits), verdict=verdict)


def _sampler_options(root: Path) -> dict[str, Any]:
    """After cobaya's `post`, only its input file has them."""
    for file in (Path(f"{root}.updated.yaml"), Path(f"{root}.input.yaml")):
        if file.is_file() and (block := read_yaml(file).get("sampler")):
            return next(iter(block.values())) or {}
    return {}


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
