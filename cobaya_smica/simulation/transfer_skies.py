"""The skies from which a transfer function is best estimated."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..data.bins import Bins
from ..data.channel import nearest_to_143
from ..data.transfer import with_lower_bins
from ..maps import harmonics
from ..maps.grid import Grid
from ..maps.survey import Survey
from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor
from .sky_maps import drawn_fields

SKIES, BANDS = 50, 5
_LEAST_B = 10  # skies: their ratios scatter far less than the leak of E does


class InputSky(NamedTuple):
    """``maps[Stokes parameter, pixel]`` on a `grid`, in µK."""

    maps: np.ndarray
    grid: Grid
    pure_b: bool
    band: tuple[int, int]
    seed: int


def band_edges(bins: Bins, count: int) -> list[int]:
    """Where up to `count` bands start, from l = 2. They are even in ln l, and split no bin."""
    starts = with_lower_bins(bins, [2, bins.lmin[0]]).lmin
    even = np.geomspace(starts[:2].max() / 2, bins.lmax[-1], count + 1)[1:-1]
    return sorted({2, *(int(starts[np.abs(starts - edge).argmin()]) for edge in even)})


def input_skies(
    survey: Survey, names: Sequence[str], bins: Bins, count: int, bands: int
) -> Iterator[InputSky]:
    """`count` skies for each band, and a fifth as many of pure B, with the fiducial CMB's spectra.

    The first have no B, and their T and E share their phases, so that they measure TE well. All
    have the pixels and the beam of the named channel that is nearest 143 GHz.
    """
    channels = [c.channel for c in survey.channels]
    index = channels.index(nearest_to_143([c for c in channels if c.name in names]))
    channel, grid, fields = survey.channels[index], survey.grids[index], drawn_fields(survey.fields)
    m, ell = harmonics.indices(lmax := min(grid.lmax, 2 * int(bins.lmax[-1]) + 100))
    used, averaged = min(channel.lmax or lmax, int(bins.lmax[-1])), survey.is_averaged(channel)
    factor = dl_factor(np.maximum(np.arange(lmax), 1))
    sizes = [
        np.sqrt(fiducial(x * 2, lmax) / factor) * channel.beam_values(used, lmax, 2 * (x != "T"))
        for x in fields
    ]
    amplitudes = np.array(sizes, np.float32)[:, ell]
    kinds = [(False, seed) for seed in range(count)]
    kinds += [
        (True, seed) for seed in range(max(count // 5, min(count, _LEAST_B))) if "B" in fields
    ]
    for band, (pure_b, seed) in product(pairwise([*band_edges(bins, bands), lmax]), kinds):
        x, y = np.random.default_rng([pure_b, *band, seed]).standard_normal((2, m.size), np.float32)
        phases = np.where(m > 0, (x + 1j * y) * 0.5**0.5, x) * ((ell >= band[0]) & (ell < band[1]))
        alm = phases * amplitudes * np.array([[(field == "B") == pure_b] for field in fields])
        yield InputSky(harmonics.to_stokes(alm, grid, averaged=averaged), grid, pure_b, band, seed)
