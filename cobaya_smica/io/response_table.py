"""Tables of a beam's errors, and of its leakage. Each is interpolated to every multipole."""

import re

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike
from .tables import Column, Table, is_multipole, read_table

Span = tuple[float, float]
"""The lowest and the highest multipole that a table must reach."""

_LEAKED = re.compile(r"(?i)(?<![a-z])(?:t2?|tto)?([eb])[^a-z]*$")
MAX_MODES = 50
MAX_ROWS = 4000  # of a covariance
_LEFT_OUT = 1e-4  # of a covariance's trace
_LARGEST = 0.3  # fractional error; beyond it a column is something else, such as the beam


def _in_order(table: Table) -> list[Column]:
    """That of l, which is the first unless it is named, and then the others."""
    columns = sorted(table.columns, key=lambda column: not is_multipole(column.label))
    if len(columns) < 2 or (columns[0].label and not is_multipole(columns[0].label)):
        raise InputError(f"it needs a column headed `l`, and then its values. {table.listing}")
    return columns


def _numbers(columns: list[Column]) -> tuple[np.ndarray, np.ndarray]:
    """l, and ``[row, column]`` of the other columns."""
    if len({column.values.size for column in columns}) > 1:
        raise InputError("its columns differ in length. Give one row for each l.")
    values = np.transpose([column.values for column in columns])
    if not np.isfinite(values).all():
        raise InputError("it has values that are not finite. Mend or remove those rows.")
    return values[:, 0], values[:, 1:]


def _interpolated(ell: np.ndarray, values: np.ndarray, span: Span, size: int) -> np.ndarray:
    """``[l, column]``, from l = 0 to below `size`."""
    if np.any(np.diff(ell) <= 0):
        raise InputError("its multipoles do not rise from row to row. Put them in order.")
    if ell[0] > span[0] or ell[-1] < span[1]:
        raise InputError(
            f"it covers l = {ell[0]:g} to {ell[-1]:g}, but is needed from {span[0]:g} to "
            f"{span[1]:g}. Extend it, or set `lmin` and `lmax`."
        )
    return np.transpose([np.interp(np.arange(size), ell, column) for column in values.T])


def _small(values: np.ndarray, span: Span, remedy: str) -> np.ndarray:
    lower = values[int(span[0]) : int(sum(span) / 2) + 1]
    if (largest := np.abs(lower).max()) > _LARGEST:
        raise InputError(f"it holds a fraction as large as {largest:.3g}. {remedy}")
    return values


def read_modes(path: PathLike, span: Span, size: int, with_beam: bool) -> np.ndarray:
    """``[l, mode]``: δB_l / B_l. `with_beam` says that the columns are l, B_l and each δB_l."""
    with blame(path):
        modes = _interpolated(*_numbers(_in_order(read_table(path))), span, size)
        if with_beam:
            beam, modes = modes[:, :1], modes[:, 1:]
            if not (modes.size and np.all(beam[int(span[0]) : int(span[1]) + 1] > 0)):
                raise InputError("`with_beam` needs l, a positive B_l, and then each δB_l.")
            modes = np.divide(modes, beam, out=np.zeros_like(modes), where=beam > 0)
        if modes.shape[1] > MAX_MODES:
            raise InputError(
                f"{modes.shape[1]} modes is beyond the limit of {MAX_MODES}. Keep the largest or, "
                "if it is a matrix, give it as `covariance`."
            )
        remedy = "Give δB/B, not in per cent, or set `with_beam` if B_l comes before each δB_l."
        return _small(modes, span, remedy)


def covariance_modes(path: PathLike, spans: list[Span], size: int) -> list[np.ndarray]:
    """For each channel, ``[l, mode]``: the eigenmodes of a covariance of δB_l / B_l.

    Each row holds l and then that row of the matrix. There is a block of rows for each span.
    """
    with blame(path):
        ell, matrix = _numbers(_in_order(read_table(path)))
        if ell.size > MAX_ROWS:
            raise InputError(f"it is beyond the limit of {MAX_ROWS} rows. Keep every tenth l.")
        scale = np.abs(matrix).max()
        if matrix.shape[1] != ell.size or np.abs(matrix - matrix.T).max() > 1e-4 * scale:
            raise InputError("it is not a symmetric matrix after a first column of l. Make it so.")
        starts = np.flatnonzero(np.diff(ell) <= 0) + 1
        if starts.size + 1 != len(spans):
            raise InputError(
                f"it has {starts.size + 1} block(s) of rising l, for {len(spans)} channel(s). Give "
                "a block for each channel in turn, or a file for each with {channel} in the path."
            )
        variances, vectors = (x[..., ::-1] for x in np.linalg.eigh(matrix))
        if not variances[0] > 0 or variances[-1] < -1e-3 * variances[0]:
            raise InputError("it is not a covariance: it is zero, or has negative variances.")
        share = np.cumsum(variances := np.maximum(variances, 0)) / variances.sum()
        if (count := np.searchsorted(share, 1 - _LEFT_OUT) + 1) > MAX_MODES:
            raise InputError(
                f"it needs {count} eigenmodes, beyond the limit of {MAX_MODES}. A beam's errors "
                "are smooth in l: check that the matrix has their correlations."
            )
        modes = vectors[:, :count] * np.sqrt(variances[:count])
        modes *= np.sign(modes[np.abs(modes).argmax(axis=0), range(count)])
        blocks = zip(np.split(ell, starts), np.split(modes, starts), spans, strict=True)
        remedy = "Give the covariance of δB/B, not in per cent."
        return [_small(_interpolated(*block, size), block[2], remedy) for block in blocks]


def read_leakage(path: PathLike, field: str, span: Span, size: int) -> np.ndarray:
    """``[l, 1]``: the share of T that leaks into a field.

    Its column is named for the field, as in E or gamma_TE, or else E comes first and B second.
    """
    with blame(path):
        table = read_table(path)
        ell, *others = _in_order(table)
        others = [column for column in others if not column.is_error]
        ends = [m[1].upper() if (m := _LEAKED.search(c.label)) else "" for c in others]
        index = ends.index(field) if field in ends else "EB".index(field)
        if (
            field not in ends and (set(ends) & set("EB") or not index < len(ends) <= 2)
        ) or ends.count(field) > 1:
            raise InputError(
                f"it is not clear which column is the leakage into {field}. {table.listing} Head "
                f"it {field}, or leave {field} out of the response's `fields`."
            )
        leakage = _interpolated(*_numbers([ell, others[index]]), span, size)
        return _small(leakage, span, "Give the leaked beam over the main one, not in per cent.")
