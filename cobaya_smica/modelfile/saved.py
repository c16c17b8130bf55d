"""Saved fits. A file holds the spectra, the model, the solution and its errors."""

import numpy as np
from scipy.sparse import csr_array, vstack

from .._util.archive import write_archive
from .._util.errors import InputError, blame
from .._util.files import PathLike
from ..io.spectra_parts import group_of, put_together, take_apart
from ..model.parameters import Point
from ..model.problem import Problem
from ..results.errors import Errors
from ..results.fit import Fit
from ..results.goodness import Goodness
from .archive import FORMAT_VERSION, open_fit
from .block import model_block, read_model

_SCALARS = ("criterion", "mask_exponent", "steps")


def save_fit(fit: Fit, path: PathLike) -> None:
    """Write a fit with its spectra, model and errors, as a NumPy archive that `load_fit` reads.

    Parameters
    ----------
    fit
        What to write.
    path
        The file to write, such as ``fit.npz``.
    """
    problem = fit.problem
    header, arrays, own = take_apart(fit.spectra)
    windows = csr_array(vstack([*own, fit.window]))
    header |= {
        "model": model_block(fit.model),
        "verdict": fit.verdict.as_dict(),
        "values": problem.values.names,
        "powers": problem.powers.names,
        "windows": windows.shape,
        "bands": fit.window.shape[0],
        **{name: getattr(fit, name) for name in _SCALARS},
    }
    arrays |= {
        **{f"window_{name}": getattr(windows, name) for name in ("data", "indices", "indptr")},
        **fit.point._asdict(),
        "free": fit.free,
        "smooth": fit.smooth,
        "total": fit.total,
        "inflation": fit.inflation,
        "shift": fit.shift,
        **{f"covariance_{name}": array for name, array in vars(fit.covariance).items()},
        **{f"goodness_{name}": array for name, array in vars(fit.goodness).items()},
    }
    write_archive(path, "fit", FORMAT_VERSION, header, arrays)


def load_fit(path: PathLike) -> Fit:
    """Read a saved fit. Any templates and components of yours must still be in place.

    Parameters
    ----------
    path
        A file that `save_fit` wrote, such as a run's ``fit.npz``.

    Returns
    -------
    Fit
        The fit, with its spectra and its model.
    """
    header, arrays = open_fit(path)
    with blame(path):
        bins = len(arrays["lmin"])
        stacked = csr_array(
            tuple(arrays[f"window_{name}"] for name in ("data", "indices", "indptr")),
            shape=tuple(header["windows"]),
        )
        own = stacked.shape[0] - header.get("bands", bins)
        windows, window = [stacked[i : i + bins] for i in range(0, own, bins)], stacked[own:]
        header.setdefault("warnings", header.get("verdict", {}).get("input_warnings", ()))
        spectra = put_together(header, arrays, windows)
        problem = Problem(spectra, read_model(header["model"]))
        if (problem.values.names, problem.powers.names) != (header["values"], header["powers"]):
            raise InputError("a component's parameters have changed since. Run the fit again.")
    return Fit(
        problem=problem,
        point=Point(arrays["values"], arrays["powers"]),
        free=arrays["free"],
        covariance=group_of(Errors, arrays, "covariance_"),
        goodness=group_of(Goodness, arrays, "goodness_"),
        smooth=arrays["smooth"],
        total=arrays["total"],
        inflation=arrays["inflation"],
        window=window,
        shift=arrays.get("shift", np.zeros(window.shape[0])),
        **{name: header[name] for name in _SCALARS},
    )
