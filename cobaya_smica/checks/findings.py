"""All the tests of one analysis, judged together."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._util.shown import Shown
from ..data.verdict import Verdict
from ..report.chains import DERIVED
from .outcome import Kind, Outcome, Skipped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALARM = 0.01
"""A test fails if its probability, allowing for the number of tests, is below this."""
_RIVAL = 4.0  # a suspect whose `evidence` is within this of the best cannot be ruled out


class Estimate(NamedTuple):
    """A parameter of the main result, and its LaTeX."""

    value: float
    sigma: float
    label: str


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Shown):
    """The outcome of `check`.

    Attributes
    ----------
    parameters
        The main result, by name. Each test's `shift` and `expected` are in this order.
    tests, skipped
        The tests that were made, by name; and those that the data cannot give, with the reasons.
    verdict
        That on the main fit and on its cosmology.
    worst_bins
        The multipoles at which that fit is improbably bad, if there are any.
    unexplained
        If the `worst` test is of an error of the instrument, the tests that still fail without it.
    stand_in
        If the analysis's own model could not be fitted, the one that was used, and why.
    """

    parameters: dict[str, Estimate]
    tests: dict[str, Outcome]
    skipped: list[Skipped]
    verdict: Verdict
    worst_bins: str = ""
    unexplained: list[str] | None = None
    stand_in: str = ""

    def __repr__(self) -> str:
        return f"<Findings: {self.sentence()}>"

    def plot(self) -> "Figure":
        """Draw the parameters' shifts and the null spectra. See `plot_findings`."""
        from .. import plot_findings

        return plot_findings(self)

    @property
    def shown(self) -> dict[str, int]:
        """The index of each parameter that the tables show: the sampled ones, and H0."""
        names = enumerate(self.parameters)
        return {name: index for index, name in names if name not in DERIVED or name == "H0"}

    def of_kind(self, *kinds: Kind) -> list[Outcome]:
        """Select tests by their kind.

        Parameters
        ----------
        *kinds
            Any of "model", "subset", "instrument" and "null".

        Returns
        -------
        list of Outcome
            Each has its `name`, `chi2` and `dof`, and any parameters' `shift` and its `expected`
            size.
        """
        return [test for test in self.tests.values() if test.kind in kinds]

    def pte(self, name: str) -> float:
        """The probability that, with nothing amiss, any of the tests is as bad as this one.

        It is 1 - (1 - p)^n (Šidák 1967), which errs on the safe side for tests that overlap.

        Parameters
        ----------
        name
            The test's name, which is a key of `tests`.

        Returns
        -------
        float
            The probability to exceed, allowing for the number of tests.
        """
        alone = self.tests[name].pte_alone
        return float(-np.expm1(len(self.tests) * np.log1p(-alone))) if alone < 1 else 1.0

    @cached_property
    def failed(self) -> list[Outcome]:
        """The tests that fail, the worst first."""
        failed = (test for name, test in self.tests.items() if self.pte(name) < ALARM)
        return sorted(failed, key=lambda test: -test.evidence)

    @property
    def worst(self) -> Outcome:
        """The test that fails worst or, if all pass, the least probable."""
        return (self.failed or [min(self.tests.values(), key=lambda test: test.pte_alone)])[0]

    @property
    def alarm(self) -> bool:
        """Whether a test fails, or the main result does."""
        return bool(self.failed or self.stand_in or not self.verdict.passed)

    def sentence(self) -> str:
        """What, if anything, is amiss, and where."""
        count, failed = len(self.tests), self.failed
        if not self.alarm:
            return f"Nothing is amiss: all {count} tests pass."
        faults = ["the model cannot be fitted"] if self.stand_in else []
        # A verdict's sentence opens with its gist, in capitals.
        gists = (failure.partition(":")[0] for failure in self.verdict.failures[:1])
        faults += [gist.lower().replace("cmb", "CMB") for gist in gists]
        if not failed:
            where = f", and the misfit is worst at {self.worst_bins}" if self.worst_bins else ""
            return f"Something is amiss, though every test passes: {', '.join(faults)}{where}."
        faults.append(f"{len(failed)} of {count} tests {'fail' if failed[1:] else 'fails'}")
        rivals = (test.suspect for test in failed if test.evidence > failed[0].evidence - _RIVAL)
        where, *others = list(dict.fromkeys(rivals))[:3]
        if self.unexplained:
            where += f", though that leaves {len(self.unexplained)} of the failures unexplained"
        elif self.unexplained is not None and failed[1:]:
            where += ", which would explain every failure"
        where = "; or else to ".join([where, *others])
        return f"Something is amiss: {', '.join(faults)}, and the evidence points to {where}."
