"""Band powers in SACC files."""

import numpy as np

from . import sacc_format as fmt
from .bandpowers import FIELDS, BandPowers
from .errors import InputError, blame
from .files import PathLike


def write_bandpowers(bandpowers: BandPowers, path: PathLike) -> None:
    file = fmt.new_file("bandpowers")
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
            window=window,
            window_ind=band,
        )
    file.add_covariance(bandpowers.covariance)
    fmt.save_file(file, path)


def read_bandpowers(path: PathLike) -> BandPowers:
    with blame(path):
        file = fmt.open_file(path, "bandpowers")
        if "smica_format" not in file.metadata:
            raise InputError(
                "cobaya_smica did not write this file, so its conventions are unknown. "
                "Build a BandPowers from its arrays, and save that."
            )
        if file.covariance is None:
            raise InputError("it has no covariance, and may be cut short. Make it again.")
        fields = {fmt.data_type(*field): field for field in FIELDS}
        bandpowers = BandPowers(
            field=np.array([fields[point.data_type] for point in file.data]),
            lmin=np.array(file.get_tag("lmin"), dtype=int),
            lmax=np.array(file.get_tag("lmax"), dtype=int),
            dl=np.array(file.mean, dtype=float),
            window=fmt.point_windows(file.data),
            variance=np.array(file.get_tag("variance"), dtype=float),
            covariance=np.array(file.covariance.dense, dtype=float),
        )
        bandpowers.check_units()
        return bandpowers
