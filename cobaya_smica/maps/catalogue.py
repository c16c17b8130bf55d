"""Catalogues of sources, and directions in the maps' frame."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data.errors import InputError, blame
from ..data.files import PathLike, is_fits
from ..data.tables import read_table
from .healpix_file import open_fits

_POSITIONS = {
    "galactic": (("GLON", "l"), ("GLAT", "b")),
    "equatorial": (("RA", "RAdeg", "RAJ2000"), ("DEC", "DEdeg", "decdeg", "DEJ2000", "DECJ2000")),
    None: (("lon", "longitude"), ("lat", "latitude")),
}
_LONGITUDES = [name for names, _ in _POSITIONS.values() for name in names]
_ANGLES = {
    **dict.fromkeys(("arcmin", "arcminute", "amin"), 1 / 60),
    **dict.fromkeys(("arcsec", "arcsecond", "asec"), 1 / 3600),
    **dict.fromkeys(("rad", "radian"), 180 / np.pi),
    **dict.fromkeys(("h", "hr", "hour", "hourangle"), 15.0),
}
_Columns = Callable[[Sequence[str]], np.ndarray | None]
_ASTROPY = {"galactic": "galactic", "equatorial": "icrs", "ecliptic": "barycentricmeanecliptic"}


def unit_vectors(
    lon: np.ndarray, lat: np.ndarray, source: str | None, frame: str | None
) -> np.ndarray:
    """``[point, axis]`` in `frame`, of degrees in the frame `source`. None is the maps' own."""
    if source and frame and source != frame:
        from astropy.coordinates import SkyCoord

        place = SkyCoord(lon, lat, unit="deg", frame=_ASTROPY[source]).transform_to(_ASTROPY[frame])
        lon, lat = place.spherical.lon.deg, place.spherical.lat.deg
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def read_catalogue(
    path: PathLike, frame: str | None, radius: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each source's direction, and its hole's radius in degrees: `radius`, or else a column."""
    with blame(path):
        column = _fits_columns(path) if is_fits(path) else _text_columns(path)
        found: dict[str | None, Any] = {
            s: [column(names) for names in pair] for s, pair in _POSITIONS.items()
        }
        usable = [s for s, pair in found.items() if all(c is not None for c in pair)]
        if not usable:
            raise InputError(
                "it has no positions. Head its columns GLON and GLAT, RA and DEC, or (in the "
                "maps' own frame) lon and lat, in degrees."
            )
        source = frame if frame in usable else usable[0]
        if source == "equatorial" and frame is None:
            raise InputError(
                "it has RA and DEC, but the maps do not state their frame. Set `frame`."
            )
        lon, lat = found[source]
        radii = column(("radius",)) if radius is None else np.full(lon.size, radius)
        if radii is None:
            raise InputError("give `radius` in degrees, as a key or as a column.")
        bad = ~(np.isfinite(lon) & (np.abs(lat) <= 90) & (radii > 0) & (radii <= 30))
        if bad.any():
            raise InputError(
                f"source {bad.argmax() + 1} has no valid position and radius. Give degrees, with "
                "radii up to 30."
            )
    return unit_vectors(lon, lat, source, frame), radii


def _degrees(values: np.ndarray, unit: str | None) -> np.ndarray:
    return values.astype(float) * _ANGLES.get((unit or "").lower().rstrip("s"), 1.0)


def _text_columns(path: PathLike) -> _Columns:
    table = read_table(path, expect=_LONGITUDES)

    def column(names: Sequence[str]) -> np.ndarray | None:
        if (index := table.find(names)) is None:
            return None
        unit = table.unit(index)
        hint = re.search("arc-?(min|sec)", " ".join(table.above), re.IGNORECASE)
        if hint and "radius" in names and not re.match("deg|a|rad$", unit, re.IGNORECASE):
            raise InputError(
                f"its header mentions {hint[0]}, so the unit of the radii is unclear. Head their "
                "column `radius [deg]` or `radius [arcmin]`."
            )
        return _degrees(table.column(index), unit)

    return column


def _fits_columns(path: PathLike) -> _Columns:
    with open_fits(path) as hdus:
        tables = [hdu for hdu in hdus if hasattr(hdu, "columns")][:1]
        columns = {
            c.name.upper(): (np.array(t.data[c.name]), c.unit) for t in tables for c in t.columns
        }
    return lambda names: next(
        (_degrees(*columns[n.upper()]) for n in names if n.upper() in columns), None
    )
