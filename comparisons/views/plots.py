"""A plot is a set of panels. On a page they reflow to the screen; saved alone they form one figure."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comparisons.files.writing import AnyPath, atomic_write
from comparisons.views.html import fragment
from comparisons.views.terminal import printable
from ppl_mixture.support.errors import InputError

if TYPE_CHECKING:
    import matplotlib.axes
    from matplotlib.figure import Figure

type Axes = matplotlib.axes.Axes  # Evaluated lazily, so matplotlib loads only when something is drawn.

# Okabe and Ito's colours, which readers with any colour vision can tell apart. Dashes do so in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")
INK, GREY, PALE, FAILURE = "#1f2933", "#7b8794", "#d9dee3", "#b3261e"
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))

_FORMATS = ("png", "svg", "pdf")
_PAGE_DPI = 160
_STYLE: dict[Any, Any] = {
    # Labels hold users' names, so a dollar sign is a dollar sign.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ppl-mixture",
    "pdf.fonttype": 42,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # A fixed place spares matplotlib a pass over all ticks.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-3, 5),
    "axes.xmargin": 0.02,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


@dataclass(frozen=True)
class Series:
    """One entry of a legend, and the look of whatever it stands for."""

    label: str
    colour: str
    dashes: tuple[float, ...] = ()
    kind: str = "line"
    """How the legend shows it: "line", "area" or "dot"."""

    @property
    def line(self) -> dict[str, Any]:
        """Arguments for `Axes.plot`."""
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.dashes else "-"}


def series_for(labels: Sequence[str]) -> list[Series]:
    return [
        Series(label, COLOURS[i % len(COLOURS)], _DASHES[(i + i // len(COLOURS)) % len(_DASHES)])
        for i, label in enumerate(labels)
    ]


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], object]
    """Called only when the plot is shown or saved, so do the costly work in here."""
    x_label: str = ""
    y_label: str = ""


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    """Its key in `Page.figures`."""
    title: str
    caption: str
    """One sentence on how to read it."""
    panels: Sequence[Panel]
    legend: Sequence[Series] = ()
    size: tuple[float, float] = (3.3, 2.1)
    """Of one panel, in inches. Up to 4.5 wide stays legible on a phone."""
    left_margin: float = 0.62
    """Inches for the labels of the y axis. Pages use fixed margins: fitting them doubles the time."""
    dense: bool = False
    """Thousands of points: the page holds it as PNG, which is then smaller than SVG."""
    alike: bool = False
    """The panels differ only in their marks and limits, so one set of axes can draw them all, faster."""

    def figure(self) -> "Figure":
        """All panels in one matplotlib figure, with the title and the legend."""
        from matplotlib.figure import Figure

        width, height = self.size
        columns = min(len(self.panels), 2 if len(self.panels) == 4 else max(int(11 // width), 1))
        rows = math.ceil(len(self.panels) / columns)
        with plot_style():
            size = max(columns * width, 4.5), rows * (height + 0.25) + 0.8
            figure = Figure(figsize=size, layout="constrained")
            for place, panel in enumerate(self.panels, start=1):
                axes = figure.add_subplot(rows, columns, place)
                axes.locator_params(nbins=5)
                _draw(panel, axes)
                axes.set_title(textwrap.fill(printable(panel.title), int(11 * width)), loc="left", y=1.06)
            figure.suptitle(printable(self.title), fontweight="bold")
            if self.legend:
                labels = [printable(series.label) for series in self.legend]
                handles = [_handle(series) for series in self.legend]
                figure.legend(handles, labels, loc="outside lower center", ncols=2 * columns)
            figure.draw_without_rendering()  # Makes the tick labels while the style holds.
        return figure

    def save(self, path: AnyPath) -> None:
        """Write the plot alone, as PNG, SVG or PDF by the suffix of `path`."""
        suffix = Path(path).suffix.lower().removeprefix(".")
        if suffix not in _FORMATS:
            raise InputError(f"Cannot save a figure as {path}. End its name with .png, .svg or .pdf.")
        figure = self.figure()
        with plot_style(), atomic_write(path) as temporary:
            figure.savefig(temporary, format=suffix, dpi=200)

    def images(self) -> list[str]:
        """Each panel as a data URI."""
        uris, axes = [], None
        with plot_style():
            for panel in self.panels:
                axes = _emptied(axes) if self.alike and axes else self._panel_axes()
                _draw(panel, axes)
                uris.append(_png_uri(axes.figure) if self.dense else _svg_uri(axes.figure))
        return uris

    def _panel_axes(self) -> Axes:
        from matplotlib.figure import Figure

        width, height = self.size
        bottom = 0.46 if any(panel.x_label for panel in self.panels) else 0.38
        box = self.left_margin, bottom, width - self.left_margin - 0.2, height - bottom - 0.18
        figure = Figure(figsize=self.size, dpi=_PAGE_DPI)
        axes = figure.add_axes((box[0] / width, box[1] / height, box[2] / width, box[3] / height))
        axes.locator_params(nbins=5)
        axes.xaxis.set_label_coords(0.5, -0.26 / box[3])
        axes.yaxis.set_label_coords((0.16 - self.left_margin) / box[2], 0.5)
        return axes

    def _repr_html_(self) -> str:
        return fragment([self])


@contextmanager
def plot_style() -> Iterator[None]:
    """Our style on matplotlib's defaults, whatever the user has set, and only inside the block."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A browser finds its own font for letters that matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _draw(panel: Panel, axes: Axes) -> None:
    axes.set_xlabel(printable(panel.x_label))
    axes.set_ylabel(printable(panel.y_label))
    panel.draw(axes)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            # matplotlib's own labels for powers of ten are typeset, which our style forbids.
            axis.set_major_formatter(lambda value, _: f"{value:,g}")
            axis.minorticks_off()


def _emptied(axes: Axes) -> Axes:
    for artist in [*axes.lines, *axes.collections, *axes.patches, *axes.texts, *axes.images]:
        artist.remove()
    axes.relim()
    axes.set_autoscale_on(True)
    return axes


def _handle(series: Series) -> Any:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    if series.kind == "area":
        return Patch(color=series.colour)
    if series.kind == "dot":
        return Line2D([], [], color=series.colour, marker="o", linestyle="")
    return Line2D([], [], **series.line)


def _svg_uri(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return _data_uri("image/svg+xml", buffer)


def _png_uri(figure: Any) -> str:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    # A canvas that is used again remembers the sizes of its texts.
    canvas = figure.canvas if isinstance(figure.canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    buffer = io.BytesIO()
    # A palette makes the file a quarter of the size, and is quicker to compress.
    image = image.quantize(64, Image.Quantize.FASTOCTREE)
    # The palette's white is a shade off, so let the page show through.
    image.save(buffer, format="png", compress_level=4, transparency=image.getpixel((0, 0)))
    return _data_uri("image/png", buffer)


def _data_uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
