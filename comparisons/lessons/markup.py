"""Markdown, LaTeX and Python to HTML that needs neither a network nor JavaScript."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from comparisons.views.page import Html

_FORMATTER = HtmlFormatter(style="xcode", nowrap=True)


def prose(markdown: str, kind: str = "prose") -> Html:
    return Html(f'<div class="{kind}">{_markdown().render(markdown)}</div>')


def code(source: str) -> Html:
    coloured = highlight(source, PythonLexer(), _FORMATTER).rstrip()
    return Html(f'<pre class="python" tabindex="0"><code>{coloured}</code></pre>')


@cache
def styles() -> Html:
    """What the lessons add to the reports' style."""
    own = (files(__package__) / "lesson.css").read_text(encoding="utf-8")
    colours = "\n".join(rule.split(" /*")[0] for rule in _FORMATTER.get_token_style_defs(".python"))
    return Html(f"<style>{own}{colours}</style>")


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return parser.use(dollarmath_plugin, renderer=_mathml)


def _mathml(latex: str, options: dict[str, Any]) -> str:
    if not options["display_mode"]:
        return _typeset(latex, "inline")
    # A browser breaks no formula, so each part between wide spaces is one of its own. They wrap on a phone.
    return "".join(_typeset(part, "block") for part in latex.split(r"\qquad"))


def _typeset(latex: str, display: str) -> str:
    # latex2mathml takes \sim for a letter, and leaves no space after log.
    mathml = convert(re.sub(r"\\log (?=[\\\w])", r"\\log\\,", latex), display=display)
    return mathml.replace("<mi>&#x0007E;</mi>", "<mo>&sim;</mo>")
