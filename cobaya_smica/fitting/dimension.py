"""How many foreground dimensions the data need."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._util.errors import FitError, InputError
from .._util.progress import Progress, silent
from ..data.spectra import Spectra
from ..model.components.foreground import Foreground
from ..model.components.moments import Moments
from ..model.model import Model
from ..model.presets import complete
from ..model.problem import Problem
from ..results.fit import Fit
from .blind import DETECTION, significance
from .fit import fit_problem


class Trial(NamedTuple):
    """A fit with some dimension. `significance` is that of its last one, in σ."""

    dimension: int
    fit: Fit
    significance: float


@dataclass(frozen=True)
class DimensionScan:
    """The fits, and why no higher dimension was tried if that was not for lack of need."""

    trials: list[Trial]
    limit: str | None

    @property
    def best(self) -> Trial:
        """The highest dimension that gains 5σ or, if that fits badly, the next that fits."""
        shown = max(i for i, trial in enumerate(self.trials) if not trial.significance < DETECTION)
        fitting = (trial for trial in self.trials[shown:] if trial.fit.goodness.pte > 1e-3)
        return next(fitting, self.trials[shown])

    def rows(self) -> list[list[str]]:
        rows = [["dimension", "chi²", "dof", "PTE", "gain in σ", "CMB error"]]
        for dimension, fit, gain in self.trials:
            cost = ""
            if fit.has_bandpowers:
                ratio = fit.bandpowers.variance / self.best.fit.bandpowers.variance
                cost = f"× {np.sqrt(ratio[np.abs(np.log(ratio)).argmax()]):.2f}"
            numbers = f"{fit.chi2:.0f}", f"{fit.dof:.0f}", f"{fit.goodness.pte:.2g}"
            rows.append([str(dimension), *numbers, "" if np.isnan(gain) else f"{gain:.1f}", cost])
        return rows

    def advice(self) -> str:
        best = self.best
        text = f"The data need {best.dimension} foreground dimension(s)."
        if any(isinstance(c, Moments) and "dust" in c.emissions for c in best.fit.model.components):
            text = text[:-1] + ", beside the dust and the synchrotron with their moments."
        if self.limit:
            text += f" No more could be tried: {self.limit}"
        if best.fit.goodness.pte < 1e-4:
            text += " That model still does not fit, so something else is amiss."
        return text + " A good chi² cannot rule out a residual that has the CMB's own SED."


def suggest_dimension(
    spectra: Spectra, model: Model | None = None, *, progress: Progress = silent
) -> DimensionScan:
    """Find how many foregrounds of free SED the data need.

    It fits with 0, 1, 2, ... dimensions in the model's `Foreground`, until one gains nothing.

    Parameters
    ----------
    spectra
        The spectra of a single field.
    model
        By default, the blind one. In B modes that keeps the default's foregrounds, since the
        dimensions that a chi² can detect are too few for r.
    progress
        Called as ``progress(task, done, total)``.

    Returns
    -------
    DimensionScan
        Its `trials` are the fits, ``best.dimension`` is the suggestion, and `advice` explains it.
    """
    if len(spectra.fields) > 1:
        raise InputError("each field has its own dimension. Choose one, with `fields`.")
    if model is None or model.is_default:
        model = replace(model or Model(), preset="blind")
    model = replace(complete(model, spectra), preset=None)
    others = list(model.components)
    index = next((i for i, c in enumerate(others) if isinstance(c, Foreground)), None)
    block = Foreground() if index is None else others.pop(index)
    assert isinstance(block, Foreground)
    # One covariance for every trial, or their chi² could not be compared.
    model = replace(model, mask_exponent=_exponent(spectra, model))
    trials: list[Trial] = []
    limit = None
    for dimension in range(len(spectra.channels) + 1):
        progress(f"Fitting {dimension} dimension(s)", 0, None)
        guided = block.guided and dimension <= 4
        blocks = [replace(block, dimension=dimension, pivot=(), held=0, guided=guided)] * bool(
            dimension
        )
        try:
            fit = fit_problem(Problem(spectra, replace(model, components=(*others, *blocks))))
        except (FitError, InputError) as error:
            if not trials and dimension < 2 and isinstance(error, FitError):
                continue  # a model far too simple may not converge
            if not trials:
                raise
            limit = f"with {dimension}, {error}"
            break
        gain = np.nan
        if trials:
            simple, entries = trials[-1].fit, len(spectra.channels) - dimension
            gain = significance((simple.chi2, simple.dof), (fit.chi2, fit.dof), entries)
        trials.append(Trial(dimension, fit, gain))
        if gain < DETECTION and (fit.goodness.pte > 1e-4 or trials[-2].significance < DETECTION):
            break
    progress("Fitting", 1, 1)
    return DimensionScan(trials, limit)


def _exponent(spectra: Spectra, model: Model) -> float | None:
    if model.mask_exponent is not None or not spectra.fits_exponent:
        return model.mask_exponent
    try:
        return fit_problem(Problem(spectra, model)).mask_exponent
    except FitError:
        return model.first_exponent
