"""The proposal: a mixture of densities, each the product of its variables' conditionals."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .conditional import Conditional

LogDensity = Callable[[np.ndarray], np.ndarray]
"""A function of ``points[draw, parameter]``."""

# Broadened copies keep the weights finite in the tails (a defensive mixture, Hesterberg 1995).
# Their widths are 1 + these over the root of the dimension, as a normal's mass is in a thin shell.
_BROADENING = np.array([0.0, 1.0, 3.0, 9.0])
SAMPLING = (0.86, 0.11, 0.03, 0.0)
CAUTIOUS = (0.6, 0.25, 0.13, 0.02)
"""Shares of the copies: once the proposal fits, and while it may not."""

_UNBOUNDED = 1e9
_EDGE = 2.5  # σ


@dataclass(frozen=True)
class Space:
    """The prior's ``bounds[2, parameter]``, and which parameters are `fast`."""

    bounds: np.ndarray
    fast: np.ndarray

    def nearness(self, centre: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """How many σ of each parameter's Gaussian a bound cuts off, counted from its edge."""
        room = np.minimum(centre - self.bounds[0], self.bounds[1] - centre)
        return np.maximum(_EDGE - room / np.sqrt(np.diag(covariance)), 0)

    def precedence(self, centre: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Lowest for the parameters to draw first: the slow ones, and among those, any at a bound,
        which cuts only the first variable's distribution exactly."""
        return 10 * self.fast - np.minimum(self.nearness(centre, covariance), 9)


@dataclass(frozen=True)
class Density:
    """The density of x, where ``x[order] = centre + root @ y`` and y follows the `conditionals`.

    `root` is lower triangular. The polynomials see y clipped to ``reach[2, variable]``, so that
    they are not extrapolated far.
    """

    order: np.ndarray
    centre: np.ndarray
    root: np.ndarray
    reach: np.ndarray
    conditionals: Sequence[Conditional]

    @classmethod
    def normal(cls, centre: np.ndarray, covariance: np.ndarray, order: np.ndarray) -> "Density":
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])
        reach = np.zeros((2, centre.size))
        return cls(order, centre[order], root, reach, [Conditional()] * centre.size)

    def whitened(self, points: np.ndarray) -> np.ndarray:
        """y, as ``[variable, draw]``."""
        scale = np.diag(self.root)[:, None]
        return np.linalg.inv(self.root / scale) @ ((points[:, self.order] - self.centre).T / scale)

    def context(self, y: np.ndarray, i: int, space: Space) -> tuple[np.ndarray, np.ndarray]:
        """What the conditional of variable `i` is given: the earlier ones, and its own bounds."""
        mean = self.centre[i] + self.root[i, :i] @ y[:i]
        bounds = (space.bounds[:, [self.order[i]]] - mean) / self.root[i, i]
        given = np.clip(y[:i], *self.reach[:, :i, None])
        return given, np.clip(bounds, -_UNBOUNDED, _UNBOUNDED)

    def draw(
        self, widths: np.ndarray, repeats: int, space: Space, rng: np.random.Generator
    ) -> np.ndarray:
        """``[draw, repeat, parameter]``, with the same slow parameters in each repeat."""
        size, slow = self.order.size, int((~space.fast).sum())
        y, widths = np.empty((size, widths.size * repeats)), np.repeat(widths, repeats)
        for i, conditional in enumerate(self.conditionals):
            step = repeats if i < slow else 1
            drawn = conditional.draw(*self.context(y[:, ::step], i, space), widths[::step], rng)
            y[i] = np.repeat(drawn, step)
        points = (self.centre + y.T @ self.root.T).reshape(-1, repeats, size)
        points[:, :, :slow] = points[:, :1, :slow]  # to the last bit, for cobaya's cache
        return np.clip(points[:, :, np.argsort(self.order)], *space.bounds)

    def log_density(self, points: np.ndarray, widths: np.ndarray, space: Space) -> np.ndarray:
        """``[width, draw]``, at ``points[draw, parameter]``."""
        y = self.whitened(points)
        total = np.full((widths.size, len(points)), -np.log(np.diag(self.root)).sum())
        for i, conditional in enumerate(self.conditionals):
            total += conditional.log_density(y[i], *self.context(y, i, space), widths)
        return total


@dataclass(frozen=True)
class Proposal:
    """A normalised density within the bounds: the `densities` in their `shares`, each with
    broadened copies in the shares `broadened`."""

    space: Space
    densities: Sequence[Density]
    shares: Sequence[float] = (1.0,)
    broadened: Sequence[float] = CAUTIOUS

    @property
    def _widths(self) -> np.ndarray:
        return 1 + _BROADENING / np.sqrt(self.space.fast.size)

    def draw(self, count: int, repeats: int, rng: np.random.Generator) -> np.ndarray:
        """``[draw, repeat, parameter]``. A draw's repeats share its slow parameters."""
        which = rng.choice(len(self.densities), count, p=self.shares)
        widths = rng.choice(self._widths, count, p=self.broadened)
        points = np.empty((count, repeats, self.space.fast.size))
        for index, density in enumerate(self.densities):
            points[which == index] = density.draw(widths[which == index], repeats, self.space, rng)
        return points

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """At ``points[..., parameter]``."""
        flat, used = points.reshape(-1, points.shape[-1]), np.array(self.broadened) > 0
        parts = [d.log_density(flat, self._widths[used], self.space) for d in self.densities]
        shares = np.outer(self.shares, np.array(self.broadened)[used]).reshape(-1, 1)
        return log_sum(np.vstack(parts) + np.log(shares)).reshape(points.shape[:-1])

    @property
    def size(self) -> int:
        """The number of its parameters."""
        conditionals = [c for density in self.densities for c in density.conditionals]
        return sum(
            len(c.location) + len(c.log_scale) + bool(c.skew) + (c.tail != 1) for c in conditionals
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Proposal":
        def density(conditionals: list[dict], **arrays: list) -> Density:
            parts = {name: np.array(values) for name, values in arrays.items()}
            return Density(conditionals=[Conditional(**c) for c in conditionals], **parts)

        densities = [density(**each) for each in stored["densities"]]
        space = Space(**{key: np.array(value) for key, value in stored["space"].items()})
        return cls(space, densities, stored["shares"], stored["broadened"])


def log_sum(logs: np.ndarray) -> np.ndarray:
    """ln Σ exp over the first axis."""
    return np.logaddexp.reduce(logs, axis=0)


def from_logs(logs: np.ndarray) -> np.ndarray:
    """Weights whose largest is 1, from their logarithms. All are 0 if none is finite."""
    top = logs.max(initial=-np.inf)
    return np.exp(logs - top) if np.isfinite(top) else np.zeros(logs.shape)
