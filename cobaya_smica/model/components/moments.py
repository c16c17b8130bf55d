"""Foregrounds that are anchored to physical SEDs, with the moments of those SEDs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import combinations, product
from typing import Literal

import numpy as np

from ..._util.errors import InputError
from ...covariance.derivatives import Pairs
from ..component import Component, Parameter
from ..emissions import GALACTIC
from ..expansion import Anchor, Expansion
from ..observation import Observation
from ..terms import Term, cross_terms, mask_terms, own_terms, roughness_terms

FIRST_COMPLEXITY = 5.0  # wide enough for any sky, until the data have chosen
_VISIBLE = 0.5  # σ, by which a term at its prior's width must change the spectra

Group = Literal["moments", "roughness"]
GROUPS: tuple[Group, ...] = ("moments", "roughness")


@dataclass
class Moments(Component):
    """Σ_jk P_jk(l) f_j f_kᵀ, where the f_j are some emissions' SEDs and their moments.

    The power of Galactic dust, and of synchrotron, is free in each bin. The other P_jk are smooth
    functions of l, under priors that follow each emission's level in the data. An SED moves only
    within its priors, so it cannot stray onto the CMB's.

    Attributes
    ----------
    name
        Its name in the results, and the start of its parameters' names.
    emissions
        Any of "dust" and "synchrotron"; or of "radio", "dusty"; or one of "cib", "tsz" and "ksz".
    times
        If given, it holds only the correlations of `emissions` with these.
    te
        Whether those are between T and E.
    complexity
        Factors on the priors of the "moments", and of the "roughness", which frees the SEDs. The
        data choose any that is not given.
    anchors, terms
        What a fit has found of each emission, and which terms the data can see.
    """

    name: str = "foreground"
    _: KW_ONLY
    emissions: tuple[str, ...] = GALACTIC
    times: tuple[str, ...] = ()
    te: bool = False
    complexity: dict[Group, float] = field(default_factory=dict)
    anchors: dict[str, Anchor] = field(default_factory=dict)
    terms: tuple[str, ...] | None = None

    @property
    def joins_fields(self) -> bool:
        return self.te

    def setup(self, data: Observation) -> tuple[list[Parameter], list[Parameter]]:
        if not self.emissions or (self.te and not self.times):
            raise InputError("give its `emissions`, and with `te` those that they are `times`.")
        if not all(0 < factor < np.inf for factor in self.complexity.values()):
            raise InputError("each `complexity` must be a positive number.")
        sides = (data.in_field("T"), data.in_field("E")) if self.te else (data, data)
        self.expansions: dict[str, Expansion] = {}
        own, others = (
            [self._expand(name, side) for name in names]
            for names, side in zip((self.emissions, self.times), sides, strict=True)
        )
        if len({one.galactic for one in own + others}) > 1:
            raise InputError("Galactic emissions and the others need separate components.")
        terms = self._chosen(self._candidates(own, others), sides)
        self.powers = [term for term in terms if term.kind in ("power", "rest")]
        self.linear = [term for term in terms if term.kind not in ("power", "rest")]
        self._dl = np.sqrt(own[0].dl * others[0].dl) if others else own[0].dl
        self._shape, self._galactic = own[0].shape, own[0].galactic
        self._prepare(len(sides[0].names), len(sides[1].names), len(data.modes))
        values = [
            Parameter(
                self._named(term),
                term.prior[0],
                prior=(term.prior[0], width),
                gauge=term.kind != "amplitude" and (term.kind != "roughness" or self._galactic),
            )
            for term, width in zip(self.linear, self.widths(self.complexity), strict=True)
        ]
        return values, [
            Parameter(
                self._named(t),
                t.spectrum * (not self.te and t.kind == "power"),
                prior=(t.prior[0] * t.spectrum, t.prior[1] * t.spectrum),
            )
            for t in self.powers
        ]

    def _named(self, term: Term) -> str:
        """The name of a term's parameter, which does not repeat the component's."""
        if term.name == self.name:
            return f"{self.name}_amplitude"
        return term.name if term.name.startswith(f"{self.name}_") else f"{self.name}_{term.name}"

    def _expand(self, name: str, data: Observation) -> Expansion:
        key = f"{name}_{data.spectra.fields[0]}"
        self.expansions[key] = Expansion(name, data, self.anchors.get(key))
        return self.expansions[key]

    def _candidates(self, own: list[Expansion], others: list[Expansion]) -> list[Term]:
        if others:
            return [term for pair in product(own, others) for term in cross_terms(*pair)]
        terms = [term for one in own for term in (*own_terms(one), *mask_terms(one))]
        if own[0].galactic:  # distinct populations of sources are independent
            terms += [term for pair in combinations(own, 2) for term in cross_terms(*pair)]
        return [*terms, *roughness_terms(own)]

    def _chosen(self, terms: list[Term], sides: tuple[Observation, Observation]) -> list[Term]:
        """The terms that the data could see. No other can move a result by much of its error."""
        if self.terms is not None:
            return [term for term in terms if term.name in self.terms]
        norms = []
        for side, laws in zip(sides, ([t.u for t in terms], [t.v for t in terms]), strict=True):
            copies = side.channel.size // len(side.names)
            inverse, columns = copies**2 * side.to_channels(side.rough_inverse), np.transpose(laws)
            norms.append(np.sum(columns * (inverse @ columns), axis=1))
        spectra = np.transpose([term.spectrum * term.prior[1] for term in terms])
        squares = sides[0].modes[:, None] * norms[0] * norms[1] * spectra**2
        by_bin = [term.kind == "rest" for term in terms]
        signal = np.sqrt(np.where(by_bin, squares.max(axis=0), squares.sum(axis=0)))
        return [
            term
            for term, sigmas in zip(terms, signal, strict=True)
            if term.kind in ("power", "amplitude")
            or sigmas * (FIRST_COMPLEXITY if term.kind in GROUPS else 1) > _VISIBLE
        ]

    def widths(self, complexity: Mapping) -> np.ndarray:
        """Give the widths of the priors on its global parameters.

        Parameters
        ----------
        complexity
            The factors for "moments" and "roughness".

        Returns
        -------
        ndarray
            A width for each parameter.
        """
        factors = dict.fromkeys(GROUPS, FIRST_COMPLEXITY) | dict(complexity)
        return np.array([term.prior[1] * factors.get(term.kind, 1.0) for term in self.linear])

    def _prepare(self, rows: int, columns: int, bins: int) -> None:
        """Lay the terms out as arrays."""

        def stacked(arrays: list[np.ndarray], size: int) -> np.ndarray:
            return np.reshape(arrays, (len(arrays), size)).T

        self._u, self._v = (
            stacked([getattr(term, side) for term in self.linear], size)
            for side, size in (("u", rows), ("v", columns))
        )
        self._free = Pairs(
            stacked([term.u for term in self.powers], rows),
            stacked([term.v for term in self.powers], columns),
        )
        self._spectra = stacked([term.spectrum for term in self.linear], bins)
        # A change of the SED of a bright emission is multiplied by that power itself.
        bright = {one.name for one in self.expansions.values() if one.anchor.bright}
        leads = {
            term.subject[0]: index
            for index, term in enumerate(self.powers)
            if term.subject and term.subject[0] in bright and not self.times
        }
        self._moved = np.zeros((len(self.linear), len(self.powers)))
        for index, term in enumerate(self.linear):
            if term.subject and term.subject[0] in leads:
                self._moved[index, leads[term.subject[0]]] = 1
                self._u[:, index], self._spectra[:, index] = term.subject[1].law, 0
        self._basis = self._outer(Pairs(self._u, self._v))
        self._slopes = self._v * self._spectra[:, None, :]

    def _outer(self, pairs: Pairs) -> np.ndarray:
        """``[term, channel × channel]``"""
        half = pairs.u.T[:, :, None] * pairs.v.T[:, None, :]
        return (half if self.te else half + half.mT).reshape(len(half), len(pairs.u) * len(pairs.v))

    def power_derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        if not self._moved.any():
            return self._free
        change = self._u * values @ self._moved
        return Pairs(self._free.u + change, self._free.v + change / 2)

    def matrix(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        total = self._spectra * values @ self._basis
        if self.powers:
            total += powers @ self._outer(self.power_derivatives(values, powers))
        return total.reshape(-1, len(self._u), len(self._v))

    def derivatives(self, values: np.ndarray, powers: np.ndarray) -> Pairs:
        if not self._moved.any():
            return Pairs(self._u, self._slopes)
        patterns = self.power_derivatives(values, powers).u * powers[:, None, :]
        return Pairs(self._u, self._slopes + patterns @ self._moved.T)

    def shape(self, values: np.ndarray) -> np.ndarray:
        return self._dl

    def law(self, values: np.ndarray) -> np.ndarray | None:
        if self.times or not self.powers:
            return None
        laws = {term.subject[0]: term.u.copy() for term in self.powers if term.subject}
        for term, value in zip(self.linear, values, strict=True):
            if term.subject and term.subject[0] in laws:
                laws[term.subject[0]] += value * term.subject[1].law
        return np.transpose(list(laws.values()))

    def level(self, values: np.ndarray) -> np.ndarray | None:
        if self._galactic or self.times:
            return None
        untilted = [not term.name.endswith(("_tilt", "_curvature")) for term in self.linear]
        entries = untilted * values * self._spectra[0] / self._shape[0] @ self._basis
        return entries.reshape(len(self._u), -1)

    def describe(self) -> str:
        if self.times:
            return f"{', '.join(self.emissions)} × {', '.join(self.times)}"
        texts = []
        for name in self.emissions:
            anchor = next((a for key, a in self.anchors.items() if key[:-2] == name), None)
            words = zip(("β = {:.2f}", "{:.1f} K"), anchor.centre if anchor else (), strict=False)
            about = ", ".join(text.format(value) for text, value in words)
            texts.append(f"{name} about {about}" if about else name)
        power = "free power in each bin" if self.emissions[0] in GALACTIC else "fixed shape"
        factors = [f"{group} × {factor:.2g}" for group, factor in self.complexity.items()]
        return "; ".join([" and ".join(texts), power, *factors])
