"""The report on a set of chains."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError

from .._util.errors import InputError, suggest
from .._util.outputs import figures
from .._util.yaml_file import read_yaml
from ..cosmology.references import REFERENCES, Reference
from .chains import BURN_IN, NoChainsError, Run, load_run
from .shifts import ShiftTable, table_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILES = [*table_files("shifts"), *figures("triangle", "whiskers")]


def find_reference(name: str, folder: Path = Path(), burn_in: float = BURN_IN) -> Reference:
    """A built-in reference, a YAML file of values, or other chains."""
    if name in REFERENCES:
        return REFERENCES[name]
    path = folder / name
    if path.suffix.lower() in (".yaml", ".yml") and not _describes_chains(path):
        return Reference.load(path, "input" if path.stem == "truth" else path.stem)
    try:
        return load_run(path, burn_in=burn_in).as_reference()
    except NoChainsError:
        raise InputError(
            f"the reference '{name}' is not built in, nor a YAML file, nor a root of chains. "
            + suggest(name, REFERENCES)
        ) from None


def _describes_chains(path: Path) -> bool:
    """Whether a YAML file is cobaya's, and not a list of values."""
    return path.is_file() and "likelihood" in read_yaml(path)


def load_runs(roots: Sequence[Path], labels: Sequence[str], burn_in: float) -> list[Run]:
    if labels and len(labels) != len(roots):
        raise InputError(f"give one --label for each of the {len(roots)} runs, or none.")
    pairs = zip_longest(roots, labels)
    runs = [load_run(root, label, burn_in) for root, label in pairs]
    if not labels and len({run.label for run in runs}) < len(runs):
        return [replace(run, label=str(root)) for run, root in zip(runs, roots, strict=True)]
    return runs


def draw_triangle(table: ShiftTable, parameters: Sequence[str] = ()) -> "Figure":
    """The triangle of a table's runs: of `parameters`, if they are given."""
    from .triangle_plots import triangle

    known = list(dict.fromkeys(name for run in table.runs for name in run.columns))
    for name in set(parameters) - set(known):
        raise InputError(f"the chains have no parameter '{name}'. {suggest(name, known)}")
    try:
        return triangle(table.runs, table.reference, parameters)
    except LinAlgError as error:
        raise InputError(
            "getdist cannot draw contours for the triangle, because the samples of two "
            "parameters lie on a line. Run the chains for longer, or plot other parameters."
        ) from error


def draw_posteriors(table: ShiftTable, folder: Path, parameters: Sequence[str] = ()) -> list[str]:
    """Write the triangle and the whiskers, and name the files."""
    from .posterior_plots import whiskers
    from .style import save

    figure = draw_triangle(table, parameters)
    save(figure, folder / "triangle", dpi=min(200, int(1900 / figure.get_figwidth())))
    save(whiskers(table), folder / "whiskers")
    return figures("triangle", "whiskers")
