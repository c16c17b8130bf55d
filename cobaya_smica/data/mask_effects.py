"""What masks and uneven noise do to the scatter of spectra, beyond lowering the count of modes."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class MaskEffects:
    """The spectra of maps scatter as those of ``share × sky + leak`` would.

    Attributes
    ----------
    share
        ``[bin, map]``: the part of a bin's masked power that comes from in or near the bin.
    leak
        ``[bin, map, map]``: the power that the masks bring from afar, as D_l in µK². The mean of
        it is corrected for, but its scatter stays.
    correlation
        ``[bin, bin]``: a flat spectrum's covariance, over what the mode count gives. Undoing a
        mask raises the diagonal, and makes neighbours anticorrelated by as much.
    unevenness
        ``[row]``: noise of uneven depth scatters as this multiple of an even one would. It is
        measured from splits, and is 1 without them.
    index, moments
        Each row's mask, and ⟨w_a w_b w_c w_d⟩ / ⟨w_a w_b⟩ ⟨w_c w_d⟩ for any four masks.
    """

    share: np.ndarray
    leak: np.ndarray
    correlation: np.ndarray
    unevenness: np.ndarray
    index: np.ndarray
    moments: np.ndarray

    @property
    def overlap(self) -> np.ndarray:
        """``[row, row]``: how alike masks are. For nested ones, it is the ratio of their areas."""
        squares = np.einsum("aabb->ab", self.moments)[self.index[:, None], self.index]
        return squares**2 / np.outer(*[np.diag(squares)] * 2)

    def in_bins(self, keep: np.ndarray) -> "MaskEffects":
        correlation = self.correlation[keep][:, keep]
        return replace(self, share=self.share[keep], leak=self.leak[keep], correlation=correlation)

    def in_rows(self, rows: np.ndarray, maps: np.ndarray) -> "MaskEffects":
        return replace(
            self,
            share=self.share[:, maps],
            leak=self.leak[:, maps[:, None], maps],
            unevenness=self.unevenness[rows],
            index=self.index[rows],
        )
