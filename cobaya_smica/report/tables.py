"""Tables in Markdown and LaTeX, in which users' text stays text."""

import re


def markdown_table(rows: list[list[str]]) -> str:
    """Its first row is the header."""
    lines = [rows[0], [":--"] + ["--:"] * (len(rows[0]) - 1), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def latex_table(caption: str, rows: list[list[str]], *, wide: bool = False) -> str:
    """A float, whose first row is the header. A `wide` one is set small, across both columns."""
    kind = "table*" if wide else "table"
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering" + (r"\scriptsize\setlength{\tabcolsep}{3pt}" if wide else ""),
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]$&~])", r"\\\1", " ".join(text.split()))


_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": "$<$",
    ">": "$>$",
    "²": "$^2$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "×": r"$\times$",
    "σ": r"$\sigma$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "ℓ": r"$\ell$",
    "Λ": r"$\Lambda$",
    "τ": r"$\tau$",
}


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
