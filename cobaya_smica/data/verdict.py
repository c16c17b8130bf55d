"""The verdict on a result, and the chi² tests that lead to it."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from .._util.errors import FitError
from .._util.shown import Shown

IMPROBABLE = 1e-4
"""The chance that one test condemns a right model."""
TOLERANCE = 1.25
"""Real variances are rough, so a chi² fails only if it would with ones this much larger."""
LOCAL_TOLERANCE = 1.5
"""The same for a few bins, where the errors of the variances do not average out."""


class BadFitError(FitError):
    """A result is plainly wrong, and `accept_bad_fit` is not set."""


@dataclass(frozen=True)
class Verdict(Shown):
    """What is amiss with a result, in sentences. It is stored with the result.

    Attributes
    ----------
    failures
        Why the result is plainly wrong. With none, it has `passed`.
    doubts
        Signs that the model is only rough, or that the errors are too large.
    input_warnings
        The warnings that were given when the maps or tables were read.
    """

    failures: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    input_warnings: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Verdict":
        """Restore a stored verdict.

        Parameters
        ----------
        stored
            The result of `as_dict`.

        Returns
        -------
        Verdict
            The same verdict.
        """
        return cls(**{name: tuple(sentences or ()) for name, sentences in stored.items()})

    def as_dict(self) -> dict[str, list[str]]:
        """The sentences of each kind, as lists that JSON can store."""
        return {name: list(sentences) for name, sentences in asdict(self).items()}

    def __add__(self, other: "Verdict") -> "Verdict":
        """Of two results together."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Verdict(*(tuple(dict.fromkeys(mine + theirs)) for mine, theirs in pairs))

    @property
    def passed(self) -> bool:
        """Whether there is no failure. There may still be doubts."""
        return not self.failures

    def __str__(self) -> str:
        word = "FAILED" if self.failures else "passed, with doubts" if self.doubts else "passed"
        inputs = [f"input: {text}" for text in self.input_warnings]
        return "\n".join([f"verdict: {word}", *self.failures, *self.doubts, *inputs])

    def require(self, accept_bad_fit: bool, where: str = "") -> None:
        """Raise a `BadFitError` if there is a failure.

        Parameters
        ----------
        accept_bad_fit
            If true, nothing is raised.
        where
            A sentence for the message, on where to find the diagnostics.
        """
        if self.failures and not accept_bad_fit:
            remedy = "To go on regardless, set `accept_bad_fit: true`."
            raise BadFitError(" ".join(filter(None, [*self.failures, where, remedy])))


def probability(chi2: Any, dof: Any) -> Any:
    """The probability that a right model exceeds `chi2`: 1 where there is nothing to test."""
    from scipy.special import chdtrc

    return np.where(np.asarray(dof) > 0.5, chdtrc(np.maximum(dof, 0.5), chi2), 1.0)


def without_skew(chi2: np.ndarray, dof: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Each bin's chi², with the long tail that few modes give it taken out.

    A power that is 1 + x times its mean adds n x² / 2 to the chi² of n modes, but only
    n (x - ln(1 + x)) to -2 ln L. The excess over `dof` is converted as if it had that one cause.
    """
    x = np.sqrt(2 * np.maximum(chi2 - dof, 0) / modes)
    return np.minimum(chi2, dof) + modes * (x - np.log1p(x))


class Stretch(NamedTuple):
    """The bins from `first` to `last` inclusive, and their chi².

    `chance` is that of so high a chi² in any of the stretches that were tried.
    """

    first: int
    last: int
    chi2: float
    dof: float
    chance: float

    def describe(self, lmin: np.ndarray, lmax: np.ndarray) -> str:
        """In words, given the edges of every bin."""
        ells = f"l = {lmin[self.first]} to {lmax[self.last] - 1}"
        return f"{ells} (chi² {self.chi2:.0f} for {self.dof:.0f})"


def worst_stretches(chi2: np.ndarray, dof: np.ndarray, modes: np.ndarray) -> list[Stretch]:
    """Up to three separate runs of 1, 4, 16, ... bins that fit worst, the worst first.

    The arguments have an entry for each bin. The chances allow for `LOCAL_TOLERANCE`.
    """
    count = len(chi2)
    widths = {min(4**k, count) for k in range(8)}
    first, end = np.hstack(
        [
            [starts := np.r_[0 : count - width : max(width // 4, 1), count - width], starts + width]
            for width in sorted(widths)
        ]
    )
    totals = np.cumsum(
        np.pad([chi2, without_skew(chi2, dof, modes), dof], ((0, 0), (1, 0))), axis=1
    )
    raw, tested, freedom = totals[:, end] - totals[:, first]
    chance = np.minimum(probability(tested / LOCAL_TOLERANCE, freedom) * first.size, 1)
    # Of those that fail, a narrow one says more than a wide one that owes its chi² to it.
    sigmas = (tested - freedom) / np.sqrt(2 * np.maximum(freedom, 0.5))
    score = np.where(chance < IMPROBABLE, 1 + sigmas, 1 - probability(tested, freedom))
    found: list[Stretch] = []
    while len(found) < 3 and score[i := score.argmax()] >= 0:
        found.append(Stretch(first[i], end[i] - 1, raw[i], freedom[i], chance[i]))
        score[(first < end[i]) & (end > first[i])] = -1
    return found


def name_stretches(stretches: list[Stretch], lmin: np.ndarray, lmax: np.ndarray) -> str:
    """The worst one in words, and any other that is improbable by itself."""
    named = stretches[:1] + [other for other in stretches[1:] if other.chance < 0.01]
    return ", ".join(stretch.describe(lmin, lmax) for stretch in named)
