"""The windows of the CMB's band powers: the fit's linear response to each multipole."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.linalg import invert_fisher
from ..covariance.derivatives import Pairs
from ..covariance.whitening import Whitening
from ..data.windows import sparse
from ..model.parameters import Point
from ..model.part import Part
from ..model.problem import Problem
from ..sky.fiducial import fiducial
from ..solver.linear_system import PowerFit, Reduced

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NEGLIGIBLE = 1e-7  # of a window's largest weight


def cmb_windows(
    problem: Problem, point: Point, whitening: Whitening, powers: PowerFit, reduced: Reduced
) -> "csr_array":
    """``[spectrum × bin, l]``: ∂(the CMB's power) / ∂D_l, with every free parameter refitted.

    A band also responds to the other spectra, in so far as their windows differ between pairs and
    they differ from the fiducial ones. That is left out.
    """
    from scipy.sparse import csr_array, vstack

    spectra = problem.data.spectra
    windows = [
        spectra.window
        if len(spectra.windows) == 1
        else sparse(_response(problem, point, part, whitening, powers, reduced))
        for part in problem.cmbs.values()
    ]
    return csr_array(vstack(windows, format="csr")) if windows else spectra.window


def _response(
    problem: Problem,
    point: Point,
    part: Part,
    whitening: Whitening,
    powers: PowerFit,
    reduced: Reduced,
) -> Any:
    """``[bin, l]``: the pairs' windows, each weighted by its share of the estimate."""
    data, spectra, bins = problem.data, problem.data.spectra, len(point.powers)
    i, j = np.triu_indices(spectra.rows)
    own = np.isin(i, part.rows[0]) & np.isin(j, part.rows[1])
    i, j, response = i[own], j[own], problem.response_to(part, point.values).copy()
    if (law := part.component.law(point.values[part.values])) is not None:
        response[:, :, part.rows[0]] *= law.T
    pairs = Pairs(response[:, :, i], response[:, :, j] * np.where(i == j, 0.5, 1.0))
    changes = whitening.power_jacobian(pairs)

    def weighted(shares: np.ndarray) -> np.ndarray:
        """``[..., bin, every pair]``, for the data as they were before `cmb_ratio`."""
        weights = np.zeros((*shares.shape[:-1], own.size))
        weights[..., own] = shares * spectra.present[:, i, j] / data.cmb_ratio[:, i, j]
        return weights

    count, power = point.powers.shape[1], part.powers.start
    shares = powers.basis[:, power::count] @ powers.frame.mT @ changes
    coupling = reduced.coupling[:, power]
    moves = (reduced.across.mT @ changes).swapaxes(0, 1).reshape(-1, bins, i.size)
    moves = np.tensordot(invert_fisher(reduced.fisher), moves, 1)
    if len(shares) < bins:  # one block links the bins
        shares = shares.reshape(bins, bins, -1) - np.tensordot(coupling, moves, 1)
        return spectra.stack.mix(weighted(shares))
    window = spectra.stack.mix_within_bins(weighted(shares[:, 0]))
    if not coupling.size:
        return window
    window = window - coupling @ spectra.stack.mix(weighted(moves))
    return np.where(np.abs(window) > _NEGLIGIBLE * np.abs(window).max(axis=1)[:, None], window, 0)


def te_shift(problem: Problem, window: "csr_array") -> np.ndarray:
    """``[spectrum × bin]``: what `Matrices.te_offset` took from the TE powers.

    With it, each band power is a linear function of the data as they came.
    """
    data, bins = problem.data, len(problem.data.modes)
    shift = np.zeros((len(problem.cmbs), bins))
    if "TE" in problem.cmbs and len(data.spectra.windows) > 1:
        index, te = list(problem.cmbs).index("TE"), fiducial("TE", data.ell.size)
        shift[index] = (window @ te).reshape(-1, bins)[index] - data.binned(te)
    return shift.ravel()
