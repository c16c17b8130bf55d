"""The `simulation` block of an analysis file."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from .._util.yaml_file import FileSection, Names, Section
from ..sky.units import is_plain_number
from .map_schema import MaskBlock


class ForegroundMaps(FileSection):
    unit: str | None = None
    frequencies: Names = []

    @model_validator(mode="after")
    def _named_files(self) -> Self:
        if not all(map(is_plain_number, self.frequencies)):
            raise ValueError(
                "give `frequencies` as numbers of GHz, as the files' names spell them."
            )
        if self.frequencies and "{frequency}" not in self.file:
            raise ValueError("with `frequencies`, the path needs {frequency}, for each one.")
        if not self.frequencies and "{channel}" not in self.file:
            raise ValueError(
                "the path needs {channel}, for each one's name, or {frequency} and `frequencies`."
            )
        return self


class HitsMap(FileSection):
    column: str | None = None


class Simulation(Section):
    sky: str = "planck"
    instrument: str | list[dict[str, Any]] = "planck"
    frequencies: list[int] | None = None
    detectors: dict[str, dict[str, Any]] = {}
    scale: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    foregrounds: ForegroundMaps | None = None
    hits: HitsMap | None = None
    frame: str | None = None
    fsky: float = Field(default=0.5, gt=0, le=1)
    mask: MaskBlock | None = None
    nside: int | None = None
    splits: int = Field(default=2, ge=1)
    seed: int = Field(default=0, ge=0)
    decorrelated: bool = True
    birefringence: float = Field(default=0.0, ge=-45, le=45)
    cosmology: dict[str, float] = {}
