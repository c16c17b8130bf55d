"""Functions of the multipole or the redshift that are polynomials in the parameters.

Here and in the modules that use these, a value is a float for one point or an ``(n,)`` array for a
batch of them, and the batch is the last axis of any array.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

Value = Any
"""A float, or an array with one for each point of a batch."""


def rows(array: np.ndarray) -> list[Value]:
    """The first axis as a list. For one point, plain floats are faster than NumPy's."""
    return array.tolist() if array.ndim == 1 else list(array)


def knots(lmax: int, lmin: int = 2, step: int = 6) -> np.ndarray:
    """The multipoles from `lmin` to below `lmax` at which a spectrum's sheets are stored."""
    coarse = range(max(lmin, 60), lmax - step // 2, step)
    return np.unique([lmin, *range(lmin, min(lmax, 60)), *coarse, lmax - 1]).astype(np.int16)


def interpolate(nodes: np.ndarray, values: np.ndarray, x: np.ndarray, order: int = 6) -> np.ndarray:
    """``values[..., node]`` at `x`, by Lagrange's polynomial through the `order` nearest nodes."""
    order = min(order, nodes.size)
    first = np.clip(np.searchsorted(nodes, x) - order // 2, 0, nodes.size - order)
    near = nodes[first + np.arange(order)[:, None]].astype(float)
    result = np.zeros((*values.shape[:-1], x.size), values.dtype)
    for k in range(order):
        others = np.delete(near, k, axis=0)
        weight = ((x - others) / (near[k] - others)).prod(axis=0)
        result += values.take(first + k, axis=-1) * weight.astype(values.dtype)
    return result


def monomials(exponents: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function that gives the terms Π_axis x[axis] ** exponents[term, axis] of a polynomial."""
    orders, axes = np.arange(exponents.max() + 1.0)[:, None], exponents.shape[1]
    # Most powers are 0, so list only the largest few of each term.
    used = np.argsort(-exponents, axis=1)[:, : max(1, (exponents > 0).sum(axis=1).max())]
    index = (np.take_along_axis(exponents, used, axis=1).astype(int) * axes + used).T.copy()

    def terms(x: np.ndarray) -> np.ndarray:
        if x.ndim == 1:
            return np.multiply.reduce(np.power(x, orders).take(index))
        # For many points, products are far faster than powers.
        powers = np.cumprod([np.ones_like(x), *[x] * (len(orders) - 1)], axis=0)
        return np.multiply.reduce(powers.reshape(-1, x.shape[1])[index])

    return terms


class Terms(dict[bytes, np.ndarray]):
    """The monomials at scaled coordinates `x`, computed once for all sheets that share them."""

    __slots__ = ("x",)

    def __init__(self, x: np.ndarray) -> None:
        self.x = x


@dataclass(frozen=True, eq=False)
class Sheet:
    """f(knot) = mean[knot] + Σ monomial[term] coefficients[term, mode] modes[mode, knot].

    It is evaluated in the precision of its `modes`, which for spectra is single.
    """

    exponents: np.ndarray
    coefficients: np.ndarray
    mean: np.ndarray
    modes: np.ndarray
    knots: np.ndarray

    @classmethod
    def plain(cls, exponents: np.ndarray, coefficients: np.ndarray) -> "Sheet":
        """Unrelated polynomials, one for each knot."""
        count = coefficients.shape[1]
        return cls(exponents, coefficients, np.zeros(count), np.eye(count), np.arange(count))

    @cached_property
    def monomials(self) -> Callable[[np.ndarray], np.ndarray]:
        return monomials(self.exponents)

    @cached_property
    def _key(self) -> bytes:
        return self.exponents.astype(np.int8).tobytes()

    @cached_property
    def _with_mean(self) -> np.ndarray:
        return np.vstack([self.mean.astype(self.modes.dtype), self.modes]).T

    def weights(self, terms: Terms) -> np.ndarray:
        """Those of its modes. They are the values of a sheet that is `plain`."""
        if (found := terms.get(self._key)) is None:
            found = terms[self._key] = self.monomials(terms.x)
        return self.coefficients.T.dot(found)

    def __call__(self, terms: Terms, exp: bool = False) -> np.ndarray:
        """A new array of f, or with `exp` of e^f, as ``[knot]`` or ``[knot, point]``."""
        weights = self.weights(terms).astype(self.modes.dtype)
        if weights.ndim == 1:  # the sum is in double precision, which finite differences need
            values = weights.dot(self.modes).astype(float)
            values += self.mean
        else:  # one product makes the result, with no second pass over so large an array
            values = self._with_mean @ np.vstack(
                [np.ones(weights.shape[1], weights.dtype), weights]
            )
        return np.exp(values, out=values) if exp else values

    def at(self, x: np.ndarray) -> "Sheet":
        """The same function with `x` as its knots."""
        mean, modes = (interpolate(self.knots, part, x) for part in (self.mean, self.modes))
        return replace(self, mean=mean, modes=modes, knots=x)

    def below(self, lmax: int) -> "Sheet":
        """The same function at each l from 0 to below `lmax`, and 0 outside its knots."""
        low, high = min(int(self.knots[0]), lmax), min(int(self.knots[-1]) + 1, lmax)
        every = self.knots.size == self.knots[-1] - self.knots[0] + 1
        known = self if every else self.at(np.arange(low, high))
        mean, modes = np.zeros(lmax), np.zeros((len(self.modes), lmax), self.modes.dtype)
        mean[low:high], modes[:, low:high] = known.mean[: high - low], known.modes[:, : high - low]
        return Sheet(self.exponents, self.coefficients.astype(float), mean, modes, np.arange(lmax))

    def shifted(self, offset: np.ndarray) -> "Sheet":
        return replace(self, mean=self.mean + offset)

    def times(self, factor: np.ndarray) -> "Sheet":
        """The product with a number for each knot."""
        modes = (self.modes * factor).astype(self.modes.dtype)
        return replace(self, mean=self.mean * factor, modes=modes)

    def __add__(self, other: "Sheet") -> "Sheet":
        """The sum of two sheets with the same knots."""
        terms = [list(map(tuple, sheet.exponents.tolist())) for sheet in (self, other)]
        place = {term: k for k, term in enumerate(dict.fromkeys(terms[0] + terms[1]))}
        coefficients = np.zeros((len(place), len(self.modes) + len(other.modes)))
        coefficients[: len(terms[0]), : len(self.modes)] = self.coefficients
        coefficients[[place[term] for term in terms[1]], len(self.modes) :] = other.coefficients
        modes = np.vstack([self.modes, other.modes])
        return Sheet(np.array(list(place)), coefficients, self.mean + other.mean, modes, self.knots)
