"""A model joined to data: the matrices that its parameters give, and their derivatives."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._util.errors import InputError, blame, suggest
from .._util.patterns import matching
from ..covariance.derivatives import Derivatives, Pairs, dense, gather, join, select
from ..data.bandpowers import FIELDS
from ..data.layout import channel_index
from ..data.spectra import Spectra
from .component import Component, Parameter
from .components.cmb import CMB
from .model import Model
from .observation import Observation
from .optical_path import Factor, OpticalPath
from .parameters import Parameters, Point
from .part import Part, block_of, is_cmb
from .response import Response
from .responses.choice import responses_of
from .responses.gains import Gains

MAX_JACOBIAN = 150_000_000
MAX_WORK = 2e10  # multiplications in a step, of which a fit may take hundreds
_KEPT = 2_000_000  # numbers


class Problem:
    """R_q = B O_q Bᵀ + N_q, in each bin q.

    O sums the sky's components, B is the product of the instrument's responses, and N sums the
    instrumental components. A component that some response treats apart has a B of its own.
    """

    def __init__(self, spectra: Spectra, model: Model, data: Observation | None = None) -> None:
        assert model.form and model.reference, "the model has not been completed"
        self.model = model
        has_cmb = any(isinstance(component, CMB) for component in model.components)
        reference = channel_index(spectra.channels, model.reference)
        self.data = data = data or Observation(spectra, model.form, reference, has_cmb)
        self.parts: list[Part] = []
        values: list[Parameter] = []
        powers: list[Parameter] = []
        for component in map(copy, model.components):
            with blame(f"component {component.name}"):
                self.parts.append(self._set_up(component, values, powers))
        gains, first = Gains(model, [p.name for p in values + powers]), len(values)
        self.factors = [self._factor(copy(response), values) for response in responses_of(model)]
        """The responses, from the sky to the maps, but for the gains."""
        self.gains, self._held_gains = _extend(values, gains.setup(data)), gains.held
        self.responses = slice(first, len(values))
        """Where the parameters of all responses stand, with those of the gains last."""
        last = [Factor(gains, self.gains)] if len(values) > self.gains.start else []
        self._lay_paths([*self.factors, *last], values)
        self._steady: Point | None = None
        self._last: tuple[bytes, Derivatives] | None = None
        cmbs = {part.spectrum: part for part in self.parts[::-1] if part.is_cmb}
        self.cmbs = {name: cmbs[name] for name in FIELDS if name in cmbs}
        """The CMB's part in each spectrum."""
        self.cmb_part = next(iter(self.cmbs.values()), None)
        self.cmb_powers = [part.powers.start for part in self.cmbs.values()]
        seen = list(map(self.bins_of, self.cmbs.values()))
        self.cmb_bins = np.array(seen, dtype=bool).reshape(len(seen), len(spectra.bins)).T
        """``[bin, spectrum]``: where the data have each of the CMB's spectra."""
        self.values = Parameters.of(values)
        self.powers = Parameters.of(powers, len(spectra.bins))
        self._regauge = True
        self._check()
        given = self.values.fixed.copy()
        self._constrain(model.fixed, model.priors)
        for part in self.parts:  # a value that the user fixes chooses the gauge
            self.values.gauge[part.values] &= not (self.values.fixed & ~given)[part.values].any()

    def _set_up(
        self, component: Component, values: list[Parameter], powers: list[Parameter]
    ) -> Part:
        """The component's part. Its parameters are added to `values` and `powers`."""
        partners = sorted(map(self.part, component.partners), key=lambda p: p.spectrum != "TT")
        name = self._spectrum(component, partners)
        whole = component.instrumental or name == "TE"
        data = self.data if whole else self.data.in_field(name[0])
        component.join([partner.component for partner in partners])
        own = component.setup(data)
        places = _extend(values, own[0]), _extend(powers, own[1])
        every = np.arange(len(values))
        inputs = np.concatenate([every[places[0]], *(every[part.values] for part in partners)])
        rows = self.data.rows_in(name[0]), self.data.rows_in(name[1])
        ratio = None
        if len(data.spectra.windows) > 1 and not (component.instrumental or is_cmb(component)):
            shape = component.shape(np.array([values[index].start for index in inputs]))
            ratio = data.window_ratio(np.ones(data.ell.size) if shape is None else shape)
            ratio = ratio[:, rows[0][:, None], rows[1]] if ratio is not None and whole else ratio
        taken = inputs if partners else places[0]
        return Part(component, *places, taken, name, rows, block_of(*rows), ratio)

    def _factor(self, response: Response, values: list[Parameter]) -> Factor:
        """The response, set up. Its parameters are added to `values`."""
        with blame(f"response {response.name}"):
            _check_name(response.name)
            own = response.setup(self.data)
            shape = np.shape(response.matrix(np.array([p.start for p in own], dtype=float)))
            bins, size = len(self.data.modes), len(self.data.names)
            if shape[1:] not in ((size,), (size, size)) or shape[0] not in (1, bins):
                raise InputError(
                    f"its matrix has the shape {shape}. Give ({bins}, {size}, {size}), or its "
                    f"diagonal as ({bins}, {size}), where the first may be 1."
                )
        return Factor(response, _extend(values, own))

    def _lay_paths(self, factors: list[Factor], values: list[Parameter]) -> None:
        """Group the sky's parts by the responses that act on them."""
        start = np.array([parameter.start for parameter in values], dtype=float)
        paths: dict[tuple[int, ...], OpticalPath] = {}
        self._path_of: dict[str, OpticalPath] = {}
        for part in (part for part in self.parts if not part.component.instrumental):
            joined = [part, *map(self.part, part.component.partners)]
            emitters = [(one.component, start[one.values]) for one in joined]
            seen = [Factor(r, f.values) for f in factors if (r := f.response.seen_by(emitters))]
            key = tuple(id(factor.response) for factor in seen)
            path = paths.setdefault(key, OpticalPath(seen, self.data.channel))
            path.parts.append(part)
            self._path_of[part.component.name] = path
        self._paths = list(paths.values()) or [OpticalPath(factors, self.data.channel)]

    def _spectrum(self, component: Component, partners: list[Part]) -> str:
        fields = self.data.spectra.fields
        _check_name(component.name)
        if isinstance(component, CMB) and component.blind and len(fields) > 1:
            raise InputError("a `blind` CMB needs one field. Free `calibration` in its place.")
        if partners:
            if (name := partners[0].spectrum[0] + partners[-1].spectrum[0]) not in FIELDS:
                raise InputError("it must join components of one field, or of T and E.")
            return name
        if not component.joins_fields:
            return self.model.fields.get(component.name, fields[0]) * 2
        if not {"T", "E"} <= set(fields):
            raise InputError("it needs the fields T and E. Remove it.")
        return "TE"

    def _check(self) -> None:
        names = self.values.names + self.powers.names
        for group in ([part.component.name for part in self.parts], names):
            for name in {name for name in group if group.count(name) > 1}:
                raise InputError(
                    f"the model has two parts named {name}. Give each component, response and "
                    "channel its own `name`."
                )
        rows = self.data.channel.size
        bins, spectra, count = len(self.data.modes), rows * (rows + 1) // 2, len(names)
        size = bins * spectra * count
        if self.data.spectra.covariance:  # every bin's powers are solved together
            count = len(self.values.names) + bins * len(self.powers.names)
            size = max(size, int(self.data.count.sum()) * count)
        if size > MAX_JACOBIAN or size * count > MAX_WORK:
            raise InputError(
                f"{bins} bins of {spectra} spectra, with {count} parameters, are beyond the limits "
                f"of a fit: {MAX_JACOBIAN:.1e} for their product, and {MAX_WORK:.0e} for that "
                "times the parameters. Widen the bins, coadd channels, or give a smaller `model`."
            )

    def _constrain(self, fixed: Mapping[str, Any], priors: Mapping[str, tuple[Any, Any]]) -> None:
        for pattern, (mean, width), found in self._matches(priors, "priors"):
            # A pattern frees nothing if it also names what is free, and never the reference gain.
            frees = all(table.fixed[index] for table, index in found)
            with blame(f"priors: {pattern}"):
                for table, index in found:
                    mean, width = _checked(table, mean), _checked(table, width, finite=False)
                    if np.any(width <= 0):
                        raise InputError("a prior's width must be positive.")
                    table.mean[..., index], table.precision[..., index] = mean, width**-2.0
                    table.constrained[index] = np.isfinite(width).any()
                    if len(found) == 1 or (frees and not self._is_reference_gain(table, index)):
                        table.fixed[index] = False
                    if table is self.values and np.isfinite(width) and not table.fixed[index]:
                        table.start[index] = max(mean, table.lower[index])
        for pattern, value, found in self._matches(fixed, "fixed"):
            with blame(f"fixed: {pattern}"):
                for table, index in found:
                    table.start[..., index], table.fixed[index] = _checked(table, value), True

    def _is_reference_gain(self, table: Parameters, index: int) -> bool:
        place = index - self.gains.start
        return table is self.values and place >= 0 and bool(self._held_gains[place])

    def _matches(
        self, entries: Mapping[str, Any], key: str
    ) -> list[tuple[str, Any, list[tuple[Parameters, int]]]]:
        """Each entry with the parameters that it names. The narrowest comes last, and so wins."""
        places = {
            name: (table, index)
            for table in (self.values, self.powers)
            for index, name in enumerate(table.names)
        }
        found = []
        for pattern, value in entries.items():
            if not (names := matching(places, pattern)):
                hint = suggest(pattern, places)
                raise InputError(f"{key}: {pattern}: the model has no such parameter. {hint}")
            found.append((pattern, value, [places[name] for name in names]))
        return sorted(found, key=lambda entry: (-len(entry[2]), entry[0]))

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

    def steadied(self, smooth: Point) -> "Problem":
        """The same problem, with the responses' derivatives taken at a smooth sky.

        An error that multiplies the estimated band powers would favour those that scatter low
        (D'Agostini 1994).
        """
        problem = copy(self)
        problem._steady = smooth if self.model.smooth else None
        return problem

    def tightened(self, factors: np.ndarray) -> "Problem":
        """The same problem, with the precision of each global parameter's prior multiplied."""
        problem = copy(self)
        problem.values = replace(self.values, precision=self.values.precision * factors)
        return problem

    def part(self, name: str) -> Part:
        parts = {part.component.name: part for part in self.parts}
        if name not in parts:
            raise InputError(f"the model has no component '{name}'. {suggest(name, parts)}")
        return parts[name]

    def bins_of(self, part: Part) -> np.ndarray:
        """Which bins have any spectrum between a part's two fields."""
        return self.data.spectra.present[:, *part.block].sum(axis=(1, 2)) > 0

    @cached_property
    def movable(self) -> np.ndarray:
        """``[bin, power]``: the powers that are not fixed, and whose spectra are present."""
        seen = np.zeros(self.powers.start.shape, dtype=bool)
        for part in self.parts:
            seen[:, part.powers] = self.bins_of(part)[:, None]
            if part.component.instrumental and part.powers.stop > part.powers.start:
                touched = dense(part.component.power_derivatives(*part.of(self.start))) != 0
                seen[:, part.powers] = (touched & self.data.present[:, None]).any(axis=(2, 3))
        return seen & ~self.powers.fixed

    def gauge(self, point: Point, *, solving: bool = False) -> tuple[Point, np.ndarray]:
        """The same model in each component's chosen gauge, and which global parameters are free."""
        if not self._regauge:
            return point, ~self.values.fixed
        point = Point(point.values.copy(), point.powers.copy())
        held = self.values.fixed.copy()
        pinned = [table.fixed | table.constrained for table in (self.values, self.powers)]
        for part in self.parts:
            if part.values.stop > part.values.start and not part.component.partners:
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

    def response_to(self, part: Part, values: np.ndarray) -> np.ndarray:
        """B as it acts on one part, as ``[bin, row, channel]``."""
        matrix = self._path_of[part.component.name].at(values).matrix
        return np.broadcast_to(matrix, (len(self.data.modes), *matrix.shape[-2:]))

    def _sky(self, parts: list[Part], point: Point, *, own_windows: bool = True) -> np.ndarray:
        """Their share of O, as ``[bin, channel, channel]``, through each spectrum's own window or
        the mean one.
        """
        size = len(self.data.names)
        total = np.zeros((len(point.powers), size, size))
        for part in parts:
            block = part.component.matrix(*part.of(point))
            if self.data.spectra.delensed is not None and part is self.cmbs.get("BB"):
                block = block - self.data.spectra.delensed[:, None, None]
            if own_windows and part.window_ratio is not None:
                block = block * part.window_ratio
            total[:, *(index := part.block)] += block
            if part.spectrum == "TE":
                total.swapaxes(1, 2)[:, *index] += block
        return total

    def matrix(self, point: Point, *, own_windows: bool = True) -> np.ndarray:
        """R, as ``[bin, row, row]``."""
        first, *others = (
            path.apply(point.values, self._sky(path.parts, point, own_windows=own_windows))
            for path in self._paths
        )
        return self._add_instrument(sum(others, first), point)

    def instrument(self, point: Point) -> np.ndarray:
        """N, as ``[bin, row, row]``."""
        return self._add_instrument(np.zeros_like(self.data.matrices), point)

    def _add_instrument(self, total: np.ndarray, point: Point) -> np.ndarray:
        for part in self.parts:
            if part.component.instrumental:
                total += part.component.matrix(*part.of(point))
        return total

    def residual(self, point: Point) -> np.ndarray:
        """The data less R, where they are present."""
        return (self.data.matrices - self.matrix(point)) * self.data.present

    def _observed(self, part: Part, derivatives: Derivatives, values: np.ndarray) -> Derivatives:
        if part.component.instrumental:
            return derivatives
        _, matrix, gains = self._path_of[part.component.name].at(values)
        return part.observed(derivatives, matrix, mixes=gains is None)

    def derivatives(self, point: Point, free: np.ndarray) -> Derivatives:
        """The derivatives of R with respect to the global parameters marked `free`.

        The last are kept if they are small, since each trial covariance needs them again.
        """
        key = b"".join(array.tobytes() for array in (*point, free, *(self._steady or ())))
        if (last := self._last) is None or last[0] != key:
            last = key, self._derivatives(point, free)
            self._last = None if isinstance(last[1], np.ndarray) and last[1].size > _KEPT else last
        return last[1]

    def _derivatives(self, point: Point, free: np.ndarray) -> Derivatives:
        column, blocks = np.cumsum(free) - 1, []
        for part in self.parts:
            if (keep := free[part.inputs]).any():
                own = select(part.component.derivatives(*part.of(point)), keep)
                blocks.append((column[part.inputs][keep], self._observed(part, own, point.values)))
        for path in self._paths if free[self.responses].any() else ():
            sky = self._sky(path.parts, self._steady or point)
            blocks += [(column[own], d) for own, d in path.derivatives(point.values, sky, free)]
        if not blocks:
            return np.zeros((len(point.powers), free.sum(), *self.data.present.shape[1:]))
        return gather(blocks, int(free.sum()), len(point.powers))

    def power_derivatives(self, point: Point) -> Derivatives:
        """The derivatives of R with respect to every power."""
        blocks = [
            self._observed(part, part.component.power_derivatives(*part.of(point)), point.values)
            for part in self.parts
            if part.powers.stop > part.powers.start
        ]
        none = np.zeros((self.data.channel.size, 0))
        return join(blocks or [Pairs(none, none)], len(point.powers))


def _check_name(name: str) -> None:
    if not (name.isidentifier() and name.isascii()):
        raise InputError(
            "its name goes into the names of parameters. Use only letters, digits and "
            "underscores, and start with a letter."
        )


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
