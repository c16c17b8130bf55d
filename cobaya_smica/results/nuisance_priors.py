"""The priors under which the likelihood's nuisance terms stand for the errors that bands share.

A fit's covariance is D + S. D links only the spectra of one bin, and S comes from the global
parameters. With Gaussian priors of variances λ on terms of shapes t, the diagonal likelihood has
D + Σ λ t tᵀ in its place. The λ here bring that nearest to the truth, by the Kullback-Leibler
divergence, so that each freedom of the foregrounds is counted once.
"""

import numpy as np

from ..data.bandpowers import BandPowers, default_terms
from ..sky.shapes import residual_dl

_STEPS = 50


def _shapes(bands: BandPowers, names: list[str]) -> np.ndarray:
    """``[band, term]``"""
    shapes = []
    for name in names:
        term, _, spectrum = name.partition("_")
        dl = residual_dl(term, spectrum := spectrum or "TT", np.arange(bands.reach))
        shapes.append((bands.window @ dl) * (bands.field == spectrum))
    return np.transpose(shapes)


def beyond_terms(bands: BandPowers, modes: np.ndarray) -> float:
    """The chi² of what no default term can take up of ``modes[band, mode]``."""
    whiten = bands.whitener("diagonal")
    frame = np.linalg.qr(whiten(_shapes(bands, default_terms(bands.fields))))[0]
    return float(np.sum((own := whiten(modes)) ** 2) - np.sum((frame.T @ own) ** 2))


def implied_priors(bands: BandPowers, root: np.ndarray) -> tuple[dict[str, float], float]:
    """Each default term's width, and the divergence that is left, for S = `root` @ `root`ᵀ."""
    names, whiten = default_terms(bands.fields), bands.whitener("diagonal")
    if not names:
        return {}, np.inf
    terms, root = whiten(_shapes(bands, names)), whiten(root)
    terms = terms / (size := np.linalg.norm(terms, axis=0))
    gram, shared, unit = terms.T @ terms, terms.T @ root, np.eye(len(names))
    scatter = gram + shared @ shared.T
    variances = np.sum(shared**2, axis=1) / len(names) + 1e-4
    for _ in range(_STEPS):  # a fixed point of the divergence's gradient
        inverse = np.linalg.inv(unit + gram * variances)
        ratio = np.diag(inverse @ scatter @ inverse.T) / np.diag(inverse @ gram)
        variances = np.maximum(variances * ratio, 1e-4)
    modes = root.T @ root
    divergence = np.trace(modes) - np.linalg.slogdet(np.eye(len(modes)) + modes)[1]
    inner = unit + gram * variances
    divergence += np.linalg.slogdet(inner)[1] - variances @ np.diag(np.linalg.solve(inner, scatter))
    return dict(zip(names, (np.sqrt(variances) / size).tolist(), strict=True)), divergence / 2
