"""The Gaussian approximation of a cobaya model's posterior, for proposals and quick answers."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.errors import FitError, InputError, suggest

_STEP = 0.1  # of a parameter's proposal width, for derivatives
_CLOSE = 1e-3  # in chi²


@dataclass(frozen=True, eq=False)
class Laplace:
    """A point of the sampled parameters, and the covariance there."""

    names: list[str]
    point: np.ndarray
    covariance: np.ndarray


class _Posterior:
    """-2 ln P as the squared length of our likelihoods' residuals, plus the rest."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.ours = [like for like in model.likelihood.values() if hasattr(like, "refitted")]
        self.others = [x for x in model.likelihood.values() if x not in self.ours or x.refitted]
        infos = model.parameterization.sampled_params_info()
        self.names = list(infos)
        priors, references = model.prior.pdf, model.prior.ref_pdf
        self.low, self.high = np.array([pdf.support() for pdf in priors]).T
        self.spread = np.array([pdf.std() for pdf in priors])
        self.flat = np.array([pdf.dist.name == "uniform" for pdf in priors])
        centres = [ref.mean() if hasattr(ref, "mean") else ref for ref in references]
        self.start = np.array(
            [p.mean() if np.isnan(c) else c for p, c in zip(priors, centres, strict=True)]
        )
        widths = [info.get("proposal") or np.nan for info in infos.values()]
        self.steps = _STEP * np.fmin(widths, self.spread / 10)

    def __call__(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        result = self.model.logposterior(point, return_derived=False)
        if not np.isfinite(result.logpost):
            raise FitError(
                f"the posterior is zero at {dict(zip(self.names, point.tolist(), strict=True))}."
            )
        inputs = self.model.provider.params
        residual = np.concatenate(
            [like.residual(**{p: inputs[p] for p in like.input_params}) for like in self.ours]
        )
        return residual, -2 * result.logpost - residual @ residual

    def prior_cost(self, point: np.ndarray) -> float:
        return -2 * self.model.logprior(point)

    def expand(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """-2 ln P, its downhill gradient over 2, and its curvature over 2."""
        steps = np.diag(np.where(point + 2 * self.steps < self.high, self.steps, -self.steps))
        h = np.diag(steps)
        residual, rest = self(point)
        # The last parameters are the fast ones: moving them first keeps the theory's cache.
        moved = [self(point + step) for step in steps[::-1]][::-1]
        jacobian = np.array([r - residual for r, _ in moved]).T / h
        once = np.array([value for _, value in moved]) - rest
        # Without other likelihoods or a refit, the rest is the prior, which needs no theory.
        cost = (lambda x: self(x)[1]) if self.others else self.prior_cost
        base = cost(point)
        single = np.array([cost(point + step) for step in steps]) - base
        second = np.zeros_like(steps)
        for i, j in zip(*np.triu_indices(h.size), strict=True):
            second[i, j] = second[j, i] = (
                cost(point + steps[i] + steps[j]) - base - single[i] - single[j]
            )
        values, vectors = np.linalg.eigh(second)
        convex = vectors * np.maximum(values, 0) @ vectors.T / np.outer(h, h)
        gradient = -jacobian.T @ residual - (once - np.diag(second) / 2) / h / 2
        return residual @ residual + rest, gradient, jacobian.T @ jacobian + convex / 2

    def covariance(self, curvature: np.ndarray) -> np.ndarray:
        # Only a flat prior's width limits a parameter that the data leave free.
        curvature = curvature + np.diag(self.flat * 0.1 / self.spread**2)
        scale = np.diag(curvature) ** -0.5
        covariance = np.linalg.inv(curvature * np.outer(scale, scale)) * np.outer(scale, scale)
        return (covariance + covariance.T) / 2


def fisher(model: Any) -> Laplace:
    """The covariance at the centre of the parameters' `ref`."""
    posterior = _Posterior(model)
    curvature = posterior.expand(posterior.start)[2]
    return Laplace(posterior.names, posterior.start, posterior.covariance(curvature))


def best_fit(
    model: Any, *, fixed: Mapping[str, float] = {}, start: np.ndarray | None = None
) -> Laplace:
    """The posterior's peak and the covariance there, by Gauss-Newton steps within the priors."""
    from scipy.optimize import lsq_linear

    posterior = _Posterior(model)
    for name in set(fixed) - set(posterior.names):
        raise InputError(f"`{name}` is not sampled. {suggest(name, posterior.names)}")
    point = posterior.start if start is None else start
    point = np.array([fixed.get(name, x) for name, x in zip(posterior.names, point, strict=True)])
    free = np.array([name not in fixed for name in posterior.names])
    for _ in range(30):
        cost, gradient, curvature = posterior.expand(point)
        covariance = posterior.covariance(curvature)
        sigma = np.sqrt(np.diag(covariance))
        root = np.linalg.cholesky(np.linalg.inv(covariance / np.outer(sigma, sigma))[free][:, free])
        room = ((posterior.low - point) / sigma + 1e-9, (posterior.high - point) / sigma - 1e-9)
        target, step = np.linalg.solve(root, (gradient * sigma)[free]), np.zeros(free.size)
        if free.any():
            bounds = tuple(side[free] for side in room)
            step[free] = sigma[free] * lsq_linear(root.T, target, bounds=bounds, method="bvls").x
        while (fall := cost + 2 * model.logpost(point + step)) < 0 and step @ gradient > _CLOSE:
            step /= 2
        point = point + step * (fall > 0)
        if fall < _CLOSE:  # the derivatives' own errors are all that is left
            return Laplace(posterior.names, point, covariance)
    raise FitError("the search for the best fit did not converge. Check the parameters' `ref`.")


def derived_estimates(model: Any, best: Laplace, names: Sequence[str]) -> dict[str, tuple]:
    """The value and the linear error of each of these derived parameters that the model has."""
    known = list(model.parameterization.derived_params())
    if not (names := [name for name in names if name in known]):
        return {}
    steps = 0.01 * np.sqrt(np.diag(best.covariance))
    steps *= np.where(best.point + steps < model.prior.bounds()[:, 1], 1, -1)
    centre, *moved = (
        np.array(model.logposterior(best.point + step).derived)[[known.index(n) for n in names]]
        for step in (0, *np.diag(steps))
    )
    slopes = (moved - centre).T / steps
    sigma = np.sqrt(np.einsum("ai,ij,aj->a", slopes, best.covariance, slopes))
    rows = zip(names, centre.tolist(), sigma.tolist(), strict=True)
    return {name: (value, error) for name, value, error in rows if error}


def offer_fisher_proposal(model: Any) -> None:
    """Make a sampler's ``covmat: auto`` the Fisher matrix of this very model."""

    def proposal(params_info: Any = None) -> dict[str, str] | None:
        try:
            laplace = fisher(model)
        except (FitError, np.linalg.LinAlgError) as error:
            model.log.warning("No Fisher proposal: %s", error)
            return None
        model.log.info("Starting from the Fisher proposal.")
        # cobaya wants a file. The folder lasts as long as the model does.
        model._fisher_folder = folder = tempfile.TemporaryDirectory()
        file = Path(folder.name, "fisher.covmat")
        np.savetxt(file, laplace.covariance, header=" ".join(laplace.names))
        return {"folder": folder.name, "name": file.name}

    # cobaya asks only the first theory, and camb's answer is a matrix from another experiment.
    model.get_auto_covmat = proposal
