"""Judging a fit: its chi² in all, by bin and by pair, and whether its CMB is physical."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._util.linalg import invert_fisher
from ..covariance.noise import NOISE_FREE
from ..covariance.whitening import unit_entries
from ..data.verdict import (
    IMPROBABLE,
    TOLERANCE,
    Stretch,
    Verdict,
    name_stretches,
    probability,
    without_skew,
    worst_stretches,
)
from ..model.responses.rotations import Angles
from ..sky.fiducial import binned_fiducial
from ..solver.criteria import Gaussian
from .optimum import Optimum
from .smooth_model import linearise

_SIGMAS = 6.0  # by which the CMB or a gain must be out of its range
_RESPONSE_SIGMAS = 4.5
_LEVEL = 3.0  # no cosmology that fits any data is this many times above or below the fiducial one
_PERIOD = 300  # of the acoustic peaks, whose phase an average over this range does not depend on
# A pull tests a difference between spectra, whose variance depends on how their masks differ.
_PAIR_TOLERANCE = 2.0
_PRIOR_TOLERANCE = 2.0
_CHUNK = 2_000_000  # numbers


class PairMisfit(NamedTuple):
    """The chi² of the spectrum of two rows, and the mean of its pulls."""

    rows: tuple[int, int]
    chi2: float
    dof: int
    mean: float
    chance: float


def judge(fit: Optimum, pulls: np.ndarray) -> Verdict:
    """The verdict on a fit, given its `pair_pulls`.

    A right model fails on well under one sky in a thousand.
    """
    goodness, data = fit.goodness, fit.problem.data
    by_bin = goodness.bin_chi2, goodness.bin_dof, data.modes
    stretches, pairs = worst_stretches(*by_bin), _worst_pairs(fit, pulls)
    chances = [probability(without_skew(*by_bin).sum() / TOLERANCE, goodness.dof)]
    chances += [stretch.chance for stretch in stretches] + [pair.chance for pair in pairs]
    failures, doubts = [*_unphysical(fit), *_strained(fit)], []
    if min(chances) < IMPROBABLE:
        failures.insert(0, f"THE MODEL DOES NOT FIT: {_explain(fit, stretches, pairs)}")
    elif goodness.pte < IMPROBABLE:
        doubts.append(f"THE MODEL DOES NOT FIT WELL: {_explain(fit, stretches, pairs)}")
    elif goodness.pte > 1 - IMPROBABLE:
        doubts.append(
            f"THE FIT IS TOO GOOD: {goodness.summary()}. Unless the spectra are free of scatter, "
            "the errors are too large. Check "
            + ("the covariance." if fit.spectra.covariance else "`fsky`.")
        )
    for grave, sentence in (*_stray_gains(fit), *_stray_responses(fit)):
        (failures if grave else doubts).append(sentence)
    return Verdict(tuple(failures), tuple(doubts), fit.spectra.warnings)


def pair_pulls(fit: Optimum) -> np.ndarray:
    """``[bin, pair]``, in the order of `numpy.triu_indices`: how far each spectrum is from what
    the others predict, in σ. NaN marks one that is absent, or that the powers fit exactly.

    The pull is e·r / |e|. Here r is the whitened residual, and e a whitened change of that
    spectrum alone, less what the bin's powers can take up. Its square is the fall in chi² if the
    spectrum is left out of the bin.
    """
    data = fit.problem.data
    whitening = Gaussian(data, fit.total, fit.mask_exponent or 0.0).whitening
    powers, reduced = linearise(fit.problem, fit.point, fit.free, whitening)
    residual = powers.residual - reduced.across @ (invert_fisher(reduced.fisher) @ reduced.gradient)
    a, b = np.triu_indices(data.channel.size)
    pulls = np.empty((len(residual), data.count.size * a.size // len(residual)))
    width = max(1, _CHUNK // (residual.shape[1] * pulls.shape[1]))
    for some in (slice(first, first + width) for first in range(0, len(pulls), width)):
        change = whitening.power_jacobian(unit_entries(data.channel.size), some)
        whole = np.einsum("qmp,qmp->qp", change, change)
        left = whole - np.sum((powers.frame[some].swapaxes(1, 2) @ change) ** 2, axis=1)
        size = np.sqrt(np.where(left > 1e-6 * whole, left, np.nan))
        pulls[some] = (residual[some, None] @ change)[:, 0] / size
    pulls = np.where(data.distinct[:, a, b], pulls.reshape(-1, a.size), np.nan)
    return pulls / np.sqrt(data.scatter)[:, None]


def _worst_pairs(fit: Optimum, pulls: np.ndarray) -> list[PairMisfit]:
    """The three spectra that fit worst, the worst first."""
    data = fit.problem.data
    tested, pulls = np.isfinite(pulls), np.nan_to_num(pulls)
    chi2, dof = (pulls**2).sum(axis=0), tested.sum(axis=0)
    steadied = without_skew(pulls**2, tested, data.modes[:, None]).sum(axis=0)
    chance = probability(steadied / _PAIR_TOLERANCE, dof) * dof.size
    order = np.argsort((dof - steadied) / np.sqrt(np.maximum(dof, 1)))
    a, b = np.triu_indices(data.channel.size)
    return [
        PairMisfit((a[i], b[i]), chi2[i], dof[i], pulls[:, i].sum() / dof[i], chance[i])
        for i in order[dof[order] > 0][:3]
    ]


def _explain(fit: Optimum, stretches: list[Stretch], pairs: list[PairMisfit]) -> str:
    bins, names = fit.spectra.bins, fit.problem.data.row_names
    spectra = ", ".join(
        f"{names[pair.rows[0]]} × {names[pair.rows[1]]} (chi² {pair.chi2:.0f} for {pair.dof})"
        for pair in pairs
    )
    return (
        f"{fit.goodness.summary()}. The worst bins are "
        f"{name_stretches(stretches, bins.lmin, bins.lmax)}. The worst pairs are {spectra}. "
        f"Likely causes: {'; '.join(_causes(fit, stretches[0], pairs))}."
    )


def _causes(fit: Optimum, worst: Stretch, pairs: list[PairMisfit]) -> Iterator[str]:
    data, goodness, bins = fit.problem.data, fit.goodness, fit.spectra.bins
    spectra = data.spectra
    counted = spectra.covariance is None  # the errors come from mode counts
    if (
        spectra.splits == 1
        and not (spectra.debiased or spectra.masks)
        and goodness.chi2 > 3 * goodness.dof
    ):
        yield NOISE_FREE
    if (
        not counted
        and data.lacks_noise
        and pairs
        and pairs[0].rows[0] == pairs[0].rows[1]
        and pairs[0].mean > 3
    ):
        yield "noise that is left in the auto-spectra (add a `noise` component, or leave them out)"
    if worst.first == worst.last and len(bins) > 4 and worst.chance < 0.01:
        yield "a spike or a damaged value in that bin (mend it, or cut it with `lmin` and `lmax`)"
    channels = [set(data.channel[list(pair.rows)].tolist()) for pair in pairs]
    if data.spectra.splits > 1 and pairs and len(channels[0]) == 1 and pairs[0].mean > 0:
        yield "noise that is correlated between the splits of a channel"
    if counted and worst.first == 0 and not (spectra.masks or spectra.unequal_masks):
        yield "channels that have one `fsky` but not one mask"
    if channels:
        counts = np.bincount([channel for own in channels for channel in own])
        yield f"a wrong beam, unit or calibration, most likely of {data.names[counts.argmax()]}"
    yield "a foreground that the model lacks (try `cobaya-smica dimension`, or mask more)"
    tested = goodness.bin_dof > 0.5
    if (
        counted
        and tested.any()
        and np.median(goodness.bin_chi2[tested] / goodness.bin_dof[tested]) > 1.1
    ):
        yield "too large an `fsky`, since most bins misfit"


def _unphysical(fit: Optimum) -> Iterator[str]:
    """Sentences on any CMB spectrum that is negative, or that no cosmology comes near."""
    if not fit.has_bandpowers:
        return
    problem = fit.problem
    # With no foreground in the model, the band powers are meant to hold the foregrounds too.
    cleaned = any(not (part.is_cmb or part.component.instrumental) for part in problem.parts)
    for index, (name, part) in enumerate(problem.cmbs.items()):
        if not (seen := np.flatnonzero(problem.cmb_bins[:, index])).size:
            continue
        bins, dl = fit.spectra.bins[seen], fit.point.powers[seen, part.powers.start]
        covariance = fit.covariance.of_powers([part.powers.start], fit.spectra.masks)
        covariance = covariance[seen[:, None], seen]
        usual = binned_fiducial(fit.window, name)[index * len(fit.total) + seen]
        period = (bins.ell - 50) // _PERIOD
        groups = np.unique(period)[:, None] == period
        # Beyond these multipoles, reionisation and foregrounds leave the level in doubt.
        known = (bins.ell >= 50) & (bins.ell < 2500)
        sets = known[None] if name == "TE" else np.vstack([groups & known, groups & ~known])
        sets = sets[sets.any(axis=1)]
        weights = sets * usual / np.diag(covariance)
        weights /= (weights @ usual)[:, None]
        level = weights @ dl
        margin = _SIGMAS * np.sqrt(np.sum(weights @ covariance * weights, axis=1))
        bounded = (sets & known).any(axis=1) & (name != "BB")
        low = np.where(bounded, -1 / _LEVEL if name == "TE" else 1 / _LEVEL, 0.0)
        high = np.where(bounded & cleaned, _LEVEL, np.inf)
        excess = np.maximum(low - level, level - high) / margin
        pulls = dl / np.sqrt(np.diag(covariance))
        if excess.size and excess[i := excess.argmax()] > 1:
            fault = (
                f"is {level[i]:.3g} ± {margin[i] / _SIGMAS:.2g} times the usual spectrum from "
                f"l = {bins.lmin[sets[i]][0]} to {bins.lmax[sets[i]][-1] - 1}"
            )
        elif name != "TE" and pulls[q := pulls.argmin()] < -_SIGMAS:
            fault = f"is negative by {-pulls[q]:.0f}σ at l = {bins.lmin[q]} to {bins.lmax[q] - 1}"
        else:
            continue
        cause = "Q and U of the wrong sign; " if name == "TE" else ""
        yield (
            f"THE CMB IS NOT PHYSICAL: its {name} {fault}. Likely causes: {cause}beams or a pixel "
            "window that were left in, or removed twice; a wrong unit; a foreground of free SED "
            "that has taken the CMB's place."
        )


def _strained(fit: Optimum) -> Iterator[str]:
    """A sentence if a physical model fits only with its foregrounds far outside their priors.

    A parameter that the data decide adds 1 to the priors' chi² on average, and one that they
    cannot see adds nothing.
    """
    table, free = fit.problem.values, fit.free.copy()
    variance = np.zeros(free.size)
    variance[free] = np.diag(fit.covariance.values)
    free[fit.problem.responses] = False
    pulls = free * (fit.point.values - table.mean) * np.sqrt(table.precision)
    dof = np.sum((1 - variance * table.precision)[free & (table.precision > 0)])
    if (
        fit.model.complete_errors
        and probability(pulls @ pulls / _PRIOR_TOLERANCE, dof) < IMPROBABLE
    ):
        worst = ", ".join(
            f"{table.names[i]} ({pulls[i]:+.0f}σ)" for i in np.argsort(-(pulls**2))[:3]
        )
        yield (
            f"THE FOREGROUNDS ARE NOT PHYSICAL: their priors have a chi² of {pulls @ pulls:.0f} "
            f"for {dof:.0f}, most of all in {worst}. Likely causes: a wrong beam, unit, frequency "
            "or bandpass; an emission that the model lacks."
        )


def _stray_gains(fit: Optimum) -> Iterator[tuple[bool, str]]:
    """Sentences on gains that are far outside their priors, and whether the CMB is wrong by it.

    A fitted gain corrects its own channel. If most agree in straying, the reference is at fault.
    """
    table, gains = fit.problem.values, fit.problem.gains
    names = np.array(table.names[gains]).reshape(len(fit.spectra.fields), -1)
    values, free = (array[gains].reshape(names.shape) for array in (fit.point.values, fit.free))
    pulls = (values - table.mean[gains].reshape(names.shape)) * np.sqrt(
        table.precision[gains].reshape(names.shape)
    )
    for name, value, pull, fitted in zip(names, values, pulls, free, strict=True):
        if (stray := fitted & (np.abs(pull) > _SIGMAS)).any():
            grave = bool(abs(np.sign(pull[stray]).sum()) > fitted.sum() / 2)
            some = ", ".join(
                f"{n} = {v:.3f}" for n, v in zip(name[stray], value[stray], strict=True)
            )
            whose = f"{fit.model.reference}, the reference" if grave else "those channels"
            yield (
                grave,
                f"GAINS ARE FAR OUTSIDE THEIR PRIORS: {some}. Check the unit, calibration and beam "
                f"of {whose}.",
            )


def _stray_responses(fit: Optimum) -> Iterator[tuple[bool, str]]:
    """Sentences on other responses that are far outside their priors, and whether that is grave.

    The priors alone decide what the channels share, so one that is wrong moves the CMB. But the
    CMB's EB measures a common angle, unless a birefringence is fitted too.
    """
    table, factors = fit.problem.values, fit.problem.factors
    pulls = fit.free * (fit.point.values - table.mean) * np.sqrt(table.precision)
    rotations = sum(isinstance(factor.response, Angles) for factor in factors)
    for response, own in factors:
        order = own.start + np.argsort(-np.abs(pulls[own]))
        if stray := [i for i in order[:4] if abs(pulls[i]) > _RESPONSE_SIGMAS]:
            measured = isinstance(response, Angles) and rotations == 1
            some = ", ".join(
                f"{table.names[i]} = {fit.point.values[i]:.3g} ({pulls[i]:+.0f}σ)" for i in stray
            )
            yield (
                abs(pulls[stray[0]]) > _SIGMAS and not measured,
                f"THE INSTRUMENT IS FAR OUTSIDE ITS PRIORS: {some}. Likely causes: a wrong beam, "
                "pixel window, angle or bandpass in those channels. Mend the input or, if it is "
                "known no better, widen that prior in the `model`.",
            )
