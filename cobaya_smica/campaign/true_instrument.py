"""The true values of a fit's parameters of the instrument, on a simulated sky."""

import numpy as np

from ..analysis.simulator import Simulator
from ..data.matrices import word
from ..results.fit import Fit


def true_values(fit: Fit, simulator: Simulator) -> dict[str, float]:
    """By the names that the responses have by default. The `simulator` is that of this one sky."""
    truth = {"birefringence": simulator.block.birefringence}
    for detector in simulator.detectors:
        name = word(detector.name)
        truth[f"beam_{name}"], truth[f"angle_{name}"] = detector.beam_error, detector.angle
        truth[f"shift_{name}"] = detector.band_shift
        for field, terms in (("E", detector.leakage), ("B", detector.leakage_b)):
            for k, value in enumerate(np.pad(np.ravel(terms), (0, 9)).tolist()):
                truth[f"leak{2 * k}_{name}_{field}"] = value
    problem = fit.problem
    names, free = problem.values.names[problem.gains], fit.free[problem.gains]
    for field in fit.spectra.fields:
        gains = np.array([d.gain * d.efficiency ** (field != "T") for d in simulator.detectors])
        rows, reference = fit.spectra.rows_of(field), problem.data.in_field(field).reference
        relative = gains / gains[reference]
        if names:
            own = gains if free[rows][reference] else relative
            truth |= dict(zip(names[rows], own.tolist(), strict=True))
        # The CMB is a blackbody, so a blind one shows only the gains that are not fitted.
        laws = (f"cmb_law_{word(detector.name)}" for detector in simulator.detectors)
        truth |= dict(zip(laws, (relative ** (not free.any())).tolist(), strict=True))
    return truth
