"""Whether the spectra ask for an error of the instrument, beyond what the model allows.

An error that mixes the maps by 1 + a f(l) M changes the spectra S by a f(l) (M S + S Mᵀ). Its test
is the fall in chi² when a is set free, and its shifts are those of the parameters then.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.channel import Channel
from ..data.spectra import Spectra
from ..report.shifts import plus_minus
from .linear import LinearFit
from .outcome import Outcome

_FITTED = 1e-9  # the share of an effect that is left, if the model already has it with no prior
_ARCMIN = np.pi / 10_800
_LEAKAGE_TERMS = 3  # of a polynomial in l²


class _Error(NamedTuple):
    """`mixing` is M[field, field]. Each of the `shapes` is an f[bin, channel] with an amplitude
    of its own, which is in this `unit` if there is only one."""

    name: str
    words: str
    mixing: np.ndarray
    shapes: list[np.ndarray]
    unit: str = ""


def instrument_tests(main: LinearFit) -> Iterator[Outcome]:
    """Each error in each channel, and in all of them alike."""
    spectra = main.fit.spectra
    count = len(spectra.channels)
    gains = main.fit.free[main.fit.problem.gains].reshape(len(spectra.fields), -1)
    fitted = [field for field, free in zip(spectra.fields, gains, strict=True) if free.any()]
    for index, channel in enumerate(spectra.channels if count > 1 else ()):
        for error in _errors(spectra, channel, fitted):
            suspect = f"channel {channel.name}, as if {error.words}"
            chosen = np.arange(count) == index
            yield from _test(main, f"{error.name} of {channel.name}", suspect, error, chosen)
    for error in _errors(spectra, None, []):
        suspect = f"all the channels alike, as if {error.words}"
        yield from _test(main, f"common {error.name}", suspect, error, np.ones(count, dtype=bool))


def _errors(spectra: Spectra, channel: Channel | None, fitted: list[str]) -> Iterator[_Error]:
    """Those that one channel, or all together, can show at first order.

    Gains are left out in the fields where they are `fitted`, since the verdict judges those.
    """
    held = channel.fields if channel else "TEB"
    t, e, b = (1.0 * (np.array(spectra.fields) == field) * (field in held) for field in "TEB")
    ell = spectra.bins.ell[:, None]
    flat, fwhm = np.ones_like(ell), channel and channel.fwhm
    if channel and t.any() and "T" not in fitted:  # the cosmology takes up a common gain
        yield _Error("gain", "its temperature were miscalibrated", np.diag(t), [flat / 100], "%")
    if (e + b).any() and (channel or t.any()) and not {"E", "B"} & set(fitted):
        words = "the polarisation efficiency were wrong"
        yield _Error("efficiency", words, np.diag(e + b), [flat / 100], "%")
    # B_l = exp(-l (l + 1) FWHM² / 16 ln 2)
    slope = -ell * (ell + 1) * _ARCMIN**2 / (16 * np.log(2))
    shape, unit = (slope * fwhm**2 / 50, "%") if fwhm else (slope, " arcmin²")
    yield _Error("beam", "the beam were wrong", np.diag(t + e + b), [shape], unit)
    # A mismatch of beams leaks as powers of l times their width.
    widths = np.array([each.fwhm or 0.0 for each in spectra.channels])
    scaled = ell / ell[-1] * (widths / widths.max() if widths.all() else 1.0)
    shapes = [scaled ** (2 * k) for k in range(_LEAKAGE_TERMS)]
    for field, rows in (("E", e), ("B", b)):
        if t.any() and rows.any():
            words = f"there were leakage of T into {field}"
            yield _Error(f"{field} leakage", words, np.outer(rows, t), shapes)
    if e.any() and b.any():
        turn, words = np.outer(b, e) - np.outer(e, b), "the polarisation angle were rotated"
        yield _Error("angle", words, turn, [flat * np.radians(2)], "°")


def _test(
    main: LinearFit, name: str, suspect: str, error: _Error, channels: np.ndarray
) -> Iterator[Outcome]:
    """The test of an error in the `channels` that are marked, unless the model has it free."""
    # A common factor on the foregrounds would only let them ease their own priors.
    sky = main.cmb if channels.all() and error.mixing.trace() else main.sky
    mixed = np.kron(error.mixing, np.eye(channels.size)) @ sky
    half = [np.tile(f * channels, len(error.mixing))[..., None] * mixed for f in error.shapes]
    changes = np.stack([x + x.mT for x in half], axis=1)
    data = main.space.data
    effects = main.space.whitening.jacobian(data.to_rows(changes) * data.present[:, None])
    sizes = np.linalg.norm(effects, axis=(0, 1))
    sizes = np.where(sizes > 0, sizes, 1.0)
    left = main.leftover(main.embedded(effects / sizes))
    frame, singular, axes = np.linalg.svd(left, full_matrices=False)
    if not (tested := singular**2 > _FITTED).any():
        return
    pulls = main.y @ frame[:, tested]
    root = axes[tested].T / singular[tested] / sizes[:, None]  # of the amplitudes' covariance
    moves = -main.whole.weights.T @ main.embedded(effects) @ root / main.sigma[:, None]
    amplitudes, remark = root @ pulls, ""
    if error.unit:
        remark = plus_minus(amplitudes[0], abs(root[0, 0])) + error.unit
    yield Outcome(
        name,
        "instrument",
        suspect,
        float(pulls @ pulls),
        pulls.size,
        moves @ pulls,
        np.linalg.norm(moves, axis=1),
        remark,
        effect=effects @ amplitudes,
    )
