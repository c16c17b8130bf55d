"""What an installed copy needs."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from skies import ROOT

import cobaya_smica as smica

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def imported(folder):
    """The top-level names that a folder's files import, other than Python's and its own."""
    names, files = set(), list(folder.rglob("*.py"))
    for node in (n for file in files for n in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - {*sys.stdlib_module_names, "cobaya_smica"}


def test_every_imported_package_is_declared():
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["mpi"]]
    declared = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in wanted}
    sources = packages_distributions()
    for name in imported(Path(smica.__file__).parent):
        assert declared & {source.lower() for source in sources.get(name, [name])}, name
