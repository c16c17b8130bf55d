"""Several fields in one fit. Each is first solved alone, which also gives the laws of T × E."""

from dataclasses import replace

import numpy as np

from .._util.patterns import matching
from ..data.channel import nearest_to_143
from ..data.spectra import Spectra
from ..model.components.cmb import CMB
from ..model.components.correlation import Correlation
from ..model.components.foreground import Foreground
from ..model.components.noise import Noise
from ..model.components.shot_noise import ShotNoise
from ..model.model import Model
from ..model.part import is_cmb
from ..model.presets import spans_fields
from ..model.problem import Problem
from ..model.responses.choice import for_fields
from .blind import with_dimension
from .selection import centred
from .start import rough_solution


def needs_first_guesses(model: Model) -> bool:
    """Whether a joint fit must start from fits of each field alone."""
    return model.correlated or any(isinstance(c, Foreground | ShotNoise) for c in model.components)


def join_fields(spectra: Spectra, model: Model) -> Problem:
    """The problem of a completed model, which starts at the solutions of its fields."""
    components = []
    starts: dict[str, float] = {}
    laws: dict[str, list[tuple[float, ...]]] = {field: [] for field in "TEB"}
    for field in spectra.fields:
        alone = with_dimension(centred(_alone(spectra, model, field)))
        point = rough_solution(alone).state.point
        for part in (part for part in alone.parts if not part.component.instrumental):
            components.append(alone.model.components[alone.parts.index(part)])
            values = point.values[part.values]
            starts |= dict(zip(alone.values.names[part.values], values, strict=True))
            law = part.component.law(values) if part.of(point)[1].size else None
            if law is not None and not isinstance(part.component, CMB):
                laws[field] += map(tuple, law.T.tolist())
    components += [c for c in model.components if spans_fields(c)]
    given = any(c.joins_fields and not is_cmb(c) for c in components)
    if model.correlated and laws["T"] and laws["E"] and not given:
        first, second = tuple(laws["T"]), tuple(laws["E"])
        components.append(Correlation("foreground_TE", temperature=first, polarisation=second))
    problem = Problem(spectra, replace(model, components=tuple(components)))
    table = problem.values
    for index in np.flatnonzero(~table.fixed):
        table.start[index] = starts.get(table.names[index], table.start[index])
    return problem


def _alone(spectra: Spectra, model: Model, field: str) -> Problem:
    components = [c for c in model.components if model.fields.get(c.name) == field]
    # The files of a noise template are named for the rows of all fields together.
    components += [
        Noise() if getattr(c, "template", None) else c for c in model.components if c.instrumental
    ]
    spectra = spectra.in_fields(field)
    names = [channel.name for channel in spectra.channels]
    for index, component in enumerate(components):
        if isinstance(component, Noise):
            pairs = tuple(pair for pair in component.correlated if set(pair) <= set(names))
            components[index] = replace(component, correlated=pairs)
    if model.reference not in names:
        model = replace(model, reference=nearest_to_143(spectra.channels).name)
    plain = replace(model, components=tuple(components), fields={}, fixed={}, priors={})
    # A listed response may be written for the rows of all fields together.
    plain = replace(for_fields(plain, field), responses=())
    problem = Problem(spectra, plain)
    own = [part for part in problem.parts if not part.component.instrumental]
    names = [
        n for p in own for n in problem.values.names[p.values] + problem.powers.names[p.powers]
    ]

    def own_entries(entries: dict) -> dict:
        return {k: v for k, v in entries.items() if matching(names, k)}

    constrained = replace(
        plain, fixed=own_entries({**model.fixed}), priors=own_entries({**model.priors})
    )
    return Problem(problem.data.spectra, constrained, problem.data)
