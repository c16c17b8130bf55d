"""Working under a mask that also leaves out the pixels that any map lacks."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ..data.errors import blame
from ..data.progress import Reporter
from .masked_sky import MaskedSky, MissingPixels
from .masks import make_mask
from .missing import blanks_as_nan
from .pixels import regrade
from .survey import Group, Survey

T = TypeVar("T")


def under_mask(
    survey: Survey, groups: Sequence[Group], work: Callable[[np.ndarray], T], reporter: Reporter
) -> T:
    """Do `work` with the weights that the groups' masks all allow, at their finest nside.

    Most maps lack no kept pixel, so they are searched only once one is found to.
    """
    nside = max(survey.channels[index].nside for group in groups for index in group.channels)
    weights = make_mask(groups[0].mask, nside, survey.frame)
    for group in groups[1:]:
        np.minimum(weights, make_mask(group.mask, nside, survey.frame), out=weights)
    try:
        return work(weights)
    except MissingPixels:
        pass
    present = np.ones_like(weights)
    for group in groups:
        for channel in (survey.channels[index] for index in group.channels):
            kept = regrade(weights, channel.nside) > 0
            for split in range(survey.splits):
                parameters = "QU" if group.spin else "I"
                lacking = np.any(
                    [np.isnan(blanks_as_nan(channel.read(split, s))) for s in parameters], axis=0
                )
                if count := np.count_nonzero(lacking & kept):
                    reporter.warn(
                        f"{channel.label(split)} lacks {count} pixel(s) of {parameters} that the "
                        "mask keeps. They are masked in every map that shares the mask."
                    )
                    present *= regrade((~lacking).astype(np.float32), nside)
    return work(weights * present)


def skies(
    survey: Survey, group: Group, weights: np.ndarray
) -> Iterator[tuple[MaskedSky, list[int]]]:
    """The mask at each nside of a group, with the channels that have that nside."""
    for nside in dict.fromkeys(survey.channels[index].nside for index in group.channels):
        channels = [index for index in group.channels if survey.channels[index].nside == nside]
        with blame(f"channel {survey.channels[channels[0]].name}"):
            sky = MaskedSky(regrade(weights, nside))
        yield sky, channels
