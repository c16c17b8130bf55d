"""The covariance of the spectra from mode counts, with the bins independent.

For Gaussian maps with the total spectra S and ν modes, it is K(S) / ν, where
K(S)_ab,cd = S_ac S_bd + S_ad S_bc.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util.errors import InputError
from .._util.linalg import diagonal, invert_lower, positive_definite
from ..data.matrices import Matrices
from .derivatives import Pairs
from .draws import draw_wishart
from .explicit import explicit_root, explicit_weights
from .noise import SplitNoise
from .whitening import BinWhitening, Weights, entries, unit_entries


def stated_noise(data: Matrices) -> np.ndarray:
    """``[bin, row, row]``: the noise that came with the spectra, in the units of the matrices."""
    assert data.spectra.noise is not None
    noise = np.where(data.known, data.spectra.noise / data.cmb_ratio, 0.0)
    if (faulty := (~(diagonal(data.pad(noise)) > 0)).any(axis=1)).any():
        raise InputError(
            f"the `noise` is not positive at l = {data.spectra.bins.lmin[faulty][0]}. Give that of "
            "every map, as D_l in µK²."
        )
    return np.nan_to_num(noise)


@dataclass(frozen=True, eq=False)
class Wishart:
    """[K(M∘S₁) + K(M∘S₂)] / ν, where M holds the sky fractions.

    S₁ is sky plus noise. S₂ = N / √(splits - 1) is the noise that taking cross-spectra of splits
    has subtracted. One change of basis makes both diagonal. Unequal splits and partly shared sky
    spoil that form, and `explicit_root` then corrects it.
    """

    data: Matrices

    @cached_property
    def splits(self) -> SplitNoise:
        return SplitNoise(self.data)

    @property
    def modes(self) -> np.ndarray:
        return self.data.spectra.modes

    @cached_property
    def noise(self) -> np.ndarray:
        data = self.data
        if data.form == "split":
            return self.splits.matrices(self.splits.level) * data.known
        return stated_noise(data) if data.lacks_noise else np.zeros(data.present.shape)

    @cached_property
    def scatter(self) -> np.ndarray:
        return np.ones(len(self.modes))

    @cached_property
    def obstacle(self) -> str | None:
        data, spectra = self.data, self.data.spectra
        if spectra.unequal_masks or spectra.patches:
            return "the channels have different masks, or `fsky`"
        if self.unequal_splits:
            return "the splits differ in depth or in number"
        if np.any(data.known & ~data.present):
            return "a pair of channels has an l range of its own"
        if np.any(np.triu(data.present) & ~data.distinct):
            return "TE is averaged with ET"
        total = data.pad(data.matrices + self.noise)
        # Few modes make a matrix singular, which does no harm, but never negative.
        diagonal(total)[...] *= 1 + 1e-9
        if not (valid := positive_definite(total)).all():
            return f"the matrix at l = {spectra.bins.lmin[~valid][0]} is not positive definite"
        return None

    def effective(self, total: np.ndarray) -> np.ndarray:
        return total

    @property
    def subtracted(self) -> np.ndarray:
        """``[bin, row, row]``: the even noise that scatters as the split form's `noise` does."""
        return self.noise

    @cached_property
    def second(self) -> np.ndarray:
        """``[bin, row, row]``: S₂."""
        if self.data.form != "split":
            return np.zeros(self.data.present.shape)
        root = (self.data.spectra.split_counts - 1.0) ** -0.25
        return self.subtracted * np.outer(root, root)

    def second_at(self, total: np.ndarray) -> np.ndarray:
        """S₂, for a covariance in which it depends on the model."""
        return self.second

    @cached_property
    def unequal_splits(self) -> bool:
        """Whether the splits differ in number between channels, or in depth within one."""
        counts = self.data.spectra.split_counts
        return self.data.form == "split" and (np.ptp(counts) > 0 or self.splits.depths is not None)

    def _split_terms(self) -> list[tuple[float, np.ndarray]]:
        """The c and X of the terms c K(X) that unequal splits add.

        Among channels of s splits, where split i has the noise s n_i, the part of the covariance
        that holds only noise is [K(Σ n_i) - Σ K(n_i)] / (s - 1)².
        """
        if not self.unequal_splits:
            return []
        counts, depths = self.data.spectra.split_counts, self.splits.depths
        root = (counts - 1.0) ** -0.25
        terms = [(-1.0, self.subtracted * np.outer(root, root))]
        for count in np.unique(counts):
            group = self.subtracted * np.outer(counts == count, counts == count)
            scales = np.ones((count, counts.size)) if depths is None else np.sqrt(depths.T[:count])
            each = [group * np.outer(scale, scale) for scale in scales]
            share = (count - 1.0) ** -2
            terms += [(-1.0, group), (share, sum(each)), *((-share, noise) for noise in each)]
        return terms

    def mask_factors(self, exponent: float) -> np.ndarray:
        """``[row, row]``: M_ab = (f_a f_b)^(-1/4) × overlap^exponent."""
        data = self.data
        return np.outer(data.fsky, data.fsky) ** -0.25 * self._overlap(exponent)

    def _overlap(self, exponent: float) -> np.ndarray:
        return self.data.to_rows(self.data.spectra.overlap) ** exponent

    @property
    def _explicit(self) -> bool:
        return self.unequal_splits or self.data.spectra.patches is not None

    def _diagonalised(self, total: np.ndarray, spread: np.ndarray) -> Weights:
        """The weights of K(S₁) + K(S₂), as if every spectrum between active rows were present."""
        data = self.data
        root = np.linalg.cholesky(data.pad(spread * total))
        transform = invert_lower(root)
        transform *= 1.0 if self._explicit else data.active[:, None, :]
        a, b, weight = entries(data.channel.size)
        excess = np.ones((1, a.size))
        if (second := self.second_at(total)).any():
            shares, axes = np.linalg.eigh(transform @ (spread * second) @ transform.mT)
            transform = axes.mT @ transform
            excess = 1 + shares[:, a] * shares[:, b]
        sizes = data.active.sum(axis=1, keepdims=True)
        logdet = (2 * (sizes + 1) * np.log(diagonal(root))).sum() + np.log(excess).sum()
        return Weights(BinWhitening(transform, weight / np.sqrt(excess)), float(logdet), excess)

    def _spread(self, exponent: float) -> np.ndarray:
        return self.mask_factors(exponent) / np.sqrt(self.modes)[:, None, None]

    def _root(self, total: np.ndarray, exponent: float) -> np.ndarray:
        spread = self._spread(exponent)
        simple = self._diagonalised(total, spread).whitening
        assert isinstance(simple, BinWhitening)
        return explicit_root(self.data, simple, [(c, spread * x) for c, x in self._split_terms()])

    def weights(self, total: np.ndarray, exponent: float) -> Weights:
        if self._explicit:
            return explicit_weights(self.data, self._root(total, exponent))
        return with_gaps(self.data, self._diagonalised(total, self._spread(exponent)))

    def draw(self, total: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
        """Under one mask, the deviations are exactly those of the spectra of Gaussian maps."""
        data = self.data
        if self._explicit:
            return draw_entries(self._root(total, exponent), data.channel.size, rng)
        fsky = float(np.median(data.fsky))
        masks, modes = np.sqrt(fsky) * self.mask_factors(exponent), self.modes * fsky
        spread = data.pad(masks * total)
        deviation = draw_wishart(spread, modes, rng) - spread
        if data.form == "split":
            differences = data.spectra.splits - 1
            noise = masks * self.second * np.sqrt(differences)
            deviation -= draw_wishart(noise, modes * differences, rng) - noise
        elif (second := self.second_at(total)).any():  # that of uneven depth
            deviation += draw_wishart(masks * second, modes, rng) - masks * second
        return deviation


def draw_entries(root: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Gaussian symmetric matrices, given the root ``[bin, entry, mode]`` of their covariance."""
    (a, b, _), deviation = entries(size), np.empty((len(root), size, size))
    flat = np.einsum("qmk,qk->qm", root, rng.standard_normal(root.shape[::2]))
    deviation[:, a, b] = deviation[:, b, a] = flat
    return deviation


def with_gaps(data: Matrices, weights: Weights) -> Weights:
    """Marginalise over the spectra that are absent, and over T_a E_b - T_b E_a if it is."""
    size, whitening = data.channel.size, weights.whitening
    assert isinstance(whitening, BinWhitening)
    a, b, _ = entries(size)
    missing = (data.known & ~data.distinct)[:, a, b]
    if not (used := missing.any(axis=0)).any():
        return weights
    u, v = (side[:, used] for side in unit_entries(size))
    gaps = whitening.jacobian(Pairs(u, v))
    if (averaged := (missing & data.present[:, a, b])[:, used]).any():
        twins = Pairs(*(np.eye(size)[:, rows[a[used], b[used]]] for rows in data.twin))
        gaps -= whitening.jacobian(twins) * averaged[:, None, :]
    gaps *= missing[:, None, used]
    # Where the sky outshines the noise these are nearly parallel, so normal equations would fail.
    unused = ~missing[:, None, used] * np.eye(used.sum())
    frame, triangle = np.linalg.qr(np.concatenate([gaps, unused], axis=1))
    frame, mix = np.ascontiguousarray(frame[:, : a.size]), whitening.mix
    # A whitening applies its gaps before its mix, but these are directions after it.
    change: dict = {"gaps": frame} if mix is None else {"mix": mix - frame @ (frame.mT @ mix)}
    return weights._replace(
        whitening=replace(whitening, **change),
        logdet=weights.logdet + float(2 * np.log(np.abs(diagonal(triangle))).sum()),
    )
