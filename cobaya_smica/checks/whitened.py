"""The spectra as one vector of unit covariance, in which every test is a projection."""

from functools import cached_property

import numpy as np

from ..covariance.whitening import entries, unit_entries
from ..results.fit import Fit
from ..solver.criteria import Gaussian


class Whitened:
    """The whitening of a fit's spectra, and the place of each spectrum in it.

    Whitened arrays are ``[block, entry, ...]``, with a block for each bin or one for all. A *pair*
    is an entry of a bin's upper triangle, in the order of `numpy.triu_indices`.

    Attributes
    ----------
    channels, spectrum
        ``[2, pair]``: the indices of each pair's two channels; and ``[pair]``: its name, as in TE.
    fitted
        ``[bin, pair]``: the spectra that the fit used, each once.
    """

    def __init__(self, fit: Fit) -> None:
        self.data = data = fit.problem.data
        self.whitening = Gaussian(data, fit.total, fit.mask_exponent or 0.0).whitening
        self._a, self._b, _ = a, b, _ = entries(size := data.channel.size)
        fields, self.channels = np.divmod(data.channel[[a, b]], len(data.spectra.channels))
        self.spectrum = np.char.add(*np.array(data.spectra.fields)[fields])
        self.fitted = data.distinct[:, a, b]
        place = np.zeros((size, size), dtype=int)
        place[a, b] = place[b, a] = np.arange(a.size)
        self._twin = place[data.twin][a, b]

    @cached_property
    def _changes(self) -> np.ndarray:
        """``[block, entry, bin × pair]``: the effect of a unit change in each fitted spectrum."""
        each = self.whitening.power_jacobian(unit_entries(self.data.channel.size))
        each = each.reshape(*each.shape[:2], -1, self._twin.size)
        if (averaged := self._twin != np.arange(self._twin.size)).any():
            each = each + averaged * each[..., self._twin]
        return each.reshape(*each.shape[:2], -1) * self.fitted.reshape(len(each), 1, -1)

    def _factorised(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The QR factors of the changes of the ``chosen[bin, pair]``, and the columns they have.

        Where the sky outshines the noise the changes are nearly parallel, so normal equations
        would fail. A spectrum that is chosen only in other blocks has a column of zeros in Q.
        """
        chosen = (chosen & self.fitted).reshape(len(self._changes), 1, -1)
        used = chosen.any(axis=(0, 1))
        changes = self._changes[..., used] * chosen[..., used]
        padding = ~chosen[..., used] * np.eye(used.sum())
        frame, triangle = np.linalg.qr(np.concatenate([changes, padding], axis=1))
        return frame[:, : changes.shape[1]], triangle, used

    def gaps(self, dropped: np.ndarray) -> np.ndarray:
        """``[block, entry, gap]``: the orthonormal directions that are unknown without the spectra
        ``dropped[bin, pair]``. To project them out is to marginalise over those spectra."""
        return self._factorised(dropped)[0]

    @cached_property
    def _readers(self) -> np.ndarray:
        """``[block, entry, bin, pair]``: the vector whose product with the data is a spectrum."""
        frame, triangle, used = self._factorised(self.fitted)
        readers = np.zeros_like(self._changes)
        readers[..., used] = frame @ np.linalg.inv(triangle).mT
        return readers.reshape(*readers.shape[:2], -1, self._twin.size)

    def reader(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors ``[block, entry, bin]`` that read Σ_ab ``weights[a, b]`` D_ab off the data,
        and which bins have every spectrum of that sum. The indices are rows of the `Spectra`."""
        weights = self.data.to_rows(weights + weights.T)[self._a, self._b]
        weights = weights * np.where(self._a == self._b, 0.5, 1.0)
        first = np.minimum(self._twin, np.arange(self._twin.size))
        weights = np.bincount(first, weights, first.size)
        missing = ~self.fitted @ (weights != 0)
        return self._readers @ weights, ~missing & weights.any()
