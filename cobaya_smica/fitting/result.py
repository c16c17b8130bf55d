"""The result of a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.bandpowers import BandPowers
from ..data.errors import InputError
from ..data.spectra import Spectra
from .goodness import Goodness
from .model import Model
from .problem import Point, Problem
from .uncertainty import Covariance

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Estimate(NamedTuple):
    value: float
    sigma: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """A converged fit.

    Attributes
    ----------
    free
        Which global parameters were fitted.
    mask_exponent
        That of the covariance, if the masks differ.
    total
        ``[bin, row, row]``: the smooth sky plus noise at which variances were taken.
    window
        That of the CMB's band powers.
    """

    problem: Problem
    point: Point
    free: np.ndarray
    covariance: Covariance
    goodness: Goodness
    criterion: str
    mask_exponent: float | None
    steps: int
    total: np.ndarray
    window: "csr_array"

    @property
    def spectra(self) -> Spectra:
        return self.problem.data.spectra

    @property
    def model(self) -> Model:
        """The model, with its defaults filled in."""
        return self.problem.model

    @property
    def chi2(self) -> float:
        return self.goodness.chi2

    @property
    def dof(self) -> float:
        return self.goodness.dof

    @property
    def has_bandpowers(self) -> bool:
        return self.problem.cmb is not None and not self.problem.powers.fixed[self.problem.cmb]

    @cached_property
    def bandpowers(self) -> BandPowers:
        """The CMB's band powers."""
        cmb, bins = self.problem.cmb, self.spectra.bins
        if not self.has_bandpowers:
            raise InputError("the model has no free CMB, so no band powers. Add a `cmb` component.")
        by_powers = np.zeros_like(self.point.powers)
        by_powers[:, cmb] = 1
        return BandPowers(
            field=np.full(len(bins), "TT"),
            lmin=bins.lmin,
            lmax=bins.lmax,
            dl=self.point.powers[:, cmb],
            window=self.window,
            variance=self.covariance.local[:, cmb, cmb],
            covariance=self.covariance.between_bins(by_powers, np.zeros((1, self.free.sum()))),
        )

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        """The global parameters. One that was held has no error."""
        sigma = np.zeros(self.free.size)
        sigma[self.free] = np.sqrt(np.diag(self.covariance.values))
        rows = zip(
            self.problem.values.names, self.point.values.tolist(), sigma.tolist(), strict=True
        )
        return {name: Estimate(value, error) for name, value, error in rows}

    def summary(self) -> str:
        """The model and the goodness of fit, in words."""
        criterion = {"gaussian": "Gaussian", "kullback_leibler": "Kullback-Leibler"}[self.criterion]
        lines = [self.model.describe(), f"criterion: {criterion}, on {self.model.form} matrices"]
        if self.mask_exponent is not None:
            origin = "estimated" if self.model.mask_exponent is None else "given"
            lines.append(f"mask exponent: {self.mask_exponent:.2f} ({origin})")
        return "\n".join([*lines, f"converged in {self.steps} steps: {self.goodness.summary()}"])
