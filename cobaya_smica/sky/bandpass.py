"""The transmission of a channel against frequency."""

from collections.abc import Mapping
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from .._util.errors import InputError

Convention = Literal["intensity", "rayleigh_jeans"]


def gigahertz(frequency: Any) -> Any:
    """Numbers as they are, and an astropy frequency, wavenumber or wavelength in GHz."""
    if not hasattr(frequency, "unit") or frequency.unit is None:
        return frequency
    from astropy import units

    if not frequency.unit.is_equivalent("GHz", units.spectral()):
        raise InputError(f"a frequency cannot be in '{frequency.unit}'. Give it in GHz.")
    return units.Quantity(frequency).to_value("GHz", units.spectral())


@dataclass(frozen=True, eq=False)
class Bandpass:
    """The transmission of a channel, over which SEDs are integrated.

    Attributes
    ----------
    frequency
        In GHz, or as an astropy Quantity.
    transmission
        Of any normalisation. It is kept per unit intensity.
    response
        Whether the transmission that you give is per unit "intensity" (Planck HFI) or per unit
        "rayleigh_jeans" temperature (Planck LFI, WMAP, LiteBIRD).
    """

    frequency: np.ndarray
    transmission: np.ndarray
    response: InitVar[Convention] = "intensity"

    def __post_init__(self, response: Convention) -> None:
        if response not in ("intensity", "rayleigh_jeans"):
            raise InputError(
                f"`response` cannot be '{response}'. Give intensity or rayleigh_jeans."
            )
        frequency = np.asarray(gigahertz(self.frequency), dtype=float)
        transmission = np.asarray(self.transmission, dtype=float)
        if frequency.ndim != 1 or frequency.shape != transmission.shape or frequency.size < 2:
            raise InputError("a bandpass needs two or more pairs of frequency and transmission.")
        if not np.isfinite([frequency, transmission]).all() or transmission.sum() <= 0:
            raise InputError("a bandpass must be finite, with a positive total transmission.")
        order = np.argsort(frequency)
        order = order[frequency[order] > 0]
        frequency, transmission = frequency[order], transmission[order]
        if frequency.size < 2 or frequency[0] == frequency[-1]:
            raise InputError("a bandpass needs two or more positive frequencies.")
        if frequency.size > 2 and np.ptp(ratio := transmission / frequency) < 1e-3 * ratio.mean():
            raise InputError(
                "the transmission is proportional to the frequency, as a wavenumber is. "
                "Give the `column` of the transmission."
            )
        if response == "rayleigh_jeans":  # T_RJ goes as I_ν / ν²
            transmission = transmission * (frequency[transmission.argmax()] / frequency) ** 2
        object.__setattr__(self, "frequency", frequency)
        object.__setattr__(self, "transmission", transmission)

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Fewer frequencies and weights, which integrate any smooth SED to a part in 10⁵."""
        cell = np.unique(np.floor(np.log(self.frequency) / 1e-3), return_inverse=True)[1]
        size = np.bincount(cell, np.abs(self.weights))
        keep = size > 1e-15
        centres = np.bincount(cell, np.abs(self.weights) * self.frequency)[keep] / size[keep]
        return centres, np.bincount(cell, self.weights)[keep]

    @cached_property
    def weights(self) -> np.ndarray:
        """Quadrature weights at `frequency`, which sum to 1."""
        weights = self.transmission * np.gradient(self.frequency)
        return weights / weights.sum()


class Band(Protocol):
    """What an SED needs of a channel: its frequency in GHz, and what is known of its band."""

    @property
    def frequency(self) -> float: ...

    @property
    def bandpass(self) -> Bandpass | None: ...

    @property
    def effective_frequencies(self) -> Mapping[str, float]: ...
