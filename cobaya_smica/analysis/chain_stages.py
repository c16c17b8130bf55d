"""The last stages of an analysis: the chains, the verdict on the cosmology, and the report."""

from dataclasses import dataclass, replace
from pathlib import Path

from .._util.files import fingerprint, write_text
from .._util.outputs import figures
from .._util.progress import Reporter
from ..cosmology.references import Reference
from ..report.chains import Run, load_run
from ..report.shifts import ShiftTable
from ..report.summary import draw_posteriors
from .best_point import best_point
from .cobaya_file import CobayaFile
from .cobaya_run import run_sampler
from .fingerprints import chain_fingerprints
from .ledger import Ledger


@dataclass(frozen=True)
class ChainStages:
    """`frozen` says whether a run with a refit also samples the same file without it."""

    ledger: Ledger
    reporter: Reporter
    label: str
    reference: Reference | None
    frozen: bool

    @property
    def folder(self) -> Path:
        return self.ledger.folder

    def run(self, cobaya: CobayaFile) -> None:
        self._chains(cobaya)
        if cobaya.sampler in ("minimize", "evaluate"):
            self.reporter.say(f"The {cobaya.sampler} sampler makes no chain to report on.")
        else:
            self._report(cobaya)

    def _chains(self, cobaya: CobayaFile, title: str = "Chains") -> None:
        identity, inputs = chain_fingerprints(cobaya)
        ledger, folder = self.ledger, cobaya.root.parent
        stage = folder.name
        if ledger.is_current(stage, inputs):
            cobaya.write()
            self.reporter.say(f"{title}: unchanged")
            return
        ledger.retire("report")
        if ledger.entry(stage).get("identity") != identity:
            ledger.set_chains_aside(stage)
            ledger.retire("chains_frozen")
        ledger.record(stage, "unfinished", [], identity=identity)
        remarks = run_sampler(cobaya, self.reporter)
        files = [f"{stage}/{file.name}" for file in sorted(folder.glob("run.*txt"))]
        ledger.record(stage, inputs, files, identity=identity)
        self.reporter.say(" ".join([f"{title}: finished.", *remarks]))

    def _report(self, cobaya: CobayaFile) -> None:
        run = load_run(cobaya.root, self.label)
        best = best_point(cobaya, run.samples.getParamSampleDict(run.samples.loglikes.argmin()))
        run = replace(run, misfits=best.misfits, verdict=best.verdict)

        def write_verdict() -> list[str]:
            from ..report.spectrum_plots import bandpowers
            from ..report.style import save

            label = "best fit, with nuisance terms"
            save(bandpowers(best.observed, best.predicted, label), self.folder / "bestfit")
            lines = [*map(str, run.misfits), str(run.verdict), ""]
            write_text(self.folder / "verdict.txt", "\n".join(lines))
            return ["verdict.txt", *figures("bestfit")]

        if not (run.verdict.passed or cobaya.accepts_bad_fit):
            if not self.ledger.is_current("report", stopped := str(run.verdict)):
                self.ledger.retire("report")
                self.ledger.record("report", stopped, write_verdict())
            run.verdict.require(False, f"See bestfit.png in {self.folder}.")
        tables, others = self._tables(cobaya, run)
        inputs = fingerprint(
            self.ledger.entry("chains"),
            [table.markdown() + table.csv() for table in tables.values()],
        )
        if not self.ledger.is_current("report", inputs):
            self.reporter.progress("Drawing", 0, None)
            self.ledger.retire("report")
            files = [
                name for stem, table in tables.items() for name in table.save(self.folder / stem)
            ]
            files += draw_posteriors(ShiftTable([run, *others], self.reference), self.folder)
            self.ledger.record("report", inputs, files + write_verdict())
            self.reporter.progress("Drawing", 1, 1)
        for index, table in enumerate(tables.values()):
            table.show(self.reporter, constraints=not index)

    def _tables(self, cobaya: CobayaFile, run: Run) -> tuple[dict[str, ShiftTable], list[Run]]:
        """The tables by their files' stem, and any run to draw beside this one."""
        tables = {"shifts": ShiftTable([run], self.reference)}
        if not (cobaya.refit and self.frozen):
            return tables, []
        self._chains(twin := cobaya.frozen(), "Frozen chains")
        other = load_run(twin.root, f"{run.label}, frozen")
        return tables | {"shifts_frozen": ShiftTable([run], other.as_reference())}, [other]
