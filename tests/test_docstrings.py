"""Every public function, class and method says what it takes and returns, in NumPy's style."""

import inspect
import re
from functools import cached_property

import pytest

import cobaya_smica as smica


def members(cls):
    """Its own public methods and properties, and those from bases that are not public."""
    for base in cls.__mro__:
        ours = base.__module__.startswith("cobaya_smica")
        if base is cls or (ours and base.__name__ not in smica.__all__):
            for name, member in vars(base).items():
                inherited = any(hasattr(parent, name) for parent in base.__mro__[1:])
                kinds = (classmethod, staticmethod, property, cached_property)
                is_method = inspect.isfunction(member) or isinstance(member, kinds)
                # An override keeps the contract, and so the description, of its base's method.
                if is_method and not name.startswith("_") and not inherited:
                    yield f"{base.__name__}.{name}", getattr(base, name)


def described(text, *titles):
    """The names that head the entries of some sections."""
    sections = re.split(r"^(\w+)\n-{3,}\n", text, flags=re.MULTILINE)
    bodies = (
        body for title, body in zip(sections[1::2], sections[2::2], strict=True) if title in titles
    )
    heads = (
        line.partition(":")[0] for body in bodies for line in body.splitlines() if line[:1].strip()
    )
    return {name for head in heads for name in re.findall(r"\w+", head)}


def arguments(item):
    """Cobaya's classes take their options from a yaml file, and errors take only a message."""
    if not callable(item):
        return []
    if inspect.isclass(item) and (issubclass(item, Exception) or hasattr(item, "get_defaults")):
        return []
    return [name for name in inspect.signature(item).parameters if name != "self"]


def faults(item):
    if not (text := inspect.cleandoc(item.__doc__ or "")):
        yield "it has no docstring"
    bases = item.__mro__[1:] if inspect.isclass(item) else ()
    texts = [text, *(inspect.cleandoc(base.__doc__ or "") for base in bases)]
    known = set().union(*(described(one, "Parameters", "Attributes") for one in texts))
    if missing := [name for name in arguments(item) if name not in known]:
        yield f"it does not describe {', '.join(missing)}"
    if stale := described(text, "Parameters") - set(arguments(item)):
        yield f"it does not take {', '.join(stale)}"
    # With no arguments, the first line says what comes back.
    if inspect.isroutine(item) and arguments(item):
        returns = inspect.signature(item).return_annotation is not None
        if returns and not described(text, "Returns", "Yields"):
            yield "it does not say what it returns"


@pytest.mark.parametrize("name", smica.__all__)
def test_public_names_are_documented(name):
    item = getattr(smica, name)
    items = [(name, item), *(members(item) if inspect.isclass(item) else ())]
    assert not [f"{label}: {fault}" for label, one in items for fault in faults(one)]
