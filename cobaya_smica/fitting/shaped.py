"""Components with one angular shape and free dependence on frequency."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from ..data.bins import power_law
from ..data.errors import InputError
from ..data.template import TemplateLike, read_template, template_options
from . import levels
from .component import Component, Gauge, Neighbourhood, Pairs, Parameter
from .observation import Observation
from .populations import search_laws


def binned_shape(
    data: Observation, index: float, template: TemplateLike | None = None, field: str | None = None
) -> np.ndarray:
    """A template's D_l or, without one, the power law that is 1 at l = 3000, in the bins.

    The template's column is the auto-spectrum of `field`, which by default is the data's.
    """
    if template is None:
        return data.binned(power_law(data.ell, index))
    spectrum = 2 * (field or data.spectra.fields[0])
    return data.binned(read_template(template, data.spectra.bins.ell, data.ell.size, spectrum))


def template_name(template: TemplateLike) -> str:
    """A template's file and any chosen column, for a model's description."""
    options = template_options(template)
    return str(options["file"]) + (f", column {options['column']}" if "column" in options else "")


def entry_derivatives(shape: np.ndarray, size: int) -> Pairs:
    """Of a symmetric matrix times `shape`, by each entry of its upper triangle."""
    unit, (a, b) = np.eye(size), np.triu_indices(size)
    return Pairs(unit[:, a], shape[:, None, None] * unit[:, b] * np.where(a == b, 0.5, 1.0))


@dataclass
class FreeMatrix(Component):
    """A free symmetric matrix times a fixed angular shape: an emission that decorrelates.

    Its parts along the laws of components with free powers cannot be told from those powers, so
    it needs priors or fixed entries.

    Attributes
    ----------
    index
        C_l goes as l to this power, and the entries are D_3000 in µK².
    template
        A table of l and D_l, to use in place of the power law: a path, or a mapping with `file`,
        `column` and the other options of a template.
    like
        Gives entry (a, b) a Gaussian prior of width `width` × √(D_aa D_bb), from the typical
        level D of this emission.
    mean
        The priors' mean, as a multiple of that typical level.
    """

    name: str = "matrix"
    _: KW_ONLY
    index: float = 0.0
    template: str | dict[str, Any] | None = None
    like: Literal["cib", "point_sources"] | None = None
    mean: float = 0.0
    width: float = 1.0

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        self._shape = binned_shape(data, self.index, self.template)
        self._a, self._b = np.triu_indices(len(data.names))
        self._pairs = entry_derivatives(self._shape, len(data.names))
        typical = levels.level(data.spectra.channels, self.like) if self.like else None
        parameters = []
        for a, b in zip(self._a, self._b, strict=True):
            prior = None
            if typical is not None:
                width = self.width * np.sqrt(typical[a, a] * typical[b, b])
                prior = (self.mean * typical[a, b], width)
            name = f"{self.name}_{data.names[a]}x{data.names[b]}"
            parameters.append(Parameter(name, prior[0] if prior else 0.0, prior=prior))
        return parameters, []

    def level(self, values: np.ndarray) -> np.ndarray:
        entries = np.empty((self._a[-1] + 1,) * 2)
        entries[self._a, self._b] = entries[self._b, self._a] = values
        return entries

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return self._shape[:, None, None] * self.level(values)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        return self._pairs

    def describe(self) -> str:
        shape = f"C_l ∝ l^{self.index:g}" if self.index else "flat C_l"
        shape = template_name(self.template) if self.template else shape
        prior = f", under priors at the typical level of {self.like}" if self.like else ""
        return f"{shape}; free matrix{prior.replace('_', ' ')}"


@dataclass
class ShotNoise(Component):
    """Populations of point sources: flat C_l, each with a free positive emission law.

    The parameters are √D_3000 in µK. Populations can be rotated into each other, so only their
    sum has a meaning.

    Attributes
    ----------
    width
        Each amplitude has a Gaussian prior about zero, this many times as wide as the typical
        amplitude. By default the width is twice the amplitude that would make up all of the
        channel's power. With no prior, a population could grow without end along a foreground's
        law, while that foreground's power went negative.
    """

    name: str = "ps"
    _: KW_ONLY
    populations: int = 2
    width: float | None = None

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if self.populations not in (1, 2):
            raise InputError("`populations` must be 1 or 2. For more, use a free matrix.")
        channels = data.spectra.channels
        self._shape = binned_shape(data, 0.0)
        start = np.stack([levels.amplitude(channels, kind) for kind in ("radio", "infrared")], 1)
        self._typical = np.hypot(*start.T)
        self._kinds = start
        self._widths = self.width * self._typical if self.width else 2 * self._ceiling(data)
        start = start if self.populations == 2 else self._typical[:, None]
        self._units = np.repeat(np.eye(len(channels)), self.populations, axis=1)
        return [
            Parameter(
                f"{self.name}{column + 1 if self.populations > 1 else ''}_{name}",
                start[row, column],
                lower=0.0,
                prior=(0.0, self._widths[row]),
                scale=self._typical[row],
                gauge=self.populations > 1,
            )
            for row, name in enumerate(data.names)
            for column in range(self.populations)
        ], []

    def _ceiling(self, data: Observation) -> np.ndarray:
        """The largest amplitude that each channel's own power allows."""
        total = np.einsum("qii->qi", data.rough)
        sky = np.abs(total - data.noise) + 5 * total * np.sqrt(2 / data.modes)[:, None]
        ceiling = np.where(data.active, sky / self._shape[:, None], np.inf).min(axis=0)
        return np.sqrt(ceiling[np.searchsorted(data.channel, range(len(data.names)))])

    def level(self, values: np.ndarray) -> np.ndarray:
        law = values.reshape(-1, self.populations)
        return law @ law.T

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return self._shape[:, None, None] * self.level(values)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law = values.reshape(-1, self.populations)
        return Pairs(self._units, self._shape[:, None, None] * np.tile(law, len(law)))

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        held = np.zeros(values.size, dtype=bool)
        if self.populations == 2 and not pinned.any():
            law = values.reshape(-1, 2)
            sizes = np.linalg.svd(law / self._typical[:, None], compute_uv=False)
            if sizes[1] < 3e-3 * sizes[0]:  # the data have use for one population only
                values = np.column_stack([self.law(values), 0 * law[:, 0]]).ravel()
                return Gauge(values, powers, np.arange(values.size) % 2 == 1, only_for_errors=True)
            # A rotation moves an amplitude in proportion to the other population's.
            held[np.argmax(values.reshape(-1, 2)[:, ::-1] / self._typical[:, None])] = True
        # Holding an amplitude could keep the populations from turning away from a bound.
        return Gauge(values, powers, held, only_for_errors=True)

    def restarts(self, values: np.ndarray, near: Neighbourhood) -> list[np.ndarray]:
        if self.populations == 1:
            return list(self._kinds.T)
        system = near.quadratic(entry_derivatives(self._shape, self._typical.size))
        laws = search_laws(values.reshape(-1, 2), *system, self._kinds[:, 0], self._widths)
        return [law.ravel() for law in laws]

    def law(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values.reshape(-1, self.populations), axis=1, keepdims=True)

    def describe(self) -> str:
        return f"flat C_l; {self.populations} population(s) with free positive emission laws"
