"""The noise in matrices that hold it, for maps that have no splits."""

import numpy as np

from .._util.linalg import diagonal


def unshared_power(total: np.ndarray) -> np.ndarray:
    """``[bin, row]``: the diagonal N of greatest determinant that leaves `total` - N positive.

    A model is a sky of low rank plus diagonal noise, and this is then that noise, but for any power
    that one row alone sees. Newton's method maximises Σ ln N + ε ln det(total - N) as ε falls.
    """
    unit = 1 / diagonal(np.linalg.inv(total))  # the most that each row could have
    scaled = total / np.sqrt(unit[:, :, None] * unit[:, None])
    size, identity = unit.shape[1], np.eye(unit.shape[1])
    noise = np.full(unit.shape, 0.5 / size)
    for barrier in np.repeat([1, 0.1, 0.01, 0.001], 8 + size // 2):
        inverse = np.linalg.inv(scaled - noise[:, None] * identity)
        gradient = 1 / (barrier * noise) - diagonal(inverse)
        curvature = inverse**2 + identity / (barrier * noise**2)[:, None]
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        # This damping keeps every step inside the region where the logarithms exist.
        noise += step / (1 + np.sqrt(np.abs(np.sum(step * gradient, axis=1, keepdims=True))))
    return noise * unit
