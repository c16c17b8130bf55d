"""How long stages report progress, without knowing about terminals."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, task: str, done: float, total: float | None) -> None:
        """Note that `done` of `total` units of `task` are finished (total None: unknown)."""


def silent(task: str, done: float, total: float | None) -> None:
    """The `Progress` that shows nothing."""
