"""Spectra in which the CMB cancels: those of differences between channels, and TB and EB.

Each is taken less the fitted model, and its covariance is what the fit leaves of it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from .linear import LinearFit
from .outcome import Null, Outcome, Skipped, band_errors, broad_bands

_LEAST = 0.01  # a combination that keeps less of its variance has been fitted away


def channel_nulls(main: LinearFit) -> Iterator[Outcome | Skipped]:
    """For each two channels a and b that are neighbours in frequency, the spectra of a - b with
    a + b and with itself. Where the noise is fitted, a third channel stands in for a + b."""
    data, spectra = main.space.data, main.fit.spectra
    unit, channels, found = np.eye(spectra.rows), spectra.channels, False
    for name in main.fit.problem.cmbs:
        first, second = (unit[spectra.rows_of(field)] for field in name)
        held = [i for i, channel in enumerate(channels) if set(name) <= set(channel.fields)]
        held.sort(key=lambda i: channels[i].frequency)
        for a, b in pairwise(held):
            less, plus = (np.eye(len(channels))[[a, b]].T @ [1, sign] for sign in (-1, 1))
            others = [i for i in held if i not in (a, b)]
            if others and not data.lacks_noise:
                plus = np.eye(len(channels))[min(others, key=lambda i: abs(i - data.reference))]
            products = [(less, plus), (less, less), (plus, less)][: 2 + (name == "TE")]
            sums = [np.outer(left @ first, right @ second) for left, right in products]
            pair = f"{channels[a].name}-{channels[b].name}"
            suspect = f"a disagreement of channels {channels[a].name} and {channels[b].name}"
            found, key = True, (f"channels, {name}", pair)
            yield _null(main, f"null {pair} {name}", f"{suspect} in {name}", key, sums)
    if not found:
        yield Skipped("nulls between channels", "no two channels have the same field")


def parity_nulls(main: LinearFit) -> Iterator[Outcome | Skipped]:
    """TB and EB, each as the mean over the channels' pairs with the weights of least variance."""
    data, spectra = main.space.data, main.fit.spectra
    for name in ("TB", "EB"):
        if not set(name) <= set(spectra.fields):
            yield Skipped(f"null {name}", f"it needs {name[0]} and B in `fields`")
            continue
        total, weights = data.to_channels(main.fit.total), np.zeros((2, spectra.rows))
        block = spectra.present[:, spectra.rows_of(name[0]), spectra.rows_of("B")]
        for side, field, seen in zip(weights, name, (block.any(2), block.any(1)), strict=True):
            rows = spectra.rows_of(field)
            power = np.einsum("qii->qi", total)[:, rows] / data.in_field(field).guide[:, None]
            # Only channels that reach about as far as the rest, since a bin needs them all.
            side[rows] = data.modes @ (seen / power**2) * (seen.sum(0) >= np.median(seen.sum(0)))
        key, suspect = ("TB and EB", name), f"the {name} spectra"
        yield _null(main, f"null {name}", suspect, key, [np.outer(*weights)])


def _null(
    main: LinearFit, name: str, suspect: str, key: tuple[str, str], sums: Sequence[np.ndarray]
) -> Outcome | Skipped:
    """The test of some sums of spectra, Σ_ab ``sum[a, b]`` D_ab, in broad bands.

    `key` has the panel and the label under which they are drawn.
    """
    space, spectra, readers, ells, scales = main.space, main.fit.spectra, [], [], []
    for weights in sums:
        reader, usable = space.reader(weights)
        variance = np.where(usable, np.sum(reader**2, axis=1).ravel(), np.inf)
        bands = broad_bands(usable, space.data.modes)
        mixing = bands / variance[:, None]
        readers.append(reader @ mixing.reshape(len(reader), reader.shape[2], bands.shape[1]))
        ells.append(spectra.bins.ell @ bands / bands.sum(axis=0))
        scales.append(band_errors(bands, spectra.masks))
    reader = np.concatenate(readers, axis=2)
    if not reader.size:
        return Skipped(name, "no bin has all of its spectra")
    left = main.leftover(main.embedded(reader / np.linalg.norm(reader, axis=(0, 1))))
    values, covariance = main.y @ left / np.concatenate(scales), left.T @ left
    variances, axes = np.linalg.eigh(covariance)
    if not (tested := variances > _LEAST).any():
        return Skipped(name, "the model has the freedom to fit it exactly")
    chi2 = np.sum((values @ axes[:, tested]) ** 2 / variances[tested])
    errors, nulls = np.sqrt(np.diag(covariance)), []
    ends = np.cumsum([ell.size for ell in ells])
    for ell, own in zip(ells, np.split(np.arange(ends[-1]), ends[:-1]), strict=True):
        shown = errors[own] ** 2 > _LEAST
        nulls.append(Null(*key, ell[shown], values[own[shown]] / errors[own[shown]]))
    return Outcome(name, "null", suspect, float(chi2), int(tested.sum()), nulls=tuple(nulls))
