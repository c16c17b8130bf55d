"""The record of which stages are up to date in an output folder."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import portalocker

from .. import __version__
from ..data.errors import InputError
from ..data.files import fingerprint, remove_scratch, write_text

FORMAT_VERSION = 1


class Ledger:
    """For each finished stage, the fingerprints of its inputs and of the files that it wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / "stages.json"
        try:
            self._stages = json.loads(self._file.read_text(encoding="utf-8"))["stages"]
        except (FileNotFoundError, ValueError, KeyError):  # then every stage runs
            self._stages = {}

    def entry(self, stage: str) -> dict[str, Any]:
        return self._stages.get(stage, {})

    def is_current(self, stage: str, inputs: str) -> bool:
        entry = self.entry(stage)
        return entry.get("inputs") == fingerprint(inputs, __version__) and all(
            (self.folder / name).is_file() and fingerprint(self.folder / name) == written
            for name, written in entry["files"].items()
        )

    def record(self, stage: str, inputs: str, files: Iterable[str], **notes: Any) -> None:
        written = {name: fingerprint(self.folder / name) for name in files}
        self._stages[stage] = {
            "inputs": fingerprint(inputs, __version__),
            "files": written,
            **notes,
        }
        self._save()

    def withdraw(self, stage: str) -> None:
        """Remove what a stage wrote and nobody has edited since, for it no longer holds."""
        for name, written in self._stages.pop(stage, {}).get("files", {}).items():
            if (file := self.folder / name).is_file() and fingerprint(file) == written:
                file.unlink()
        self._save()

    def _save(self) -> None:
        write_text(
            self._file, json.dumps({"format": FORMAT_VERSION, "stages": self._stages}, indent=1)
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out of an output folder. The lock ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = portalocker.Lock(folder / ".lock", "a", timeout=0, fail_when_locked=True)
    try:
        lock.acquire()
    except portalocker.AlreadyLocked:
        raise InputError(
            f"{folder}: another run is writing here. Wait, or use another -o."
        ) from None
    try:
        remove_scratch(folder)
        yield
    finally:
        lock.release()
