"""The weights that take each channel's modes to those of a fitted component."""

from typing import NamedTuple

import numpy as np

from .._util.errors import InputError
from .._util.linalg import invert_lower
from ..data.layout import channel_index
from ..model.components.cmb import CMB
from ..model.parameters import Point
from .fit import Fit
from .smooth_model import sky_and_noise


class Filter(NamedTuple):
    """``weights[bin, channel]`` at the multipoles `ell`, for the mean maps of one field."""

    component: str
    kind: str
    channel: str
    field: str
    ell: np.ndarray
    weights: np.ndarray


def component_filters(fit: Fit, channel: str | None = None) -> list[Filter]:
    """The Wiener and the unbiased filter of each component that has any positive power."""
    problem, spectra, data = fit.problem, fit.spectra, fit.problem.data
    if spectra.delensed is not None:
        raise InputError("a delensed fit gives no component maps. Fit without `lensing_template`.")
    filters = []
    smooth = Point(fit.point.values, fit.smooth)
    sky = next((part for part in problem.parts if not part.component.instrumental), None)
    if sky is None:
        return []
    # Each channel's gain and beam. The maps of one field cannot undo what another leaks into it.
    response = problem.response_to(problem.cmb_part or sky, smooth.values)
    gains = response[:, np.searchsorted(data.channel, every := range(len(data.names))), every]
    modelled = data.to_channels(sky_and_noise(problem, smooth))
    for field in spectra.fields:
        rows, own_data = data.rows_in(field), data.in_field(field)
        channels = own_data.spectra.channels
        known = data.to_channels(data.known)[:, rows[:, None], rows] > 0
        total = modelled[:, rows[:, None], rows]
        total = np.where(known, total, np.eye(rows.size))
        power = np.einsum("qii->qi", total)
        scale = np.sqrt(power[:, :, None] * power[:, None, :])
        inverse = np.linalg.inv(total / scale) / scale * known * gains[:, rows, None]
        root = np.linalg.cholesky(total) / gains[:, rows, None]
        white = invert_lower(root)
        for part in problem.parts:
            component = part.component
            if component.instrumental or component.partners or part.spectrum != field * 2:
                continue
            # A noisy bin's estimate can be negative, and then the filter passes nothing.
            share = white @ (component.matrix(*part.of(smooth)) * known) @ white.mT
            values, vectors = np.linalg.eigh(share)
            values = np.clip(values, 0, 1 - 1e-12)[:, None]
            own = (root @ vectors) * values @ (root @ vectors).mT
            standing = data.modes @ (np.einsum("qii->qi", own * known) / power)
            if not standing.max() > 1e-9 * data.modes.sum():
                continue
            seen = own_data.reference if isinstance(component, CMB) else int(standing.argmax())
            seen = seen if channel is None else channel_index(channels, channel)
            law = component.law(smooth.values[part.values]) if part.of(smooth)[1].size else None
            if law is None:  # the part of it that follows its map in this channel
                law = np.tensordot(data.modes / power[:, seen], own, 1)[:, seen, None]
                law = law / (law[seen] or 1.0)
            # With its own power in the weights, they would cancel it wherever its SED strays.
            rest = (white.mT @ vectors) / (1 - values) @ (white.mT @ vectors).mT
            responses = law.T @ (rest * known / gains[:, None, rows])
            gram = responses * gains[:, None, rows] @ law
            size = np.sqrt(np.einsum("qii->qi", gram)) + 1e-300
            outer = size[:, :, None] * size[:, None, :]
            unbiased = law[seen] @ (np.linalg.pinv(gram / outer, 1e-12, hermitian=True) / outer)
            kinds = {
                "wiener": np.einsum("qa,qab->qb", own[:, seen], inverse),
                "unbiased": np.einsum("qk,qkb->qb", unbiased, responses),
            }
            name = channels[seen].name
            filters += [
                Filter(component.name, kind, name, field, spectra.bins.ell, weights)
                for kind, weights in kinds.items()
            ]
    return filters
