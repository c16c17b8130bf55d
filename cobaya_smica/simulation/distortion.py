"""What a detector's errors do to the sky, before its nominal beam and its noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.bins import Bins
from ..io.beams import gaussian_beam
from ..maps import harmonics
from ..sky.beams import beam_exponent
from .emissions import Emission, Realisation, as_rows
from .instruments import ERRORS, Detector
from .sky_maps import merged

_FIELDS = "TEB"


def with_errors(detectors: Sequence[Detector], rng: np.random.Generator) -> list[Detector]:
    """The detectors of one sky, with a Gaussian draw of their `scatter` added to their errors.

    It draws from a child of `rng`, so the sky and the noise are those of exact detectors.
    """
    own, drawn = rng.spawn(1)[0], []
    for detector in detectors:
        changes = {}
        for key in filter(detector.scatter.__contains__, ERRORS):
            draw = own.normal(0.0, detector.scatter[key])
            total = np.polynomial.polynomial.polyadd(getattr(detector, key), draw).tolist()
            changes[key] = tuple(total) if key.startswith("leakage") else total[0]
        drawn.append(replace(detector, **changes, scatter={}))  # type: ignore[arg-type]
    return drawn


def source_fields(fields: Sequence[str], detectors: Sequence[Detector], turned: bool) -> str:
    """The fields of the sky that reach maps of these `fields`, if the CMB is `turned` or not."""

    def any_has(key: str) -> bool:
        return any(detector.has(key) for detector in detectors)

    sources = set(fields)
    if sources != {"T"} and (turned or any_has("angle")):
        sources |= {"E", "B"}
    if ("E" in fields and any_has("leakage")) or ("B" in fields and any_has("leakage_b")):
        sources.add("T")
    return "".join(field for field in _FIELDS if field in sources)


def _rotation(degrees: float) -> np.ndarray:
    """``[field, field]``: Q + iU becomes exp(2iα) (Q + iU)."""
    cos, sin = np.cos(2 * np.radians(degrees)), np.sin(2 * np.radians(degrees))
    return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])


def _factors(detector: Detector, lmax: int) -> np.ndarray:
    """``[l, field, field]``"""
    factors = np.tile(_rotation(detector.angle), (lmax, 1, 1))
    x = beam_exponent(detector.fwhm, np.arange(lmax))
    for row, terms in enumerate((detector.leakage, detector.leakage_b), 1):
        factors[:, row, 0] = np.polynomial.polynomial.polyval(x, terms)
    factors[:, 1:] *= detector.efficiency
    true = gaussian_beam(detector.fwhm * (1 + detector.beam_error), lmax)
    beam = np.maximum(true, 1e-8) / detector.beam(lmax)
    return factors * (detector.gain * beam)[:, None, None]


@dataclass(frozen=True, eq=False)
class Distortion:
    """Each channel's T, E and B become ``factors[l, channel, field, field]`` times the sky's."""

    factors: np.ndarray

    @classmethod
    def of(cls, detectors: Sequence[Detector], lmax: int) -> "Distortion":
        return cls(np.stack([_factors(detector, lmax) for detector in detectors], axis=1))

    @classmethod
    def rotation(cls, degrees: float, channels: int, lmax: int) -> "Distortion":
        return cls(np.broadcast_to(_rotation(degrees), (lmax, channels, 3, 3)))

    @property
    def exact(self) -> bool:
        return bool(np.all(self.factors == np.eye(3)))

    def between(self, fields: Sequence[str], sources: Sequence[str]) -> np.ndarray:
        """``[l, channel, field, source]``"""
        rows, columns = ([_FIELDS.index(f) for f in side] for side in (fields, sources))
        return self.factors[:, :, rows][..., columns]

    def apply(
        self, dl: np.ndarray, fields: Sequence[str], sources: str, bins: Bins | None = None
    ) -> np.ndarray:
        """``[l, row, row]`` of the `fields`, from that of the `sources`; or the same by bin."""
        if self.exact and len(fields) == len(sources):
            return dl
        factors = self.between(fields, sources)
        if bins is not None:
            window = bins.window().toarray()
            factors = np.tensordot(window, factors[: window.shape[1]], 1)
        matrix = np.einsum("lcxy,cd->lxcyd", factors, np.eye(factors.shape[1]))
        matrix = matrix.reshape(len(dl), -1, dl.shape[1])
        return matrix @ dl @ matrix.mT

    def __call__(self, parts: Sequence[Emission]) -> list[Emission]:
        """The emissions as they are seen."""
        return list(parts) if self.exact else [_Distorted(parts, self)]


@dataclass(frozen=True, eq=False)
class _Distorted:
    parts: Sequence[Emission]
    distortion: Distortion

    def mean(self) -> Mapping[str, np.ndarray]:
        total = np.sum([as_rows(part.mean(), _FIELDS) for part in self.parts], axis=0)
        dl = self.distortion.apply(total, _FIELDS, _FIELDS)
        dl = dl.reshape(len(dl), 3, dl.shape[1] // 3, 3, -1)
        return {x + y: dl[:, i, :, j] for i, x in enumerate(_FIELDS) for j, y in enumerate(_FIELDS)}

    def draw(self, fields: str, nside: int, rng: np.random.Generator) -> Realisation:
        leaks = fields == "EB" and self.distortion.between(fields, "T").any()
        sources = _FIELDS if leaks else fields
        drawn = [part.draw(sources, nside, rng) for part in merged(self.parts)]
        factors = self.distortion.between(fields, sources)

        def realisation(channel: int) -> np.ndarray:
            alm = np.sum([one(channel) for one in drawn], axis=0)
            mixed = factors[:, channel].transpose(1, 2, 0)
            return np.array([sum(map(harmonics.filtered, alm, row)) for row in mixed])

        return realisation
