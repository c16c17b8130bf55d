"""The `data` and `bins` blocks of an analysis file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from .._util.errors import InputError
from .._util.yaml_file import FileSection, Names, Section, says_none
from ..data.bins import Bins
from ..sky.bandpass import Convention
from ..sky.units import angle_in, is_plain_number, unit_factor
from .filter_schema import TransferKey
from .map_schema import ChannelMapKeys, MapKeys
from .simulation_schema import Simulation

Quantity = Literal["cl", "dl"]

_RELEASES = ("sacc", "candl", "cmblikes")
SOURCES = ("maps", "tables", "simulation", *_RELEASES)
# The sources that take each key, if not all do.
_DATA_KEYS = {
    "shared_sky": ("tables", "sacc"),
    "modes": ("tables", "sacc"),
    "lensing_template": ("maps", "tables", "sacc"),
    "transfer": ("maps", "tables"),
    "averaged_te": ("tables", *_RELEASES),
    "aberration": ("maps", "tables", *_RELEASES),
    "super_sample": ("maps", "tables", *_RELEASES),
}
_CHANNEL_KEYS = {
    "fields": ("tables", "simulation", *_RELEASES),
    "splits": ("tables",),
    "transfer": ("maps", "tables"),
    "survey": ("tables", "sacc"),
    "fsky": ("maps", "tables", "simulation", "sacc"),
    "fsky_pol": ("maps", "tables", "simulation", "sacc"),
}


def _spectrum_unit(unit: str) -> str:
    unit_factor(unit)
    return unit


def _width(fwhm: float | str) -> float | str:
    """A number of arcmin. Text with a unit stays text, which marks the unit as stated."""
    if not angle_in("arcmin", fwhm) >= 0:
        raise ValueError("give the beam's width, or 0 for no beam.")
    return float(fwhm) if is_plain_number(fwhm) else fwhm


Unit = Annotated[str, AfterValidator(_spectrum_unit)]
Width = Annotated[float | str, AfterValidator(_width)]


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


class BeamFile(FileSection):
    squared: bool | None = None
    extension: str | None = None
    column: str | None = None


class BandpassFile(FileSection):
    extension: str | None = None
    column: str | None = None
    unit: str | None = None
    response: Convention | None = None


class ChannelSection(Range, ChannelMapKeys):
    name: str
    frequency: float | None = None
    fsky: float | None = None
    fsky_pol: float | None = None
    bandpass: BandpassFile | None = None
    beam: BeamFile | None = None
    fwhm: Width | None = None
    tracers: list[str] | None = None
    tracers_pol: list[str] | None = None
    maps: Names = []
    beam_pol: BeamFile | None = None
    transfer: TransferKey = None
    fields: Names | None = None
    splits: Names | None = Field(None, min_length=1)
    survey: str | None = None
    effective_frequencies: dict[str, float] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_beam(self) -> Self:
        if self.beam and self.fwhm:
            raise ValueError("give `beam` or `fwhm`, not both.")
        if self.bandpass and self.effective_frequencies:
            raise ValueError("give `bandpass` or `effective_frequencies`, not both.")
        return self


class PairSection(Range):
    channels: tuple[str, str] = ("*", "*")
    spectrum: Names = Field([""], min_length=1)
    use: bool = True

    @model_validator(mode="after")
    def _range_or_nothing(self) -> Self:
        if not self.use and (self.lmin, self.lmax) != (None, None):
            raise ValueError("`use: false` leaves out every l. Remove it, or `lmin` and `lmax`.")
        return self


class SharedSkySection(Section):
    surveys: tuple[str, str]
    fsky: float


class Tables(Section):
    spectra: str
    splits: list[str] = Field([""], min_length=1)
    column: str | None = None
    extension: str | None = None
    quantity: Quantity | None = None
    unit: Unit | None = None
    beams: BeamFile | None = None
    nside: int | None = Field(None, ge=1)

    @field_validator("beams", "nside", mode="before")
    @classmethod
    def _none(cls, value: Any) -> Any:
        return None if says_none(value) else value


class Sacc(FileSection):
    quantity: Quantity | None = None
    unit: Unit = "uK2"
    windows: Quantity | None = None
    response: Convention = "intensity"
    covariance: bool | None = None
    covariance_file: str | None = None
    noise_file: str | None = None
    fiducial_file: str | None = None

    @property
    def companions(self) -> dict[str, str]:
        """The other files that it names."""
        keys = {"covariance_file", "noise_file", "fiducial_file"}
        return self.model_dump(include=keys, exclude_none=True)

    @model_validator(mode="after")
    def _only_for_other_pipelines(self) -> Self:
        if not self.quantity and (keys := self.model_fields_set - {"file", "quantity", "unit"}):
            raise ValueError(f"`{min(keys)}` is for another pipeline's file. Give its `quantity`.")
        return self


class Candl(FileSection):
    variant: str | None = None
    data_selection: Names | None = None


class Cmblikes(FileSection):
    maps_use: Names | None = None
    use_min: int | None = None
    use_max: int | None = None


class LensingTemplate(Section):
    channel: str
    spectrum: str | dict[str, Any]


class Data(MapKeys):
    channels: list[ChannelSection] = []
    pairs: list[PairSection] = []
    tables: Tables | None = None
    sacc: Sacc | None = None
    simulation: Simulation | None = None
    candl: Candl | None = None
    cmblikes: Cmblikes | None = None
    fields: Names = ["T"]
    transfer: TransferKey = None
    shared_sky: list[SharedSkySection] = []
    modes: list[float] | None = None
    averaged_te: bool = False
    lensing_template: LensingTemplate | None = None
    aberration: float = Field(0.0, ge=-0.01, le=0.01)
    super_sample: float = Field(0.0, ge=0, le=0.01)

    @property
    def has_maps(self) -> bool:
        return any(channel.maps for channel in self.channels)

    @field_validator("simulation", mode="before")
    @classmethod
    def _bare_key(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if len(kinds := [kind for kind in SOURCES if self._has(kind)]) != 1:
            raise ValueError(
                "give exactly one of the channels' `maps`, `tables`, `sacc`, `candl`, `cmblikes` "
                "and `simulation`."
            )
        given = self.model_fields_set.union(*(c.model_fields_set for c in self.channels))
        misplaced = given & {*MapKeys.model_fields, *ChannelMapKeys.model_fields}
        if misplaced and not self.has_maps:
            raise ValueError(f"`{min(misplaced)}` applies only to `maps`. Remove it.")
        own = {key for channel in self.channels for key in channel.model_fields_set}
        for keys, table in ((self.model_fields_set, _DATA_KEYS), (own, _CHANNEL_KEYS)):
            if wrong := sorted(key for key in keys if kinds[0] not in table.get(key, SOURCES)):
                whose = "a channel's " if table is _CHANNEL_KEYS else ""
                raise ValueError(f"{whose}`{wrong[0]}` does not apply to `{kinds[0]}`. Remove it.")
        if self.has_maps and any("spectrum" in pair.model_fields_set for pair in self.pairs):
            raise ValueError("a pair's `spectrum` does not apply to `maps`. Remove it.")
        return self

    def _has(self, kind: str) -> bool:
        return self.has_maps if kind == "maps" else bool(getattr(self, kind))

    @model_validator(mode="after")
    def _transfer_is_stated(self) -> Self:
        """A beam or a pixel window that is left in gives a good chi² and a wrong cosmology."""
        if not self.tables:
            return self
        stated = [bool(c.beam or c.beam_pol) or c.fwhm is not None for c in self.channels]
        remedies = []
        if "beams" not in self.tables.model_fields_set and not any(stated):
            remedies.append(
                "whether the beams are still in the spectra: give `beams`, or each channel's "
                "`beam` or `fwhm`, or `beams: none` if they have been removed"
            )
        if "nside" not in self.tables.model_fields_set:
            remedies.append(
                "whether the pixel window is still in the spectra: give the maps' `nside`, or "
                "`nside: none` if it has been removed"
            )
        if remedies:
            raise ValueError(f"`tables` must say {'; and '.join(remedies)}.")
        return self
