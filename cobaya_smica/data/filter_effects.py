"""What filters do to the scatter of spectra, once their mean effect is corrected for."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class FilterEffects:
    """With the gain f_a on each mode, the covariance of the spectra ab and cd grows by

        ⟨f_a f_b f_c f_d⟩ / ⟨f_a f_b⟩ ⟨f_c f_d⟩ = 1 + Σ_k loss_abk loss_cdk.

    A filter also gathers its leak, and often the noise, into a few modes, such as stripes along
    the scans. Those scatter more than their power suggests, and alike in several bins.

    Attributes
    ----------
    loss
        ``[bin, row, row, k]``
    counted
        ``[bin]``: the part of that factor which the spectra's `fsky_factor` holds already.
    leak
        ``[bin, row, row]``: the power that came from other fields and bins, as D_l in µK². It has
        been subtracted, but its scatter stays.
    clumping
        ``[kind, bin, row]``, for the leak and for the noise: its variance, over what it would be
        if it filled every mode that is kept.
    correlation
        ``[kind, bin, bin]``: that of the variance which the `clumping` adds. It may be empty.
    """

    loss: np.ndarray
    counted: np.ndarray
    leak: np.ndarray
    clumping: np.ndarray
    correlation: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        """``[bin, row]``: the modes of each row's noise, over those that are counted."""
        lost = np.einsum("qaak,qaak->qa", self.loss, self.loss)
        return self.counted[:, None] / (1 + lost) / self.clumping[1]

    def in_bins(self, keep: np.ndarray) -> "FilterEffects":
        between = self.correlation[:, keep][:, :, keep] if self.correlation.size else np.empty(0)
        return FilterEffects(
            self.loss[keep], self.counted[keep], self.leak[keep], self.clumping[:, keep], between
        )

    def in_rows(self, rows: np.ndarray) -> "FilterEffects":
        return replace(
            self,
            loss=self.loss[:, rows[:, None], rows],
            leak=self.leak[:, rows[:, None], rows],
            clumping=self.clumping[:, :, rows],
        )


def steady_correlation(covariance: np.ndarray, width: int = 1) -> np.ndarray:
    """A correlation between bins, from a noisy `covariance` averaged along its diagonals."""

    def normalised(matrix: np.ndarray) -> np.ndarray:
        scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
        matrix = matrix / np.outer(scale, scale)
        np.fill_diagonal(matrix, 1)
        return matrix

    # A sum of shifted copies stays positive definite.
    size, width = len(covariance), min(width, len(covariance))
    padded = np.pad(normalised(covariance), width // 2)
    shifts = range(len(padded) - size + 1)
    return normalised(np.sum([padded[k : k + size, k : k + size] for k in shifts], axis=0))
