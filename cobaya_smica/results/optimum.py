"""Where a fit ended, and the errors there."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..data.spectra import Spectra
from ..model.model import Model
from ..model.parameters import Point
from ..model.problem import Problem
from .errors import Errors
from .goodness import Goodness

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Optimum:
    """The numbers of a converged fit. `Fit` adds all that is derived from them.

    Attributes
    ----------
    problem, point
        The model joined to the data, and the parameters at the minimum.
    free
        Which global parameters were fitted.
    covariance, inflation
        The Fisher covariance, which the band powers follow, and the factor that corrects it for the
        SEDs of faint sources.
    goodness, criterion, steps
        The goodness of fit, the name of what was minimised, and the solver's number of steps.
    mask_exponent
        That of the covariance, if the masks differ.
    smooth, total
        The powers at which variances were taken, and their sky plus noise as ``[bin, row, row]``.
    window
        That of the CMB's powers, with a row for each bin of each of its spectra in turn.
    shift
        What takes those powers to band powers with that window: see `te_shift`.
    """

    problem: Problem
    point: Point
    free: np.ndarray
    covariance: Errors
    goodness: Goodness
    criterion: str
    mask_exponent: float | None
    steps: int
    smooth: np.ndarray
    total: np.ndarray
    inflation: np.ndarray
    window: "csr_array"
    shift: np.ndarray

    @property
    def spectra(self) -> Spectra:
        """The spectra that were fitted."""
        return self.problem.data.spectra

    @property
    def model(self) -> Model:
        """The model, with its defaults filled in."""
        return self.problem.model

    @cached_property
    def bands(self) -> np.ndarray:
        """The rows of `window` that the data measure."""
        return np.flatnonzero(self.problem.cmb_bins.T)

    def by_band(self, array: np.ndarray) -> np.ndarray:
        """Pick out the CMB's entries from an array over all the powers.

        Parameters
        ----------
        array
            ``[bin, power, ...]``

        Returns
        -------
        ndarray
            ``[band, ...]``, in the order of the band powers.
        """
        return np.concatenate([array[:, power] for power in self.problem.cmb_powers])[self.bands]

    @cached_property
    def errors(self) -> Errors:
        """The errors of the parameters: `covariance`, corrected by `inflation`."""
        return self.covariance.inflated(self.inflation)

    @property
    def has_bandpowers(self) -> bool:
        """Whether the model has a CMB whose powers were fitted."""
        return (
            bool(self.problem.cmbs) and not self.problem.powers.fixed[self.problem.cmb_powers].any()
        )
