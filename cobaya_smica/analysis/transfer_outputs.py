"""What the `transfer` command writes: skies to be filtered, or the transfer function."""

from functools import cached_property
from pathlib import Path

import numpy as np

from .._util.csv_table import write_csv
from .._util.errors import InputError, blame
from .._util.outputs import Outputs, check_not_input
from .._util.progress import Reporter
from ..data.layout import stokes_of
from ..data.transfer import LEAST_GAIN, TransferMatrix, with_lower_bins
from ..maps.map_file import write_file
from ..maps.survey import Survey
from ..maps.transfer_estimate import estimate_transfer
from ..simulation.transfer_skies import input_skies
from .simulated_filter import TRANSFER_FILE, SimulatedFilter
from .sources import Source
from .transfer_pairs import SkyFiles, filled
from .transfer_source import transfer_keys, transfer_path

_SKY = "{field}_l{lmin}-{lmax}_{seed}.fits"
_COLUMNS = ("channel", "field", "ell", "gain", "modes", "leak")
_SHOWN = 8  # bins


class TransferJob:
    """The filtered channels of the analysis file at `path`, whose data are the `source`."""

    def __init__(self, path: Path, source: Source, reporter: Reporter) -> None:
        self._path, self._source, self._reporter = path, source, reporter
        data = source.data
        with blame(path):
            if not (data.has_maps or (data.simulation and data.simulation.filter)):
                raise InputError(
                    "a transfer function is estimated under the masks of `maps`, or of a "
                    "`simulation` with a `filter`. Give one of them."
                )
            self._bins = source.bins.build()
            self._filter: SimulatedFilter | None = None
            if data.simulation:
                self._filter = source.simulator.filter
        keys = zip(data.channels, transfer_keys(data), strict=True)
        self._named = {c.name: key for c, key in keys if key and key.is_estimated}

    @cached_property
    def _survey(self) -> Survey:
        with blame(self._path):
            if self._source.data.has_maps:
                return self._source.bare_survey
            simulator = self._source.simulator
            return simulator.survey(simulator.truth(), np.random.default_rng(0))

    @property
    def _channels(self) -> list[str]:
        """Those that name an estimated `transfer` or, if none does, all."""
        if self._filter:
            return self._filter.names
        return list(self._named) or [channel.name for channel in self._survey.channels]

    @property
    def default_output(self) -> Path:
        """The file that the analysis names, if it names one."""
        simulation = self._source.data.simulation
        own = simulation and simulation.filter and simulation.filter.transfer
        keys = [own] if own and own.is_estimated else self._named.values()
        if len(paths := {transfer_path(key, self._source.folder) for key in keys}) > 1:
            raise InputError(
                f"{self._path}: its channels name several files as their `transfer`. Give them "
                "one, which then holds their cross-spectra too."
            )
        return paths.pop() if paths else Path(TRANSFER_FILE)

    def draw(self, folder: Path, count: int, bands: int) -> None:
        """Write the skies for the user to filter. A simulation's own filter is applied too."""
        survey, names = self._survey, self._channels
        stokes, inputs = stokes_of(survey.fields), [self._path, *survey.paths()]
        before, after = Path("unfiltered", _SKY), Path("filtered", "{channel}", _SKY)
        with Outputs(
            folder, ["unfiltered/*.fits", "filtered/*/*.fits"], inputs, self._reporter
        ) as o:
            o.set_aside(o.ours())  # other bands or seeds would be read with the new ones
            for done, sky in enumerate(input_skies(survey, names, self._bins, count, bands)):
                self._reporter.progress("Drawing the skies", done, None)
                field = "B" if sky.pure_b else "T" if stokes == "I" else "E"
                values = field, *sky.band, sky.seed
                keys = dict(zip(("field", "lmin", "lmax", "seed"), map(str, values), strict=True))
                maps = {filled(before, keys): sky.maps}
                for name in names if self._filter else ():
                    assert self._filter
                    path = filled(after, keys | {"channel": name})
                    maps[path] = self._filter.apply(name, [sky.maps])[0]
                for path, planes in maps.items():
                    columns = {f"{s}_STOKES": m for s, m in zip(stokes, planes, strict=True)}
                    write_file(folder / path, sky.grid, columns, units=["uK_CMB"] * len(stokes))
            self._reporter.progress("Drawing the skies", 1, 1)
        data = self._source.folder
        moved = "" if data == self._path.parent else f" --data-dir {data}"
        self._reporter.say(
            f"{done + 1} skies are in {folder / 'unfiltered'}. Pass each through your filters, "
            f"and then run\n  cobaya-smica transfer {self._path}{moved} "
            f"--unfiltered '{folder / before}' --filtered '{folder / after}'"
        )

    def from_files(self, unfiltered: Path, filtered: Path, output: Path) -> None:
        files = SkyFiles(unfiltered, filtered, self._channels, self._survey.stokes)
        self._check_outputs(output, files.paths())
        bins = with_lower_bins(self._bins, files.edges)
        self._write(
            estimate_transfer(self._survey, bins, files, total=len(files), reporter=self._reporter),
            output,
        )

    def from_filter(self, count: int, bands: int, output: Path) -> None:
        if not self._filter:
            raise InputError(
                "give --unfiltered and --filtered, the simulated skies before and after your "
                "filters. --draw FOLDER writes suitable ones."
            )
        self._check_outputs(output, [])
        self._write(
            self._filter.estimate(self._survey, self._bins, count, bands, self._reporter), output
        )

    def _check_outputs(self, output: Path, inputs: list[Path]) -> None:
        for written in (output, output.with_suffix(".csv")):
            check_not_input(written, [self._path, *self._survey.paths(), *inputs])

    def _write(self, transfer: TransferMatrix, output: Path) -> None:
        table = output.with_suffix(".csv")
        transfer.save(output)
        write_csv(table, _COLUMNS, rows := summary(transfer))
        first, places = rows[0][0], np.geomspace(1, len(self._bins), _SHOWN).astype(int) - 1
        shown = [
            [
                field,
                f"{ell:g}",
                f"{gain:.3f}",
                f"{modes:.3f}",
                "" if leak is None else f"{leak:.2g}",
            ]
            for name, field, ell, gain, modes, leak in rows
            if name == first and ell in self._bins.ell[places]
        ]
        note = "The shares of the power and of the modes that are kept; E in B, over the skies' B."
        self._reporter.table(f"The filter of {first}", [list(_COLUMNS[1:]), *shown], note)
        self._reporter.say(f"The transfer function is in {output}, and its summary in {table}")


def summary(transfer: TransferMatrix) -> list[tuple]:
    """A row of `_COLUMNS` for each channel, field and bin of an estimated matrix."""
    assert transfer.shape is not None
    rows: list[tuple] = []
    for name, own in transfer.channels.items():
        pair = transfer.pair(own, own)
        for field in transfer.fields:
            gain = np.diag(transfer.block(field * 2, field * 2, own, own))
            modes = (gain > LEAST_GAIN) / (1 + transfer.scatter["TEB".index(field), :, pair, pair])
            leak = [None] * gain.size
            if field == "B":
                leak = transfer.block("EE", "BB", own, own) @ transfer.shape[1] / transfer.shape[2]
            rows += [
                (name, field, *x) for x in zip(transfer.bins.ell, gain, modes, leak, strict=True)
            ]
    return rows
