"""CAR maps in FITS images, as pixell writes them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from .car import Car
from .fits_parts import (
    beam_extension,
    choose_column,
    header_values,
    open_fits,
    own_cards,
    stated_convention,
    write_fits,
)
from .missing import missing_as_nan
from .pixels import CHUNK

_AXES = {"equatorial": ("RA--", "DEC-"), "galactic": ("GLON", "GLAT"), "ecliptic": ("ELON", "ELAT")}
_PLANES: dict[tuple[int, ...], Sequence[str]] = {
    (): "I",
    (2,): "QU",
    (3,): "IQU",
    (3, 3): [a + b for a in "IQU" for b in "IQU"],
}


def car_of(wcs: Any, shape: Sequence[int]) -> Car:
    """The grid of an image of this `shape`, given its `astropy.wcs.WCS`."""
    (lon, lat), remedy = wcs.wcs.ctype, "Reproject it, with pixell for example."
    frame = next((name for name, axes in _AXES.items() if axes == (lon[:4], lat[:4])), None)
    if not (frame and lon[4:] == lat[4:] == "-CAR"):
        raise InputError(f"its axes are '{lon}' and '{lat}', so it is not a CAR map. {remedy}")
    askew = f"its rows do not follow parallels: CRVAL2 must be 0, with no rotation. {remedy}"
    if abs(wcs.wcs.crval[1]) > 1e-9:
        raise InputError(askew)
    wcs.wcs.set()  # which puts angles in degrees
    if wcs.wcs.radesys.startswith(("FK4", "GAPPT")):
        raise InputError(f"its RADESYS is {wcs.wcs.radesys}, and not ICRS or FK5. {remedy}")
    (along, skew), (other_skew, up) = wcs.pixel_scale_matrix
    tilted = wcs.wcs.lonpole % 360 or wcs.wcs.latpole < 0
    if tilted or max(abs(skew), abs(other_skew)) > 1e-9 * abs(along):
        raise InputError(askew)
    if abs((ring := 360 / along) - round(ring)) > 0.01:
        raise InputError(
            f"its pixels of {60 * abs(along):.6g}′ do not divide 360°, so its rows are no parts "
            f"of whole rings. {remedy}"
        )
    first = wcs.wcs.crval + (1 - wcs.wcs.crpix) * [360 / round(ring), up]
    return Car((shape[-2], shape[-1]), (first[1], first[0]), (360 / up, round(ring)), frame)


def wcs_of(grid: Car) -> Any:
    """The inverse of `car_of`. The reference point is in the middle column, as pixell needs."""
    from astropy.wcs import WCS

    wcs, (up, along) = WCS(naxis=2), 360 / np.array(grid.turn)
    middle = (grid.shape[1] - 1) / 2
    wcs.wcs.ctype = [f"{axis}-CAR" for axis in _AXES[grid.frame or "equatorial"]]
    wcs.wcs.cdelt = along, up
    wcs.wcs.crval = (grid.first[1] + middle * along + 180) % 360 - 180, 0
    wcs.wcs.crpix = middle + 1, round(1 - grid.first[0] / up, 4)
    return wcs


class Plane(NamedTuple):
    """The number of an image's extension, its index on the leading axes, and its unit."""

    number: int
    leading: tuple[int, ...]
    unit: str


def sky_images(hdus: Any) -> list[int]:
    """The numbers of the parts that are images with sky coordinates."""
    return [
        number
        for number, hdu in enumerate(hdus)
        if hdu.is_image and len(hdu.shape) > 1 and "CTYPE1" in hdu.header
    ]


@dataclass(frozen=True)
class CarFile:
    """The layout of a file of CAR images. Its pixels are read on demand.

    Attributes
    ----------
    columns
        The planes of the first image, as I, Q and U or else by their numbers from 1; and any later
        image of the same pixels, by the name of its extension.
    iau
        Whether U has the IAU's sign, which is the opposite of HEALPix's.
    """

    path: Path
    grid: Car
    columns: Mapping[str, Plane]
    iau: bool

    @property
    def frame(self) -> str | None:
        return self.grid.frame

    @classmethod
    def describe(cls, path: PathLike, hdus: Any, numbers: Sequence[int]) -> "CarFile":
        """Of the images of these `numbers`."""
        from astropy.wcs import WCS

        first = hdus[numbers[0]]
        cards = header_values(hdus[0].header) | header_values(first.header)
        try:
            with warnings.catch_warnings(action="ignore"):  # of cards that it mends
                grid = car_of(WCS(first.header).sub(2), first.shape)
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"its WCS cards are not valid ({cause}). Mend them.") from None
        leading, unit = first.shape[:-2], str(cards.get("BUNIT") or "")
        indices = list(np.ndindex(leading))
        names = _PLANES.get(tuple(n for n in leading if n > 1), range(1, len(indices) + 1))
        stokes = [k for k in range(3, 3 + len(leading)) if cards.get(f"CTYPE{k}") == "STOKES"]
        if stokes and leading[2 - stokes[0]] == len(indices):
            names = _stokes_names(cards, stokes[0], len(indices))
        elif len(indices) == 1 and first.name in ("Q", "U"):
            names = first.name
        columns = {str(n): Plane(numbers[0], i, unit) for n, i in zip(names, indices, strict=True)}
        for number in numbers[1:]:
            if (hdu := hdus[number]).shape == grid.shape:
                own = Plane(number, (), str(hdu.header.get("BUNIT", unit)))
                columns.setdefault(hdu.name or f"HDU{number}", own)
        # A Stokes axis is the FITS standard's, and so has the IAU's sign unless a card says not.
        convention = stated_convention(cards) or ("IAU" if stokes else "COSMO")
        return cls(locate(path), grid, columns, convention == "IAU")

    def column(self, name: str) -> str:
        if name.isdigit() and 1 <= int(name) <= len(self.columns):
            return list(self.columns)[int(name) - 1]
        return choose_column(self.path, name, self.columns)

    def read(self, column: str) -> np.ndarray:
        """One plane as a flat map, with NaN for missing pixels."""
        plane, image = self.columns[column], np.empty(self.grid.shape, np.float32)
        step = max(1, 8 * CHUNK // image.shape[1])
        with blame(self.path), open_fits(self.path) as hdus, np.errstate(over="ignore"):
            section = hdus[plane.number].section
            for first in range(0, len(image), step):
                rows = slice(first, min(first + step, len(image)))
                try:
                    image[rows] = section[(*plane.leading, rows)]
                except (TypeError, ValueError):
                    raise InputError("the file is cut short. Copy it again.") from None
                missing_as_nan(image[rows])
        return image.ravel()


def _stokes_names(cards: Mapping[str, Any], axis: int, count: int) -> list[str]:
    """FITS numbers I, Q, U and V from 1 to 4."""
    value, step, pixel = (cards.get(f"{key}{axis}", 1) for key in ("CRVAL", "CDELT", "CRPIX"))
    codes = (round(value + step * (k + 1 - pixel)) for k in range(count))
    return [dict(enumerate("IQUV", 1)).get(code, f"STOKES{code}") for code in codes]


def write_image(
    path: PathLike,
    grid: Car,
    columns: Mapping[str, np.ndarray],
    units: Sequence[str],
    cards: Mapping[str, tuple[Any, str]],
    transfer: np.ndarray | None,
) -> None:
    """Stokes parameters become the planes of the first image, and other maps follow by name."""
    stokes = [name for name in columns if name.endswith("_STOKES")] or list(columns)[:1]
    header = wcs_of(grid).to_header()
    planes = np.array([columns[name] for name in stokes], np.float32).reshape(-1, *grid.shape)
    hdus = [fits.PrimaryHDU(planes if len(planes) > 1 else planes[0], header)]
    hdus[0].header.update({"BUNIT": units[0]} | own_cards(columns, cards))
    for (name, values), unit in zip(columns.items(), units, strict=True):
        if name not in stokes:
            hdus.append(fits.ImageHDU(values.reshape(grid.shape).astype(np.float32), header, name))
            hdus[-1].header["BUNIT"] = unit
    with write_fits(path) as stream:
        fits.HDUList(hdus + ([] if transfer is None else [beam_extension(transfer)])).writeto(
            stream
        )
