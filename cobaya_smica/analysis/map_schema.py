"""The keys of an analysis file that apply only to maps."""

from typing import Any, Literal

from pydantic import Field, field_validator

from .._util.yaml_file import FileSection, Names, Section

MaskBlock = str | dict[str, Any] | list[str | dict[str, Any]]
Weighting = Literal["uniform", "inverse_variance"]


class HitsMap(FileSection):
    column: str | None = None
    extension: str | None = None


class ChannelMapKeys(Section):
    """Those of one channel: the options of `MapChannel`."""

    columns: Names | None = None
    unit: str | None = None
    conversion: float | None = Field(None, gt=0)
    calibration: float | None = None
    efficiency: float | None = None
    mask: MaskBlock | None = None
    mask_pol: MaskBlock | None = None
    premasked: bool | None = None
    hits: list[HitsMap] | None = Field(None, min_length=1)
    weighting: Weighting | None = None
    convention: Literal["cosmo", "iau"] | None = None
    frame: str | None = None
    pixel_window: bool | None = None

    @field_validator("hits", mode="before")
    @classmethod
    def _one_for_all(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) else value

    @field_validator("convention", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


class MapKeys(Section):
    """Those under `data`: the options of `Survey`."""

    mask: MaskBlock | None = None
    mask_pol: MaskBlock | None = None
    frame: str | None = None
    pixel_window: bool = True
    remove_dipole: bool = True
    purify: bool = True
    premasked: bool | None = None
    check_units: bool = True
    weighting: Weighting = "uniform"
