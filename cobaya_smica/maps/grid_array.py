"""Maps that users hold in memory, and the grids that they are on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.errors import InputError
from .car_file import car_of
from .grid import Grid
from .healpix import Healpix
from .pixels import nside_of


@dataclass(frozen=True, eq=False)
class OnGrid:
    """``values[..., pixel]``, with their grid."""

    values: np.ndarray
    grid: Grid


def planes_of(given: Any) -> tuple[list[Any], Grid]:
    """Each map of an array or a list, and their grid.

    An image that has a `wcs`, as pixell's do, is a CAR map. Any other array is a HEALPix one.
    """
    if isinstance(given, OnGrid):
        return list(given.values.reshape(-1, given.grid.size)), given.grid
    first = given[0] if isinstance(given, list | tuple) and given else given
    if (wcs := getattr(first, "wcs", None)) is not None:
        grid: Grid = car_of(wcs, first.shape)
        planes = [given] if np.ndim(given) == 2 else list(given)
        if {np.shape(plane) for plane in planes} != {grid.shape}:
            raise InputError("give a CAR map of I, of [Q, U] or of [I, Q, U].")
        return planes, grid
    planes = list(given) if len(given) and np.ndim(given[0]) else [given]
    if {np.shape(plane) for plane in planes} != {(len(planes[0]),)} or len(planes) > 3:
        raise InputError(
            "give a HEALPix array of I, of [Q, U] or of [I, Q, U]; or an image that has a `wcs`."
        )
    return planes, Healpix(nside_of(len(planes[0])))
