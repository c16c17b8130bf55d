"""The marginal likelihood of a Gaussian prior's width, in a linear model."""

import numpy as np


def width_cost(mean: np.ndarray, covariance: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """-2 ln(evidence), less its minimum, of priors of 0 ± s, for each s of the `widths`.

    `mean` and `covariance` are the posterior's under priors of 0 ± 1. Another width is a further
    measurement of zero, with the precision e = 1/s² - 1. Along an axis with the mean m and the
    variance v, that costs m² e / (1 + e v) + ln[(1 + e v) / (1 + e)].
    """
    variances, axes = np.linalg.eigh(covariance)
    extra = widths[:, None] ** -2.0 - 1
    growth = 1 + extra * np.clip(variances, 0, 1)
    cost = np.sum((mean @ axes) ** 2 * extra / growth + np.log(growth / (1 + extra)), axis=1)
    return cost - cost.min()
