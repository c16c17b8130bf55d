"""Components with a free power in each bin and a mixing matrix: foregrounds and the CMB."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from ..._util.errors import InputError
from ...covariance.derivatives import Pairs
from ...data.layout import channel_index
from .. import typical
from ..component import Component, Gauge, Neighbourhood, Parameter
from ..observation import Observation
from .first_guess import foreground_laws, pivot_rows

# Pivots change once an entry outgrows them by this factor, in units of the noise.
_DRIFT = 5.0


@dataclass
class Foreground(Component):
    """A blind foreground: F P_q Fᵀ, with free SEDs F, and powers P_q that are free in each bin.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    dimension
        The number of columns of F.
    diagonal
        Whether the columns are independent sources. If not, only their span has a meaning.
    positive
        Whether the diagonal of P_q is kept from going below zero.
    pivot
        For each column, the channel in which it is 1 (and, unless `diagonal`, the others are 0).
        By default the fit chooses.
    guided
        Whether F has loose priors about the SEDs of known foregrounds.
    held
        How many of the columns are not fitted. They are fixed at the brightest SED (a typical one,
        if none is fitted) times powers of ln ν, which is what a varying spectral index adds. A free
        column that the data do not need fits noise, and can stray onto the CMB's SED.
    centre
        In polarisation, `held` columns are the SEDs of dust and of synchrotron, and their
        derivatives, at this dust index, dust temperature and synchrotron index. By default these
        are fitted.
    """

    name: str = "foreground"
    _: KW_ONLY
    dimension: int = 1
    diagonal: bool = False
    positive: bool = False
    pivot: tuple[str, ...] = ()
    guided: bool = False
    held: int = 0
    centre: tuple[float, float, float] | None = None

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        channels, k = data.spectra.channels, self.dimension
        self._known = partial(typical.diffuse_laws, channels)
        if data.polarised:
            self._known = partial(typical.polarised_laws, channels, self.centre or typical.TYPICAL)
        limited = self.guided or (self.held and data.polarised)
        if not 1 <= k <= min(len(channels), self._known(k).shape[1] if limited else 64):
            raise InputError(f"`dimension` cannot be {k} here. Lower it, or add channels.")
        if self.pivot and len(self.pivot) != k:
            raise InputError(f"`pivot` needs {k} channel(s), one for each dimension.")
        if not 0 <= self.held <= (0 if self.diagonal else k):
            raise InputError("`held` can be at most `dimension`, and does not go with `diagonal`.")
        self._data, self._scale = data, data.scale
        self._i, self._j = (np.arange(k),) * 2 if self.diagonal else np.triu_indices(k)
        self._pivots = [channel_index(channels, name) for name in self.pivot]
        law, mean = self._first_law(data), None
        if self.guided and not self.held:
            mean = self._known(k)
            self._pivots = self._pivots or pivot_rows(mean / np.abs(mean).max(axis=0))
            mean = mean @ self._normaliser(mean, self._pivots)
        pivots = self._pivots or self._best_pivots(law)
        if self.held:
            self._pivots = pivots
            law /= np.linalg.norm(law[pivots], axis=0)
        else:
            law = law @ self._normaliser(law, pivots)
        self._units = np.repeat(np.eye(len(channels)), k, axis=1)
        parameters = [
            Parameter(
                f"{self.name}_law{column + 1 if k > 1 else ''}_{name}",
                law[row, column],
                prior=None if mean is None or row in pivots else _loose(mean[row, column]),
                fixed=column >= k - self.held,
                gauge=bool(self.held) and k > 1,
            )
            for row, name in enumerate(data.names)
            for column in range(k)
        ]
        powers = [
            Parameter(
                f"{self.name}_{i + 1}{j + 1}" if k > 1 else self.name,
                lower=0.0 if self.positive and i == j else -np.inf,
            )
            for i, j in zip(self._i, self._j, strict=True)
        ]
        return parameters, powers

    def _first_law(self, data: Observation) -> np.ndarray:
        if fitted := self.dimension - self.held:
            law = foreground_laws(data, fitted, independent=self.diagonal)
        else:
            law = self._known(1)
        if self.held and data.polarised:
            law = np.column_stack([law, self._known(self.dimension)[:, law.shape[1] :]])
        elif self.held:
            tilt = np.log([channel.frequency for channel in data.spectra.channels])
            tilt -= tilt[np.abs(law[:, 0] / self._scale).argmax()]
            orders = np.arange(1, self.dimension - law.shape[1] + 1)
            law = np.column_stack([law, law[:, :1] * tilt[:, None] ** orders])
        return law

    def _best_pivots(self, law: np.ndarray) -> list[int]:
        scaled = law / self._scale[:, None]
        return np.abs(scaled).argmax(axis=0).tolist() if self.diagonal else pivot_rows(scaled)

    def _normaliser(self, law: np.ndarray, pivots: list[int]) -> np.ndarray:
        """The matrix that brings `law` to 1 at its pivots."""
        block = law[pivots]
        return np.diag(1 / np.diag(block)) if self.diagonal else np.linalg.pinv(block)

    def _unpack(self, values: np.ndarray, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        block = np.zeros((len(powers), self.dimension, self.dimension))
        block[:, self._i, self._j] = block[:, self._j, self._i] = powers
        return values.reshape(-1, self.dimension), block

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        u, v = self.power_derivatives(values, powers)
        half = u.T[:, :, None] * v.T[:, None, :]
        basis = (half + half.swapaxes(1, 2)).reshape(len(half), -1)
        return (powers @ basis).reshape(-1, len(u), len(u))

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law, block = self._unpack(values, powers)
        return Pairs(self._units, np.tile(law @ block, len(law)))

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        law = values.reshape(-1, self.dimension)
        return Pairs(law[:, self._i], law[:, self._j] * np.where(self._i == self._j, 0.5, 1.0))

    def gauge(self, values: np.ndarray, powers: np.ndarray, pinned: np.ndarray) -> Gauge:
        k = self.dimension
        law = values.reshape(-1, k)
        held = np.zeros(law.shape, dtype=bool)
        if pinned.any() and not self._pivots:
            if not pinned[: values.size].all():
                raise InputError(
                    f"{self.name}: state its `pivot`, or the values that you give mean nothing."
                )
            return Gauge(values, powers, held.ravel())
        pivots = self._pivots or self._current_pivots(law)
        if not pinned.any() and not self._is_normal(law, pivots):
            change = self._normaliser(law, pivots)
            back = np.linalg.inv(change)
            powers = (back @ self._unpack(values, powers)[1] @ back.T)[:, self._i, self._j]
            law = law @ change
        held[(pivots, range(k)) if self.diagonal else pivots] = True
        return Gauge(law.ravel(), powers, held.ravel())

    def scales(self, values: np.ndarray) -> np.ndarray:
        law = values.reshape(-1, self.dimension) / self._scale[:, None]
        return np.outer(self._scale, np.sqrt((law * law).sum(axis=0))).ravel()

    def restarts(self, values: np.ndarray, near: Neighbourhood) -> list[np.ndarray]:
        if self.held:
            return []
        k, law = self.dimension, values.reshape(-1, self.dimension)
        laws = [foreground_laws(self._data, k, independent=self.diagonal, signal=near.share())]
        if k <= 4:
            laws.append(self._known(k))
        if k > 1 and near.looseness > 0.05:
            # A dimension that the data barely show has many minima, in no foreseeable direction.
            strong = foreground_laws(
                self._data, k - 1, independent=self.diagonal, signal=near.share()
            )
            guesses = np.random.default_rng(0).standard_normal((4, len(law))) * self._scale
            laws += [np.column_stack([strong, guess]) for guess in guesses]
        if self.diagonal and k > 1:
            # Two similar sources have a false minimum, with the fainter one on the wrong side.
            unit = law / np.linalg.norm(law / self._scale[:, None], axis=0)
            cosine = (unit.T / self._scale**2) @ unit
            i, j = np.unravel_index(np.abs(np.triu(cosine, 1)).argmax(), cosine.shape)
            for fixed, moved in ((i, j), (j, i)):
                laws.append(unit.copy())
                laws[-1][:, moved] -= 2 * cosine[i, j] * unit[:, fixed]
        return [
            (a @ self._normaliser(a, self._pivots or self._best_pivots(a))).ravel() for a in laws
        ]

    def _is_normal(self, law: np.ndarray, pivots: list[int]) -> bool:
        excess = law[pivots] - np.eye(self.dimension)
        return np.abs(np.diag(excess) if self.diagonal else excess).max() < 1e-9

    def _current_pivots(self, law: np.ndarray) -> list[int]:
        """The rows at which `law` is normalised, unless they have become a poor choice."""
        pivots = np.abs(law - 1).argmin(axis=0).tolist()
        drift = np.abs(law) * self._scale[pivots] / self._scale[:, None]
        if self._is_normal(law, pivots) and drift.max() < _DRIFT:
            return pivots
        return self._best_pivots(law)

    def law(self, values: np.ndarray) -> np.ndarray:
        law = values.reshape(-1, self.dimension)
        return law @ self._normaliser(law, self._pivots) if self.held else law

    def describe(self) -> str:
        kind = "independent source(s)" if self.diagonal else "dimension(s)"
        law = "free SED" + (", under loose priors" if self.guided else "")
        if self.held == self.dimension and self.centre:
            law = "SEDs fixed about dust of β = {:.2f} and {:.1f} K, and synchrotron of β = {:.2f}"
            law = law.format(*self.centre)
        elif self.held == self.dimension:
            law = "SED fixed at a typical one"
        elif self.held:
            law = f"free SED, but {self.held} dimension(s) fixed along a change of index"
        return f"{self.dimension} {kind}; free power in each bin; {law}"


def _loose(mean: float) -> tuple[float, float]:
    return mean, 0.1 + 0.5 * abs(mean)
