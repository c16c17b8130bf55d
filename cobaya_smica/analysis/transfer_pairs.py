"""The user's files of simulated skies, before and after the filters."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from .._util.errors import InputError, blame
from ..maps.grid_array import OnGrid
from ..maps.map_channel import MapChannel
from ..maps.single_map import MapLike
from ..maps.transfer_spectra import SimulatedSky, unit_of

_KEYS = {"field": "[TEBteb]", "lmin": r"\d+", "lmax": r"\d+", "seed": r"[^/\\]+?"}
_PLACE = re.compile(r"\{(\w+)\}")


def filled(pattern: Path, keys: dict[str, str]) -> Path:
    return Path(_PLACE.sub(lambda match: keys.get(match[1], match[0]), str(pattern)))


@dataclass(frozen=True)
class SkyFiles:
    """Two patterns of paths, with {seed} and perhaps {field}, {lmin} and {lmax}.

    The second may have {channel} too, for each of the `channels`. `stokes` are those needed.
    """

    unfiltered: Path
    filtered: Path
    channels: Sequence[str]
    stokes: str

    def __post_init__(self) -> None:
        first, second = (set(_PLACE.findall(str(p))) for p in (self.unfiltered, self.filtered))
        if unknown := sorted((first - _KEYS.keys()) | (second - {*_KEYS, "channel"})):
            raise InputError(
                f"{{{unknown[0]}}} has no meaning there. The paths take {{seed}}, {{field}}, "
                "{lmin} and {lmax}, and --filtered also {channel}."
            )
        if (
            "seed" not in first
            or first != second - {"channel"}
            or len(first & {"lmin", "lmax"}) == 1
        ):
            raise InputError(
                "both paths need {seed}, for each sky's number. Give {field}, or {lmin} with "
                "{lmax}, in both or in neither."
            )
        if self.unfiltered == self.filtered:
            raise InputError("--unfiltered and --filtered are the same files. Give each its own.")

    @cached_property
    def _found(self) -> list[dict[str, str]]:
        """The keys of each unfiltered file."""
        parts, wild, regex = _PLACE.split(str(self.unfiltered)), "", ""
        for number, part in enumerate(parts):
            wild += "*" * (not wild.endswith("*")) if number % 2 else glob.escape(part)
            if number % 2 == 0:
                regex += re.escape(part)
            else:
                regex += (
                    f"(?P={part})" if part in parts[1:number:2] else f"(?P<{part}>{_KEYS[part]})"
                )
        matches = (re.fullmatch(regex, path) for path in sorted(glob.glob(wild)))  # noqa: PTH207
        found = [match.groupdict() for match in matches if match]
        # {seed} can match the mark of a filtered file, as in sky_1_filtered.fits.
        taken = {path for keys in found for path in self._filtered(keys).values()}
        if not (found := [keys for keys in found if filled(self.unfiltered, keys) not in taken]):
            raise InputError(f"{self.unfiltered}: there are no such files. Check the path.")
        return found

    def _filtered(self, keys: dict[str, str]) -> dict[str, Path]:
        return {name: filled(self.filtered, keys | {"channel": name}) for name in self.channels}

    @cached_property
    def _skies(self) -> list[tuple[dict[str, str], dict[str, str] | None]]:
        """The keys of each sky that is needed, and those of its T if that has its own file."""
        by_field = {x: [k for k in self._found if k.get("field", "E").upper() == x] for x in "TEB"}
        if self.stokes == "I":
            return [(keys, None) for keys in by_field["T"] or by_field["E"]]
        skies: list = []
        for keys in by_field["E"]:
            partner = None
            if by_field["T"] and "I" in self.stokes:
                partner = keys | {"field": by_field["T"][0]["field"]}
            skies.append((keys, partner))
        return skies + [(keys, None) for keys in by_field["B"]]

    def __len__(self) -> int:
        return len(self._skies)

    @property
    def edges(self) -> list[int]:
        """Where the bands start."""
        return sorted({int(keys["lmin"]) for keys, _ in self._skies if "lmin" in keys})

    def paths(self) -> list[Path]:
        """Every file that is read. It refuses any that is missing."""
        used = [keys for sky in self._skies for keys in sky if keys]
        paths = [p for k in used for p in (filled(self.unfiltered, k), *self._filtered(k).values())]
        for path in paths:
            if not path.is_file():
                raise InputError(f"{path}: no such file. Each sky needs all of its partners.")
        return paths

    def __iter__(self) -> Iterator[SimulatedSky]:
        for keys, partner in self._skies:
            unfiltered: MapLike = filled(self.unfiltered, keys)
            filtered: dict[str, MapLike] = dict(paths := self._filtered(keys))
            if partner:
                unfiltered = _joined(
                    filled(self.unfiltered, partner), filled(self.unfiltered, keys)
                )
                firsts = self._filtered(partner)
                joined = {paths[name]: firsts[name] for name in paths}
                maps = {path: _joined(first, path) for path, first in joined.items()}
                filtered = {name: maps[path] for name, path in paths.items()}
            band = (int(keys["lmin"]), int(keys["lmax"])) if "lmin" in keys else None
            yield SimulatedSky(unfiltered, filtered, keys.get("field", "").upper() == "B", band)


def _joined(temperature: Path, polarisation: Path) -> OnGrid:
    """The I of one file, with the Q and U of another."""
    rows, grids = [], set()
    for path, parameters in ((temperature, "I"), (polarisation, "QU")):
        unit = unit_of(path, parameters[0])
        channel = MapChannel("simulation", 100, [path], fwhm=0, unit=unit)
        rows += [channel.read(0, stokes) * channel.factor(0, stokes) for stokes in parameters]
        grids.add(channel.grid)
    with blame(temperature):
        if len(grids) > 1:
            raise InputError(f"its pixels are not those of {polarisation}. Give both alike.")
    return OnGrid(np.array(rows), grids.pop())
