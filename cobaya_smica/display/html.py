"""Results as HTML, for notebooks. Every piece of text is escaped by the few helpers at the top."""

from collections.abc import Iterable, Sequence
from functools import singledispatch
from html import escape

import numpy as np

from ..checks.findings import Findings
from ..checks.tables import CheckTables
from ..data.bandpowers import BandPowers
from ..data.spectra import Spectra
from ..data.verdict import Verdict
from ..maps.components import ComponentMap
from ..report.chains import Run
from ..report.shifts import ShiftTable, plus_minus
from ..results.fit import Fit

# Legible on a light and on a dark page
_GOOD, _DOUBT, _BAD = "#009E73", "#E69F00", "#D55E00"


def _text(words: object) -> str:
    """A notebook also reads what is between dollar signs as LaTeX, unless a tag parts them."""
    return escape(str(words)).replace("$", "<span>$</span>")


def _heading(words: str) -> str:
    return f"<p><strong>{_text(words)}</strong></p>"


def _lines(lines: Iterable[str]) -> str:
    return f"<p>{'<br>'.join(map(_text, lines))}</p>"


def _flag(colour: str, lines: Iterable[str]) -> str:
    return f'<div style="border-left: 4px solid {colour}; padding-left: 8px">{_lines(lines)}</div>'


def _table(header: Sequence[object], *rows: Sequence[object]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{_text(title)}</summary>{content}</details>"


@singledispatch
def to_html(result: object) -> str:
    """Describe a result as a notebook shows it.

    Parameters
    ----------
    result
        A `Spectra`, `Fit`, `BandPowers`, `Verdict`, `Findings`, `ComponentMap` or `Run`.

    Returns
    -------
    str
        A fragment of HTML, in which names and labels are escaped.
    """
    raise TypeError(f"there is no HTML for a {type(result).__name__}.")


@to_html.register
def _verdict(verdict: Verdict) -> str:
    colour = _BAD if verdict.failures else _DOUBT if verdict.doubts else _GOOD
    return _flag(colour, str(verdict).splitlines())


@to_html.register
def _spectra(spectra: Spectra) -> str:
    bins, rows = spectra.bins, []
    used = spectra.present.any(axis=2).reshape(len(bins), len(spectra.fields), -1)
    for channel, own in zip(spectra.channels, used.transpose(2, 1, 0), strict=True):
        fields = [field for field, there in zip(spectra.fields, own, strict=True) if there.any()]
        seen = own.any(axis=0)
        ells = f"{bins.lmin[seen].min()} to {bins.lmax[seen].max() - 1}" if fields else ""
        fsky = ", ".join(dict.fromkeys(f"{channel.fsky_in(field):.3g}" for field in fields))
        fsky = "" if spectra.covariance else fsky  # a given covariance takes no account of it
        splits = channel.splits or spectra.splits
        rows.append([channel.name, f"{channel.frequency:.4g}", "".join(fields), splits, ells, fsky])
    errors = "their own covariance" if spectra.covariance else "errors from mode counts"
    title = (
        f"Spectra in {len(bins)} bins, with {'errors from the masks' if spectra.masks else errors}"
    )
    table = _table(["Channel", "GHz", "Fields", "Splits", "Multipoles", "Sky fraction"], *rows)
    return _heading(title) + table + (_flag(_DOUBT, spectra.warnings) if spectra.warnings else "")


@to_html.register
def _bandpowers(data: BandPowers) -> str:
    columns = zip(data.field, data.lmin, data.lmax, data.dl, data.sigma, strict=True)
    rows = [[name, f"{low} to {high - 1}", plus_minus(*dl)] for name, low, high, *dl in columns]
    title = (
        f"{len(rows)} band powers of {', '.join(data.fields)}, "
        f"from l = {data.lmin.min()} to {data.lmax.max() - 1}"
    )
    table = _table(["Spectrum", "Multipoles", "D_l in µK²"], *rows)
    return _heading(title) + _verdict(data.verdict) + _folded("Values", table)


@to_html.register
def _fit(fit: Fit) -> str:
    rows = [[name, plus_minus(*estimate)] for name, estimate in fit.parameters.items()]
    parameters = _folded(f"{len(rows)} parameters", _table(["Parameter", "Value"], *rows))
    summary = _lines(fit.summary().splitlines())
    return _heading("Fit") + summary + _verdict(fit.verdict) + (parameters if rows else "")


@to_html.register
def _findings(findings: Findings) -> str:
    parts = [_flag(_BAD if findings.alarm else _GOOD, [findings.sentence()])]
    if findings.verdict.failures or findings.verdict.doubts:
        parts.append(_verdict(findings.verdict))
    for title, rows, note in CheckTables(findings).grids():
        parts.append(_folded(title, _table(*rows) + _lines([note])))
    if findings.skipped:
        parts.append(_folded("Skipped", _table(["Test", "Reason"], *findings.skipped)))
    return "".join(parts)


@to_html.register
def _map(one: ComponentMap) -> str:
    seen = np.isfinite(one.values)
    rms = np.sqrt(np.mean(one.values[seen].astype(float) ** 2))
    header = ["Component", "Filter", "Channel", "Field", "Multipoles fitted", "RMS in µK"]
    ells = f"{one.fitted[0]} to {one.fitted[1] - 1}"
    return _table(header, [one.component, one.kind, one.channel, one.field, ells, f"{rms:.3g}"])


@to_html.register
def _run(run: Run) -> str:
    table = ShiftTable([run], None)
    ((title, rows),) = table.grids()
    notes = [table.notes(), *run.remarks, *([] if run.converged else [run.remedy()])]
    flag = _flag(_GOOD if run.converged and run.verdict.passed else _BAD, notes)
    amiss = _verdict(run.verdict) if run.verdict.failures or run.verdict.doubts else ""
    return _heading(title) + _table(*rows) + flag + amiss
