"""What a fit allowed for in the instrument, and what it took as exact."""

from collections.abc import Iterator

import numpy as np

from ..model.responses.choice import KINDS, is_possible, responses_of
from .optimum import Optimum

_DETECTED = 3.0  # σ
_EFFECTS = {
    "beams": "beams",
    "leakage": "no leakage of T",
    "angles": "polarisation angles",
    "birefringence": "no birefringence",
    "band_shifts": "band centres",
}


def describe(fit: Optimum) -> list[str]:
    """A line for each response, and one for the rest of the instrument."""
    lines, table = [], fit.problem.values
    sigma = np.full(fit.free.size, np.inf)
    sigma[fit.free] = np.sqrt(np.diag(fit.covariance.values))
    pulls = np.abs(fit.point.values - table.mean) / sigma
    for response, (_, own) in zip(responses_of(fit.model), fit.problem.factors, strict=True):
        lines.append(f"{response.name}: {response.describe()}")
        if pulls[own].max(initial=0) > _DETECTED:
            i = own.start + pulls[own].argmax()
            lines[-1] += f"; found {table.names[i]} = {fit.point.values[i]:.3g} ± {sigma[i]:.2g}"
    if exact := list(taken_as_exact(fit)):
        but = ", unless the data's covariance holds them" if fit.spectra.covariance else ""
        lines.append(f"taken as exact{but}: {'; '.join(exact)}")
    return lines


def taken_as_exact(fit: Optimum) -> Iterator[str]:
    """The effects whose uncertainty is not in the errors."""
    problem, fields, free = fit.problem, fit.spectra.fields, fit.free
    for field in fields:
        gain, remedy = ("calibration", "y_cal") if field == "T" else ("efficiency", "y_pol")
        gain += f" in {field}" * (field != "T" and {"E", "B"} <= set(fields))
        rows = problem.data.rows_in(field)
        if not free[problem.gains].size or not (own := free[problem.gains][rows]).any():
            yield f"every channel's {gain}"
        elif not own.all():
            channels = problem.data.in_field(field).spectra.channels
            held = [c.name for c, fitted in zip(channels, own, strict=True) if not fitted]
            yield f"the {gain} of {', '.join(held)} (see the likelihood's `{remedy}`)"
    for key, kind in KINDS.items():
        fitted = any(
            type(response) is kind and free[own].any() for response, own in problem.factors
        )
        # Angles and leakage matter in any polarised data, even where they cannot be fitted.
        matters = is_possible(kind, fields) or (key in ("leakage", "angles") and fields != ("T",))
        if matters and not fitted:
            known = any(type(response) is kind for response, _ in problem.factors)
            yield f"the given {key.replace('_', ' ')}" if known else _EFFECTS[key]
