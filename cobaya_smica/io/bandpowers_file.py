"""Files of band powers: our own, in SACC, and other teams' CMB-only releases."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike, plain
from ..data.bandpowers import FIELDS, BandPowers
from ..data.verdict import Verdict
from . import sacc_format as fmt
from .sacc_windows import point_windows

_DEFAULTS = (
    "default_covariance",
    "default_nuisance",
    "nuisance_priors",
    "aberration",
    "super_sample",
)


def write_bandpowers(bandpowers: BandPowers, path: PathLike) -> None:
    """Write band powers as a SACC file, with their windows, covariance and verdict.

    Parameters
    ----------
    bandpowers
        What to write.
    path
        The FITS file to write.
    """
    file = fmt.new_file("bandpowers")
    file.metadata["verdict"] = json.dumps(bandpowers.verdict.as_dict())
    file.metadata["defaults"] = json.dumps(
        {name: getattr(bandpowers, name) for name in _DEFAULTS}, default=plain
    )
    file.add_tracer("Misc", "cmb")
    window = fmt.sacc_window(bandpowers.window)
    for band, (field, ell) in enumerate(zip(bandpowers.field, bandpowers.ell, strict=True)):
        file.add_data_point(
            fmt.data_type(*field),
            ("cmb", "cmb"),
            bandpowers.dl[band],
            ell=ell,
            lmin=bandpowers.lmin[band],
            lmax=bandpowers.lmax[band],
            variance=bandpowers.variance[band],
            **_optional_tags(bandpowers, band),
            window=window,
            window_ind=band,
        )
    file.add_covariance(bandpowers.covariance)
    fmt.save_file(file, path)


def _optional_tags(bandpowers: BandPowers, band: int) -> dict[str, float]:
    arrays = {"fiducial": bandpowers.fiducial, "offset": bandpowers.offset}
    if bandpowers.cross is not None:
        arrays |= {f"cov_{name}": bandpowers.cross[:, i] for i, name in enumerate(FIELDS)}
    return {name: array[band] for name, array in arrays.items() if array is not None}


def read_bandpowers(path: PathLike, **options: Any) -> BandPowers:
    """Read the CMB's band powers: this package's, or a CMB-only release.

    Parameters
    ----------
    path
        A SACC file, a candl .yaml, a CMBlikes .dataset, or ``example:planck_sim``.
    **options
        For candl, `variant` and `data_selection`. For CMBlikes, `fields`, `maps_use`, `use_min`
        and `use_max`. For SACC, `quantity` and `unit`: by default, C_l or D_l in µK², whichever
        is at the level of the CMB.

    Returns
    -------
    BandPowers
        The file's band powers.
    """
    with blame(path):
        text = Path(path).suffix.lower() in (".yaml", ".yml", ".dataset")
        file = None if text else fmt.open_file(path, "bandpowers")
        if file is None or "smica_format" not in file.metadata:
            from .published_bandpowers import read_published

            return read_published(path, file, **options)
        if options:
            raise InputError(f"it states its own conventions. Remove `{min(options)}`.")
        if file.covariance is None:
            raise InputError("it has no covariance, and may be cut short. Make it again.")
        fields = {fmt.data_type(*field): field for field in FIELDS}
        tags = file.data[0].tags

        def tag(name: str) -> np.ndarray:
            return np.array(file.get_tag(name), dtype=float)

        windows, rows = point_windows(file.data)
        window = windows[rows]
        bandpowers = BandPowers(
            field=np.array([fields[point.data_type] for point in file.data]),
            lmin=np.array(file.get_tag("lmin"), dtype=int),
            lmax=np.array(file.get_tag("lmax"), dtype=int),
            dl=np.array(file.mean, dtype=float),
            window=window[:, : window.indices.max(initial=0) + 1],
            variance=tag("variance"),
            covariance=np.array(file.covariance.dense, dtype=float),
            cross=np.transpose([tag(f"cov_{name}") for name in FIELDS])
            if "cov_TT" in tags
            else None,
            fiducial=tag("fiducial") if "fiducial" in tags else None,
            offset=tag("offset") if "offset" in tags else None,
            **json.loads(file.metadata.get("defaults", "{}")),
            verdict=Verdict.from_dict(json.loads(file.metadata.get("verdict", "{}"))),
        )
        bandpowers.check_units()
        return bandpowers
