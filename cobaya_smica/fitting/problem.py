"""A model joined to data: every parameter in two arrays, and the matrices that they give."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from ..data.errors import InputError, blame, suggest
from ..data.spectra import Spectra, channel_index
from .blind import CMB
from .component import Component, Derivatives, Pairs, Parameter, dense
from .model import Model
from .observation import Observation

MAX_JACOBIAN = 150_000_000


class Point(NamedTuple):
    """The global parameters, and ``powers[bin, power]``."""

    values: np.ndarray
    powers: np.ndarray

    def matching(self, pattern: str, names: Sequence[str]) -> dict[str, Any]:
        """The values whose names match, given the names of the parameters and then the powers."""
        every = dict(zip(names, self.values.tolist() + self.powers.T.tolist(), strict=True))
        if found := {name: value for name, value in every.items() if fnmatchcase(name, pattern)}:
            return found
        raise InputError(f"the fit has no parameter {pattern}. {suggest(pattern, names)}")


@dataclass(eq=False)
class Parameters:
    """A list of `Parameter` as arrays: flat for global ones, and ``[bin, power]`` for powers."""

    names: list[str]
    start: np.ndarray
    fixed: np.ndarray
    lower: np.ndarray
    scale: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    gauge: np.ndarray
    constrained: np.ndarray
    """Whether the user has given it a prior."""

    @classmethod
    def of(cls, parameters: Sequence[Parameter], *bins: int) -> "Parameters":
        start, mean, precision = np.zeros((3, *bins, len(parameters)))
        for index, parameter in enumerate(parameters):
            start[..., index] = parameter.start
            if parameter.prior:
                mean[..., index], precision[..., index] = parameter.prior
                precision[..., index] **= -2
        return cls(
            [p.name for p in parameters],
            start,
            np.array([p.fixed for p in parameters], dtype=bool),
            np.array([p.lower for p in parameters]),
            np.array([p.scale for p in parameters]),
            mean,
            precision,
            np.array([p.gauge for p in parameters], dtype=bool),
            np.zeros(len(parameters), dtype=bool),
        )

    def penalty(self, values: np.ndarray) -> np.ndarray:
        return (self.precision * ~self.fixed * (values - self.mean) ** 2).sum(axis=-1)


class Part(NamedTuple):
    """A component, and where its parameters stand in a `Point`."""

    component: Component
    values: slice
    powers: slice

    def of(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        return point.values[self.values], point.powers[:, self.powers]


class Problem:
    """R_q = B O_q Bᵀ + N_q: O sums the sky's components; B takes channels to calibrated rows."""

    def __init__(self, spectra: Spectra, model: Model, data: Observation | None = None) -> None:
        assert model.form and model.reference, "the model has not been completed"
        self.model = model
        cmbs = [i for i, component in enumerate(model.components) if isinstance(component, CMB)]
        reference = channel_index(spectra.channels, model.reference)
        self.data = data = data or Observation(spectra, model.form, reference, bool(cmbs))
        self.parts: list[Part] = []
        values: list[Parameter] = []
        powers: list[Parameter] = []
        for component in map(copy, model.components):
            if not (component.name.isidentifier() and component.name.isascii()):
                raise InputError(
                    f"the component name '{component.name}' goes into the names of parameters. "
                    "Use only letters, digits and underscores, and start with a letter."
                )
            with blame(f"component {component.name}"):
                own_values, own_powers = component.setup(data)
            self.parts.append(
                Part(component, _extend(values, own_values), _extend(powers, own_powers))
            )
        self.gains = _extend(values, self._gains())
        self.cmb_part = self.parts[cmbs[0]] if cmbs else None
        self.cmb = self.cmb_part.powers.start if self.cmb_part else None
        """The index of the CMB among the powers."""
        self.values = Parameters.of(values)
        self.powers = Parameters.of(powers, len(spectra.bins))
        self._rows = np.eye(len(spectra.channels))[data.channel]
        self._regauge = True
        self._check()
        own = self.values.fixed.copy()
        self._constrain(model.fixed, model.priors)
        for part in self.parts:  # a value that the user fixes chooses the gauge
            self.values.gauge[part.values] &= not (self.values.fixed & ~own)[part.values].any()

    def _gains(self) -> list[Parameter]:
        width = self.model.calibration or 0.0
        if width < 0:
            raise InputError("`calibration` is the width of a prior, and cannot be negative.")
        patterns = [*self.model.fixed, *self.model.priors]
        if not width and not any(pattern.startswith("cal_") for pattern in patterns):
            return []
        return [
            Parameter(
                f"cal_{name}",
                1.0,
                fixed=not width or index == self.data.reference,
                prior=(1.0, width) if 0 < width < np.inf else None,
                scale=0.1,
            )
            for index, name in enumerate(self.data.names)
        ]

    def _check(self) -> None:
        names = self.values.names + self.powers.names
        for group in ([part.component.name for part in self.parts], names):
            for name in {name for name in group if group.count(name) > 1}:
                raise InputError(
                    f"the model has two parts named {name}. Give each component and each channel "
                    "its own `name`."
                )
        rows = self.data.channel.size
        if len(self.data.modes) * len(names) * rows * (rows + 1) // 2 > MAX_JACOBIAN:
            raise InputError(
                f"bins × parameters × spectra is over the limit, {MAX_JACOBIAN:,}. Widen the bins."
            )

    def _constrain(self, fixed: Mapping[str, Any], priors: Mapping[str, tuple[Any, Any]]) -> None:
        for pattern, (mean, width) in priors.items():
            with blame(f"priors: {pattern}"):
                for table, index in self._matches(pattern):
                    mean, width = _checked(table, mean), _checked(table, width, finite=False)
                    if np.any(width <= 0):
                        raise InputError("a prior's width must be positive.")
                    table.mean[..., index], table.precision[..., index] = mean, width**-2.0
                    table.constrained[index] = np.isfinite(width).any()
                    if table is self.values and np.isfinite(width):
                        table.start[index] = max(mean, table.lower[index])
                    if any(c in pattern for c in "*?["):
                        continue  # a pattern does not free what the model holds
                    table.fixed[index] = False
        for pattern, value in fixed.items():
            with blame(f"fixed: {pattern}"):
                for table, index in self._matches(pattern):
                    table.start[..., index], table.fixed[index] = _checked(table, value), True

    def _matches(self, pattern: str) -> list[tuple[Parameters, int]]:
        found = [
            (table, index)
            for table in (self.values, self.powers)
            for index, name in enumerate(table.names)
            if fnmatchcase(name, pattern)
        ]
        if not found:
            names = self.values.names + self.powers.names
            raise InputError(f"the model has no such parameter. {suggest(pattern, names)}")
        return found

    @property
    def start(self) -> Point:
        return Point(self.values.start, self.powers.start)

    def with_data(self, data: Observation) -> "Problem":
        """The same parameters, for other data of the same layout."""
        problem = copy(self)
        problem.data = data
        return problem

    def holding(self, fixed: np.ndarray, *, regauge: bool = True) -> "Problem":
        """The same problem with further global parameters fixed, at the values of its start.

        Without `regauge`, those parameters must fix every gauge.
        """
        problem = copy(self)
        problem._regauge = regauge
        problem.values = replace(self.values, fixed=self.values.fixed | fixed)
        return problem

    def part(self, name: str) -> Part:
        parts = {part.component.name: part for part in self.parts}
        if name not in parts:
            raise InputError(f"the model has no component '{name}'. {suggest(name, parts)}")
        return parts[name]

    def gauge(self, point: Point, *, solving: bool = False) -> tuple[Point, np.ndarray]:
        """The same model in each component's chosen gauge, and which global parameters are free."""
        if not self._regauge:
            return point, ~self.values.fixed
        point = Point(point.values.copy(), point.powers.copy())
        held = self.values.fixed.copy()
        pinned = [table.fixed | table.constrained for table in (self.values, self.powers)]
        for part in self.parts:
            if part.values.stop > part.values.start:
                own = np.concatenate([pinned[0][part.values], pinned[1][part.powers]])
                gauge = part.component.gauge(*part.of(point), own)
                if not (solving and gauge.only_for_errors):
                    point.values[part.values], point.powers[:, part.powers] = gauge[:2]
                    held[part.values] |= gauge.held
        return point, ~held

    def scales(self, values: np.ndarray) -> np.ndarray:
        """For each global parameter, the step over which the model stays roughly linear."""
        scales = self.values.scale.copy()
        for part in self.parts:
            if (own := part.component.scales(values[part.values])) is not None:
                scales[part.values] = own
        return scales

    def response(self, values: np.ndarray) -> np.ndarray:
        """B, as ``[row, channel]``."""
        gains = values[self.gains]
        return self._rows * gains if gains.size else self._rows

    def sky(self, point: Point) -> np.ndarray:
        """O, as ``[bin, channel, channel]``."""
        size = len(self.data.names)
        total = np.zeros((len(point.powers), size, size))
        for part in self.parts:
            if not part.component.instrumental:
                total += part.component.matrix(*part.of(point))
        return total

    def matrix(self, point: Point) -> np.ndarray:
        """R, as ``[bin, row, row]``."""
        total = self.sky(point)
        if (gains := point.values[self.gains]).size:
            total *= gains[:, None] * gains
        if self.data.form == "full":
            total = total[:, self.data.channel[:, None], self.data.channel]
        for part in self.parts:
            if part.component.instrumental:
                total += part.component.matrix(*part.of(point))
        return total

    def residual(self, point: Point) -> np.ndarray:
        """The data less R, where they are present."""
        return (self.data.matrices - self.matrix(point)) * self.data.present

    def derivatives(self, point: Point, free: np.ndarray) -> Derivatives:
        """Of R, by the global parameters marked `free`."""
        response = self.response(point.values)
        blocks = [
            _to_rows(part, _select(part.component.derivatives(*part.of(point)), keep), response)
            for part in self.parts
            if (keep := free[part.values]).any()
        ]
        if (keep := free[self.gains]).any():
            blocks.append(Pairs(self._rows[:, keep], response @ self.sky(point)[:, :, keep]))
        return _join(blocks, len(point.powers))

    def power_derivatives(self, point: Point) -> Derivatives:
        """Of R, by every power."""
        response = self.response(point.values)
        blocks = [
            _to_rows(part, part.component.power_derivatives(*part.of(point)), response)
            for part in self.parts
            if part.powers.stop > part.powers.start
        ]
        return _join(blocks or [Pairs(response[:, :0], response[:, :0])], len(point.powers))


def _extend(parameters: list[Parameter], more: list[Parameter]) -> slice:
    parameters += more
    return slice(len(parameters) - len(more), len(parameters))


def _checked(table: Parameters, value: Any, *, finite: bool = True) -> np.ndarray:
    array = np.asarray(value, dtype=float)
    if array.shape not in ((), table.start.shape[:-1]):
        each = f", or one for each of the {len(table.start)} bins" if table.start.ndim > 1 else ""
        raise InputError(f"give one value{each}.")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise InputError("the value must be a finite number.")
    return array


def _select(derivatives: Derivatives, keep: np.ndarray) -> Derivatives:
    if keep.all():
        return derivatives
    if isinstance(derivatives, Pairs):
        return Pairs(derivatives.u[..., keep], derivatives.v[..., keep])
    return derivatives[:, keep]


def _to_rows(part: Part, derivatives: Derivatives, response: np.ndarray) -> Derivatives:
    if part.component.instrumental:
        return derivatives
    if isinstance(derivatives, Pairs):
        return Pairs(response @ derivatives.u, response @ derivatives.v)
    return response @ derivatives @ response.T


def _join(blocks: list[Derivatives], bins: int) -> Derivatives:
    pairs = [block for block in blocks if isinstance(block, Pairs)]
    if len(pairs) == len(blocks):
        return Pairs(*(_stack(side, bins, 3, -1) for side in zip(*pairs, strict=True)))
    return _stack([dense(block) for block in blocks], bins, 4, 1)


def _stack(arrays: Sequence[np.ndarray], bins: int, ndim: int, axis: int) -> np.ndarray:
    """Concatenate, giving every array an axis of bins if any has one."""
    if any(array.ndim == ndim for array in arrays):
        arrays = [a if a.ndim == ndim else np.broadcast_to(a, (bins, *a.shape)) for a in arrays]
    return np.concatenate(arrays, axis=axis)
