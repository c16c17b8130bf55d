"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .. import __version__
from .._util.errors import InputError, SmicaError
from .app import AnalysisPath, DataDir, Output, app
from .terminal import Terminal

if TYPE_CHECKING:
    from ..analysis.stages import Stage


def yamls() -> Path:
    """The example files: inside a wheel, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / "yamls" if (package / "yamls").is_dir() else package.parent / "yamls"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cobaya-smica {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """From multi-frequency CMB maps to cosmological parameters, with SMICA and cobaya."""


def _analyse(path: Path, output: Path | None, data_dir: Path | None, until: "Stage") -> None:
    from ..analysis.stages import Analysis

    with Terminal() as terminal:
        folder = output or Path(f"{path.stem}_output")
        Analysis(path, folder, data_dir=data_dir, reporter=terminal).run(until)


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The output folder.")] = Path(
        "smica_demo"
    ),
) -> None:
    """Run the whole flow on a simulated Planck sky, offline."""
    _analyse(yamls() / "demo.yaml", output, None, "report")


@app.command()
def run(analysis: AnalysisPath, output: Output = None, data_dir: DataDir = None) -> None:
    """Run every stage that an analysis file describes."""
    _analyse(analysis, output, data_dir, "report")


@app.command()
def spectra(analysis: AnalysisPath, output: Output = None, data_dir: DataDir = None) -> None:
    """Run an analysis as far as spectra.fits."""
    _analyse(analysis, output, data_dir, "spectra")


@app.command()
def fit(analysis: AnalysisPath, output: Output = None, data_dir: DataDir = None) -> None:
    """Run an analysis as far as the fit and its band powers."""
    _analyse(analysis, output, data_dir, "fit")


@app.command()
def check(analysis: AnalysisPath, output: Output = None, data_dir: DataDir = None) -> None:
    """Test a result across models, channels, multipoles and fields, and with null spectra."""
    from ..checks.command import check_analysis

    with Terminal() as terminal:
        folder = output or Path(f"{analysis.stem}_output")
        check_analysis(analysis, folder, data_dir=data_dir, reporter=terminal)


@app.command()
def simulate(
    analysis: AnalysisPath,
    output: Output = None,
    nside: Annotated[int | None, typer.Option(help="In place of the simulation's own.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Write the maps of an analysis file's simulation, and an analysis file for them."""
    from ..analysis.stages import Analysis

    with Terminal() as terminal:
        folder = output or Path(f"{analysis.stem}_maps")
        Analysis(analysis, folder, data_dir=data_dir, reporter=terminal).simulate(nside)


@app.command()
def campaign(
    file: Annotated[Path, typer.Argument(metavar="CAMPAIGN.yaml", help="The campaign file.")],
    output: Output = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes. By default, one for each core.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Analyse many simulated skies, and measure bias and coverage. It resumes if it is stopped."""
    from ..campaign.runner import run_campaign

    folder = output or Path(f"{file.stem}_output")
    with Terminal() as terminal:
        summary = run_campaign(file, folder, workers=workers, reporter=terminal, data_dir=data_dir)
        if summary:
            summary.show(terminal)
            terminal.say(f"The results are in {folder}")


@app.command()
def dimension(analysis: AnalysisPath, data_dir: DataDir = None) -> None:
    """Suggest how many foreground dimensions the data of an analysis need."""
    from ..analysis.stages import Analysis
    from ..fitting.dimension import suggest_dimension

    with Terminal() as terminal:
        job = Analysis(analysis, ".", data_dir=data_dir)
        scan = suggest_dimension(job.spectra(), job.model, progress=terminal.progress)
        note = "Gain: the fall in chi² beyond chance's. CMB error: in the bin that changes most."
        terminal.table("Fits by foreground dimension", scan.rows(), note)
        terminal.say(scan.advice())


@app.command()
def report(
    chains: Annotated[
        list[Path], typer.Argument(metavar="CHAIN_ROOT...", help="Any getdist chains.")
    ],
    reference: Annotated[
        str | None,
        typer.Option(
            help="planck2018_tt, planck2018_tt_l100, planck2018_ttteee, a YAML file, or chains."
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The output folder.")] = Path(
        "report"
    ),
    label: Annotated[
        list[str] | None, typer.Option(help="A run's name; give one for each.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(help="A parameter of the triangle; repeat it.")
    ] = None,
    burn_in: Annotated[float, typer.Option(help="The share of each MCMC chain to drop.")] = 0.3,
) -> None:
    """Make a triangle plot, whiskers and shift tables from chains."""
    from .._util.outputs import Outputs, has_header
    from ..report.shifts import ShiftTable
    from ..report.summary import REPORT_FILES, draw_posteriors, find_reference, load_runs

    with Terminal() as terminal:
        terminal.progress("Drawing", 0, None)
        runs = load_runs(chains, label or [], burn_in)
        against = find_reference(reference, burn_in=burn_in) if reference else None
        table = ShiftTable(runs, against)
        ours = has_header(output / "shifts.csv", "run,parameter,mean,sigma,")
        with Outputs(output, REPORT_FILES, reporter=terminal, unrecorded=ours):
            draw_posteriors(table, output, param or [])
            table.save(output / "shifts")
        terminal.progress("Drawing", 1, 1)
        table.show(terminal)
        terminal.say(f"The results are in {output}")


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Copy the example yamls into a folder."""
    from .._util.files import atomic

    copies = {file: folder / file.relative_to(yamls()) for file in sorted(yamls().rglob("*.yaml"))}
    for file, copy in copies.items():
        if copy.exists() and copy.read_bytes() != file.read_bytes():
            raise InputError(f"{copy}: this would be overwritten. Choose another folder.")
    for file, copy in copies.items():
        with atomic(copy) as scratch:
            shutil.copyfile(file, scratch)
    Terminal().say(f"Copied {len(copies)} example files to {folder}")


@app.command()
def download(
    dataset: Annotated[str, typer.Argument(help="planck-pr3: Planck 2018 half-mission spectra.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, data/planck_pr3.")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(help="Another server that has the same paths.")
    ] = None,
) -> None:
    """Download a public data set, and verify its checksums."""
    from ..io.download import download

    folder = output or Path("data", dataset.replace("-", "_"))
    with Terminal() as terminal:
        download(dataset, folder, mirror=mirror, progress=terminal.progress)
        terminal.say(f"The files are in {folder}. Give that as --data-dir.")


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "agg")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are too small to gain
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="cobaya-smica")
    except SmicaError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: there is not enough memory. Lower `lmax` or nside, or use fewer maps.")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}. Check the path, permissions and disk.")
