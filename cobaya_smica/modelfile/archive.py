"""The file of a saved fit."""

from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ..data.archive import read_archive
from ..data.errors import InputError, suggest
from ..data.files import PathLike

FORMAT_VERSION = 1


def open_fit(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return read_archive(path, "fit", FORMAT_VERSION)


def stored_values(path: PathLike, pattern: str) -> dict[str, Any]:
    """A saved fit's parameters and powers whose names match."""
    header, arrays = open_fit(path)
    stored = dict(zip(header["values"], arrays["values"].tolist(), strict=True))
    stored |= zip(header["powers"], arrays["powers"].T.tolist(), strict=True)
    found = {name: value for name, value in stored.items() if fnmatchcase(name, pattern)}
    if not found:
        raise InputError(f"{path}: it has no parameter {pattern}. {suggest(pattern, stored)}")
    return found
