"""The covariance of spectra whose masks and depth are known: see `MaskEffects`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._util.linalg import diagonal, invert_lower, matrix_function, positive_part
from ..data.mask_effects import MaskEffects
from .overlaps import overlap_root, unmixed_basis
from .unshared import unshared_power
from .whitening import BinWhitening, Weights, entries
from .wishart import Wishart, draw_entries, with_gaps


@dataclass(frozen=True, eq=False)
class Masked(Wishart):
    """`Wishart`, with S₁ = share × (S + vN) + leak, and with uneven depth in S₂."""

    @property
    def _masks(self) -> MaskEffects:
        assert self.data.spectra.masks
        return self.data.spectra.masks

    @cached_property
    def scatter(self) -> np.ndarray:
        return self._masks.residual_scatter

    @cached_property
    def _masked_noise(self) -> np.ndarray:
        """``[bin, channel]``: the measured noise, with what the masks take away and bring in."""
        share = self._masks.share[:, :: self.data.spectra.splits]
        return self.splits.level * share + np.maximum(self.splits.leaked, 0)

    def _noise_times(self, factor: np.ndarray) -> np.ndarray:
        """``[bin, row, row]``: that noise, times ``factor[channel]``."""
        data = self.data
        noise = data.to_rows(self.splits.matrices(self._masked_noise * factor)) * data.known
        if data.form == "full":  # each split has its own, which is this many times the mean map's
            split = np.arange(data.channel.size) % data.spectra.splits
            noise *= data.spectra.splits * (split == split[:, None])
        return noise

    @property
    def subtracted(self) -> np.ndarray:
        return self._noise_times(self._masks.unevenness)

    @cached_property
    def second(self) -> np.ndarray:
        """S₂² is N² (u² - v²) for uneven depth, plus N² u² / (splits - 1) in the split form."""
        data, u, v = self.data, self._masks.unevenness, self._masks.sky_unevenness
        if data.spectra.splits == 1:
            return np.zeros(data.present.shape)
        subtracted = 1 / (data.spectra.splits - 1) if data.form == "split" else 0.0
        return self._noise_times(np.sqrt(u**2 - v**2 + u**2 * subtracted))

    def second_at(self, total: np.ndarray) -> np.ndarray:
        """Without splits, the noise is that which `total` holds, where it is vN."""
        u, v = self._masks.unevenness, self._masks.sky_unevenness
        if self.data.spectra.splits > 1 or np.all(u == v):
            return self.second
        return self._unshared(total, np.sqrt(u**2 - v**2) / v)

    def _unshared(self, total: np.ndarray, factor: np.ndarray) -> np.ndarray:
        noise = unshared_power(self.data.pad(total)) * factor * self.data.active
        return noise[:, None] * np.eye(factor.size)

    def effective(self, total: np.ndarray) -> np.ndarray:
        data, masks = self.data, self._masks
        step = 1 if data.form == "full" else data.spectra.splits
        leak = masks.leak.reshape(len(total), -1, step, total.shape[1], step).mean(axis=(2, 4))
        kept = np.sqrt(masks.share[:, ::step])
        total = data.pad(total * kept[:, :, None] * kept[:, None, :] + leak)
        if np.any(masks.contrast != 1):
            total = self._with_contrast(total)
        if np.all(masks.sky_unevenness == 1):
            return total
        if data.spectra.splits == 1:
            return total + self._unshared(total, masks.sky_unevenness - 1)
        # The part that is noise is scaled by v. A fit may put less there than the splits show.
        root = np.linalg.cholesky(data.pad(self._noise_times(np.ones(1))))
        inverse = np.linalg.inv(root)
        noise = matrix_function(inverse @ total @ inverse.mT, lambda values: np.minimum(values, 1))
        scale = np.sqrt(masks.sky_unevenness[data.channel])
        return data.pad(total + root @ noise @ root.mT * (np.outer(scale, scale) - 1))

    def _with_contrast(self, total: np.ndarray) -> np.ndarray:
        """Each field's foregrounds times their contrast: they are what exceeds its noise and CMB.

        The CMB is the sky that an ILC of the `total` keeps.
        """
        data, noise = self.data, self.data.pad(self._noise_times(np.ones(1)))
        change = np.tile(np.eye(total.shape[1]), (len(total), 1, 1))
        for field in data.spectra.fields:
            rows = np.flatnonzero(np.isin(data.channel, data.rows_in(field)))
            own, base, seen = (
                total[:, rows[:, None], rows],
                noise[:, rows[:, None], rows],
                data.active[:, rows, None] * 1.0,
            )
            ilc = np.linalg.solve(own, seen)
            cmb = ilc.mT @ (own - base) @ ilc / np.maximum(ilc.mT @ seen, 1e-300) ** 2
            root = np.linalg.cholesky(base + np.maximum(cmb, 0) * seen * seen.mT)
            inverse = invert_lower(root)
            factor = self._masks.contrast[:, data.channel[rows[:1]]]
            values, vectors = np.linalg.eigh(inverse @ own @ inverse.mT)
            gains = np.sqrt(1 + (factor - 1) * (1 - 1 / np.maximum(values, 1)))
            change[:, rows[:, None], rows] = (
                root @ (vectors * gains[:, None]) @ vectors.mT @ inverse
            )
        return change @ total @ change.mT

    def _roots(self, total: np.ndarray, exponent: float) -> tuple[np.ndarray, np.ndarray]:
        """A basis T, and ``[bin, entry, entry]``: the root of the covariance of T X Tᵀ."""
        data, masks = self.data, self._masks
        index, total = masks.index[data.channel], data.pad(total)
        basis = unmixed_basis(total, index)
        terms = [(1.0, total), (1.0, self.second_at(total)), *self._split_terms()]
        if data.spectra.fits_exponent:  # it stands in for what the limit of wide bins lacks
            terms[0] = 1.0, total * positive_part(self._overlap(exponent))
        terms = [(c, basis @ x @ basis.mT) for c, x in terms if x.any()]
        roots = np.empty((len(total), *2 * entries(index.size)[0].shape))
        for q, modes in enumerate(self.modes):
            own = [(c, x[q]) for c, x in terms]
            roots[q] = overlap_root(own, masks.pairings_in(q) / modes, index)
        return basis, roots

    def weights(self, total: np.ndarray, exponent: float) -> Weights:
        data = self.data
        if not data.spectra.unequal_masks:
            return super().weights(total, exponent)
        basis, roots = self._roots(total, exponent)
        a, b, _ = entries(total.shape[1])
        logdet = np.sum(np.log(diagonal(roots)) * data.known[:, a, b])
        logdet -= np.sum((data.active.sum(axis=1, keepdims=True) + 1) * np.log(diagonal(basis)))
        mix, ones = invert_lower(roots), np.ones((1, a.size))
        whitening = BinWhitening(basis * data.active[:, None], ones, mix=mix)
        return with_gaps(data, Weights(whitening, 2 * float(logdet), ones))

    def draw(self, total: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
        if not self.data.spectra.unequal_masks:
            return super().draw(total, exponent, rng)
        basis, roots = self._roots(total, exponent)
        inverse = invert_lower(basis)
        return inverse @ draw_entries(roots, total.shape[1], rng) @ inverse.mT
