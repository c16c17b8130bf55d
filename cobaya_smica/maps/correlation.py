"""How two maps correlate, by multipole (Patanchon et al. 2005, figure 4)."""

from typing import NamedTuple

import numpy as np

from .._util.errors import InputError, blame
from ..data.bins import Bins
from . import harmonics
from .map_file import common_frame
from .masked_sky import MaskedSky
from .masks import Mask, MaskLike, effective_fsky, factors, mask_on, unrotated_headers
from .missing import blanks_as_nan
from .regrid import regrid
from .single_map import FileMap, MapLike, open_map


class MapCorrelation(NamedTuple):
    """The correlation coefficient in each bin, and its scatter for independent Gaussian maps."""

    ell: np.ndarray
    coefficient: np.ndarray
    chance: np.ndarray


def correlate(
    first: MapLike, second: MapLike, bins: Bins | None = None, *, mask: MaskLike = None
) -> MapCorrelation:
    """Measure the correlation of two intensity maps by multipole, on the coarser one's grid.

    Parameters
    ----------
    first, second
        Paths or arrays, in any units. Unobserved pixels are masked, and a file's own MASK column is
        used.
    bins
        By default there are about 25, up to two thirds of the grid's limit (3 nside). Any beyond
        that limit are dropped.
    mask
        A further mask.

    Returns
    -------
    MapCorrelation
        The `ell` and the `coefficient` of each bin, and `chance`: its scatter for independent maps.
    """
    sources = [open_map(first, "the first map"), open_map(second, "the second map")]
    files = [source.file for source in sources if isinstance(source, FileMap)]
    masks = factors(mask) + [Mask(file=f.path, column="MASK") for f in files if "MASK" in f.columns]
    frame = common_frame(files + unrotated_headers(masks), None)
    grid = min((source.grid for source in sources), key=lambda own: own.lmax)
    grid = grid.in_frame(grid.frame or frame)
    bins = bins or Bins.from_edges(np.unique(np.linspace(2, 2 * grid.lmax // 3, 26).astype(int)))
    with blame(str(grid)):
        bins = bins[bins.within(None, grid.lmax)]
    maps = [regrid(blanks_as_nan(s.read("I"), grid=s.grid), s.grid, grid, np.nan) for s in sources]
    for source, values in zip(sources, maps, strict=True):
        if np.isnan(values).all():
            raise InputError(f"{source.label}: it is blank. Give a map that has some sky.")
    weights = mask_on(grid, masks)
    weights[np.isnan(maps[0]) | np.isnan(maps[1])] = 0
    sky, window = MaskedSky(weights, grid), bins.window()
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
    return MapCorrelation(
        bins.ell, c / np.sqrt(a * b), (bins.modes * effective_fsky(weights, grid)) ** -0.5
    )


def _trend(cl: np.ndarray, bins: Bins) -> np.ndarray:
    level = np.log(bins.window() @ cl + 1e-300)
    return np.exp(np.interp(np.log(np.arange(cl.size) + 0.5), np.log(bins.ell + 0.5), level))
