"""Transfer functions: what a filter does to the mean spectra of a map."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, astuple, dataclass, field
from itertools import combinations_with_replacement, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError, suggest
from .._util.files import PathLike
from .bins import Bins

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPECTRA = ("TT", "TE", "TB", "ET", "BT", "EE", "EB", "BE", "BB")
"""The order of a matrix's blocks, which is that of pspy and of SOOPERCOOL."""
BY_MULTIPOLE = ("TT", "EE", "BB", "TE", "EE_to_BB")
LEAST_GAIN = 0.05  # a bin that keeps less of its power is empty
MOST_GAIN = 1.5


def filter_pairs(count: int) -> list[tuple[int, int]]:
    """The pairs of `count` filters, in the order in which they are stored."""
    return list(combinations_with_replacement(range(count), 2))


def require_gain(gains: np.ndarray) -> None:
    """Refuse values that cannot be the shares of the power that a filter passes."""
    if not LEAST_GAIN < (peak := gains.max()) < MOST_GAIN:
        raise InputError(
            f"the transfer function peaks at {peak:.3g}, far from 1. It must be the filtered power "
            "over the unfiltered, in one unit."
        )


def _first_known(values: np.ndarray) -> int:
    return int(np.isfinite(values).argmax())


@dataclass(frozen=True, eq=False)
class TransferFunction:
    """T_l, the share of a channel's power that its filter passes at each multipole.

    Attributes
    ----------
    values
        T_l from l = 0 for every spectrum, or a mapping from any of TT, EE, BB, TE and EE_to_BB.
        EE and BB stand in for each other. It may open with NaN, where it is not known.
    isotropic
        True if every mode of a multipole is scaled alike, by √T_l, as a beam scales it. False if
        the share T_l of the modes is kept whole and the rest is lost, as in a filter along scans.
        Of two such filters, the stronger is taken to remove all that the weaker does.
    """

    values: Mapping[str, np.ndarray] | np.ndarray
    _: KW_ONLY
    isotropic: bool
    columns: dict[str, np.ndarray] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        given = self.values
        given = given if isinstance(given, Mapping) else {"TT": given, "EE": given}
        columns = {name: np.asarray(values, dtype=float) for name, values in given.items()}
        for name, values in columns.items():
            if name not in BY_MULTIPOLE:
                raise InputError(f"there is no transfer '{name}'. {suggest(name, BY_MULTIPOLE)}")
            known = values[max(_first_known(values), 2) :] if values.ndim == 1 else np.empty(0)
            if not known.size or not np.isfinite(known).all():
                raise InputError(f"give the transfer function {name} at each l from 0.")
            if name != "EE_to_BB":
                require_gain(known)
            if known.min() < -LEAST_GAIN:
                raise InputError(f"the transfer function {name} is negative. Give that of power.")
            columns[name] = np.maximum(values, 0)
        if polarised := [columns[name] for name in ("EE", "BB") if name in columns]:
            columns = {"EE": polarised[0], "BB": polarised[0]} | columns
        object.__setattr__(self, "columns", columns)

    @property
    def lmin(self) -> int:
        """The first multipole at which it is known. If it is empty there, it is so below too."""
        firsts = [(first := _first_known(x), x[first]) for x in self.columns.values()]
        return max((first for first, value in firsts if value > LEAST_GAIN), default=0)

    @property
    def lmax(self) -> int:
        """The number of multipoles, from l = 0, that every column has."""
        return min(values.size for values in self.columns.values())

    def column(self, name: str, size: int) -> np.ndarray:
        """Give one spectrum's transfer function, continued with its first and last values.

        Parameters
        ----------
        name
            The column, such as "TT" or "EE_to_BB".
        size
            The number of multipoles, from l = 0.

        Returns
        -------
        ndarray
            Its value at each multipole.
        """
        if name == "EE_to_BB" and name not in self.columns:
            return np.zeros(size)
        if name not in self.columns:
            raise InputError(f"its `transfer` has no {name}. Add it, or change `fields`.")
        known = np.flatnonzero(np.isfinite(values := self.columns[name]))
        return np.interp(np.arange(size), known, values[known])


@dataclass(frozen=True, eq=False, repr=False)
class TransferMatrix:
    """The mean of the filtered band powers, as a matrix times the unfiltered ones.

    It may hold several filters, and then has their cross-spectra too. Filter 0 is no filter.

    Attributes
    ----------
    bins
        The multipole bins between which it acts.
    matrices
        For each of the `filter_pairs`: ``[spectrum × bin, spectrum × bin]``, in the order of
        `SPECTRA`. A spectrum's first letter is the field of the first filter's map.
    fields
        Those for which it is known.
    scatter
        ``[field, bin, pair, pair]``, for T, E and B: the V for which the covariance of two pairs'
        corrected spectra is 1 + V times that of unfiltered ones.
    clumping
        ``[filter, bin]``: the modes of B, over those into which E leaks.
    correlation
        ``[bin, bin]``: that of the scatter of this leak, if it is known.
    channels
        Each channel's filter. Any channel can use a matrix that has just one.
    shape
        ``[field, bin]``: the D_l of the simulations that it was estimated from, if it was. It then
        acts on spectra that still have their beams.
    fsky
        ``[filter, field]``: of the masks that it was estimated under.
    pure
        Whether B modes were purified then.
    """

    bins: Bins
    matrices: Sequence["csr_array"]
    _: KW_ONLY
    fields: Sequence[str]
    scatter: np.ndarray
    clumping: np.ndarray
    correlation: np.ndarray | None = None
    channels: Mapping[str, int] = field(default_factory=dict)
    shape: np.ndarray | None = None
    fsky: np.ndarray | None = None
    pure: bool = False

    def __repr__(self) -> str:
        return (
            f"<TransferMatrix: {self.count - 1} filter(s); fields {', '.join(self.fields)}; "
            f"{len(self.bins)} bins from l = {self.bins.lmin[0]} to {self.bins.lmax[-1] - 1}>"
        )

    @property
    def count(self) -> int:
        """The number of filters, with filter 0."""
        return len(self.clumping)

    @classmethod
    def from_array(cls, matrix: Any, bins: Bins, spectra: Sequence[str]) -> "TransferMatrix":
        """Take the matrix of one filter that removes modes.

        The filtered map's cross-spectrum with an unfiltered one is given the diagonal of `matrix`.

        Parameters
        ----------
        matrix
            ``[spectrum × bin, spectrum × bin]``, from unfiltered band powers (columns) to filtered
            ones.
        bins
            The bins that each spectrum has.
        spectra
            Their names in order, such as ``["EE", "BB"]``.

        Returns
        -------
        TransferMatrix
            It serves any channel.
        """
        from scipy.sparse import csr_array, diags_array, eye_array, kron

        matrix, names, size = np.asarray(matrix, dtype=float), list(spectra), len(bins)
        for name in names:
            if name not in SPECTRA or names.count(name) > 1:
                raise InputError(
                    f"`spectra` has '{name}'. List some of {', '.join(SPECTRA)}, once."
                )
        if matrix.shape != (side := len(names) * size, side) or not np.isfinite(matrix).all():
            raise InputError(
                f"{len(names)} `spectra` in {size} bins need a finite matrix of {side} × {side}, "
                f"and this is {' × '.join(map(str, matrix.shape))}. Check `spectra` and `bins`."
            )
        require_gain(np.diag(matrix))
        if not (fields := [x for x in "TEB" if x + x in names]):
            raise InputError("`spectra` needs TT, EE or BB.")
        select = kron(np.equal.outer(SPECTRA, names).astype(float), eye_array(size))
        own = csr_array(select @ csr_array(matrix) @ select.T)
        gains = dict(zip(SPECTRA, own.diagonal().reshape(-1, size), strict=True))
        # A spectrum that is not listed has the gain of its reverse, or that of the weaker field.
        for x, y in (tuple(name) for name in SPECTRA if name not in names):
            least = np.minimum(gains[x + x], gains[y + y])
            gains[x + y] = gains[y + x] if y + x in names else least
        diagonal = diags_array(np.concatenate(list(gains.values())))
        own = csr_array(own + diagonal - diags_array(own.diagonal()))
        kept = np.clip([gains[x + x] for x in "TEB"], LEAST_GAIN, 1)
        return cls(
            bins,
            [csr_array(eye_array(own.shape[0])), csr_array(diagonal), own],
            fields=fields,
            scatter=np.multiply.outer(1 / kept - 1, np.outer([0, 1, 1], [0, 1, 1])),
            clumping=np.ones((2, size)),
        )

    @classmethod
    def load(cls, path: PathLike) -> "TransferMatrix":
        """Read a transfer matrix.

        Parameters
        ----------
        path
            A file that `save` or `cobaya-smica transfer` wrote.

        Returns
        -------
        TransferMatrix
            The file's matrix.
        """
        from .. import read_transfer_matrix

        return read_transfer_matrix(path)

    def save(self, path: PathLike) -> None:
        """Write a NumPy archive, which `load` reads.

        Parameters
        ----------
        path
            The file to write.
        """
        from .. import write_transfer_matrix

        write_transfer_matrix(self, path)

    def filter_of(self, channel: str) -> int:
        """Find the filter of a channel.

        Parameters
        ----------
        channel
            Its name.

        Returns
        -------
        int
            The filter's number, from 1.
        """
        if channel not in self.channels and self.count > 2:
            raise InputError(
                f"its `transfer` was estimated for other channels ({', '.join(self.channels)}). "
                "Estimate it again, with this one too."
            )
        return self.channels.get(channel, 1)

    def pair(self, first: int, second: int) -> int:
        """Find a pair of filters in `matrices`.

        Parameters
        ----------
        first, second
            The filters' numbers, in either order.

        Returns
        -------
        int
            The pair's index.
        """
        return filter_pairs(self.count).index((min(first, second), max(first, second)))

    def matrix(self, first: int = 1, second: int = 1) -> "csr_array":
        """Give the matrix for the spectra of two filtered maps.

        Parameters
        ----------
        first, second
            The numbers of their filters. 0 is no filter.

        Returns
        -------
        csr_array
            ``[spectrum × bin, spectrum × bin]``
        """
        matrix = self.matrices[self.pair(first, second)]
        if first <= second:
            return matrix
        places = np.arange(matrix.shape[0]).reshape(len(SPECTRA), -1)
        turned = places[[SPECTRA.index(name[::-1]) for name in SPECTRA]].ravel()
        return matrix[turned][:, turned]

    def block(self, source: str, target: str, first: int = 1, second: int = 1) -> np.ndarray:
        """Give the response of one filtered spectrum to one unfiltered spectrum.

        Parameters
        ----------
        source, target
            The unfiltered and the filtered spectrum, such as "EE" and "BB".
        first, second
            The numbers of the two maps' filters.

        Returns
        -------
        ndarray
            ``[target's bin, source's bin]``
        """
        size = len(self.bins)
        rows, columns = (size * SPECTRA.index(name) + np.arange(size) for name in (target, source))
        return self.matrix(first, second)[rows][:, columns].toarray()


Transfer = TransferFunction | TransferMatrix


def leaking_fields(fields: Sequence[str], transfers: Sequence[Transfer | None]) -> tuple[str, ...]:
    """The `fields`, and E if the filters mix it into B: it must then be measured too."""
    leaks = any(
        "EE_to_BB" in t.columns if isinstance(t, TransferFunction) else "E" in t.fields
        for t in transfers
        if t is not None
    )
    return tuple(x for x in "TEB" if x in fields or (x == "E" and leaks and "B" in fields))


def with_lower_bins(bins: Bins, edges: Sequence[int]) -> Bins:
    """The `bins`, after others of about their width that fill the bands below them.

    The bands have these `edges`. The largest scales are bright, and a filter spreads them to the
    bins, so they are measured too.
    """
    first, width = int(bins.lmin[0]), int(bins.lmax[0] - bins.lmin[0])
    lower = sorted({max(edge, 2) for edge in edges if edge < first} | {first})
    if len(lower) < 3 and first not in edges:  # one band reaches from below into the bins
        return bins
    parts = [np.linspace(a, b, max((b - a) // width, 1) + 1)[:-1] for a, b in pairwise(lower)]
    starts = np.concatenate([*parts, [first]]).astype(int)
    return Bins(np.r_[starts[:-1], bins.lmin], np.r_[starts[1:], bins.lmax])


def measured_bins(bins: Bins, transfers: Sequence[Transfer | None]) -> Bins:
    """The `bins`, after any lower ones that a matrix has."""
    for transfer in transfers:
        if isinstance(transfer, TransferMatrix):
            lower = transfer.bins.lmax <= bins.lmin[0]
            return Bins(
                *(
                    np.r_[a[lower], b]
                    for a, b in zip(astuple(transfer.bins), astuple(bins), strict=True)
                )
            )
    return bins
