"""The stages of an analysis. Each runs only if its inputs or its files have changed."""

import warnings
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..data.errors import InputError, blame
from ..data.files import PathLike, fingerprint, locate
from ..data.progress import Reporter
from ..data.spectra import Spectra
from ..data.yaml_file import read_yaml, validate
from ..fitting.montecarlo import MismatchBands, mismatch_bands
from ..fitting.procedure import BadFitWarning, fit
from ..fitting.result import Fit
from ..modelfile import load_fit, model_block, read_model, save_fit
from ..modelfile.block import model_files
from ..report.chains import load_run
from ..report.shifts import ShiftTable
from ..report.summary import draw_posteriors, find_reference
from .ledger import Ledger, exclusive
from .schema import AnalysisFile, ComponentMaps
from .sources import Source

if TYPE_CHECKING:
    from .sampling import CobayaFile

Stage = Literal["spectra", "fit", "report"]


class Analysis:
    """An analysis file, checked as far as it can be without running it.

    Paths are relative to the file, except that those under `data` are relative to `data_dir`
    if that is given.
    """

    def __init__(
        self,
        path: PathLike,
        output: PathLike,
        *,
        data_dir: PathLike | None = None,
        reporter: Reporter | None = None,
    ) -> None:
        self.path, self.output, self.reporter = Path(path), Path(output), reporter or Reporter()
        if data_dir is not None and not Path(data_dir).is_dir():
            raise InputError(f"{data_dir}: no such folder. Check --data-dir.")
        with blame(path):
            content = read_yaml(path)
            if "likelihood" in content:
                raise InputError("this is a cobaya file, not an analysis file. Use cobaya-run.")
            self.file = validate(AnalysisFile, content)
            self.model = read_model(self.file.model, self.path.parent)
            folder = self.path.parent if data_dir is None else Path(data_dir)
            self.source = Source(self.file.data, self.file.bins, folder)

    def run(self, until: Stage = "report") -> None:
        cobaya = None
        if until == "report" and self.file.cobaya:
            from .sampling import CobayaFile

            cobaya = CobayaFile(self.path.parent / self.file.cobaya, self.output)
            with blame(self.path):
                name = self.file.reference
                self._reference = find_reference(name, self.path.parent) if name else None
        with blame(self.path):
            inputs = fingerprint(
                self.file.model_dump(include={"data", "bins"}, exclude_defaults=True),
                *self.source.files(),
            )
        with exclusive(self.output):
            self.ledger = Ledger(self.output)
            spectra = self._spectra(inputs)
            if until != "spectra":
                result = self._fit(spectra)
            if until == "report" and self.file.data.has_maps:
                self._maps(result, inputs)
            if cobaya:
                self._chains(cobaya)
                self._report(cobaya)
        self.reporter.say(f"The results are in {self.output}")

    def spectra(self) -> Spectra:
        """The spectra, read or made anew, with nothing written."""
        with blame(self.path):
            return self.source.load(self.reporter)[0]

    def simulate(self, nside: int | None) -> None:
        """Write the maps of the file's `simulation`, and an analysis file for them."""
        with blame(self.path):
            if not (block := self.file.data.simulation):
                raise InputError("it has no `simulation` under `data`. Add one.")
            if not (nside := nside or block.nside):
                raise InputError("give the simulation an `nside`, or add --nside.")
            simulator = replace(
                self.source.simulator, block=block.model_copy(update={"nside": nside})
            )
        if (taken := self.output / "analysis.yaml").exists():
            raise InputError(f"{taken}: a simulation is here already. Choose another -o.")
        rest = self.file.model_dump(include={"bins", "label"}, exclude_none=True)
        rest |= {"model": model_block(self.model)} if self.file.model else {}
        if self.file.cobaya:
            rest["cobaya"] = str((self.path.parent / self.file.cobaya).resolve())
        with exclusive(self.output), blame(self.path):
            simulator.write_maps(self.output, rest, self.reporter)
        self.reporter.say(f"The maps are in {self.output}. To analyse them, run {taken}")

    def _spectra(self, inputs: str) -> Spectra | None:
        if self.ledger.is_current("spectra", inputs):
            self.reporter.say("Spectra: unchanged")
            return None
        self.reporter.progress("Making the spectra", 0, None)
        with blame(self.path):
            spectra, truth = self.source.load(self.reporter)
        if any(
            file.resolve() == (self.output / "spectra.fits").resolve()
            for file in self.source.files()
        ):
            raise InputError(
                f"{self.output}: its spectra.fits is this run's input. Use another -o."
            )
        self.ledger.withdraw("spectra")
        spectra.save(self.output / "spectra.fits")
        files = ["spectra.fits", *(truth.save(self.output) if truth else [])]
        self.ledger.record("spectra", inputs, files, numbers=spectra.fingerprint())
        self.reporter.progress("Making the spectra", 1, 1)
        self.reporter.say(f"Spectra: {spectra.describe()}")
        if spectra.masks:
            fractions = ", ".join(dict.fromkeys(f"{fsky:.3f}" for fsky in spectra.fsky))
            self.reporter.say(f"  effective sky fraction: {fractions}")
        return spectra

    def _fit(self, spectra: Spectra | None) -> Fit:
        with blame(self.path):
            files = model_files(self.model)
        inputs = fingerprint(
            self.ledger.entry("spectra")["numbers"],
            model_block(self.model),
            self.file.mismatch,
            *files,
        )
        if self.ledger.is_current("fit", inputs):
            result, heading = load_fit(self.output / "fit.npz"), "Fit: unchanged"
        else:
            self.reporter.progress("Fitting", 0, None)
            with warnings.catch_warnings(), blame(self.path):
                warnings.simplefilter("ignore", BadFitWarning)  # it is shown below
                result = fit(spectra or Spectra.load(self.output / "spectra.fits"), self.model)
                simulated = self._simulate_mismatch(result)
            self.ledger.withdraw("fit")
            self.ledger.withdraw("maps")
            self.ledger.record("fit", inputs, self._write_fit(result, simulated))
            self.reporter.progress("Fitting", 1, 1)
            heading = "Fit:" if self.model.components else "Fit, with the default model:"
        self.reporter.say("\n  ".join([heading, *result.summary().splitlines()]))
        self._verdict = result.goodness.verdict()
        if self._verdict:
            self.reporter.warn(self._verdict)
        return result

    def _maps(self, result: Fit, data: str) -> None:
        from .map_outputs import write_component_maps

        if not (options := self.file.component_maps):
            self.ledger.withdraw("maps")
            return
        options = ComponentMaps() if options is True else options
        with blame(self.path):
            others = [locate(self.source.folder / name) for name in options.correlate]
            inputs = fingerprint(data, self.ledger.entry("fit")["inputs"], options, *others)
            if self.ledger.is_current("maps", inputs):
                self.reporter.say("Component maps: unchanged")
                return
            self.ledger.withdraw("maps")
            files = write_component_maps(
                self.source.survey, result, options, others, self.output, self.reporter
            )
        self.ledger.record("maps", inputs, files)
        self.reporter.say(
            f"Component maps: {sum(name.endswith('.fits') for name in files)} in maps/"
        )

    def _simulate_mismatch(self, result: Fit) -> dict[str, MismatchBands]:
        if not (options := self.file.mismatch):
            return {}
        subsets = {"all channels": [], **{", ".join(names): names for names in options.subsets}}
        bands = mismatch_bands(
            result, list(subsets.values()), draws=options.draws, progress=self.reporter.progress
        )
        return dict(zip(subsets, bands, strict=True))

    def _write_fit(self, result: Fit, simulated: dict[str, MismatchBands]) -> list[str]:
        from ..report.fit_report import write_fit_report

        save_fit(result, self.output / "fit.npz")
        truth = None
        if self.file.data.simulation:
            from .simulator import read_truth

            truth = read_truth(self.output)
        return ["fit.npz", *write_fit_report(result, self.output, truth, simulated)]

    def _chains(self, cobaya: "CobayaFile", title: str = "Chains") -> None:
        identity, inputs = cobaya.fingerprints()
        folder = cobaya.root.parent
        stage = folder.name
        if self.ledger.is_current(stage, inputs):
            cobaya.write()
            self.reporter.say(f"{title}: unchanged")
            return
        if folder.exists() and self.ledger.entry(stage).get("identity") != identity:
            names = (self.output / f"{stage}.old{number}" for number in count(1))
            aside = folder.rename(next(name for name in names if not name.exists()))
            self.reporter.say(f"The chains here are of other inputs, and are kept in {aside}")
        self.ledger.withdraw("report")
        self.ledger.record(stage, "unfinished", [], identity=identity)
        remarks = cobaya.sample(self.reporter)
        files = [f"{stage}/{file.name}" for file in sorted(folder.glob("run*.txt"))]
        self.ledger.record(stage, inputs, files, identity=identity)
        self.reporter.say(" ".join([f"{title}: finished.", *remarks]))

    def _report(self, cobaya: "CobayaFile") -> None:
        if cobaya.sampler in ("minimize", "evaluate"):
            self.reporter.say(f"The {cobaya.sampler} sampler makes no chain to report on.")
            return
        reference = self._reference
        if not reference and self.file.data.simulation:
            reference = find_reference("truth.yaml", self.output)
        run = load_run(cobaya.root, self.file.label or self.path.stem)
        tables, others = {"shifts": ShiftTable([run], reference)}, []
        if cobaya.refit and self.file.frozen:
            self._chains(twin := cobaya.frozen(), "Frozen chains")
            others.append(load_run(twin.root, f"{run.label}, frozen"))
            tables["shifts_frozen"] = ShiftTable([run], others[0].as_reference())
        inputs = fingerprint(
            self.ledger.entry("chains"), [table.csv() for table in tables.values()]
        )
        if not self.ledger.is_current("report", inputs):
            from ..report.spectrum_plots import bandpowers

            self.reporter.progress("Drawing", 0, None)
            self.ledger.withdraw("report")
            files = [
                name for stem, table in tables.items() for name in table.save(self.output / stem)
            ]
            files += draw_posteriors(ShiftTable([run, *others], reference), self.output)
            best = run.samples.getParamSampleDict(run.samples.loglikes.argmin())
            label = "best fit, with nuisance terms"
            bandpowers(*cobaya.prediction(best), label, self.output / "bestfit")
            self.ledger.record("report", inputs, [*files, "bestfit.pdf", "bestfit.png"])
            self.reporter.progress("Drawing", 1, 1)
        for index, table in enumerate(tables.values()):
            table.show(self.reporter, constraints=not index)
        if self._verdict:
            self.reporter.warn(self._verdict)
