"""The description of a fit: components, and the choices that apply to all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from ..data.matrices import Form
from .component import Component
from .response import Response


@dataclass(frozen=True)
class Model:
    """A sum of components.

    Attributes
    ----------
    components
        If none are given, the default ones for the channels.
    preset
        "parametric" or "blind", for one of those models, to which any `components` are added.
    change
        New options for the default's or a preset's components, by name. None removes one.
    calibration
        The width of the Gaussian prior on each channel's gain, about 1: `math.inf` for free
        gains and 0 for none. The default is 0.02 with the default's or a preset's
        components, unless the data's covariance holds the calibration; and else 0.
    efficiency
        The same for the gains of E and of B. The default is `calibration` if that is given, and
        else 0.05 in E with the default components.
    beams, leakage, angles, birefringence, band_shifts
        The widths of the priors on those responses, in the same way: fractions, but degrees for
        the two rotations. The default and the presets fit the first three where the data allow,
        and leave the first two widths to the data, as "auto" does.
    responses
        Any others, or those with more options. One replaces the default of its kind.
    fields
        The field of a component, by its name. Any other is repeated in each field of the data.
    correlated
        Whether the foregrounds of T and of E are correlated.
    correlated_noise
        Pairs of channels that share noise, for data without splits. Splits measure it.
    calibration_lmax
        If given, the gains come from a separate fit below this multipole, and are then fixed.
        Umiltà et al. use the first two peaks, which end at about 700.
    reference
        The channel whose gain is 1. The default is the nearest to 143 GHz.
    fixed
        Values by parameter name; ``*`` and ``?`` match several. A power takes one value or one
        for each bin.
    priors
        The mean and width of a Gaussian prior, by name in the same way.
    form
        Which matrices are fitted. The default is "debiased" for spectra that came without their
        noise, "split" if there are splits, and else "coadded".
    criterion
        The default is "kullback_leibler" where the matrices are sample covariances, and else
        "gaussian".
    mask_exponent
        Of the Gaussian criterion's covariance, if masks differ. By default it is estimated.
    smooth
        Whether errors allow for the scatter of the estimated powers. The papers take them at the
        estimate.
    split_errors
        Whether errors count the scatter of the subtracted noise. Umiltà et al. leave it out.
    complete_errors
        Whether the band powers' full covariance holds all that the foregrounds can do, as with the
        default and the presets. The likelihood's nuisance terms then take their priors from it.
    """

    components: Sequence[Component] = ()
    _: KW_ONLY
    preset: Literal["parametric", "blind"] | None = None
    change: Mapping[str, Mapping[str, Any] | None] = field(default_factory=dict)
    calibration: float | None = None
    efficiency: float | None = None
    beams: float | Literal["auto"] | None = None
    leakage: float | Sequence[float] | Literal["auto"] | None = None
    angles: float | None = None
    birefringence: float | None = None
    band_shifts: float | None = None
    responses: Sequence[Response] = ()
    fields: Mapping[str, str] = field(default_factory=dict)
    correlated: bool = True
    correlated_noise: Sequence[tuple[str, str]] = ()
    calibration_lmax: int | None = None
    reference: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    form: Form | None = None
    criterion: Literal["kullback_leibler", "gaussian"] | None = None
    mask_exponent: float | None = None
    smooth: bool = True
    split_errors: bool = True
    complete_errors: bool = False

    @property
    def is_default(self) -> bool:
        """Whether the components are left to the default."""
        return not (self.components or self.preset)

    @property
    def first_exponent(self) -> float:
        """The masks' exponent to use until it has been estimated."""
        return 0.5 if self.mask_exponent is None else self.mask_exponent

    def describe(self) -> str:
        """A line on each component, and on the gains, the fixed values and the priors."""
        lines = [f"{component.name}: {component.describe()}" for component in self.components]
        for name in ("calibration", "efficiency"):
            if width := getattr(self, name):
                prior = f", with priors of {width:.2%}" if width < 1e9 else ""
                where = f" below l = {self.calibration_lmax}" if self.calibration_lmax else ""
                lines.append(f"{name}: gains fitted{where} relative to {self.reference}{prior}")
        lines += [f"fixed: {', '.join(self.fixed)}"] if self.fixed else []
        lines += [f"priors: {', '.join(self.priors)}"] if self.priors else []
        return "\n".join(lines)
