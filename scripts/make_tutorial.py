"""Make the tutorial's notebook, and the manual's figures, from the pages themselves.

    python scripts/make_tutorial.py [PAGE.md ...]

A page's `python` and `bash` blocks run in order, as a notebook's cells do. An image that follows
a block is the figure of that block's last line.
"""

import ast
import contextlib
import io
import re
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
from PIL import Image

import cobaya_smica as smica
from cobaya_smica.cli.app import app

DOCS = Path(__file__).resolve().parents[1] / "docs"
_BLOCK = re.compile(r"^```(python|bash)\n(.*?)\n```\n(?:\n!\[[^\]]*\]\((.*?)\)\n)?", re.M | re.S)
_WIDTH = 760  # pixels


def notebook(text):
    """The page as a notebook with no outputs, whose cells draw the figures themselves."""
    cells, parts = [], _BLOCK.split(text)
    for prose, language, code in zip(
        parts[::4], [*parts[1::4], ""], [*parts[2::4], ""], strict=True
    ):
        if prose.strip():
            cells.append(nbformat.v4.new_markdown_cell(prose.strip()))
        if code:
            source = re.sub(r"(?m)^", "!", code) if language == "bash" else code
            cells.append(nbformat.v4.new_code_cell(source))
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def run(text, names):
    """Run a page's blocks in the namespace `names`. Yield each one's last value, and its image."""
    for language, code, image in _BLOCK.findall(text):
        if language == "bash":
            for program, *arguments in map(shlex.split, code.splitlines()):
                assert program == "cobaya-smica"
                assert not app(arguments, standalone_mode=False)  # no new process, for speed
            continue
        tree = ast.parse(code)
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(tree, "<page>", "exec"), names)
        yield eval(ast.unparse(last), names), image


def save_small(figure, path):
    """With a palette, a figure takes a quarter of the space."""
    figure.savefig(whole := io.BytesIO(), dpi=min(110, _WIDTH / figure.get_figwidth()))
    path.parent.mkdir(exist_ok=True)
    image = Image.open(whole).convert("RGB")
    image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def wrong_beam():
    """For troubleshooting.md: the example, with a bump of 4% in the beam of one channel."""
    spectra = smica.Spectra.load("example:planck_sim")
    own = np.repeat([channel.name == "143" for channel in spectra.channels], spectra.splits)
    factor = 1 + 0.04 * np.outer(np.exp(-(((spectra.bins.ell - 1200) / 150) ** 2)), own)
    damaged = replace(spectra, dl=spectra.dl * factor[:, :, None] * factor[:, None, :])
    return smica.fit(damaged).plot("pairs")


def main(pages):
    tutorial = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    nbformat.write(notebook(tutorial), DOCS / "tutorial.ipynb")
    for page in pages:
        text = page.read_text(encoding="utf-8")
        if any(image for *_, image in _BLOCK.findall(text)):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                for figure, image in run(text, {"__name__": __name__}):
                    if image:
                        save_small(figure, DOCS / image)
        if page.name == "troubleshooting.md":
            save_small(wrong_beam(), DOCS / "figures" / "wrong_beam.png")


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")))
