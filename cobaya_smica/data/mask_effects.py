"""What masks and uneven noise do to the scatter of spectra, beyond lowering the count of modes."""

from dataclasses import dataclass, field, replace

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
        ``[row]``: u, where a spectrum's variance goes as S² + 2vSN + u²N² for noise of uneven
        depth. It is below 1 if the weights favour the deep pixels. It comes from a map of hits
        or from splits, and is 1 with neither.
    index, moments
        Each row's mask, and ⟨w_a w_b w_c w_d⟩ / ⟨w_a w_b⟩ ⟨w_c w_d⟩ for any four masks.
    sky_unevenness
        ``[row]``: v, which is at most u. By default it is u.
    residual_scatter
        ``[bin]``: the diagonal of `correlation` for the residuals of a fit, which are mostly noise.
        By default it is that of the sky.
    contrast
        ``[bin, row]``: the factor on the foregrounds' power with which they scatter against the
        noise. It is below 1 if they lie where the weighted noise is low. By default it is 1.
    pairings, pairing_weights
        ``[kind, a, b, c, d]`` and ``[bin, kind]``, if the masks differ. Their product takes the
        place of the `moments` in bins of finite width: see `pairings_in`.
    """

    share: np.ndarray
    leak: np.ndarray
    correlation: np.ndarray
    unevenness: np.ndarray
    index: np.ndarray
    moments: np.ndarray
    sky_unevenness: np.ndarray = field(default_factory=lambda: np.empty(0))
    residual_scatter: np.ndarray = field(default_factory=lambda: np.empty(0))
    contrast: np.ndarray = field(default_factory=lambda: np.empty(0))
    pairings: np.ndarray = field(default_factory=lambda: np.empty(0))
    pairing_weights: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not self.sky_unevenness.size:
            object.__setattr__(self, "sky_unevenness", self.unevenness)
        if not self.contrast.size:
            object.__setattr__(self, "contrast", np.ones((len(self.share), self.unevenness.size)))
        if not self.residual_scatter.size:
            object.__setattr__(self, "residual_scatter", np.diag(self.correlation).copy())

    @property
    def overlap(self) -> np.ndarray:
        """``[row, row]``: how alike masks are. For nested ones, it is the ratio of their areas."""
        squares = np.einsum("aabb->ab", self.moments)[self.index[:, None], self.index]
        return squares**2 / np.outer(*[np.diag(squares)] * 2)

    def pairings_in(self, index: int) -> np.ndarray:
        """``[a, b, c, d]``, by mask: the factor of S_ac S_bd in the covariance of the spectra ab
        and cd of one bin, times its modes, and over the diagonal of `correlation`.
        """
        if not self.pairings.size:
            return self.moments
        return np.tensordot(self.pairing_weights[index], self.pairings, 1)

    def in_bins(self, keep: np.ndarray) -> "MaskEffects":
        return replace(
            self,
            share=self.share[keep],
            leak=self.leak[keep],
            correlation=self.correlation[keep][:, keep],
            residual_scatter=self.residual_scatter[keep],
            contrast=self.contrast[keep],
            pairing_weights=self.pairing_weights[keep if self.pairings.size else ...],
        )

    def in_rows(self, rows: np.ndarray, maps: np.ndarray) -> "MaskEffects":
        return replace(
            self,
            share=self.share[:, maps],
            leak=self.leak[:, maps[:, None], maps],
            unevenness=self.unevenness[rows],
            index=self.index[rows],
            sky_unevenness=self.sky_unevenness[rows],
            contrast=self.contrast[:, rows],
        )
