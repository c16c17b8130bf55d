"""Running every test on a set of spectra."""

from dataclasses import replace
from pathlib import Path

from .._util.errors import FitError, InputError
from .._util.files import PathLike
from .._util.progress import Progress, silent
from ..analysis.cobaya_file import CobayaFile
from ..data.spectra import Spectra
from ..data.verdict import worst_stretches
from ..model.model import Model
from ..results.fit import Fit
from .findings import ALARM, Estimate, Findings
from .instrument import instrument_tests
from .linear import LinearFit
from .nulls import channel_nulls, parity_nulls
from .outcome import Outcome, Skipped
from .rungs import fit_rungs, on_rung, quiet_fit, rung_of, rung_test
from .splits import split_nulls
from .subsets import subset_tests
from .theory import linear_theory, usual_cosmology
from .whitened import Whitened

_TASK = "Checking"


def check(spectra: Spectra, model: Model | None = None, cobaya: PathLike | None = None) -> Findings:
    """Test whether the result of a model holds across models, channels, multipoles and fields.

    Parameters
    ----------
    spectra
        The spectra to fit and to test.
    model
        The model whose result is tested. By default, the one that `fit` would choose.
    cobaya
        A cobaya file, whose cosmology, priors and cuts are used. By default, ΛCDM; with r if there
        are B modes.

    Returns
    -------
    Findings
        The outcome of every test. Its `sentence` sums them up, and `plot` draws them.
    """
    model, file = model or Model(), CobayaFile(Path(cobaya), Path()) if cobaya else None
    try:
        return check_fit(quiet_fit(spectra, model), rung_of(model), file)
    except FitError as error:
        return check_without_fit(spectra, model, error, file)


def check_without_fit(
    spectra: Spectra,
    model: Model,
    error: FitError,
    cobaya: CobayaFile | None,
    progress: Progress = silent,
) -> Findings:
    """The tests about the first rung that can be fitted, for a model that gave this `error`."""
    for rung in (rung for rung in ("default", "parametric") if rung != rung_of(model)):
        try:
            result = quiet_fit(spectra, on_rung(model, rung, []))
        except (FitError, InputError):
            continue
        why = f"The {rung} model stands in for the one that was asked for, because {error}"
        return replace(check_fit(result, rung, cobaya, progress), stand_in=why)
    raise error


def check_fit(
    result: Fit, rung: str | None, cobaya: CobayaFile | None, progress: Progress = silent
) -> Findings:
    """The tests about a fit, whose model is this `rung` or the user's own."""
    progress(_TASK, 0, 3)
    theory = linear_theory(cobaya or usual_cosmology(result.spectra.fields), result)
    main = LinearFit(result, theory, Whitened(result))
    progress(_TASK, 1, 3)
    rungs = list(fit_rungs(main, rung))
    progress(_TASK, 2, 3)
    values = theory.values if theory.at_best_fit else main.values
    columns = zip(values.tolist(), main.sigma.tolist(), theory.labels, strict=True)
    parameters = {name: Estimate(*row) for name, row in zip(theory.names, columns, strict=True)}

    def judged(main: LinearFit, others: dict[str, LinearFit]) -> Findings:
        every = [
            *(rung_test(main, name, other) for name, other in others.items()),
            *(rung for rung in rungs if isinstance(rung, Skipped)),
            *subset_tests(main),
            *instrument_tests(main),
            *channel_nulls(main),
            *split_nulls(result.spectra),
            *parity_nulls(main),
        ]
        tests = {test.name: test for test in every if isinstance(test, Outcome)}
        skipped = [test for test in every if isinstance(test, Skipped)]
        return Findings(
            parameters, tests, skipped, result.verdict + theory.verdict, _worst_bins(result)
        )

    others = dict(rung for rung in rungs if not isinstance(rung, Skipped))
    findings = judged(main, others)
    if findings.failed and (effect := findings.worst.effect) is not None:
        mended = judged(main.less(effect), {name: x.less(effect) for name, x in others.items()})
        before = [test.name for test in findings.failed]
        findings = replace(
            findings, unexplained=[t.name for t in mended.failed if t.name in before]
        )
    progress(_TASK, 3, 3)
    return findings


def _worst_bins(result: Fit) -> str:
    """The multipoles at which a fit is improbably bad, if there are any."""
    goodness, bins = result.goodness, result.spectra.bins
    worst = worst_stretches(goodness.bin_chi2, goodness.bin_dof, result.problem.data.modes)[0]
    ells = f"l = {bins.lmin[worst.first]} to {bins.lmax[worst.last] - 1}"
    return ells if worst.chance < ALARM else ""
