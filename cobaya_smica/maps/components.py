"""Maps of the fitted components (Patanchon et al. 2005, section 3.5)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._util.errors import InputError
from .._util.files import PathLike
from .._util.progress import Reporter, Warner
from .._util.shown import Shown
from ..data.layout import channel_index, row_lmax
from ..io.beams import gaussian_beam
from ..results.filters import Filter, component_filters
from ..results.fit import Fit
from . import harmonics
from .car import Car
from .coverage import Coverage
from .filtered_spectra import note_unequal_filters
from .frames import rotate_alm
from .grid import Grid
from .healpix import Healpix
from .map_file import write_file
from .regrid import regrid
from .survey import Group, Survey

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EDGE = 0.25  # of the mask's peak: a map is not divided by less
_TAPER = 0.1  # of the l range, over which the output beam falls to zero
_TASK = "Filtering the maps"


@dataclass(frozen=True, eq=False)
class ComponentMap(Shown):
    """A component as it is seen in one channel, in thermodynamic µK.

    Attributes
    ----------
    component, channel
        The names of the component, and of the channel whose units it has.
    kind
        "wiener" has the least error, and so shrinks noisy modes. "unbiased" has the least error
        of those with a response of 1 to the component.
    field
        "T", "E" or "B".
    values
        Maps of I, or of Q and U, with NaN where the sky is masked. Each is in RING order, or is
        an image.
    mask
        The weights under which the maps were filtered. They have been divided out.
    beam
        The B_l that is in the map, beside its pixel window.
    grid
        The map's pixels.
    fitted
        The range of multipoles that was fitted, ``lmin <= l < lmax``.
    """

    component: str
    kind: str
    channel: str
    field: str
    values: np.ndarray
    mask: np.ndarray
    beam: np.ndarray
    grid: Grid
    fitted: tuple[int, int]

    @property
    def frame(self) -> str | None:
        """The map's coordinate frame, if it is known."""
        return self.grid.frame

    def plot(self) -> "Figure":
        """Draw the map. See `plot_map`."""
        from .. import plot_map

        return plot_map(self)

    def save(self, path: PathLike) -> None:
        """Write the map with its mask and its beam.

        Parameters
        ----------
        path
            The FITS file to write.
        """
        names = ["I_STOKES"] if self.field == "T" else ["Q_STOKES", "U_STOKES"]
        write_file(
            path,
            self.grid,
            {**dict(zip(names, self.values, strict=True)), "MASK": self.mask},
            units=["uK_CMB"] * len(names) + [""],
            transfer=self.beam,
            cards={
                "COMPNENT": (self.component, ""),
                "CHANNEL": (self.channel, ""),
                "FILTER": (self.kind, ""),
                "FIELD": (self.field, "the modes that the map holds"),
                "LMIN": (self.fitted[0], "below, the weights are those of the first bin"),
                "LMAX": (self.fitted[1], "exclusive"),
            },
        )


def component_maps(
    survey: Survey,
    fit: Fit,
    *,
    channel: str | None = None,
    fwhm: float | None = None,
    nside: int | None = None,
    grid: Literal["healpix", "car"] | None = None,
    reporter: Reporter | None = None,
) -> Iterator[ComponentMap]:
    """Make maps of the fitted components, by weighting the channels at each multipole.

    Parameters
    ----------
    survey
        The maps whose spectra were fitted.
    fit
        Their fit, which gives the weights.
    channel
        The channel in which every component is seen. By default, the reference for the CMB, and
        otherwise the one where it stands out most.
    fwhm
        The Gaussian beam of the results, in arcmin. By default, they have the sharpest channel's
        beam.
    nside
        That of HEALPix results. By default, the lowest that holds the fitted multipoles.
    grid
        "healpix" or "car". By default, the results have the pixels of the smallest CAR map, if
        there is one.
    reporter
        Where messages and progress go: an object with methods such as `say`, `warn` and `progress`.

    Yields
    ------
    ComponentMap
        The Wiener and then the unbiased map of each component, made one at a time.
    """
    spectra, reporter = fit.spectra, reporter or Warner()
    note_unequal_filters(survey, [c.transfer for c in survey.channels], reporter)
    given = [c.channel for c in survey.channels]
    order = [channel_index(given, c.name) for c in spectra.channels]
    if not set(spectra.fields) <= set(survey.fields):
        raise InputError(
            "the fit has fields that the survey lacks. Give the survey those `fields`."
        )
    lmax = int(spectra.bins.lmax[-1])
    output = _output_grid(survey, order, lmax, nside, grid)
    filters = component_filters(fit, channel)
    for spin in sorted({0 if f.field == "T" else 2 for f in filters}):
        own = [f for f in filters if (f.field == "T") == (spin == 0)]
        groups = [
            Group(g.mask, spin, used)
            for g in survey.groups
            if g.spin == spin and (used := [i for i in g.channels if i in order])
        ]
        ends = row_lmax(spectra.bins, spectra.present)[: len(order)]
        beams = {
            i: survey.channels[i].beam_values(e, lmax, spin)
            for i, e in zip(order, ends, strict=True)
        }
        beam = (
            max(beams.values(), key=lambda b: b[-1] / b[0])
            if fwhm is None
            else gaussian_beam(fwhm, lmax)
        )
        beam = beam * np.sin(np.pi / 2 * np.minimum((1 - np.arange(lmax) / lmax) / _TAPER, 1)) ** 2
        beam[:2] = 0
        pure = survey.purify and any(item.field == "B" for item in own)
        # A filtered map rings around every hole, so narrow gaps are filled.
        coverage = Coverage(survey, pure=pure, lmin=int(spectra.bins.lmin[0]), fill=True)
        work = partial(
            _filter,
            coverage,
            own,
            spin,
            dict(zip(order, ends, strict=True)),
            beam,
            output.frame,
            reporter,
        )
        if (result := coverage.under_mask(groups, work)) is None:
            reporter.warn("the masks share no sky, so there are no maps of the components.")
            continue
        weights, filtered = regrid(*result[0], output), result[1]
        divisor = np.where(weights > _EDGE * weights.max(), weights, np.nan)
        for item, alm in zip(own, filtered, strict=True):
            modes = {"T": [alm], "E": [alm, 0 * alm], "B": [0 * alm, alm]}[item.field]
            values = harmonics.to_stokes(np.array(modes), output, averaged=True) / divisor
            values, mask = values.reshape(-1, *output.shape), weights.reshape(output.shape)
            fitted = int(spectra.bins.lmin[0]), lmax
            yield ComponentMap(*item[:4], values, mask, beam, output, fitted)


def _output_grid(
    survey: Survey, channels: list[int], lmax: int, nside: int | None, kind: str | None
) -> Grid:
    if kind not in (None, "healpix", "car") or (nside and kind == "car"):
        raise InputError("`grid` is healpix or car, and `nside` goes with the first.")
    grids = [survey.grids[index] for index in channels]
    tables = [grid for grid in grids if isinstance(grid, Healpix)]
    images = [index for index in channels if isinstance(survey.grids[index], Car)]
    if images and not nside and kind != "healpix":
        return survey.finest(images)
    frame = (tables or grids)[0].frame
    finest = max(
        g.nside if isinstance(g, Healpix) else 1 << (g.lmax // 3).bit_length() for g in grids
    )
    nside = nside or min(finest, 1 << int(np.ceil(np.log2(max(lmax / 2.5, 1)))))
    if lmax > 4 * nside:
        raise InputError(f"maps of `nside` {nside} cannot hold l = {lmax - 1}. Raise it.")
    if kind == "car":
        return Car.covering(60 * 60 / nside, frame=frame or "galactic")
    return Healpix(nside, frame)


def _filter(
    coverage: Coverage,
    filters: list[Filter],
    spin: int,
    ends: dict[int, int],
    output: np.ndarray,
    frame: str | None,
    reporter: Reporter,
    weights: np.ndarray,
    grid: Grid,
) -> tuple[tuple[np.ndarray, Grid], np.ndarray] | None:
    """The mask, and the sums of the masked maps' coefficients in a `frame`, if any sky is kept.

    `ends` has each fitted channel's index and lmax.
    """
    if not weights.any():
        return None
    survey, lmax, done = coverage.survey, output.size, 0
    total = np.zeros((len(filters), lmax * (lmax + 1) // 2), np.complex64)
    for sky, channels in coverage.skies(Group(None, spin, list(ends)), weights, grid):
        for index in channels:
            reporter.progress(_TASK, done, len(ends))
            reach = min(lmax, 4 * sky.grid.lmax // 3)
            gain = np.zeros(lmax)
            gain[:reach] = output[:reach] / survey.transfer(index, ends[index], reach, spin)
            splits = range(survey.splits)
            mean = np.mean(
                [coverage.measure(index, s, spin, sky, lmax).alm for s in splits], axis=0
            )
            mean = rotate_alm(mean, sky.grid.frame, frame)
            for alm, item in zip(total, filters, strict=True):
                factor = np.interp(
                    np.arange(lmax), item.ell, item.weights[:, list(ends).index(index)]
                )
                alm += harmonics.filtered(mean[int(item.field == "B")], factor * gain)
            done += 1
    reporter.progress(_TASK, done, done)
    return (weights, grid), total
