"""The skies from which a transfer function is best estimated."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..data.bins import Bins
from ..maps import harmonics
from ..sky.fiducial import fiducial
from ..sky.shapes import dl_factor


class InputSky(NamedTuple):
    """``alm[field, coefficient]`` of T, of E and B, or of all three, in µK."""

    alm: np.ndarray
    pure_b: bool
    band: tuple[int, int]
    seed: int


def band_edges(bins: Bins, count: int, lmax: int) -> list[int]:
    """Those of up to `count` bands of whole bins, even in ln l, which reach from 2 to `lmax`."""
    even = np.geomspace(bins.lmin[0], bins.lmax[-1], count + 1)[1:-1]
    inner = {int(bins.lmin[np.abs(bins.lmin - edge).argmin()]) for edge in even}
    return [2, *sorted(inner - {bins.lmin[0]}), lmax]


def input_skies(
    fields: str, smoothing: np.ndarray, edges: Sequence[int], count: int
) -> Iterator[InputSky]:
    """`count` skies of each kind and band, with the fiducial CMB's spectra.

    One kind has no B, and its T and E share their phases, so that it measures TE well. The other
    has only B. `fields` is T, EB or TEB, and ``smoothing[l]`` is a beam with its pixel window.
    """
    m, ell = harmonics.indices(lmax := smoothing.size)
    unit = smoothing / np.sqrt(dl_factor(np.maximum(np.arange(lmax), 1)))
    sizes = np.array([np.sqrt(fiducial(x * 2, lmax)) * unit for x in fields], np.float32)[:, ell]
    for pure_b, band, seed in product(
        sorted({False, "B" in fields}), pairwise(edges), range(count)
    ):
        x, y = np.random.default_rng([pure_b, *band, seed]).standard_normal((2, m.size), np.float32)
        phases = np.where(m > 0, (x + 1j * y) * 0.5**0.5, x) * ((ell >= band[0]) & (ell < band[1]))
        held = np.array([[(field == "B") == pure_b] for field in fields])
        yield InputSky(phases * sizes * held, pure_b, band, seed)
