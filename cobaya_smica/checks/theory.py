"""The cosmology of a cobaya file, to first order about its best fit to the band powers."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import get_model

from .._util.differences import finite_differences
from .._util.errors import FitError, InputError
from .._util.linalg import fisher_root
from ..analysis.best_point import judge
from ..analysis.cobaya_file import CobayaFile
from ..analysis.cobaya_log import cobaya_output
from ..data.verdict import Verdict
from ..inference.expansion import Posterior
from ..inference.fisher import Laplace, climb, fisher
from ..inference.nuisance import NuisanceTerm, built_in, default_params
from ..report.chains import DERIVED
from ..results.fit import Fit

_STEPS = 8  # of Newton's method. The linear fit takes the last one itself.
_HOPELESS = 3.0  # chi² for each band
_STEP = 0.02  # of a parameter's error, for derivatives
# Planck 2018's best fit, which gives the lensed B modes
_LCDM = {"ombh2": 0.02237, "omch2": 0.12, "theta_MC_100": 1.04092, "tau": 0.0544}
_LCDM |= {"logA": 3.044, "ns": 0.9649}


@dataclass(frozen=True, eq=False)
class Theory:
    """Band powers as a linear function of the sampled parameters, and the priors on those.

    Attributes
    ----------
    names, labels, values
        The cosmological parameters that are reported, their LaTeX, and their values.
    reported
        ``[name, sampled]``: their derivatives.
    bands, dl, slopes
        The indices of the band powers that the likelihood uses, its model of them, and the
        derivatives ``[band, sampled]``.
    prior_root, prior_pulls
        The priors and any other likelihoods add |pulls - root @ step|² to the chi².
    verdict
        That on the best fit.
    at_best_fit
        False if that is hopeless, and the expansion is about the parameters' `ref`.
    """

    names: list[str]
    labels: list[str]
    values: np.ndarray
    reported: np.ndarray
    bands: np.ndarray
    dl: np.ndarray
    slopes: np.ndarray
    prior_root: np.ndarray
    prior_pulls: np.ndarray
    verdict: Verdict
    at_best_fit: bool


def usual_cosmology(fields: tuple[str, ...]) -> CobayaFile:
    """ΛCDM for T and E, with r if there are B modes too; and r and A_lens for B modes alone."""
    cobaya = CobayaFile(Path(__file__).with_name("cosmology.yaml"), Path())
    held = _LCDM if fields == ("B",) else {"Alens": 1.0} | ({} if "B" in fields else {"r": 0.0})
    for name, value in held.items():
        info = cobaya.info["params"][name]
        cobaya.info["params"][name] = {"value": value, "drop": info.get("drop", False)}
    return cobaya


class _Rest(Posterior):
    """The posterior without the likelihoods of our band powers."""

    def __init__(self, model: Any, targets: list[Any]) -> None:
        super().__init__(model)
        sizes = [len(like.data.dl) for like in self.ours]
        self._kept = np.r_[True, np.repeat([like not in targets for like in self.ours], sizes)]

    def _split(self, point: np.ndarray) -> np.ndarray | None:
        values = super()._split(point)
        return None if values is None else values[self._kept]


def linear_theory(cobaya: CobayaFile, fit: Fit) -> Theory:
    """The `Theory` of a cobaya file for the band powers of a fit, whatever its verdict."""
    bandpowers, cobaya = fit.bandpowers, copy(cobaya)
    cobaya.info = cobaya.with_fit(fit)
    if cobaya.refit:
        cobaya = cobaya.without_refit()
        for name in cobaya.targets:
            cobaya.info["likelihood"][name].setdefault("covariance", "full")  # as with a refit
    info = cobaya.with_data(None, None, replace(bandpowers, verdict=Verdict()))
    with cobaya_output(), get_model(info) as model:
        targets = [model.likelihood[name] for name in cobaya.targets]
        start = fisher(model)
        best = _near_best(model, start)
        judged = judge(cobaya, model, best.point)
        # Where no cosmology comes near, the search ends in some corner that the theory barely has.
        near = all(misfit.chi2 < _HOPELESS * misfit.bands + 100 for misfit in judged.misfits)
        best = best if near else start
        free = ~np.isin(best.names, _stand_ins(targets))
        rest = _Rest(model, targets)
        point = np.where(free, best.point, np.clip(0.0, rest.low, rest.high))
        _, gradient, covariance = rest.expand(point, best.covariance)
        names = _cosmological(model)
        steps = _STEP * np.fmin(np.sqrt(np.diag(best.covariance)), rest.width)
        steps *= np.where(point + steps < rest.high, 1, -1)

        def outputs(point: np.ndarray) -> np.ndarray:
            """The reported parameters, and then the band powers."""
            derived = model.logposterior(point).derived
            every = dict(zip(model.parameterization.derived_params(), derived, strict=True))
            every |= dict(zip(best.names, point, strict=True))
            bands = [like.prediction(**model.provider.params) for like in targets]
            return np.hstack([[every[name] for name in names], *bands])

        centre, indices = outputs(point), np.flatnonzero(free)
        slopes = finite_differences(outputs, point, steps[free], indices, central=False).T
        labels = model.parameterization.labels()
    count = len(names)
    moved = np.flatnonzero(slopes[:count].any(axis=1))
    if not moved.size:
        raise InputError(f"{cobaya.path}: it samples no cosmological parameter. Give one a prior.")
    places = {band: i for i, band in enumerate(zip(bandpowers.field, bandpowers.lmin, strict=True))}
    used = [band for like in targets for band in zip(like.data.field, like.data.lmin, strict=True)]
    root = fisher_root(covariance[free][:, free]).T
    return Theory(
        names=[names[i] for i in moved],
        labels=[labels[names[i]] for i in moved],
        values=centre[moved],
        reported=slopes[moved],
        bands=np.array([places[band] for band in used]),
        dl=centre[count:],
        slopes=slopes[count:],
        prior_root=root,
        prior_pulls=root @ (covariance @ gradient)[free],
        verdict=judged.verdict,
        at_best_fit=near,
    )


def _near_best(model: Any, start: Laplace) -> Laplace:
    """The best fit or, for band powers that no cosmology fits, as near as the search gets."""
    steps, posterior = [start], Posterior(model)
    with suppress(FitError, np.linalg.LinAlgError):
        for step in islice(climb(posterior, posterior.start, posterior.width > 0, 0.1), _STEPS):
            steps.append(step)
    return steps[-1]


def _stand_ins(targets: list[Any]) -> list[str]:
    """The parameters of the nuisance terms that stand for the fit's own errors, which the linear
    fit already has."""
    return [
        like.prefix + name
        for like in targets
        for term in like.data.nuisance_priors or ()
        if like.covariance == "diagonal" and (kind := built_in(term))
        for name in default_params(*kind)
    ]


def _cosmological(model: Any) -> list[str]:
    """The sampled parameters that no likelihood or nuisance term takes, and the usual derived."""
    terms = [theory for theory in model.theory.values() if isinstance(theory, NuisanceTerm)]
    nuisance = {name for part in (*model.likelihood.values(), *terms) for name in part.input_params}
    known = model.parameterization
    sampled = [name for name in known.sampled_params() if name not in nuisance]
    return sampled + [name for name in DERIVED if name in known.derived_params()]
