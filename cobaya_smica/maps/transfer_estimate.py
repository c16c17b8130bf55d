"""A transfer matrix, from simulated skies before and after the filters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import coo_array, csr_array, eye_array

from .._util.errors import InputError
from .._util.progress import Recorder, Reporter, Warner
from ..data.bins import Bins
from ..data.filter_effects import steady_correlation
from ..data.transfer import LEAST_GAIN, SPECTRA, TransferMatrix, filter_pairs, require_gain
from .survey import Survey
from .transfer_spectra import Filters, SimulatedSky, SkySpectra

LEAST_SKIES = 5
_SAMPLES = 150  # skies × bins, over which a variance is averaged
_TASK = "Measuring the simulations"
# The filtered spectra that each unfiltered one can reach. T is taken not to mix with Q and U.
_REACH = {
    "TT": ("TT",),
    "TE": ("TE", "TB"),
    "ET": ("ET", "BT"),
    "EE": ("EE", "EB", "BE", "BB"),
    "BB": ("EE", "EB", "BE", "BB"),
}


def estimate_transfer(
    survey: Survey,
    bins: Bins,
    skies: Iterable[SimulatedSky],
    *,
    total: int | None = None,
    reporter: Reporter | None = None,
) -> TransferMatrix:
    """Estimate the transfer matrix of a survey's filters from simulations.

    An element is the skies' mean filtered band power over their mean unfiltered one. The scatter
    about that ratio gives the modes that the filters remove.

    Parameters
    ----------
    survey
        The real maps, whose masks and pixels the simulations share.
    bins
        The bins of the analysis.
    skies
        Simulated skies, before and after filtering. Those that fill only a `band` of multipoles
        also give the elements from that band to the bins outside it.
    total
        The number of skies, for the `reporter`.
    reporter
        Where messages and progress go: an object with methods such as `say`, `warn` and `progress`.

    Returns
    -------
    TransferMatrix
        It holds for these masks and bins.
    """
    reporter = Recorder(reporter or Warner())
    fields = [x for x in "TEB" if (2 if x != "T" else 0) in survey.spins]
    skies = iter(skies)
    if (first := next(skies, None)) is None:
        raise InputError("there are no simulated skies. Give some.")
    filters = Filters.of(replace(survey, fields=fields), first)
    wanted = (sky for sky in chain([first], skies) if "B" in fields or not sky.pure_b)
    groups: dict[tuple, list[SkySpectra]] = {}
    fsky, quiet = np.zeros((filters.count, 3)), _Quiet(reporter)
    for done, (sky, spectra, own) in enumerate(filters.measure(wanted, bins, quiet), 1):
        groups.setdefault((sky.pure_b, sky.band), []).append(spectra)
        fsky = np.maximum(fsky, own)
        reporter.progress(_TASK, done, total)
    reporter.progress(_TASK, 1, 1)
    sets = [_Set.of(spectra, bins, *key) for key, spectra in groups.items()]
    estimate = _Estimate(sets, bins, fields, filters.count)
    return TransferMatrix(
        bins,
        [csr_array(eye_array(len(SPECTRA) * len(bins))), *estimate.matrices()],
        fields=fields,
        scatter=np.array([estimate.scatter(x) for x in "TEB"]),
        clumping=estimate.clumping(),
        correlation=estimate.correlation() if "B" in fields else None,
        channels=filters.index,
        shape=np.array([estimate.shape(x) for x in "TEB"]),
        fsky=fsky,
        pure=survey.purify,
    )


class _Quiet(Reporter):
    """Passes on the first warning alone, since every batch of skies has the same ones."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter: Reporter = reporter

    def warn(self, text: str) -> None:
        self._reporter.warn(text)
        self._reporter = Reporter()


@dataclass(frozen=True, eq=False)
class _Set:
    """Skies of one kind. The spectra are ``[sky, pair, bin]``, and `inside` marks their bins."""

    filtered: dict[str, np.ndarray]
    unfiltered: dict[str, np.ndarray]
    pure_b: bool
    inside: np.ndarray

    @classmethod
    def of(
        cls, spectra: Sequence[SkySpectra], bins: Bins, pure_b: bool, band: tuple[int, int] | None
    ) -> "_Set":
        label = "pure-B skies" if pure_b else "skies"
        label += f" of l = {band[0]} to {band[1] - 1}" if band else ""
        if len(spectra) < LEAST_SKIES:
            raise InputError(
                f"there are {len(spectra)} {label}, which cannot show how the filtered spectra "
                f"scatter. Give at least {LEAST_SKIES}; 20 or more are better."
            )
        if not (inside := bins.within(*band or (None, None))).any():
            raise InputError(
                f"the {label} hold no whole bin. Leave them out, or change the `bins`."
            )
        filtered, unfiltered = (
            dict(zip(SPECTRA, own, strict=True)) for own in np.transpose(spectra, (1, 3, 0, 2, 4))
        )
        e, b = (unfiltered[name][:, 0, inside].sum() for name in ("EE", "BB"))
        if e > b if pure_b else b > 0.2 * e:
            raise InputError(
                f"the {label} have {b / max(e, 1e-30 * b):.2g} times as much power in B as in E. "
                "Give skies of pure E and of pure B, and say which are which; or those of the CMB."
            )
        return cls(filtered, unfiltered, pure_b, inside)

    def __len__(self) -> int:
        return len(self.filtered["TT"])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """That of the sums over skies. TE changes sign, so each sky counts with that of its own."""
    return (above * np.sign(below)).sum(axis=0) / np.maximum(np.abs(below).sum(axis=0), 1e-300)


class _Estimate:
    """Arrays by spectrum are ``[pair, bin]``."""

    def __init__(self, sets: list[_Set], bins: Bins, fields: Sequence[str], count: int) -> None:
        self._sets, self._bins, self._fields = sets, bins, fields
        self._pairs = filter_pairs(count)
        self._autos = [self._pairs.index((k, k)) for k in range(count)]
        self._has_b = any(own.pure_b for own in sets)
        for pure_b in {False, self._has_b}:
            held = np.sum([own.inside for own in sets if own.pure_b == pure_b], axis=0)
            if np.any(wrong := held != np.ones(len(bins))):
                raise InputError(
                    f"the bin from l = {bins.lmin[wrong][0]} must lie in just one band of the "
                    f"{'pure-B skies' if pure_b else 'skies of T or E'}. Give bands that meet at "
                    "the edges of `bins`, and cover them all."
                )
        self._check()

    def _of(self, name: str) -> list[_Set]:
        """The sets that measure one spectrum."""
        return [own for own in self._sets if own.pure_b == (name == "BB" and self._has_b)]

    def _direct(self, name: str) -> np.ndarray:
        return np.sum(
            [_ratio(s.filtered[name], s.unfiltered[name]) * s.inside for s in self._of(name)],
            axis=0,
        )

    def _mean(self, name: str) -> np.ndarray:
        """``[bin]``: the unfiltered spectrum."""
        means = [s.unfiltered[name][:, 0].mean(axis=0) * s.inside for s in self._of(name)]
        return np.sum(means, axis=0)

    def shape(self, field: str) -> np.ndarray:
        mean = np.abs(self._mean(field * 2))
        return np.maximum(mean, 1e-12 * mean.max()) if mean.any() else np.ones(mean.size)

    def _check(self) -> None:
        count = len(self._autos)
        for field in self._fields:
            name = field * 2
            if (
                field == "B"
                and not self._has_b
                and np.median(self.shape("B") / self.shape("E")) < 1e-4
            ):
                raise InputError("the skies have no B modes. Give skies of pure B too.")
            for k in range(1, count):
                power, coherent = self._gains[name][[self._autos[k], k]]
                require_gain(np.minimum(power, np.median(power[-3:]) + 1))
                if np.max(coherent / np.sqrt(np.maximum(power, LEAST_GAIN))) < 0.3:
                    raise InputError(
                        f"in {field}, the filtered maps are not of the same skies as the "
                        "unfiltered ones. Pair each with its own, in one frame and one sign of U."
                    )
        if len(self._fields) == 3:
            te, tt, ee = map(self._mean, ("TE", "TT", "EE"))
            if np.mean(te**2 / np.abs(tt * ee)) < 0.03:
                raise InputError(
                    "T and E of the skies are not correlated, so they cannot give the transfer of "
                    "TE. Draw both from one seed, or give skies of the CMB."
                )

    @cached_property
    def _gains(self) -> dict[str, np.ndarray]:
        """The diagonal of each spectrum's own block."""
        gains = {name: self._direct(name) for name in _REACH}
        if "B" in self._fields and not self._has_b:
            # The leak hides the filtered BB, but not the filtered map's cross with the unfiltered.
            i, j = np.transpose(self._pairs)
            contrast = np.maximum(gains["BB"], 0) / np.maximum(gains["EE"], LEAST_GAIN / 10)
            gains["BB"] = gains["EE"] * np.sqrt(contrast[np.where(i, i, j)] * contrast[j])
        ee, bb = (np.maximum(gains[name], 1e-6) for name in ("EE", "BB"))
        gains |= {"TB": gains["TE"] * np.sqrt(bb / ee), "BT": gains["ET"] * np.sqrt(bb / ee)}
        return gains | dict.fromkeys(("EB", "BE"), np.sqrt(ee * bb) * ("B" in self._fields))

    def _excess(self, own: _Set, name: str) -> np.ndarray:
        """``[sky, pair, bin]``: the filtered spectrum, less what its own bin explains."""
        return own.filtered[name] - self._gains[name] * own.unfiltered[name]

    def matrices(self) -> list[csr_array]:
        """Those of every pair but the first, which has no filter."""
        bins, size = self._bins, len(self._bins)
        every = np.arange(size)
        entries = [(name, name, every, every, self._gains[name]) for name in SPECTRA]
        for source, targets in _REACH.items():
            for own in self._of(source) if source != "BB" or self._has_b else ():
                inside, outside = np.flatnonzero(own.inside), np.flatnonzero(~own.inside)
                # A band reaches other bins through its variance, which is D_l Δl / l.
                weights = ((bins.lmax - bins.lmin) / bins.ell)[inside]
                given = own.unfiltered[source][:, :, inside]
                for target in targets:
                    excess = self._excess(own, target)
                    if target != source:
                        near = _ratio(excess[:, :, inside], given)
                        entries.append((target, source, inside, inside, near))
                    far = _ratio(excess[:, :, outside], (given @ weights)[:, :, None])
                    far = np.multiply.outer(far, weights).reshape(len(far), -1)
                    rows, columns = outside.repeat(inside.size), np.tile(inside, outside.size)
                    entries.append((target, source, rows, columns, far))
        rows = np.concatenate([size * SPECTRA.index(e[0]) + e[2] for e in entries])
        columns = np.concatenate([size * SPECTRA.index(e[1]) + e[3] for e in entries])
        values, side = np.hstack([entry[4] for entry in entries]), size * len(SPECTRA)
        return [csr_array(coo_array((v, (rows, columns)), (side, side))) for v in values[1:]]

    def _relative_variance(self, name: str) -> np.ndarray:
        """``[bin]``: that of an unfiltered spectrum, which is 2 over its number of modes."""
        mean, modes = self.shape(name[0]), self._bins.modes
        each = [s.unfiltered[name][:, 0].var(axis=0, ddof=1) * s.inside for s in self._of(name)]
        return self._smooth(name, np.sum(each, axis=0) / mean**2 * modes, 4 * _SAMPLES) / modes

    def _smooth(self, name: str, values: np.ndarray, samples: int = _SAMPLES) -> np.ndarray:
        """The mean of ``values[bin, ...]`` over enough bins to hold so many skies."""
        width = samples // min(map(len, self._of(name))) | 1
        return uniform_filter1d(values, width, axis=0, mode="reflect")

    def scatter(self, field: str) -> np.ndarray:
        """``[bin, pair, pair]``: V = Cov(filtered / gain − unfiltered) / Var(unfiltered)."""
        size = len(self._bins), len(self._pairs), len(self._pairs)
        if field not in self._fields:
            return np.zeros(size)
        name = "EE" if field == "B" and not self._has_b else field * 2
        gains, scatter = self._gains[name], np.zeros(size)
        kept = gains > LEAST_GAIN
        for own in self._of(name):
            excess = self._excess(own, name) * own.inside / np.where(kept, gains, np.inf)
            # The gain's own error adds 1 / skies to the variance.
            share = (1 + 1 / len(own)) / (len(own) - 1)
            scatter += share * np.einsum("spq,srq->qpr", excess, excess)
        scatter /= (self.shape(name[0]) ** 2 * self._relative_variance(name))[:, None, None]
        # A filter that only removes modes has V = 1 / (its squared coherence with the sky) − 1.
        # That is well measured, and so carries the trend with l while the level is averaged.
        count = len(self._autos)
        lost = gains[self._autos] / np.maximum(gains[:count], LEAST_GAIN) ** 2 - 1
        guide = np.maximum(np.where(kept[self._autos], lost, 0).max(axis=0), 1e-4)[:, None]
        scale = np.sqrt(guide / np.maximum(self._smooth(name, guide * kept.T), 1e-9))
        return self._smooth(name, scatter) * scale[:, :, None] * scale[:, None, :]

    def clumping(self) -> np.ndarray:
        """``[filter, bin]``: the relative variance of the leak of E into B, over that of a sky."""
        if "B" not in self._fields:
            return np.ones((len(self._autos), len(self._bins)))
        mean, spread = 0.0, 0.0
        for own in self._of("EE"):  # the bands are taken to leak into the same modes
            leak = self._excess(own, "BB")[:, self._autos]
            mean += leak.mean(axis=0)
            spread += leak.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(own))
        # No leak has fewer modes than one.
        relative = np.minimum((spread / np.maximum(mean, 1e-100 + 1e-3 * spread)) ** 2, 2)
        return np.maximum(self._smooth("EE", relative.T).T / self._relative_variance("EE"), 1)

    def correlation(self) -> np.ndarray:
        """``[bin, bin]``: that of the leak of E into B, which the filters are taken to share."""
        covariance = np.zeros(2 * (len(self._bins),))
        for own in (sets := self._of("EE")):
            leak = self._excess(own, "BB")[:, self._autos].sum(axis=1)
            covariance += np.cov(leak.T)
        return steady_correlation(covariance, 2 * _SAMPLES // min(map(len, sets)))
