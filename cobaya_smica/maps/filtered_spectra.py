"""The spectra of a survey whose channels have transfer functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._util.errors import InputError
from .._util.progress import Reporter
from ..data.bins import Bins
from ..data.layout import row_lmax
from ..data.spectra import Spectra
from ..data.transfer import Transfer, TransferMatrix, leaking_fields, measured_bins
from .survey import Survey

_SAME_MASK = 0.03  # as a change of its sky fraction


def filtered_spectra(
    survey: Survey, bins: Bins, measure: Callable[[Survey, Bins], Spectra]
) -> Spectra:
    """Those that `measure` gives, corrected for each channel's filter, if any has one."""
    if not any(transfers := [channel.transfer for channel in survey.channels]):
        return measure(survey, bins)
    from ..data.transfer_correction import correct_transfer  # its parts of scipy are slow to load

    for channel, transfer in zip(survey.channels, transfers, strict=True):
        if not isinstance(transfer, TransferMatrix) or transfer.shape is None:
            continue
        if "B" in survey.fields and transfer.pure != survey.purify:
            raise InputError(
                f"channel {channel.name}: its `transfer` was estimated with `purify: "
                f"{str(transfer.pure).lower()}`. Set that, or estimate it again."
            )
    fields = leaking_fields(survey.fields, transfers)
    spectra = measure(replace(survey, fields=fields), measured_bins(bins, transfers))
    _check_masks(spectra, transfers)
    ends = row_lmax(spectra.bins, spectra.present)

    def beam(index: int, field: str, size: int) -> np.ndarray:
        return survey.channels[index].beam_values(ends[index], size, 0 if field == "T" else 2)

    return correct_transfer(spectra, transfers, fields=survey.fields, lmin=bins.lmin[0], beams=beam)


def _check_masks(spectra: Spectra, transfers: Sequence[Transfer | None]) -> None:
    """What a filter removes, and above all what it leaks, depends on where the mask looks."""
    for channel, transfer in zip(spectra.channels, transfers, strict=True):
        if isinstance(transfer, TransferMatrix) and transfer.fsky is not None:
            for field in spectra.fields:
                then = transfer.fsky[transfer.filter_of(channel.name), "TEB".index(field)]
                if then and abs((now := channel.fsky_in(field)) / then - 1) > _SAME_MASK:
                    raise InputError(
                        f"channel {channel.name}: its `transfer` was estimated under another mask, "
                        f"of fsky {then:.3g} where this has {now:.3g}. Estimate it again."
                    )


def note_unequal_filters(
    survey: Survey, transfers: Sequence[Transfer | None], reporter: Reporter
) -> None:
    """Warn that maps made from channels whose filters differ are not clean."""
    filters = {
        (id(transfer), isinstance(transfer, TransferMatrix) and transfer.filter_of(channel.name))
        for channel, transfer in zip(survey.channels, transfers, strict=True)
    }
    if len(filters) > 1:
        reporter.warn(
            "the channels' filters differ, and the component maps are not corrected for them: in "
            "the modes that only some channels keep, the other components do not cancel."
        )
