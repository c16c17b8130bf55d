"""Linear algebra on stacks of symmetric matrices whose diagonals span many decades."""

from collections.abc import Callable

import numpy as np


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """``[..., i]``: a writable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)


def matrix_function(
    matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply `function` to the eigenvalues of symmetric matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def matrix_root(matrices: np.ndarray) -> np.ndarray:
    """L with L Lᵀ equal to each positive semi-definite matrix, however unequal its diagonal."""
    scale = np.sqrt(np.einsum("...ii->...i", matrices))
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(matrices / scale[..., None, :] / scale[..., :, None])
    return scale[..., :, None] * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def positive_part(matrices: np.ndarray) -> np.ndarray:
    """Symmetric matrices without the negative eigenvalues of their correlations."""
    root = matrix_root(matrices)
    return root @ root.mT


def symmetric_root(matrices: np.ndarray, least: float = 0.0) -> np.ndarray:
    """The symmetric square roots, with the eigenvalues first raised to `least`."""
    return matrix_function(matrices, lambda values: np.sqrt(np.maximum(values, least)))


def invert_lower(root: np.ndarray) -> np.ndarray:
    """Invert a stack of lower triangular matrices.

    Many small ones go row by row, all at once, which is far quicker than a call for each.
    """
    if root.shape[1] > max(32, 2 * len(root)):
        from scipy.linalg.lapack import dtrtri

        return np.stack([dtrtri(matrix.T, lower=0)[0].T for matrix in root])
    inverse = np.zeros_like(root)
    pivots = 1 / np.einsum("qii->qi", root)
    np.einsum("qii->qi", inverse)[...] = pivots
    scaled = root * -pivots[:, :, None]
    for i in range(1, root.shape[1]):
        inverse[:, i : i + 1, :i] = scaled[:, i : i + 1, :i] @ inverse[:, :i, :i]
    return inverse


def cholesky_where_possible(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors (the identity where there is none), and which matrices have one."""
    try:
        return np.linalg.cholesky(matrices), np.isfinite(matrices).all(axis=(1, 2))
    except np.linalg.LinAlgError:
        valid = positive_definite(matrices)
        safe = np.where(valid[:, None, None], matrices, np.eye(matrices.shape[1]))
        return np.linalg.cholesky(safe), valid


def positive_definite(matrices: np.ndarray) -> np.ndarray:
    """Which of ``matrices[bin]`` have correlation eigenvalues above rounding."""
    scale = np.where(diagonal(matrices) > 0, diagonal(matrices), 1.0) ** -0.5
    scaled = np.nan_to_num(matrices * scale[:, :, None] * scale[:, None, :])
    return np.linalg.eigvalsh(scaled)[:, 0] > 1e-14


def invert_fisher(fisher: np.ndarray) -> np.ndarray:
    """The inverse of one matrix, whatever the units of its parameters."""
    scale = np.diag(fisher) ** -0.5
    outer = scale[:, None] * scale
    return np.linalg.inv(fisher * outer) * outer


def fisher_root(fisher: np.ndarray) -> np.ndarray:
    """L with L Lᵀ equal to the inverse of `fisher`."""
    scale = np.diag(fisher) ** -0.5
    return scale[:, None] * np.linalg.inv(np.linalg.cholesky(fisher * scale * scale[:, None])).T
