"""An emulator as the header and the arrays of an archive."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from .boltzmann import DERIVED
from .domain import Box
from .sheet import Sheet, knots
from .tier import Tier
from .variants import Shifts, Variant

FORMAT_VERSION = 3

Arrays = dict[str, np.ndarray]
Parts = tuple[tuple[Tier, ...], dict[str, Any], Shifts]
_FIELDS = [field.name for field in fields(Sheet)]


def to_arrays(
    tiers: Sequence[Tier], header: Mapping[str, Any], shifts: Shifts
) -> tuple[dict[str, Any], Arrays]:
    arrays, described = {}, []
    for index, tier in enumerate(tiers):
        arrays[f"box{index}"] = np.array([tier.box.centre, tier.box.half_width])
        for name, sheet in tier.sheets.items():
            arrays |= {f"{index}.{name}.{part}": getattr(sheet, part) for part in _FIELDS}
        described.append([sorted(tier.sheets), tier.base, tier.refined, tier.accuracies])
    variants = []
    for index, (variant, stored) in enumerate(shifts.stored.items()):
        arrays[f"shifts{index}"] = np.array(list(stored.values()))
        variants.append([variant, list(stored)])
    return {**header, "names": tiers[0].box.names, "tiers": described, "shifts": variants}, arrays


def from_arrays(header: dict[str, Any], arrays: Arrays) -> Parts:
    names = tuple(header.pop("names"))
    if "tiers" not in header:
        return _from_formats_1_and_2(names, header, arrays)
    tiers = tuple(
        Tier(
            Box(names, *arrays[f"box{index}"]),
            {n: Sheet(*(arrays[f"{index}.{n}.{part}"] for part in _FIELDS)) for n in sheets},
            Variant(*base),
            refined and Variant(*refined),
            tuple(accuracies),
        )
        for index, (sheets, base, refined, accuracies) in enumerate(header.pop("tiers"))
    )
    stored = {
        Variant(*variant): dict(zip(spectra, arrays[f"shifts{index}"], strict=True))
        for index, (variant, spectra) in enumerate(header.pop("shifts"))
    }
    return tiers, header, Shifts(stored)


def _from_formats_1_and_2(names: tuple[str, ...], header: dict[str, Any], arrays: Arrays) -> Parts:
    """Format 1 has TT and the derived parameters, and format 2 adds polarisation, Alens and r."""
    tiers, base = [], Variant(arrays["mean0"].size, 1, True)
    for index in range(len(header["ranges"])):
        centre, width, exponents, coefficients, mean, modes = (
            arrays[f"{part}{index}"]
            for part in ("centre", "half_width", "exponents", "coefficients", "mean", "modes")
        )
        derived, tt = (part.copy() for part in np.hsplit(coefficients, [len(DERIVED)]))
        exponents = exponents.astype(np.int8)
        sheets = {
            "derived": Sheet.plain(exponents, derived),
            "TT": Sheet(exponents, tt, mean[2:], modes[:, 2:], np.arange(2, mean.size, dtype="i2")),
        }
        ell = knots(mean.size)
        for stem in {key.rpartition(".")[0] for key in arrays if key.startswith(f"{index}.")}:
            parts = [arrays[f"{stem}.{part}"] for part in ("coefficients", "mean", "modes")]
            exponents = arrays[f"extension{index}"].astype(np.int8)
            sheets[stem[2:]] = Sheet(exponents, parts[0], parts[1], parts[2], ell)
        tiers.append(Tier(Box(names, centre, width), sheets, base))
    variants = [Variant(lmax, 1, sigma8) for lmax, sigma8 in header.pop("variants")]
    stored = {v: {"TT": row[v.knots]} for v, row in zip(variants, arrays["offsets"], strict=True)}
    # These formats did not record whether the user had chosen the accuracy.
    return tuple(tiers), header | {"implied": ["lens_potential_accuracy"]}, Shifts(stored)
