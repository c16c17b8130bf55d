"""Files of maps on either grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from .car import Car
from .car_file import CarFile, sky_images, write_image
from .fits_parts import choose_table, open_fits, table_numbers
from .frames import stated_frame
from .grid import Grid
from .healpix_file import MapFile, write_map

AnyFile = MapFile | CarFile


def open_file(path: PathLike, extension: str | None = None) -> AnyFile:
    """The named extension or, by default, the first HEALPix table, or else the first image."""
    with blame(path), open_fits(path) as hdus:
        if not extension and any("ORDERING" in hdus[n].header for n in table_numbers(hdus)):
            images = []
        else:
            images = [
                n for n in sky_images(hdus) if (extension or "").upper() in ("", hdus[n].name)
            ]
        if images:
            return CarFile.describe(path, hdus, images)
        return MapFile.describe(locate(path), hdus, choose_table(hdus, extension))


def only_column(file: AnyFile, key: str) -> str:
    """The column of a file that has one. `key` is the user's, under which it was given."""
    if len(file.columns) > 1:
        raise InputError(
            f"{file.path}: it has several columns ({', '.join(file.columns)}). Choose with "
            f"`{key}: {{file: ..., column: NAME}}`."
        )
    return next(iter(file.columns))


def common_frame(files: Sequence[AnyFile], stated: str | None) -> str | None:
    """The one frame of those files that state theirs."""
    frame, witness = stated_frame(stated), "`frame` or the maps"
    for file in files:
        if frame and file.frame and file.frame != frame:
            raise InputError(
                f"{file.path}: its frame is {file.frame}, but that of {witness} is {frame}. "
                "Give `maps` and a `mask` of one frame. A mask that has its own `frame` key is "
                "rotated."
            )
        if file.frame and not frame:
            frame, witness = file.frame, str(file.path)
    return frame


def write_file(
    path: PathLike,
    grid: Grid,
    columns: Mapping[str, np.ndarray],
    *,
    units: Sequence[str],
    cards: Mapping[str, tuple[Any, str]] = {},
    transfer: np.ndarray | None = None,
) -> None:
    """Write maps by their names, such as I_STOKES, and the `transfer` function that is in them."""
    if isinstance(grid, Car):
        write_image(path, grid, columns, units, cards, transfer)
    else:
        write_map(path, columns, units=units, frame=grid.frame, cards=cards, transfer=transfer)
