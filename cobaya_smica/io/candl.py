"""Data sets in the format of candl (Balkenhol et al. 2024), such as SPT-3G's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._util.errors import InputError, blame
from .._util.files import PathLike, locate
from .._util.yaml_file import read_yaml, validate
from ..data.spectra import Spectra
from ..sky.bandpass import Bandpass
from .arrays import read_array, read_square, stacked, windows_from_zero
from .candl_model import with_data_model
from .candl_schema import read_candl_yaml
from .candl_selection import mask_file, selected
from .data_vector import DataVector
from .release import Release, listed

# The kind of SED of each emission that a file of effective frequencies may name.
_EMISSIONS = {
    "modified_blackbody": "dust|cib|cirrus|dsfg|^dg",
    "thermal_sz": "^t?_?sz|thermal_?sz",
    "power_law": "radio|sync|^rg",
}
_WITH_BEAMS = "gaussian_beam_detcov"


def read_candl(
    path: PathLike,
    *,
    variant: str | None = None,
    data_selection: str | Sequence[str] | None = None,
    **options: Any,
) -> Spectra:
    """Read a multi-frequency candl data set, with its covariance, beam errors and calibration.

    Parameters
    ----------
    path
        Its yaml file, or an index of such files.
    variant
        The entry of an index.
    data_selection
        In place of the file's: phrases such as "TT remove", or the name of a file of flags.
    **options
        `channels` and `fields`, to select some; and those of `spectra_from_vector`.

    Returns
    -------
    Spectra
        The release's spectra.
    """
    with blame(path):
        return CandlSet(path, variant, data_selection).release().spectra(**options)


class CandlSet:
    """The files of a data set. Only its yaml is read until `release` is called."""

    def __init__(
        self,
        path: PathLike,
        variant: str | None = None,
        data_selection: str | Sequence[str] | None = None,
    ) -> None:
        self.file, self._yamls = read_candl_yaml(path, variant)
        self.folder = self._yamls[-1].parent / self.file.data_set_path
        own = [data_selection] if isinstance(data_selection, str) else data_selection
        self.selection = list(map(str, (self.file.data_selection or []) if own is None else own))
        if self.file.blinding:
            raise InputError("it asks for `blinding`, which a fit would undo. Remove that key.")
        if self.file.likelihood_form not in ("gaussian", _WITH_BEAMS):
            raise InputError(
                f"its `likelihood_form` is {self.file.likelihood_form}. Give a data set whose "
                f"form is gaussian or {_WITH_BEAMS}."
            )

    def files(self) -> list[Path]:
        """Every file that `release` may read."""
        file = self.file
        names = [
            *(file.band_power_file, file.covariance_file, self._beam_file),
            *(file.effective_frequencies, *file.bandpasses.values(), mask_file(self.selection)),
            *(prior.prior_covariance for prior in file.priors or ()),
        ]
        named = [self.folder / name for name in names if isinstance(name, str)]
        return [locate(path) for path in (*self._yamls, *named, *self._window_files()[0])]

    def release(self) -> Release:
        vector = self._vector()
        vector = vector[selected(vector, self.selection, self.folder)]
        if hartlap := self.file.hartlap_correction:
            vector = _debiased(vector, hartlap.N_sims)
        bands, unknown = self._bands()
        notes = [f"the effective frequencies of {listed(unknown)} are not used."] if unknown else []
        unused = list(self.file.model_extra or ())
        if self.file.beam_correlation_file and not self._beam_file:
            unused.append("beam_correlation_file")
        if unused:
            notes.append(f"these keys of the data set are not used: {listed(unused)}.")
        return with_data_model(Release(vector, bands=bands, notes=notes), self.file, self.folder)

    @property
    def _beam_file(self) -> str | None:
        return self.file.beam_correlation_file if self.file.likelihood_form == _WITH_BEAMS else None

    def _vector(self) -> DataVector:
        names, counts = zip(*self.file.spectra.items(), strict=True)
        dl = read_array(path := self.folder / self.file.band_power_file).ravel()
        if dl.size != sum(counts):
            raise InputError(
                f"{path} holds {dl.size} numbers, but `spectra_info` lists {sum(counts)} band "
                "powers. Give the file that goes with it."
            )
        beams = self._beam_file
        return DataVector(
            dl=dl,
            spectrum=np.repeat([name[:2] for name in names], counts),
            channels=np.repeat([name[3:].split("x") for name in names], counts, axis=0),
            covariance=read_square(self.folder / self.file.covariance_file, dl.size),
            fractional=read_square(self.folder / beams, dl.size) if beams else None,
            **self._windows(counts),
        )

    def _window_files(self) -> tuple[list[Path], bool]:
        """The files, and whether there is one for each spectrum rather than for each bin."""
        folder, spectra = self.folder / self.file.window_functions_folder, self.file.spectra
        files = [folder / f"{name.replace(' ', '_')}_window_functions.txt" for name in spectra]
        if all(map(Path.is_file, files)) or not (folder / "window_1.txt").is_file():
            return files, True
        return [folder / f"window_{q + 1}.txt" for q in range(max(spectra.values()))], False

    def _windows(self, counts: Sequence[int]) -> dict[str, Any]:
        files, by_spectrum = self._window_files()
        sizes = counts if by_spectrum else [len(counts)] * len(files)
        windows = stacked([_read_windows(*pair) for pair in zip(files, sizes, strict=True)])
        if by_spectrum:
            return {"windows": windows}
        index = [q * len(counts) + s for s, count in enumerate(counts) for q in range(count)]
        return {"windows": windows, "window_index": index}

    def _bands(self) -> tuple[dict[str, dict[str, Any]], list[str]]:
        """The options of each channel, and the emissions whose kind of SED is unknown."""
        bands: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, file in self.file.bandpasses.items():
            with blame(self.folder / file):
                table = read_array(self.folder / file)
                bands[name]["bandpass"] = Bandpass(table[:, 0], table[:, 1:2].ravel())
        if not self.file.effective_frequencies:
            return bands, []
        with blame(path := self.folder / self.file.effective_frequencies):
            stated = validate(dict[str, dict[str, float]], read_yaml(path))
        unknown = list(stated)
        for kind, pattern in _EMISSIONS.items():
            alike = [stated[name] for name in unknown if re.search(pattern, name, re.I)]
            unknown = [name for name in unknown if not re.search(pattern, name, re.I)]
            for name in {name for by_channel in alike for name in by_channel}:
                mean = np.mean([by_channel[name] for by_channel in alike if name in by_channel])
                bands[name].setdefault("effective_frequencies", {})[kind] = float(mean)
        return bands, unknown


def _read_windows(path: Path, count: int) -> csr_array:
    table = read_array(path)
    with blame(path):
        if table.shape[1] != count + 1:
            raise InputError(
                f"it has {table.shape[1]} columns, and `spectra_info` needs l and {count} windows. "
                "Give the file that goes with it."
            )
        return windows_from_zero(table[:, 0], table[:, 1:] * (table[:, :1] >= 2))


def _debiased(vector: DataVector, simulations: int) -> DataVector:
    """Widen a covariance from N simulations by (N - 1) / (N - n - 2) (Hartlap et al. 2007)."""
    if simulations <= len(vector) + 2:
        raise InputError(f"`N_sims` must exceed the {len(vector)} band powers by 3. Select fewer.")
    factor = (simulations - 1) / (simulations - len(vector) - 2)
    matrices = {"covariance": vector.covariance, "fractional": vector.fractional}
    return replace(vector, **{name: m * factor for name, m in matrices.items() if m is not None})
