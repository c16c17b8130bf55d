"""Files of maps that the commands write: components and masks."""

from collections.abc import Sequence
from pathlib import Path

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from .._util.outputs import check_not_input
from .._util.progress import Reporter
from .._util.yaml_file import read_yaml, validate
from ..maps.components import component_maps
from ..maps.correlation import correlate
from ..maps.grid import Grid
from ..maps.healpix import Healpix
from ..maps.map_file import common_frame, open_file, write_file
from ..maps.masks import Mask, describe_mask, mask_on, mask_paths, unrotated_headers
from ..maps.survey import Survey
from ..results.fit import Fit
from .map_source import read_masks
from .schema import ComponentMaps, MaskFile


def write_component_maps(
    survey: Survey,
    fit: Fit,
    options: ComponentMaps,
    others: Sequence[Path],
    folder: Path,
    reporter: Reporter,
) -> list[str]:
    """Write maps/ in the output folder, and return the names of its files."""
    from ..report.map_plots import draw_component, save_map, write_correlations

    files, curves = [], {}
    settings = options.model_dump(exclude={"correlate"})
    for one in component_maps(survey, fit, reporter=reporter, **settings):
        stem = f"maps/{one.component}_{one.kind}"
        one.save(folder / f"{stem}.fits")
        save_map(draw_component(one), folder / stem)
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


def mask_figure(output: Path) -> Path:
    """Where the figure of the mask at `output` goes."""
    figure = output.with_name(output.name.removesuffix(".gz")).with_suffix(".png")
    if figure.name.lower() == output.name.lower().removesuffix(".gz"):
        raise InputError(
            f"{output}: a mask is a FITS file. End -o in .fits: its figure goes beside."
        )
    return figure


def write_mask(
    source: Path | None, options: dict, output: Path, nside: int | None, data_dir: PathLike | None
) -> str:
    """Make the mask of a YAML file, or of a FITS file and `options`, and describe it.

    Without an `nside`, it has the pixels of an analysis file's CAR maps, or of its finest file.
    """
    from ..report.map_plots import mollweide, save_map

    frame, maps = options.pop("frame", None), []
    if source is not None and source.suffix.lower() in (".yaml", ".yml"):
        with blame(source):
            if options:
                raise InputError(f"put `{next(iter(options))}` in this file, or give a FITS file.")
            content = read_yaml(source)
            if isinstance(data := content.get("data"), dict):  # an analysis file
                content = {key: data[key] for key in ("mask", "frame") if key in data}
                maps = [Path(data_dir or source.parent, name) for name in _first_maps(data)]
            file = validate(MaskFile, content)
            masks = read_masks(file.mask, Path(data_dir or source.parent)) or []
        nside, frame = nside or file.nside, frame or file.frame
    else:
        masks = [Mask(file=locate(source) if source else (), **options)]
    for written in (output, mask_figure(output)):
        check_not_input(written, [*mask_paths(masks), *filter(None, [source])])
    frame = common_frame(unrotated_headers(masks), frame)
    grids: list[Grid] = [Healpix(nside)] if nside else []
    grids = grids or [g for m in maps if m.is_file() and len((g := open_file(m).grid).shape) > 1]
    if not (grids := grids or [header.grid for mask in masks for header in mask.headers()]):
        raise InputError("this mask has no file to take its pixels from. Give --nside.")
    grid = min(grids, key=lambda own: own.pixel)
    grid = grid.in_frame(grid.frame or frame)
    weights = mask_on(grid, masks, frame)
    write_file(output, grid, {"MASK": weights}, units=[""])
    stem = mask_figure(output).with_suffix("")
    save_map(mollweide([weights], grid, [stem.name], ""), stem)
    return describe_mask(weights, grid)


def _first_maps(data: dict) -> list[str]:
    """The first map of each channel in a `data` block that has not been validated."""
    given = (c.get("maps") for c in data.get("channels") or () if isinstance(c, dict))
    return [str(maps[0] if isinstance(maps, list) else maps) for maps in given if maps]
