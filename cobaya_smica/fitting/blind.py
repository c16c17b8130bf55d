"""Foregrounds of free SED: how many the data show, and whether they differ from the CMB."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._util.errors import FitError
from ..model.components.foreground import Foreground
from ..model.components.moments import Moments
from ..model.part import Part
from ..model.presets import most_dimensions
from ..model.problem import Problem
from ..results.derived import linearised
from ..results.fit import Fit
from .start import rough_solution

DETECTION = 5.0  # σ
_LEAST_ANGLE = 0.1  # in radians, with each channel in units of its noise


def significance(simple: tuple[float, float], rich: tuple[float, float], entries: int) -> float:
    """By how many σ a richer model's fall in chi² exceeds chance's, given each (chi², dof).

    A new SED with m free `entries` turns to wherever its n powers fit the noise best. That gains
    about (√n + √m)², the largest eigenvalue of a Wishart matrix.
    """
    gain, freedom = simple[0] - rich[0], max(simple[1] - rich[1], 1)
    chance = (np.sqrt(freedom) + np.sqrt(max(entries, 0))) ** 2
    # If neither fits, the errors are too small, and the gain is too large by as much.
    gain /= max(1.0, rich[0] / max(rich[1], 1))
    return float((gain - chance) / np.sqrt(2 * chance))


def with_dimension(problem: Problem) -> Problem:
    """The problem of the blind model, with as many free SEDs as each lower chi² by 5σ.

    One more would fit the noise, and could stray onto the CMB's.
    """
    model, data = problem.model, problem.data
    blocks = [c for c in model.components if isinstance(c, Foreground)]
    if model.preset != "blind" or not blocks:
        return problem

    def with_block(dimension: int) -> Problem:
        components = [
            replace(c, dimension=dimension) if c is blocks[0] else c
            for c in model.components
            if dimension or c is not blocks[0]
        ]
        return Problem(data.spectra, replace(model, components=tuple(components)), data)

    def score(trial: Problem) -> tuple[float, float]:
        solution = rough_solution(trial, thorough=False)
        return solution.state.cost, data.count.sum() - solution.powers.free.sum()

    dimension = most_dimensions(data.spectra, noise=not data.lacks_noise)
    rich = score(with_block(dimension))
    while dimension:
        simple = score(with_block(dimension - 1))
        if significance(simple, rich, len(data.names) - dimension) >= DETECTION:
            break
        dimension, rich = dimension - 1, simple
    anchored = any(isinstance(c, Moments) and "dust" in c.emissions for c in model.components)
    if not (dimension or anchored):
        raise FitError(
            f"no foreground of free SED is detected in {data.spectra.fields[0]}, so a blind fit "
            "could not tell one from the CMB. Use the default model."
        )
    return with_block(dimension)


def check_identified(fit: Fit) -> None:
    """Refuse a fit in which a free SED cannot be told from the CMB's.

    In the blind model, a blackbody must lie outside the span of the free SEDs, by 5σ of their
    errors. If the CMB's own SED is free, no other may be nearer to a blackbody.
    """
    problem, cmb = fit.problem, fit.problem.cmb_part
    if cmb and not problem.values.fixed[cmb.values].all():
        own = _from_blackbody(fit, cmb, fit.point.values)
        for part in problem.parts:
            if part is not cmb and _has_sed(fit, part):
                each = _from_blackbody(fit, part, fit.point.values, span=False)
                if each.min() < own[0]:
                    raise FitError(
                        f"the SED of {part.component.name} is closer to a blackbody than that of "
                        "the blind CMB, so the CMB cannot be identified. Remove `blind`, or lower "
                        "the `dimension`."
                    )
    for part in problem.parts if fit.model.preset == "blind" else ():
        if isinstance(part.component, Foreground):
            value, variance = linearised(fit, partial(_from_blackbody, fit, part))
            if value[0] < max(DETECTION * np.sqrt(variance[0, 0]), _LEAST_ANGLE):
                raise FitError(
                    f"the free SED of {part.component.name} cannot be told from the CMB's, so the "
                    "band powers would mean nothing. Use the default model."
                )


def _has_sed(fit: Fit, part: Part) -> bool:
    """Whether a component has an SED with a free power in each bin."""
    values, powers = part.of(fit.point)
    return bool(powers.size) and part.component.law(values) is not None


def _from_blackbody(fit: Fit, part: Part, values: np.ndarray, *, span: bool = True) -> np.ndarray:
    """The sine of the angle from a blackbody to the `span` of a component's SEDs, or to each one.

    Every channel is in units of its noise.
    """
    scale = fit.problem.data.in_field(part.spectrum[0]).scale
    seds = np.asarray(part.component.law(values[part.values])) / scale[:, None]
    frame = np.linalg.qr(seds)[0] if span else seds / np.linalg.norm(seds, axis=0)
    squares = (1 / scale @ frame) ** 2 / np.sum(scale**-2)
    return np.sqrt(np.maximum(1 - (squares.sum(keepdims=True) if span else squares), 0))
