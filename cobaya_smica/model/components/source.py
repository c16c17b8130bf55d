"""A single source whose SED is given, or has a few physical parameters."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from ..._util.differences import finite_differences
from ..._util.errors import InputError
from ..._util.linalg import diagonal
from ...covariance.derivatives import Pairs
from ...data.channel import Channel
from ...data.layout import channel_index
from ...sky import sed as emission
from ...sky.shapes import kinetic_sz_dl, power_law_dl, thermal_sz_dl
from ..component import Component, Parameter
from ..observation import Observation
from .shapes import template_dl, template_name

# Each SED's function, and the default and the scale of each of its parameters.
_SEDS: dict[str, tuple[Callable[..., np.ndarray], dict[str, tuple[float, float]]]] = {
    "modified_blackbody": (
        emission.modified_blackbody,
        {"beta": (1.6, 0.3), "temperature": (19.4, 5.0)},
    ),
    "power_law": (emission.power_law, {"beta": (-3.0, 0.3)}),
    "thermal_sz": (emission.thermal_sz, {}),
    "cmb": (emission.cmb, {}),
}
_SHAPES = {"thermal_sz": thermal_sz_dl, "kinetic_sz": kinetic_sz_dl}
_WIDE = 3.0  # the width of a wide prior, over the amplitude that the data allow

Option = Literal["beta", "temperature", "index", "tilt"]


@dataclass
class Source(Component):
    """D_l^ab = A s(l) f_a f_b: one SED f, integrated over the bandpasses, times a spectrum.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    sed
        The SED's name, or its value in each channel in thermodynamic units.
    beta, temperature
        The SED's parameters: their fixed values, or first guesses. The `power_law` has the index
        `beta` in Rayleigh-Jeans temperature.
    index, template, spectrum
        With one of these, s(l) is that of C_l ∝ l**index; or a table (a path, or a mapping with
        `file` and options); or our shape of the "thermal_sz" or the "kinetic_sz" spectrum.
        With none, the power is free in each bin.
    tilt
        A table or a shape of ours is multiplied by (l / `pivot_ell`)**tilt.
    free
        Which of "beta", "temperature", "index" and "tilt" are fitted.
    priors
        A mean and a width for any of those, which is then fitted, and for "amplitude". A "wide"
        one is centred on zero, and is three times as wide as the data's own power allows.
    pivot, pivot_frequency
        The channel, or the frequency in GHz, at which f is 1. By default it is the channel in
        which the source stands highest above the noise.
    pivot_ell
        Where s is 1, so that A is D_l there, in µK². By default it is 3000, but a table is taken
        as it stands.
    positive
        Whether its amplitude, or its power in each bin, is kept from going below zero.
    """

    name: str = "source"
    _: KW_ONLY
    sed: Literal["modified_blackbody", "power_law", "thermal_sz", "cmb"] | tuple[float, ...]
    beta: float | None = None
    temperature: float | None = None
    index: float | None = None
    template: str | dict[str, Any] | None = None
    spectrum: Literal["thermal_sz", "kinetic_sz"] | None = None
    tilt: float | None = None
    free: tuple[Option, ...] = ()
    priors: dict[Option | Literal["amplitude"], tuple[float, float] | Literal["wide"]] = field(
        default_factory=dict
    )
    pivot: str | None = None
    pivot_frequency: float | None = None
    pivot_ell: float | None = None
    positive: bool = False

    @property
    def shaped(self) -> bool:
        """Whether it has an amplitude, in place of a power in each bin."""
        return any(shape is not None for shape in (self.index, self.template, self.spectrum))

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        self._data, self._memory = data, dict[str, tuple[Any, Any]]()
        options = _SEDS[self.sed][1] if isinstance(self.sed, str) else {}
        self._options = list(options)
        tilted = self.tilt is not None or "tilt" in (*self.free, *self.priors)
        if self.index is not None:
            options = options | {"index": (self.index, 0.3)}
        elif tilted and self.shaped:
            options = options | {"tilt": (0.0, 0.3)}
        self.sloped = len(options) > len(self._options)
        """Whether it has an index or a tilt, which follows the SED's parameters."""
        self._check(options)
        pivots = [Channel("pivot", self.pivot_frequency)] if self.pivot_frequency else []
        self._quadrature = emission.quadrature([*data.spectra.channels, *pivots], str(self.sed))
        parameters = [self._parameter(name, *usual) for name, usual in options.items()]
        self.size = len(parameters) + self.shaped
        """The number of its global parameters."""
        start = np.array([parameter.start for parameter in parameters])
        law = self._sed(start)[: len(data.names)]
        brightest = int(np.abs(law / data.scale).argmax())
        self._pivot = brightest if self.pivot_frequency is None else -1
        if self.pivot is not None:
            self._pivot = channel_index(data.spectra.channels, self.pivot)
        if self._sed(start)[self._pivot] == 0:
            raise InputError("its SED is zero at the `pivot`. Choose another channel.")
        lower = 0.0 if self.positive else -np.inf
        if not self.shaped:
            return parameters, [Parameter(self.name, lower=lower)]
        if self.template is not None:
            self._table = template_dl(data, self.template, pivot=self.pivot_ell)
        elif self.spectrum:
            function = _SHAPES[self.spectrum]
            self._table = function(data.ell) / function(np.array(self.pivot_ell or 3000.0))
        else:
            self._table = power_law_dl(data.ell, 0.0, self.pivot_ell or 3000.0)
        return [*parameters, self._amplitude(start, lower)], []

    def _check(self, options: dict[str, Any]) -> None:
        count = len(self._data.names)
        if not isinstance(self.sed, str) and len(self.sed) != count:
            raise InputError(f"`sed` needs a value for each of the {count} channels.")
        if sum(shape is not None for shape in (self.index, self.template, self.spectrum)) > 1:
            raise InputError("give `index` or `template` or `spectrum`, not both.")
        if self.pivot_frequency is not None and (self.pivot or not isinstance(self.sed, str)):
            raise InputError("`pivot_frequency` needs an `sed` by name, and no `pivot`.")
        if any(
            pivot is not None and not pivot > 0 for pivot in (self.pivot_frequency, self.pivot_ell)
        ):
            raise InputError("`pivot_frequency` and `pivot_ell` must be positive.")
        given = [
            name for name in ("beta", "temperature", "tilt") if getattr(self, name) is not None
        ]
        known = {*options, "amplitude"} if self.shaped else set(options)
        if unknown := sorted({*given, *self.free, *self.priors} - known):
            raise InputError(
                f"it has no `{unknown[0]}`. Remove that, or change `sed` or give `index`."
            )
        for name, prior in self.priors.items():
            if not (name == "amplitude" if prior == "wide" else prior[1] > 0):
                raise InputError(f"give the prior on `{name}` a mean and a positive width.")

    def _parameter(self, name: Any, default: float, scale: float) -> Parameter:
        prior: Any = self.priors.get(name)
        start = prior[0] if prior else default
        return Parameter(
            f"{self.name}_{name}",
            start if getattr(self, name) is None else getattr(self, name),
            fixed=name not in self.free and not prior,
            lower=1.0 if name == "temperature" else -np.inf,
            prior=prior,
            scale=scale,
        )

    def _amplitude(self, values: np.ndarray, lower: float) -> Parameter:
        data, shape, law = self._data, self._binned(values), self.law(values)[:, 0]
        ceiling = float(np.min(data.ceiling(shape) / np.maximum(law**2, 1e-100)))
        signal = (shape[:, None] * law[data.channel] ** 2 / diagonal(data.rough)) ** 2
        precision = data.modes @ (signal * data.active).sum(axis=1) / 2
        self.sensitivity = min(float(precision + 1e-200) ** -0.5, ceiling)
        """About the least amplitude that the data could detect, with no other component."""
        prior = self.priors.get("amplitude")
        # Any small amplitude would do, but at zero the SED's parameters would have no effect.
        start = min(10 * self.sensitivity, ceiling / 3)
        if prior == "wide":
            prior = (0.0, _WIDE * ceiling)
        elif prior and prior[0] > 0:
            start = prior[0]
        return Parameter(f"{self.name}_amplitude", start, lower=lower, prior=prior)

    def _kept(self, name: str, key: Any, make: Callable[[], Any]) -> Any:
        """The last result under this name, if its `key` is the same: windows and bandpasses have
        thousands of points, and each step asks several times.
        """
        if (last := self._memory.get(name)) is None or last[0] != key:
            last = self._memory[name] = key, make()
        return last[1]

    def _sed(self, values: np.ndarray) -> np.ndarray:
        """In each channel, and then at any `pivot_frequency`."""
        if not isinstance(self.sed, str):
            return np.array(self.sed, dtype=float)
        frequency, matrix = self._quadrature
        return matrix @ _SEDS[self.sed][0](frequency, *values[: len(self._options)])

    def _normalised(self, values: np.ndarray) -> np.ndarray:
        law = self._sed(values)
        return law[: len(self._data.names), None] / law[self._pivot]

    def law(self, values: np.ndarray) -> np.ndarray:
        own = values[: len(self._options)]
        return self._kept("law", own.tolist(), lambda: self._normalised(own))

    def law_slopes(self, values: np.ndarray) -> np.ndarray:
        """Differentiate the SED with respect to its fitted parameters.

        Parameters
        ----------
        values
            The global parameters, in the order of `setup`.

        Returns
        -------
        ndarray
            ``[channel, parameter]``
        """
        own = values[: len(self._options)]

        return self._kept(
            "slopes",
            own.tolist(),
            lambda: finite_differences(self._normalised, own, 1e-5)[..., 0].T,
        )

    def _index(self, values: np.ndarray) -> float | None:
        return float(values[len(self._options)]) if self.sloped else None

    def shape(self, values: np.ndarray) -> np.ndarray | None:
        if (index := self._index(values)) is None:
            return self._table if self.shaped else None
        return self._kept("shape", index, lambda: self._table * np.exp(index * self.log_ell))

    @property
    def log_ell(self) -> np.ndarray:
        """ln(l / `pivot_ell`), which is ∂ ln s / ∂ index."""
        pivot = self.pivot_ell or 3000.0
        return self._kept("log_ell", None, lambda: np.log(np.maximum(self._data.ell, 1) / pivot))

    def _binned(self, values: np.ndarray) -> np.ndarray:
        shape: Any = self.shape(values)
        return self._kept("binned", self._index(values), lambda: self._data.binned(shape))

    def level(self, values: np.ndarray) -> np.ndarray | None:
        if not self.shaped:
            return None
        law, at_3000 = self.law(values), 1.0  # a table's level is its amplitude
        if self.index is not None:
            index, pivot = values[len(self._options)], self.pivot_ell or 3000.0
            at_3000 = float(power_law_dl(np.array(3000.0), index, pivot))
        return values[-1] * at_3000 * law * law.T

    def _power(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return values[-1] * self._binned(values) if self.shaped else powers[:, 0]

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        law = self.law(values)
        return self._power(values, powers)[:, None, None] * (law * law.T)

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law, slopes = self.law(values), self.law_slopes(values)
        weights = [self._power(values, powers)] * slopes.shape[1]
        if self.sloped:
            weights.append(values[-1] * self._data.binned(self.shape(values) * self.log_ell) / 2)
        if self.shaped:
            weights.append(self._binned(values) / 2)
        columns = np.hstack([slopes, *[law] * (len(weights) - slopes.shape[1])])
        return Pairs(columns, law * np.stack(weights, axis=1)[:, None, :])

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law = self.law(values)
        return Pairs(law, law / 2)

    def describe(self) -> str:
        sed = self.sed.replace("_", " ") if isinstance(self.sed, str) else "a given SED"
        spectrum = "free power in each bin"
        if self.template is not None:
            spectrum = f"free amplitude of {template_name(self.template)}"
        elif self.spectrum:
            spectrum = f"free amplitude of a {self.spectrum.replace('_sz', ' SZ')} spectrum"
        elif self.index is not None:
            spectrum = f"free amplitude of C_l ∝ l^{self.index:g}"
        if self.shaped and self.pivot_frequency:
            spectrum += f", at l = {self.pivot_ell or 3000:g} and {self.pivot_frequency:g} GHz"
        terms = [spectrum, sed]
        if free := [name for name in self.free if name not in self.priors]:
            terms.append(f"free {', '.join(free)}")
        terms += [f"{n} {p[0]:g} ± {p[1]:g}" for n, p in self.priors.items() if p != "wide"]
        return "; ".join(terms)
