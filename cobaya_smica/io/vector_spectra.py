"""From a flat data vector to `Spectra`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._util.errors import InputError
from ..data.bins import Bins
from ..data.channel import Channel
from ..data.given_covariance import GivenCovariance, check_count
from ..data.layout import Layout, PairRanges, channel_index, presence
from ..data.spectra import Spectra
from .band_edges import common_bins
from .data_vector import DataVector


def spectra_from_vector(
    vector: DataVector,
    channels: Sequence[Channel],
    *,
    calibration: np.ndarray | None = None,
    averaged_te: bool = False,
    pairs: PairRanges | None = None,
    warnings: Sequence[str] = (),
    check_units: bool = True,
    **options: Any,
) -> Spectra:
    """Put a data vector on common bins, as matrices.

    With a covariance or a noise, the spectra must be free of noise, and those of splits are
    replaced by their mean over unlike splits: d → P d and C → P C Pᵀ. Otherwise auto-spectra keep
    their noise. A spectrum that is given both ways round, as TE and ET of one map, is averaged.

    Parameters
    ----------
    vector
        The band powers, with their windows and any covariance.
    channels
        One for each name in the vector. Their `fields` and `splits` are set from its entries.
    calibration
        ``[row, row]``: the covariance of the maps' gains. Rows run over `channels` within the
        vector's fields.
    averaged_te
        Whether T_a × E_b stands for its mean with T_b × E_a. If both are given, they are averaged.
    pairs
        As in `Spectra.from_cl`.
    warnings
        Sentences about the input, to be stored with the spectra.
    check_units
        Whether to refuse spectra that are far from the level of the CMB.
    **options
        `shared_sky`, `aberration` and `super_sample`, as in `Spectra`.

    Returns
    -------
    Spectra
        The same band powers, ready to be fitted.
    """
    fields, notes = vector.fields, list(warnings)
    rows = _rows(vector, channels)
    whole, _ = _with_their_maps(vector, [replace(c, fields="TEB") for c in channels], rows)
    channels, splits = _with_their_maps(vector, channels, rows)
    bins, q = _bins(vector)
    counts = np.tile([channel.splits or splits for channel in channels], len(fields))
    if vector.covariance is not None or vector.noise is not None:
        used = _free_of_noise(vector, rows, q, counts, len(channels))
        if not used.all():
            notes.append(
                f"{np.count_nonzero(~used)} band powers between like splits hold noise, and are "
                "left out. The rest are averaged over splits."
            )
        vector, rows, q = vector[used], rows[used], q[used]
        channels, splits = tuple(replace(channel, splits=None) for channel in channels), 1
    shape = (len(bins), counts.size, counts.size)
    # What was averaged depends on the fields that the vector has, not on those that are kept.
    layout = Layout(
        whole,
        bins,
        splits=int(counts.max()),
        present=np.ones(shape, dtype=bool),
        windows=(bins.window(),),
        fields=fields,
        averaged_te=averaged_te,
    )
    place, mean = _cells(layout, q, rows, vector.splits % splits, splits)
    by_row, row_mean = _cells(layout, q, rows, 0 * rows, 1) if splits > 1 else (place, mean)

    def on_grid(values: np.ndarray | None, blank: float) -> Any:
        return None if values is None else np.append(mean @ values, blank)[place]

    present, covariance = (by_row >= 0) & presence(channels, bins, pairs, fields), None
    if vector.covariance is not None:
        check_count(mean.shape[0])
        covariance = GivenCovariance(
            place,
            _propagated(mean, vector.covariance),
            fractional=None if vector.fractional is None else _propagated(mean, vector.fractional),
            calibration=calibration,
            fiducial=on_grid(vector.fiducial, 0.0),
        )
    elif not (vector.fractional is vector.fiducial is calibration is None):
        raise InputError("`fractional`, `fiducial` and `calibration` need a `covariance`. Add it.")
    spectra = Spectra(
        channels,
        bins,
        on_grid(vector.dl, np.nan),
        splits=splits,
        present=present & present[:, *layout.twin],
        windows=_pair_windows(vector, by_row, row_mean),
        fields=fields,
        averaged_te=averaged_te,
        covariance=covariance,
        noise=on_grid(vector.noise, 0.0),
        warnings=tuple(notes),
        **options,
    ).cut()
    if check_units:
        spectra.check_units()
    return spectra


def _rows(vector: DataVector, channels: Sequence[Channel]) -> np.ndarray:
    """``[entry, 2]``: the row of each of the two maps."""
    names, which = np.unique(vector.channels, return_inverse=True)
    channel = np.array([channel_index(channels, name) for name in names.tolist()])[which]
    letters = vector.spectrum.astype("U2").view("U1").reshape(-1, 2)
    field = (letters[..., None] == np.array(vector.fields)).argmax(axis=2)
    return field * len(channels) + channel.reshape(-1, 2)


def _with_their_maps(
    vector: DataVector, channels: Sequence[Channel], rows: np.ndarray
) -> tuple[tuple[Channel, ...], int]:
    """The channels with the fields and the splits that they have, and the most splits of any."""
    most, fields, found = int(vector.splits.max()) + 1, vector.fields, []
    for index, channel in enumerate(channels):
        own = rows % len(channels) == index
        held = [fields[f] for f in np.unique(rows[own] // len(channels))]
        if not (kept := "".join(field for field in held if field in channel.fields)):
            raise InputError(f"channel {channel.name} has no spectra in its `fields`. Remove it.")
        count = int(vector.splits[own].max()) + 1
        kept = kept if len(held) < len(fields) else channel.fields
        found.append(replace(channel, splits=count if count < most else None, fields=kept))
    return tuple(found), most


def _bins(vector: DataVector) -> tuple[Bins, np.ndarray]:
    """The common bins, and each entry's."""
    edges, spectra = vector.bands(), vector.by_spectrum()
    bins, q = common_bins(edges, spectra)
    for entries in spectra:
        if (twice := np.bincount(q[entries]) > 1).any():
            raise InputError(
                f"{vector.label(entries[0])} has two band powers at l = "
                f"{bins.ell[twice.argmax()]:g}. Keep one, or give each patch its own channels."
            )
    if vector.covariance is None:
        # Mode counts correlate the spectra of a bin fully, and those of other bins not at all.
        offset = np.abs(edges - np.column_stack([bins.lmin, bins.lmax])[q]).max(axis=1)
        apart = np.all(bins.lmin[1:] >= bins.lmax[:-1])
        if not apart or np.any(offset > 1 + 0.05 * (bins.lmax - bins.lmin)[q]):
            raise InputError(
                "its spectra do not share one set of bins. Bin them alike, or give their "
                "covariance."
            )
    return bins, q


def _free_of_noise(
    vector: DataVector, rows: np.ndarray, q: np.ndarray, counts: np.ndarray, channels: int
) -> np.ndarray:
    """``[entry]``: those of unlike splits, and the cross-spectra that have no such entry."""
    first, second = counts[rows].T
    like = (vector.splits[:, 0] == vector.splits[:, 1]) & (first == second) & (first > 1)
    cell = np.ravel_multi_index((q, *np.sort(rows).T), (q.max() + 1, counts.size, counts.size))
    crossed = rows[:, 0] % channels != rows[:, 1] % channels
    return ~like | (crossed & ~np.isin(cell, cell[~like]))


def _cells(
    layout: Layout, q: np.ndarray, rows: np.ndarray, split: np.ndarray, splits: int
) -> tuple[np.ndarray, csr_array]:
    """Gather the entries that measure the same thing.

    Returns
    -------
    place
        ``[bin, map, map]``: the index of each band power, in the order of the vector, or -1.
    mean
        ``[band power, entry]``: the matrix P that averages the entries.
    """
    shape = len(layout.bins), layout.rows * splits, layout.rows * splits
    twin = np.column_stack([other[*rows.T] for other in layout.twin])
    # A twin exchanges the two channels, and their splits go with them.
    turned = np.where((twin != rows).any(axis=1, keepdims=True), split[:, ::-1], split)
    own, other = rows * splits + split, twin * splits + turned
    spots = [np.ravel_multi_index((q, *m.T[::way]), shape) for m in (own, other) for way in (1, -1)]
    _, first, cell = np.unique(np.min(spots, axis=0), return_index=True, return_inverse=True)
    cell = np.argsort(np.argsort(first))[cell]
    place = np.full(shape, -1)
    place.ravel()[np.array(spots)] = cell
    return place, csr_array((1 / np.bincount(cell)[cell], (cell, np.arange(cell.size))))


def _propagated(mean: csr_array, matrix: np.ndarray) -> np.ndarray:
    """P C Pᵀ. If nothing is averaged, P is the identity."""
    return matrix if mean.shape[0] == len(matrix) else (mean @ (mean @ matrix).T).T


def _pair_windows(vector: DataVector, place: np.ndarray, mean: csr_array) -> tuple[csr_array, ...]:
    """The window of each pair of rows, or one for all. Equal ones are one object."""
    windows, index = vector.windows, vector.window_index
    # Rows are told apart by a random projection, which is far quicker than comparing them.
    probe = np.random.default_rng(0).standard_normal(windows.shape[1])
    _, first, same = np.unique(windows @ probe, return_index=True, return_inverse=True)
    mixer = csr_array((mean.data, first[same][index][mean.indices], mean.indptr))
    mixer.resize((mean.shape[0], windows.shape[0]))
    mixer.sum_duplicates()
    source = mixer.indices[mixer.indptr[:-1]].astype(int)
    if (mixed := np.flatnonzero(np.diff(mixer.indptr) > 1)).size:
        from scipy.sparse import vstack

        source[mixed] = windows.shape[0] + np.arange(mixed.size)
        windows = vstack([windows, (mixer[mixed] @ windows).sorted_indices()], format="csr")
    by_pair = np.append(source, -1)[place[:, *np.triu_indices(place.shape[1])]]
    # An absent spectrum borrows a window of its bin, so that no row is empty.
    lent = by_pair[np.arange(len(by_pair)), (by_pair >= 0).argmax(axis=1)]
    by_pair = np.where(by_pair < 0, lent[:, None], by_pair)
    distinct, which = np.unique(by_pair.T, axis=0, return_inverse=True)
    built = [windows[rows] for rows in distinct]
    return tuple(built if len(built) == 1 else (built[i] for i in which.ravel()))
