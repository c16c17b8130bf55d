"""Where the foregrounds lie, against where the noise does.

The Galaxy is brightest at the edges of a mask. If the weighted noise p is low there, the two
scatter together less than a uniform sky would with that noise; and more, if it is high.
"""

from itertools import pairwise

import numpy as np

from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor
from . import harmonics
from .transforms import Row, Transforms

_DOMINANT = 0.5  # the share of a row's power that foregrounds need, for their pattern to be seen
_LEAST_MODES = 200  # in a band
_LIMITS = 0.2, 5.0


def contrast(measured: Transforms, field: str) -> np.ndarray:
    """``[bin]``: ⟨f p⟩ / ⟨w² p⟩, for the foregrounds' masked power f, scaled to the mean of w².

    It is measured by octave, from the product of two splits of the lowest and of the highest
    frequency. It is 1 if the depth is even, or if foregrounds are faint.
    """
    channels, bins = measured.survey.channels, measured.bins
    order = np.argsort([channel.frequency for channel in channels])
    ends = [(i, measured.row(field, i)) for i in dict.fromkeys(order[[0, -1]].tolist())]
    ends = [(i, row) for i, row in ends if row.depth.pattern is not None]
    if not ends or measured.survey.splits == 1:
        return np.ones(len(bins))
    top, edges = min(2 * measured.points.nside, int(bins.lmax[-1])), [max(int(bins.lmin[0]), 2)]
    least = _LEAST_MODES / min(row.fsky for _, row in ends)
    while (edge := max(2 * edges[-1], int((edges[-1] ** 2 + least) ** 0.5))) < 0.7 * top:
        edges.append(edge)
    if top**2 - edges[-1] ** 2 < least:
        return np.ones(len(bins))
    bands = list(pairwise([*edges, top]))
    excess, weight = np.zeros((2, len(bands)))
    for index, row in ends:
        for k, band in enumerate(bands):
            if band[1] <= measured.lmax[index]:
                share, change = _in_band(measured, row, field, band)
                excess[k] += (share > _DOMINANT) * share * change
                weight[k] += (share > _DOMINANT) * share**2
    found = np.clip(1 + excess / np.maximum(weight, 1e-9), *_LIMITS)
    # On smaller scales, the foregrounds of T are extragalactic.
    beyond = (bins.ell > top) & (field == "T")
    return np.where(beyond, 1.0, np.interp(bins.ell, np.mean(bands, axis=1), found))


def _in_band(
    measured: Transforms, row: Row, field: str, band: tuple[int, int]
) -> tuple[float, float]:
    """The foregrounds' share of the row's power; and that, times their contrast less 1."""
    grid, ell = measured.points, np.arange(band[1])
    even = measured.samples[row.square].astype(float) ** 2
    assert row.depth.pattern is not None
    pattern = grid.synthesise(row.depth.pattern[None])[0]
    # Each multipole counts about alike, if the foregrounds' D_l is flat.
    gain = (ell >= band[0]) * np.sqrt(dl_factor(ell)) / row.transfer[: band[1]]
    first, second = (
        grid.synthesise(harmonics.filtered(harmonics.lowest(alm, band[1]), gain)[None])[0]
        for alm in row.fields[field][:2]
    )
    sky, total = first * second, np.mean((first + second) ** 2) / 4
    cmb = fiducial(field * 2, band[1]) * (2 * ell + 1) @ (gain > 0) / (4 * np.pi) * even.mean()
    excess = sky @ pattern / (even @ pattern) * even.mean() - sky.mean()
    return float((sky.mean() - cmb) / total), float(excess / total)
