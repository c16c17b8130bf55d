"""What our cobaya classes share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cobaya.log import LoggedError

from ..data.errors import InputError, SmicaError


@contextmanager
def logged(component: Any) -> Iterator[None]:
    """Turn our errors into cobaya's, which `cobaya-run` shows without a traceback."""
    try:
        yield
    except SmicaError as error:
        raise LoggedError(component.log, "%s", str(error)) from None


def check_unchanged(recorded: str | None, current: str, what: str) -> None:
    """Cobaya's own check before resuming compares options, and never reads files."""
    if recorded not in (None, current):
        raise InputError(
            f"{what} changed after this chain was started. Restore the old file(s), or start a new "
            "chain from your own yaml, without the `fingerprint` that cobaya recorded."
        )


def supplier(provider: Any, product: str) -> Callable[[], Any]:
    """A product of another theory, whether that has a method for it or keeps it in its state."""
    theory = provider.requirement_providers[product]
    return getattr(theory, f"get_{product}", None) or (lambda: theory.get_result(product))
