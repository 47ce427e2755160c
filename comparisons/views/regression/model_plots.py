"""Plots of a model as a whole: penalty paths, counts, classification, and intervals by method."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from comparisons.views.formatting import shortened
from comparisons.views.plots import COLOURS, GREY, INK, PALE, Panel, Plot, Series, series_for
from handwritten.regression.estimates import typical_sizes
from handwritten.regression.penalised import PenalisedFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_PATHS, _MOST_PATHS = len(COLOURS), 60  # More pale lines would merge into a band.
_MOST_INTERVALS = 12  # A screenful of panels.
_CURVE_POINTS = 600  # About one to a pixel.


def paths(fits: Sequence[PenalisedFit]) -> Plot:
    """The fits share a design, and each has several penalties."""
    design = fits[0].data.design
    slopes = slice(design.intercept, None)
    sizes = np.array([x.std() for x in design.columns]) if design.intercept else typical_sizes(design.columns)
    scaled = [(fit.path.to_numpy() * sizes)[:, slopes] for fit in fits]
    largest = np.argsort(-np.abs(scaled[0]).mean(axis=0), kind="stable")[:_MOST_PATHS]
    named = np.sort(largest[:_NAMED_PATHS])
    legend = series_for([shortened(name, 30) for name in design.names[slopes][named]])

    def panels(fit: PenalisedFit, values: np.ndarray) -> list[Panel]:
        shown = fit.penalties > 0
        penalties, (error, se) = fit.penalties[shown], fit.cv.to_numpy()[shown].T

        def mark_the_choice(axes: "Axes") -> None:
            axes.set_xscale("log")
            for penalty, style in ((fit.penalty, "-"), (fit.penalty_1se, ":")):
                if penalty > 0:
                    axes.axvline(penalty, color=GREY, linewidth=0.9, linestyle=style)

        def draw_path(axes: "Axes") -> None:
            for column in largest[_NAMED_PATHS:]:
                axes.plot(penalties, values[shown, column], color=PALE, linewidth=1)
            for column, series in zip(named, legend, strict=True):
                axes.plot(penalties, values[shown, column], **series.line)
            mark_the_choice(axes)

        def draw_error(axes: "Axes") -> None:
            axes.fill_between(penalties, error - se, error + se, color=PALE, linewidth=0)
            axes.plot(penalties, error, color=INK)
            mark_the_choice(axes)

        name = fit.method.capitalize()
        return [
            Panel(f"{name} path", draw_path, "penalty", "coefficient times sd"),
            Panel(f"{name}, cross-validated", draw_error, "penalty", "mean squared error"),
        ]

    caption = (
        "The solid vertical line is the penalty of least cross-validated error, and the dotted one the "
        "largest within one standard error of it."
    )
    found = [panel for fit, values in zip(fits, scaled, strict=True) for panel in panels(fit, values)]
    return Plot("path", "Shrinkage", caption, found, legend, (4.2, 2.6), left_margin=0.8)


def frequencies(fit: Any) -> Plot:
    legend = [Series("observed", PALE, kind="area"), Series("expected by the fit", COLOURS[1], kind="dot")]

    def draw(axes: "Axes") -> None:
        table = fit.frequencies()
        axes.bar(table.index, table["observed"], color=PALE)
        axes.plot(table.index, table["expected"], "o", color=COLOURS[1], markersize=4)
        last = int(table.index[-1])
        ticks = range(last, -1, -1) if last < 12 else [*range(0, last - 2, 5), last]
        axes.set_xticks(ticks, [f"{tick}+" if tick == last else str(tick) for tick in ticks])

    caption = "Excess zeros and large counts mean overdispersion; excess zeros alone, zero inflation."
    return Plot("frequencies", "Counts", caption, [Panel("", draw, "count", "rows")], legend, (4.5, 2.6))


def roc(fit: Any, threshold: float) -> Plot:
    found, at = fit.roc(), fit.confusion(threshold)
    curve = found.curve.iloc[np.unique(np.linspace(0, len(found.curve) - 1, _CURVE_POINTS).astype(int))]
    legend = series_for(["sensitivity", "specificity"])

    def draw_curve(axes: "Axes") -> None:
        axes.plot([0, 1], [0, 1], color=PALE)
        axes.plot(1 - curve["specificity"], curve["sensitivity"], color=INK)
        axes.plot(1 - at.specificity, at.sensitivity, "o", color=COLOURS[2])

    def draw_rates(axes: "Axes") -> None:
        for series in legend:
            rates = np.append(curve[series.label], curve[series.label].iloc[-1])
            axes.step(np.append(np.minimum(curve["threshold"], 1), 0), rates, where="post", **series.line)
        axes.axvline(threshold, color=COLOURS[2], linewidth=1)

    panels = [
        Panel(f"ROC curve, area {found.area:.3f}", draw_curve, "1 - specificity", "sensitivity"),
        Panel("At each threshold", draw_rates, "threshold", "rate"),
    ]
    caption = f"Green marks the threshold {threshold:g}. On new rows, expect a little worse."
    return Plot("roc", "Classification", caption, panels, legend, (3.3, 3.0))


def intervals(table: pd.DataFrame, level: float) -> Plot:
    """`table` has a row for each parameter and method."""

    def draw(rows: pd.DataFrame, axes: "Axes") -> None:
        colours = [INK, *COLOURS]  # After the classical fit, the runs look as they do in the other plots.
        for place, (estimate, _, low, high) in enumerate(rows.to_numpy()):
            axes.plot([low, high], [-place, -place], color=colours[place])
            axes.plot(estimate, -place, "o", color=colours[place], markersize=4)
        axes.set_yticks(-np.arange(len(rows)), [method.replace(" ", "\n") for _, method in rows.index])
        axes.set_ylim(0.5 - len(rows), 0.5)
        axes.locator_params(axis="x", nbins=4)

    groups = list(table.groupby(level=0, sort=False))[:_MOST_INTERVALS]
    panels = [Panel(str(name), partial(draw, rows)) for name, rows in groups]
    caption = f"Estimates and posterior medians, with {100 * level:g}% intervals."
    return Plot("intervals", "The fit beside the posterior", caption, panels, (), (3.3, 1.7), 0.9)
