"""HEALPix maps in FITS tables, as missions publish them."""

import gzip
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from astropy.io import fits

from .. import __version__
from ..data.errors import InputError, blame, suggest
from ..data.files import PathLike, atomic, locate
from .pixels import CHUNK, check_nside, in_chunks, nside_of, ring_index

FORMAT_VERSION = 1
UNSEEN = -1.6375e30
# A change of unit moves UNSEEN, but never down to a value that a sky has.
_HUGE = 1e15
_RECORD = 2880  # bytes, to which FITS pads each part
_FRAMES = {"G": "galactic", "C": "equatorial", "Q": "equatorial", "E": "ecliptic"}
_STOKES = {
    "I": ("I_STOKES", "TEMPERATURE", "I", "T", "INTENSITY", "SIGNAL"),
    "Q": ("Q_STOKES", "Q_POLARISATION", "Q_POLARIZATION", "Q-POLARISATION", "Q"),
    "U": ("U_STOKES", "U_POLARISATION", "U_POLARIZATION", "U-POLARISATION", "U"),
}


@contextmanager
def open_fits(path: PathLike) -> Iterator[Any]:
    file = locate(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of cards that break the standard harmlessly
            warnings.filterwarnings("error", message="(?s).*(truncated|validating header)")
            with fits.open(file) as hdus:
                yield hdus
    except (OSError, EOFError, zlib.error, Warning) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"this is not a whole FITS file ({cause}). Copy it again.") from None


def missing_as_nan(values: np.ndarray) -> np.ndarray:
    if not -_HUGE < values.min() <= values.max() < _HUGE:
        values[np.abs(values) >= _HUGE] = np.nan
    return values


def frame_name(text: object) -> str | None:
    """The frame that a header's word stands for, if it states one."""
    word = str(text or "").strip().upper()
    if word.startswith(("EQ", "ICRS", "FK5", "J2000")):
        return "equatorial"
    return _FRAMES.get(word[:1])


@dataclass(frozen=True)
class MapFile:
    """The layout of a HEALPix table. Its pixels are read on demand, a few at a time.

    Attributes
    ----------
    columns
        Each column's unit, scale and zero, by its name in upper case.
    partial
        Whether the first column lists the pixels that the file has.
    iau
        Whether U has the IAU's sign, which is the opposite of HEALPix's.
    """

    path: Path
    nside: int
    nested: bool
    partial: bool
    frame: str | None
    iau: bool
    columns: Mapping[str, tuple[str, float, float]]
    row: np.dtype
    rows: int
    offset: int

    @classmethod
    def open(cls, path: PathLike, extension: str | None = None) -> "MapFile":
        with blame(path), open_fits(path) as hdus:
            table = _table(hdus, extension)
            cards = {**hdus[0].header, **table.header}

            def word(key: str) -> str:
                return str(cards.get(key) or "").strip().upper()

            if word("ORDERING") not in ("RING", "NEST", "NESTED"):
                raise InputError(
                    f"its header has no valid ORDERING ('{word('ORDERING')}'), so the pixels' "
                    "places are unknown. Set that card to RING or NESTED."
                )
            partial = word("INDXSCHM") == "EXPLICIT" or (
                word("OBJECT") == "PARTIAL" and word("INDXSCHM") != "IMPLICIT"
            )
            row, rows = table.columns.dtype.newbyteorder(">"), table.header["NAXIS2"]
            if partial and not word("NSIDE").isdigit():
                raise InputError("it lists its pixels, but has no NSIDE. Add that card.")
            count = rows * int(np.prod(row[0].shape))
            nside = check_nside(int(word("NSIDE"))) if partial else nside_of(count)
            if word("NSIDE").isdigit() and int(word("NSIDE")) != nside:
                raise InputError(
                    f"its NSIDE is {word('NSIDE')}, but it has the pixels of nside {nside}. "
                    "Mend that card, or copy the file again."
                )
            columns = {
                c.name.strip().upper(): (
                    c.unit or cards.get("BUNIT", ""),
                    c.bscale or 1,
                    c.bzero or 0,
                )
                for c in list(table.columns)[partial:]
            }
            return cls(
                locate(path),
                nside,
                word("ORDERING") != "RING",
                partial,
                frame_name(word("COORDSYS") or word("SKYCOORD")),
                (word("POLCCONV") or word("POLCONV") or word("POL_CONV")) == "IAU",
                columns,
                row,
                rows,
                table.fileinfo()["datLoc"],
            )

    def column(self, name: str) -> str:
        if name.upper() not in self.columns:
            raise InputError(
                f"{self.path}: it has no `column` '{name}'. {suggest(name.upper(), self.columns)}"
            )
        return name.upper()

    def stokes(self, parameter: str) -> str:
        """The column of I, Q or U, by its usual names or else by HEALPix's order."""
        names = list(self.columns)
        for name in _STOKES[parameter]:
            if name in names:
                return name
        known = any(name in usual for name in names for usual in _STOKES.values())
        if not known and (parameter == "I" or len(names) == 3):
            return names["IQU".index(parameter)]
        raise InputError(
            f"{self.path}: none of its columns ({', '.join(names)}) is named as Stokes "
            f"{parameter}. Give `columns`, or change `fields`."
        )

    def read(self, column: str) -> np.ndarray:
        """One column as a map in RING order, with NaN for missing pixels."""
        names = self.row.names or ()
        name = names[list(self.columns).index(column) + self.partial]
        (_, scale, zero), size = self.columns[column], 12 * self.nside**2
        if self.row[name].base.kind not in "fiub":
            raise InputError(f"{self.path}: its {column} does not hold numbers. Choose another.")
        values = np.empty(size, np.float32)
        if self.partial:
            values[:] = np.nan
        index = ring_index(self.nside) if self.nested else None

        def place(first: int, block: np.ndarray) -> None:
            raw = block[name]
            if raw.dtype == "i1":  # FITS writes its booleans as the letters T and F
                raw = raw == ord("T")
            with np.errstate(over="ignore", invalid="ignore"):
                part = raw if (scale, zero) == (1, 0) else raw * np.float64(scale) + zero
                part = missing_as_nan(part.astype(np.float32).ravel())
            start = first * part.size // len(block)
            pixels: Any = slice(start, start + part.size)
            if self.partial:
                pixels = block[names[0]].ravel()
                if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() >= size:
                    raise InputError("its first column is not pixels of its NSIDE. Mend it.")
            values[pixels if index is None else index[pixels].astype(int)] = part

        with blame(self.path):
            self._each_block(place)
        return values

    def _each_block(self, work: Callable[[int, np.ndarray], None]) -> None:
        """Pass on a few rows at a time: a Planck file is 2 GB, of which one column is a tenth."""
        step = max(1, 8 * CHUNK // self.row.itemsize)
        firsts, turn = iter(range(0, self.rows, step)), Lock()

        def next_block(_: slice) -> None:
            with turn:
                block = np.empty(min(step, self.rows - (first := next(firsts))), self.row)
                if stream.readinto(block.view(np.uint8)) < block.nbytes:
                    raise EOFError
            work(first, block)

        try:
            with _opener(self.path)(self.path, "rb") as stream:
                stream.seek(self.offset)
                in_chunks(next_block, self.rows, step)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError("the file is cut short or damaged. Copy it again.") from None


def _table(hdus: Any, extension: str | None) -> Any:
    for hdu in hdus:
        if (
            isinstance(hdu, fits.BinTableHDU)
            and hdu.name.upper() == (extension or hdu.name).upper()
        ):
            return hdu
    if names := [hdu.name for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]:
        raise InputError(f"it has no `extension` '{extension}'. {suggest(str(extension), names)}")
    raise InputError(
        "it has no binary table: it is a FITS image, or is cut short. Give a HEALPix map."
    )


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
        "CREATOR": f"cobaya_smica {__version__}",
        "SMICAFMT": (FORMAT_VERSION, "format version"),
    }
    standard |= {"COORDSYS": {"equatorial": "C"}.get(frame, frame[0].upper())} if frame else {}
    standard |= {"POLAR": True, "POLCCONV": "COSMO"} if "Q_STOKES" in columns else {}
    for key, (value, comment) in cards.items():
        # Headers are ASCII, and users' names need not be.
        text = value.encode("unicode_escape").decode() if isinstance(value, str) else value
        standard[key] = (text, comment)
    header.update(standard)
    with atomic(path) as scratch, _opener(scratch)(scratch, "wb") as stream:
        stream.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        for first in range(0, size, 8 * CHUNK):  # astropy would hold three more copies
            parts = [v[first : first + 8 * CHUNK].reshape(-1, width) for v in columns.values()]
            block = np.stack(parts, axis=1)
            stream.write(np.where(np.isnan(block), np.float32(UNSEEN), block).astype(">f4").data)
        stream.write(bytes(-4 * size * len(columns) % _RECORD))
        if transfer is not None:
            beam = fits.BinTableHDU.from_columns(
                [fits.Column("B_L", "D", array=transfer)], name="BEAMTF"
            )
            stream.write(beam.header.tostring().encode() + transfer.astype(">f8").tobytes())
            stream.write(bytes(-8 * transfer.size % _RECORD))


def _opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open
