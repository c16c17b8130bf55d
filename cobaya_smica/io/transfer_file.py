"""Files of transfer functions: our own matrices, users' matrices, and tables by l."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from .._util.archive import read_archive, write_archive
from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from ..data.bins import MAX_ELL, Bins
from ..data.transfer import BY_MULTIPOLE, SPECTRA, TransferFunction, TransferMatrix
from .tables import by_multipole, is_multipole, name_key, read_table

FORMAT_VERSION = 1
_KIND = "transfer"
_ARRAYS = ("scatter", "clumping", "correlation", "shape", "fsky")
_NAMES = {name_key(name): name for name in BY_MULTIPOLE} | {"t": "TT", "e": "EE", "b": "BB"}
_NAMES |= {"tttott": "TT", "eetoee": "EE", "bbtobb": "BB", "tetote": "TE", "ee2bb": "EE_to_BB"}
_NAMES |= {"eebb": "EE_to_BB"}
_GENERAL = ("transfer", "transferfunction", "tf", "tl", "tell", "fl", "fell")


def write_transfer_matrix(transfer: TransferMatrix, path: PathLike) -> None:
    """Write a transfer matrix as a NumPy archive.

    Parameters
    ----------
    transfer
        What to write.
    path
        The file to write.
    """
    stacked = csr_array(vstack(transfer.matrices))
    stacked.eliminate_zeros()
    arrays = {name: getattr(transfer, name) for name in _ARRAYS} | vars(transfer.bins)
    arrays |= {"data": stacked.data, "indices": stacked.indices, "indptr": stacked.indptr}
    header = {"fields": transfer.fields, "channels": dict(transfer.channels), "pure": transfer.pure}
    known = {name: array for name, array in arrays.items() if array is not None}
    write_archive(path, _KIND, FORMAT_VERSION, header, known)


def read_transfer_matrix(path: PathLike) -> TransferMatrix:
    """Read a transfer matrix.

    Parameters
    ----------
    path
        A file that `write_transfer_matrix` or `cobaya-smica transfer` wrote.

    Returns
    -------
    TransferMatrix
        The file's matrix.
    """
    header, arrays = read_archive(path, _KIND, FORMAT_VERSION)
    bins = Bins(arrays["lmin"], arrays["lmax"])
    side, rows = len(SPECTRA) * len(bins), arrays["indptr"].size - 1
    stacked = csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (rows, side))
    header |= {name: arrays[name] for name in _ARRAYS if name in arrays}
    return TransferMatrix(bins, [stacked[i : i + side] for i in range(0, rows, side)], **header)


def read_plain_matrix(path: PathLike, bins: Bins, spectra: Sequence[str]) -> TransferMatrix:
    """A square matrix that `numpy.save` wrote: see `TransferMatrix.from_array`."""
    with blame(path):
        try:
            matrix = np.asarray(np.load(locate(path)), dtype=float)
        except (ValueError, TypeError, EOFError, OSError):
            raise InputError("this is not a whole .npy matrix. Write it with numpy.save.") from None
        return TransferMatrix.from_array(matrix, bins, spectra)


def read_transfer_function(
    path: PathLike, *, isotropic: bool, column: str | int | None = None
) -> TransferFunction:
    """Read a transfer function that is given by multipole.

    Parameters
    ----------
    path
        A table of l and T_l, or of l and columns named TT, EE, BB, TE and EE_to_BB.
    isotropic
        Whether the filter damps all the modes of a multipole alike, as a beam does, and does not
        remove some.
    column
        The name or number of one column, to use for every spectrum.

    Returns
    -------
    TransferFunction
        The file's function.
    """
    table = read_table(path, is_key=lambda label: is_multipole(label) or name_key(label) in _NAMES)
    with blame(path):
        if (ell := table.multipoles()) is None:
            raise InputError(f"it has no column of l. {table.listing} Add one.")
        others = [c for c in table.columns if c is not ell and not c.is_error]
        named = {_NAMES[c.key]: c for c in others if c.key in _NAMES}
        if not named:
            others = [c for c in others if c.key in _GENERAL] or others
        # A lone column is for every spectrum, unless it names one: T is also T_l.
        if column is not None or (len(others) == 1 and (not named or others[0].key == "t")):
            named = dict.fromkeys(
                ("TT", "EE"), others[0] if column is None else table.chosen(column)
            )
        elif not named or len(named) < sum(c.key in _NAMES for c in others):
            raise table.unclear("the transfer function of TT, EE or BB")
        held = np.clip(np.nan_to_num(ell.values), 2, MAX_ELL)
        span = int(held.min()), int(held.max()) + 1
        values = {name: by_multipole(ell.values, own.values, *span) for name, own in named.items()}
        return TransferFunction(values, isotropic=isotropic)
