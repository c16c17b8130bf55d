"""The parameters under each of the three foreground models."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._util.errors import FitError, InputError
from .._util.patterns import matching
from ..data.spectra import Spectra
from ..fitting.fit import BadFitWarning, fit
from ..model.model import Model
from ..results.fit import Fit
from .linear import LinearFit
from .outcome import Outcome, Skipped, shift_chi2

RUNGS = ("parametric", "default", "blind")
_WORSE = 2.0  # σ, by which a model's chi² must exceed the main one's for it to be the one at fault
_BETTER = 5.0  # σ, with a margin since the models need not be nested
_UNSHARED = 5.0  # the fewest degrees of freedom in which two models differ


def rung_of(model: Model) -> str | None:
    """Which of `RUNGS` a model is, if any."""
    return "default" if model.is_default else model.preset


def on_rung(model: Model, rung: str, kept: list[str]) -> Model:
    """The model with the sky of this rung, and the instrument and the noise that it had.

    Its fixed values and priors stay only for the parameters whose names are `kept`.
    """
    preset: Any = None if rung == "default" else rung
    fixed, priors = (
        {name: value for pattern, value in table.items() for name in matching(kept, pattern)}
        for table in (model.fixed, model.priors)
    )
    reset: dict[str, Any] = {"change": {}, "fields": {}, "correlated": True, "criterion": None}
    return replace(
        model,
        components=(),
        preset=preset,
        fixed=fixed,
        priors=priors,
        complete_errors=False,
        **reset,
    )


def quiet_fit(spectra: Spectra, model: Model) -> Fit:
    """`fit`, for a caller that reads the verdict itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BadFitWarning)
        return fit(spectra, model)


def fit_rungs(main: LinearFit, own: str | None) -> Iterator[tuple[str, LinearFit] | Skipped]:
    """The fit of each rung other than the main model's `own`."""
    problem = main.fit.problem
    model, responses = problem.model, problem.values.names[problem.responses]
    pairs = [pair for c in model.components for pair in getattr(c, "correlated", ())]
    model = replace(model, correlated_noise=pairs)
    for rung in (rung for rung in RUNGS if rung != own):
        try:
            result = quiet_fit(main.fit.spectra, on_rung(model, rung, responses))
        except (FitError, InputError, np.linalg.LinAlgError) as error:
            yield Skipped(f"{rung} model", str(error).partition(". ")[0].removesuffix("."))
        else:
            yield rung, LinearFit(result, main.theory, main.space)


def rung_test(main: LinearFit, rung: str, other: LinearFit) -> Outcome:
    """The shift under another model, and its scatter if both are right.

    The two weigh the spectra differently, and so they do the priors that they share. The rest of
    their priors err independently. If the other model misfits, it is no evidence against the main
    one, and its shift is added to the scatter. If it fits far better, the fall in chi² is the test.
    """
    spectra = other.of_spectra(other.whole.weights) - main.of_spectra(main.whole.weights)
    first, second = main.prior_weights, other.prior_weights
    priors = [first.get(name, 0) - second.get(name, 0) for name in first | second]
    change, shift = np.vstack([*spectra, *priors]), other.values - main.values
    (chi2, dof), (own_chi2, own_dof) = other.misfit(), main.misfit()
    excess, unshared = (chi2 - dof) - (own_chi2 - own_dof), max(abs(dof - own_dof), _UNSHARED)
    remark = ""
    if not other.fit.verdict.passed:
        remark = "misfits: it fails its verdict"
    elif excess > _WORSE * np.sqrt(2 * unshared):
        remark = f"misfits: its chi² is worse by {excess:.0f}"
    scatter = change.T @ change + (np.outer(shift, shift) if remark else 0.0)
    test = Outcome(
        f"{rung} model",
        "model",
        f"the foregrounds, since the {rung} model gives other parameters",
        *shift_chi2(shift, scatter, main.covariance),
        shift / main.sigma,
        np.sqrt(np.diag(scatter)) / main.sigma,
        remark,
    )
    # Free SEDs can follow the noise, and so gain far more than their number in chi².
    if remark or rung == "blind":
        return test
    better = replace(
        test,
        suspect=f"the foregrounds, since the {rung} model fits far better",
        chi2=unshared - excess,
        dof=unshared,
        remark=f"fits better: its chi² is lower by {own_chi2 - chi2:.0f}",
    )
    return better if better.evidence > max(test.evidence, _BETTER**2) else test
