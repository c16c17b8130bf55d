"""The work on one simulated sky: its spectra, each model's fit, and each inference."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from cobaya.model import get_model

from .._util.errors import FitError, InputError, SmicaError
from .._util.progress import Reporter
from ..analysis.best_point import judge
from ..analysis.cobaya_file import CobayaFile
from ..analysis.cobaya_log import cobaya_output
from ..analysis.cobaya_run import run_sampler
from ..analysis.truth import Truth
from ..data.verdict import BadFitError, Verdict
from ..fitting.fit import BadFitWarning, fit
from ..inference.fisher import best_fit, derived_estimates
from ..modelfile import save_fit
from ..report.chains import DERIVED, load_run
from ..results.fit import Fit
from .plan import Case, Plan
from .true_instrument import true_values

Record = dict[str, Any]
"""What one case found on one sky, or its "error"; and whether it was a "bad_fit"."""

_load_plan = cache(Plan)


def run_trial(
    path: Path,
    index: int,
    seed: int,
    truth: Truth,
    keys: Sequence[str],
    output: Path,
    strict: bool,
    data_dir: Path | None = None,
) -> dict[str, Record]:
    """The records of some cases of the campaign at `path`, for its sky of this `index`.

    A `strict` trial raises faults of the input, which would be the same on every sky.
    """
    plan = _load_plan(path, data_dir)
    sky = plan.skies[index]
    entropy = sky.entropy(seed)

    @cache
    def spectra() -> Any:
        return sky.simulator.spectra(truth, np.random.default_rng(entropy), Reporter())

    @cache
    def fitted(model: str) -> Fit | FitError:
        try:
            return fit(spectra(), plan.models[model])
        except FitError as error:
            return error

    def record(case: Case) -> Record:
        if isinstance(result := fitted(case.model), FitError):
            raise result
        if case.likelihood is None:
            errors = true_values(result, sky.simulator.realised(np.random.default_rng(entropy)))
            return _judged(
                _describe(result, truth, errors), result.verdict, plan.file.accept_bad_fit
            )
        cobaya = deepcopy(plan.choices[case.likelihood].cobaya)
        result.verdict.require(cobaya.accepts_bad_fit)
        for name, sigma in plan.file.priors.items():
            if name not in truth.parameters.means:
                raise InputError(f"priors: `{name}` has no true value. Add it to `cosmology`.")
            noise = np.random.default_rng([*entropy, crc32(name.encode())]).standard_normal()
            cobaya.set_prior(name, truth.parameters.means[name] + sigma * noise, sigma)
        if plan.file.inference == "chains":
            folder = output / "chains" / f"{sky.key[7:15]}-{case.key[7:15]}" / str(seed)
            return _sample(cobaya, result, folder, seed)
        return _maximise(cobaya, result, plan.choices[case.likelihood].section.test)

    records = {}
    for case in (case for case in plan.cases(sky) if case.key in keys):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", BadFitWarning)  # the chi² is recorded
                records[case.key] = record(case)
        except (SmicaError, np.linalg.LinAlgError) as error:
            if strict and isinstance(error, InputError):
                raise InputError(f"{path}: case {case.name}: {error}") from None
            records[case.key] = {"error": str(error), "bad_fit": isinstance(error, BadFitError)}
    return records


def _judged(record: Record, verdict: Verdict, accepted: bool) -> Record:
    """The record with its verdict. Of a bad fit that is not accepted, only the chi² is kept."""
    try:
        verdict.require(accepted)
    except BadFitError as error:
        record = {key: record[key] for key in ("chi2", "dof") if key in record}
        record["error"] = str(error)
    return record | {"bad_fit": not verdict.passed}


def _describe(result: Fit, truth: Truth, instrument: Mapping[str, float]) -> Record:
    goodness, names = result.goodness, [channel.name for channel in result.spectra.channels]
    record: Record = {"chi2": goodness.chi2, "dof": goodness.dof}
    record |= {"mismatch": goodness.mismatch.tolist(), "expected": goodness.expected.tolist()}
    record["estimates"] = {
        name: (value, sigma, instrument[name])
        for name, (value, sigma) in result.parameters.items()
        if sigma and name in instrument
    }
    if result.has_bandpowers:
        bands = result.bandpowers
        arrays = {"field": bands.field, "ell": bands.ell, "dl": bands.dl, "sigma": bands.sigma}
        arrays["truth"] = bands.binned(truth.spectra)
        record["bands"] = {name: array.tolist() for name, array in arrays.items()}
    for part in result.problem.parts:
        level = part.component.level(result.point.values[part.values])
        if part.component.name == "ps" and level is not None:
            record["sources"] = np.diag(level)[: len(names)].tolist()
    return record


def _maximise(cobaya: CobayaFile, result: Fit, test: Mapping[str, float]) -> Record:
    with cobaya_output(), get_model(cobaya.with_fit(result)) as model:
        best = best_fit(model)
        sigmas = np.sqrt(np.diag(best.covariance)).tolist()
        estimates = dict(
            zip(best.names, zip(best.point.tolist(), sigmas, strict=True), strict=True)
        )
        record: Record = {"estimates": estimates | derived_estimates(model, best, DERIVED)}
        verdict = judge(cobaya, model, best.point).verdict
        if test:
            null = best_fit(model, fixed=test, start=best.point)
            record["delta_chi2"] = 2 * (model.logpost(best.point) - model.logpost(null.point))
    return _judged(record, verdict, cobaya.accepts_bad_fit)


def _sample(cobaya: CobayaFile, result: Fit, folder: Path, seed: int) -> Record:
    result.spectra.save(folder / "spectra.fits")
    result.bandpowers.save(folder / "bandpowers.fits")
    save_fit(result, folder / "fit.npz")
    cobaya.connect(folder)
    cobaya.info["sampler"][cobaya.sampler]["seed"] = seed
    run_sampler(cobaya, Reporter())
    run = load_run(cobaya.root)
    estimates = {name: (run.mean(name), run.sigma(name)) for name in run.parameters}
    return _judged({"estimates": estimates}, run.verdict, cobaya.accepts_bad_fit)
