"""The covariance of the spectra of filtered maps: see `FilterEffects`."""

from dataclasses import dataclass, replace

import numpy as np

from .._util.linalg import matrix_function
from ..data.filter_effects import FilterEffects
from .explicit import wick
from .masks import Masked
from .whitening import BinWhitening, Weights, entries, unit_entries
from .wishart import Wishart


@dataclass(frozen=True, eq=False)
class Filtered(Wishart):
    """`Wishart`, with the leak in S₁, and with what unequal filters and a clumped leak add."""

    @property
    def _filters(self) -> FilterEffects:
        assert self.data.spectra.filters
        return self.data.spectra.filters

    @property
    def obstacle(self) -> str:
        return "the maps' filters differ, or mix their fields or bins"

    @property
    def _leak(self) -> np.ndarray:
        return self.data.to_rows(self._filters.leak) * self.data.known

    def effective(self, total: np.ndarray) -> np.ndarray:
        return super().effective(total) + self._leak

    def _added(self, total: np.ndarray, exponent: float) -> np.ndarray:
        """``[bin, entry, entry]``: the covariance beyond that of the counted modes."""
        data, filters, spread = self.data, self._filters, self._spread(exponent) * self.data.known
        a, b, _ = entries(total.shape[1])
        loss = filters.loss[:, data.channel[a], data.channel[b]]
        counted = filters.counted[:, None, None]
        scale = (filters.clumping[:, data.channel] - 1) ** 0.25
        clumped = wick(spread * self._leak * scale[:, :, None] * scale[:, None, :]) / counted
        plain = wick(spread * total) + wick(spread * self.second)
        return plain * ((1 + loss @ loss.mT) / counted - 1) + clumped

    def weights(self, total: np.ndarray, exponent: float) -> Weights:
        weights = super().weights(total, exponent)
        whitening = weights.whitening
        assert isinstance(whitening, BinWhitening)
        each = whitening.jacobian(unit_entries(total.shape[1]))
        values, vectors = np.linalg.eigh(each @ self._added(total, exponent) @ each.mT)
        values = 1 + np.maximum(values, 0)
        mix = vectors / np.sqrt(values)[:, None] @ vectors.mT
        return weights._replace(
            whitening=replace(whitening, mix=mix if whitening.mix is None else mix @ whitening.mix),
            logdet=weights.logdet + float(np.log(values).sum()),
        )

    def draw(self, total: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
        a, b, _ = entries(total.shape[1])
        # The root is taken in the basis that whitens `total`, where no direction is tiny.
        basis = np.linalg.cholesky(self.data.pad(total))
        plain = BinWhitening(np.linalg.inv(basis), np.ones((1, a.size)))
        each = plain.jacobian(unit_entries(total.shape[1]))
        whitened = each @ self._added(total, exponent) @ each.mT
        root = matrix_function(whitened, lambda values: np.sqrt(np.maximum(values, 0)))
        added = np.empty_like(total)
        added[:, a, b] = added[:, b, a] = np.einsum(
            "qmk,qk->qm", root, rng.standard_normal(root.shape[:2])
        )
        return super().draw(total, exponent, rng) + basis @ added @ basis.mT


@dataclass(frozen=True, eq=False)
class FilteredAndMasked(Filtered, Masked):
    """Both, for the spectra of maps."""
