"""The commands that work on maps alone, with no fit."""

import glob
from pathlib import Path
from typing import Annotated

import typer

from .._util.errors import InputError
from .app import AnalysisPath, DataDir, Force, app, check_free
from .terminal import Terminal


@app.command()
def mask(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="A HEALPix or CAR mask, or a YAML file with a `mask` block."
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "mask.fits"
    ),
    column: Annotated[list[str] | None, typer.Option(help="Repeat it for a union.")] = None,
    extension: Annotated[str | None, typer.Option(help="The FITS extension's name.")] = None,
    catalogue: Annotated[Path | None, typer.Option(help="A table of sources to mask.")] = None,
    radius: Annotated[float | None, typer.Option(help="Of their holes, in degrees.")] = None,
    latitude: Annotated[float | None, typer.Option(help="Mask |b| below this, in degrees.")] = None,
    smooth: Annotated[
        float | None, typer.Option(help="FWHM in degrees, before a threshold.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="Keep what lies above this.")] = None,
    keep: Annotated[float | None, typer.Option(help="Or keep this share of the sky.")] = None,
    apodise: Annotated[float | None, typer.Option(help="The taper's width, in degrees.")] = None,
    taper: Annotated[str | None, typer.Option(help="gaussian, cosine or smooth.")] = None,
    nside: Annotated[int | None, typer.Option(help="By default, the finest file's.")] = None,
    frame: Annotated[str | None, typer.Option(help="galactic, equatorial or ecliptic.")] = None,
    data_dir: DataDir = None,
    force: Force = False,
) -> None:
    """Make a mask, draw it, and give its sky fractions."""
    given = {key: value for key, value in locals().items() if value is not None}
    from ..analysis.map_outputs import mask_figure, write_mask

    check_free(output, force)
    check_free(mask_figure(output), force)
    options = {
        k: v
        for k, v in given.items()
        if k not in ("source", "output", "nside", "data_dir", "force")
    }
    with Terminal() as terminal:
        terminal.progress("Making the mask", 0, None)
        description = write_mask(source, options, output, nside, data_dir)
        terminal.progress("Making the mask", 1, 1)
        terminal.say(f"{output}: {description}")


@app.command()
def correlate(
    first: Annotated[Path, typer.Argument(metavar="MAP", help="A HEALPix or CAR map.")],
    others: Annotated[
        list[Path], typer.Argument(metavar="OTHER...", help="Maps to compare it with.")
    ],
    mask: Annotated[Path | None, typer.Option(help="A HEALPix or CAR mask.")] = None,
    lmax: Annotated[int | None, typer.Option(help="By default, twice the lowest nside.")] = None,
    width: Annotated[int, typer.Option(help="Of the bins, if --lmax is given.")] = 20,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The stem of the table and the figures.")
    ] = Path("correlation"),
) -> None:
    """Correlate a map with others by multipole, beside the level of chance."""
    from .._util.outputs import Outputs, figures, has_header
    from ..data.bins import Bins
    from ..maps.correlation import correlate
    from ..report.map_plots import write_correlations

    bins = Bins.linear(2, lmax, width) if lmax else None
    curves = {
        (first.name, str(other)): correlate(first, other, bins, mask=mask) for other in others
    }
    table, terminal = output.with_name(f"{output.name}.csv"), Terminal()
    names = [glob.escape(name) for name in (table.name, *figures(output.name))]
    ours = has_header(table, "map,other,ell,correlation,")
    inputs = [first, *others, *filter(None, [mask])]
    with Outputs(output.parent, names, inputs, terminal, unrecorded=ours):
        write_correlations(curves, output)
    terminal.say(f"The results are in {output}.csv and {output}.png")


@app.command()
def transfer(
    analysis: AnalysisPath,
    unfiltered: Annotated[
        Path | None,
        typer.Option(help="The simulated skies: a path with {seed}, and {field}, {lmin}, {lmax}."),
    ] = None,
    filtered: Annotated[
        Path | None, typer.Option(help="The same skies, filtered. It may have {channel} too.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="By default, the file that the analysis names."),
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(help="Only write skies for you to filter, in this folder.")
    ] = None,
    skies: Annotated[
        int | None, typer.Option(min=5, max=10_000, help="To draw for each band: 50 by default.")
    ] = None,
    bands: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Of multipoles, to draw apart: 5 by default."),
    ] = None,
    data_dir: DataDir = None,
    force: Force = False,
) -> None:
    """Estimate the filters' transfer function from simulated skies."""
    from ..analysis.stages import Analysis
    from ..analysis.transfer_outputs import TransferJob
    from ..simulation.transfer_skies import BANDS, SKIES

    if (unfiltered is None) != (filtered is None):
        raise InputError("give both --unfiltered and --filtered.")
    if (unfiltered and (draw or skies or bands)) or (draw and output):
        raise InputError(
            "--draw, --skies and --bands make skies, and --unfiltered, --filtered and -o use them. "
            "Run one step at a time."
        )
    with Terminal() as terminal:
        job = TransferJob(analysis, Analysis(analysis, Path(), data_dir=data_dir).source, terminal)
        if draw:
            job.draw(draw, skies or SKIES, bands or BANDS)
            return
        if (output := output or job.default_output).suffix != ".npz":
            raise InputError(f"{output}: a transfer function is a NumPy archive. End -o in .npz.")
        check_free(output, force)
        check_free(output.with_suffix(".csv"), force)
        if unfiltered and filtered:
            job.from_files(unfiltered, filtered, output)
        else:
            job.from_filter(skies or SKIES, bands or BANDS, output)
