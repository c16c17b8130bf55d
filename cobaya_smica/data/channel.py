"""A frequency channel."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from math import log

from .._util.errors import InputError, suggest
from ..sky.bandpass import Bandpass, gigahertz
from ..sky.sed import KINDS


def parse_fields(fields: str | Sequence[str]) -> tuple[str, ...]:
    """Any of T, E and B, in that order, from "TE" or ["T", "E"]."""
    letters = "".join(fields).upper().replace(",", "").replace(" ", "")
    if not letters or set(letters) - set("TEB"):
        raise InputError(f"`fields` cannot be {fields}. Give any of T, E and B.")
    return tuple(name for name in "TEB" if name in letters)


@dataclass(frozen=True)
class Channel:
    """One frequency channel or detector.

    Parameters
    ----------
    name
        Appears in the names of parameters.
    frequency
        In GHz.
    fsky
        The effective sky fraction of its mask, for counting modes.
    fsky_pol
        That of its mask in polarisation, if it differs.
    lmin, lmax
        Only whole bins with ``lmin <= l < lmax`` are fitted in this channel.
    bandpass
        SEDs are integrated over it; without one they are taken at `frequency`.
    effective_frequencies
        In place of a bandpass, the frequency at which to take each kind of SED:
        "modified_blackbody", "power_law" or "thermal_sz".
    fields
        Those of T, E and B that it has, if the other channels have more.
    splits
        How many it has, if the other channels have more.
    survey
        Names its footprint, if the channels are not all on one patch of sky.
    fwhm
        The width in arcmin of the beam that has been removed. It sets the scale of beam errors.
    """

    name: str
    frequency: float
    _: KW_ONLY
    fsky: float = 1.0
    fsky_pol: float | None = None
    lmin: int | None = None
    lmax: int | None = None
    bandpass: Bandpass | None = None
    effective_frequencies: Mapping[str, float] = field(default_factory=dict, hash=False)
    fields: str = "TEB"
    splits: int | None = None
    survey: str | None = None
    fwhm: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"channel {self.name!r}: its name must be text. Put it in quotes.")
        object.__setattr__(self, "frequency", gigahertz(self.frequency))
        if not 0.01 <= self.frequency <= 10_000:
            raise InputError(
                f"channel {self.name}: a frequency of {self.frequency:g} is out of range. "
                "Give `frequency` in GHz."
            )
        object.__setattr__(self, "fields", "".join(parse_fields(self.fields)))
        if self.splits is not None and self.splits < 1:
            raise InputError(f"channel {self.name}: `splits` must be at least 1.")
        if self.fwhm is not None and not 0 <= self.fwhm < 10_800:
            raise InputError(f"channel {self.name}: give `fwhm` in arcmin, or 0 for no beam.")
        for kind, frequency in self.effective_frequencies.items():
            if kind not in KINDS:
                raise InputError(
                    f"channel {self.name}: there is no SED '{kind}'. {suggest(kind, KINDS)}"
                )
            if not 0.7 < frequency / self.frequency < 1.4:
                raise InputError(
                    f"channel {self.name}: its effective frequency of {frequency:g} is far from "
                    f"{self.frequency:g} GHz. Give this channel's own, in GHz."
                )
        for key, letter in (("fsky", "T"), ("fsky_pol", "E")):
            if not 0 < (fsky := self.fsky_in(letter)) <= 1:
                raise InputError(
                    f"channel {self.name}: `{key}` is {fsky:g}. Give a fraction above 0, up to 1."
                )
        if self.bandpass is not None:
            centre = self.bandpass.weights @ self.bandpass.frequency
            if not 0.7 < centre / self.frequency < 1.4:
                raise InputError(
                    f"channel {self.name}: its bandpass is centred on {centre:.4g}, far from "
                    f"{self.frequency:g} GHz. Give this channel's `bandpass`, in GHz."
                )

    def shifted(self, fraction: float) -> "Channel":
        """Move the channel's band.

        Parameters
        ----------
        fraction
            The relative rise of all its frequencies.

        Returns
        -------
        Channel
            A copy with the new frequencies.
        """
        if not fraction:
            return self
        factor, band = 1 + fraction, self.bandpass
        return replace(
            self,
            frequency=factor * self.frequency,
            bandpass=band and Bandpass(factor * band.frequency, band.transmission),
            effective_frequencies={k: factor * nu for k, nu in self.effective_frequencies.items()},
        )

    def fsky_in(self, field: str) -> float:
        """Give the effective sky fraction of one field's mask.

        Parameters
        ----------
        field
            "T", "E" or "B".

        Returns
        -------
        float
            `fsky_pol` for E and B if it is given, and otherwise `fsky`.
        """
        return self.fsky if field == "T" or self.fsky_pol is None else self.fsky_pol


def nearest_to_143(channels: Sequence[Channel]) -> Channel:
    """The usual reference for calibration: the channel nearest to the foregrounds' minimum."""
    return min(channels, key=lambda channel: abs(log(channel.frequency / 143)))
