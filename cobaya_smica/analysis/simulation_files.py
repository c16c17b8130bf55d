"""A simulation written as maps, with the analysis file that reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from .._util.errors import InputError
from .._util.files import atomic, write_text
from .._util.progress import Reporter
from ..data.layout import stokes_of
from ..data.matrices import word
from ..maps.grid_array import OnGrid
from ..maps.map_file import write_file
from .simulated_filter import TRANSFER_FILE
from .simulator import Simulator

# The patterns of what `write_maps` writes, apart from the truth and the analysis file
MAP_FILES = [
    "map[0-9]*_split[0-9]*.fits",
    "map[0-9]*_bandpass.txt",
    "simulated_mask.fits",
    "simulated_mask[0-9]*.fits",
    "simulated_hits.fits",
    "simulated_hits[0-9]*.fits",
    TRANSFER_FILE,
]


def write_maps(
    simulator: Simulator, folder: Path, rest: Mapping[str, Any], reporter: Reporter
) -> None:
    """Write the maps, their hits and masks, the truth, and an analysis file with `rest` too."""
    if simulator.block.lensing_template:
        raise InputError("`simulate` writes no lensing template. Remove `lensing_template`.")
    known, channels = simulator.truth(), []
    drawn = simulator.maps(known, np.random.default_rng(simulator.block.seed))
    names = stokes_of(simulator.fields)
    shared: dict[tuple[str, object], str] = {}

    def write_once(kind: str, key: object, given: OnGrid) -> str:
        """The name of a file that several detectors may share."""
        if (kind, key) not in shared:
            count = sum(other == kind for other, _ in shared)
            shared[kind, key] = f"simulated_{kind}{count + 1 if count else ''}.fits"
            write_file(
                folder / shared[kind, key], given.grid, {kind.upper(): given.values}, units=[""]
            )
        return shared[kind, key]

    for index, (detector, splits) in enumerate(zip(simulator.detectors, drawn, strict=True)):
        reporter.progress("Simulating", index, len(simulator.detectors))
        stem, footprint = word(detector.name), simulator.footprints[index]
        files = [f"map{index + 1}_{stem}_split{s + 1}.fits" for s in range(len(splits))]
        cards = {"FREQ": (detector.frequency, "GHz"), "FWHM": (detector.fwhm, "arcmin")}
        for file, maps in zip(files, splits, strict=True):
            columns = {f"{name}_STOKES": m for name, m in zip(names, maps, strict=True)}
            units = ["uK_CMB"] * len(names)
            write_file(folder / file, footprint.grid, columns, units=units, cards=cards)
        channel = simulator.channel_keys(detector, footprint)
        channel["mask"] = write_once("mask", footprint, OnGrid(footprint.mask, footprint.grid))
        if hits := footprint.hits_of(detector):
            channel["hits"] = write_once("hits", (footprint, detector.depth), hits)
        if band := detector.channel.bandpass:
            file = f"map{index + 1}_{stem}_bandpass.txt"
            with atomic(folder / file) as scratch:
                np.savetxt(scratch, np.c_[band.frequency, band.transmission], header="GHz")
            channel["bandpass"] = {"file": file, "unit": "GHz", "response": "intensity"}
        channels.append(channel | {"maps": files})
    reporter.progress("Simulating", 1, 1)
    known.save(folder)
    if simulator.filter:
        survey = simulator.survey(known, np.random.default_rng(simulator.block.seed))
        simulator.filter.write(survey, simulator.bins, folder, channels)
    data: dict[str, Any] = {"channels": channels, "fields": list(simulator.fields)}
    if len(set(simulator.footprints)) == 1:
        (data["mask"],) = {channel.pop("mask") for channel in channels}
    content = {"data": data, **rest, "reference": "truth.yaml"}
    write_text(
        folder / "analysis.yaml",
        yaml.safe_dump(content, sort_keys=False, default_flow_style=None),
    )
