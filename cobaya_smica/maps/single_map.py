"""One map, whether it is a file or an array."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from .car_file import CarFile
from .grid import Grid
from .grid_array import OnGrid, planes_of
from .map_file import AnyFile, open_file
from .missing import plain_copy
from .stokes import find_stokes

MapLike = PathLike | np.ndarray | Sequence[np.ndarray] | OnGrid


class FileMap:
    """`columns` names a file's I, Q and U, or its Q and U, in place of the usual names."""

    def __init__(self, path: PathLike, columns: Sequence[str] = ()) -> None:
        self.file = open_file(path)
        self.label = str(self.file.path)
        self.grid: Grid = self.file.grid
        self._names = dict(zip("QU" if len(columns) == 2 else "IQU", columns, strict=False))
        self._places: dict[str, tuple[AnyFile, str]] = {}

    def _place(self, stokes: str) -> tuple[AnyFile, str]:
        if stokes not in self._places:
            self._places[stokes] = self._find(stokes, self._names.get(stokes))
        return self._places[stokes]

    def _find(self, stokes: str, name: str | None) -> tuple[AnyFile, str]:
        if not isinstance(file := self.file, CarFile):
            return find_stokes(file, stokes, name)
        if name is None and stokes not in file.columns:
            raise InputError(
                f"{file.path}: none of its planes ({', '.join(file.columns)}) is Stokes {stokes}. "
                "Give `columns`, or change `fields`."
            )
        return file, file.column(name or stokes)

    @property
    def iau(self) -> bool:
        """Whether U has the IAU's sign."""
        return self.file.iau or self._place("U")[0].iau

    def unit(self, stokes: str) -> str:
        table, column = self._place(stokes)
        return table.columns[column].unit

    def read(self, stokes: str) -> np.ndarray:
        """One Stokes parameter on its grid, with NaN for pixels marked as missing."""
        table, column = self._place(stokes)
        return table.read(column)


class ArrayMap:
    """I, ``[Q, U]`` or ``[I, Q, U]``: HEALPix arrays, masked arrays, Quantities, or images."""

    iau = False

    def __init__(self, values: Any, label: str) -> None:
        with blame(label):
            rows, self.grid = planes_of(values)
            if len(rows) > 3:
                raise InputError("give a map of I, of [Q, U] or of [I, Q, U].")
        self.label = label
        self._rows = dict(zip("QU" if len(rows) == 2 else "IQU", rows, strict=False))

    def _row(self, stokes: str) -> Any:
        if stokes not in self._rows:
            raise InputError(f"{self.label}: it has no Stokes {stokes}. Change `fields`.")
        return self._rows[stokes]

    def unit(self, stokes: str) -> str:
        row = self._row(stokes)
        # numpy's masked array of a Quantity shows its unit only through its data.
        unit = getattr(row, "unit", None) or getattr(np.ma.getdata(row), "unit", None)
        return str(unit or "") or "uK"

    def read(self, stokes: str) -> np.ndarray:
        """A copy of one Stokes parameter, with NaN for pixels marked as missing."""
        return plain_copy(self._row(stokes)).ravel()


Source = FileMap | ArrayMap


def open_map(given: MapLike, label: str, columns: Sequence[str] = ()) -> Source:
    """`label` names an array in messages."""
    if isinstance(given, str | os.PathLike):
        return FileMap(given, columns)
    return ArrayMap(given, label)
