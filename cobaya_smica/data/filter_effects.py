"""What filters do to the scatter of spectra, once their mean effect is corrected for."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class FilterEffects:
    """With the gain f_a on each mode, the covariance of the spectra ab and cd grows by

        ⟨f_a f_b f_c f_d⟩ / ⟨f_a f_b⟩ ⟨f_c f_d⟩ = 1 + Σ_k loss_abk loss_cdk.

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
        ``[bin, row]``: the modes in the bin, over those that the `leak` falls into.
    """

    loss: np.ndarray
    counted: np.ndarray
    leak: np.ndarray
    clumping: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        """``[bin, row]``: each row's share of the modes that are counted."""
        return self.counted[:, None] / (1 + np.einsum("qaak,qaak->qa", self.loss, self.loss))

    def in_bins(self, keep: np.ndarray) -> "FilterEffects":
        return FilterEffects(*(array[keep] for array in vars(self).values()))

    def in_rows(self, rows: np.ndarray) -> "FilterEffects":
        return replace(
            self,
            loss=self.loss[:, rows[:, None], rows],
            leak=self.leak[:, rows[:, None], rows],
            clumping=self.clumping[:, rows],
        )
