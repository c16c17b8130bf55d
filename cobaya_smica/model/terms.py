"""The linear terms of a moment expansion, with their priors.

A term is a parameter, times a spectrum, times the symmetrised product u vᵀ + v uᵀ of two SEDs.
Its spectrum holds the power that the term would have if the two patterns were fully correlated,
so its prior has a width of about 1.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, product
from typing import Any, Literal, NamedTuple

import numpy as np

from .expansion import Column, Expansion

_KNOTS = 6  # of the function of ln l, linear between them, by which a moment departs from its mean
_REST = 0.3  # of the variance of β in one bin, about that function
_FREE = 30.0  # the width of a free power's prior, over its upper bound
# In T, that of dust is about its power law, or it would trade with the CIB without limit.
_DUST = 1.0
_CORRELATION = 0.3  # between a moment and another emission, or between distinct populations
_SKEW = 0.3  # of the variations, which gives the terms of third order
_DRIFT = 0.5  # of an SED's mean with l, over its spread
_FLUX_CUT = 0.7  # the relative change of radio sources' power from one channel's mask to another's
_SED_LIMIT = {"dust": (80, np.inf), "synchrotron": (0, 70)}  # GHz, within which it can lead

Kind = Literal["power", "rest", "amplitude", "centre", "fixed", "moments", "roughness"]
"""The first two have a value in each bin. The data scale the priors of the last two."""


class Term(NamedTuple):
    """`spectrum` is ``[bin]``, and `u` and `v` are ``[channel]``.

    `subject` names the emission that an "amplitude" or a "power" is of, or whose SED the term
    changes; and the column by which it does so.
    """

    name: str
    u: np.ndarray
    v: np.ndarray
    spectrum: np.ndarray
    kind: Kind = "fixed"
    prior: tuple[Any, float] = (0.0, 1.0)
    subject: tuple[str, Column] | None = None


def own_terms(one: Expansion) -> Iterator[Term]:
    """Those of one emission with itself."""
    for first, second in combinations_with_replacement(one.columns, 2):
        name = first.name if first is second else f"{first.name}_x_{second.name}"
        yield from _product(name, one, one, first, second, second.law / (1 + (first is second)))


def cross_terms(one: Expansion, other: Expansion) -> Iterator[Term]:
    """Those between two emissions, or between the T and the E of one."""
    for first, second in product(one.columns, other.columns):
        yield from _product(f"{first.name}_x_{second.name}", one, other, first, second, second.law)


def _product(
    name: str, one: Expansion, other: Expansion, first: Column, second: Column, v: np.ndarray
) -> Iterator[Term]:
    """The terms of two columns, each with a spectrum of its own."""
    order, same = first.order + second.order, one.name == other.name
    varying = [c.option in e.emission.spread for c, e in ((first, one), (second, other)) if c.order]
    if order > (3 if same else 1 + one.galactic) or (order > 1 and not all(varying)):
        return
    power = np.sqrt(one.power * other.power)
    term = Term(name, first.law, v, power)
    if same and not order:
        if one.galactic and _leads(one) and _leads(other):
            prior: tuple[Any, float] = (0.0, _FREE)
            if one is other and one.name == "dust" and not one.data.polarised:
                prior = (one.anchor.seen * one.shape / power, _DUST)
            yield term._replace(kind="power", prior=prior, subject=(one.name, first))
            return
        if not one.galactic:
            yield _amplitude(term, one)
    elif same and order == 1:  # the error of the SED's centre
        column = first if first.order else second
        width = one.emission.centre[column.option][1] / column.unit
        yield term._replace(kind="centre", prior=(0.0, width), subject=(one.name, column))
    width = 1.0 if same or (one.galactic and not order) else _CORRELATION
    width *= {1: _DRIFT if same else 1.0, 3: _SKEW}.get(order, 1.0)
    kind: Kind = "moments" if one.galactic and order > 1 else "fixed"
    term = term._replace(kind=kind, prior=(0.0, width))
    if order > 1 or not same or (one.galactic and not order):
        yield term
    ell = one.data.spectra.bins.ell
    if one.galactic and all(varying):
        if same and first.name == second.name and first.option == "beta" and _leads(one):
            yield term._replace(name=f"{name}_rest", kind="rest", prior=(0.0, _REST))
        hats = _hats(tuple(ell.tolist()))
        if same and order == 1 and one is other:  # their mean is the SED's centre
            hats = hats - hats.mean(axis=0)
        for index, hat in enumerate(hats, 1):
            yield term._replace(name=f"{name}_{index}", spectrum=power * hat)
    elif order < 2 and all(varying) and (tilt := one.emission.tilt):
        lever = tilt * np.log(ell / 3000)
        yield term._replace(name=f"{name}_tilt", spectrum=power * lever)
        if not order and same:
            yield term._replace(name=f"{name}_curvature", spectrum=power * lever**2)


def _amplitude(term: Term, one: Expansion) -> Term:
    """D_3000 at the pivot. Without a prior of its own, it is some part of what the data show."""
    prior = one.emission.amplitude or (0.5 * one.anchor.seen, 0.6 * one.anchor.bound[0])
    return term._replace(
        spectrum=one.shape, kind="amplitude", prior=prior, subject=(one.name, one.columns[0])
    )


def _leads(one: Expansion) -> bool:
    """Whether some channel sees a Galactic emission well enough for a power in each bin."""
    low, high = _SED_LIMIT[one.name]
    return any(low < channel.frequency < high for channel in one.data.spectra.channels)


@cache
def _hats(ell: tuple[float, ...]) -> np.ndarray:
    """``[knot, bin]``: functions that are 1 at one knot and 0 at the others."""
    knots = np.linspace(np.log(ell[0]), np.log(ell[-1]), min(_KNOTS, len(ell)))
    return np.array([np.interp(np.log(ell), knots, row) for row in np.eye(knots.size)])


def roughness_terms(expansions: list[Expansion]) -> Iterator[Term]:
    """What frees the SEDs: an error in each channel, or for other sources in each spectrum."""
    names, unit = expansions[0].data.names, np.eye(len(expansions[0].data.names))
    for one in (one for one in expansions if one.galactic):
        law = one.columns[0].law
        for index, name in enumerate(names):
            error = Column(f"{one.name}_sed_{name}", one.emission.roughness * law * unit[index])
            yield Term(
                error.name, law, error.law, one.power, "roughness", subject=(one.name, error)
            )
    if not (rough := [one for one in expansions if one.emission.roughness and not one.galactic]):
        return
    shape = rough[0].shape
    levels = [
        one.emission.roughness * one.power[0] / shape[0] * np.outer(*[one.columns[0].law] * 2)
        for one in rough
    ]
    width = np.linalg.norm(levels, axis=0)
    for a, b in zip(*np.triu_indices(len(names)), strict=True):
        name, v = f"{names[a]}x{names[b]}", unit[b] / (1 + (a == b))
        yield Term(name, unit[a], v, shape, "roughness", (0.0, width[a, b]))


def mask_terms(one: Expansion) -> Iterator[Term]:
    """What unequal masks add to a spectrum, over that on the sky which all of them keep.

    The Galaxy's power grows about as the square of the sky fraction, or faster. And each channel's
    mask has its own cut of radio sources, of which a cross-spectrum has the tighter.
    """
    data, law = one.data, one.columns[0].law
    if not (data.spectra.unequal_masks or data.spectra.patches) or (
        one.galactic and not _leads(one)
    ):
        return
    fsky, unit = data.spectra.fsky, np.eye(law.size)
    level = one.anchor.share * min(one.anchor.bound)
    for a, b in zip(*np.triu_indices(law.size), strict=True):
        excess = (min(fsky[a], fsky[b]) / fsky.min()) ** 2 - 1
        width = 2.5 * excess if one.galactic else _FLUX_CUT * (a == b and one.name == "radio")
        if width > 0.01:
            name = f"{one.name}_mask_{data.names[a]}x{data.names[b]}"
            v = law[b] * unit[b] / (1 + (a == b))
            yield Term(name, law[a] * unit[a], v, level * one.shape, prior=(0.0, width))
