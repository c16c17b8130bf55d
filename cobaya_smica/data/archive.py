"""NumPy archives with a JSON header and a format version."""

import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import InputError, blame
from .files import PathLike, atomic, check_version, locate


def write_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"kind": kind, "format": version, **header}, default=_plain)
    with atomic(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, header=text, **arrays)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def read_archive(path: PathLike, kind: str, newest: int) -> tuple[dict, dict[str, np.ndarray]]:
    with blame(path), locate(path).open("rb") as stream:
        try:
            arrays = dict(np.load(stream))
            header = json.loads(str(arrays.pop("header")))
            found, version = header.pop("kind"), header.pop("format")
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"this is not a whole {kind} file. Copy it or make it again."
            ) from None
        if found != kind:
            raise InputError(f"it holds the kind '{found}', not '{kind}'. Check the path.")
        check_version(version, newest)
    return header, arrays
