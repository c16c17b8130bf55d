"""CMB band powers, and their Gaussian likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, cast

import numpy as np

from .._util.csv_table import write_csv
from .._util.errors import InputError, suggest
from .._util.files import PathLike, fingerprint
from .._util.shown import Shown
from ..sky.fiducial import check_level, starts_at_quadrupole
from .bins import window_fingerprint
from .dilation import aberrated
from .verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.sparse import csr_array

FIELDS = ("TT", "TE", "EE", "BB")
COVARIANCES = ("diagonal", "full")
OPTIONAL = ("cross", "fiducial", "offset")
_DILATION = 0.01  # the largest. Its second order is then about 1% of EE at l = 2000.

Cut = int | Mapping[str, int] | None
"""A multipole, or one for each spectrum by name."""
Whitener = Callable[[np.ndarray], np.ndarray]
"""It gives unit covariance to ``[band, ...]``."""


@dataclass(frozen=True, eq=False, repr=False)
class BandPowers(Shown):
    """The CMB's band powers, with their windows and covariance.

    Every array is flat, with an entry for each band. They come from `Fit.bandpowers` or from
    `load`.

    Attributes
    ----------
    field
        "TT", "TE", "EE" or "BB".
    lmin, lmax
        The nominal range of each band, ``lmin <= l < lmax``.
    dl
        The band powers, as D_l in µK².
    window
        The matrix from D_l (from l = 0) to the bands.
    variance
        Each band's variance, with the fit's global parameters fixed.
    covariance
        The covariance of all the bands, with the global parameters marginalised.
    cross
        ``[band, field]``: at fixed global parameters, the covariance with the TT, TE, EE and BB
        bands of the same bin.
    fiducial, offset
        The spectrum at which the errors were taken, and the noise whose sum with a band is
        distributed as a χ².
    default_covariance, default_nuisance
        The `covariance` and the `nuisance` terms that suit them in `SmicaLikelihood`. Unless they
        are given, a covariance whose diagonal is `variance` is used whole and with no terms, as a
        published one should be. SMICA's own get the terms of `default_terms`.
    nuisance_priors
        By term, the width of the prior that the fit implies, for use with the diagonal covariance.
        The full covariance already holds them.
    aberration, super_sample
        As in `Spectra`. They are still in the band powers, and the likelihood applies them to the
        theory.
    verdict
        The verdict on the fit that made them.
    """

    _: KW_ONLY
    field: np.ndarray
    lmin: np.ndarray
    lmax: np.ndarray
    dl: np.ndarray
    window: "csr_array"
    variance: np.ndarray
    covariance: np.ndarray
    cross: np.ndarray | None = None
    fiducial: np.ndarray | None = None
    offset: np.ndarray | None = None
    default_covariance: str | None = None
    default_nuisance: Sequence[str] | None = None
    nuisance_priors: Mapping[str, float] | None = None
    aberration: float = 0.0
    super_sample: float = 0.0
    verdict: Verdict = Verdict()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        count = len(self.dl)
        if not count:
            raise InputError("there is no whole band in the range. Widen `lmin` and `lmax`.")
        flat = (self.field, self.lmin, self.lmax, self.dl, self.variance)
        if (
            any(array.shape != (count,) for array in flat)
            or self.covariance.shape != (count, count)
            or self.window.shape[0] != count
            or any(len(array) != count for array in self._optional().values())
        ):
            raise InputError(f"every array of the band powers must have {count} entries a side.")
        if not set(self.field) <= set(FIELDS):
            raise InputError(f"a band's field must be one of {', '.join(FIELDS)}.")
        for name in ("dl", "variance", "covariance"):
            if not np.isfinite(getattr(self, name)).all():
                raise InputError(f"the band powers' `{name}` is not finite. Make them again.")
        if np.any(self.variance <= 0) or np.any(np.diag(self.covariance) <= 0):
            raise InputError("a band power's variance is not positive. Make them again.")
        published = (
            self.offset is None
            and np.array_equal(self.variance, np.diag(self.covariance))
            and np.count_nonzero(self.covariance) > count
        )
        if self.default_covariance is None:
            # Only TT has enough terms to take up the errors that its bands share.
            whole = published or self.fields != ["TT"]
            object.__setattr__(self, "default_covariance", "full" if whole else "diagonal")
        if self.default_nuisance is None:
            terms = [] if published else default_terms(self.fields)
            object.__setattr__(self, "default_nuisance", terms)
        check_covariance(self.default_covariance)
        check_dilations(self.aberration, self.super_sample)

    def _optional(self) -> dict[str, np.ndarray]:
        return {name: array for name in OPTIONAL if (array := getattr(self, name)) is not None}

    def __repr__(self) -> str:
        return f"<{len(self.dl)} BandPowers from l = {self.lmin.min()} to {self.lmax.max() - 1}>"

    @property
    def ell(self) -> np.ndarray:
        """The middle of each band. Compare with a theory through `binned`, not at this l."""
        return (self.lmin + self.lmax - 1) / 2

    @property
    def sigma(self) -> np.ndarray:
        """The marginal error of each band."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def reach(self) -> int:
        """The number of multipoles, from l = 0, that a theory must give."""
        return self.window.shape[1]

    @cached_property
    def fields(self) -> list[str]:
        """The spectra that are present, among "TT", "TE", "EE" and "BB"."""
        return [name for name in FIELDS if name in self.field]

    @cached_property
    def by_bin(self) -> np.ndarray:
        """``[bin, field]``: the index of each bin's TT, TE, EE and BB band, or -1."""
        bins = np.unique(np.column_stack([self.lmin, self.lmax]), axis=0, return_inverse=True)[1]
        index = np.full((bins.max() + 1, len(FIELDS)), -1)
        index[bins.ravel(), list(map(FIELDS.index, self.field))] = range(bins.size)
        return index

    def within(self, lmin: Cut = None, lmax: Cut = None, fields: Sequence[str] = ()) -> np.ndarray:
        """Find the bands that lie wholly in a range of multipoles.

        Parameters
        ----------
        lmin, lmax
            The range, ``lmin <= l < lmax``. Each is a number, or a mapping such as
            ``{"TE": 2000}``.
        fields
            The spectra to keep, such as ``["TT", "EE"]``. By default, all.

        Returns
        -------
        ndarray
            The indices of those bands.
        """
        for name in {
            *fields,
            *(n for cut in (lmin, lmax) if isinstance(cut, Mapping) for n in cut),
        }:
            if name not in self.fields:
                raise InputError(f"it has no spectrum '{name}'. {suggest('', self.fields)}")

        def each(cut: Cut, default: float) -> np.ndarray:
            limits = [cut.get(name) if isinstance(cut, Mapping) else cut for name in self.field]
            return np.array([default if limit is None else limit for limit in limits])

        inside = (self.lmin >= each(lmin, 0)) & (self.lmax <= each(lmax, np.inf))
        return np.flatnonzero(inside & np.isin(self.field, fields or FIELDS))

    def cut(self, lmin: Cut = None, lmax: Cut = None, fields: Sequence[str] = ()) -> "BandPowers":
        """Keep the bands that lie wholly in a range of multipoles.

        Parameters
        ----------
        lmin, lmax, fields
            As for `within`.

        Returns
        -------
        BandPowers
            Those bands, with their part of the covariance.
        """
        return self[self.within(lmin, lmax, fields)]

    def __getitem__(self, keep: np.ndarray) -> "BandPowers":
        window = self.window[keep]
        window.eliminate_zeros()
        return replace(
            self,
            field=self.field[keep],
            lmin=self.lmin[keep],
            lmax=self.lmax[keep],
            dl=self.dl[keep],
            window=window[:, : window.indices.max(initial=0) + 1],
            variance=self.variance[keep],
            covariance=self.covariance[np.ix_(keep, keep)],
            **{name: array[keep] for name, array in self._optional().items()},
        )

    def binned(self, dl: np.ndarray | Mapping[str, np.ndarray]) -> np.ndarray:
        """Predict the band powers of a CMB theory, through the `aberration` and the windows.

        Parameters
        ----------
        dl
            D_l in µK² from l = 0: one array, or a mapping with one for each of `fields`.

        Returns
        -------
        ndarray
            The prediction for each band.
        """
        if isinstance(dl, Mapping):
            binned = np.empty(len(self.dl))
            for name in self.fields:
                binned[self.field == name] = self.cut(fields=[name]).binned(dl[name])
            return binned
        if len(self.fields) > 1:
            raise InputError(f"give the theory as a mapping, for each of {', '.join(self.fields)}.")
        if len(dl) < self.reach:
            raise InputError(f"the theory ends at l = {len(dl) - 1}; give it to {self.reach - 1}.")
        if self.fields == ["TT"] and starts_at_quadrupole(dl):
            raise InputError(
                f"the theory's first entry is {dl[0]:.0f} µK², so it seems to start at l = 2. Give "
                "it from l = 0, with two zeros in front."
            )
        return aberrated(self.window, self.aberration) @ dl[: self.reach]

    def whitener(self, covariance: str = "diagonal") -> Whitener:
        """Make the function that gives residuals unit covariance.

        Parameters
        ----------
        covariance
            "full", or "diagonal", which keeps only the correlations between the spectra of a bin.

        Returns
        -------
        callable
            It takes and returns ``[band, ...]``.
        """
        check_covariance(covariance)
        try:
            if covariance == "diagonal":
                return self.bin_whitener(self.variance, self.cross)
            return partial(np.matmul, np.linalg.inv(np.linalg.cholesky(self.covariance)))
        except np.linalg.LinAlgError:
            raise InputError("the covariance is not positive definite. Make it again.") from None

    def bin_whitener(self, variance: np.ndarray, cross: np.ndarray | None) -> Whitener:
        """Make the "diagonal" `whitener` for other errors of the same bands.

        Parameters
        ----------
        variance, cross
            To use in place of those attributes.

        Returns
        -------
        callable
            It takes and returns ``[band, ...]``.
        """
        if cross is None or len(self.fields) == 1:
            weight = variance**-0.5
            return lambda values: (weight * values.T).T
        index, held = self.by_bin, self.by_bin >= 0
        blocks = np.where(held[:, :, None] & held[:, None, :], cross[index], np.eye(len(FIELDS)))
        inverse = np.linalg.inv(np.linalg.cholesky(blocks))
        return lambda values: np.einsum("qij,qj...->qi...", inverse, values[index])[held]

    def chi2(
        self, dl: np.ndarray | Mapping[str, np.ndarray], covariance: str = "diagonal"
    ) -> float:
        """Compute the Gaussian chi² of a theory, with no nuisance terms.

        Parameters
        ----------
        dl
            The theory, as for `binned`.
        covariance
            "diagonal", or "full", which includes the errors that the bands share.

        Returns
        -------
        float
            The chi² of all the bands.
        """
        residual = self.whitener(covariance)(self.dl - self.binned(dl))
        return float(residual @ residual)

    def check_units(self) -> None:
        """Refuse TT band powers that are far from the level of the CMB."""
        check_level(np.where(self.field == "TT", self.dl, np.nan)[:, None], self.ell, self.window)

    def fingerprint(self) -> str:
        """A hash of the numbers, which a copied or rewritten file keeps."""
        defaults = self.default_covariance, self.default_nuisance, self.nuisance_priors
        return fingerprint(
            [self.field.tolist(), defaults, self.verdict.failures],
            np.array([self.aberration, self.super_sample]),
            self.lmin,
            self.lmax,
            self.dl,
            self.variance,
            self.covariance,
            window_fingerprint(self.window),
            *self._optional().values(),
        )

    @classmethod
    def load(cls, path: PathLike) -> "BandPowers":
        """Read band powers from a file.

        Parameters
        ----------
        path
            A file that `save` wrote, a CMB-only release (see `read_bandpowers`), or
            ``example:planck_sim``.

        Returns
        -------
        BandPowers
            The file's band powers.
        """
        from .. import read_bandpowers

        return read_bandpowers(path)

    def save(self, path: PathLike) -> None:
        """Write a SACC file, which `load` and `SmicaLikelihood` read.

        Parameters
        ----------
        path
            The FITS file to write.
        """
        from .. import write_bandpowers

        write_bandpowers(self, path)

    def plot(
        self, theory: np.ndarray | Mapping[str, np.ndarray] | None = None, label: str = "theory"
    ) -> "Figure":
        """Draw the band powers, and their residuals from a theory.

        Parameters
        ----------
        theory
            D_l as for `binned`. By default, a fiducial ΛCDM spectrum.
        label
            The name of your theory in the legend.

        Returns
        -------
        Figure
            A matplotlib figure.
        """
        from .. import plot_bandpowers

        return plot_bandpowers(self, theory, label)

    def save_csv(self, path: PathLike) -> None:
        """Write a table with the columns field, ell, dl and sigma.

        Parameters
        ----------
        path
            The CSV file to write.
        """
        rows = zip(self.field, self.ell, self.dl, self.sigma, strict=True)
        bad_fits = [not self.verdict.passed] * len(self.dl)
        write_csv(path, ("field", "ell", "dl", "sigma"), rows, digits=10, bad_fits=bad_fits)


def default_terms(spectra: Sequence[str]) -> list[str]:
    """The nuisance terms for what SMICA leaves of the foregrounds in these spectra.

    BB has none, because a free dust term there would be nearly a copy of r.
    """
    terms = {"TT": ["ps", "cib", "dust"], "TE": ["dust_TE"], "EE": ["dust_EE"]}
    return [term for name in spectra for term in terms.get(name, [])]


def check_dilations(aberration: object, super_sample: object) -> None:
    """Refuse what is not a number, or is too large for a first-order dilation."""
    for name, value, low, meaning in (
        ("aberration", aberration, -_DILATION, "-β⟨cos θ⟩ over the footprint, with β = 0.00123"),
        ("super_sample", super_sample, 0, "the standard deviation of the mean convergence"),
    ):
        number = isinstance(value, Real) and value is not True
        if not (number and low <= cast(float, value) <= _DILATION):
            raise InputError(
                f"`{name}` must be a number from {low} to {_DILATION}, not '{value}'. It is "
                f"{meaning}, and 0 leaves the effect out."
            )


def check_covariance(kind: str | None) -> None:
    if kind not in COVARIANCES:
        raise InputError(f"`covariance` cannot be '{kind}'. {suggest(str(kind), COVARIANCES)}")
