"""The parameters from parts of the data: without a channel, at low or high l, from one spectrum."""

from collections.abc import Iterator

import numpy as np

from .linear import LinearFit
from .outcome import Outcome, Skipped, shift_chi2

_USELESS = 0.01  # the share of a variance, below which a part has left all to the priors


def subset_tests(main: LinearFit) -> Iterator[Outcome | Skipped]:
    """Each part's shift from the main result, under the same model and the same priors."""
    space, spectra = main.space, main.fit.spectra
    if len(spectra.channels) < 2:
        yield Skipped("each channel left out", "the data have one channel")
    for index, channel in enumerate(spectra.channels if len(spectra.channels) > 1 else ()):
        dropped = (space.channels == index).any(axis=0)
        yield _part(main, f"without {channel.name}", f"channel {channel.name}", dropped)

    bins, measured = spectra.bins, list(main.fit.problem.cmbs)
    if len(bins) < 2:
        yield Skipped("low against high l", "the data have one bin")
    else:
        low = np.arange(len(bins)) < (count := _low_bins(main))
        edge = bins.lmin[count]
        suspect = f"a disagreement between the multipoles below and above {edge}"
        yield _part(main, "low l", suspect, ~low[:, None], f"l < {edge}")
        yield _part(main, "high l", suspect, low[:, None], f"l ≥ {edge}")

    measured = [name for name in measured if space.fitted[:, space.spectrum == name].any()]
    if len(measured) < 2:
        yield Skipped("each field alone", f"the data have only {measured[0]}")
    for name in measured if len(measured) > 1 else ():
        suspect = f"a disagreement between {name} and the other spectra"
        yield _part(main, f"{name} alone", suspect, space.spectrum != name)


def _leverage(main: LinearFit, weights: np.ndarray) -> np.ndarray:
    """``[bin]``: each one's share of an estimate's variance, summed over independent combinations
    of the parameters. The rest of the variance comes from priors."""
    axes, sizes, _ = np.linalg.svd(weights / np.linalg.norm(weights, axis=0), full_matrices=False)
    shares = main.of_spectra(np.ascontiguousarray(axes[:, sizes > 1e-5])) ** 2
    return main.space.whitening.by_bin(shares.sum(axis=2))


def _low_bins(main: LinearFit) -> int:
    """How many of the first bins hold half of what the spectra tell of the parameters."""
    total = np.cumsum(_leverage(main, main.whole.weights))
    return int(np.abs(total[:-1] - total[-1] / 2).argmin()) + 1


def _part(
    main: LinearFit, name: str, suspect: str, dropped: np.ndarray, remark: str = ""
) -> Outcome | Skipped:
    """The test of the spectra that ``dropped[bin, pair]`` leaves."""
    weights = main.solve(dropped & main.space.fitted).weights
    if _leverage(main, weights).sum() < _USELESS:
        return Skipped(name, "those spectra measure none of the parameters")
    change = weights - main.whole.weights
    shift, scatter = main.y @ change, change.T @ change
    chi2, dof = shift_chi2(shift, scatter, main.covariance)
    shift, expected = shift / main.sigma, np.sqrt(np.diag(scatter)) / main.sigma
    return Outcome(name, "subset", suspect, chi2, dof, shift, expected, remark)
