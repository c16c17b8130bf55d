"""How CAMB's spectra depend on its own numerical settings.

They move by a few parts in 10⁴ with its lmax and when sigma8 is asked for, and by far more at high
l with `lens_potential_accuracy`. To agree with the camb theory on any one yaml, the emulator adds
the shift that CAMB shows at the centre of the core.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .sheet import interpolate, knots

ACCURACY = "lens_potential_accuracy"
K_ETA = 18000.0
"""CAMB's largest k η₀ for each unit of `lens_potential_accuracy`."""


class Variant(NamedTuple):
    """CAMB, run for multipoles below `lmax` with wavenumbers up to k η₀ = `accuracy` × `K_ETA`.

    An emulator that was trained at a single accuracy, whatever it is, labels it 1.
    """

    lmax: int
    accuracy: float
    sigma8: bool

    @property
    def knots(self) -> np.ndarray:
        """Where its shifts are stored."""
        if self.lmax <= 3001:
            return knots(self.lmax)
        return np.union1d(knots(3001), knots(self.lmax, 3000, step=24))


def fixes_accuracy(settings: Mapping[str, object]) -> bool:
    """Whether any of CAMB's settings decides its largest wavenumber, or how it lenses."""
    others = "max_eta_k", "k_eta_fac", "lens_k_eta_reference", "lens_output_margin", "nonlinear"
    return any(name in settings for name in (ACCURACY, *others))


def effective_accuracy(stated: float | None, lmax: int) -> float:
    """The `Variant.accuracy` of CAMB's `set_for_lmax`, given its `lens_potential_accuracy`."""
    default = max(4.0, (lmax - 1 - 1500) / 500)
    return max(default if stated is None else stated, 2.5 * (lmax - 1 + 200) / K_ETA)


def weights(nodes: Sequence[float], accuracy: float) -> dict[float, float]:
    """The weights of linear interpolation between accuracies, which is constant beyond them.

    The lensing power that CAMB leaves out falls about as accuracy^-2.3, so that is the variable.
    """
    nodes = sorted(nodes)
    x = -(np.array(nodes, dtype=float) ** -2.3)
    unit = zip(nodes, np.eye(len(nodes)), strict=True)
    return {node: float(np.interp(-(accuracy**-2.3), x, row)) for node, row in unit}


@dataclass(frozen=True, eq=False)
class Shifts:
    """What each variant adds to the sheets of the spectra, at the centre of the core.

    `stored` has a few accuracies at each lmax, with and without sigma8, and many at the highest
    lmax. Its values are ``{spectrum: [knot]}``, relative to one of the variants.
    """

    stored: Mapping[Variant, Mapping[str, np.ndarray]]

    @property
    def accuracies(self) -> list[float]:
        return sorted({variant.accuracy for variant in self.stored})

    def __call__(self, name: str, variant: Variant, size: int) -> np.ndarray:
        """The shift of a spectrum for l below `size`. The next higher lmax stands for any other."""
        if not any(name in spectra for spectra in self.stored.values()):
            return np.zeros(size)
        top = max(one.lmax for one in self.stored)
        end = min(one.lmax for one in self.stored if one.lmax >= variant.lmax)
        wanted = Variant(end, variant.accuracy, variant.sigma8)
        ell = wanted.knots
        if wanted in self.stored:
            values = self.stored[wanted][name].astype(float)
        else:
            nodes = self.accuracies
            curve = np.array([self.stored[Variant(top, a, True)][name] for a in nodes], float)
            curve = interpolate(Variant(top, 1, True).knots, curve, ell)
            values = interpolate(np.log(nodes), curve.T, np.log([variant.accuracy]), order=4)[:, 0]
            known = [one.accuracy for one in self.stored if one.lmax == end and not one.sigma8]
            for node, weight in weights(known, variant.accuracy).items():
                here = self.stored[wanted._replace(accuracy=node)][name]
                values += weight * (here - curve[nodes.index(node)])
        return np.r_[0, 0, interpolate(ell, values, np.arange(2, size))]
