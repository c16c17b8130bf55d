"""From the spectra of filtered maps to those of the sky."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, kron
from scipy.sparse.linalg import splu

from .._util.errors import InputError, blame
from .._util.linalg import diagonal, positive_part
from ..sky.fiducial import fiducial
from .bins import window_fingerprint
from .channel_filters import ChannelFilters
from .filter_effects import FilterEffects
from .spectra import Spectra
from .stripes import noise_clumping
from .transfer import LEAST_GAIN, SPECTRA, Transfer

Beams = Callable[[int, str, int], np.ndarray]
"""Given a channel, a field and a size: its B_l from l = 0."""

_NEGLIGIBLE = 1e-3  # as a change of a variance
_MAPS_ONLY = (
    "this `transfer` was estimated with this package's own treatment of the masks, so it is for "
    "`maps` only. For spectra from elsewhere, give their own, by l or as a `matrix`."
)


def correct_transfer(
    spectra: Spectra,
    transfers: Sequence[Transfer | None],
    *,
    fields: Sequence[str] | None = None,
    lmin: int | None = None,
    beams: Beams | None = None,
) -> Spectra:
    """Undo each channel's filter in the mean, and record what it does to the windows and errors.

    The filtered band powers of a pair of channels are d = A x, where A mixes bins and spectra. It
    is solved for x in the bins that were measured and not emptied. What the others add to x is
    left in its windows if it comes from the same spectrum, and is else taken as the fiducial CMB's.

    Parameters
    ----------
    spectra
        The spectra of the filtered maps, with their noise.
    transfers
        One for each channel, or None.
    fields, lmin
        The fields and the bins to keep. The others serve only to subtract their leak.
    beams
        Those that have been removed from the spectra, which an estimated matrix needs.

    Returns
    -------
    Spectra
        The corrected spectra.
    """
    if len(transfers) != len(spectra.channels):
        raise InputError("give a transfer function, or None, for each of the channels.")
    if spectra.debiased or spectra.filters:
        raise InputError("these spectra must have been corrected already. Remove `transfer`.")
    fields, names = tuple(fields or spectra.fields), [c.name for c in spectra.channels]
    filters = ChannelFilters(names, transfers, spectra.bins, fields)
    if filters.matrix and filters.matrix.shape is not None and beams is None:
        raise InputError(_MAPS_ONLY)
    wanted = spectra.bins.within(lmin, None)
    for index, function in enumerate(filters.functions):
        used = wanted & spectra.present[:, index :: len(names)].any(axis=(1, 2))
        if function and used.any():
            low, high = spectra.bins.lmin[used][0], spectra.bins.lmax[used][-1]
            if function.lmin > low or function.lmax < high:
                raise InputError(
                    f"channel {names[index]}: its `transfer` goes from l = {function.lmin} to "
                    f"{function.lmax - 1}, but is needed from {low} to {high - 1}. Give a longer "
                    "one, or change `lmin` and `lmax`."
                )
    corrected = _Correction(spectra, filters, beams).spectra(lmin).in_fields(fields)
    for index, name in enumerate(names):
        own = corrected.present[:, index :: len(names)]
        if len(corrected.channels) == len(names) and not own.any():
            raise InputError(
                f"channel {name}: its `transfer` leaves under {LEAST_GAIN:.0%} of the power in "
                "every bin. Change the `bins`, or leave the channel out."
            )
    return _with_modes_counted(corrected.cut())


class _Solved(NamedTuple):
    """One pair's spectra. The arrays start with ``[spectrum, bin]``; NaN marks an empty bin."""

    dl: np.ndarray
    leak: np.ndarray
    gain: np.ndarray
    windows: dict[str, csr_array]


class _Correction:
    """It works in the bins of the filters, which may be more than those of the spectra."""

    def __init__(self, spectra: Spectra, filters: ChannelFilters, beams: Beams | None) -> None:
        self._spectra, self._filters, self._count = spectra, filters, len(filters.bins)
        self._size = max(spectra.windows[0].shape[1], int(filters.bins.lmax[-1]))
        self._plain = _resized(filters.bins.window(), self._size)
        self._place = eye_array(self._count, format="csr")[:, filters.places]
        self._beams = beams if filters.matrix and filters.matrix.shape is not None else None
        shape = spectra.rows, spectra.splits
        self._dl = spectra.dl.reshape(-1, *shape, *shape)
        self._fiducial = np.zeros((len(SPECTRA), self._count))
        for name in ("TT", "TE", "ET", "EE", "BB"):
            known = fiducial(name.replace("ET", "TE"), self._size)
            self._fiducial[SPECTRA.index(name)] = self._plain @ known

    def _rows(self, a: int, b: int) -> dict[str, tuple[int, int]]:
        """The rows of each spectrum of two channels."""
        spectra = self._spectra
        first = {field: spectra.rows_of(field).start for field in spectra.fields}
        return {x + y: (first[x] + a, first[y] + b) for x in first for y in first}

    def spectra(self, lmin: int | None) -> Spectra:
        spectra, places = self._spectra, self._filters.places
        dl, leak = np.full((2, *self._dl.shape), np.nan)
        gain, windows = np.empty(spectra.present.shape), {}
        for a, b in combinations_with_replacement(range(len(spectra.channels)), 2):
            with blame(f"channels {spectra.channels[a].name} and {spectra.channels[b].name}"):
                solved = self._solve(a, b)
            for name, (i, j) in self._rows(a, b).items():
                own = SPECTRA.index(name), places
                for whole, part in ((dl, solved.dl), (leak, solved.leak)):
                    whole[:, i, :, j], whole[:, j, :, i] = part[own], part[own].mT
                gain[:, i, j] = gain[:, j, i] = solved.gain[own]
                windows[min(i, j), max(i, j)] = solved.windows[name][places]
        # A row's own spectra give its noise, so it cannot take part without them.
        kept = diagonal(gain) > LEAST_GAIN
        kept = (gain > LEAST_GAIN) & kept[:, :, None] & kept[:, None, :]
        kept &= spectra.bins.within(lmin, None)[:, None, None]
        corrected = replace(
            spectra,
            dl=_symmetric(dl.reshape(spectra.dl.shape)),
            present=spectra.present & kept,
            windows=_shared(windows, spectra.windows[0].shape[1]),
        )
        if masks := spectra.masks:
            scale = np.maximum(diagonal(gain), LEAST_GAIN).repeat(spectra.splits, axis=1) ** -0.5
            masks = replace(masks, leak=masks.leak * scale[:, :, None] * scale[:, None, :])
        held = np.isfinite(leak)
        mean = np.nansum(leak, axis=(2, 4)) / np.maximum(held.sum(axis=(2, 4)), 1)
        return replace(corrected, masks=masks, filters=self._effects(corrected, mean * kept))

    def _solve(self, a: int, b: int) -> _Solved:
        spectra, count = self._spectra, self._count
        dl: np.ndarray = np.full((len(SPECTRA), count, spectra.splits, spectra.splits), np.nan)
        windows = {}
        for name, (i, j) in self._rows(a, b).items():
            own = self._place @ _resized(spectra.pair_window(i, j), self._size)
            known = own.sum(axis=1) != 0
            dl[SPECTRA.index(name), self._filters.places] = self._dl[:, i, :, j]
            dl[SPECTRA.index(name), ~known] = np.nan
            windows[name] = own + _times_rows(self._plain, ~known)
        matrix, windows = self._mixing(a, b, windows)
        gain, dl = matrix.diagonal(), dl.reshape(len(SPECTRA) * count, -1)
        solvable = np.isfinite(dl).any(axis=1) & (gain > LEAST_GAIN)
        own, rest = np.flatnonzero(solvable), np.flatnonzero(~solvable)
        sky = np.full(dl.shape, np.nan)
        if own.size:
            inverse, outer = splu(matrix[own][:, own].tocsc()), matrix[own][:, rest]
            reaching = abs(outer).sum(axis=0) > 0
            response, rest = inverse.solve(outer[:, reaching].toarray()), rest[reaching]
            alike = np.equal.outer(own // count, rest // count)
            offset = (response * ~alike) @ self._fiducial.ravel()[rest]
            sky[own] = inverse.solve(dl[own]) - offset[:, None]
            for name, window in windows.items():
                rows, columns = (part // count == SPECTRA.index(name) for part in (own, rest))
                added = np.zeros((count, columns.sum()))
                added[own[rows] % count] = response[rows][:, columns]
                windows[name] = window + csr_array(added) @ window[rest[columns] % count]
        leak = dl / np.maximum(gain, LEAST_GAIN)[:, None] - sky
        shape = len(SPECTRA), count, spectra.splits, spectra.splits
        return _Solved(sky.reshape(shape), leak.reshape(shape), gain.reshape(shape[:2]), windows)

    def _mixing(
        self, a: int, b: int, windows: Mapping[str, csr_array]
    ) -> tuple[csr_array, dict[str, csr_array]]:
        """A, and the windows of x, which have the filters' changes within each bin."""
        filters, shaped, leak = self._filters, {}, np.zeros(self._count)
        gains = np.ones((len(SPECTRA), self._count))
        for name, window in windows.items():
            if self._exists(a, b, name):
                passed = filters.by_multipole(a, b, name, self._size)
                window, gains[SPECTRA.index(name)] = _reweighted(window, passed)
            shaped[name] = window
        if "BB" in windows:
            source = fiducial("EE", self._size)
            leak = windows["BB"] @ (filters.leak_by_multipole(a, b, self._size) * source)
            leak /= shaped.get("EE", self._plain) @ source
        corner = np.outer(np.equal(SPECTRA, "BB"), np.equal(SPECTRA, "EE")).astype(float)
        matrix = csr_array(diags_array(gains.ravel()) + kron(corner, diags_array(leak)))
        if filters.matrix:
            binned = filters.matrix.matrix(filters.index[a], filters.index[b])
            if self._beams:
                binned = self._as_estimated(a, b, binned, shaped)
            matrix = binned @ matrix
        matrix.eliminate_zeros()
        return matrix, shaped

    def _exists(self, a: int, b: int, name: str) -> bool:
        channels = self._spectra.channels
        return name[0] in channels[a].fields and name[1] in channels[b].fields

    def _as_estimated(
        self, a: int, b: int, matrix: csr_array, windows: dict[str, csr_array]
    ) -> csr_array:
        """An estimated matrix for spectra without their beams. The `windows` get its slope."""
        filters, gains = self._filters, matrix.diagonal().reshape(len(SPECTRA), -1)
        assert self._beams and filters.matrix and filters.matrix.shape is not None
        ell, centres, levels = np.arange(self._size), filters.bins.ell, np.ones_like(gains)
        for name, window in windows.items():
            beam = self._beams(a, name[0], self._size) * self._beams(b, name[1], self._size)
            beam = np.maximum(beam, 1e-12)
            levels[SPECTRA.index(name)] = self._plain @ beam
            shape = filters.matrix.shape[["TEB".index(x) for x in name]].prod(axis=0) ** 0.5
            passed = _interpolated(ell, centres, np.maximum(gains[SPECTRA.index(name)], 1e-3))
            simulated = _interpolated(ell, centres, shape / levels[SPECTRA.index(name)])
            windows[name] = _reweighted(window, passed, simulated)[0]
        return csr_array(diags_array(1 / levels.ravel()) @ matrix @ diags_array(levels.ravel()))

    def _effects(self, corrected: Spectra, leak: np.ndarray) -> FilterEffects:
        """Given the `leak` of every entry, as ``[bin, row, row]``."""
        spectra, filters = self._spectra, self._filters
        losses = {field: filters.loss(field, spectra.window) for field in spectra.fields}
        loss = np.empty((*spectra.present.shape, losses[spectra.fields[0]].shape[-1]))
        positive, clumping = np.zeros_like(leak), np.ones(leak.shape[:2])
        for x in spectra.fields:
            rows = spectra.rows_of(x)
            for y in spectra.fields:  # two fields share the modes of the one that keeps fewer
                first, second = (np.sum(losses[z] ** 2, axis=3, keepdims=True) for z in (x, y))
                loss[:, rows, spectra.rows_of(y)] = np.where(first > second, losses[x], losses[y])
            gained = diagonal(leak)[:, rows] > 0
            kept = leak[:, rows, rows] * gained[:, :, None] * gained[:, None, :]
            positive[:, rows, rows] = positive_part(kept)
            if x == "B" and filters.matrix:
                stated = filters.matrix.clumping[filters.index][:, filters.places].T
                lost = np.einsum("qaak,qaak->qa", losses[x], losses[x])
                clumping[:, rows] = np.maximum(stated / (1 + lost), 1)
        stripes, correlation = noise_clumping(corrected, filters.filtered, loss)
        between = np.empty(0)
        leaks = filters.matrix.correlation if filters.matrix else None
        if leaks is not None or stripes.max() > 1:
            own = np.eye(len(leak)) if leaks is None else leaks[filters.places][:, filters.places]
            between = np.array([own, correlation])
        clumping = np.array([clumping, stripes])
        return FilterEffects(loss, np.ones(len(leak)), positive, clumping, between)


def _with_modes_counted(spectra: Spectra) -> Spectra:
    """Take the loss that every spectrum shares out of the mode counts. Often it is all there is."""
    effects = spectra.filters
    assert effects
    loss, present = effects.loss * spectra.present[..., None], spectra.present
    factors = 1 + np.sum(loss**2, axis=3)
    counted = np.where(present, factors, np.inf).min(axis=(1, 2))
    mean = loss.sum(axis=(1, 2), keepdims=True) / present.sum(axis=(1, 2))[:, None, None, None]
    # Any difference between two channels' filters counts, since bright skies cancel in differences.
    alike = np.abs((loss - mean) * present[..., None]).max() < 1e-6
    total = np.abs(diagonal(np.nan_to_num(spectra.coadded())))
    clean = np.all(diagonal(effects.leak) * effects.clumping[0] ** 0.5 <= _NEGLIGIBLE * total)
    clean &= np.all(effects.clumping[1] == 1)
    return replace(
        spectra,
        fsky_factor=spectra.modes / spectra.bins.modes / counted,
        filters=None if alike and clean else replace(effects, loss=loss, counted=counted),
    )


def _resized(window: csr_array, size: int) -> csr_array:
    window = window.copy()
    window.resize((window.shape[0], size))
    return window


def _times_rows(window: csr_array, factors: np.ndarray) -> csr_array:
    return csr_array(window.multiply(factors[:, None]))


def _reweighted(
    window: csr_array, passed: np.ndarray, guide: np.ndarray | None = None
) -> tuple[csr_array, np.ndarray]:
    """``window × passed`` over its gain, and that gain: for a flat D_l, or for the `guide`."""
    guide = np.ones(passed.size) if guide is None else guide
    gain = window @ (passed * guide) / (window @ guide)
    scale = 1 / np.where(gain > 1e-6, gain, np.inf)
    # An empty bin keeps its window, through which it leaks into others.
    return _times_rows(window.multiply(passed), scale) + _times_rows(window, scale == 0), gain


def _interpolated(ell: np.ndarray, centres: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Positive `values` at each l, with power laws between the bins and to their outer edges."""
    if centres.size < 2:
        return np.ones(ell.size)
    from scipy.interpolate import make_interp_spline

    low, high = (1.5 * centres[i] - 0.5 * centres[j] for i, j in ((0, 1), (-1, -2)))
    line = make_interp_spline(np.log(centres), np.log(values), k=1)
    return np.exp(line(np.log(np.clip(ell, max(low, 2), high))))


def _symmetric(matrices: np.ndarray) -> np.ndarray:
    return (matrices + matrices.mT) / 2


def _shared(windows: Mapping[tuple[int, int], csr_array], least: int) -> tuple[csr_array, ...]:
    """The pairs' windows in order, as long as they need be, with equal ones as one object."""
    size = max(least, *(int(window.indices.max()) + 1 for window in windows.values()))
    distinct: dict[str, csr_array] = {}
    ordered = [
        distinct.setdefault(window_fingerprint(window), _resized(window, size))
        for _, window in sorted(windows.items())
    ]
    return tuple(ordered[:1] if len(distinct) == 1 else ordered)
