"""Instruments: channels with beams, bandpasses and noise."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._util.errors import InputError, blame, suggest
from ..data.channel import Channel
from ..io.bandpass_table import read_bandpass
from ..io.beams import gaussian_beam
from ..sky.bandpass import Bandpass, Convention
from ..sky.shapes import dl_factor

ERRORS = {
    "gain": 1.0,
    "efficiency": 1.0,
    "beam_error": 0.0,
    "leakage": 0.0,
    "leakage_b": 0.0,
    "angle": 0.0,
    "band_shift": 0.0,
}
"""What can be wrong with a detector, and the value of each if it is not."""


@dataclass(frozen=True)
class Detector:
    """Frequency in GHz, beam FWHM in arcmin, and the noise of the full survey in µK arcmin.

    Attributes
    ----------
    noise_pol
        That of Q and of U. By default it is √2 times that of I.
    depth
        How many times longer the ecliptic poles are observed than its equator.
    knee, slope, knee_pol, slope_pol
        The white noise's C_l is multiplied by 1 + (l / knee)^slope, in T and in polarisation.
    tube, correlation
        The 1/f noise of detectors that name one `tube` has this correlation within each split.
    bandwidth
        The width of a top hat in intensity, over the frequency.
    bandpass, response
        In its place, a table's path, and its convention as for `read_bandpass`.
    gain, efficiency
        The first multiplies the sky in its maps, and the second multiplies Q and U again. The
        analysis is told of neither, nor of the errors below.
    beam_error, band_shift
        The fractions by which its true beam is wider, and its true band is higher.
    leakage, leakage_b
        E and B gain Σ_k c_k (lσ)^2k times T, where σ is the beam's width. These are the c_k.
    angle
        The rotation of its polarisation, in degrees.
    scatter
        By the name of any of those errors, the width of a Gaussian that is added anew to each sky.
    """

    name: str
    frequency: float
    fwhm: float
    noise: float
    noise_pol: float | None = None
    depth: float = 1.0
    _: KW_ONLY
    knee: float = 0.0
    slope: float = -3.5
    knee_pol: float = 0.0
    slope_pol: float = -1.4
    tube: str | None = None
    correlation: float = 0.0
    bandwidth: float = 0.0
    bandpass: str | None = None
    response: Convention | None = None
    gain: float = 1.0
    efficiency: float = 1.0
    beam_error: float = 0.0
    leakage: float | tuple[float, ...] = 0.0
    leakage_b: float | tuple[float, ...] = 0.0
    angle: float = 0.0
    band_shift: float = 0.0
    scatter: dict[str, float | tuple[float, ...]] = field(default_factory=dict, hash=False)
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True}

    def __post_init__(self) -> None:
        if not (self.fwhm >= 0 and min(self.noise, self.level("E"), self.depth) > 0):
            raise InputError(f"detector {self.name}: its beam, noise and depth must be positive.")
        faults = {
            "a `knee` is a multipole. Give 0 or more.": not (self.knee >= 0 and self.knee_pol >= 0),
            "1/f noise falls with l. Give a negative `slope`.": not (
                self.slope < 0 and self.slope_pol < 0
            ),
            "give a `correlation` from 0 to 1.": not 0 <= self.correlation <= 1,
            "a `correlation` is that of 1/f noise within a `tube`. Name the tube, and give a "
            "`knee`.": self.correlation and not (self.tube and (self.knee or self.knee_pol)),
            "`bandwidth` is a fraction of the frequency. Give from 0 to 1.": not (
                0 <= self.bandwidth <= 1
            ),
            "give `bandwidth` or `bandpass`, not both.": self.bandwidth and self.bandpass,
            "`response` has no effect without `bandpass`. Remove it.": self.response
            and not self.bandpass,
        }
        for text, found in faults.items():
            if found:
                raise InputError(f"detector {self.name}: {text}")
        with blame(f"detector {self.name}"):
            self._check_errors()

    def _check_errors(self) -> None:
        for key in self.scatter.keys() - ERRORS.keys():
            raise InputError(f"`scatter.{key}` is not a known key. {suggest(key, ERRORS)}")
        for key, exact in ERRORS.items():
            error, width = np.subtract(getattr(self, key), exact), self.scatter.get(key, 0.0)
            if not (error.size and np.size(width)) or (np.ndim(width) and "leakage" not in key):
                raise InputError(f"give one number for `{key}`, and for its `scatter`.")
            limit, unit = (90, "in degrees") if key == "angle" else (0.9, "as a fraction")
            if not (
                np.all(np.abs(error) <= limit) and 0 <= np.min(width) <= np.max(width) <= limit / 6
            ):
                raise InputError(
                    f"`{key}` must be within {limit} of {exact:g}, and its `scatter` from 0 to "
                    f"{limit / 6:g}. Give them {unit}."
                )

    def has(self, error: str) -> bool:
        """Whether it has one of the `ERRORS`, or may have on some skies."""
        given = np.not_equal(getattr(self, error), ERRORS[error])
        return bool(given.any() or np.any(self.scatter.get(error, 0.0)))

    @property
    def true_channel(self) -> Channel:
        """The band through which it sees the sky."""
        return self.channel.shifted(self.band_shift)

    @cached_property
    def channel(self) -> Channel:
        band = None
        if self.bandpass:
            with blame(f"detector {self.name}"):
                band = read_bandpass(self.bandpass, self.frequency, response=self.response)
        elif self.bandwidth:
            # The centres of equal cells, each of which the quadrature gives its whole width
            cells = (np.arange(100) - 49.5) / 100
            band = Bandpass(self.frequency * (1 + self.bandwidth * cells), np.ones(cells.size))
        return Channel(self.name, self.frequency, bandpass=band, fwhm=self.fwhm)

    def level(self, field: str) -> float:
        if field == "T":
            return self.noise
        return np.sqrt(2) * self.noise if self.noise_pol is None else self.noise_pol

    def _white_dl(self, lmax: int, field: str) -> np.ndarray:
        return np.radians(self.level(field) / 60) ** 2 * dl_factor(np.arange(lmax))

    def red_dl(self, lmax: int, field: str) -> np.ndarray:
        """The 1/f noise of its map, from l = 0. It has no monopole and no dipole."""
        knee, slope = (self.knee, self.slope) if field == "T" else (self.knee_pol, self.slope_pol)
        ell = np.arange(lmax)
        return self._white_dl(lmax, field) * (knee / np.maximum(ell, 1)) ** -slope * (ell > 1)

    def beam(self, lmax: int) -> np.ndarray:
        """B_l, with a floor that keeps the noise finite once it is removed."""
        return np.maximum(gaussian_beam(self.fwhm, lmax), 1e-8)

    def noise_dl(self, lmax: int, field: str = "T") -> np.ndarray:
        """The noise of its map, with the beam removed, from l = 0."""
        return (self._white_dl(lmax, field) + self.red_dl(lmax, field)) / self.beam(lmax) ** 2

    def variance(self, height: np.ndarray) -> np.ndarray:
        """The noise's variance over its mean, at these sines of ecliptic latitude."""

        def unscaled(z: np.ndarray) -> np.ndarray:
            return 1 / (1 + (self.depth - 1) * (z * z) ** 2)

        return unscaled(height) / float(unscaled(np.arange(0.0005, 1, 0.001)).mean())


PLANCK_HFI = (
    Detector("100", 100, 9.66, 77.4, 117.6),
    Detector("143", 143, 7.22, 33.0, 70.2),
    Detector("217", 217, 4.90, 46.8, 105.0),
    Detector("353", 353, 4.92, 153.6, 438.6),
    # These two had no polarimeters.
    Detector("545", 545, 4.67, 819.0, 1e7),
    Detector("857", 857, 4.22, 30089.0, 1e9),
)

# The first year's noise per observation in µK, by band: frequency, FWHM, and a typical number of
# observations in a pixel of 6.87 arcmin.
_WMAP = {
    "Q": (40.7, 29.0, 400, (2267, 2156)),
    "V": (60.8, 20.0, 500, (3288, 2937)),
    "W": (93.5, 13.0, 700, (5852, 6533, 6880, 6725)),
}
WMAP = tuple(
    Detector(f"{band}{number}", frequency, fwhm, 6.87 * noise / hits**0.5)
    for band, (frequency, fwhm, hits, levels) in _WMAP.items()
    for number, noise in enumerate(levels, 1)
)

# Frequency, FWHM and polarised noise, after the LiteBIRD Collaboration (2023, PTEP 042F01)
LITEBIRD = tuple(
    Detector(str(frequency), frequency, fwhm, noise / 2**0.5, noise)
    for frequency, fwhm, noise in zip(
        (40, 50, 60, 68, 78, 89, 100, 119, 140, 166, 195, 235, 280, 337, 402),
        (70.5, 58.5, 51.1, 47.1, 43.8, 41.5, 37.8, 33.6, 30.8, 28.9, 28.0, 24.7, 22.5, 20.9, 17.9),
        (37.4, 33.5, 21.3, 16.9, 12.1, 11.3, 6.6, 4.6, 4.8, 5.6, 5.9, 10.8, 13.8, 22.0, 47.5),
        strict=True,
    )
)

# The Simons Observatory's baseline (Ade et al. 2019, section 2.2, and its noise calculator).
# By band: frequency, tube, and a top hat as wide as its bandpass, (∫τ dν)² / ν ∫τ² dν.
_SO_BANDS = (
    (27, "LF", 0.21),
    (39, "LF", 0.49),
    (93, "MF", 0.34),
    (145, "MF", 0.29),
    (225, "UHF", 0.28),
    (280, "UHF", 0.22),
)
# On 40% of the sky. The knees in T are where the calculator's atmosphere meets its white noise.
SO_LAT = tuple(
    Detector(
        str(nu), nu, fwhm, noise, knee=knee, knee_pol=700, tube=tube, correlation=0.9, bandwidth=w
    )
    for (nu, tube, w), fwhm, noise, knee in zip(
        _SO_BANDS,
        (7.4, 5.1, 2.2, 1.4, 1.0, 0.9),
        (71, 36, 8.0, 10, 22, 54),
        (408, 462, 1793, 2725, 3441, 2477),
        strict=True,
    )
)
# On 10% of the sky, with the pessimistic knees. The forecast has no atmosphere in T for these.
SO_SAT = tuple(
    Detector(str(nu), nu, fwhm, noise, knee_pol=knee, slope_pol=slope, tube=tube, bandwidth=w)
    for (nu, tube, w), fwhm, noise, knee, slope in zip(
        _SO_BANDS,
        (91, 63, 30, 17, 11, 9),
        (35, 21, 2.6, 3.3, 6.3, 16),
        (30, 30, 50, 50, 70, 100),
        (-2.4, -2.4, -2.5, -3, -3, -3),
        strict=True,
    )
)

INSTRUMENTS: dict[str, Sequence[Detector]] = {
    "planck": PLANCK_HFI[:5],
    "planck_857": PLANCK_HFI,
    "planck_pol": PLANCK_HFI[:4],
    "wmap": tuple(replace(detector, depth=4.0) for detector in WMAP),
    "litebird": LITEBIRD,
    "so_lat": SO_LAT,
    "so_sat": SO_SAT,
}
