"""Figures for the lessons: marks in panels, in the reports' style. Marks with one label share one look."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from comparisons.lessons.classroom import show
from comparisons.views.plots import GREY, INK, PALE, Panel, Plot, Series, series_for

# More points than this cannot be told apart, so they are thinned.
_MOST_POINTS = 5000
# Past this many, full-sized dots would hide each other.
_MOST_LARGE_DOTS = 200
# Past this many points in a mark, a PNG is smaller than an SVG.
_MOST_POINTS_IN_SVG = 1500


@dataclass(frozen=True)
class Mark:
    label: str
    draw: Callable[[Axes, Series], object]
    kind: str = "line"
    look: Series | None = None
    """None: the figure's next colour."""
    points: int = 0


def _plotted(x: Any, y: Any, label: str, kind: str, **style: Any) -> Mark:
    return Mark(
        label, lambda axes, look: axes.plot(x, y, color=look.colour, **style), kind, points=np.size(y)
    )


def line(x: ArrayLike, y: ArrayLike, label: str, *, faint: bool = False) -> Mark:
    """With `faint`, each column of `y` is a thin line of its own."""
    return _plotted(x, y, label, "line", linewidth=0.7 if faint else 1.3, alpha=0.5 if faint else 1)


def trace(values: np.ndarray, label: str, first: int = 1) -> Mark:
    """Against the iteration. A long one is thinned."""
    kept = np.arange(0, len(values), len(values) // _MOST_POINTS + 1)
    return _plotted(kept + first, values[kept], label, "line", linewidth=0.8, alpha=0.85)


def exact(x: ArrayLike, y: ArrayLike, label: str) -> Mark:
    """A curve to judge the others by."""
    return _reference(label, lambda axes, look: axes.plot(x, y, **look.line, linewidth=1.1))


def level(values: ArrayLike, label: str, *, upright: bool = False) -> Mark:
    """Horizontal lines to judge by, or vertical ones."""

    def draw(axes: Axes, look: Series) -> None:
        for value in np.ravel(values):
            (axes.axvline if upright else axes.axhline)(value, **look.line, linewidth=1.1)

    return _reference(label, draw)


def _reference(label: str, draw: Callable[[Axes, Series], object]) -> Mark:
    return Mark(label, draw, look=Series(label, INK, (4, 2)))


def shade(start: float, end: float, label: str) -> Mark:
    look = Series(label, PALE, kind="area")
    return Mark(label, lambda axes, _: axes.axvspan(start, end, color=PALE, linewidth=0), look=look)


def dots(x: ArrayLike, y: ArrayLike, label: str) -> Mark:
    """Many are thinned, and drawn small."""
    every = np.size(x) // _MOST_POINTS + 1
    xs, ys = np.ravel(x)[::every], np.ravel(y)[::every]
    style = {"markersize": 2, "alpha": 0.4} if len(xs) > _MOST_LARGE_DOTS else {"markersize": 4}
    return _plotted(xs, ys, label, "dot", marker="o", linestyle="", markeredgewidth=0, **style)


def spot(point: Sequence[float], text: str) -> Mark:
    """One point, with its name beside it."""

    def draw(axes: Axes, _: Series) -> None:
        axes.plot(*point, "x", color=INK, markersize=6, zorder=5)
        box = {"facecolor": "white", "alpha": 0.8, "pad": 1, "linewidth": 0}
        axes.annotate(text, (point[0], point[1]), (8, 8), textcoords="offset points", bbox=box, fontsize=8)

    return Mark("", draw, look=Series("", INK))


def histogram(values: ArrayLike, label: str, bins: Any = 40) -> Mark:
    """Scaled as the density of all the values, those outside the bins included."""
    counts, edges = np.histogram(np.asarray(values), bins)
    heights = counts / np.size(values) / np.diff(edges)

    def draw(axes: Axes, look: Series) -> None:
        axes.stairs(heights, edges, fill=True, color=look.colour, alpha=0.2)
        axes.stairs(heights, edges, color=look.colour, linewidth=1.1)

    return Mark(label, draw, "area")


def bars(x: ArrayLike, heights: ArrayLike, label: str) -> Mark:
    look = Series(label, PALE, kind="area")
    return Mark(label, lambda axes, _: axes.bar(x, heights, color=PALE), look=look)


def contours(x: ArrayLike, y: ArrayLike, log_density: np.ndarray, depths: Sequence[float]) -> Mark:
    """`log_density[i, j]` is at (x[i], y[j]). A line at each of the `depths` below its top."""
    levels = np.sort(log_density.max() - np.array(depths))
    style: dict[str, Any] = {"colors": GREY, "linewidths": 0.6, "linestyles": "-", "zorder": 3}
    look = Series("contours of the exact density", GREY)
    return Mark(look.label, lambda axes, _: axes.contour(x, y, log_density.T, levels, **style), look=look)


def interval(place: float, low: float, middle: float, high: float, label: str) -> Mark:
    def draw(axes: Axes, look: Series) -> None:
        axes.plot([low, high], [place, place], color=look.colour, linewidth=2)
        axes.plot(middle, place, "o", color=look.colour)
        axes.set_yticks([])
        axes.margins(0.08, 0.2)

    return Mark(label, draw, "dot")


class Sketch:
    """Marks on axes labelled `x` and `y`. `limits` are matplotlib's: xlim, ylim, xscale, yscale."""

    def __init__(self, title: str, *marks: Mark, x: str = "", y: str = "", **limits: Any) -> None:
        self.title, self.marks, self.x, self.y, self.limits = title, marks, x, y, limits


panel = Sketch  # As the lessons call it.


def figure(name: str, title: str, caption: str, panels: Iterable[Sketch], *, tall: bool = False) -> None:
    sketches = list(panels)
    marks = [mark for sketch in sketches for mark in sketch.marks]
    kinds = {mark.label: mark.kind for mark in marks if mark.look is None}
    looks = {look.label: replace(look, dashes=(), kind=kinds[look.label]) for look in series_for(list(kinds))}
    looks |= {mark.label: mark.look for mark in marks if mark.look is not None}
    drawn = [Panel(sketch.title, partial(_draw, sketch, looks), sketch.x, sketch.y) for sketch in sketches]
    # Rows of four where that fills them; else up to three.
    width = 3.0 if len(sketches) % 4 == 0 else 3.6 if len(sketches) > 2 else 4.2
    size = width, width * (0.9 if tall else 0.68)
    legend = [look for look in looks.values() if look.label]
    dense = any(mark.points > _MOST_POINTS_IN_SVG for mark in marks)
    show(Plot(name, title, caption, drawn, legend, size, left_margin=0.72, dense=dense))


def _draw(sketch: Sketch, looks: dict[str, Series], axes: Axes) -> None:
    for mark in sketch.marks:
        mark.draw(axes, looks[mark.label])
    axes.set(**sketch.limits)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "linear":
            axis.get_major_formatter().set_useOffset(False)  # type: ignore[attr-defined]
