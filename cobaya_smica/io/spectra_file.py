"""Our own SACC files of multi-frequency spectra."""

import json
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import sacc

from .._util.errors import InputError, blame
from .._util.files import PathLike, plain
from ..data.spectra import Spectra
from ..data.windows import sparse
from . import sacc_format as fmt
from .spectra_parts import put_together, take_apart


def _maps(header: dict[str, Any]) -> list[tuple[str, str]]:
    """The field and the tracer of each map."""
    # Users' names can be any text, which FITS headers cannot; they are kept in the metadata.
    channels, splits = range(len(header["channels"])), range(header["splits"])
    return [
        (field, f"channel{channel}_split{split}_s{0 if field == 'T' else 2}")
        for field, channel, split in product(header["fields"], channels, splits)
    ]


def write_spectra(spectra: Spectra, path: PathLike) -> None:
    """Write a SACC file. Spectra, windows, bandpasses and covariance are where SACC has them.

    Parameters
    ----------
    spectra
        What to write.
    path
        The FITS file to write.
    """
    header, arrays, windows = take_apart(spectra)
    file, maps = fmt.new_file("spectra"), _maps(header)
    _add_tracers(file, spectra, maps)
    dl, present, ell = arrays.pop("dl"), arrays.pop("present"), spectra.bins.ell
    place = arrays.get("given_place", np.broadcast_to(-1, dl.shape))
    tables = {id(window): fmt.sacc_window(window) for window in windows}
    places, written = [], set()
    for i, j in combinations_with_replacement(range(len(maps)), 2):
        a, b = i // spectra.splits, j // spectra.splits
        (first, one), (second, other), key = maps[i], maps[j], id(spectra.pair_window(a, b))
        for q in np.flatnonzero(np.isfinite(dl[:, i, j]) | (place[:, i, j] >= 0)):
            file.add_data_point(
                fmt.data_type(first, second),
                (one, other),
                dl[q, i, j],
                ell=ell[q],
                present=int(present[q, a, b]),
                window=tables[key],
                window_ind=q,
            )
            places.append(place[q, i, j])
            written.add(key)
    if spectra.covariance:
        # A point that the covariance does not cover has the last row, of zeros.
        file.add_covariance(np.pad(arrays.pop("given_matrix"), (0, 1))[np.ix_(places, places)])
    arrays |= {f"window_{n}": w.toarray() for n, w in enumerate(windows) if id(w) not in written}
    header |= {name: arrays.pop(name) for name in ("lmin", "lmax")}
    header["arrays"] = {name: (array.dtype.name, *array.shape) for name, array in arrays.items()}
    header["channels"] = [channel | {"bandpass": None} for channel in header["channels"]]
    file.metadata["layout"] = json.dumps(header, default=plain)
    # SACC has no place for other arrays but in a tracer. Long text in its metadata is very slow.
    for name, array in arrays.items():
        file.add_tracer("NZ", name, np.arange(array.size), array.ravel())
    fmt.save_file(file, path)


def _add_tracers(file: sacc.Sacc, spectra: Spectra, maps: list[tuple[str, str]]) -> None:
    for index, (field, tracer) in enumerate(maps):
        channel = spectra.channels[index // spectra.splits % len(spectra.channels)]
        band = channel.bandpass
        if tracer not in file.tracers:
            file.add_tracer(
                "NuMap",
                tracer,
                quantity="cmb_temperature" if field == "T" else "cmb_polarization",
                spin=0 if field == "T" else 2,
                nu=band.frequency if band else [channel.frequency],
                bandpass=band.transmission if band else [1.0],
                ell=[0, spectra.windows[0].shape[1] - 1],
                beam=[1.0, 1.0],
                map_unit="uK_CMB",
            )


def read_spectra(path: PathLike) -> Spectra:
    """Read spectra that this package wrote.

    Parameters
    ----------
    path
        A SACC file from `write_spectra`, or ``example:planck_sim``.

    Returns
    -------
    Spectra
        The file's spectra.
    """
    with blame(path):
        file = fmt.open_file(path, "spectra")
        if "smica_format" not in file.metadata:
            raise InputError(
                "cobaya_smica did not write this file, so its conventions must be stated. "
                "Give its `quantity` (cl or dl); in Python, to `Spectra.from_sacc`."
            )
        header = json.loads(file.metadata["layout"])
        maps, splits = _maps(header), header["splits"]
        for index, channel in enumerate(header["channels"]):
            tracer = file.tracers[maps[index * splits][1]]
            band = {"frequency": tracer.nu, "transmission": tracer.bandpass}
            channel["bandpass"] = band if len(tracer.nu) > 1 else None
        arrays = _other_arrays(file, header)
        q, i, j = _positions(file, maps)
        a, b, rows, bins = i // splits, j // splits, len(maps) // splits, len(header["lmin"])
        arrays["dl"] = dl = np.full((bins, len(maps), len(maps)), np.nan)
        arrays["present"] = present = np.zeros((bins, rows, rows), dtype=bool)
        dl[q, i, j] = dl[q, j, i] = file.mean
        present[q, a, b] = present[q, b, a] = file.get_tag("present")
        if "given_place" in arrays:
            if file.covariance is None:
                raise InputError("it has no covariance, and may be cut short. Make it again.")
            places, points = np.unique(arrays["given_place"][q, i, j], return_index=True)
            points = points[places >= 0]
            arrays["given_matrix"] = file.covariance.dense[np.ix_(points, points)].astype(float)
        pair = a * (2 * rows - a - 1) // 2 + b
        return put_together(header, arrays, _windows(file, header, arrays, pair))


def _other_arrays(file: sacc.Sacc, header: dict[str, Any]) -> dict[str, np.ndarray]:
    stored = {name: (name, *layout) for name, layout in header.get("arrays", {}).items()}
    for name, shape in (header.get("masks") or {}).items():  # as format 2 has them
        stored[f"masks_{name}"] = (f"mask_{name}", int if name == "index" else float, *shape)
    return {name: np.array(header[name]) for name in ("lmin", "lmax")} | {
        name: np.array(file.tracers[tracer].nz, dtype).reshape(shape)
        for name, (tracer, dtype, *shape) in stored.items()
    }


def _positions(file: sacc.Sacc, maps: list[tuple[str, str]]) -> np.ndarray:
    """``[3, point]``: the bin and the two maps, i <= j."""
    pairs = {
        (fmt.data_type(first, second), one, other): (min(i, j), max(i, j))
        for (i, (first, one)), (j, (second, other)) in product(enumerate(maps), repeat=2)
    }
    return np.transpose(
        [(int(p.tags["window_ind"]), *pairs[p.data_type, *p.tracers]) for p in file.data]
    )


def _windows(
    file: sacc.Sacc, header: dict[str, Any], arrays: dict[str, np.ndarray], pair: np.ndarray
) -> list[Any]:
    """The distinct windows, given each point's `pair` of rows."""
    pairs, points = np.unique(pair, return_index=True)
    tables = {p: file.data[point].tags["window"] for p, point in zip(pairs, points, strict=True)}
    if "window_of" not in header:  # formats 1 and 2 have one window, or else one for each pair
        rows, several = len(arrays["present"][0]), len(set(map(id, tables.values()))) > 1
        count = rows * (rows + 1) // 2 if several else 1
        header["window_of"] = [p if p in tables else pairs[0] for p in range(count)]
    numbers = header["window_of"]
    dense = {numbers[p % len(numbers)]: table.weight.T for p, table in tables.items()}
    dense |= {n: arrays[f"window_{n}"] for n in numbers if f"window_{n}" in arrays}
    return [
        sparse(np.ascontiguousarray(dense[n], dtype=float)) if n in dense else None
        for n in range(max(numbers) + 1)
    ]
