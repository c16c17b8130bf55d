"""The `simulation` block of an analysis file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .._util.yaml_file import FileSection, Names, Section
from ..sky.units import is_plain_number
from .filter_schema import SimulatedFilterBlock
from .map_schema import HitsMap, MaskBlock, Weighting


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


class CarPixels(Section):
    """A resolution in arcmin, alone or with the patch's limits in degrees."""

    resolution: float = Field(ge=0.1, le=600)
    dec: tuple[float, float] = (-90, 90)
    ra: tuple[float, float] = (-180, 180)
    rings: Literal["fejer", "clenshaw_curtis"] = "fejer"

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"resolution": value}

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if not -90 <= self.dec[0] <= self.dec[1] - self.resolution / 30 < self.dec[1] <= 90:
            raise ValueError("give `dec` from south to north, in degrees from -90 to 90.")
        if not all(abs(ra) <= 360 for ra in self.ra):
            raise ValueError("give `ra` from west to east, in degrees from -360 to 360.")
        return self


class FootprintKeys(Section):
    hits: HitsMap | None = None
    weighting: Weighting = "uniform"
    frame: str | None = None
    fsky: float = Field(default=0.5, gt=0, le=1)
    mask: MaskBlock | None = None
    nside: int | None = None
    car: CarPixels | None = None

    @property
    def has_maps(self) -> bool:
        return bool(self.nside or self.car)

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        if self.nside and self.car:
            raise ValueError("give `nside` or `car`, not both.")
        return self


class OwnFootprint(FootprintKeys):
    detectors: Names = Field(min_length=1)


class Simulation(FootprintKeys):
    sky: str = "planck"
    instrument: str | list[dict[str, Any]] = "planck"
    frequencies: list[int] | None = None
    detectors: dict[str, dict[str, Any]] = {}
    scale: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    foregrounds: ForegroundMaps | None = None
    footprints: list[OwnFootprint] = []
    filter: SimulatedFilterBlock | None = None
    splits: int = Field(default=2, ge=1)
    seed: int = Field(default=0, ge=0)
    decorrelated: bool = True
    birefringence: float = Field(default=0.0, ge=-45, le=45)
    lensing_template: float = Field(default=0, ge=0, lt=1)
    cosmology: dict[str, float] = {}
