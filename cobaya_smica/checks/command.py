"""The checks of an analysis file, as a further stage in its output folder."""

from .._util.errors import FitError, blame
from .._util.files import PathLike, fingerprint
from .._util.progress import Reporter
from ..analysis.cobaya_file import CobayaFile
from ..analysis.stages import Analysis
from ..data.spectra import Spectra
from .findings import Findings
from .rungs import rung_of
from .suite import check_fit, check_without_fit
from .tables import FILES, CheckTables, save_findings


class _CheckedAnalysis(Analysis):
    def check(self) -> Findings:
        name, progress = self.file.cobaya, self.reporter.progress
        cobaya = CobayaFile(self.path.parent / name, self.output) if name else None
        with self._in_folder([*self._names("fit"), *FILES]) as inputs:
            spectra = self._spectra(inputs, to_fit=True)
            try:
                result = self._fit(spectra)
            except FitError as error:
                self.ledger.retire("fit")
                spectra = spectra or Spectra.load(self.output / "spectra.fits")
                with blame(self.path):
                    findings = check_without_fit(spectra, self.model, error, cobaya, progress)
            else:
                with blame(self.path):
                    findings = check_fit(result, rung_of(self.model), cobaya, progress)
            tables = CheckTables(findings)
            if not self.ledger.is_current(
                "checks", content := fingerprint(tables.markdown(), tables.csv())
            ):
                self.ledger.retire("checks")
                self.ledger.record("checks", content, save_findings(findings, self.output))
        tables.show(self.reporter)
        self.reporter.say(f"The results are in {self.output}\n\n{findings.sentence()}")
        return findings


def check_analysis(
    path: PathLike,
    output: PathLike,
    *,
    data_dir: PathLike | None = None,
    reporter: Reporter | None = None,
) -> Findings:
    """Test the result of an analysis file, as `cobaya-smica check` does.

    Parameters
    ----------
    path
        The analysis file.
    output
        The folder for the tables and the figure. The spectra and the fit in it are used if they are
        up to date.
    data_dir
        The folder of the data. By default, that of the analysis file.
    reporter
        Where messages and progress go: an object with methods such as `say`, `warn` and `progress`.

    Returns
    -------
    Findings
        The outcome of every test.
    """
    return _CheckedAnalysis(path, output, data_dir=data_dir, reporter=reporter).check()
