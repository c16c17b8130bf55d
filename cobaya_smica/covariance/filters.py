"""The covariance of the spectra of filtered maps: see `FilterEffects`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._util.linalg import symmetric_root
from ..data.filter_effects import FilterEffects
from .explicit import wick
from .masks import Masked
from .whitening import BinWhitening, Weights, entries, unit_entries
from .wishart import Wishart, draw_entries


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

    def _clumped(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``[bin, row, row]``: the leak, the noise and S₂, each times √(its clumping − 1)."""
        data = self.data
        scales = (self._filters.clumping[:, :, data.channel] - 1) ** 0.25
        of_leak, of_noise = scales[..., :, None] * scales[..., None, :]
        noise = self.subtracted if data.spectra.splits > 1 and of_noise.any() else 0.0
        return of_leak * self._leak, of_noise * noise, of_noise * self.second

    def _added(self, total: np.ndarray, exponent: float) -> np.ndarray:
        """``[bin, entry, entry]``: the covariance beyond that of the counted modes."""
        data, filters, spread = self.data, self._filters, self._spread(exponent) * self.data.known
        a, b, _ = entries(total.shape[1])
        loss = filters.loss[:, data.channel[a], data.channel[b]]
        counted = filters.counted[:, None, None]
        leak, noise, second = self._clumped()
        # Both lie along the scans, so they are taken to share their modes.
        clumped = wick(spread * (leak + noise)) + wick(spread * second)
        plain = wick(spread * total) + wick(spread * self.second_at(total))
        return plain * ((1 + loss @ loss.mT) / counted - 1) + clumped

    def across_bands(self, total: np.ndarray, variances: Mapping[str, np.ndarray]) -> np.ndarray:
        """What the clumping adds to the covariance of band powers with these ``variances[bin]``.

        They are by spectrum, one after another. Only the elements between bins change.
        """
        from scipy.linalg import block_diag

        return block_diag(
            *(
                np.sqrt(np.outer(own, own)) * (name[0] == name[1]) * self._between(total, name[0])
                for name, own in variances.items()
            )
        )

    def _between(self, total: np.ndarray, field: str) -> np.ndarray:
        """``[bin, bin]``: what the clumping adds to the correlation of the CMB's band powers.

        Its share of their variance is taken as that in the quietest sum of the channels.
        """
        data, correlation = self.data, self._filters.correlation
        if not correlation.size:
            return np.zeros(2 * (len(total),))
        own = data.active & np.isin(data.channel, data.rows_in(field))
        weights = np.linalg.solve(data.pad(total), own[:, :, None].astype(float))
        leak, noise, second, whole, subtracted = (
            (weights.mT @ matrices @ weights)[:, 0, 0]
            for matrices in (*self._clumped(), total, self.second)
        )
        parts = np.array([leak * (leak + noise), noise * (leak + noise) + second**2])
        roots = np.sqrt(parts / np.maximum(parts.sum(axis=0) + whole**2 + subtracted**2, 1e-300))
        masks = data.spectra.masks
        usual = masks.correlation if masks else np.eye(len(total))
        scale, rest = np.sqrt(np.diag(usual)), np.sqrt(1 - np.sum(roots**2, axis=0))
        clumped = np.einsum("kq,kqr,kr->qr", roots * scale, correlation, roots * scale)
        return clumped + usual * (np.outer(rest, rest) - 1)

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
        # The root is taken in the basis that whitens `total`, where no direction is tiny.
        basis = np.linalg.cholesky(self.data.pad(total))
        plain = BinWhitening(np.linalg.inv(basis), np.ones((1, 1)))
        each = plain.jacobian(unit_entries(total.shape[1]))
        whitened = each @ self._added(total, exponent) @ each.mT
        added = draw_entries(symmetric_root(whitened), total.shape[1], rng)
        return super().draw(total, exponent, rng) + basis @ added @ basis.mT


@dataclass(frozen=True, eq=False)
class FilteredAndMasked(Filtered, Masked):
    """Both, for the spectra of maps."""
