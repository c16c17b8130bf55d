"""Tables of constraints, and of their shifts from a reference (Umiltà et al., tables 3 and 4)."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from math import floor, log10
from pathlib import Path

from .._util.csv_table import csv_table
from .._util.errors import InputError
from .._util.files import write_text
from .._util.progress import Reporter
from ..cosmology.references import Reference
from .chains import DERIVED, Run
from .tables import latex_table, latex_text, markdown_table, markdown_text


@dataclass(frozen=True)
class Shift:
    """`shift` is in units of `reference_sigma` or, against a truth, of `sigma`."""

    run: str
    parameter: str
    mean: float
    sigma: float
    reference: float | None = None
    reference_sigma: float | None = None
    shift: float | None = None


def plus_minus(mean: float, sigma: float | None, sign: str = "±") -> str:
    """A value, to two figures of its error.

    >>> plus_minus(0.022254, 0.000273), plus_minus(1341.2, 186)
    ('0.02225 ± 0.00027', '1341 ± 186')
    """
    if not sigma or sigma != sigma:
        return f"{mean:.6g}"
    decimals = max(0, 1 - floor(log10(sigma)))
    return f"{mean:z.{decimals}f} {sign} {sigma:.{decimals}f}"


def table_files(stem: str) -> list[str]:
    """The names that `ShiftTable.save` writes."""
    return [f"{stem}.{suffix}" for suffix in ("csv", "md", "tex")]


class ShiftTable:
    def __init__(self, runs: Sequence[Run], reference: Reference | None) -> None:
        if len({run.label for run in runs}) < len(runs):
            raise InputError("two runs have the same label. Give each its own with --label.")
        self.runs, self.reference = runs, reference
        self.parameters = list(dict.fromkeys(name for run in runs for name in run.parameters))
        self.parameters.sort(key=lambda name: name in DERIVED)
        if reference and not set(self.parameters) & set(reference.means):
            raise InputError(
                f"the reference ({reference.label}) has none of the chains' parameters, which are "
                f"{', '.join(self.parameters)}. Choose another."
            )
        self.rows = {
            (run.label, name): self._shift(run, name)
            for run in runs
            for name in self.parameters
            if name in run.columns
        }

    def _shift(self, run: Run, name: str) -> Shift:
        mean, sigma = run.mean(name), run.sigma(name)
        if self.reference is None or name not in self.reference.means:
            return Shift(run.label, name, mean, sigma)
        centre, width = self.reference.means[name], self.reference.sigmas.get(name)
        return Shift(
            run.label, name, mean, sigma, centre, width, (mean - centre) / (width or sigma)
        )

    def latex_name(self, name: str) -> str:
        return next(run.latex(name) for run in self.runs if name in run.columns)

    def grids(
        self, text: Callable[[str], str] = str, *, latex: bool = False
    ) -> list[tuple[str, list[list[str]]]]:
        """The titles and cells of the constraints and the shifts. `text` escapes users' words."""
        sign, math = (r"\pm", "${}$") if latex else ("±", "{}")
        header = ["Parameter", *(text(run.label) for run in self.runs)]
        reference = self.reference
        constraints = [[*header, text(reference.label)] if reference else header]
        shifts = [header]
        for name in self.parameters:
            label = f"${self.latex_name(name)}$" if latex else text(name)
            rows = [self.rows.get((run.label, name)) for run in self.runs]
            cells = [math.format(plus_minus(r.mean, r.sigma, sign)) if r else "" for r in rows]
            if reference and name in reference.means:
                centre = plus_minus(reference.means[name], reference.sigmas.get(name), sign)
                cells.append(math.format(centre))
                shifts.append(
                    [label, *(math.format(f"{r.shift:+z.2f}") if r else "" for r in rows)]
                )
            elif reference:
                cells.append("")
            constraints.append([label, *cells])
        grids = [("Means and standard deviations", constraints)]
        if reference:
            unit = "the reference's" if reference.sigmas else "the run's"
            grids.append((f"Shifts from {text(reference.label)}, in {unit} errors", shifts))
        return grids

    def notes(self, text: Callable[[str], str] = str) -> str:
        lines = ((run.label, ", ".join([*run.upper_limits(), run.status()])) for run in self.runs)
        return "; ".join(f"{text(label)}: {text(line)}" for label, line in lines) + "."

    def show(self, reporter: Reporter, *, constraints: bool = True) -> None:
        for title, rows in self.grids()[0 if constraints else 1 :]:
            reporter.table(title, rows, self.notes())
        for run in self.runs:
            verdict, short = run.verdict, f"{run.convergence()}. {run.remedy()}"
            faults = [*verdict.failures, *verdict.doubts, *run.remarks]
            for sentence in faults if run.converged else [*faults, short]:
                reporter.warn(f"{run.label}: {sentence}")

    def csv(self) -> str:
        failed = {run.label for run in self.runs if not run.verdict.passed}
        header, rows = [field.name for field in fields(Shift)], self.rows.values()
        bad_fits = [row.run in failed for row in rows]
        return csv_table(header, map(astuple, rows), digits=8, bad_fits=bad_fits)

    def markdown(self) -> str:
        parts = []
        for title, rows in self.grids(markdown_text):
            table = markdown_table(rows)
            parts.append(f"**{title}**\n\n{table}\n\n{self.notes(markdown_text)}\n")
        return "\n".join(parts)

    def latex(self) -> str:
        grids, notes = self.grids(latex_text, latex=True), self.notes(latex_text)
        return "\n".join(latex_table(f"{title}. {notes}", rows) for title, rows in grids)

    def save(self, stem: Path) -> list[str]:
        """Write `stem`.csv, .md and .tex, and return their names."""
        names = table_files(stem.name)
        for name, text in zip(names, (self.csv(), self.markdown(), self.latex()), strict=True):
            write_text(stem.with_name(name), text)
        return names
