"""Spherical harmonic transforms. Coefficients are in healpy's order, for l below `lmax`."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import isqrt

import numpy as np
from ducc0 import sht
from ducc0.misc import thread_pool_size

from .grid import Grid
from .pixels import in_chunks, nside_of, rings


def lmax_of(alm: np.ndarray) -> int:
    return isqrt(2 * alm.shape[-1])


@lru_cache(maxsize=2)
def multipoles(lmax: int) -> np.ndarray:
    """The l of each coefficient."""
    ell = np.arange(lmax, dtype=np.int16)
    return np.concatenate([ell[m:] for m in range(lmax)])


def filtered(alm: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return alm * factor.astype(alm.real.dtype)[multipoles(lmax_of(alm))]


def truncated(alm: np.ndarray, lmax: int) -> np.ndarray:
    """The multipoles below `lmax`."""
    return alm[..., multipoles(lmax_of(alm)) < lmax] if lmax < lmax_of(alm) else alm


def analyse(
    maps: np.ndarray, lmax: int, *, spin: int = 0, kept: np.ndarray | None = None
) -> np.ndarray:
    """`Grid.analyse`, of HEALPix maps."""
    size = maps.shape[1]
    grid = rings(nside_of(size))
    order = np.argsort(grid["nphi"], kind="stable")  # rings of one length share an FFT's plan
    order = order if kept is None else order[kept[order]]
    grid = {key: values[order] for key, values in grid.items()}
    theta = grid.pop("theta")
    grid |= {"map": maps, "ringfactor": np.full(theta.size, 4 * np.pi / size)}
    # In two steps, because numpy's huge pages make this array cheaper than ducc's own.
    fourier = np.empty((len(maps), theta.size, lmax), np.result_type(maps, np.complex64))
    return from_rings(sht.map2leg(**grid, leg=fourier, mmax=lmax - 1, nthreads=0), theta, spin)


def synthesise(alm: np.ndarray, nside: int, *, spin: int = 0) -> np.ndarray:
    """`Grid.synthesise`, of HEALPix maps."""
    grid = dict(rings(nside))
    return sht.leg2map(leg=to_rings(alm, grid.pop("theta"), spin), **grid, nthreads=0)


def from_rings(fourier: np.ndarray, theta: np.ndarray, spin: int) -> np.ndarray:
    """``[field, coefficient]``, from the Fourier modes ``[component, ring, m]`` at `theta`."""
    return sht.leg2alm(leg=fourier, **_legendre(theta, fourier.shape[2], spin))


def to_rings(alm: np.ndarray, theta: np.ndarray, spin: int) -> np.ndarray:
    """The adjoint of `from_rings`. With a `spin`, a single field is the gradient part."""
    mode = "GRAD_ONLY" if spin and len(alm) == 1 else "STANDARD"
    fourier = np.empty((2 if spin else 1, theta.size, lmax_of(alm)), alm.dtype)
    return sht.alm2leg(alm=alm, leg=fourier, mode=mode, **_legendre(theta, lmax_of(alm), spin))


def _legendre(theta: np.ndarray, lmax: int, spin: int) -> dict:
    return {
        "lmax": lmax - 1,
        "spin": spin,
        "theta": theta,
        # With far more rings than multipoles, it is faster to work on fewer and interpolate.
        "theta_interpol": theta.size > 2 * lmax,
        "nthreads": thread_pool_size(),  # the interpolation does not take 0 for all
    }


def to_stokes(alm: np.ndarray, grid: Grid | int, **options: bool) -> np.ndarray:
    """I from T, or Q and U from E and B, or all three; on a grid, or at an nside."""
    each = partial(synthesise, nside=grid) if isinstance(grid, int) else grid.synthesise
    return np.vstack([each(alm[rows], spin=spin, **options) for rows, spin in _spins(len(alm))])


def from_stokes(maps: np.ndarray, lmax: int, grid: Grid | None = None) -> np.ndarray:
    each = grid.analyse if grid else analyse
    return np.vstack([each(maps[rows], lmax, spin=spin) for rows, spin in _spins(len(maps))])


def _spins(count: int) -> list[tuple[slice, int]]:
    return [(slice(1), 0)] * (count != 2) + [(slice(-2, None), 2)] * (count > 1)


@lru_cache(maxsize=1)
def _order_by_multipole(lmax: int) -> np.ndarray:
    m = np.arange(lmax, dtype=np.int32)
    starts = m * (2 * lmax - 1 - m) // 2
    return np.concatenate([starts[: ell + 1] + ell for ell in range(lmax)])


def by_multipole(alm: np.ndarray) -> np.ndarray:
    """One field's coefficients as real numbers, one l after another, for `cross_spectra`."""
    order, packed = _order_by_multipole(lmax_of(alm)), np.empty_like(alm)
    in_chunks(lambda part: alm.take(order[part], out=packed[part], mode="wrap"), alm.size)
    ell = np.arange(lmax_of(alm))
    packed[ell * (ell + 1) // 2] *= np.sqrt(0.5)  # m = 0 has no mirror image
    return packed.view(alm.real.dtype)


@lru_cache(maxsize=4)
def indices(lmax: int) -> tuple[np.ndarray, ...]:
    """The m and the l of each coefficient."""
    return np.triu_indices(lmax)


def lowest(packed: np.ndarray, lmax: int) -> np.ndarray:
    """Undo `by_multipole`, in double precision. Multipoles past the field's end are zero."""
    m, ell = indices(lmax)
    values = np.zeros(2 * m.size)
    values[: packed.size] = packed[: values.size]
    return values.view(complex)[ell * (ell + 1) // 2 + m] * np.where(m > 0, 1, np.sqrt(2))


def cross_spectra(fields: Sequence[np.ndarray]) -> np.ndarray:
    """``cl[l, field, field]`` from the results of `by_multipole`. A field is zero past its end."""
    lmax = max(isqrt(field.size) for field in fields)
    cl = np.empty((lmax, len(fields), len(fields)))

    def fill(some: slice) -> None:
        first = some.start * (some.start + 1)
        # Sums of squares in double precision, for channels that differ by a part in 10⁴.
        block = np.empty((len(fields), some.stop * (some.stop + 1) - first))
        for row, field in zip(block, fields, strict=True):
            part = field[first : first + row.size]
            row[: part.size], row[part.size :] = part, 0
        for ell in range(some.start, some.stop):
            modes = block[:, ell * (ell + 1) - first :][:, : 2 * ell + 2]
            np.matmul(modes, modes.T, out=cl[ell])

    in_chunks(fill, lmax, 8)
    return cl / (np.arange(lmax) + 0.5)[:, None, None]
