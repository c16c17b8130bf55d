"""The command that trains an emulator."""

import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from .app import Force, app, check_free
from .terminal import Terminal


@app.command()
def emulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "emulator.npz"
    ),
    vary: Annotated[
        list[str] | None,
        typer.Option(
            help="A further CAMB parameter: nnu, NAME=LOW:HIGH, or that and the shell's :LOW:HIGH."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="A fixed argument of CAMB, as NAME=VALUE.")
    ] = None,
    lmax: Annotated[int, typer.Option(help="The spectrum is given below this multipole.")] = 3001,
    degree: Annotated[int, typer.Option(help="Of the polynomials.")] = 5,
    wide: Annotated[
        bool,
        typer.Option("--wide", help="Add a far wider tier, for runs that stop below l = 1000."),
    ] = False,
    force: Force = False,
) -> None:
    """Train and validate an emulator of CAMB, for ΛCDM and any further parameters."""
    from ..cosmology.training import Training, train

    check_free(output, force)
    training = Training.parse(vary or [], settings or [], lmax=lmax, degree=degree, wide=wide)
    cache = output.with_name(output.name + ".runs")
    with Terminal() as terminal:
        emulator = train(training, cache=cache, progress=terminal.progress)
        emulator.save(output)
        shutil.rmtree(cache)
        checks: Any = emulator.header["validation"]
        rows = [
            [name, *(f"{check[name]:.1e}" if name in check else "" for check in checks)]
            for name in checks[0]
        ]
        note = "chi2 is for a full sky with no noise; share is that over the chi² from the centre."
        terminal.table(
            "Largest errors on unseen points",
            [["", "core", "shell", "wide"][: len(rows[0])], *rows],
            note,
        )
        terminal.say(f"Use it as `cobaya_smica.Emulator: {{file: {output}}}`.")
