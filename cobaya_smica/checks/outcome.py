"""What one test finds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .._util.linalg import fisher_root
from ..data.mask_effects import MaskEffects
from ..data.verdict import probability

Kind = Literal["model", "subset", "instrument", "null"]

# In errors of the main result. A shift that should be smaller than this is neither predicted well
# nor of any consequence.
_FLOOR = 0.1
UNMEASURED = 100.0
"""A parameter whose shift should scatter by more than this is left out of tables and figures."""
_BANDS = 8
_MODES = 100  # with fewer in a band, its tails are far from Gaussian


class Null(NamedTuple):
    """A null spectrum in broad bands: their mean multipoles, and its value over its error."""

    panel: str
    label: str
    ell: np.ndarray
    pulls: np.ndarray


@dataclass(frozen=True, eq=False)
class Outcome:
    """One test's chi², and what it does to the parameters.

    Attributes
    ----------
    suspect
        What a failure points to, in words.
    shift, expected
        By parameter, in errors of the main result: the shift, and its standard deviation if
        nothing is amiss. A null spectrum has neither.
    remark
        Its range of l, the best fit of an error of the instrument, or how its model fits.
    nulls
        The spectra to draw.
    effect
        ``[block, entry]``: for an error of the instrument, its best fit to the whitened spectra.
    """

    name: str
    kind: Kind
    suspect: str
    chi2: float
    dof: float
    shift: np.ndarray | None = None
    expected: np.ndarray | None = None
    remark: str = ""
    nulls: tuple[Null, ...] = ()
    effect: np.ndarray | None = None

    @property
    def title(self) -> str:
        """Its name in tables and figures."""
        return self.remark if self.kind == "subset" and self.remark else self.name

    @property
    def pte_alone(self) -> float:
        """The probability of a larger chi², were this the only test."""
        return float(probability(self.chi2, max(self.dof, 1.0)))

    @property
    def evidence(self) -> float:
        """About -2 ln `pte_alone`, even where that is too small for a float (Chernoff's bound)."""
        dof = max(self.dof, 1.0)
        ratio = max(self.chi2 / dof, 1.0)
        return float(dof * (ratio - 1 - np.log(ratio)))


class Skipped(NamedTuple):
    """A test that the data cannot give, and why."""

    name: str
    reason: str


def shift_chi2(shift: np.ndarray, scatter: np.ndarray, main: np.ndarray) -> tuple[float, float]:
    """The chi² of a shift of all the parameters together, and its degrees of freedom.

    `scatter` is the shift's covariance, and `main` that of the main result, which is singular if
    some parameters are derived. A direction counts for less as its scatter nears `_FLOOR`.
    """
    scale = np.diag(main) ** -0.5
    variances, axes = np.linalg.eigh(main * scale * scale[:, None])
    axes = scale[:, None] * axes[:, variances > 1e-9]
    unit = axes @ fisher_root(axes.T @ main @ axes)
    variances, axes = np.linalg.eigh(unit.T @ scatter @ unit)
    total = variances + _FLOOR**2
    return float(np.sum((shift @ unit @ axes) ** 2 / total)), float(np.sum(variances / total))


def broad_bands(usable: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """``[bin, band]``: up to `_BANDS` runs of the `usable` bins, with enough `modes` in each."""
    by_count = (np.cumsum(usable) - 1) * _BANDS // max(usable.sum(), 1)
    by_modes = (np.cumsum(modes * usable) - modes) // _MODES
    band = np.where(usable, np.minimum(by_count, by_modes), -1)
    return band[:, None] == np.unique(band[usable])


def band_errors(bands: np.ndarray, masks: MaskEffects | None) -> np.ndarray:
    """``[band]``: the errors of sums over ``bands[bin, band]``, over what their modes give.

    Undoing a mask raises each bin's variance, and only a sum of many bins loses that again.
    """
    if masks is None:
        return np.ones(bands.shape[1])
    variance = np.sum(bands * (masks.correlation @ bands), axis=0) / bands.sum(axis=0)
    return np.sqrt(np.maximum(variance, 1.0))


def chance_text(pte: float, latex: bool = False) -> str:
    """A probability, to the figures that a Gaussian tail can be trusted for.

    >>> chance_text(0.314), chance_text(3.14e-5), chance_text(0.0, latex=True)
    ('0.31', '3e-05', '< 10^{-12}')
    """
    if pte >= 1e-3:
        return f"{pte:.2f}" if pte >= 0.01 else f"{pte:.3f}"
    if pte < 1e-12:
        return "< 10^{-12}" if latex else "< 1e-12"
    digit, _, power = f"{pte:.0e}".partition("e")
    return rf"{digit} \times 10^{{{int(power)}}}" if latex else f"{pte:.0e}"
