"""Text tables of numbers, as people save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .bins import MAX_ELL
from .errors import InputError, blame, suggest
from .files import PathLike, read_text

ELL_NAMES = ("ell", "l", "ℓ", "multipole", "ells", "leff", "elleff")
# These are damaged cells, not comments.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)")


def name_key(name: str) -> str:
    """A column's name without its case, punctuation or bracketed unit."""
    return re.sub(r"[\W_]", "", re.sub(r"\s*[\[(].*", "", name)).lower()


@dataclass(frozen=True, eq=False)
class Table:
    """The text of each row, by line number, and of the lines `above` the first.

    `names` is empty if the file has no header.
    """

    names: tuple[str, ...]
    rows: dict[int, str]
    delimiter: str | None
    above: Sequence[str]

    def column(self, index: int) -> np.ndarray:
        """Only the columns that are asked for need be numbers."""
        try:
            return np.loadtxt(self.rows.values(), delimiter=self.delimiter, usecols=index, ndmin=1)
        except ValueError:
            cells = {n: row.split(self.delimiter)[index].strip() for n, row in self.rows.items()}
            number = next((n for n, cell in cells.items() if not _is_number(cell)), min(cells))
            raise InputError(
                f"line {number} has '{cells[number]}' in place of a number. Mend it."
            ) from None

    def find(self, aliases: Sequence[str]) -> int | None:
        """The index of the column that has the first matching name."""
        keys = [name_key(name) for name in self.names]
        for alias in map(name_key, aliases):
            if keys.count(alias) > 1:
                raise InputError(f"two columns are named '{alias}'. Keep one.")
            if alias in keys:
                return keys.index(alias)
        return None

    def unit(self, index: int) -> str:
        """The word in brackets after a column's name, or else that over its first value."""
        stem = re.escape(re.sub(r"[\s_]*[\[(].*", "", self.names[index]))
        if match := re.search(rf"\b{stem}[ _]*[\[(]\s*(?:in )?(\w+)", "\n".join(self.above)):
            return match[1]
        last = next(line for line in reversed(self.above) if re.search(r"\w", line))
        cells = last.lstrip("# ").split(self.delimiter)
        return cells[index].strip("[]() ") if len(cells) == len(self.names) else ""

    def pair(
        self, first: Sequence[str], second: Sequence[str], *, named: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """An abscissa and a column of values, found by their usual names or else by position.

        The values come from the column `named`, if that is given.
        """
        width = len(next(iter(self.rows.values())).split(self.delimiter))
        if width < 2:
            raise InputError(f"it has one column. Give {first[0]} and the values, side by side.")
        x, y = self.find(first), self.find([named] if named else second)
        if named and y is None and (self.names or width > 2):
            hint = suggest(named, self.names) if self.names else "Add a header that names them."
            raise InputError(f"it has no column named '{named}'. {hint}")
        if x is None:
            x = 1 if y == 0 and width == 2 else 0
        if y is None and (x == 0 or width == 2):
            y = 1 - x
        if y is None or x == y:
            raise InputError(f"its columns are unclear. Name them '{first[0]}' and '{second[0]}'.")
        return self.column(x), self.column(y)


def read_table(path: PathLike, *, expect: Sequence[str] = ()) -> Table:
    """Read columns parted by spaces, tabs, commas or semicolons, under any header.

    A table that is not by multipole has one of the names in `expect`, and its rows may be mostly
    text, such as a source's name.
    """
    with blame(path):
        text = _SPREADSHEET_ERROR.sub(r"\1", read_text(path).replace("\N{MINUS SIGN}", "-"))
        lines = re.sub(r'"[^"\n]*"', _unquoted, text).replace('"', "").splitlines()
        rows = {n: line.partition("#")[0].strip() for n, line in enumerate(lines, 1)}
        rows = {n: row for n, row in rows.items() if row.strip(",; \t")}
        start = next((n for n, row in rows.items() if _is_data(row, bool(expect))), None)
        if start is None:
            raise InputError("it has no rows of numbers. Check the path and the file's contents.")
        first = [row for n, row in rows.items() if n >= start][:3]
        marks = [d for d in (";", "\t", ",") if d in rows[start]]
        mark = max(marks, key=lambda d: all(d in row for row in first), default=None)
        if mark == "\t" and re.search(r"\t\s|\d +[-\d]", rows[start]) and "," not in rows[start]:
            mark = None  # tabs that only pad the columns
        rows = {n: row.rstrip(mark) for n, row in rows.items() if n >= start}
        if mark in (";", "\t") and not any("." in row for row in rows.values()):
            rows = {n: row.replace(",", ".") for n, row in rows.items()}  # decimal commas
        width = len(rows[start].split(mark))
        for number, row in rows.items():
            if (count := len(row.split(mark))) != width:
                raise InputError(
                    f"line {number} has {count} values where line {start} has {width}. "
                    "The file may be cut short: mend that line."
                )
        above = lines[: start - 1]
        return Table(_header(above, mark, width, expect or ELL_NAMES), rows, mark, above)


def _unquoted(cell: re.Match[str]) -> str:
    """Quoted words are one cell, whatever marks they hold."""
    return re.sub(r"[\s,;#]", "_", cell[0]) if re.search(r"[^\W\deE_]", cell[0]) else cell[0]


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return text.isascii()


def _is_data(row: str, labels: bool) -> bool:
    """Whether a row is data, even with a damaged cell, and not a title or a header."""
    cells = re.split(r"[\s,;]+", row.strip(",;"))
    numbers = [cell for cell in cells if _is_number(cell)]
    if labels and len(numbers) >= 2:
        return True
    if _is_number(cells[0]):
        return 2 * len(numbers) >= len(cells)
    return 2 * len(numbers) >= len(cells) and not all(map(str.isdigit, numbers))


def _header(
    lines: list[str], delimiter: str | None, width: int, expect: Sequence[str]
) -> tuple[str, ...]:
    """The names in the last line above the data that has one for each column."""
    candidates = []
    for line in reversed(lines):
        text = line.strip().lstrip("#").strip().rstrip(",;")
        for names in (text.split(delimiter), re.sub(r"\s*[\[(].*?[\])]|,", " ", text).split()):
            if len(names) == width and not any(map(_is_number, names)):
                candidates.append(tuple(name.strip() for name in names))
    # A comment or a row of units can have as many words as there are columns.
    keys = set(map(name_key, expect))
    likely = [names for names in candidates if keys & set(map(name_key, names))]
    likely.sort(key=lambda names: name_key(names[0]) not in keys)
    return next(iter(likely + candidates), ())


def by_multipole(
    ell: np.ndarray, values: np.ndarray, lmin: int, lmax: int, reach: int = 0
) -> np.ndarray:
    """`values` indexed by l, from 0 to below `lmax` or `reach`. The range must be whole."""
    if not np.isfinite(ell).all() or np.any(np.abs(ell - np.rint(ell)) > 1e-6) or ell.min() < 0:
        raise InputError("its multipoles are not whole numbers. Give one row for each l.")
    index = np.rint(np.minimum(ell, MAX_ELL)).astype(int)
    if index.max() < lmax - 1:
        raise InputError(
            f"it ends at l = {index.max()}, but is needed up to l = {lmax - 1}. "
            "Give a longer file, or lower `lmax`."
        )
    used = index < (size := max(lmax, reach))
    counts = np.bincount(index[used], minlength=size)
    result = np.full(size, np.nan)
    result[index[used]] = values[used]
    faults = {
        "appears twice": counts > 1,
        "has no row": counts == 0,
        "is not a finite number": ~np.isfinite(result),
    }
    for fault, where in faults.items():
        if where[lmin:lmax].any():
            raise InputError(
                f"l = {lmin + where[lmin:lmax].argmax()} {fault}. Give one finite value for "
                "each l, or leave it out with `lmin` and `lmax`."
            )
    return result
