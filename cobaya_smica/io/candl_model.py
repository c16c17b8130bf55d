"""What a candl data set's `data_model` and `priors` say of the instrument."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._util.errors import InputError
from .._util.yaml_file import validate
from .arrays import read_square
from .candl_schema import CandlFile, Prior, Transformation
from .data_vector import DataVector
from .release import Map, Release, listed

_FOREGROUNDS = {
    "CIBClustering",
    "CIBtSZCorrelationGeometricMean",
    "FGSpectraInterfaceFactorizedCrossSpectrum",
    "GalacticDust",
    "GalacticDustBandPass",
    "PoissonPower",
    "kSZTemplateForeground",
    "tSZTemplateForeground",
}
# The power of the parameter that multiplies every spectrum, and that for each E field in it.
_SCALINGS = {
    "CalibrationSingleScalar": (-1, 0),
    "CalibrationSingleScalarSquared": (-2, 0),
    "PolarisationCalibration": (0, 1),
    "PolarisationCalibrationDivision": (0, -1),
}
# The power of each parameter that a spectrum lists: a product, or the mean of two products.
_LISTS = {"CalibrationAuto": -1.0, "CalibrationCross": -0.5}
_KNOWN = {*_FOREGROUNDS, *_SCALINGS, *_LISTS, "SuperSampleLensing", "AberrationCorrection"}


def with_data_model(release: Release, file: CandlFile, folder: Path) -> Release:
    """Add the calibration's prior, the aberration and the super-sample lensing."""
    steps, priors, vector = _transformations(file), file.priors or [], release.vector
    slopes = _calibration_slopes(steps, vector)
    kappas = [step.kappa_param for step in steps if step.kind == "SuperSampleLensing"]
    errors = _errors(priors, folder, dict.fromkeys(slopes, 1.0) | dict.fromkeys(kappas, 0.0))
    notes = []
    unused = [name for prior in priors for name in prior.par_names if name not in errors]
    if foregrounds := any(step.kind in _FOREGROUNDS for step in steps):
        notes.append("the data set's foreground model and cosmological priors are not used.")
    elif unused:
        notes.append(f"the data set's prior on {listed(unused)} is not used.")
    if free := [name for name in (*slopes, *kappas) if name not in errors]:
        notes.append(
            f"the data set leaves {listed(free)} free, with no prior. Here it is fixed at its "
            "nominal value, unless the model's gains, or the likelihood's `y_cal` and `y_pol`, "
            "free it."
        )
    release = replace(
        release.noting(*notes),
        foregrounds=foregrounds,
        averaged_te=_is_averaged(steps, vector),
        # candl subtracts its coefficient times l ∂C_l/∂l.
        aberration=0.0 - sum(step.aberration_coefficient for step in steps),
        super_sample=float(np.linalg.norm(sum(errors[k] for k in kappas if k in errors))),
    )
    changes = [np.outer(slope, errors[name]) for name, slope in slopes.items() if name in errors]
    return _with_calibration(release, np.sum(changes, axis=0)) if changes else release


def _transformations(file: CandlFile) -> list[Transformation]:
    ignored = ", ".join(file.force_ignore_transformations).split(", ")
    if any("Block" in entry for entry in file.data_model or ()):
        raise InputError("its `data_model` has a `Block`. Write out its transformations there.")
    steps = [validate(Transformation, entry) for entry in file.data_model or ()]
    steps = [step for step in steps if not step.descriptor or step.descriptor not in ignored]
    if unknown := [step.Module for step in steps if step.kind not in _KNOWN]:
        raise InputError(
            f"its `data_model` has {listed(unknown)}, whose effect is not known here. If that is "
            "a foreground, remove it from a copy of the file."
        )
    return steps


def _names(vector: DataVector) -> list[str]:
    return [f"{s} {a}x{b}" for s, (a, b) in zip(vector.spectrum, vector.channels, strict=True)]


def _calibration_slopes(
    steps: Sequence[Transformation], vector: DataVector
) -> dict[str, np.ndarray]:
    """For each calibration parameter c, ``[entry]``: ∂ ln(model) / ∂c at c = 1."""
    slopes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(vector)))
    names = np.array(_names(vector))
    for step in steps:
        if step.kind in _SCALINGS:
            overall, each = _SCALINGS[step.kind]
            polarised = (vector.spectrum == "TE") + 2 * (vector.spectrum == "EE")
            slopes[step.cal_param] += overall + each * polarised
        elif step.kind in _LISTS:
            for name, parameters in step.spec_param_dict.items():
                for parameter in parameters:
                    slopes[parameter] += _LISTS[step.kind] * (names == name)
    return {name: slope for name, slope in slopes.items() if slope.any()}


def _errors(
    priors: Sequence[Prior], folder: Path, nominal: dict[str, float]
) -> dict[str, np.ndarray]:
    """For those parameters that have a prior, their rows of a square root of its covariance."""
    from scipy.linalg import block_diag

    names, roots = [], []
    for prior in (p for p in priors if set(p.par_names) & set(nominal)):
        size, stated = len(prior.par_names), prior.prior_covariance
        if prior.prior_std is not None:
            covariance = prior.prior_std**2 * np.eye(size)
        elif isinstance(stated, str):
            covariance = read_square(folder / stated, size)
        else:
            covariance = (stated or 0.0) * np.eye(size)
        try:
            roots.append(np.linalg.cholesky(covariance))
            centres = np.broadcast_to(prior.central_value, size)
        except ValueError:
            raise InputError(
                f"the prior on {listed(prior.par_names)} needs a `central_value` for each, and a "
                "positive definite covariance. Mend it."
            ) from None
        for name, centre in zip(prior.par_names, centres, strict=True):
            if name in names or centre != nominal.get(name, centre):
                raise InputError(
                    f"{name} must have one prior, centred on {nominal.get(name, centre):g}. Apply "
                    "any other value to the band powers, and change its `central_value`."
                )
            names.append(name)
    return dict(zip(names, block_diag(*roots), strict=True)) if names else {}


def _is_averaged(steps: Sequence[Transformation], vector: DataVector) -> bool:
    """Whether "TE axb" is the mean of TE and ET: so unless ET, or its calibration, is apart."""
    entries = set(zip(vector.spectrum, *vector.channels.T, strict=True))
    mixed = {(s, a, b) for s, a, b in entries if s[0] != s[1] and a != b}
    if not mixed or any({(s, b, a), (s[::-1], a, b)} & mixed for s, a, b in mixed):
        return False
    lists = [
        step.spec_param_dict.get(f"{s} {a}x{b}", [])
        for step in steps
        for s, a, b in mixed
        if step.kind in _LISTS
    ]
    # One that is not averaged lists the gains of T_a and E_b alone.
    gains = {name for names in lists for name in names}
    return len(gains) <= 2 or any(len(set(names)) > 2 for names in lists)


def _with_calibration(release: Release, changes: np.ndarray) -> Release:
    """Trace fractional ``changes[entry, error]`` to the maps' gains: δ ln C_ab = g_a + g_b.

    If no gains give them, they join the fractional covariance.
    """
    vector = release.vector
    maps: list[Map] = [(field, name) for field in vector.fields for name in vector.names]
    design = np.zeros((len(vector), len(maps)))
    for row, (x, y), (a, b) in zip(design, vector.spectrum, vector.channels, strict=True):
        ends = [(x, a), (y, b), (x, b), (y, a)] if release.averaged_te else [(x, a), (y, b)]
        np.add.at(row, [maps.index(end) for end in ends], 2 / len(ends))
    gains = np.linalg.lstsq(design, changes)[0]
    if np.abs(design @ gains - changes).max() <= 1e-9 * np.abs(changes).max():
        return replace(release, gains=dict(zip(maps, gains, strict=True)))
    before = 0.0 if vector.fractional is None else vector.fractional
    return replace(release, vector=replace(vector, fractional=before + changes @ changes.T))
