"""A page is sections of blocks. Each block is described once, for the templates and for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from comparisons.files.writing import AnyPath, check_destination, write_text
from comparisons.verdict import Verdict
from comparisons.views.html import document, fragment
from comparisons.views.plots import Plot


@dataclass(frozen=True)
class Cell:
    text: str
    failed: bool = False
    """Marked with a cross, bold type and colour."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    labels: int = 1
    """How many columns on the left hold names. The rest are numbers, aligned right."""
    caption: str = ""
    grouped: bool = False
    """Rows that share their first cell form a group, which shows that cell once."""


@dataclass(frozen=True)
class Facts:
    """Names and their values."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Html:
    """Markup that is ours, such as a rendered lesson. It is not escaped: never put users' text in it."""

    markup: str


@dataclass(frozen=True)
class Folded:
    """Blocks that the reader opens on demand."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Banner:
    """A verdict and its reason, then what to do next."""

    verdict: Verdict
    reason: str
    advice: str = ""
    headline: str = ""
    """Replaces the verdict's own word, as for a single run, which has nothing to agree with."""


type Block = str | Table | Facts | Bullets | Code | Html | Folded | Banner | Plot  # A str is a paragraph.


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    title: str
    opening: Sequence[Block]
    """What comes before the list of contents: usually a `Banner`."""
    sections: Sequence[Section]
    origins: Sequence[tuple[str, str]] = ()
    """How the result was made, for the section on repeating it."""

    @property
    def figures(self) -> dict[str, Plot]:
        """The plots by name. Each has `save(path)` and `figure()`."""
        blocks = [*self.opening, *(block for section in self.sections for block in section.blocks)]
        return {plot.name: plot for plot in _plots_in(blocks)}

    def html(self) -> str:
        """One file that needs no network."""
        return document(self)

    def save(self, path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> None:
        """Write the page. `inputs` are files that must not be replaced."""
        check_destination(path, inputs)
        write_text(self.html(), path)

    def _repr_html_(self) -> str:
        return fragment(self.opening, self.sections)

    def __repr__(self) -> str:
        return f"<Page {self.title!r}, with the figures {', '.join(self.figures) or 'none'}>"


def _plots_in(blocks: Iterable[Block]) -> Iterator[Plot]:
    for block in blocks:
        if isinstance(block, Plot) and block.panels:
            yield block
        elif isinstance(block, Folded):
            yield from _plots_in(block.blocks)
