"""Beam transfer functions and the HEALPix pixel window."""

from dataclasses import dataclass
from functools import cache
from os import PathLike as OsPath
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..sky.units import angle_in, is_plain_number

_FAINTEST_BEAM = 1e-3
_PIXEL_ARCMIN = 3518.0  # the side of a pixel at nside 1
_SHARPEST_ARCMIN = 0.5


@dataclass(frozen=True)
class Beam:
    """A file that holds a beam's transfer function.

    Attributes
    ----------
    file
        A text or FITS table.
    squared
        Whether it holds B_l² and not B_l. It is needed if the file leaves that in doubt.
    extension
        The name or number of a FITS extension.
    column
        A column's name, or its number from 1. By default, that of the field.
    """

    file: PathLike
    squared: bool | None = None
    extension: str | int | None = None
    column: str | int | None = None


def gaussian_beam(fwhm: Any, lmax: int, spin: int = 0) -> np.ndarray:
    """B_l below `lmax`, for a full width at half maximum in arcmin, or with a unit."""
    ell, width = np.arange(lmax), np.radians(angle_in("arcmin", fwhm) / 60)
    return np.exp((spin**2 - ell * (ell + 1)) * width**2 / (16 * np.log(2)))


def least_bare_fwhm(nside: float) -> float:
    """The narrowest beam, in arcmin, that is believed without its unit at this resolution.

    A beam is mostly one to four pixels wide, and its width in degrees is 60 times less. But
    degraded maps keep their beams, and satellites' are 4′ or more, where few are over 4°.
    """
    pixel = _PIXEL_ARCMIN / nside
    return max(min(pixel / 15, 4.0), pixel / 40, _SHARPEST_ARCMIN)


def checked_fwhm(fwhm: Any, nside: float) -> float:
    """A beam's width in arcmin. A bare number that looks like degrees or radians is refused."""
    with blame("`fwhm`"):
        arcmin = angle_in("arcmin", fwhm)
    if not 0 <= arcmin < np.inf:
        raise InputError(f"`fwhm` is {fwhm}. Give the beam's width in arcmin, or 0 for no beam.")
    if is_plain_number(fwhm) and 0 < arcmin < least_bare_fwhm(nside):
        raise InputError(
            f"`fwhm` is {arcmin:g} arcmin, far below what these data resolve, so it may be in "
            f"degrees or radians. Give it in arcmin, or with its unit ('{arcmin:g} deg', or "
            f"'{arcmin:g} arcmin' if that is right), or 0 for no beam."
        )
    return arcmin


def read_beam(
    path: PathLike,
    lmin: int,
    lmax: int,
    *,
    reach: int = 0,
    field: str = "T",
    squared: bool | None = None,
    extension: str | int | None = None,
    column: str | int | None = None,
) -> np.ndarray:
    """B_l from l = 0 to below `lmax`, from a table. It is never renormalised.

    Parameters
    ----------
    reach
        The result goes on to below this, with NaN past the file's end.
    field
        T, E or B; or a spectrum such as TE, for the root of its window W_l.
    squared, extension, column
        As in `Beam`.
    """
    from .beam_table import beam_of_file

    with blame(path):
        return beam_of_file(path, field, squared, extension, column, (lmin, lmax, reach))


def map_beam(
    beam: Beam | PathLike | np.ndarray | None,
    fwhm: Any,
    nside: int,
    lmax: int,
    reach: int,
    spin: int,
) -> np.ndarray:
    """A map's B_l below `reach`. It must be known below `lmax`, and is continued if it ends."""
    field = "E" if spin else "T"
    if beam is None:
        values = gaussian_beam(checked_fwhm(0 if fwhm is None else fwhm, nside), reach, spin)
    elif isinstance(beam, Beam | str | OsPath):
        options = dict(vars(beam if isinstance(beam, Beam) else Beam(beam)))
        values = read_beam(options.pop("file"), 2, lmax, reach=reach, field=field, **options)
    else:
        from .beam_table import beam_of_array

        with blame("`beam`"):
            values = beam_of_array(beam, field, (2, lmax, reach))
    if (faint := values[2:lmax] < _FAINTEST_BEAM * values[2:lmax].max()).any():
        raise InputError(
            f"its beam is below {_FAINTEST_BEAM:g} from l = {faint.argmax() + 2}. Set this "
            "channel's `lmax` to that or less."
        )
    known = lmax + int(np.append(values[lmax:] > 0, False).argmin())
    slope = min(values[known - 1] / values[known - 2], 1.0)
    beyond = values[known - 1] * slope ** np.arange(1, reach - known + 1)
    return np.concatenate([[values[2]] * 2, values[2:known], np.maximum(beyond, 1e-30)])


def pixel_window(nside: int, lmax: int, spin: int = 0) -> np.ndarray:
    """The HEALPix pixel window below `lmax`, computed with no download.

    Its square is the mean of P_l(cos γ) over pairs of points in one pixel. P_l is a polynomial
    in sin²(γ/2), so only the moments of that are needed. For polarisation (`spin` 2), l(l + 1) is
    less by 4.
    """
    if nside < 1 or lmax > 4 * nside + 1:
        raise InputError(
            f"pixels of nside {nside} have a window only up to l = {4 * nside}. "
            "Lower `lmax`, or check `nside`."
        )
    # Pixels keep their shapes as they shrink.
    coarse = min(nside, 64)
    scale = (coarse / nside) ** 2
    ell = np.arange(lmax, dtype=float)
    term, total = np.ones(lmax), np.ones(lmax)
    for k, moment in enumerate(_separation_moments(coarse), 1):
        term *= (spin**2 - (ell + k) * (ell - k + 1)) * scale / k**2
        total += term * moment
    return np.sqrt(total)


@cache
def _separation_moments(nside: int, terms: int = 18) -> tuple[float, ...]:
    """The means of sin²(γ/2) to the powers 1, 2, ... over pairs of points in a pixel."""
    from ducc0.healpix import Healpix_Base

    fine = 2**29
    nodes, weights = np.polynomial.legendre.leggauss(5)
    along = ((np.arange(nside)[:, None] + (nodes + 1) / 2) * fine / nside).astype(np.int64)
    weights = np.outer(weights, weights).ravel() / 4
    first, second = np.triu_indices(weights.size, 1)
    x, y = np.triu_indices(nside)  # each face is its own mirror image
    copies = np.where(x == y, 1, 2) / nside**2
    base = Healpix_Base(fine, "NEST")
    moments = np.zeros(terms)
    for face, share in ((0, 2 / 3), (4, 1 / 3)):  # polar and equatorial faces
        xyf = np.stack(np.broadcast_arrays(along[x][:, :, None], along[y][:, None, :], face), -1)
        points = base.pix2vec(base.xyf2pix(xyf.reshape(-1, 3))).reshape(x.size, -1, 3)
        separation = (1 - (points @ points.swapaxes(1, 2))[:, first, second]) / 2
        power = np.outer(copies, 2 * share * weights[first] * weights[second])
        for k in range(terms):
            power *= separation
            moments[k] += power.sum()
    return tuple(moments)
