"""Other teams' CMB-only band powers, as candl, CMBlikes or SACC files."""

from pathlib import Path
from typing import Any

import sacc

from .._util.files import PathLike
from ..data.bandpowers import BandPowers
from .candl import CandlSet
from .cmblikes import CmblikesSet
from .release_bandpowers import release_bandpowers
from .sacc_release import SaccFile
from .sacc_tracers import Tracers


def read_published(path: PathLike, opened: sacc.Sacc | None, **options: Any) -> BandPowers:
    """From a SACC file that has been `opened`, or else a .dataset or a .yaml at `path`."""
    if opened is not None:
        return _from_sacc(SaccFile(opened), **options)
    kind = CmblikesSet if Path(path).suffix.lower() == ".dataset" else CandlSet
    return release_bandpowers(kind(path, **options).release())


def _from_sacc(file: SaccFile, quantity: str | None = None, unit: str = "uK2") -> BandPowers:
    tracers, given = Tracers(file.main.tracers, file.tracer_names), file.main.covariance is not None
    quantity = quantity or file.quantity_by_level(unit)
    release = file.release(quantity, tracers, unit=unit, covariance=given)
    note = (
        "a SACC file holds no l cuts and no calibration prior. Take them from the team's "
        "likelihood, for `lmin`, `lmax`, `y_cal` and `y_pol`."
    )
    return release_bandpowers(release.noting(note))
