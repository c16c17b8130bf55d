"""Evaluating many points in one pass through a model whose components all allow it."""

from typing import Any

import numpy as np

from ..inference.internals import derived_rows, in_order, set_state, type_totals
from ..inference.nuisance import NuisanceTerm
from .evaluation import Table

_SIZE = 128  # points. Their spectra then stay in the processor's cache.


def _takes_batches(component: Any) -> bool:
    """A subclass may have changed `calculate` alone, so an inherited batch does not count."""
    kind = type(component)
    if isinstance(component, NuisanceTerm):  # whose batch calls the subclass's `dl`
        return kind.calculate is NuisanceTerm.calculate and not component.output_params
    return "calculate_batch" in vars(kind)


class Batches:
    """The rows of a `Table`, by each component's ``calculate_batch(state, **values)``.

    That takes floats or ``(n,)`` arrays, and returns which points it has served. The others take
    cobaya's ordinary path, as all do if the model is not `usable`.
    """

    def __init__(self, table: Table) -> None:
        self._table, self._model = table, table.model
        self.usable = all(
            _takes_batches(component) and not component.input_params_extra
            for component in self._model.components
        )
        self._constants = self._model.parameterization.constant_params()
        pdfs, self._bounds = self._model.prior.pdf, self._model.prior.bounds().T
        flat = np.array([pdf.dist.name == "uniform" for pdf in pdfs])
        self._curved = [(i, pdfs[i]) for i in np.flatnonzero(~flat)]
        self._flat_logp = -np.log(np.diff(self._bounds, axis=0)[0, flat]).sum()

    def draws_at_once(self, repeats: int) -> int:
        return max(4 * _SIZE // repeats, 1) if self.usable else 1

    def rows(self, points: np.ndarray) -> np.ndarray:
        """``[..., column]``, for ``points[..., parameter]``."""
        flat = points.reshape(-1, points.shape[-1])
        rows, served = np.empty((len(flat), self._table.width)), np.zeros(len(flat), dtype=bool)
        if self.usable:
            self._fill(flat, rows, served)
        rows[~served] = self._table.rows(flat[~served])
        return rows.reshape(*points.shape[:-1], -1)

    def _fill(self, points: np.ndarray, rows: np.ndarray, served: np.ndarray) -> None:
        model, table = self._model, self._table
        inside = np.flatnonzero(((points >= self._bounds[0]) & (points <= self._bounds[1])).all(1))
        # A user's function may give a wrong answer for arrays, so each takes one point at a time.
        inputs = [model.parameterization.to_input(point).copy() for point in points[inside]]
        priors = np.full((inside.size, len(model.prior)), self._flat_logp)
        for i, pdf in self._curved:
            priors[:, 0] += pdf.logpdf(points[inside, i])
        if model.prior.external and inputs:
            priors[:, 1:] = [model.prior.logps_external(values) for values in inputs]
        rows[inside, table.priors] = priors
        allowed = np.flatnonzero(np.isfinite(priors).all(axis=1))
        for start in range(0, allowed.size, _SIZE):
            some = allowed[start : start + _SIZE]
            given, where = [inputs[i] for i in some], inside[some]
            good, likes, outputs = self._calculate(given)
            rows[where, table.likelihoods] = likes
            rows[where, 0] = priors[some].sum(axis=1) + likes.sum(axis=1)
            if (good := np.flatnonzero(good)).size and table.derived_names:
                rows[where[good], table.derived] = derived_rows(model, given, outputs, good)
            served[where[good]] = True

    def _calculate(self, given: list[dict]) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Which points are served, ``loglikes[point, likelihood]``, and the output parameters."""
        model, served, outputs = self._model, np.ones(len(given), dtype=bool), dict[str, Any]()
        values = {
            name: value if name in self._constants else np.array([point[name] for point in given])
            for name, value in given[0].items()
        }
        model.provider.set_current_input_params(values)
        for component in in_order(model):
            state: dict[str, Any] = {"derived": {}, "served": served}
            own = {name: values[name] for name in component.input_params}
            if own and not any(map(np.ndim, own.values())):  # its products need the batch's axis
                own = {name: np.full(served.size, value) for name, value in own.items()}
            served = served & component.calculate_batch(state, **own)
            set_state(component, state)
            outputs |= state["derived"]
        likes = np.column_stack([like.current_state["logp"] for like in model.likelihood.values()])
        for name, indices in type_totals(model).items():
            outputs[name] = -2 * likes[:, indices].sum(axis=1)
        return served & np.isfinite(likes).all(axis=1), likes, outputs
