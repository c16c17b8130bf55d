"""The binned auto- and cross-spectra of a set of maps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError
from .._util.files import PathLike, fingerprint
from .._util.shown import Shown
from ..sky.fiducial import check_level
from ..sky.shapes import dl_factor
from .bins import Bins, window_fingerprint
from .channel import Channel, parse_fields
from .filter_effects import FilterEffects
from .footprints import Patches, SharedSky, patches, shared_among
from .given_covariance import GivenCovariance
from .layout import (
    Layout,
    PairRanges,
    channel_index,
    check_layout,
    check_size,
    held_maps,
    presence,
    with_autos,
)
from .mask_effects import MaskEffects

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.sparse import csr_array

# Sky fractions this close are one mask's, rounded in two ways. No typed pair has just this ratio.
_SAME_FSKY = 1.23e-3


@dataclass(frozen=True, eq=False, repr=False)
class Spectra(Layout, Shown):
    """The binned auto- and cross-spectra of a set of maps, as D_l in µK².

    They are corrected for masks, beams and pixels. The auto-spectra keep their noise, unless a
    `covariance` or the `noise` is given. Make them with `map_spectra`, `from_cl`, `from_dl`, `load`
    or one of the ``read_`` functions.

    A *row* is one field of one channel. Rows run over channels within fields, and maps run over
    splits within rows: 100a, 100b, 143a, 143b, ...

    Attributes
    ----------
    channels, bins, fields, splits
        The channels, the multipole bins, those of T, E and B that are present, and the most splits
        that any channel has.
    dl
        ``dl[bin, map, map]``. NaN marks a value that is unknown.
    covariance
        The team's own. Without it, the covariance follows from mode counts.
    noise
        ``[bin, row, row]``: the noise that has been taken out of `dl`.
    fsky_factor
        ``[bin]``: the effective sky fraction, over the channels' `fsky`.
    shared_sky
        For each two surveys that the channels name, the sky fraction that both see.
    masks
        What the masks do to the errors. It is known for spectra from `map_spectra`.
    filters
        What filtering does to the errors. It is known for spectra that this package corrected for
        it.
    aberration
        A in C_l → C_l + A l ∂C_l/∂l, which is -β⟨cos θ⟩ over the footprint.
    super_sample
        The standard deviation of the mean lensing convergence over the footprint.
    delensed
        ``[bin]``: the power that a lensing template is expected to have taken out of BB.
    warnings
        The warnings that were given when the maps or tables were read.
    """

    dl: np.ndarray
    _: KW_ONLY
    covariance: GivenCovariance | None = None
    noise: np.ndarray | None = None
    fsky_factor: np.ndarray | None = None
    shared_sky: SharedSky = field(default_factory=dict)
    masks: MaskEffects | None = None
    filters: FilterEffects | None = None
    aberration: float = 0.0
    super_sample: float = 0.0
    delensed: np.ndarray | None = None
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = (len(self.bins), self.rows * self.splits, self.rows * self.splits)
        if self.dl.shape != shape:
            raise InputError(f"the spectra have the shape {self.dl.shape}, and need {shape}.")
        self._check_scatter()
        self._check_values()

    def __repr__(self) -> str:
        return f"<Spectra: {self.describe()}>"

    @property
    def debiased(self) -> bool:
        """Whether the noise has been taken out of the auto-spectra."""
        return self.covariance is not None or self.noise is not None

    def _check_scatter(self) -> None:
        """Refuse statements on the noise and the modes that do not go with the layout."""
        if self.debiased and self.splits > 1:
            raise InputError(
                "a `covariance` or a `noise` goes with one spectrum for each pair of channels. "
                "Average the splits first."
            )
        if self.noise is not None and self.noise.shape != self.present.shape:
            raise InputError(f"the `noise` needs the shape {self.present.shape}.")
        if (factor := self.fsky_factor) is not None and not (
            factor.shape == (len(self.bins),) and np.all((factor > 0) & np.isfinite(factor))
        ):
            raise InputError(f"give positive `modes` for each of the {len(self.bins)} bins.")
        if self.covariance is None:
            self.bins.require_apart()
            if self.patches:
                apart = self.patches.covers.T @ self.patches.covers == 0
                object.__setattr__(self, "present", self.present & ~apart)
        elif self.covariance.place.shape != self.present.shape or np.any(
            self.covariance.place[self.present] < 0
        ):
            raise InputError("the covariance does not cover every spectrum that is present.")

    def _check_values(self) -> None:
        needed = self.present if self.debiased else with_autos(self.present)
        held = held_maps(self.channels, self.splits, self.fields)
        needed = needed.repeat(self.splits, axis=1).repeat(self.splits, axis=2)
        dl = np.where(needed & held & held[:, None], self.dl, 0.0)
        autos = np.einsum("qii->qi", dl)
        scale = np.sqrt(np.abs(autos[:, :, None] * autos[:, None, :]))
        with np.errstate(invalid="ignore"):
            limit = 1e-5 * np.maximum(scale, np.abs(dl))
            faults = {
                "is missing or not finite": ~np.isfinite(dl),
                "differs from its transpose": np.abs(dl - dl.swapaxes(1, 2)) > limit,
            }
        for fault, where in faults.items():
            if where.any():
                q, i, j = np.argwhere(where)[0]
                raise InputError(
                    f"the spectrum of {self.map_name(i)} × {self.map_name(j)} {fault} at "
                    f"l = {self.bins.lmin[q]} to {self.bins.lmax[q] - 1}. Mend it, or leave those "
                    "multipoles out with `lmin` and `lmax`."
                )

    @classmethod
    def from_cl(
        cls,
        cl: np.ndarray,
        *,
        channels: Sequence[Channel],
        bins: Bins,
        splits: int = 1,
        fields: Sequence[str] = "T",
        pairs: PairRanges | None = None,
        first_ell: int = 0,
        **options: Any,
    ) -> "Spectra":
        """Bin your own spectra.

        Parameters
        ----------
        cl
            ``[ell, map, map]``: C_l in µK², corrected for masks, beams and pixels. The maps run
            100a, 100b, 143a, 143b, ... With several fields, every map of one comes before those of
            the next. Leave out any map that a channel lacks.
        channels
            A `Channel` for each frequency band, in the order of the maps.
        bins
            The multipole bins.
        splits
            The number of maps of each channel.
        fields
            Any of T, E and B, such as "TE".
        pairs
            An ``(lmin, lmax)`` for particular spectra. Each key is two channel names, of which "*"
            is any, and optionally a spectrum: ``{("143", "217", "TT"): (500, None)}``.
        first_ell
            The multipole of ``cl[0]``.
        **options
            Any others of `from_dl`.

        Returns
        -------
        Spectra
            The binned spectra.
        """
        check_layout(channels, splits)
        cl = np.asarray(cl, dtype=float)
        maps = int(held_maps(channels, splits, parse_fields(fields)).sum())
        check_size(maps, bins)
        if cl.ndim != 3 or cl.shape[1:] != (maps, maps):
            raise InputError(
                f"cl has the shape {cl.shape}, but {len(channels)} channels of {splits} split(s) "
                f"need (multipoles, {maps}, {maps}). Check `channels`, `splits` and `fields`."
            )
        if first_ell:
            cl = np.pad(cl, ((first_ell, 0), (0, 0), (0, 0)), constant_values=np.nan)
        used = presence(channels, bins, pairs, parse_fields(fields)).sum(axis=(1, 2)) > 0
        if len(cl) < bins[used].lmax[-1]:
            raise InputError(f"cl ends at l = {len(cl) - 1}, before the bins do. Lower `lmax`.")
        window = bins.window()[:, : (lmax := bins[used].lmax[-1])]
        with np.errstate(invalid="ignore", over="ignore"):
            dl = cl[:lmax].reshape(lmax, -1) * dl_factor(np.arange(lmax))[:, None]
        return cls.from_dl(
            (window @ dl).reshape(-1, maps, maps),
            channels=channels,
            bins=bins,
            splits=splits,
            fields=fields,
            pairs=pairs,
            windows=[window],
            **options,
        )

    @classmethod
    def from_dl(
        cls,
        dl: np.ndarray,
        *,
        channels: Sequence[Channel],
        bins: Bins,
        splits: int = 1,
        fields: Sequence[str] = "T",
        pairs: PairRanges | None = None,
        windows: Sequence["csr_array"] | None = None,
        noise: np.ndarray | None = None,
        modes: Sequence[float] | np.ndarray | None = None,
        shared_sky: SharedSky | None = None,
        averaged_te: bool = False,
        check_units: bool = True,
    ) -> "Spectra":
        """Take spectra that are already binned.

        Parameters
        ----------
        dl
            ``[bin, map, map]``: D_l in µK², with the maps in the order of `from_cl`.
        channels, bins, splits, fields, pairs
            As for `from_cl`.
        windows
            By default, the mean of D_l over each bin with weights 2l + 1.
        noise
            ``[bin, map, map]``: the noise, if it has been taken out of `dl`.
        modes
            See `with_modes`.
        shared_sky
            For each two surveys that the channels name, the fraction of the whole sky that both
            see.
        averaged_te
            Whether T_a × E_b and T_b × E_a both hold their mean.
        check_units
            Whether to refuse spectra that are far from the level of the CMB.

        Returns
        -------
        Spectra
            The spectra, without any bin that no channel's range includes.
        """
        fields = parse_fields(fields)
        held = held_maps(channels, splits, fields)
        spectra = cls(
            tuple(channels),
            bins,
            _on_grid(dl, held, np.nan),
            splits=splits,
            present=presence(channels, bins, pairs, fields),
            windows=tuple(windows or [bins.window()]),
            fields=fields,
            averaged_te=averaged_te,
            noise=None if noise is None else _on_grid(noise, held, 0.0),
            shared_sky=shared_sky or {},
        )
        spectra = (spectra if modes is None else spectra.with_modes(modes)).cut()
        if check_units:
            spectra.check_units()
        return spectra

    @classmethod
    def load(cls, path: PathLike) -> "Spectra":
        """Read spectra from a file.

        Parameters
        ----------
        path
            A SACC file that `save` wrote, or ``example:planck_sim``.

        Returns
        -------
        Spectra
            The file's spectra.
        """
        from .. import read_spectra

        return read_spectra(path)

    @classmethod
    def from_sacc(cls, path: PathLike, **options: Any) -> "Spectra":
        """Read another pipeline's SACC file.

        Parameters
        ----------
        path
            The file.
        **options
            Those of `read_sacc`, of which `quantity` is required.

        Returns
        -------
        Spectra
            The file's spectra.
        """
        from .. import read_sacc

        return read_sacc(path, **options)

    def save(self, path: PathLike) -> None:
        """Write a SACC file, which `load` reads.

        Parameters
        ----------
        path
            The FITS file to write.
        """
        from .. import write_spectra

        write_spectra(self, path)

    def plot(self, pairs: Sequence[tuple[str, str]] = ()) -> "Figure":
        """Draw the spectra. With splits, they are free of noise bias.

        Parameters
        ----------
        pairs
            Pairs of channel names, such as ``[("100", "143")]``. By default, each channel with
            itself.

        Returns
        -------
        Figure
            A matplotlib figure.
        """
        from .. import plot_spectra

        return plot_spectra(self, pairs)

    def with_modes(self, modes: Sequence[float] | np.ndarray) -> "Spectra":
        """Replace the mode counts that follow from `fsky`.

        Parameters
        ----------
        modes
            The number of independent modes of each bin, in the channel of widest `fsky`.

        Returns
        -------
        Spectra
            A copy, whose errors follow from these counts.
        """
        if np.shape(modes) != (len(self.bins),):
            raise InputError(f"give `modes` for each of the {len(self.bins)} bins.")
        plain = self.bins.modes * self.fsky[self.exists].max()
        return replace(self, fsky_factor=np.asarray(modes, dtype=float) / plain)

    def cut(self, lmin: int | None = None, lmax: int | None = None) -> "Spectra":
        """Keep the bins that lie wholly in a range of multipoles, and hold some spectrum.

        Parameters
        ----------
        lmin, lmax
            The range, ``lmin <= l < lmax``. None is no limit.

        Returns
        -------
        Spectra
            The spectra in those bins.
        """
        keep = self.bins.within(lmin, lmax) & self.present.any(axis=(1, 2))
        used = self.present[keep].any(axis=(0, 1)).reshape(len(self.fields), -1).any(axis=0)
        if not used.all() and (keep.any() or not self.present.any()):
            name = self.channels[used.argmin()].name
            raise InputError(f"channel {name} has no whole bin. Widen its `lmin` and `lmax`.")
        if keep.all():
            return self
        distinct = {id(window): window for window in self.windows}  # pairs may share one
        windows = {key: window[np.flatnonzero(keep)] for key, window in distinct.items()}
        return replace(
            self,
            bins=self.bins[keep],
            dl=self.dl[keep],
            present=self.present[keep],
            windows=tuple(windows[id(window)] for window in self.windows),
            covariance=self.covariance and self.covariance.subset(keep, np.arange(self.rows)),
            noise=None if self.noise is None else self.noise[keep],
            fsky_factor=None if self.fsky_factor is None else self.fsky_factor[keep],
            masks=self.masks and self.masks.in_bins(keep),
            filters=self.filters and self.filters.in_bins(keep),
            delensed=None if self.delensed is None else self.delensed[keep],
        )

    def select(self, names: Sequence[str]) -> "Spectra":
        """Keep some channels.

        Parameters
        ----------
        names
            Their names, in the order that you want.

        Returns
        -------
        Spectra
            Their spectra, in the fields and the bins that they have.
        """
        chosen = [channel_index(self.channels, name) for name in names]
        fields = [f for f in self.fields if any(f in self.channels[i].fields for i in chosen)]
        return self._subset(chosen, tuple(fields)).cut()

    def in_fields(self, fields: Sequence[str]) -> "Spectra":
        """Keep some fields.

        Parameters
        ----------
        fields
            Any of T, E and B.

        Returns
        -------
        Spectra
            The spectra of the channels that have any of them. Every bin stays.
        """
        if absent := set(fields := parse_fields(fields)) - set(self.fields):
            raise InputError(f"the spectra have no field {absent.pop()}. Change `fields`.")
        chosen = [i for i, c in enumerate(self.channels) if set(c.fields) & set(fields)]
        return self._subset(chosen, fields)

    def _subset(self, channels: Sequence[int], fields: tuple[str, ...]) -> "Spectra":
        kept = tuple(self.channels[i] for i in channels)
        splits = max((channel.splits or self.splits for channel in kept), default=1)
        rows = np.array([self.rows_of(field).start + c for field in fields for c in channels], int)
        maps = (rows[:, None] * self.splits + np.arange(splits)).ravel()
        windows = self.windows
        if len(windows) > 1:
            pairs = zip(*np.triu_indices(rows.size), strict=True)
            windows = tuple(self.pair_window(rows[i], rows[j]) for i, j in pairs)
        return replace(
            self,
            channels=kept,
            dl=self.dl[:, maps[:, None], maps],
            splits=splits,
            present=self.present[:, rows[:, None], rows],
            windows=windows,
            fields=fields,
            covariance=self.covariance and self.covariance.subset(slice(None), rows),
            noise=None if self.noise is None else self.noise[:, rows[:, None], rows],
            shared_sky=shared_among(kept, self.shared_sky),
            masks=self.masks and self.masks.in_rows(rows, maps),
            filters=self.filters and self.filters.in_rows(rows),
            delensed=self.delensed if "B" in fields else None,
        )

    @property
    def fsky(self) -> np.ndarray:
        """The effective sky fraction of each row."""
        return np.array([c.fsky_in(field) for field in self.fields for c in self.channels])

    @property
    def modes(self) -> np.ndarray:
        """``[bin]``: the number of independent modes, for a unit of `fsky`."""
        return self.bins.modes * (1.0 if self.fsky_factor is None else self.fsky_factor)

    @cached_property
    def patches(self) -> Patches | None:
        """The areas that several surveys share, by row; None with masks or a given covariance."""
        if self.masks or self.covariance:
            return None
        area, covers = patches(self.channels, self.shared_sky)
        return Patches(area, np.tile(covers, len(self.fields))) if area.size > 1 else None

    @cached_property
    def overlap(self) -> np.ndarray:
        """``[row, row]``: how alike the masks are, within their surveys' footprints.

        Without the maps, they are taken as nested.
        """
        if self.masks:
            return np.where(self.masks.overlap > 1 - 1e-9, 1.0, self.masks.overlap)
        share = self.fsky / (self.patches.area @ self.patches.covers if self.patches else 1.0)
        ratio = np.minimum.outer(share, share) / np.maximum.outer(share, share)
        return np.where(ratio > 1 - _SAME_FSKY, 1.0, ratio)

    @property
    def unequal_masks(self) -> bool:
        """Whether the covariance must allow for masks that differ."""
        used = np.ix_(self.exists, self.exists)
        return self.covariance is None and bool(self.overlap[used].min() < 1)

    @property
    def fits_exponent(self) -> bool:
        """Whether the masks differ, and are not known well enough to give the covariance."""
        return self.unequal_masks and not (self.masks and self.masks.pairings.size)

    def _mean_over_splits(self, used: np.ndarray | bool) -> np.ndarray:
        """The mean over the pairs of maps that exist, and that ``used[map, map]`` marks."""
        held = (np.arange(self.splits) < self.split_counts[:, None]).ravel()
        used = held & held[:, None] & used
        shape = self.rows, self.splits, self.rows, self.splits
        with np.errstate(invalid="ignore"):
            total = np.where(used, self.dl, 0.0).reshape(-1, *shape).sum(axis=(2, 4))
            return total / used.reshape(shape).sum(axis=(1, 3))

    def coadded(self) -> np.ndarray:
        """``[bin, row, row]``: the spectra of each row's mean map, noise included."""
        return self._mean_over_splits(True)

    def cross(self) -> np.ndarray:
        """``[bin, row, row]``: the mean over pairs of unlike splits, which has no noise bias.

        Channels with different numbers of splits are taken to share no noise.
        """
        counts = self.split_counts.repeat(self.splits)
        split = np.arange(counts.size) % self.splits
        return self._mean_over_splits((split != split[:, None]) | (counts != counts[:, None]))

    def check_units(self) -> None:
        """Refuse spectra that are far from the level of the CMB."""
        dl = np.where(self.present, self.cross() if self.splits > 1 else self.coadded(), np.nan)
        # Only channels near the CMB's peak are sure to be within reach of its level.
        near = np.array([20 < channel.frequency < 400 for channel in self.channels])
        a, b = np.nonzero(np.triu(np.outer(near, near)))
        if a.size:
            check_level(dl[:, a, b], self.bins.ell, self.window, self.fields[0] * 2)

    def fingerprint(self) -> str:
        """A hash of the numbers, which a copied or rewritten file keeps."""
        channels = [
            (c.name, float(c.frequency), dict(c.effective_frequencies), c.splits, c.survey)
            for c in self.channels
        ]
        bands = [array for c in self.channels if c.bandpass for array in astuple(c.bandpass)]
        shared = sorted((*sorted(pair), float(fsky)) for pair, fsky in self.shared_sky.items())
        options = self.averaged_te, float(self.aberration), float(self.super_sample)
        return fingerprint(
            [channels, self.fields, self.splits, self.warnings, shared, options],
            self.fsky,
            np.array([-1.0 if c.fwhm is None else c.fwhm for c in self.channels]),
            *astuple(self.bins),
            np.nan_to_num(self.dl),
            self.present,
            self.noise,
            self.fsky_factor,
            *bands,
            *(() if self.delensed is None else [self.delensed]),
            *map(window_fingerprint, self.windows),
            *(vars(self.masks).values() if self.masks else ()),
            *(vars(self.filters).values() if self.filters else ()),
            *(vars(self.covariance.compact()).values() if self.covariance else ()),
        )


def _on_grid(matrices: np.ndarray, held: np.ndarray, blank: float) -> np.ndarray:
    """``[bin, map, map]`` on the whole grid, from that of the maps that are `held`, or of all."""
    matrices = np.asarray(matrices, dtype=float)
    matrices = np.where(np.isfinite(matrices), matrices, np.nan)
    if held.all() or matrices.shape[1:] != (held.sum(),) * 2:
        return matrices
    grid = np.full((len(matrices), held.size, held.size), blank)
    places = np.flatnonzero(held)
    grid[:, places[:, None], places] = matrices
    return grid
