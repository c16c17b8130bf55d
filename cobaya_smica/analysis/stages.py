"""The stages of an analysis. Each runs only if its inputs or its files have changed."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from .._util.errors import InputError, blame
from .._util.files import PathLike, files_named_in, fingerprint, locate
from .._util.locks import exclusive
from .._util.outputs import Outputs, figures
from .._util.progress import Recorder, Reporter
from .._util.yaml_file import read_yaml, validate
from ..data.spectra import Spectra
from ..fitting.fit import BadFitWarning, check_size, fit
from ..modelfile import load_fit, model_block, read_model, save_fit
from ..modelfile.block import model_files
from ..modelfile.dependencies import model_fingerprint
from ..report.chains import chain_root
from ..report.shifts import table_files
from ..report.summary import REPORT_FILES, find_reference
from ..results.fit import Fit
from ..results.montecarlo import MismatchBands, mismatch_bands
from . import ledger
from .ledger import CHAINS, Ledger, read_stages
from .schema import AnalysisFile, ComponentMaps
from .sources import Source

Stage = Literal["spectra", "fit", "report"]

_TRUTH_FILES = ["truth.yaml", "truth.txt"]
_PLOTTED = ("bandpowers", "components", "laws", "mismatch")
_FIT_FILES = ["fit.npz", "fit.txt", "bandpowers.fits", *(f"{stem}.csv" for stem in _PLOTTED)]
_FIT_FILES += figures(*_PLOTTED, "pairs")
_MAP_FILES = [f"maps/*_{kind}.{end}" for kind in ("wiener", "unbiased") for end in ("fits", "png")]
_MAP_FILES += ["maps/correlation.csv", *figures("maps/correlation")]
_REPORT_FILES = [*REPORT_FILES, *table_files("shifts_frozen"), "verdict.txt", *figures("bestfit")]
_REPORT_FILES += [f"{stage}/run.yaml" for stage in CHAINS]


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
        """Raises `BadFitError` for a result that is plainly wrong, once its figures are drawn."""
        cobaya, reference, name = None, None, self.file.reference
        if until == "report" and self.file.cobaya:
            from .cobaya_file import CobayaFile

            cobaya = CobayaFile(self.path.parent / self.file.cobaya, self.output)
            if self.file.accept_bad_fit:
                cobaya.accept_bad_fit()
            with blame(self.path):
                reference = find_reference(name, self.path.parent) if name else None
        # A proposal is often taken from the last run's chains.
        proposals = files_named_in(cobaya.info["sampler"]) if cobaya else []
        with self._in_folder(self._names(until), proposals) as inputs:
            spectra = self._spectra(inputs, to_fit=until != "spectra")
            if until != "spectra":
                result = self._fit(spectra)
                self._require(result, bool(cobaya and cobaya.accepts_bad_fit))
            if until == "report" and self.file.data.has_maps:
                self._maps(result, inputs)
            if cobaya:
                from .chain_stages import ChainStages

                if not reference and self.file.data.simulation:
                    reference = find_reference("truth.yaml", self.output)
                label = self.file.label or self.path.stem
                ChainStages(self.ledger, self.reporter, label, reference, self.file.frozen).run(
                    cobaya
                )
        self.reporter.say(f"The results are in {self.output}")

    @contextmanager
    def _in_folder(self, names: list[str], others: Sequence[Path] = ()) -> Iterator[str]:
        """Take the output folder, to write these `names` and spare the inputs and some `others`.

        It opens the `ledger`, and gives the fingerprint of what decides the spectra.
        """
        with blame(self.path):
            files = self.source.files()
            options = self.file.model_dump(include={"data", "bins"}, exclude_unset=True)
            # A simulation's CMB comes from CAMB.
            inputs = fingerprint(options, self.file.data.simulation and version("camb"), *files)
        with exclusive(self.output), self._outputs(names, [*files, *others]) as outputs:
            self.ledger = Ledger(outputs, self.reporter)
            yield inputs

    def _names(self, until: Stage) -> list[str]:
        """Of the files that a run may write, apart from its chains."""
        file, names = self.file, [ledger.FILE, "spectra.fits"]
        names += _TRUTH_FILES if file.data.simulation else []
        names += _FIT_FILES if until != "spectra" else []
        if until == "report":
            names += _MAP_FILES if file.data.has_maps and file.component_maps else []
            names += _REPORT_FILES if file.cobaya else []
        return names

    def _outputs(self, names: list[str], data: list[Path]) -> Outputs:
        file, folder = self.file, self.path.parent
        maps = file.component_maps
        with blame(self.path):
            inputs = [self.path, *data, *model_files(self.model)]
        inputs += [folder / name for name in (file.cobaya, file.reference) if name]
        inputs += [self.source.folder / name for name in getattr(maps, "correlate", ())]
        fixed = file.model.get("fixed") or {} if isinstance(file.model, dict) else {}
        inputs += [folder / value["fit"] for value in fixed.values() if isinstance(value, dict)]
        chains = [(self.output / stage).resolve() for stage in CHAINS]
        for path in inputs:
            root = chain_root(path).resolve()
            if root.parent in chains and root.name.partition(".")[0] == "run":
                raise InputError(
                    f"{path}: this is an input, and would be replaced. Copy it, or use another -o."
                )
        ours = bool(read_stages(self.output))
        return Outputs(self.output, names, inputs, self.reporter, unrecorded=ours)

    def _require(self, result: Fit, accepted: bool) -> None:
        """Stop at a failed fit, or else say what is amiss with it."""
        accepted, verdict = accepted or self.file.accept_bad_fit, result.verdict
        if not (verdict.passed or accepted):
            self.ledger.retire("report")
        verdict.require(accepted, f"See mismatch.png and pairs.png in {self.output}.")
        for sentence in verdict.failures + verdict.doubts:
            self.reporter.warn(sentence)

    def spectra(self) -> Spectra:
        """The spectra, read or made anew, with nothing written."""
        with blame(self.path):
            return self.source.load(self.reporter)[0]

    def simulate(self, nside: int | None) -> None:
        """Write the maps of the file's `simulation`, and an analysis file for them."""
        from .simulation_files import MAP_FILES, write_maps

        with blame(self.path):
            if not (block := self.file.data.simulation):
                raise InputError("it has no `simulation` under `data`. Add one.")
            if not (nside or block.has_maps):
                raise InputError("give the simulation an `nside` or `car` pixels, or add --nside.")
            block = block.model_copy(update={"nside": nside or block.nside})
            simulator = replace(self.source.simulator, block=block)
        if (taken := self.output / "analysis.yaml").exists():
            raise InputError(f"{taken}: a simulation is here already. Choose another -o.")
        kept = {"bins", "label", "accept_bad_fit"}
        rest = self.file.model_dump(include=kept, exclude_defaults=True)
        rest |= {"model": model_block(self.model)} if self.file.model else {}
        if self.file.cobaya:
            rest["cobaya"] = str((self.path.parent / self.file.cobaya).resolve())
        names = [taken.name, *MAP_FILES, *_TRUTH_FILES]
        with exclusive(self.output), self._outputs(names, simulator.paths()), blame(self.path):
            write_maps(simulator, self.output, rest, self.reporter)
        self.reporter.say(f"The maps are in {self.output}. To analyse them, run {taken}")

    def _spectra(self, inputs: str, *, to_fit: bool) -> Spectra | None:
        if self.ledger.is_current("spectra", inputs):
            self.reporter.say("Spectra: unchanged")
            for sentence in self.ledger.entry("spectra")["warnings"]:
                self.reporter.warn(sentence)
            return None
        self.reporter.progress("Making the spectra", 0, None)
        with blame(self.path):
            spectra, truth = self.source.load(recorder := Recorder(self.reporter))
            # So many spectra are slow to write, and only those of maps are slower to make.
            if to_fit and spectra.dl.size > 100_000 and not self.file.data.has_maps:
                check_size(spectra, self.model)
        for sentence in spectra.warnings:  # a file of spectra brings its own
            recorder.warn(sentence)
        spectra = replace(spectra, warnings=tuple(recorder.warnings))
        if (numbers := spectra.fingerprint()) != self.ledger.entry("spectra").get("numbers"):
            self.ledger.retire("report", *CHAINS, "checks", "maps", "fit")
        self.ledger.retire("spectra")
        spectra.save(self.output / "spectra.fits")
        files = ["spectra.fits", *(truth.save(self.output) if truth else [])]
        self.ledger.record("spectra", inputs, files, numbers=numbers, warnings=spectra.warnings)
        self.reporter.progress("Making the spectra", 1, 1)
        self.reporter.say(f"Spectra: {spectra.describe()}")
        if spectra.masks:
            fractions = ", ".join(dict.fromkeys(f"{fsky:.3f}" for fsky in spectra.fsky))
            self.reporter.say(f"  effective sky fraction: {fractions}")
        return spectra

    def _fit(self, spectra: Spectra | None) -> Fit:
        with blame(self.path):
            basis = fingerprint(
                self.ledger.entry("spectra")["numbers"], model_fingerprint(self.model)
            )
        # The figures show a simulation's input.
        truth = self.ledger.entry("spectra")["files"].get("truth.txt")
        inputs = fingerprint(basis, self.file.mismatch, truth)
        if self.ledger.is_current("fit", inputs):
            result, heading = load_fit(self.output / "fit.npz"), "Fit: unchanged"
        else:
            self.reporter.progress("Fitting", 0, None)
            with warnings.catch_warnings(), blame(self.path):
                warnings.simplefilter("ignore", BadFitWarning)  # it is shown below
                result = fit(spectra or Spectra.load(self.output / "spectra.fits"), self.model)
                simulated = self._simulate_mismatch(result)
            if basis != self.ledger.entry("fit").get("basis"):
                self.ledger.retire("report", *CHAINS, "checks", "maps")
            self.ledger.retire("fit")
            self.ledger.record("fit", inputs, self._write_fit(result, simulated), basis=basis)
            self.reporter.progress("Fitting", 1, 1)
            heading = "Fit, with the default model:" if self.model.is_default else "Fit:"
        self.reporter.say("\n  ".join([heading, *result.summary().splitlines()]))
        return result

    def _maps(self, result: Fit, data: str) -> None:
        from .map_outputs import write_component_maps

        if not (options := self.file.component_maps):
            self.ledger.retire("maps")
            return
        options = ComponentMaps() if options is True else options
        with blame(self.path):
            others = [locate(self.source.folder / name) for name in options.correlate]
            inputs = fingerprint(data, self.ledger.entry("fit")["basis"], options, *others)
            if self.ledger.is_current("maps", inputs):
                self.reporter.say("Component maps: unchanged")
                return
            self.ledger.retire("maps")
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
            from .truth import read_truth

            truth = read_truth(self.output)
        return ["fit.npz", *write_fit_report(result, self.output, truth, simulated)]
