"""CMB band powers, and their Gaussian likelihood."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .errors import InputError, suggest
from .fiducial import check_level
from .files import PathLike, fingerprint, write_text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FIELDS = ("TT", "TE", "EE", "BB")
COVARIANCES = ("diagonal", "full")


@dataclass(frozen=True, eq=False, repr=False)
class BandPowers:
    """Band powers as D_l in µK². Every array is flat, with an entry for each band.

    Attributes
    ----------
    field
        "TT", "TE", "EE" or "BB".
    lmin, lmax
        The nominal range of each band, ``lmin <= l < lmax``.
    window
        The matrix from D_l (from l = 0) to the bands.
    variance
        At fixed global parameters of the fit.
    covariance
        With the global parameters marginalised.
    """

    _: KW_ONLY
    field: np.ndarray
    lmin: np.ndarray
    lmax: np.ndarray
    dl: np.ndarray
    window: "csr_array"
    variance: np.ndarray
    covariance: np.ndarray

    def __post_init__(self) -> None:
        count = len(self.dl)
        if not count:
            raise InputError("there is no whole band in the range. Widen `lmin` and `lmax`.")
        flat = (self.field, self.lmin, self.lmax, self.dl, self.variance)
        if (
            any(array.shape != (count,) for array in flat)
            or self.covariance.shape != (count, count)
            or self.window.shape[0] != count
        ):
            raise InputError(f"every array of the band powers must have {count} entries a side.")
        if not set(self.field) <= set(FIELDS):
            raise InputError(f"a band's field must be one of {', '.join(FIELDS)}.")
        for name in ("dl", "variance", "covariance"):
            if not np.isfinite(getattr(self, name)).all():
                raise InputError(f"the band powers' `{name}` is not finite. Make them again.")
        if np.any(self.variance <= 0) or np.any(np.diag(self.covariance) <= 0):
            raise InputError("a band power's variance is not positive. Make them again.")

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

    def cut(self, lmin: int | None = None, lmax: int | None = None) -> "BandPowers":
        """Keep the whole bands with ``lmin <= l < lmax``."""
        upper = np.inf if lmax is None else lmax
        return self[np.flatnonzero((self.lmin >= (lmin or 0)) & (self.lmax <= upper))]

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
        )

    def binned(self, dl: np.ndarray | Mapping[str, np.ndarray]) -> np.ndarray:
        """A theory through the windows: D_l from l = 0, as one array or as one for each field."""
        if isinstance(dl, Mapping):
            return np.sum([(self.field == f) * self.binned(dl[f]) for f in set(self.field)], axis=0)
        if len(dl) < self.reach:
            raise InputError(f"the theory ends at l = {len(dl) - 1}; give it to {self.reach - 1}.")
        return self.window @ dl[: self.reach]

    def whitener(self, covariance: str = "diagonal") -> np.ndarray:
        """Weights (1-D) or a matrix (2-D) that give a residual unit covariance."""
        check_covariance(covariance)
        if covariance == "diagonal":
            return self.variance**-0.5
        try:
            return np.linalg.inv(np.linalg.cholesky(self.covariance))
        except np.linalg.LinAlgError:
            raise InputError("the covariance is not positive definite. Make it again.") from None

    def chi2(
        self, dl: np.ndarray | Mapping[str, np.ndarray], covariance: str = "diagonal"
    ) -> float:
        """The chi² of a theory, given as for `binned`."""
        residual = whiten(self.whitener(covariance), self.dl - self.binned(dl))
        return float(residual @ residual)

    def check_units(self) -> None:
        """Refuse TT band powers that are far from the level of the CMB."""
        check_level(np.where(self.field == "TT", self.dl, np.nan)[:, None], self.ell, self.window)

    def fingerprint(self) -> str:
        """A hash of the numbers, which a copied or rewritten file keeps."""
        centres = self.window @ np.arange(self.reach)
        return fingerprint(self.field.tolist(), self.dl, self.variance, self.covariance, centres)

    @classmethod
    def load(cls, path: PathLike) -> "BandPowers":
        """Read a SACC file of band powers, or ``example:planck_sim``."""
        from .bandpowers_file import read_bandpowers

        return read_bandpowers(path)

    def save(self, path: PathLike) -> None:
        """Write a SACC file."""
        from .bandpowers_file import write_bandpowers

        write_bandpowers(self, path)

    def save_csv(self, path: PathLike) -> None:
        rows = zip(self.field, self.ell, self.dl, self.sigma, strict=True)
        lines = [f"{field},{ell:g},{dl:.10g},{sigma:.10g}\n" for field, ell, dl, sigma in rows]
        write_text(path, "field,ell,dl,sigma\n" + "".join(lines))


def check_covariance(kind: str) -> None:
    if kind not in COVARIANCES:
        raise InputError(f"`covariance` cannot be '{kind}'. {suggest(str(kind), COVARIANCES)}")


def whiten(whitener: np.ndarray, residual: np.ndarray) -> np.ndarray:
    return whitener * residual if whitener.ndim == 1 else whitener @ residual
