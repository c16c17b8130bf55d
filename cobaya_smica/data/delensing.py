"""Taking a template of the lensing B modes out of every channel.

A Wiener-filtered template t, made from E modes and a lensing map, has ⟨t t⟩ = ⟨t B⟩. So B − t has
less power than B by the template's own spectrum, and less sample variance with it.
"""

from dataclasses import replace

import numpy as np

from .._util.errors import InputError, blame
from .layout import channel_index
from .spectra import Spectra

_LIMIT = 5.0  # σ, by which a template may differ from its stated spectrum
_SLACK = 0.03  # the relative error of a spectrum that was taken from simulations


def delens(spectra: Spectra, channel: str, dl: np.ndarray) -> Spectra:
    """The spectra of the other channels, with a lensing template subtracted from their B modes.

    A fit adds the template's expected power back, so its band powers are those of the whole BB.

    Parameters
    ----------
    spectra
        With the template as one of its channels, at any frequency.
    channel
        The template's name. Bins in which it lacks a spectrum are left as they are.
    dl
        The template's expected D_l^BB in µK², from l = 0.

    Returns
    -------
    Spectra
        The other channels' spectra, which record the subtracted power as `delensed`.
    """
    with blame(f"lensing template {channel}"):
        index = channel_index(spectra.channels, channel)
        _check_layout(spectra, index)
        rows = np.arange(spectra.rows)[spectra.rows_of("B")]
        own, sky = rows[index], np.delete(rows, index)
        window = spectra.pair_window(own, own)
        if len(dl) < window.shape[1]:
            raise InputError(
                f"its spectrum ends at l = {len(dl) - 1}. Give it to {window.shape[1] - 1}."
            )
        present = spectra.present
        needed = present[:, sky].sum(axis=1) > 0
        needed[:, own] = True
        covered = (present[:, own] | ~needed).all(axis=1) & present[:, sky[:, None], sky].any(
            (1, 2)
        )
        if not covered.any():
            raise InputError("no bin has its spectra with every channel. Widen its l range.")
        removed = covered * (window @ np.asarray(dl, dtype=float)[: window.shape[1]])
        _check_power(spectra, own, sky, removed, covered)
    others = [c.name for c in spectra.channels if c.name != channel]
    subtracted = np.where(covered[:, None, None], _subtracted(spectra, own, sky), spectra.dl)
    return replace(spectra, dl=subtracted, delensed=removed).select(others)


def _check_layout(spectra: Spectra, index: int) -> None:
    if "B" not in spectra.fields or "B" not in spectra.channels[index].fields:
        raise InputError("it has no B modes. Add B to `fields`.")
    if len(spectra.channels) < 2 or spectra.delensed is not None:
        raise InputError("it needs other channels, from which no template has been taken yet.")
    own = spectra.rows_of("B").start + index
    if spectra.covariance or (spectra.noise is not None and spectra.noise[:, own].any()):
        raise InputError(
            "it cannot be subtracted from spectra with a `covariance` of their own, or if its "
            "noise has been taken out. Give its spectra as they were measured."
        )


def _subtracted(spectra: Spectra, own: int, sky: np.ndarray) -> np.ndarray:
    """``[bin, map, map]``: ⟨(m_a − s_a t)(m_b − s_b t)⟩, where s marks the B maps of the sky."""
    splits = spectra.splits
    template = own * splits + np.arange(spectra.split_counts[own])
    cross = spectra.dl[:, :, template].mean(axis=2)
    auto = cross[:, template].mean(axis=1)
    marked = np.isin(np.arange(spectra.rows).repeat(splits), sky)
    half = np.where(marked, cross[:, :, None], 0.0)
    return spectra.dl - half - half.mT + auto[:, None, None] * np.outer(marked, marked)


def _check_power(
    spectra: Spectra, own: int, sky: np.ndarray, expected: np.ndarray, covered: np.ndarray
) -> None:
    """Refuse a template whose auto-spectrum, or cross-spectrum with the sky, is not as stated.

    Either would shift every band power, and r with them.
    """
    if not np.all(expected[covered] > 0):
        raise InputError("its expected spectrum must be positive in every bin that it covers.")
    total, expected = spectra.coadded()[covered], expected[covered]
    modes = spectra.modes[covered] * spectra.fsky[own]
    # The quietest channel of each bin measures the cross-spectrum best.
    autos = np.abs(total[:, sky, sky]) + (
        0 if spectra.noise is None else spectra.noise[covered][:, sky, sky]
    )
    autos = np.where(spectra.present[covered][:, own, sky], autos, np.inf)
    best, bins = np.nan_to_num(autos, nan=np.inf).argmin(axis=1), np.arange(len(total))
    tests = {
        "auto-spectrum": (total[:, own, own], modes / 2),
        "cross-spectrum with the sky": (
            total[bins, own, sky[best]],
            modes / (1 + autos[bins, best] / expected),
        ),
    }
    for name, (measured, weights) in tests.items():
        ratio = np.average(measured / expected, weights=weights)
        if abs(ratio - 1) > _SLACK + _LIMIT / np.sqrt(weights.sum()):
            raise InputError(
                f"its {name} is {ratio:.2f} times its stated spectrum. It must be Wiener-filtered, "
                "in the maps' unit and sign, with no beam. Mend it, or its `spectrum`."
            )
