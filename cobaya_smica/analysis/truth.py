"""What a simulation was drawn from, and its files."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._util.files import atomic
from ..cosmology.references import Reference


class Truth(NamedTuple):
    """A simulation's parameters, and its CMB spectra as D_l from l = 0."""

    parameters: Reference
    spectra: Mapping[str, np.ndarray]

    def save(self, folder: Path) -> list[str]:
        self.parameters.save(folder / "truth.yaml")
        columns = np.column_stack([np.arange(self.spectra["TT"].size), *self.spectra.values()])
        with atomic(folder / "truth.txt") as scratch:
            np.savetxt(scratch, columns, fmt="%.9g", header=" ".join(["l", *self.spectra]))
        return ["truth.yaml", "truth.txt"]


def read_truth(folder: Path) -> dict[str, np.ndarray]:
    """The spectra that `Truth.save` wrote."""
    table = np.genfromtxt(folder / "truth.txt", names=True)
    return {name: table[name] for name in table.dtype.names or () if name != "l"}
