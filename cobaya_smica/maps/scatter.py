"""The scatter of mask-corrected spectra, from the masks' couplings."""

from collections.abc import Mapping

import numpy as np

from .._util.linalg import diagonal, positive_part
from ..data.mask_effects import MaskEffects
from ..sky.fiducial import binned_fiducial
from .contrast import contrast
from .coupling import Cells, couplings
from .pairings import pairings, typical_bins
from .transforms import Row, Transforms


def mask_effects(
    measured: Transforms,
    masked: np.ndarray,
    held: list[tuple[str, int]],
    rows: list[tuple[str, int]],
) -> MaskEffects:
    """Of the `rows`, given the `masked` spectra of those that are `held`."""
    cells, splits, far = measured.cells, measured.survey.splits, distant(measured.cells)
    scalar, own = measured.couplings((0, 0), 0), [measured.row(*row) for row in rows]
    products = measured.products
    masks = [row.mask for row in own]
    shared = np.array([[measured.share_sky(a, b) for b in masks] for a in masks])

    def observed(fields: Mapping[str, str]) -> np.ndarray:
        index = [held.index((fields.get(name, name), c)) for name, c in rows]
        overlaps = np.where(shared, products[masks][:, masks], np.inf)
        norm = np.multiply.outer(cells.sum(cells.weights), overlaps)
        some = masked[:, index][:, :, :, index] / norm[:, :, None, :, None]
        return some.reshape(len(some), len(rows) * splits, -1)

    def response(coupling: np.ndarray, mask: int) -> np.ndarray:
        return flat_response(cells, coupling)[cells.bins] / products[mask, mask]

    blocks = [measured.blocks(name * 2, (m, m)) for (name, _), m in zip(rows, masks, strict=True)]
    direct = [response(next(iter(b.values())), m) * far for b, m in zip(blocks, masks, strict=True)]
    for i, ((name, _), m) in enumerate(zip(rows, masks, strict=True)):
        if name == "B" and measured.pure:  # purification adds power from near cells too
            added = response(blocks[i]["BB", "BB"] - scalar[m, m], m)
            direct[i] += np.maximum(added, 0) * ~far
    distinct, index = _distinct_masks(measured, own)
    coherence = _coherence(measured, distinct), index.repeat(splits)
    leak = leaked(np.repeat(direct, splits, axis=0), spectra := observed({}), *coherence)
    if "B" in measured.survey.fields and not measured.pure:
        mixed = [
            response(b["BB", "EE"], m) * (name == "B") if name != "T" else 0 * far
            for b, m, (name, _) in zip(blocks, masks, rows, strict=True)
        ]
        leak += leaked(np.repeat(mixed, splits, axis=0), observed({"B": "E"}), *coherence)
    # From observed C_l to the sky's D_l
    window, scales = measured.bins.window(), []
    for row in own:
        transfer = np.interp(np.arange(window.shape[1]), np.arange(row.transfer.size), row.transfer)
        scales += [(window @ (transfer**2 * cells.shape[: transfer.size])) ** -0.5] * splits
    leak *= np.einsum("aq,bq->qab", scales, scales)
    share = [1 - (response(scalar[m, m], m) * far).sum(axis=1) for m in masks]
    # Each row's noise, from the spectra of its splits, in the units of the sky
    own_maps = np.einsum("qasat->qast", spectra[cells.bins].reshape(-1, *2 * (len(rows), splits)))
    noise = np.einsum("qass->qa", own_maps) / splits - own_maps.mean(axis=(2, 3))
    noise *= np.square(scales[::splits]).T / max(splits - 1, 1)
    power = own_maps.mean(axis=(2, 3)) * np.square(scales[::splits]).T
    terms = _mean_terms(measured, rows, power)
    correlation, residual_scatter = between_bins(
        measured, rows, terms, noise if splits > 1 else power
    )
    contrasts = {field: contrast(measured, field) for field in measured.survey.fields}
    samples = np.array([measured.samples[row.square] for row in distinct])
    return MaskEffects(
        np.repeat(share, splits, axis=0).T,
        leak,
        correlation,
        np.array([row.depth.u for row in own]),
        index,
        fourth_moments(samples),
        np.array([row.depth.v for row in own]),
        residual_scatter,
        np.transpose([contrasts[field] for field, _ in rows]),
        *(_pairings(measured, distinct, samples, np.diag(terms[0])) if len(distinct) > 1 else ()),
    )


def _distinct_masks(measured: Transforms, rows: list[Row]) -> tuple[list[Row], np.ndarray]:
    """A row for each mask that differs from the others, and which of them each row has."""
    distinct: list[Row] = []
    index = []
    for row in rows:
        own = measured.samples[row.square]
        alike = (np.array_equal(own, measured.samples[other.square]) for other in distinct)
        index.append(next((k for k, same in enumerate(alike) if same), len(distinct)))
        distinct += [row] if index[-1] == len(distinct) else []
    return distinct, np.array(index)


def _scalar_coupling(measured: Transforms, first: Row, second: Row) -> np.ndarray:
    """That of two rows' masks. If they share no sky, and so have no spectrum, any will do."""
    low, high = sorted((first.mask, second.mask))
    return measured.couplings((0, 0), 0)[low, high if measured.share_sky(low, high) else low]


def _coherence(measured: Transforms, rows: list[Row]) -> np.ndarray:
    """``[bin, cell, mask, mask]``: how alike the modes are that two masks bring from a cell."""
    cells, count = measured.cells, len(rows)
    responses = np.ones((len(cells.bins), len(cells), count, count))
    for a, b in zip(*np.triu_indices(count), strict=True) if count > 1 else ():
        own = flat_response(cells, _scalar_coupling(measured, rows[a], rows[b]))
        responses[..., a, b] = responses[..., b, a] = (own / own.sum(axis=1)[:, None])[cells.bins]
    size = np.sqrt(np.abs(diagonal(responses))) + 1e-30
    return np.clip(responses / size[..., None] / size[..., None, :], -1, 1)


def _pairings(
    measured: Transforms, rows: list[Row], samples: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those of `MaskEffects`, less the factor ``counted[bin]`` that its `correlation` has."""
    cells, (typical, kind) = measured.cells, typical_bins(measured.bins)
    factors = pairings(
        cells,
        cells.bins[typical],
        samples,
        measured.points,
        lambda a, b: _scalar_coupling(measured, rows[a], rows[b]),
    )
    weights = np.eye(typical.size)[kind] * measured.bins.modes[typical] / counted[:, None]
    return factors, weights


def _mean_terms(measured: Transforms, rows: list[tuple[str, int]], power: np.ndarray) -> np.ndarray:
    """The `_terms` of all the masks. In each bin, a mask counts by how well its best row measures
    the CMB, given ``power[bin, row]``: their sky and noise.
    """
    own, window = [measured.row(*row) for row in rows], measured.bins.window()
    cmb = np.array([binned_fiducial(window, field * 2) for field, _ in rows]).T
    used = measured.present.any(axis=1)[:, [index for _, index in rows]]
    quality = used * (cmb / np.maximum(power, cmb)) ** 2
    terms, weights = [], []
    for key in dict.fromkeys(row[:3] for row in own):
        members = [i for i, row in enumerate(own) if row[:3] == key]
        terms.append(_terms(measured, [own[i] for i in members]))
        weights.append(own[members[0]].fsky * quality[:, members].max(axis=1))
    root = np.sqrt(weights / np.sum(weights, axis=0))
    return np.einsum("mq,mkqr,mr->kqr", root, terms, root)


def between_bins(
    measured: Transforms, rows: list[tuple[str, int]], terms: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `correlation` and the `residual_scatter` of `MaskEffects`, given ``noise[bin, row]``.

    Each term of S² + 2vSN + u²N² has its own covariance between bins. They are mixed as they are
    in the CMB of the coadded channels, and in the residuals of a fit, which have no S².
    """
    own = [measured.row(*row) for row in rows]
    if not any(row.depth.changes.size for row in own):
        return terms[0], np.diag(terms[0]).copy()
    u, v = np.mean([row.depth[:2] for row in own], axis=0)
    shares = []
    for field in measured.survey.fields:
        taking_part = [(i, index) for i, (name, index) in enumerate(rows) if name == field]
        weight = sum(
            measured.present[:, index].any(axis=1) / np.maximum(noise[:, i], 1e-30)
            for i, index in taking_part
        )
        ratio = binned_fiducial(measured.bins.window(), field * 2) * weight
        parts = np.array([ratio**2, 2 * v * ratio, np.full_like(ratio, u**2)])
        shares.append(parts / parts.sum(axis=0))
    root = np.sqrt(share := np.mean(shares, axis=0))
    correlation = np.einsum("kq,kqr,kr->qr", root, terms, root)
    # The measured pattern is noisy, and must not leave any direction without variance.
    values, vectors = np.linalg.eigh(correlation)
    values = np.maximum(values, 0.1 * np.linalg.eigvalsh(terms[0])[0])
    # About half of a fit's residuals are noise times noise, and the rest noise times the whole.
    _, mixed, pure = np.einsum("kqq->kq", terms)
    return vectors * values @ vectors.T, pure + (mixed - pure) * (share[0] + share[1] / 2) / 2


def _terms(measured: Transforms, rows: list[Row]) -> np.ndarray:
    """``[term, bin, bin]``: the covariances of S², 2vSN and u²N² for rows that share a mask, each
    over what the mode count gives."""
    cells, scalar, (mask, square, fsky) = measured.cells, measured.couplings((0, 0), 0), rows[0][:3]
    modes = fsky * np.sqrt(np.outer(measured.bins.modes, measured.bins.modes))
    sky = modes * bin_covariance(cells, scalar[mask, mask], scalar[square, square])
    if not (uneven := [row.depth.changes for row in rows if row.depth.changes.size]):
        return np.array([sky] * 3)
    pure, mixed = (
        sky + modes * bin_covariance(cells, scalar[mask, mask], change)
        for change in couplings(cells, sum(uneven[1:], uneven[0]) / len(rows), (0, 0))
    )
    u2, v = np.mean([(row.depth.u**2, row.depth.v) for row in rows], axis=0)
    return np.array([sky, mixed / v, pure / u2])


def fourth_moments(samples: np.ndarray) -> np.ndarray:
    """Those of `MaskEffects`, from ``samples[mask, point]``."""
    count, total = len(samples), np.zeros(2 * (len(samples) ** 2,))
    for part in np.array_split(samples.astype(float), 20, axis=1):
        pairs = (part[:, None] * part).reshape(count**2, -1)
        total += pairs @ pairs.T
    means = (samples.astype(float) @ samples.T).ravel()
    means[means == 0] = 1  # masks that share no sky
    return (total * samples.shape[1] / np.outer(means, means)).reshape(4 * (count,))


def flat_response(cells: Cells, coupling: np.ndarray) -> np.ndarray:
    """``[cell, cell]``: the masked C_l, per unit of a C_l that is flat in one cell."""
    return cells.sum(coupling.T).T / cells.sum(cells.weights)[:, None]


def bin_covariance(cells: Cells, coupling: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """``[bin, bin]``, of a unit flat spectrum, given the couplings of a mask and of its square."""
    inverse = np.linalg.inv(cells.sum(coupling.T).T)[cells.bins]
    masked = cells.sum((squared * cells.weights / (2 * np.arange(cells.edges[-1]) + 1)).T)
    return inverse @ (masked + masked.T) @ inverse.T / 2


def distant(cells: Cells) -> np.ndarray:
    """``[bin, cell]``: the cells that are further from a bin than its own width."""
    low, high = cells.edges[cells.bins, None], cells.edges[cells.bins + 1, None]
    return (cells.edges[1:] <= 2 * low - high) | (cells.edges[:-1] >= 2 * high - low)


def leaked(
    responses: np.ndarray, observed: np.ndarray, coherence: np.ndarray, index: np.ndarray
) -> np.ndarray:
    """``[bin, map, map]``, given each map's ``[bin, cell]`` and ``observed[cell, map, map]``.

    `index` has each map's mask in the `_coherence`.
    """
    # Under unequal masks, spectra need not be positive.
    observed, factors = positive_part(observed), np.sqrt(np.maximum(responses, 0)).swapaxes(0, 1)
    if not index.any():
        return np.array([np.einsum("ac,bc,cab->ab", f, f, observed) for f in factors])
    each = (observed * alike[:, index[:, None], index] for alike in coherence)
    sums = [np.einsum("ac,bc,cab->ab", f, f, x) for f, x in zip(factors, each, strict=True)]
    return positive_part(np.array(sums))
