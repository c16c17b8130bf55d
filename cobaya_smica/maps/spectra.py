"""From a survey's maps to their spectra, corrected for masks, beams and pixels."""

from dataclasses import replace
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.sparse import csr_array

from .._util.errors import blame
from .._util.progress import Recorder, Reporter, Warner
from ..data.bins import Bins
from ..data.layout import PairRanges, check_size
from ..data.spectra import Spectra
from ..sky.beams import effective_fwhm
from ..sky.fiducial import fiducial
from .coupling import Cells, Decoupling
from .filtered_spectra import filtered_spectra
from .scatter import mask_effects
from .survey import Survey
from .transforms import Transforms

_NEGLIGIBLE = 1e-7  # of a band power


def map_spectra(
    survey: Survey,
    bins: Bins,
    *,
    pairs: PairRanges | None = None,
    reporter: Reporter | None = None,
) -> Spectra:
    """Measure every auto- and cross-spectrum of a set of maps, by the MASTER method.

    Parameters
    ----------
    survey
        The maps, with their beams and masks.
    bins
        The multipole bins.
    pairs
        An ``(lmin, lmax)`` for particular spectra, under their two channel names.
    reporter
        Where messages and progress go: an object with methods such as `say`, `warn` and `progress`.

    Returns
    -------
    Spectra
        They are corrected for masks, beams, pixels and any filter, and have their windows and mode
        counts.
    """
    check_size(len(survey.fields) * len(survey.channels) * survey.splits, bins)
    recorder = Recorder(reporter or Warner())
    spectra = filtered_spectra(
        survey, bins, lambda one, own: decouple(Transforms(one, own, pairs, recorder))
    )
    return replace(spectra, warnings=tuple(recorder.warnings))


def decouple(measured: Transforms) -> Spectra:
    survey, cells, splits = measured.survey, measured.cells, measured.survey.splits
    measured.reporter.progress("Correcting for the mask", 0, None)
    masked, held = measured.masked_spectra()
    rows = list(product(survey.fields, range(len(survey.channels))))
    dl = np.full((len(measured.bins), len(rows), splits, len(rows), splits), np.nan)
    reach = max(measured.ends(index, 0)[0] for index in range(len(survey.channels)))
    windows: list = []
    solved, apart = {}, np.zeros((len(rows), len(rows)), bool)
    for (i, (x, a)), (j, (y, b)) in combinations_with_replacement(enumerate(rows), 2):
        first, second = measured.row(x, a), measured.row(y, b)
        masks = min(first.mask, second.mask), max(first.mask, second.mask)
        if not measured.share_sky(*masks):
            apart[i, j] = apart[j, i] = True
            windows.append(None)
            continue
        size = min(first.transfer.size, second.transfer.size)
        transfer = first.transfer[:size] * second.transfer[:size]
        own = cells.bins[measured.bins.lmax <= min(measured.lmax[a], measured.lmax[b])]
        if (key := (x + y, masks, own.size, transfer.tobytes())) not in solved:
            with blame(f"channels {survey.channels[a].name} and {survey.channels[b].name}"):
                blocks = measured.blocks(x + y, masks)
                if x == "T" and survey.remove_dipole:
                    blocks = {(x + y, x + y): measured.without_dipole(x + y, masks)}
                lowest = 0 if x + y == "TT" and not survey.remove_dipole else 2
                inverse = Decoupling(cells, blocks, transfer, own, lowest)
            near = min(measured.ends(index, 0)[0] for index in (a, b))
            window = _trimmed(inverse.take_window(near), cells, x + y)
            window.resize((len(measured.bins), reach))
            solved[key] = inverse, window
        inverse, window = solved[key]
        given = [
            masked[:, held.index((u, a)), :, held.index((v, b))]
            for u, v in map(tuple, inverse.names)
        ]
        dl[: own.size, i, :, j] = inverse.solve(given)
        dl[:, j, :, i] = dl[:, i, :, j].swapaxes(1, 2)
        windows.append(window)
    # A spectrum that is absent keeps the window of an auto-spectrum, which nothing then reads.
    windows = [windows[0] if window is None else window for window in windows]
    channels = tuple(
        replace(
            c.channel,
            fsky=measured.row(survey.fields[0], index).fsky,
            fsky_pol=measured.row(survey.fields[-1], index).fsky if len(survey.spins) > 1 else None,
            fwhm=effective_fwhm(
                c.beam_values(measured.lmax[index], measured.lmax[index], survey.spins[0])
            ),
        )
        for index, c in enumerate(survey.channels)
    )
    measured.reporter.progress("Correcting for the mask", 1, 1)
    return Spectra(
        channels,
        measured.bins,
        dl.reshape(len(measured.bins), len(rows) * splits, -1),
        splits=splits,
        present=np.tile(measured.present, (1, len(survey.fields), len(survey.fields))) & ~apart,
        windows=tuple(windows[:1] if len(solved) == 1 else windows),
        fields=tuple(survey.fields),
        masks=mask_effects(measured, masked, held, rows),
    )


def _trimmed(window: np.ndarray, cells: Cells, name: str) -> csr_array:
    """A window without the cells in which it sees nothing of a CMB, or of a steep foreground.

    It sums to zero over every cell but its own, so whole cells can go.
    """
    ell = np.maximum(np.arange(window.shape[1]), 1.0)
    keep = np.zeros((cells.below(ell.size), len(window)), dtype=bool)
    for shape in (fiducial(name[0] * 2, ell.size), ell**-1, ell**2):
        response = np.abs(np.add.reduceat(window * shape, cells.edges[: len(keep)], axis=1).T)
        keep |= response > _NEGLIGIBLE * response.sum(axis=0)
    return csr_array(window * keep.repeat(np.diff(cells.edges)[: len(keep)], axis=0).T)
