"""The analysis file."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..data.bins import Bins
from ..data.errors import InputError
from ..data.yaml_file import Section

Quantity = Literal["cl", "dl"]
Unit = Literal["uK2", "mK2", "K2"]


class Range(Section):
    lmin: int | None = None
    lmax: int | None = None


class BinsSection(Range):
    width: int | None = None
    edges: list[int] | None = None

    def build(self) -> Bins:
        if self.edges is not None and (self.lmin, self.lmax, self.width) == (None,) * 3:
            return Bins.from_edges(self.edges)
        if self.edges is not None or self.lmin is None or self.lmax is None or self.width is None:
            raise InputError("bins: give `lmin`, `lmax` and `width`, or else only `edges`.")
        return Bins.linear(self.lmin, self.lmax, self.width)


class FileSection(Section):
    """A path alone, or a mapping with `file` and options."""

    file: str

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class BeamFile(FileSection):
    squared: bool = False
    extension: str | None = None


class ChannelSection(Range):
    name: str
    frequency: float | None = None
    fsky: float | None = None
    bandpass: str | None = None
    beam: BeamFile | None = None
    fwhm: float | None = Field(None, gt=0)
    tracers: list[str] | None = None

    @model_validator(mode="after")
    def _one_beam(self) -> Self:
        if self.beam and self.fwhm:
            raise ValueError("give `beam` or `fwhm`, not both.")
        return self


class PairSection(Range):
    channels: tuple[str, str]


class Tables(Section):
    spectra: str
    splits: list[str] = Field([""], min_length=1)
    column: str = "TT"
    quantity: Quantity = "cl"
    unit: Unit = "uK2"
    beams: BeamFile | None = None
    nside: int | None = None


class Sacc(FileSection):
    quantity: Quantity | None = None
    unit: Unit = "uK2"


class Simulation(Section):
    frequencies: list[int] = [100, 143, 217, 353, 545]
    fsky: float = 0.5
    splits: int = Field(2, ge=1)
    seed: int = Field(0, ge=0)
    decorrelated: bool = True
    cosmology: dict[str, float] = {}


class Data(Section):
    channels: list[ChannelSection] = []
    pairs: list[PairSection] = []
    tables: Tables | None = None
    sacc: Sacc | None = None
    simulation: Simulation | None = None

    @field_validator("simulation", mode="before")
    @classmethod
    def _bare_key(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.tables, self.sacc, self.simulation)) != 1:
            raise ValueError("give exactly one of `tables`, `sacc` and `simulation`.")
        return self


class Mismatch(Section):
    draws: int = Field(100, ge=2, le=100_000)
    subsets: list[list[str]] = []


class AnalysisFile(Section):
    data: Data
    bins: BinsSection = BinsSection()
    model: dict[str, Any] | str | None = None
    mismatch: Mismatch | None = None
    cobaya: str | None = None
    frozen: bool = True
    reference: str | None = None
    label: str | None = None
