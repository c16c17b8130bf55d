"""Data sets in CosmoMC's CMBlikes format, such as BICEP/Keck's."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._util.errors import InputError, blame, suggest
from .._util.files import PathLike, read_text
from ..data.channel import parse_fields
from ..data.spectra import Spectra
from ..sky.bandpass import Bandpass
from .arrays import read_array, read_square, stacked, windows_from_zero
from .data_vector import DataVector
from .dataset_file import DatasetFile
from .release import Release, listed

Pair = tuple[str, str]
"""The names of two maps, in the order of `map_names`."""

_FOREGROUND_KEYS = re.compile(r"nuisance_params|fpivot.*|lform.*")
_HARMLESS_KEYS = re.compile(r"name|(maps|fields)_required|bandpass\[.*|cl_(noise|fiducial)_.*")


def read_cmblikes(
    path: PathLike,
    *,
    fields: str | tuple[str, ...] | None = None,
    maps_use: Sequence[str] | None = None,
    use_min: int | None = None,
    use_max: int | None = None,
    **options: Any,
) -> Spectra:
    """Read a binned .dataset file, with its covariance, noise, fiducial model and bandpasses.

    Parameters
    ----------
    path
        The .dataset file.
    fields
        Those of T, E and B to keep. By default, all that it has.
    maps_use, use_min, use_max
        In place of the file's: the maps, and the first and last bins, counted from 1.
    **options
        `channels`, to select some; and those of `spectra_from_vector`.

    Returns
    -------
    Spectra
        The release's spectra.
    """
    with blame(path):
        dataset = CmblikesSet(path, fields, maps_use=maps_use, use_min=use_min, use_max=use_max)
        return dataset.release().spectra(**options)


class CmblikesSet:
    """The files of a data set. Only its keys are read until `release` is called."""

    def __init__(
        self, path: PathLike, fields: str | tuple[str, ...] | None = None, **changes: Any
    ) -> None:
        self.keys = keys = DatasetFile(path, changes)
        self.form = keys.text("like_approx", "gaussian")
        if self.form not in ("HL", "gaussian"):
            raise InputError(f"its `like_approx` is '{self.form}'. Give HL or gaussian.")
        if not keys.flag("binned", True):
            raise InputError("its spectra are not binned. Give a data set with `binned = T`.")
        if not (names := keys.words("map_names")) and not keys.words("fields_use"):
            raise InputError("it has no `map_names` or `fields_use`. Give a CMBlikes data set.")
        letters = keys.words("map_fields") if names else list("TEBP")
        if names and len(letters) != len(names):
            raise InputError("`map_fields` must give the field of each of `map_names`. Mend it.")
        self.field_of = dict(zip(names or letters, letters, strict=True))
        self.channel_of = _channel_names(self.field_of) if names else dict.fromkeys(letters, "cmb")
        self.maps = self._maps(fields)
        if any(key.startswith("linear_correction") or "fix_cl" in key for key in keys.names):
            raise InputError(
                "it corrects its theory with `linear_correction` or `fix_cl_file`, which is not "
                "done here. Use cobaya's own likelihood for it."
            )
        self.count = keys.integer("nbins")
        self.bins = range(keys.integer("use_min", 1), keys.integer("use_max", self.count) + 1)
        if not self.bins or self.bins[0] < 1 or self.bins[-1] > self.count:
            raise InputError(f"`use_min` and `use_max` must rise, from 1 up to {self.count}.")

    def _maps(self, fields: str | tuple[str, ...] | None) -> list[str]:
        known, in_use = self.field_of, self.keys.words("fields_use")
        maps = self.keys.words("maps_use") or [m for m in known if known[m] in (in_use or "TEBP")]
        for name in maps:
            if name not in known:
                raise InputError(f"`maps_use`: it has no map '{name}'. {suggest(name, known)}")
        if fields:
            if absent := set(wanted := parse_fields(fields)) - {known[name] for name in maps}:
                raise InputError(f"it has no field {absent.pop()} in use. Change `fields`.")
            maps = [name for name in maps if known[name] in wanted]
        if other := [name for name in maps if known[name] not in "TEB"]:
            raise InputError(
                f"its map {other[0]} is not of T, E or B. Choose the others with `fields`; for "
                "lensing, use cobaya's own likelihood beside this one."
            )
        return maps

    def files(self) -> list[Path]:
        """Every file that `release` reads."""
        keys = ["cl_hat_file", "covmat_fiducial", *(f"{stem}_file" for stem in self._stems())]
        named = map(self.keys.file, keys + list(self._bandpass_keys().values()))
        return [*self.keys.sources, *named, *self._window_files()]

    def release(self) -> Release:
        keys, order = self.keys, self._pairs("covmat_cl")
        columns = [i for i, pair in enumerate(order) if set(pair) <= set(self.maps)]
        if not (pairs := [order[i] for i in columns]):
            raise InputError("`covmat_cl` has no spectrum of the maps in use. Choose others.")
        # The covariance runs over spectra within bins.
        entries = np.add.outer((np.array(self.bins) - 1) * len(order), columns).ravel()
        matrix = read_square(keys.file("covmat_fiducial"), self.count * len(order))
        measured, notes = self._table("cl_hat"), []
        if missing := [pair for pair in pairs if pair not in measured]:
            raise InputError(f"`cl_hat_file` lacks {'x'.join(missing[0])}, of `covmat_cl`. Add it.")
        if spare := [p for p in measured if p not in pairs and set(p) <= set(self.maps)]:
            names = listed(["x".join(pair) for pair in spare])
            notes.append(f"`covmat_cl` leaves out {names}, which are not fitted.")

        def flat(table: Mapping[Pair, np.ndarray]) -> np.ndarray:
            return np.transpose([table.get(p, np.zeros(len(self.bins))) for p in pairs]).ravel()

        values = {stem: flat(self._table(stem)) for stem in self._stems()}
        values["cl_hat"] = flat(measured)
        for stem in ("cl_hat", "cl_fiducial"):
            if keys.flag(f"{stem}_includes_noise", False) and stem in values:
                values[stem] -= values["cl_noise"]
        ends = pairs * len(self.bins)
        vector = DataVector(
            dl=values["cl_hat"],
            spectrum=np.array([self.field_of[a] + self.field_of[b] for a, b in ends]),
            channels=np.array([(self.channel_of[a], self.channel_of[b]) for a, b in ends]),
            windows=self._windows(pairs, notes),
            covariance=keys.number("covmat_scale", 1.0) * matrix[np.ix_(entries, entries)],
            noise=values.get("cl_noise"),
            fiducial=values.get("cl_fiducial"),
        )
        gains, aberration = self._gains(notes), keys.number("aberration_coeff", 0.0)
        bands = self._bands()
        return Release(
            vector,
            bands=bands,
            gains=gains,
            aberration=aberration,
            foregrounds=bool(bands) or "nuisance_params" in keys.names,
            notes=notes + self._unused(),
        )

    def _stems(self) -> list[str]:
        """The tables that its likelihood takes, beside the band powers."""
        if self.form == "HL":
            return ["cl_noise", "cl_fiducial"]
        return ["cl_noise"] if self.keys.flag("cl_hat_includes_noise", False) else []

    def _pair(self, name: str) -> Pair | None:
        """The maps of a name such as "P217_BxP353_B" or "TE". A map's own name may hold an x."""
        order = list(self.field_of)
        cuts = [(name[:i], name[i + 1 :]) for i, letter in enumerate(name) if letter == "x"]
        for ends in [*cuts, (name[:1], name[1:])]:
            if set(ends) <= set(order):
                return min(ends, key=order.index), max(ends, key=order.index)
        return None

    def _pairs(self, key: str) -> list[Pair]:
        pairs = {name: self._pair(name) for name in self.keys.text(key).split()}
        if unknown := [name for name, pair in pairs.items() if not pair]:
            raise InputError(f"`{key}` has '{unknown[0]}', which is not of two of `map_names`.")
        return [pair for name in self.keys.words(key) if (pair := pairs[name])]

    def _table(self, stem: str) -> dict[Pair, np.ndarray]:
        """Each spectrum of a file, in the bins that are used."""
        table = read_array(path := self.keys.file(f"{stem}_file"))
        if order := self.keys.words(f"{stem}_order"):
            names = ["L", *order]
        else:
            top = re.match(r"(\s*#.*)*", read_text(path))
            names = ((top and top[1]) or "").strip("# \t\r\n").split()
        if len(names) != table.shape[1]:
            raise InputError(
                f"{path} has {table.shape[1]} columns, but {len(names)} are named. List all but "
                f"the first in `{stem}_order`."
            )
        rows = [np.flatnonzero(table[:, 0] == number) for number in self.bins]
        if bad := [n for n, found in zip(self.bins, rows, strict=True) if found.size != 1]:
            raise InputError(f"{path} needs one row for bin {bad[0]}. Mend it, or set `use_max`.")
        columns = zip(map(self._pair, names), table[np.concatenate(rows)].T, strict=True)
        return {pair: values for pair, values in columns if pair}

    def _window_files(self) -> list[Path]:
        return [self.keys.file("bin_window_files", number) for number in self.bins]

    def _windows(self, pairs: Sequence[Pair], notes: list[str]) -> csr_array:
        """``[entry, l]``. A column of a bin's file takes one spectrum's theory to one's band."""
        keys, sources = self.keys, self._pairs("bin_window_in_order")
        targets = self._pairs("bin_window_out_order") if keys.words("bin_window_out_order") else []
        targets, windows, lost = targets or sources, [], 0.0
        lmin, lmax = keys.integer("cl_lmin"), keys.integer("cl_lmax")
        for path in self._window_files():
            table = read_array(path)
            if not table.shape[1] - 1 == len(sources) == len(targets):
                raise InputError(
                    f"{path} needs l and a column for each of `bin_window_in_order`, and of "
                    "`bin_window_out_order`. Give the file that goes with them."
                )
            weights = np.zeros((len(table), len(pairs)))
            for column, source, target in zip(table.T[1:], sources, targets, strict=True):
                if target in pairs and source == target:
                    weights[:, pairs.index(target)] += column
                elif target in pairs and column.any():
                    raise InputError(
                        f"its windows mix {'x'.join(source)} into {'x'.join(target)}, and here a "
                        "spectrum is seen only through its own. Leave the latter out with "
                        "`maps_use`."
                    )
            inside = (table[:, 0] >= lmin) & (table[:, 0] <= lmax)
            lost = max(lost, np.abs(weights[~inside]).sum(axis=0).max())
            with blame(path):
                windows.append(windows_from_zero(table[inside, 0], weights[inside]))
        if lost > 1e-4:
            notes.append(
                f"up to {lost:.2g} of a window's weight lies beyond `cl_lmin` and `cl_lmax`, and "
                "is left out."
            )
        return stacked(windows)

    def _bandpass_keys(self) -> dict[str, str]:
        return {name: key for name in self.maps if (key := f"bandpass[{name}]") in self.keys.names}

    def _bands(self) -> dict[str, dict[str, Any]]:
        """Each channel's bandpass, which is the response to a uniform spectral radiance."""
        tables: dict[str, np.ndarray] = {}
        for name, key in self._bandpass_keys().items():
            table, channel = read_array(self.keys.file(key)), self.channel_of[name]
            if table.shape[1] < 2 or not np.array_equal(tables.setdefault(channel, table), table):
                raise InputError(
                    f"`{key}` must give frequency and response, alike for all maps of {channel}. "
                    "Mend it, or choose one field with `fields`."
                )
        return {name: {"bandpass": Bandpass(*table.T[:2])} for name, table in tables.items()}

    def _gains(self, notes: list[str]) -> dict[tuple[str, str], np.ndarray]:
        """One calibration parameter divides every map."""
        named = self.keys.text("calibration_param", "") + self.keys.text(
            "calibration_paramname", ""
        )
        width = self.keys.number("log_calibration_prior", 0.0)
        if named and width > 0:
            return {(self.field_of[m], self.channel_of[m]): np.array([width]) for m in self.maps}
        if named:
            notes.append(
                "the data set's calibration has no `log_calibration_prior`. Here it is 1, and adds "
                "nothing to the errors."
            )
        return {}

    def _unused(self) -> list[str]:
        keys = [key for key in self.keys.unread if not _HARMLESS_KEYS.fullmatch(key)]
        unknown = [key for key in keys if not _FOREGROUND_KEYS.fullmatch(key)]
        notes = ["the data set's foreground model is not used."] if unknown != keys else []
        if unknown:
            notes.append(f"these keys of the data set are not used: {listed(unknown)}.")
        return notes


def _channel_names(field_of: Mapping[str, str]) -> dict[str, str]:
    """Each map's name without its field: P353 for P353_E, and 90 for E90."""
    names = {
        name: re.sub(rf"_{field}$|(?<=\d){field}$|^{field}_|^{field}(?=\d+$)", "", name, count=1)
        for name, field in field_of.items()
    }
    distinct = len({(names[name], field) for name, field in field_of.items()}) == len(names)
    return names if distinct and all(names.values()) else {name: name for name in names}
