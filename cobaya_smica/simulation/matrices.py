"""Simulated spectra, drawn as random matrices."""

from collections.abc import Sequence

import numpy as np

from ..data.bins import Bins
from ..data.channel import Channel
from ..data.draws import draw_wishart, split_matrices
from ..data.spectra import Spectra
from .instruments import Detector


def draw_spectra(
    sky: np.ndarray,
    detectors: Sequence[Detector],
    bins: Bins,
    *,
    fsky: float,
    splits: int,
    rng: np.random.Generator | None,
) -> Spectra:
    """Observe ``sky[l, channel, channel]`` (D_l in µK²). Without `rng`, give the mean spectra."""
    window, size = bins.window(), len(detectors)
    lmax = window.shape[1]
    channels = [Channel(d.name, d.frequency, fsky=fsky) for d in detectors]
    noise = window @ np.stack([detector.noise_dl(lmax) for detector in detectors], axis=1)
    binned = (window @ sky[:lmax].reshape(lmax, -1)).reshape(-1, size, size)
    dl = split_matrices(binned, noise, splits)
    if rng is not None:
        dl = draw_wishart(dl, bins.modes * fsky, rng)
    return Spectra.from_dl(dl, channels=channels, bins=bins, splits=splits)
