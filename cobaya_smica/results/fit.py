"""The result of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError
from .._util.shown import Shown
from ..data.bandpowers import BandPowers
from ..data.channel import Channel
from ..data.layout import channel_index
from ..data.verdict import Verdict
from . import derived, diagnosis, instrument
from .bandpowers import cmb_bandpowers
from .derived import Estimate, Spectrum
from .montecarlo import MismatchBands, mismatch_bands, subset_mismatch
from .optimum import Optimum

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Fit(Optimum, Shown):
    """A converged fit: its band powers, its parameters, its components and its verdict.

    It comes from `fit` or from `load_fit`.

    Attributes
    ----------
    goodness
        The `chi2`, `dof` and `pte`; and in each bin, the `mismatch` and its `expected` value.
    criterion
        What was minimised: "kullback_leibler" or "gaussian".
    spectra, model
        What was fitted. The model has every default filled in.
    """

    def __repr__(self) -> str:
        names = ", ".join(component.name for component in self.model.components)
        return f"<Fit of {names}: chi² {self.chi2:.1f} for {self.dof:.1f} degrees of freedom>"

    @property
    def chi2(self) -> float:
        """The chi² of all the spectra."""
        return self.goodness.chi2

    @property
    def dof(self) -> float:
        """The degrees of freedom. A parameter that its prior decides counts for little."""
        return self.goodness.dof

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the fit can be trusted, and if not, where it fails and the likely causes."""
        return diagnosis.judge(self, self.pair_pulls)

    @cached_property
    def pair_pulls(self) -> np.ndarray:
        """``[bin, pair]``: each spectrum less what the others predict, in σ."""
        return diagnosis.pair_pulls(self)

    @cached_property
    def bandpowers(self) -> BandPowers:
        """The CMB's band powers."""
        if not self.has_bandpowers:
            raise InputError("the model has no free CMB, so no band powers. Add a `cmb` component.")
        return cmb_bandpowers(self, self.verdict)

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        """The `value` and `sigma` of each global parameter, by name. A fixed one has no error.

        Those that depend on an arbitrary choice, such as the scale of a free SED, are left out.
        """
        table, sigma = self.problem.values, np.zeros(self.free.size)
        sigma[self.free] = np.sqrt(np.diag(self.errors.values))
        return {
            table.names[i]: Estimate(float(self.point.values[i]), float(sigma[i]))
            for i in np.flatnonzero(~table.gauge)
        }

    def values(self, pattern: str = "*") -> dict[str, Any]:
        """Give fitted values in the form that another model's `fixed` takes.

        Parameters
        ----------
        pattern
            The names to match, with ``*`` and ``?``.

        Returns
        -------
        dict
            A number for each global parameter, and an array over bins for each power.
        """
        return self.point.matching(pattern, self.problem.values.names + self.problem.powers.names)

    def channels_in(self, field: str) -> tuple[Channel, ...]:
        """List the channels that have a field.

        Parameters
        ----------
        field
            "T", "E" or "B".

        Returns
        -------
        tuple of Channel
            In the order of `law` and `level`, for a component of that field.
        """
        return self.problem.data.in_field(field).spectra.channels

    def law(self, component: str) -> Estimate:
        """Give a component's SEDs, in thermodynamic units and equal to 1 at their pivots.

        For shot noise it is the square root of the populations' summed D_3000.

        Parameters
        ----------
        component
            Its name, as in the `summary`.

        Returns
        -------
        Estimate
            The `value` and its `sigma`, each as ``[channel, source]``.
        """
        return derived.estimate(self, self.problem.part(component), "law")

    def level(self, component: str) -> Estimate:
        """Give D_3000 in µK² for a component that has a fixed angular shape.

        Parameters
        ----------
        component
            Its name, as in the `summary`.

        Returns
        -------
        Estimate
            The `value` and its `sigma`, each as ``[channel, channel]``.
        """
        return derived.estimate(self, self.problem.part(component), "level")

    def spectrum(
        self,
        component: str,
        channel: str,
        other: str | None = None,
        *,
        cosmic_variance: bool = True,
    ) -> Spectrum:
        """Give a component's spectrum in one channel, or between two.

        Parameters
        ----------
        component
            Its name, as in the `summary`.
        channel, other
            The names of the channels. With no `other`, it is the auto-spectrum.
        cosmic_variance
            If false, the errors are those on this sky's own power.

        Returns
        -------
        Spectrum
            Its `ell`, `dl` in µK², `sigma` and `covariance`. `rebin` widens its bins.
        """
        part = self.problem.part(component)
        if part.component.instrumental:
            a, b = (self.problem.data.row_index(name) for name in (channel, other or channel))
        else:
            a, b = (
                channel_index(self.channels_in(field), name)
                for field, name in zip(part.spectrum, (channel, other or channel), strict=True)
            )
        return derived.spectrum(self, part, a, b, cosmic_variance=cosmic_variance)

    def cmb_index(self, calibration: float | np.ndarray = 0.0) -> Estimate:
        """Test whether the CMB is a blackbody, if its SED or the gains were fitted.

        Parameters
        ----------
        calibration
            The relative error of each channel's calibration.

        Returns
        -------
        Estimate
            The `value` and `sigma` of α in an SED ∝ ν^α, which is 0 for a blackbody.
        """
        return derived.cmb_index(self, calibration)

    def mismatch(self, channels: Sequence[str] = ()) -> np.ndarray:
        """Compute the mismatch between the data and the model.

        Parameters
        ----------
        channels
            The names of the channels whose spectra count. By default, all.

        Returns
        -------
        ndarray
            The mismatch in each bin.
        """
        return subset_mismatch(self, self.problem, self.point, channels) / self.problem.data.scatter

    def mismatch_bands(
        self, channels: Sequence[str] = (), *, draws: int = 100, seed: int = 0
    ) -> MismatchBands:
        """Compare the mismatch with those of simulations of the model, each fitted in turn.

        Parameters
        ----------
        channels
            The names of the channels whose spectra count. By default, all.
        draws, seed
            The number of simulations, and their random seed.

        Returns
        -------
        MismatchBands
            The `mismatch` in each bin, its `expected` value and central `interval`, and the `pte`
            of its sum.
        """
        return mismatch_bands(self, [channels], draws=draws, seed=seed)[0]

    def plot(self, kind: str = "components") -> "Figure":
        """Draw one view of the fit.

        Parameters
        ----------
        kind
            "components", "seds", "bandpowers", "mismatch" or "pairs": see `plot_fit`.

        Returns
        -------
        Figure
            A matplotlib figure.
        """
        from .. import plot_fit

        return plot_fit(self, kind)

    def summary(self) -> str:
        """The model and the goodness of fit, in words."""
        criterion = {"gaussian": "Gaussian", "kullback_leibler": "Kullback-Leibler"}[self.criterion]
        lines = [self.model.describe(), *instrument.describe(self)]
        lines.append(f"criterion: {criterion}, on {self.model.form} matrices")
        if self.spectra.covariance:
            lines[-1] += ", with the covariance that came with them"
        if self.mask_exponent is not None:
            origin = "estimated" if self.model.mask_exponent is None else "given"
            lines.append(f"mask exponent: {self.mask_exponent:.2f} ({origin})")
        return "\n".join([*lines, f"converged in {self.steps} steps: {self.goodness.summary()}"])
