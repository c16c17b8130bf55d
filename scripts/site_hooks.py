"""What MkDocs adds to the plain Markdown: equations as MathML, and the API's docstrings."""

import html
import re
import sys
from pathlib import Path

from latex2mathml.converter import convert

sys.path.insert(0, str(Path(__file__).parents[1]))

import cobaya_smica

_LIST = re.compile(r"^(?:`\w+`,?\s)+$", re.MULTILINE)  # a paragraph that holds only names
_MATH = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def _entries(names):
    return "".join(f"::: cobaya_smica.{cobaya_smica._HOME[name]}.{name}\n\n" for name in names)


def _reference(markdown):
    """Each list of names becomes their docstrings. Any name that is not listed comes last."""
    listed = re.findall(r"\w+", " ".join(_LIST.findall(markdown + "\n")))
    text = _LIST.sub(lambda match: _entries(re.findall(r"\w+", match[0])), markdown + "\n")
    rest = [name for name in cobaya_smica.__all__ if name not in listed]
    return text + (f"\n## Other names\n\n{_entries(rest)}" if rest else "")


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "api.md":
        return _reference(markdown)
    # GitHub leaves the backslashes alone only in a fenced block.
    return re.sub(r"```math\n(.*?)```", r"$$\n\1$$", markdown, flags=re.DOTALL)


def on_page_content(content, **_):
    """Browsers draw MathML themselves, so the site needs no script and no network."""

    def mathml(match):
        return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")

    return _MATH.sub(mathml, content)
