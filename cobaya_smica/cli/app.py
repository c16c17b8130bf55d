"""The application, and the arguments that its commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

AnalysisPath = Annotated[Path, typer.Argument(metavar="ANALYSIS.yaml", help="The analysis file.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="The output folder. By default, the file's name with _output."
    ),
]
DataDir = Annotated[
    Path | None, typer.Option(help="The folder that the paths under `data` are relative to.")
]
