"""Catalogues of sources, and directions in the maps' frame."""

import re
import warnings
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..io.tables import Column, Table, name_key, read_table
from ..io.text_table import SEXAGESIMAL
from ..sky.units import angle_in, unit_ratio
from .frames import rotation
from .grid import vectors_of

_EPOCH = "(?:j?2000|icrs)?"
# The names of longitude and latitude in each frame, best first. None is the maps' own frame.
_POSITIONS = {
    "galactic": (("glon|gall(?:on)?", "l"), ("glat|galb|gallat", "b")),
    "equatorial": ((f"(?:ra|rightascension){_EPOCH}",), (f"(?:dec?|declination){_EPOCH}",)),
    "ecliptic": (("elon",), ("elat",)),
    None: (("lon|longitude",), ("lat|latitude",)),
}
_SUFFIX = "(deg|degrees|rad|radians|arcmin|arcsec|hours|h|hms|dms)?"


def unit_vectors(
    lon: np.ndarray, lat: np.ndarray, source: str | None, frame: str | None
) -> np.ndarray:
    """``[point, axis]`` in `frame`, of degrees in the frame `source`. None is the maps' own."""
    places = np.radians(np.stack([90 - lat, lon], axis=-1))
    return vectors_of(places) @ rotation(source, frame).T


def read_catalogue(
    path: PathLike, frame: str | None, radius: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each source's direction, and its hole's radius in degrees: `radius`, or else a column."""
    with blame(path):
        table = read_table(path, is_key=_is_longitude)
        found: dict[str | None, Any] = {
            source: [_find(table, names) for names in pair] for source, pair in _POSITIONS.items()
        }
        usable = [source for source, pair in found.items() if all(pair)]
        if not usable:
            raise InputError(
                f"it has no positions. {table.listing} Head them GLON and GLAT, RA and DEC, or "
                "(in the maps' own frame) lon and lat."
            )
        source = frame if frame in usable else usable[0]
        if source in ("equatorial", "ecliptic") and frame is None:
            names = "RA and DEC" if source == "equatorial" else "ecliptic positions"
            raise InputError(f"it has {names}, but the maps do not state their frame. Set `frame`.")
        longitudes, latitudes = found[source]
        lon, lat = _positions(table, longitudes, latitudes, hours=source == "equatorial")
        radii = _radii(table) if radius is None else np.full(lon.size, angle_in("deg", radius))
        bad = ~((np.abs(lon) <= 360) & (np.abs(lat) <= 90) & (radii > 0) & (radii <= 30))
        if bad.any():
            raise InputError(
                f"source {bad.argmax() + 1} has no valid position and radius. Give degrees, with "
                "radii up to 30."
            )
    return unit_vectors(lon, lat, source, frame), radii


def _is_longitude(label: str) -> bool:
    key = name_key(label)
    return any(re.fullmatch(f"(?:{n}){_SUFFIX}", key) for ns, _ in _POSITIONS.values() for n in ns)


def _find(table: Table, names: tuple[str, ...]) -> list[tuple[Column, str]]:
    """The columns of the first name that any has, each with the unit that it states, if any."""
    for name in names:
        matches = [(c, re.fullmatch(f"(?:{name}){_SUFFIX}", c.key)) for c in table.columns]
        if found := [(c, _stated_unit(c) or match[1] or "") for c, match in matches if match]:
            return found
    return []


def _stated_unit(column: Column) -> str:
    """A column's unit, without the epoch that often stands in its place."""
    return re.sub(r"(?i)j?2000(\.0)?|icrs|fk5|^-+$", "", column.unit).strip(" ,;")


def _degrees(columns: list[tuple[Column, str]], sexagesimal: str = "deg") -> np.ndarray:
    """The angles of columns of one name, as VizieR's _RAJ2000 and RAJ2000, which must agree."""
    first, *others = (_column_degrees(column, unit, sexagesimal) for column, unit in columns)
    if any(not np.allclose(first, other, rtol=0, atol=0.01) for other in others):
        names = " and ".join(str(column) for column, _ in columns)
        raise InputError(f"its columns {names} differ. Rename all but the right one.")
    return first


def _column_degrees(column: Column, unit: str, sexagesimal: str) -> np.ndarray:
    if (ratio := unit_ratio(unit or "deg", "deg")) is None:
        raise InputError(
            f"its column {column} is in '{unit}', which is not a known angle. "
            "Head it with one such as [deg], [arcmin] or [rad]."
        )
    if column.cells.dtype.kind != "U" or not SEXAGESIMAL.fullmatch(str(column.cells[0]).strip()):
        return column.values * ratio
    from astropy.coordinates import Angle

    hours = np.isclose(ratio, 15) if unit else sexagesimal == "hourangle"
    degrees = []
    for row, cell in enumerate(map(str, column.cells)):
        try:
            if not SEXAGESIMAL.fullmatch(cell.strip()):  # a decimal could be hours or degrees
                raise ValueError
            with warnings.catch_warnings(action="ignore"):  # of 60.0 seconds
                degrees.append(Angle(cell.replace("''", "s"), "hourangle" if hours else "deg").deg)
        except ValueError:
            raise InputError(
                f"{column.place(row)} has '{cell}' in place of a sexagesimal angle. Mend it."
            ) from None
    return np.array(degrees)


def _positions(
    table: Table,
    longitudes: list[tuple[Column, str]],
    latitudes: list[tuple[Column, str]],
    hours: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes in degrees. `hours` is whether 12:30:00 is an hour angle."""
    lon, lat = _degrees(longitudes, "hourangle" if hours else "deg"), _degrees(latitudes)
    column, unit = longitudes[0]
    if unit or column.cells.dtype.kind == "U":
        return lon, lat
    # Several sources seldom crowd, by chance, into the range of a smaller unit.
    for name, word, crowded, possible in (
        ("rad", "radians?", lon.size >= 5, np.all((np.abs(lon) < 6.3) & (np.abs(lat) < 1.58))),
        ("hourangle", "hours", lon.size >= 10 and np.ptp(lat) > 48, hours and lon.max() <= 24),
    ):
        if possible and (crowded or re.search(rf"(?i)\b{word}\b", table.notes)):
            raise InputError(
                f"its positions may be in {word.rstrip('?')}. State their units in the header, as "
                f"in `{column.label} [{name}]` or `{column.label} [deg]`."
            )
    return lon, lat


def _radii(table: Table) -> np.ndarray:
    if not (columns := _find(table, ("radius",))):
        raise InputError(f"give `radius` in degrees, as a key or as a column. {table.listing}")
    others = " ".join([table.notes, *(c.unit for c in table.columns if _is_longitude(c.label))])
    hint = re.search(r"(?i)arc[- ]?(min|sec)|\brad(ians?)?\b", others)
    if hint and not columns[0][1]:
        raise InputError(
            f"its header mentions {hint[0]}, so the unit of the radii is unclear. Head their "
            "column `radius [deg]` or `radius [arcmin]`."
        )
    return _degrees(columns)
