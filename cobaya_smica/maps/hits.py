"""Maps of depth: counts of hits or inverse variances, in any unit."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from .car_file import CarFile
from .grid import Grid
from .grid_array import planes_of
from .healpix_file import HITS
from .map_file import AnyFile, only_column, open_file
from .missing import plain_copy
from .pixels import in_chunks
from .regrid import regrid


@dataclass(frozen=True)
class Hits:
    """A file of hits or of inverse variances, for each pixel.

    Attributes
    ----------
    file
        A HEALPix table or a CAR image.
    column
        By default a table's HITS, N_OBS or IVAR. An image of several planes gives its I or II for
        temperature, and its Q or QQ for polarisation.
    extension
        By default, the first that holds a map.
    """

    file: PathLike
    column: str | None = None
    extension: str | None = None

    @cached_property
    def header(self) -> AnyFile:
        """The opened file, whose pixels have not been read."""
        return open_file(self.file, self.extension)

    def column_for(self, spin: int) -> str:
        """Choose the column that gives the depth of I, or of Q and U.

        Parameters
        ----------
        spin
            0 for I, and 2 for Q and U.

        Returns
        -------
        str
            The name of the column, or of the image's plane.
        """
        file = self.header
        if self.column:
            return file.column(self.column)
        planes = (("Q", "QQ") if spin else ("I", "II")) if isinstance(file, CarFile) else ()
        usual = (name for name in (*HITS, "IVAR", *planes) if name in file.columns)
        return next(usual, None) or only_column(file, "hits")


HitsLike = Hits | PathLike | np.ndarray | Any


def as_hits(given: HitsLike) -> HitsLike:
    return Hits(Path(given)) if isinstance(given, str | os.PathLike) else given


def hits_density(given: HitsLike, spin: int, grid: Grid, frame: str | None = None) -> np.ndarray:
    """Hits per steradian on a grid: the inverse of the noise's power, up to a factor.

    It is zero where the sky is unobserved. `frame` is that of a map that states none.
    """
    source: Grid
    if isinstance(given, Hits):
        label, source = str(given.header.path), given.header.grid
        values = given.header.read(given.column_for(spin))
    else:
        with blame(label := "`hits`"):
            planes, source = planes_of(given)
        values = plain_copy(planes[-1 if spin else 0]).ravel()
    if not values.min() >= 0:
        np.nan_to_num(values, copy=False)
    if values.min() < 0 or not values.any():
        raise InputError(
            f"{label}: it is negative or blank, so it is not a map of `hits`. Check the file and "
            "its `column`."
        )
    in_chunks(
        lambda part: np.divide(values[part], source.areas(part), out=values[part]), source.size
    )
    return regrid(values, source.in_frame(source.frame or frame), grid)
