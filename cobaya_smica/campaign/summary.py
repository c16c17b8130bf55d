"""A campaign's tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._util.csv_table import write_csv
from .._util.files import write_text
from .._util.outputs import figures
from .._util.progress import Reporter
from ..report.tables import markdown_table, markdown_text
from .outcome import Outcome, Statistics
from .plan import Plan

_TABLES = ("summary.csv", "summary.md", "fits.csv", "failures.csv", "runs.csv")
_FIGURES = ("residuals", "template", "sources", "cmb_law", "parameters")
_STATISTICS = ("case", "parameter", *Statistics._fields)
_RUNS = ("case", "seed", "parameter", "value", "sigma", "truth", "delta_chi2")
_NOTE = "Bias and scatter are in quoted σ. Coverage is that of ±1σ, where a failed run is a miss."


def file_stems(names: list[str]) -> dict[str, str]:
    """A distinct part of a file's name for each."""
    stems: dict[str, str] = {}
    for name in dict.fromkeys(names):
        stem = re.sub(r"[^\w.-]+", "_", name)
        while stem.lower() in map(str.lower, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems


def summary_files(plan: Plan) -> list[str]:
    """The names, with wildcards, of what `Summary.save` writes."""
    fits = [case.name for sky in plan.skies for case in plan.cases(sky) if not case.likelihood]
    templates = [f"templates/{stem}.txt" for stem in file_stems(fits).values()]
    return [*_TABLES, *templates, *figures(*(f"figures/{kind}_*" for kind in _FIGURES))]


def is_summary_file(name: str) -> bool:
    """Whether a file of ours is one that any campaign's summary writes."""
    return name in _TABLES or name.startswith(("templates/", "figures/"))


@dataclass(frozen=True, eq=False)
class Summary:
    plan: Plan
    outcomes: list[Outcome]

    @property
    def fits(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.case.likelihood is None]

    @property
    def inferences(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.case.likelihood]

    def tables(self) -> Iterator[tuple[str, list[list[str]]]]:
        fits = [["case", "failed", "bad fits", "chi²/dof", "band bias", "band scatter"]]
        for outcome in self.fits:
            bands = [s for name, s in outcome.statistics.items() if name.startswith("bandpowers")]
            ratio = outcome.stack("chi2").sum() / max(outcome.stack("dof").sum(), 1)
            cells = (
                ", ".join(f"{s.bias:+z.2f}" for s in bands),
                ", ".join(f"{s.scatter:.2f}" for s in bands),
            )
            counts = str(len(outcome.failures)), str(outcome.bad_fits)
            fits.append([outcome.title, *counts, f"{ratio:.2f}", *cells])
        yield f"Fits of {self.plan.file.seeds} skies each", fits
        if not self.inferences:
            return
        names = list(dict.fromkeys(name for o in self.inferences for name in o.statistics))
        short = [name.removesuffix("_MC_100") for name in names]
        bias, sigma = [["case", "failed", "bad fits", *short, "coverage"]], [["case", *short]]
        for outcome in self.inferences:
            found, case = outcome.statistics, outcome.title
            biases = [f"{found[n].bias:+z.2f}" if n in found else "" for n in names]
            coverage = f"{np.mean([s.coverage for s in found.values()] or [0]):.0%}"
            bias.append(
                [case, str(len(outcome.failures)), str(outcome.bad_fits), *biases, coverage]
            )
            errors = (np.median(outcome.estimates[n].sigma) if n in found else None for n in names)
            sigma.append([case, *("" if e is None else f"{e:.2g}" for e in errors)])
        yield "Bias", bias
        yield "Median σ", sigma
        if tests := list(self._tests()):
            yield "Tests", [["case", "against", "mean", "skies with Δchi² > 4 above it"], *tests]

    def _tests(self) -> Iterator[list[str]]:
        for outcome in self.inferences:
            for name, null in self.plan.choices[outcome.case.likelihood or ""].section.test.items():
                if (found := outcome.estimates.get(name)) is not None:
                    count = np.sum((outcome.stack("delta_chi2") > 4) & (found.value > null))
                    yield [
                        outcome.title,
                        f"{name} = {null:g}",
                        f"{found.value.mean():.2g}",
                        str(count),
                    ]

    def show(self, reporter: Reporter) -> None:
        for title, rows in self.tables():
            reporter.table(title, rows)
        reporter.say(_NOTE)
        for outcome in self.outcomes:
            for seed, error in list(outcome.failures.items())[:1]:
                count = len(outcome.failures)
                reporter.warn(f"{outcome.case.name}: {count} run(s) failed. Seed {seed}: {error}")

    def _save_runs(self, path: Path) -> None:
        rows, bad_fits = [], []
        for outcome in self.outcomes:
            for name, some in outcome.estimates.items():
                for seed, value, sigma, truth in zip(*some, strict=True):
                    record = outcome.records[seed]
                    estimate = value, sigma, truth, record.get("delta_chi2")
                    rows.append((outcome.case.name, seed, name, *estimate))
                    bad_fits.append(record.get("bad_fit", False))
        write_csv(path, _RUNS, rows, bad_fits=bad_fits)

    def save(self, folder: Path) -> None:
        from .figures import draw_figures

        for stem, outcomes in (("summary", self.inferences or self.fits), ("fits", self.fits)):
            rows = [(o.case.name, name, *s) for o in outcomes for name, s in o.statistics.items()]
            bad_fits = [o.title != o.case.name for o in outcomes for _ in o.statistics]
            write_csv(folder / f"{stem}.csv", _STATISTICS, rows, bad_fits=bad_fits)
        failures = [(o.case.name, *item) for o in self.outcomes for item in o.failures.items()]
        write_csv(folder / "failures.csv", ("case", "seed", "error"), failures)
        self._save_runs(folder / "runs.csv")
        text = [
            f"## {title}\n\n{markdown_table([list(map(markdown_text, row)) for row in rows])}\n"
            for title, rows in self.tables()
        ]
        write_text(folder / "summary.md", "\n".join([*text, _NOTE, ""]))
        stems = file_stems([outcome.case.name for outcome in self.fits])
        for outcome in (o for o in self.fits if "TT" in o.fields):
            ell, dl = outcome.template()
            ends = outcome.case.sky.simulator.bins
            points = zip(
                [ends.lmin[0] - 0.5, *ell, ends.lmax[-1]], [dl[0], *dl, dl[-1]], strict=True
            )
            lines = "".join(f"{x:g} {y:.5g}\n" for x, y in points)
            header = "# The mean residual of the CMB's band powers, smoothed, in uK^2\n# l D_l\n"
            write_text(folder / "templates" / f"{stems[outcome.case.name]}.txt", header + lines)
        skies = file_stems([outcome.case.sky.name for outcome in self.fits])
        draw_figures(self.fits, self.inferences, skies, folder / "figures")
