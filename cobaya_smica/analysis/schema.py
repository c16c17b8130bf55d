"""The analysis file."""

from typing import Any, Literal

from pydantic import Field

from .._util.yaml_file import Names, Section
from .data_schema import BinsSection, Data
from .map_schema import MaskBlock


class ComponentMaps(Section):
    channel: str | None = None
    fwhm: float | None = Field(default=None, ge=0)
    nside: int | None = None
    grid: Literal["healpix", "car"] | None = None
    correlate: Names = []


class MaskFile(Section):
    mask: MaskBlock
    nside: int | None = None
    frame: str | None = None


class Mismatch(Section):
    draws: int = Field(100, ge=2, le=100_000)
    subsets: list[list[str]] = []


class AnalysisFile(Section):
    data: Data
    bins: BinsSection = BinsSection()
    model: dict[str, Any] | str | None = None
    mismatch: Mismatch | None = None
    component_maps: ComponentMaps | bool = True
    cobaya: str | None = None
    frozen: bool = True
    accept_bad_fit: bool = False
    reference: str | None = None
    label: str | None = None
