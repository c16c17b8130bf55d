"""Opening FITS files and reading their headers, as leniently as healpy does."""

import gzip
import lzma
import warnings
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from astropy.io import fits

from .. import __version__
from .._util.errors import InputError, suggest
from .._util.files import PathLike, atomic, locate

FORMAT_VERSION = 1


@contextmanager
def open_fits(path: PathLike) -> Iterator[Any]:
    """The parts of a FITS file, however it is compressed."""
    file = locate(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of cards that break the standard harmlessly
            with fits.open(file) as hdus:
                yield hdus
    except (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, fits.VerifyError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(f"this is not a whole FITS file ({cause}). Copy it again.") from None


def header_values(header: fits.Header) -> dict[str, Any]:
    """A header's values. One that breaks the standard, as text without quotes does, is mended."""
    values: dict[str, Any] = {}
    for card in header.cards:
        try:
            value = card.value
        except fits.VerifyError:
            card.verify("silentfix+ignore")
            value = card.value
        values.setdefault(card.keyword, None if isinstance(value, fits.Undefined) else value)
    return values


def table_numbers(hdus: Any) -> Iterator[int]:
    return (n for n, hdu in enumerate(hdus) if isinstance(hdu, fits.BinTableHDU | fits.TableHDU))


def choose_table(hdus: Any, extension: str | None) -> int:
    """The number of the named table or, by default, of the first that has an ORDERING."""
    names = {}
    for number in table_numbers(hdus):
        cards = header_values(hdus[number].header)
        names[number] = str(cards.get("EXTNAME") or "").strip().upper()
        if names[number] == extension.upper() if extension else "ORDERING" in cards:
            return number
    if not names:
        raise InputError(
            "it has no table, and no image with sky coordinates; or it is cut short. Give a "
            "HEALPix or a CAR map."
        )
    if extension:
        raise InputError(
            f"it has no `extension` '{extension}'. {suggest(extension, names.values())}"
        )
    return min(names)


def choose_column(path: Path, name: str, columns: Collection[str]) -> str:
    if name.upper() not in columns:
        raise InputError(f"{path}: it has no `column` '{name}'. {suggest(name.upper(), columns)}")
    return name.upper()


def stated_convention(cards: Mapping[str, Any]) -> str:
    """The word for the sign of U, such as IAU or COSMO, or "" if no card gives it."""
    stated = (cards.get(key) for key in ("POLCCONV", "POLCONV", "POL_CONV"))
    return str(next(filter(None, stated), "")).strip().upper()


def own_cards(columns: Collection[str], cards: Mapping[str, tuple[Any, str]]) -> dict[str, Any]:
    """Those of every map that we write, and the further `cards` with their comments."""
    own: dict[str, Any] = {
        "CREATOR": f"cobaya_smica {__version__}",
        "SMICAFMT": (FORMAT_VERSION, "format version"),
    }
    own |= {"POLAR": True, "POLCCONV": "COSMO"} if "Q_STOKES" in columns else {}
    for key, (value, comment) in cards.items():
        # Headers are ASCII, and users' names need not be.
        text = value.encode("unicode_escape").decode() if isinstance(value, str) else value
        own[key] = (text, comment)
    return own


def beam_extension(transfer: np.ndarray) -> fits.BinTableHDU:
    return fits.BinTableHDU.from_columns([fits.Column("B_L", "D", array=transfer)], name="BEAMTF")


@contextmanager
def write_fits(path: PathLike) -> Iterator[Any]:
    """A stream to a new file, which is compressed if its name ends in .gz."""
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    with atomic(path) as scratch, opener(scratch, "wb") as stream:
        yield stream
