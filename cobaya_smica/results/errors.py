"""The covariance of a fit's parameters, and the check that it has one."""

from dataclasses import dataclass, replace

import numpy as np

from .._util.errors import FitError
from .._util.linalg import diagonal, fisher_root, invert_fisher, matrix_root
from ..covariance.whitening import Whitening
from ..data.mask_effects import MaskEffects
from ..model.parameters import Point
from ..model.problem import Problem
from ..solver.linear_system import PowerFit, Reduced, reduce, within_bins

_LEAST_CURVATURE = 0.25  # as a share of the Fisher matrix; below, the law is not measured at all


@dataclass(frozen=True, eq=False)
class Errors:
    """The covariance of a fit. The powers scatter as ``local - coupling @ globals``.

    Attributes
    ----------
    values
        That of the free global parameters.
    local
        ``[block, power, power]``: that of the powers, at fixed global parameters. There is a block
        for each bin, or one for all.
    cross
        ``[bin, power, parameter]``: between those two. It vanishes with optimal weights.
    """

    values: np.ndarray
    local: np.ndarray
    cross: np.ndarray
    coupling: np.ndarray

    @property
    def within_bins(self) -> np.ndarray:
        """``[bin, power, power]``: the part of `local` within each bin."""
        return within_bins(self.local, len(self.coupling))

    def inflated(self, factor: np.ndarray) -> "Errors":
        return replace(self, values=factor @ self.values @ factor.T, cross=self.cross @ factor.T)

    def _linked(self) -> np.ndarray | None:
        """``[bin, power, bin, power]``, if the bins are one block."""
        shape = self.coupling.shape[:2]
        return None if len(self.local) == shape[0] else self.local.reshape(*shape, *shape)

    def between_bins(
        self, by_powers: np.ndarray, by_values: np.ndarray, masks: MaskEffects | None
    ) -> np.ndarray:
        """``[bin, bin]``, for one item with the derivatives ``[bin, power or parameter]``."""
        shared = by_values - np.einsum("qp,qpg->qg", by_powers, self.coupling)
        half = (
            0.5 * shared @ self.values + np.einsum("qp,qpg->qg", by_powers, self.cross)
        ) @ shared.T
        if (linked := self._linked()) is not None:
            return half + half.T + np.einsum("qp,qpsr,sr->qs", by_powers, linked, by_powers)
        local = np.einsum("qp,qpr,qr->q", by_powers, self.local, by_powers)
        return half + half.T + across_bins(local, masks)

    def of_powers(self, index: list[int], masks: MaskEffects | None) -> np.ndarray:
        """That of some powers in every bin, one power after another."""
        shared, cross = (np.vstack([x[:, i] for i in index]) for x in (-self.coupling, self.cross))
        half = (0.5 * shared @ self.values + cross) @ shared.T
        if self._linked() is not None:
            return half + half.T + linked_powers(self.local, self.coupling.shape[1], index)
        blocks = self.local[:, index][:, :, index]
        absent = diagonal(blocks) == 0
        root = np.linalg.cholesky(blocks + absent[:, None] * np.eye(len(index))) * ~absent[:, None]
        between = np.eye(len(root)) if masks is None else masks.correlation
        local = np.einsum("qik,rjk,qr->iqjr", root, root, between, optimize=True)
        return half + half.T + local.reshape(half.shape)


def linked_powers(local: np.ndarray, count: int, index: list[int]) -> np.ndarray:
    """The covariance of some powers, one after another, from one block of `count` for each bin."""
    chosen = np.add.outer(index, np.arange(0, local.shape[1], count)).ravel()
    return local[0, chosen[:, None], chosen]


def across_bins(variance: np.ndarray, masks: MaskEffects | None) -> np.ndarray:
    """``[bin, bin]``, from the variances that the mode counts give."""
    if masks is None:
        return np.diag(variance)
    return np.sqrt(np.outer(variance, variance)) * masks.correlation


def optimal_covariance(powers: PowerFit, reduced: Reduced) -> Errors:
    """For a whitening that gives the data unit covariance."""
    values = invert_fisher(reduced.fisher)
    return Errors(values, powers.covariance(), np.zeros_like(reduced.coupling), reduced.coupling)


def sandwich_covariance(powers: PowerFit, reduced: Reduced, excess: np.ndarray) -> Errors:
    """For a whitening that leaves the data the variances ``excess[bin, entry]``."""
    plain = optimal_covariance(powers, reduced)
    estimator = powers.basis @ powers.frame.swapaxes(1, 2)
    weighted = estimator * (excess - 1)[:, None, :]
    gain = reduced.across @ plain.values
    return Errors(
        plain.values + np.tensordot(gain * (excess - 1)[:, :, None], gain, ((0, 1), (0, 1))),
        plain.local + weighted @ estimator.swapaxes(1, 2),
        weighted @ gain,
        plain.coupling,
    )


def spurious_information(
    problem: Problem,
    point: Point,
    free: np.ndarray,
    system: tuple[Whitening, PowerFit, Reduced],
    local: np.ndarray,
) -> np.ndarray:
    """What the scatter of the powers adds, on average, to the Fisher matrix.

    The information on a law goes as the square of its powers, and the square of an estimate is too
    large by its variance. Over many bins in which a source is faint, that mounts up.
    """
    whitening, powers, reduced = system
    matter = np.zeros(local.shape[1], dtype=bool)
    nonlinear = np.isfinite(problem.scales(point.values))
    for part in problem.parts:
        matter[part.powers] = (free & nonlinear)[part.values].any()
    spurious = np.zeros_like(reduced.fisher)
    # The bins scatter independently, which matters if the whitening links them.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(local), 1))
    for direction in matrix_root(local[:, matter][:, :, matter]).transpose(2, 0, 1):
        moved = point.powers.copy()
        moved[:, matter] += signs * direction
        change = reduce(problem, Point(point.values, moved), free, whitening, powers).across
        change -= reduced.across
        spurious += np.tensordot(change, change, ((0, 1), (0, 1)))
    return spurious


def inflation(fisher: np.ndarray, spurious: np.ndarray) -> np.ndarray:
    """The matrix that takes the global parameters' Fisher errors to their true ones.

    The cost's curvature is the Fisher matrix less its spurious part, while the scatter of its
    gradient is the whole.
    """
    root = fisher_root(fisher)
    shares, axes = np.linalg.eigh(root.T @ spurious @ root)
    axes = root @ axes
    return axes / np.maximum(1 - shares, _LEAST_CURVATURE) @ axes.T @ fisher


def check_powers(problem: Problem, powers: PowerFit) -> None:
    """Refuse powers that the spectra of some bin cannot tell apart."""
    if not (degenerate := np.flatnonzero(powers.pivot < 1e-6)).size:
        return
    data, block = problem.data, degenerate[0]
    # Along a degenerate direction the basis is huge beside each power's own error.
    jacobian = powers.frame[block] @ np.linalg.pinv(powers.basis[block], rtol=0)
    size = np.abs(powers.basis[block]).max(axis=1) * np.linalg.norm(jacobian, axis=0)
    involved = (size > 1e-3 * size.max()).reshape(-1, len(problem.powers.names))
    if len(involved) > 1:
        degenerate = np.flatnonzero(involved.any(axis=1))
    names = np.array(problem.powers.names)[involved.any(axis=0)]
    q, bins = degenerate[0], data.spectra.bins
    raise FitError(
        f"the powers {', '.join(names)} are degenerate in {degenerate.size} bin(s) between "
        f"l = {bins.lmin[q]} and {bins.lmax[degenerate[-1]] - 1}, where there are "
        f"{data.count[q]} spectra for {powers.free[q].sum()} powers. Cut those bins, keep more "
        "channels in them, or give the model fewer free powers."
    )


def check_values(problem: Problem, free: np.ndarray, reduced: Reduced) -> None:
    """Refuse global parameters that neither the data nor the priors determine."""
    names = np.array(problem.values.names)[free]
    information = np.diag(reduced.fisher)
    lost = information <= 1e-16 * reduced.absorbed
    involved = lost.copy()
    scale = information[~lost] ** -0.5
    scaled = reduced.fisher[~lost][:, ~lost] * scale[:, None] * scale
    try:
        np.linalg.cholesky(scaled - 1e-13 * np.eye(scale.size))
    except np.linalg.LinAlgError:
        strength, vectors = np.linalg.eigh(scaled)
        involved[~lost] = np.linalg.norm(vectors[:, strength < 1e-13], axis=1) > 1e-3
    if involved.any():
        some = ", ".join(names[involved][:12]) + " and others" * bool(involved.sum() > 12)
        raise FitError(
            f"the parameters {some} are degenerate, with each other or with "
            "the powers in each bin. Fix one of them, give them priors, or remove a component."
        )
