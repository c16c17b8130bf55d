"""Planck's plik_lite CMB band powers, for comparisons through our own likelihood."""

from pathlib import Path

import numpy as np
from scipy.io import FortranFile
from scipy.sparse import csr_array

from .._util.errors import InputError
from .._util.files import PathLike, locate
from ..data.bandpowers import BandPowers
from ..sky.shapes import dl_factor
from .sacc_format import window_on_dl
from .tables import read_table

_BANDS = {"TT": 215, "TE": 199, "EE": 199}
_FIRST_ELL = 30


def read_plik_lite(folder: PathLike, fields: tuple[str, ...] = ("TT",)) -> BandPowers:
    """Read Planck's CMB-only band powers, plik_lite v22.

    Parameters
    ----------
    folder
        The folder with ``cl_cmb_plik_v22.dat`` and its companions.
    fields
        Any of "TT", "TE" and "EE".

    Returns
    -------
    BandPowers
        They are to be used with their full covariance, which is the likelihood's default for them.
    """
    first, last, weight, powers = (
        read_table(Path(folder, f"{name}.dat")).columns[column].values
        for name, column in (("blmin", 0), ("blmax", 0), ("bweight", 0), ("cl_cmb_plik_v22", 1))
    )
    field = np.repeat(list(_BANDS), list(_BANDS.values()))
    with FortranFile(locate(Path(folder, "c_matrix_plik_v22.dat"))) as file:
        record = file.read_reals()
    if record.size != field.size**2 or len(powers) != field.size:
        raise InputError(f"{folder}: these are not the {field.size} bands of plik_lite v22.")
    lower = np.tril(record.reshape(field.size, field.size))
    band = np.concatenate([np.arange(count) for count in _BANDS.values()])
    lmin = first[band].astype(int) + _FIRST_ELL
    lmax = last[band].astype(int) + _FIRST_ELL + 1
    ell = np.arange(lmax.max())
    inside = (ell >= lmin[:, None]) & (ell < lmax[:, None])
    window = csr_array(inside * weight[np.maximum(ell - _FIRST_ELL, 0)])
    centre = (lmin + lmax - 1) / 2
    factor = dl_factor(centre)
    covariance = (lower + np.tril(lower, -1).T) * np.outer(factor, factor)
    return BandPowers(
        field=field,
        lmin=lmin,
        lmax=lmax,
        dl=powers * factor,
        window=window_on_dl(window, centre),
        variance=np.diag(covariance),
        covariance=covariance,
    )[np.flatnonzero(np.isin(field, fields))]
