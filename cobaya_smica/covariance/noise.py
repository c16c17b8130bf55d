"""The noise of each channel's mean map, measured from the differences of its splits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util.errors import InputError
from .._util.linalg import diagonal, matrix_function
from ..data.matrices import Matrices
from ..data.spectra import Spectra
from ..sky.shapes import dl_factor
from .smoothing import smooth, smooth_noise

_DETECTION = 5.5  # σ, for correlations and for unequal splits: many are tested
_NEGLIGIBLE = 0.005  # as a change of a variance


@dataclass(frozen=True, eq=False)
class SplitNoise:
    """N_ab = r_ab √(N_a N_b): the mean maps' spectra less those of unlike splits, smoothed.

    The arrays have a row for each channel of each field.
    """

    data: Matrices

    @cached_property
    def _measured(self) -> np.ndarray:
        spectra = self.data.spectra
        if spectra.split_counts.min() < 2:
            raise InputError("noise cannot be measured without splits. Fit it, or give it.")
        return spectra.coadded() - spectra.cross()

    @cached_property
    def _used(self) -> np.ndarray:
        return self.data.spectra.present.sum(axis=1) > 0

    @cached_property
    def _modes(self) -> np.ndarray:
        """``[bin, row]``: in the differences of splits."""
        spectra = self.data.spectra
        modes = np.outer(spectra.modes, spectra.fsky * (spectra.split_counts - 1))
        return modes * spectra.filters.kept if spectra.filters else modes

    @cached_property
    def leaked(self) -> np.ndarray:
        """``[bin, row]``: the noise that the masks bring from other multipoles."""
        spectra = self.data.spectra
        if spectra.masks is None:
            return np.zeros(self._used.shape)
        leak = replace(spectra, dl=spectra.masks.leak)
        return diagonal(leak.coadded() - leak.cross())

    @cached_property
    def level(self) -> np.ndarray:
        """``[bin, row]``: N_a."""
        spectra, ell = self.data.spectra, self.data.spectra.bins.ell
        ratio = diagonal(self.data.cmb_ratio)
        total, measured = diagonal(spectra.coadded()) / ratio, diagonal(self._measured) / ratio
        noise = np.zeros_like(measured)
        for row in np.flatnonzero(self._used.any(axis=0)):
            used = self._used[:, row]
            positive = measured[:, row] > 1e-13 * np.abs(total[:, row])
            # Where a mask brings in more noise than a bin has, the bin cannot measure its own.
            clear = used & positive & (measured[:, row] > self.leaked[:, row])
            clear = clear if spectra.masks and clear.any() else used
            if (silent := clear & ~positive).any():
                raise InputError(
                    f"channel {spectra.channels[row % len(spectra.channels)].name}: its splits do "
                    f"not differ at l = {spectra.bins.lmin[silent][0]}. Give distinct splits, with "
                    "the noise left in their auto-spectra, in the order 100a, 100b, 143a, 143b, ..."
                )
            level = smooth_noise(ell[clear], measured[clear, row], self._modes[clear, row])
            white = np.interp(ell, ell[clear], level / dl_factor(ell[clear])) * dl_factor(ell)
            noise[used, row] = white[used]
        return noise

    @cached_property
    def correlation(self) -> np.ndarray:
        """``[bin, row, row]``: r_ab, which is 0 for a pair that shows none.

        Fisher's z = artanh r has the variance 1 / (modes - 2), whatever r is. A pair is correlated
        if the mean z of its lowest bins, or of its highest, is detected.
        """
        ell, size = self.data.spectra.bins.ell, self._used.shape[1]
        a, b = np.triu_indices(size, 1)
        autos = np.where(self._used, diagonal(self._measured), np.nan)
        with np.errstate(invalid="ignore", divide="ignore"):
            r = self._measured[:, a, b] / np.sqrt(autos[:, a] * autos[:, b])
        weights = np.maximum(np.minimum(self._modes[:, a], self._modes[:, b]) - 2, 0)
        weights *= np.isfinite(r) & (np.abs(r) < 1)
        z = np.arctanh(np.where(weights > 0, r, 0.0))
        detected = np.zeros(a.size, dtype=bool)
        for order in (slice(None), slice(None, None, -1)):
            sums, counts = (weights * z)[order].cumsum(axis=0), weights[order].cumsum(axis=0)
            limit = np.maximum(_DETECTION * np.sqrt(counts), _NEGLIGIBLE * counts)
            detected |= (np.abs(sums) > limit).any(axis=0)
        correlation = np.tile(np.eye(size), (ell.size, 1, 1))
        for pair in np.flatnonzero(detected):
            held = weights[:, pair] > 0
            curve = smooth(ell[held], z[held, pair], weights[held, pair] ** -0.5)
            curve = np.tanh(np.interp(ell, ell[held], curve))
            correlation[:, a[pair], b[pair]] = correlation[:, b[pair], a[pair]] = curve
        if detected.any():  # pairs that were smoothed one by one need not agree
            correlation = matrix_function(correlation, lambda values: np.maximum(values, 1e-3))
        return correlation

    def matrices(self, level: np.ndarray) -> np.ndarray:
        """``[bin, row, row]``: noise of this `level`, with the measured correlations."""
        root = np.sqrt(level)
        return self.correlation * root[:, :, None] * root[:, None, :]

    @cached_property
    def depths(self) -> np.ndarray | None:
        """``[row, split]``: each split's noise over the mean of its channel's; None if they agree.

        They come from the differences of the splits' auto-spectra, at all multipoles together.
        """
        spectra = self.data.spectra
        counts = spectra.split_counts[:, None]
        held = np.arange(spectra.splits) < counts
        autos = diagonal(spectra.dl).reshape(-1, *held.shape)
        autos = np.where(held & self._used[:, :, None], autos, 0.0)
        mean = autos.sum(axis=2, keepdims=True) / counts
        noise = np.where(self._used, self.level * diagonal(self.data.cmb_ratio), 1.0)[:, :, None]
        noise = noise * counts
        # The sky's chance correlation with the noise does not cancel between splits.
        variance = (4 * np.maximum(mean / noise - 1, 0) + 2) * (counts - 1) ** 2 / counts
        weights = (self._modes * self._used)[:, :, None] / variance
        total = np.maximum(weights.sum(axis=0), 1e-300)
        excess = (weights * (autos - mean) / noise).sum(axis=0) / total * held
        effect = np.sum(excess**2, axis=1, keepdims=True) / (counts * (counts - 1))
        detected = np.abs(excess).max(axis=1, keepdims=True) * np.sqrt(total) > _DETECTION
        if not (unequal := detected & (effect > _NEGLIGIBLE)).any():
            return None
        return np.maximum(1 + excess * unequal, 0.02) * held


NOISE_FREE = (
    "spectra whose noise has been taken out (give their `covariance` or their noise, or else the "
    "spectra with the noise left in)"
)


def require_noise(spectra: Spectra) -> None:
    """Refuse spectra that plainly lack their noise, and have no covariance to make up for it.

    Noise makes the matrices of one mask positive definite. Without it, those that noise should
    dominate are singular, or have negative directions.
    """
    if spectra.debiased or spectra.splits > 1 or spectra.masks:
        return
    data = Matrices(spectra, "coadded")
    total = data.pad(data.matrices)
    whole = (data.present == data.known).all(axis=(1, 2))
    tested = np.flatnonzero(whole & (spectra.modes * spectra.fsky.min() > 20 * spectra.rows))
    total = total[tested := tested[tested.size // 2 :]]
    scale = np.sqrt(np.abs(diagonal(total))) + 1e-300
    least = np.linalg.eigvalsh(total / scale[:, :, None] / scale[:, None, :])[:, 0]
    faulty = least < 1e-12
    if spectra.unequal_masks or spectra.patches:  # these make negative directions by themselves
        faulty = (np.abs(least) < 1e-12) | (diagonal(total) < 0).any(axis=1)
    if faulty.sum() > max(1, tested.size / 4):
        raise InputError(
            f"the spectra seem to have no noise: in {faulty.sum()} of the {tested.size} highest "
            "bins, some combination of the channels has no positive power. The errors cannot be "
            "found from mode counts without it. Give the spectra with their noise left in, or with "
            "their splits, or with their covariance. If the channels have different masks, give "
            "each its own `fsky`."
        )
