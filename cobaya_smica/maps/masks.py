"""Masks, and how they are made (Umiltà et al. 2019, appendix A). Angles are in degrees."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from ..io.beams import gaussian_beam
from . import harmonics
from .catalogue import read_catalogue, unit_vectors
from .frames import stated_frame
from .grid import OUTSIDE, Grid, places_of, sky_means
from .grid_array import OnGrid, planes_of
from .healpix import Healpix, or_healpix
from .map_file import AnyFile, only_column, open_file
from .missing import plain_copy
from .pixels import in_chunks
from .regrid import is_binary, regrid

_GAUSSIAN_REACH = 2.0  # FWHM, at which the taper is within 2 × 10⁻⁵ of 1


@dataclass(frozen=True, kw_only=True)
class Mask:
    """The union of some cuts, which is then smoothed and apodised. Several masks multiply.

    Attributes
    ----------
    file, column, extension
        HEALPix or CAR files, and columns of each, that are 0 where the sky is masked.
    frame
        That of the files, from which they are rotated to the maps'.
    catalogue, radius
        A table of sources, and the radius of their holes if it has no such column.
    latitude
        Masks Galactic latitudes below this.
    smooth, threshold, keep
        Smooths the mask with this FWHM. It then keeps what lies above `threshold`, or the share
        `keep` of the sky.
    apodise, taper
        Weights rise from 0 with the distance d from the masked sky. A "gaussian" taper is
        1 - exp(-d²/2σ²), and `apodise` its FWHM. A "cosine" or a "smooth" one reaches 1 at
        `apodise`; the second has no jump in curvature, which suits purified B modes. The sky
        around a CAR map counts as masked.
    fill
        Whether its holes are filled in Q and U, and not masked, when B modes are purified.
    """

    file: str | Path | tuple[str | Path, ...] = ()
    column: str | tuple[str, ...] = ()
    extension: str | None = None
    frame: str | None = None
    catalogue: str | Path | None = None
    radius: float | None = None
    latitude: float | None = None
    smooth: float | None = None
    threshold: float | None = None
    keep: float | None = None
    apodise: float | None = None
    taper: Literal["gaussian", "cosine", "smooth"] = "gaussian"
    fill: bool = False
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True}

    def __post_init__(self) -> None:
        for key in ("file", "column"):
            value = getattr(self, key)
            object.__setattr__(self, key, (value,) if isinstance(value, str | Path) else (*value,))
        if not (self.file or self.catalogue or self.latitude is not None or self.apodise):
            raise InputError("a mask needs a `file`, a `catalogue` or a `latitude`.")
        object.__setattr__(self, "frame", stated_frame(self.frame))
        limits = {"radius": 30, "latitude": 89, "smooth": 30, "apodise": 45}
        for key, limit in (limits | {"threshold": 1, "keep": 1}).items():
            if (value := getattr(self, key)) is not None and not 0 <= value <= limit:
                unit = " degrees" if key in limits else ""
                raise InputError(f"`{key}` is {value:g}. Give from 0 to {limit}{unit}.")
        needs = {"column": "file", "extension": "file", "radius": "catalogue", "keep": "smooth"}
        for key, other in (needs | {"frame": "file"}).items():
            if getattr(self, key) and not getattr(self, other):
                raise InputError(
                    f"`{key}` has no effect without `{other}`. Add that, or remove it."
                )
        if self.keep is not None and self.threshold is not None:
            raise InputError("give `keep` or `threshold`, not both.")
        if self.taper not in TAPERS:
            raise InputError(f"`taper` must be one of {', '.join(TAPERS)}.")

    def under(self, folder: Path) -> "Mask":
        """Resolve the mask's relative paths.

        Parameters
        ----------
        folder
            The folder that they are relative to.

        Returns
        -------
        Mask
            A copy with the new paths.
        """
        return replace(
            self,
            file=tuple(folder / Path(name).expanduser() for name in self._names),
            catalogue=self.catalogue and folder / Path(self.catalogue).expanduser(),
        )

    @property
    def _names(self) -> tuple[str | Path, ...]:
        assert isinstance(self.file, tuple)
        return self.file

    def headers(self) -> list[AnyFile]:
        """Its files, opened but not yet read."""
        return [open_file(name, self.extension) for name in self._names]

    def weights(self, grid: Grid, frame: str | None = None, *, rescale: bool = True) -> np.ndarray:
        """Compute the mask on given pixels. `make_mask` is the simpler way to call it.

        Parameters
        ----------
        grid
            The pixels, which are Galactic unless they state a frame.
        frame
            The frame of any file that states none.
        rescale
            Whether weights that go well above 1 are divided by their peak.

        Returns
        -------
        ndarray
            The weight of each pixel.
        """
        weights, sharp = None, True
        for file in self.headers():
            source = file.grid.in_frame(self.frame or file.frame or frame)
            for column in list(map(file.column, self.column)) or [only_column(file, "mask")]:
                with blame(file.path):
                    own = checked(file.read(column), rescale)
                sharp = sharp and bool(self.apodise) and is_binary(own)
                weights = _times(weights, regrid(own, source, grid))
        weights = np.ones(grid.size, np.float32) if weights is None else weights
        if self.catalogue:
            vectors, radii = read_catalogue(self.catalogue, grid.frame, self.radius)
            held = grid.holding(centres := places_of(vectors))
            weights[held[held != OUTSIDE]] = 0  # however small the hole
            grid.drill(weights, centres, np.radians(radii))
        if self.latitude is not None:
            pole = unit_vectors(np.zeros(1), np.full(1, 90.0), "galactic", grid.frame)[0]
            height = np.abs(grid.dipoles()(pole, slice(None)))
            alone = grid.cover == 1 and not (self.file or self.catalogue or self.smooth)
            if self.apodise and alone:
                above = np.arcsin(np.minimum(height, 1)) - np.float32(np.radians(self.latitude))
                return self._tapered(np.maximum(above, 0))
            weights *= height >= np.sin(np.radians(self.latitude))
        elif grid.cover == 1 and not (self.file or self.catalogue):
            raise InputError(
                "a mask of maps that cover the sky needs a `file`, a `catalogue` or a `latitude`."
            )
        if self.smooth or self.threshold is not None:
            weights, sharp = self._thresholded(weights, grid), True
        if self.apodise:
            # Degrading a mask of 0 and 1 leaves fractions along its edges.
            weights = (weights >= 0.5).astype(np.float32) if sharp else weights
            reach = self.apodise * (_GAUSSIAN_REACH if self.taper == "gaussian" else 1)
            weights *= self._tapered(grid.distance_to_masked(weights > 0, np.radians(reach)))
        return weights

    def _thresholded(self, weights: np.ndarray, grid: Grid) -> np.ndarray:
        if self.smooth:
            lmax = min(grid.lmax, int(700 / self.smooth) + 2)  # where the beam is 10⁻⁶
            alm = grid.analyse(weights[None], lmax)
            alm = harmonics.filtered(alm, gaussian_beam(60 * self.smooth, lmax))
            weights = grid.synthesise(alm)[0]
        level = 0.5 if self.threshold is None else self.threshold
        if self.keep is not None:
            some = np.arange(0, grid.size, grid.stride(2 * (grid.size >> 22)))
            areas, cut = grid.areas(some) * np.ones(some.size), max(1 - self.keep / grid.cover, 0)
            level = float(np.quantile(weights[some], cut, weights=areas, method="inverted_cdf"))
            if not (cut and 1e-3 < level < 0.999):
                raise InputError(
                    f"smoothing by {self.smooth:g}° cannot bring a sky fraction of "
                    f"{moments(weights, grid)[0]:.2f} to {self.keep:g}. Change `keep`, or raise "
                    "`smooth`."
                )
        return (weights > level).astype(np.float32)

    def _tapered(self, distance: np.ndarray) -> np.ndarray:
        def taper(part: slice) -> None:
            x = distance[part] / np.float32(np.radians(self.apodise or 0))
            distance[part] = TAPERS[self.taper](np.minimum(x, reach))

        reach = _GAUSSIAN_REACH if self.taper == "gaussian" else 1.0
        in_chunks(taper, distance.size)
        return distance


TAPERS = {
    "gaussian": lambda x: (1 - 16 ** -(x * x)) / (1 - 16 ** -(_GAUSSIAN_REACH**2)),
    "cosine": lambda x: (1 - np.cos(np.pi * x)) / 2,
    "smooth": lambda x: np.clip(x - np.sin(2 * np.pi * x) / (2 * np.pi), 0, 1),
}

Factor = Mask | np.ndarray | OnGrid
MaskLike = Factor | PathLike | Sequence["Factor | PathLike"] | None


def factors(mask: MaskLike) -> list[Factor]:
    """The masks that multiply, however they are given."""
    items = mask if isinstance(mask, list | tuple) else [] if mask is None else [mask]
    return [m if isinstance(m, Factor) else Mask(file=Path(m)) for m in items]  # type: ignore[arg-type]


def mask_paths(masks: Sequence[Factor]) -> list[Path]:
    names = (name for m in masks if isinstance(m, Mask) for name in (*m._names, m.catalogue))
    return [locate(name) for name in names if name]


def unrotated_headers(masks: Sequence[Factor]) -> list[AnyFile]:
    """The files of those masks that state no `frame` of their own."""
    return [f for m in masks if isinstance(m, Mask) and not m.frame for f in m.headers()]


def make_mask(
    mask: MaskLike, nside: Any, frame: str | None = None, *, rescale: bool = True
) -> np.ndarray:
    """Compute the weights of a mask.

    Parameters
    ----------
    mask
        A `Mask`, a path, an array, or a list of them to multiply.
    nside
        That of the result, in RING order. Or a map, as a path or an array, whose pixels it takes.
    frame
        That of the result, unless that map states its own.
    rescale
        Whether weights that go well above 1, as counts of hits do, are divided by their peak.

    Returns
    -------
    ndarray
        The weight of each pixel.
    """
    grid: Grid
    if isinstance(nside, int | np.integer):
        grid = Healpix(int(nside))
    else:
        grid = (
            open_file(nside).grid if isinstance(nside, str | os.PathLike) else planes_of(nside)[1]
        )
    grid = grid.in_frame(grid.frame or stated_frame(frame))
    return mask_on(grid, mask, rescale=rescale).reshape(grid.shape)


def mask_on(
    grid: Grid, mask: MaskLike, frame: str | None = None, *, rescale: bool = True
) -> np.ndarray:
    """`make_mask` as a flat map. `frame` is that of masks that state none, if not the grid's."""
    weights = None
    for part in factors(mask):
        if isinstance(part, Mask):
            own = part.weights(grid, frame, rescale=rescale)
        else:
            with blame("the mask"):
                own = _array_on(grid, part, frame, rescale)
        weights = _times(weights, own)
    return np.ones(grid.size, np.float32) if weights is None else weights


def _array_on(grid: Grid, array: Any, frame: str | None, rescale: bool) -> np.ndarray:
    if np.ndim(array) == 2 and array.shape == grid.shape and not hasattr(array, "wcs"):
        array = OnGrid(array, grid)  # an image with no coordinates of its own
    (values, *others), source = planes_of(array)
    if others:
        raise InputError("it holds several maps. Give one.")
    own = checked(plain_copy(values).ravel(), rescale)
    return regrid(own, source.in_frame(source.frame or frame), grid)


def _times(product: np.ndarray | None, factor: np.ndarray) -> np.ndarray:
    return factor if product is None else np.multiply(product, factor, out=product)


def checked(weights: np.ndarray, rescale: bool) -> np.ndarray:
    """Weights with zeros for missing pixels, and for the ringing that smoothing leaves."""
    if not weights.min() >= 0:
        np.nan_to_num(weights, copy=False)
        if (low := weights.min()) < -0.05 * weights.max():
            raise InputError(
                f"it goes down to {low:.3g}, so it is not a mask. Check the `file` and `column`."
            )
        np.maximum(weights, 0, out=weights)
    if rescale and (high := weights.max()) > 1.5:
        weights /= high
    return weights


def moments(weights: np.ndarray, grid: Grid | None = None) -> np.ndarray:
    """The means of w, w² and w⁴ over the whole sky."""

    def powers(part: slice) -> list[np.ndarray]:
        square = weights[part] ** 2
        return [weights[part], square, square * square]

    return sky_means(or_healpix(grid, weights), powers)


def effective_fsky(weights: np.ndarray, grid: Grid | None = None) -> float:
    """⟨w²⟩²/⟨w⁴⟩: the share of the modes that a mask leaves."""
    _, second, fourth = moments(weights, grid)
    return min(float(second**2 / fourth), 1.0) if fourth else 0.0


def describe_mask(weights: np.ndarray, grid: Grid) -> str:
    mean, second, _ = moments(weights, grid)
    (used,) = sky_means(grid, lambda part: [weights[part] > 0])
    return (
        f"{used:.1%} of the sky is used; ⟨w⟩ = {mean:.3f}, ⟨w²⟩ = {second:.3f}, and "
        f"fsky = ⟨w²⟩²/⟨w⁴⟩ = {effective_fsky(weights, grid):.3f}"
    )
