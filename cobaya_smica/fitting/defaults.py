"""The model for a set of channels when none is given, and the papers' own models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.channel import Channel
from ..data.errors import InputError
from ..data.spectra import Spectra
from .blind import CMB, Foreground
from .component import Component
from .model import Model
from .noise import Noise
from .shaped import FreeMatrix, ShotNoise

_GAIN_PRIOR = 0.02


def bands(channels: Sequence[Channel]) -> int:
    """The number of distinct frequencies, counting detectors within 5% as one."""
    return 1 + int(np.sum(np.diff(np.log(sorted(c.frequency for c in channels))) > 0.05))


def default_components(spectra: Spectra, *, noise: bool) -> list[Component]:
    count = bands(spectra.channels)
    if count < 2 or (noise and len(spectra.channels) < 3):
        raise InputError(
            "foregrounds cannot be separated with so few channels. Add some or, to leave the "
            "foregrounds to the likelihood's nuisance terms, give `model: {components: [cmb]}`."
        )
    dimension = int(np.searchsorted([3, 5, 8], count)) + 1
    # The bin with the fewest spectra must still have one for each power.
    spare = np.triu(spectra.present).sum(axis=(1, 2)) - 1
    spare -= spectra.present.any(axis=1).sum(axis=1) if noise else 0
    while dimension > 1 and dimension * (dimension + 1) // 2 > spare.min():
        dimension -= 1
    components: list[Component] = [CMB(), Foreground(dimension=dimension, guided=True)]
    infrared = max(channel.frequency for channel in spectra.channels) > 120
    if count >= 5 and infrared:
        components.append(ShotNoise(width=1.0))
    else:
        components.append(FreeMatrix("ps", like="point_sources", mean=1.0))
    if infrared:
        components.append(FreeMatrix("cib", index=-1.3, like="cib"))
    return components


def complete(model: Model | None, spectra: Spectra) -> Model:
    """Fill in whatever the model leaves to the defaults, except the criterion."""
    model = model or Model()
    components = list(model.components)
    has_noise = any(component.instrumental for component in components)
    form = model.form or ("split" if spectra.splits > 1 and not has_noise else "coadded")
    calibration = model.calibration
    if calibration is None:
        calibration = 0.0 if components and not model.calibration_lmax else _GAIN_PRIOR
    if not components:
        components = default_components(spectra, noise=form == "coadded")
    if form != "split" and not has_noise:
        components.append(Noise())
    nearest = min(spectra.channels, key=lambda channel: abs(np.log(channel.frequency / 143)))
    return replace(
        model,
        components=tuple(components),
        calibration=calibration,
        reference=model.reference or nearest.name,
        form=form,
    )
