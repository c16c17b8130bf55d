"""The sky's frames, and the rotations between them. A frame of None is taken to be any other."""

from functools import cache

import numpy as np
from ducc0 import sht

from .._util.errors import InputError
from .grid import places_of, vectors_of
from .harmonics import lmax_of

_LETTERS = {"G": "galactic", "C": "equatorial", "Q": "equatorial", "E": "ecliptic"}
_ASTROPY = {"galactic": "galactic", "equatorial": "icrs", "ecliptic": "barycentricmeanecliptic"}


def frame_name(text: object) -> str | None:
    """The frame that a header's word stands for, if it states one."""
    word = str(text or "").strip().upper()
    if word.startswith(("EQ", "ICRS", "FK5", "J2000")):
        return "equatorial"
    return _LETTERS.get(word[:1])


def stated_frame(text: str | None) -> str | None:
    """The frame of a user's key."""
    if text and not frame_name(text):
        raise InputError("`frame` must be galactic, equatorial or ecliptic.")
    return frame_name(text)


def differ(source: str | None, target: str | None) -> bool:
    return bool(source and target and source != target)


@cache
def rotation(source: str | None, target: str | None) -> np.ndarray:
    """The matrix that takes a direction's components in one frame to those in the other."""
    if not (source and target and differ(source, target)):
        return np.eye(3)
    from astropy.coordinates import SkyCoord

    axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=_ASTROPY[source])
    return axes.transform_to(_ASTROPY[target]).cartesian.xyz.value


def rotate_places(places: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    if not differ(source, target):
        return places
    return places_of(vectors_of(places) @ rotation(source, target).T)


def rotate_alm(alm: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """The coefficients of the same fields in another frame. T, E and B all turn as scalars."""
    if not differ(source, target):
        return alm
    from scipy.spatial.transform import Rotation

    angles = Rotation.from_matrix(rotation(source, target)).as_euler("zyz")
    return sht.rotate_alm(alm, lmax_of(alm) - 1, *angles, nthreads=0)
