"""The scatter of mask-corrected spectra, from the masks' couplings."""

from collections.abc import Mapping

import numpy as np

from ..data.draws import matrix_root
from ..data.mask_effects import MaskEffects
from .coupling import Cells
from .transforms import Transforms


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
    masks, squares = [row.mask for row in own], [row.square for row in own]

    def observed(fields: Mapping[str, str]) -> np.ndarray:
        index = [held.index((fields.get(name, name), c)) for name, c in rows]
        norm = np.multiply.outer(cells.sum(cells.weights), products[masks][:, masks])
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
    leak = leaked(np.repeat(direct, splits, axis=0), observed({}))
    if "B" in measured.survey.fields and not measured.pure:
        mixed = [
            response(b["BB", "EE"], m) * (name == "B") if name != "T" else 0 * far
            for b, m, (name, _) in zip(blocks, masks, rows, strict=True)
        ]
        leak += leaked(np.repeat(mixed, splits, axis=0), observed({"B": "E"}))
    # From observed C_l to the sky's D_l
    window, scales = measured.bins.window(), []
    for row in own:
        transfer = np.interp(np.arange(window.shape[1]), np.arange(row.transfer.size), row.transfer)
        scales += [(window @ (transfer**2 * cells.shape[: transfer.size])) ** -0.5] * splits
    leak *= np.einsum("aq,bq->qab", scales, scales)
    share = [1 - (response(scalar[m, m], m) * far).sum(axis=1) for m in masks]
    covariances = [
        fsky * bin_covariance(cells, scalar[mask, mask], scalar[square, square])
        for mask, square, fsky in {row[:3] for row in own}
    ]
    return MaskEffects(
        np.repeat(share, splits, axis=0).T,
        leak,
        np.mean(covariances, axis=0) * np.sqrt(np.outer(measured.bins.modes, measured.bins.modes)),
        np.array([row.unevenness for row in own]),
        np.array([list(measured.samples).index(square) for square in squares]),
        fourth_moments(np.array(list(measured.samples.values()))),
    )


def fourth_moments(samples: np.ndarray) -> np.ndarray:
    """Those of `MaskEffects`, from ``samples[mask, point]``."""
    count, total = len(samples), np.zeros(2 * (len(samples) ** 2,))
    for part in np.array_split(samples.astype(float), 20, axis=1):
        pairs = (part[:, None] * part).reshape(count**2, -1)
        total += pairs @ pairs.T
    means = (samples.astype(float) @ samples.T).ravel()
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


def leaked(responses: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """``[bin, map, map]``, given each map's ``[bin, cell]`` and ``observed[cell, map, map]``."""
    root = matrix_root(observed)  # under unequal masks they need not be positive
    observed, factors = root @ root.swapaxes(1, 2), np.sqrt(np.maximum(responses, 0))
    return np.array([np.einsum("ac,bc,cab->ab", f, f, observed) for f in factors.swapaxes(0, 1)])
