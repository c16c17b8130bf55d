"""How two maps correlate, by multipole (Patanchon et al. 2005, figure 4)."""

from typing import NamedTuple

import numpy as np

from ..data.bins import Bins
from ..data.errors import InputError, blame
from . import harmonics
from .healpix_file import MapFile, missing_as_nan
from .map_channel import MapLike
from .masked_sky import MaskedSky
from .masks import Mask, MaskLike, effective_fsky, factors, make_mask
from .pixels import nside_of, regrade
from .survey import common_frame


class Correlation(NamedTuple):
    """The correlation coefficient in each bin, and its scatter for independent Gaussian maps."""

    ell: np.ndarray
    coefficient: np.ndarray
    chance: np.ndarray


def correlate(
    first: MapLike, second: MapLike, bins: Bins | None = None, *, mask: MaskLike = None
) -> Correlation:
    """Compare two intensity maps of any units, at the coarser one's nside.

    Missing pixels are masked, and a file's own MASK column is used. Bins beyond 3 nside are
    dropped; by default there are about 25 up to 2 nside.
    """
    masks, maps, files = factors(mask), [], []
    for source in (first, second):
        if isinstance(source, np.ndarray):
            maps.append(missing_as_nan(np.array(np.atleast_2d(source)[0], dtype=np.float32)))
            continue
        files.append(file := MapFile.open(source))
        maps.append(file.read(file.stokes("I")))
        masks += [Mask(file=file.path, column="MASK")] if "MASK" in file.columns else []
    files += [file for part in masks if isinstance(part, Mask) for file in part.headers()]
    nside = min(nside_of(values.size) for values in maps)
    bins = bins or Bins.from_edges(np.unique(np.linspace(2, 2 * nside, 26).astype(int)))
    with blame(f"nside {nside}"):
        bins = bins[bins.within(None, 3 * nside)]
    maps = [regrade(values, nside) for values in maps]
    weights = make_mask(masks, nside, common_frame(files, None))
    weights[np.isnan(maps[0]) | np.isnan(maps[1])] = 0
    sky, window = MaskedSky(weights), bins.window()
    lmax = window.shape[1]
    cl = harmonics.cross_spectra(
        [harmonics.by_multipole(sky.scalar(v, lmax, sky.dipole(v)[0])) for v in maps]
    )
    # Every mode counts alike, however steep the spectra are within a bin.
    autos = np.einsum("lii->li", cl)
    if not np.all(autos[2:].max(axis=0) > 0):
        raise InputError("one of the maps is blank on the kept sky. Check the maps and the mask.")
    tilt = _trend(np.sqrt(autos[:, 0] * autos[:, 1]), bins)
    (a, c), (_, b) = (window @ (cl.reshape(lmax, 4) / tilt[:, None])).T.reshape(2, 2, -1)
    return Correlation(bins.ell, c / np.sqrt(a * b), (bins.modes * effective_fsky(weights)) ** -0.5)


def _trend(cl: np.ndarray, bins: Bins) -> np.ndarray:
    level = np.log(bins.window() @ cl + 1e-300)
    return np.exp(np.interp(np.log(np.arange(cl.size) + 0.5), np.log(bins.ell + 0.5), level))
