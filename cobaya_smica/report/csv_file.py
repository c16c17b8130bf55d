"""Tables as CSV files."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from ..data.files import write_text


def csv_text(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_csv(path: Path, header: tuple[str, ...], rows: Iterable[tuple]) -> None:
    stream = io.StringIO()
    cells = ([csv_text(x) if isinstance(x, str) else f"{x:.7g}" for x in row] for row in rows)
    csv.writer(stream, lineterminator="\n").writerows([header, *cells])
    write_text(path, stream.getvalue())
