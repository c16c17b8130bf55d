"""The named skies."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from . import planck_sky, wmap_sky
from .emissions import Emission, as_rows

_SET1 = partial(planck_sky.foregrounds, decorrelated=False, shapes="curved")
_SET2 = partial(planck_sky.foregrounds, shapes="own")
# Its laws are not those at which the default model holds its own.
_POLARISED = partial(_SET1, radio_galaxy=True, dust_law=(1.53, 20.0))

SKIES: dict[str, Callable[[Sequence[float], int, float], dict[str, Emission]]] = {
    "none": lambda frequencies, lmax, fsky: {},
    "planck": planck_sky.foregrounds,
    "planck_coherent": partial(planck_sky.foregrounds, decorrelated=False),
    "set1": _SET1,
    "set2": _SET2,
    "set3": partial(_SET2, varying=True),
    "hard": partial(_SET2, varying=True, scatter=0.3, sz=True),
    "wmap": wmap_sky.foregrounds,
    "polarised": _POLARISED,
    "polarised_varying": partial(_POLARISED, varying=True),
}
"""Each gives its foregrounds, for some frequencies, an lmax and a sky fraction."""


def mean_dl(emissions: Iterable[Emission], fields: Sequence[str] = "T") -> np.ndarray:
    """``[l, row, row]``: the summed spectra of some emissions."""
    return np.sum([as_rows(part.mean(), fields) for part in emissions], axis=0)
