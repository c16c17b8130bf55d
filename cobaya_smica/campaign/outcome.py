"""What one case found over all of its skies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..covariance.smoothing import smooth
from .plan import Case
from .trial import Record


class Statistics(NamedTuple):
    """The first three are in units of the quoted error. A failed run counts as not covering."""

    bias: float
    bias_error: float
    scatter: float
    coverage: float


class Estimates(NamedTuple):
    """A parameter's value, error and truth on each sky that gave one."""

    seeds: np.ndarray
    value: np.ndarray
    sigma: np.ndarray
    truth: np.ndarray


@dataclass(frozen=True, eq=False)
class Outcome:
    """`records` has one for each seed, and `truth` the true cosmological parameters."""

    case: Case
    records: list[Record]
    truth: Mapping[str, float]

    @cached_property
    def failures(self) -> dict[int, str]:
        return {seed: r["error"] for seed, r in enumerate(self.records) if "error" in r}

    @property
    def bad_fits(self) -> int:
        """How many skies failed their verdict. Unless they are accepted, they are `failures`."""
        return sum(record.get("bad_fit", False) for record in self.records)

    @property
    def title(self) -> str:
        """The case's name, with a mark if its statistics include bad fits."""
        used = any(r.get("bad_fit") and "error" not in r for r in self.records)
        return f"{self.case.name} (BAD FIT)" if used else self.case.name

    def stack(self, *keys: str) -> np.ndarray:
        """``[sky, ...]``: an item of each record that has it."""
        items: list[Any] = self.records
        for key in keys:
            items = [item[key] for item in items if key in item]
        return np.array(items)

    @cached_property
    def estimates(self) -> dict[str, Estimates]:
        """The truth is NaN for a nuisance parameter."""
        rows: dict[str, list] = {}
        for seed, record in enumerate(self.records):
            for name, (value, sigma, *own) in record.get("estimates", {}).items():
                truth = own[0] if own else self.truth.get(name, np.nan)
                rows.setdefault(name, []).append((seed, value, sigma, truth))
        columns = {name: np.array(some).T for name, some in rows.items()}
        return {name: Estimates(c[0].astype(int), *c[1:]) for name, c in columns.items()}

    def bands(self, field: str) -> dict[str, np.ndarray]:
        """``[sky, bin]``: "ell", "dl", "sigma" and "truth", for one spectrum."""
        chosen = self.stack("bands", "field")[0] == field
        return {key: self.stack("bands", key)[:, chosen] for key in ("ell", "dl", "sigma", "truth")}

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(self.stack("bands", "field")[:1].ravel().tolist()))

    @cached_property
    def statistics(self) -> dict[str, Statistics]:
        """By parameter. A spectrum's band powers are pooled, as bandpowers_TT and so on."""
        pulls = {
            name: ((some.value - some.truth) / some.sigma)[:, None]
            for name, some in self.estimates.items()
            if np.isfinite(some.truth).all()
        }
        for field in self.fields:
            bands = self.bands(field)
            pulls[f"bandpowers_{field}"] = (bands["dl"] - bands["truth"]) / bands["sigma"]
        return {
            name: Statistics(
                some.mean(),
                some.mean(axis=1).std(ddof=1) / np.sqrt(len(some)),
                np.sqrt(some.var(axis=0, ddof=1).mean()),
                np.sum(np.abs(some) < 1) / some.shape[1] / len(self.records),
            )
            for name, some in pulls.items()
            if len(some) > 1
        }

    def template(self) -> tuple[np.ndarray, np.ndarray]:
        """l, and the smoothed mean of what the fit leaves in TT (Umiltà et al. 2019, 6.1)."""
        bands = self.bands("TT")
        ell, error = bands["ell"][0], bands["sigma"].mean(axis=0) / np.sqrt(len(bands["dl"]))
        return ell, smooth(ell, (bands["dl"] - bands["truth"]).mean(axis=0), error)
