"""What a fit needs to know of how the spectra scatter."""

from typing import Protocol

import numpy as np

from ..data.matrices import Matrices
from .filters import Filtered, FilteredAndMasked
from .given import Given
from .masks import Masked
from .whitening import Weights
from .wishart import Wishart


class Covariance(Protocol):
    """The covariance of the entries of `Matrices`, as a function of the model."""

    @property
    def modes(self) -> np.ndarray:
        """``[bin]``: the number of independent modes, for a unit of `fsky`."""

    @property
    def noise(self) -> np.ndarray:
        """``[bin, row, row]``: the noise that the matrices lack. It is zero if they hold it."""

    @property
    def scatter(self) -> np.ndarray:
        """``[bin]``: the variance of the whitened residuals, which only masks take from 1."""

    @property
    def obstacle(self) -> str | None:
        """Why the matrices are not sample covariances of one set of modes, if they are not."""

    def effective(self, total: np.ndarray) -> np.ndarray:
        """The sky plus noise that scatter as `total` does in these data."""

    def weights(self, total: np.ndarray, exponent: float) -> Weights:
        """The covariance at `total`: smooth, positive definite, `effective` sky plus noise.

        `exponent` says how fast unequal masks decorrelate their channels' sample variance.
        """

    def draw(self, total: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
        """``[bin, row, row]``: a random deviation of the matrices from their mean."""


def covariance_of(data: Matrices) -> Covariance:
    """The given covariance, or else that from the masks, or else that from mode counts."""
    if data.spectra.covariance:
        return Given(data)
    if data.spectra.filters:
        return FilteredAndMasked(data) if data.spectra.masks else Filtered(data)
    return Masked(data) if data.spectra.masks else Wishart(data)
