"""The templates that turn pages and their blocks into HTML. They escape every string."""

import re
from collections.abc import Sequence

import jinja2
from markupsafe import Markup, escape

from comparisons.views.terminal import printable


def _with_code(text: str) -> Markup:
    """Sets the `names` in our sentences as code."""
    return Markup(re.sub(r"`([\w .-]+)`", r"<code>\1</code>", escape(printable(text))))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("comparisons.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
)
_TEMPLATES.filters["kind"] = lambda block: "text" if isinstance(block, str) else type(block).__name__
_TEMPLATES.filters["with_code"] = _with_code


def document(page: object) -> str:
    """A `Page` as one file that needs no network."""
    return _TEMPLATES.get_template("page.html").render(page=page)


def fragment(blocks: Sequence[object], sections: Sequence[object] = ()) -> str:
    """HTML for a notebook cell. Its styles reach nothing outside it."""
    return _TEMPLATES.get_template("fragment.html").render(opening=blocks, sections=sections)
