"""HEALPix maps in FITS tables, as missions publish them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from .fits_parts import (
    beam_extension,
    choose_column,
    choose_table,
    header_values,
    open_fits,
    own_cards,
    stated_convention,
    table_numbers,
    write_fits,
)
from .frames import frame_name
from .healpix import Healpix
from .missing import missing_as_nan
from .pixels import CHUNK, can_nest, check_nside, in_chunks, nside_of, ring_index

UNSEEN = -1.6375e30
HITS = ("N_OBS", "NOBS", "HITS", "HIT", "NHITS", "N_HITS", "NHIT", "N_HIT")
_RECORD = 2880  # bytes, to which FITS pads each part


class Column(NamedTuple):
    """A column's name in the file and its unit, and how its numbers are stored."""

    field: str
    unit: str
    scale: float
    zero: float
    null: int | None


@dataclass(frozen=True)
class MapFile:
    """The layout of a HEALPix table. Its pixels are read on demand, a few at a time.

    Attributes
    ----------
    number, name
        Those of the extension.
    columns
        By their names in upper case.
    index
        The column that lists the pixels of a partial map.
    blank
        The value that the header gives to missing pixels.
    iau
        Whether U has the IAU's sign, which is the opposite of HEALPix's.
    row
        The layout of the bytes from `offset` on; None for text or bits, which astropy decodes.
    """

    path: Path
    number: int
    name: str
    nside: int
    nested: bool
    frame: str | None
    polarised: bool
    iau: bool
    columns: Mapping[str, Column]
    index: Column | None
    blank: float
    row: np.dtype | None
    rows: int
    offset: int

    @classmethod
    def open(cls, path: PathLike, extension: str | None = None) -> "MapFile":
        """The named table or, by default, the first that has an ORDERING."""
        with blame(path), open_fits(path) as hdus:
            return cls.describe(locate(path), hdus, choose_table(hdus, extension))

    def tables(self) -> list["MapFile"]:
        """This table, and those after it that hold pixels of the same nside."""
        with blame(self.path), open_fits(self.path) as hdus:
            later = [
                n for n in table_numbers(hdus) if n > self.number and "ORDERING" in hdus[n].header
            ]
            tables = [self.describe(self.path, hdus, number) for number in later]
        return [self, *(table for table in tables if table.nside == self.nside)]

    @classmethod
    def describe(cls, path: Path, hdus: Any, number: int) -> "MapFile":
        table = hdus[number]
        cards = header_values(hdus[0].header) | header_values(table.header)

        def word(key: str) -> str:
            return str(cards.get(key) or "").strip().upper()

        if word("ORDERING") not in ("RING", "NEST", "NESTED"):
            raise InputError(
                f"its header has no valid ORDERING ('{word('ORDERING')}'), so the pixels' "
                "places are unknown. Set that card to RING or NESTED."
            )
        plain = isinstance(table, fits.BinTableHDU) and all(
            column.format.format in "BIJKEDA" for column in table.columns
        )
        columns: dict[str, Column] = {}
        for c in table.columns:
            # astropy reads the bytes of a µ, which FITS does not allow, as question marks.
            unit = re.sub(r"\?+(?=K)", "u", str(c.unit or cards.get("BUNIT") or ""))
            null = c.null if isinstance(c.null, int) else None
            key = c.name.strip().upper()
            key += f"_{len(columns) + 1}" if key in columns else ""
            columns[key] = Column(c.name, unit, c.bscale or 1, c.bzero or 0, null)
        first = next(iter(columns))
        partial = word("INDXSCHM") == "EXPLICIT" or (
            word("INDXSCHM") != "IMPLICIT" and (word("OBJECT") == "PARTIAL" or first == "PIXEL")
        )
        rows, nested = table.header["NAXIS2"], word("ORDERING") != "RING"
        width = table.columns[0].format.repeat if isinstance(table, fits.BinTableHDU) else 1
        nside = _nside(_number(word("NSIDE")), None if partial else rows * width)
        if nested and not can_nest(nside):
            raise InputError(f"it is NESTED, which nside {nside} cannot be. Mend its ORDERING.")
        index = columns.pop(first) if partial else None
        return cls(
            path,
            number,
            word("EXTNAME"),
            nside,
            nested,
            frame_name(word("COORDSYS") or word("SKYCOORD")),
            word("POLAR") in ("TRUE", "T", "1"),
            stated_convention(cards) == "IAU",
            columns,
            index,
            _number(word("BAD_DATA") or word("BLANK")),
            table.columns.dtype.newbyteorder(">") if plain else None,
            rows,
            table.fileinfo()["datLoc"],
        )

    @property
    def grid(self) -> Healpix:
        return Healpix(self.nside, self.frame)

    def column(self, name: str) -> str:
        return choose_column(self.path, name, self.columns)

    def read(self, column: str) -> np.ndarray:
        """One column as a map in RING order, with NaN for missing pixels.

        Those are the pixels that are not listed, that have no hits, or that hold UNSEEN, NaN,
        an infinity, BAD_DATA or TNULL.
        """
        size = 12 * self.nside**2
        values = np.empty(size, np.float32)
        if self.index:
            values[:] = np.nan
        ring = ring_index(self.nside) if self.nested else None
        hits = next((name for name in HITS if name in self.columns and name != column), None)
        unobserved, observed = [], []

        def place(first: int, block: np.ndarray) -> None:
            part = self._decode(block, column)
            start = first * part.size // len(block)
            pixels: Any = slice(start, start + part.size)
            if self.index:
                pixels = _scaled(block[self.index.field].ravel(), self.index)
                if pixels.min() < 0 or pixels.max() >= size or np.any(pixels % 1):
                    raise InputError("its first column is not pixels of its NSIDE. Mend it.")
                pixels = pixels.astype(int)
            pixels = pixels if ring is None else ring[pixels].astype(int)
            values[pixels] = part
            if hits:
                seen = self._decode(block, hits) > 0
                observed.append(seen.any())
                if not seen.all():
                    unobserved.append((np.r_[pixels][~seen]).astype(np.int32))

        with blame(self.path):
            self._each_block(place)
        if unobserved and any(observed):  # a column of nothing but zeros was never filled in
            values[np.concatenate(unobserved)] = np.nan
        return values

    def _decode(self, block: np.ndarray, name: str) -> np.ndarray:
        column = self.columns[name]
        raw = np.asarray(block[column.field])
        if raw.dtype.kind not in "fiub":
            raise InputError(f"its {name} does not hold numbers. Choose another.")
        with np.errstate(over="ignore", invalid="ignore"):
            part = (raw if self.row is None else _scaled(raw, column)).astype(np.float32)
            if abs(self.blank) < abs(UNSEEN) / 2:
                part[part == np.float32(self.blank)] = np.nan
        if raw.dtype.kind in "iu" and column.null is not None:
            part[raw == column.null] = np.nan
        if raw.dtype.kind == "i" and not column.zero:  # what UNSEEN becomes as an integer
            part[raw == np.iinfo(raw.dtype).min] = np.nan
        return missing_as_nan(part.ravel())

    def _each_block(self, work: Callable[[int, np.ndarray], None]) -> None:
        """Pass on a few rows at a time: a Planck file is 2 GB, of which one column is a tenth."""
        with open_fits(self.path) as hdus:
            if (row := self.row) is None:
                try:
                    return work(0, hdus[self.number].data)
                except (TypeError, ValueError) as error:
                    raise InputError(f"it is cut short or damaged ({error}).") from None
            step = max(1, 8 * CHUNK // row.itemsize)
            firsts, turn = iter(range(0, self.rows, step)), Lock()

            def next_block(_: slice) -> None:
                with turn:
                    size = row.itemsize * min(step, self.rows - (first := next(firsts)))
                    if len(data := stream.read(size)) < size:
                        raise InputError("the file is cut short. Copy it again.")
                work(first, np.frombuffer(data, row))

            stream = hdus[0].fileinfo()["file"]
            stream.seek(self.offset)
            in_chunks(next_block, self.rows, step)


def _scaled(raw: np.ndarray, column: Column) -> np.ndarray:
    if (column.scale, column.zero) == (1, 0):
        return raw
    return raw * np.float64(column.scale) + column.zero


def _number(word: str) -> float:
    try:
        return float(word.replace("D", "E"))
    except ValueError:
        return np.nan


def _nside(stated: float, pixels: int | None) -> int:
    """From the NSIDE card (NaN if there is none), and the count of a whole map's pixels."""
    if pixels is None:
        if np.isnan(stated):
            raise InputError("it lists its pixels, but has no NSIDE. Add that card.")
        return check_nside(int(stated))
    if (nside := nside_of(pixels)) != stated and not np.isnan(stated):
        raise InputError(
            f"its NSIDE is {stated:g}, but it has the pixels of nside {nside}. "
            "Mend that card, or copy the file again."
        )
    return nside


def write_map(
    path: PathLike,
    columns: Mapping[str, np.ndarray],
    *,
    units: Sequence[str],
    frame: str | None,
    cards: Mapping[str, tuple[Any, str]] = {},
    transfer: np.ndarray | None = None,
) -> None:
    """Write RING maps, whose NaN become UNSEEN, and the `transfer` function that is in them."""
    size = next(iter(columns.values())).size
    width = 1024 if size % 1024 == 0 else 1
    layout = [
        fits.Column(name, f"{width}E", unit) for name, unit in zip(columns, units, strict=True)
    ]
    header = fits.BinTableHDU.from_columns(layout, name="MAP").header
    header["NAXIS2"] = size // width
    standard: dict[str, Any] = {
        "PIXTYPE": "HEALPIX",
        "ORDERING": "RING",
        "NSIDE": nside_of(size),
        "FIRSTPIX": 0,
        "LASTPIX": size - 1,
        "INDXSCHM": "IMPLICIT",
        "OBJECT": "FULLSKY",
        "BAD_DATA": UNSEEN,
    }
    standard |= {"COORDSYS": {"equatorial": "C"}.get(frame, frame[0].upper())} if frame else {}
    header.update(standard | own_cards(columns, cards))
    with write_fits(path) as stream:
        stream.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        for first in range(0, size, 8 * CHUNK):  # astropy would hold three more copies
            parts = [v[first : first + 8 * CHUNK].reshape(-1, width) for v in columns.values()]
            block = np.stack(parts, axis=1)
            stream.write(np.where(np.isnan(block), np.float32(UNSEEN), block).astype(">f4").data)
        stream.write(bytes(-4 * size * len(columns) % _RECORD))
        if transfer is not None:
            beam = beam_extension(transfer)
            stream.write(beam.header.tostring().encode() + transfer.astype(">f8").tobytes())
            stream.write(bytes(-8 * transfer.size % _RECORD))
