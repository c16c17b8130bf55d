"""Beam transfer functions and the HEALPix pixel window."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .errors import InputError, blame, suggest
from .files import PathLike, is_fits, locate
from .tables import ELL_NAMES, by_multipole, name_key, read_table

_BEAM_NAMES = ("B_l", "B_ell", "beam", "W_l", "W_ell", "TT", "T", "TT_2_TT", "temperature")
_OFTEN_SQUARED = ("wl", "well", "tt2tt")
_FAINTEST_BEAM = 1e-3


@dataclass(frozen=True)
class Beam:
    """A file of B_l or, if `squared`, of B_l². `extension` names a FITS extension."""

    file: PathLike
    squared: bool | None = None
    extension: str | None = None


def gaussian_beam(fwhm: float, lmax: int, spin: int = 0) -> np.ndarray:
    """B_l below `lmax`, for a full width at half maximum in arcmin."""
    ell = np.arange(lmax)
    return np.exp((spin**2 - ell * (ell + 1)) * np.radians(fwhm / 60) ** 2 / (16 * np.log(2)))


def read_beam(
    path: PathLike,
    lmin: int,
    lmax: int,
    *,
    reach: int = 0,
    squared: bool | None = None,
    extension: str | None = None,
) -> np.ndarray:
    """B_l from l = 0 to below `lmax`, from text or FITS. It is never renormalised.

    `squared` says whether the file holds W_l = B_l², and is needed if its header suggests so.
    `extension` names a FITS extension. It goes on to below `reach`, with NaN past the file's end.
    """
    with blame(path):
        if is_fits(path):
            name, values = _fits_beam(path, extension)
            ell = np.arange(values.size)
        else:
            ell, values = (table := read_table(path)).pair(ELL_NAMES, _BEAM_NAMES)
            name = "" if (index := table.find(_BEAM_NAMES)) is None else table.names[index]
        if squared is None and name_key(name) in _OFTEN_SQUARED:
            raise InputError(
                f"its column '{name}' may hold B_l². Give the beam as {{file: ..., squared: true}} "
                "if it does, and with `squared: false` if it holds B_l."
            )
        beam = by_multipole(ell, values, lmin, lmax, reach)
        if np.any(beam[lmin:lmax] <= 0):
            limit = lmin + np.argmax(beam[lmin:lmax] <= 0)
            raise InputError(f"the beam is not positive at l = {limit}. Lower `lmax` to {limit}.")
        return np.sqrt(np.abs(beam)) if squared else beam


def map_beam(
    beam: Beam | PathLike | np.ndarray | None,
    fwhm: float | None,
    nside: int,
    lmax: int,
    reach: int,
    spin: int,
) -> np.ndarray:
    """A map's B_l below `reach`. It must be known below `lmax`, and is continued if it ends."""
    if beam is None:
        values = gaussian_beam(fwhm or 0.0, reach, spin)
    elif isinstance(beam, np.ndarray):
        values = beam[:reach].astype(float)
        if values.size < lmax or not np.all(values[2:lmax] > 0):
            raise InputError(f"its beam must be positive up to l = {lmax - 1}. Lower `lmax`.")
    else:
        beam = beam if isinstance(beam, Beam) else Beam(beam)
        options: dict = {"squared": beam.squared, "extension": beam.extension}
        values = read_beam(beam.file, 2, lmax, reach=reach, **options)
    if (faint := values[2:lmax] < _FAINTEST_BEAM * values[2:lmax].max()).any():
        raise InputError(
            f"its beam is below {_FAINTEST_BEAM:g} from l = {faint.argmax() + 2}. Set this "
            "channel's `lmax` to that or less."
        )
    known = lmax + int(np.append(values[lmax:] > 0, False).argmin())
    slope = min(values[known - 1] / values[known - 2], 1.0)
    beyond = values[known - 1] * slope ** np.arange(1, reach - known + 1)
    return np.concatenate([[values[2]] * 2, values[2:known], np.maximum(beyond, 1e-30)])


def _fits_beam(path: PathLike, extension: str | None) -> tuple[str, np.ndarray]:
    from astropy.io import fits

    file = locate(path)
    try:
        with fits.open(file) as hdus:
            tables = [h for h in hdus if isinstance(h, fits.BinTableHDU | fits.TableHDU)]
            names = [table.name for table in tables]
            if extension is not None and extension.upper() not in names:
                raise InputError(f"it has no extension '{extension}'. {suggest(extension, names)}")
            if extension is None and sum(name.startswith("BEAMWF") for name in names) > 1:
                raise InputError(f"it holds several beams. Set `extension`. {suggest('', names)}")
            table = tables[names.index(extension.upper()) if extension else 0]
            return table.columns[0].name, np.array(table.data.field(0), dtype=float).ravel()
    except (OSError, IndexError, TypeError) as error:
        raise InputError(f"this is not a whole FITS table ({error}). Copy it again.") from None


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
