"""The findings as tables: for a terminal, and in CSV, Markdown and LaTeX."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._util.csv_table import csv_table
from .._util.files import PathLike, write_text
from .._util.outputs import figures
from .._util.progress import Reporter
from ..report.shifts import plus_minus, table_files
from ..report.tables import latex_table, latex_text, markdown_table, markdown_text
from .findings import Findings
from .outcome import UNMEASURED, Outcome, chance_text

FILES = [*table_files("checks"), *figures("checks")]
COLUMNS = ("test", "parameter", "shift", "expected", "pte", "pte_alone", "chi2", "dof", "sigma")


class Grid(NamedTuple):
    title: str
    rows: list[list[str]]
    note: str


class CheckTables:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        findings = self.findings
        sigmas = [estimate.sigma for estimate in findings.parameters.values()]
        for name, test in findings.tests.items():
            rows: Any = [("chi2", test.chi2 - test.dof, np.sqrt(2 * test.dof), None)]
            if test.shift is not None and test.expected is not None:
                rows = zip(findings.parameters, test.shift, test.expected, sigmas, strict=True)
            judged = findings.pte(name), test.pte_alone, test.chi2, test.dof
            for parameter, shift, expected, sigma in rows:
                yield name, parameter, shift, expected, *judged, sigma, test.remark

    def csv(self) -> str:
        rows = list(self._rows())
        bad_fits = [not self.findings.verdict.passed] * len(rows)
        return csv_table([*COLUMNS, "remark"], rows, digits=5, bad_fits=bad_fits)

    def grids(self, text: Callable[[str], str] = str, *, latex: bool = False) -> list[Grid]:
        """`text` escapes words."""
        findings, math = self.findings, "${}$" if latex else "{}"
        shown, (sign, space) = findings.shown, (r"\pm", r"\,") if latex else ("±", " ")
        estimates = [findings.parameters[name] for name in shown]
        names = [f"${e.label}$" for e in estimates] if latex else list(map(text, shown))
        tested = [text("chi² / dof"), "PTE alone", "PTE"]

        def judged(test: Outcome) -> list[str]:
            chances = (chance_text(p, latex) for p in (test.pte_alone, findings.pte(test.name)))
            alone, overall = map(math.format, chances)
            overall += " FAILS" if test in findings.failed else ""
            return [f"{test.chi2:.1f} / {round(test.dof, 1):g}", alone, overall]

        def shifts(test: Outcome) -> list[str]:
            assert test.shift is not None and test.expected is not None
            pairs = ((test.shift[i], test.expected[i]) for i in shown.values())
            cells = ((math.format(f"{x:+z.2f}{space}({e:.2f})"), e) for x, e in pairs)
            return [cell if expected < UNMEASURED else "" for cell, expected in cells]

        def largest(test: Outcome) -> str:
            assert test.shift is not None
            index = int(np.abs(test.shift[list(shown.values())]).argmax())
            return f"{names[index]} {shifts(test)[index]}"

        values = [math.format(plus_minus(e.value, e.sigma, sign)) for e in estimates]
        main = [["Parameter", "Best fit"], *map(list, zip(names, values, strict=True))]
        parts, errors = findings.of_kind("model", "subset"), findings.of_kind("instrument")
        misfits = [f" The {t.name} {t.remark}." for t in findings.of_kind("model") if t.remark]
        trials = f"PTE allows for the {len(findings.tests)} tests."
        grids = [
            Grid("The main result", main, self._warnings()),
            Grid(
                "Shifts from the main result, in its errors",
                [
                    ["Test", *names, *tested],
                    *([text(t.title), *shifts(t), *judged(t)] for t in parts),
                ],
                f"In brackets: the scatter that is expected. {trials}{''.join(misfits)}",
            ),
            Grid(
                "Errors of the instrument, each set free in turn",
                [
                    ["Test", "Best fit", "Largest shift", *tested],
                    *([text(t.name), text(t.remark), largest(t), *judged(t)] for t in errors),
                ],
                "The chi² is the fall in the fit's. A beam's error is that of its FWHM in %, or of "
                f"FWHM² in arcmin². {trials}",
            ),
            Grid(
                "Null spectra, less the model",
                [
                    ["Test", *tested],
                    *([text(t.name), *judged(t)] for t in findings.of_kind("null")),
                ],
                trials,
            ),
        ]
        return [grid._replace(note=text(grid.note)) for grid in grids if grid.rows[1:]]

    def _warnings(self) -> str:
        findings = self.findings
        marks = [findings.stand_in, "" if findings.verdict.passed else "BAD FIT."]
        return " ".join(filter(None, marks))

    def _skipped(self) -> list[str]:
        return [f"Skipped {name}: {reason}." for name, reason in self.findings.skipped]

    def show(self, reporter: Reporter) -> None:
        """All but the closing sentence."""
        for sentence in self.findings.verdict.failures + self.findings.verdict.doubts:
            reporter.warn(sentence)
        for grid in self.grids():
            reporter.table(*grid)
        reporter.say("\n".join(["", *self._skipped()]))

    def markdown(self) -> str:
        parts = [
            part
            for title, rows, note in self.grids(markdown_text)
            for part in (f"**{title}**", markdown_table(rows), note)
        ]
        verdict = self.findings.verdict
        lines = [*self._skipped(), *verdict.failures, *verdict.doubts, self.findings.sentence()]
        return "\n\n".join(filter(None, [*parts, *map(markdown_text, lines)])) + "\n"

    def latex(self) -> str:
        tables = (
            latex_table(f"{title}. {note}".strip(), rows, wide=len(rows[0]) > 4)
            for title, rows, note in self.grids(latex_text, latex=True)
        )
        return "\n".join(tables)


def save_findings(findings: Findings, folder: PathLike) -> list[str]:
    """Write checks.csv, checks.md and checks.tex, and the figure as checks.pdf and checks.png.

    Parameters
    ----------
    findings
        The result of `check`.
    folder
        Where to write them.

    Returns
    -------
    list of str
        The names of the files.
    """
    from ..report.style import save
    from .figure import draw

    tables = CheckTables(findings)
    for name, text in zip(FILES, (tables.csv(), tables.markdown(), tables.latex()), strict=False):
        write_text(Path(folder, name), text)
    save(draw(findings), Path(folder, "checks"))
    return FILES
