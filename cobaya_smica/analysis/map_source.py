"""From an analysis file's `data` to a survey of maps, and from a fit to files of maps."""

from collections.abc import Callable
from pathlib import Path

from .._util.errors import InputError, blame
from .._util.yaml_file import validate
from ..io.beams import Beam
from ..maps.hits import Hits
from ..maps.map_channel import MapChannel
from ..maps.masks import Mask
from ..maps.survey import Survey
from ..sky.bandpass import Bandpass
from .data_schema import BeamFile, ChannelSection, Data
from .map_schema import ChannelMapKeys, HitsMap, MapKeys

_FILES = {"mask", "mask_pol", "hits"}
_CHANNEL_KEYS = {"fwhm", "lmin", "lmax", *ChannelMapKeys.model_fields} - _FILES
_SURVEY_KEYS = {"fields", *MapKeys.model_fields} - _FILES


def read_masks(block: object, folder: Path, key: str = "mask") -> list[Mask] | None:
    """The masks of a path, a mapping, or a list of those."""
    if block is None:
        return None
    items = block if isinstance(block, list) else [block]
    with blame(key):
        return [
            validate(Mask, {"file": m} if isinstance(m, str) else m).under(folder) for m in items
        ]


def read_hits(block: HitsMap, folder: Path) -> Hits:
    return Hits(folder / Path(block.file).expanduser(), block.column, block.extension)


def read_survey(
    data: Data, folder: Path, bandpass: Callable[[ChannelSection], Bandpass | None]
) -> Survey:
    def path(name: str) -> Path:
        return folder / Path(name).expanduser()

    def beam(file: BeamFile | None) -> Beam | None:
        return Beam(path(file.file), **file.model_dump(exclude={"file"})) if file else None

    channels, splits = [], max(len(section.maps) for section in data.channels)
    for section in data.channels:
        with blame(f"channel {section.name}"):
            if section.frequency is None or not section.maps:
                raise InputError("give its `frequency` and its `maps`.")
            if section.fsky or section.fsky_pol:
                raise InputError("with maps, `fsky` comes from the mask. Remove it.")
            template = bool(data.lensing_template and data.lensing_template.channel == section.name)
            copies = splits if template and len(section.maps) == 1 else 1
            channels.append(
                MapChannel(
                    section.name,
                    section.frequency,
                    [path(name) for name in section.maps] * copies,
                    beam=beam(section.beam),
                    beam_pol=beam(section.beam_pol),
                    mask=read_masks(section.mask, folder),
                    mask_pol=read_masks(section.mask_pol, folder, "mask_pol"),
                    hits=section.hits and [read_hits(one, folder) for one in section.hits],
                    bandpass=bandpass(section),
                    lensing_template=template,
                    **section.model_dump(include=_CHANNEL_KEYS, exclude_none=True),
                )
            )
    return Survey(
        channels,
        mask=read_masks(data.mask, folder),
        mask_pol=read_masks(data.mask_pol, folder, "mask_pol"),
        **data.model_dump(include=_SURVEY_KEYS, exclude_none=True),
    )
