"""From an analysis file's `data` to a survey of maps, and from a fit to files of maps."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..data.channel import Bandpass
from ..data.errors import InputError, blame
from ..data.files import PathLike, locate
from ..data.progress import Reporter
from ..data.yaml_file import read_yaml, validate
from ..fitting.result import Fit
from ..maps.components import component_maps
from ..maps.correlation import correlate
from ..maps.healpix_file import write_map
from ..maps.map_channel import Beam, MapChannel
from ..maps.masks import Mask, describe_mask, make_mask
from ..maps.pixels import check_nside
from ..maps.survey import Survey, common_frame
from .schema import BeamFile, ChannelSection, ComponentMaps, Data, MaskFile

_CHANNEL_KEYS = {
    "fwhm",
    "unit",
    "conversion",
    "calibration",
    "efficiency",
    "columns",
    "lmin",
    "lmax",
}
_SURVEY_KEYS = {"fields", "frame", "pixel_window", "remove_dipole", "purify", "check_units"}


def read_masks(block: object, folder: Path, key: str = "mask") -> list[Mask] | None:
    """The masks of a path, a mapping, or a list of those."""
    if block is None:
        return None
    items = block if isinstance(block, list) else [block]
    with blame(key):
        return [
            validate(Mask, {"file": m} if isinstance(m, str) else m).under(folder) for m in items
        ]


def read_survey(
    data: Data, folder: Path, bandpass: Callable[[ChannelSection], Bandpass | None]
) -> Survey:
    def path(name: str) -> Path:
        return folder / Path(name).expanduser()

    def beam(file: BeamFile | None) -> Beam | None:
        return Beam(path(file.file), file.squared, file.extension) if file else None

    channels = []
    for section in data.channels:
        with blame(f"channel {section.name}"):
            if section.frequency is None or not section.maps:
                raise InputError("give its `frequency` and its `maps`.")
            if section.fsky or section.fsky_pol:
                raise InputError("with maps, `fsky` comes from the mask. Remove it.")
            channels.append(
                MapChannel(
                    section.name,
                    section.frequency,
                    [path(name) for name in section.maps],
                    beam=beam(section.beam),
                    beam_pol=beam(section.beam_pol),
                    mask=read_masks(section.mask, folder),
                    mask_pol=read_masks(section.mask_pol, folder, "mask_pol"),
                    bandpass=bandpass(section),
                    **section.model_dump(include=_CHANNEL_KEYS, exclude_none=True),
                )
            )
    return Survey(
        channels,
        mask=read_masks(data.mask, folder),
        mask_pol=read_masks(data.mask_pol, folder, "mask_pol"),
        **data.model_dump(include=_SURVEY_KEYS, exclude_none=True),
    )


def write_component_maps(
    survey: Survey,
    fit: Fit,
    options: ComponentMaps,
    others: Sequence[Path],
    folder: Path,
    reporter: Reporter,
) -> list[str]:
    """Write maps/ in the output folder, and return the names of its files."""
    from ..report.map_plots import mollweide, write_correlations

    files, curves = [], {}
    settings = options.model_dump(exclude={"correlate"})
    for one in component_maps(survey, fit, reporter=reporter, **settings):
        stem = f"maps/{one.component}_{one.kind}"
        one.save(folder / f"{stem}.fits")
        title = f"{one.component} in {one.channel}, {one.kind.replace('wiener', 'Wiener')}"
        titles = (
            [title] if one.field == "T" else [f"{title}: {one.field} modes of {s}" for s in "QU"]
        )
        mollweide(list(one.values), titles, "µK", folder / stem)
        files += [f"{stem}.fits", f"{stem}.png"]
        if one.field == "T" and one.kind == "wiener":
            for other in others:
                curves[one.component, other.name] = correlate(
                    folder / f"{stem}.fits", other, fit.spectra.bins
                )
    if curves:
        write_correlations(curves, folder / "maps" / "correlation")
        files += [f"maps/correlation.{suffix}" for suffix in ("csv", "pdf", "png")]
    return files


def write_mask(
    source: Path | None, options: dict, output: Path, nside: int | None, data_dir: PathLike | None
) -> str:
    """Make the mask of a YAML file, or of a HEALPix file and `options`, and describe it."""
    from ..report.map_plots import mollweide

    frame = options.pop("frame", None)
    if source is not None and source.suffix.lower() in (".yaml", ".yml"):
        with blame(source):
            if options:
                raise InputError(f"put `{next(iter(options))}` in this file, or give a FITS file.")
            content = read_yaml(source)
            if isinstance(data := content.get("data"), dict):  # an analysis file
                content = {key: data[key] for key in ("mask", "frame") if key in data}
            file = validate(MaskFile, content)
            masks = read_masks(file.mask, Path(data_dir or source.parent)) or []
        nside, frame = nside or file.nside, frame or file.frame
    else:
        masks = [Mask(file=locate(source) if source else (), **options)]
    headers = [header for mask in masks for header in mask.headers()]
    if not (nside := nside or max((header.nside for header in headers), default=0)):
        raise InputError("this mask has no HEALPix file to take its size from. Give --nside.")
    frame = common_frame(headers, frame)
    weights = make_mask(masks, check_nside(nside), frame)
    write_map(output, {"MASK": weights}, units=[""], frame=frame)
    stem = output.with_name(output.name.removesuffix(".gz")).with_suffix("")
    mollweide([weights], [stem.name], "", stem)
    return describe_mask(weights)
