"""Catalogues of sources, and directions in the maps' frame."""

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
        column = (
            _fits_columns(path) if is_fits(path) else read_table(path, expect=_LONGITUDES).named
        )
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


def _fits_columns(path: PathLike) -> Callable[[Sequence[str]], np.ndarray | None]:
    with open_fits(path) as hdus:
        tables = [hdu.data for hdu in hdus if hasattr(hdu, "columns")]
        columns = {name.upper(): np.array(t[name]) for t in tables[:1] for name in t.names}
    return lambda names: next(
        (columns[n.upper()].astype(float) for n in names if n.upper() in columns), None
    )
