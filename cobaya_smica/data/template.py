"""Templates: tables of an angular spectrum."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .bins import dl_factor
from .errors import InputError, blame
from .files import PathLike, locate
from .tables import ELL_NAMES, read_table

_DL_NAMES = ("D_l", "D_ell", "TT")
_CL_NAMES = ("C_l", "C_ell")


TemplateLike = PathLike | Mapping[str, str]
"""A path, or a mapping with `file` and options."""


def template_file(template: TemplateLike) -> Path:
    """The file of a template, which may be a shipped ``example:NAME``."""
    return locate(template["file"] if isinstance(template, Mapping) else template, "template")


def read_template(
    template: TemplateLike, centres: np.ndarray, reach: int, spectrum: str = "TT"
) -> np.ndarray:
    """D_l from l = 0 to below `reach`, interpolated from a table that spans the bins' `centres`.

    The values are D_l, unless their column is headed C_l.
    """
    with blame(path := template_file(template)):
        table = read_table(path)
        ell, values = table.pair(ELL_NAMES, _DL_NAMES + _CL_NAMES)
        if not np.isfinite([ell, values]).all():
            raise InputError("it has values that are not finite. Mend or remove those rows.")
        if table.find(_DL_NAMES) is None and table.find(_CL_NAMES) is not None:
            values = values * dl_factor(ell)
        if np.unique(ell).size < ell.size:
            raise InputError("a multipole appears twice. Keep one row for each.")
        if ell.min() > centres.min() or ell.max() < centres.max():
            raise InputError(
                f"it covers l = {ell.min():g} to {ell.max():g}, but is needed from "
                f"{centres.min():g} to {centres.max():g}. Extend it, or set `lmin` and `lmax`."
            )
        order = np.argsort(ell)
        return np.interp(np.arange(reach), ell[order], values[order])
