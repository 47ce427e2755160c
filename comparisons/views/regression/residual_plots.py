"""Plots of a fit against its rows: residuals, each predictor, and added variables."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from comparisons.views.formatting import shortened
from comparisons.views.plots import COLOURS, FAILURE, GREY, PALE, Panel, Plot, Series
from handwritten.regression.linear import LinearFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Axis = tuple[str, Any]
"""A label, and each row's value."""

_MOST_POINTS, _EXTREMES = 2500, 25  # More dots only hide each other, and swell the page.
_MANY_POINTS, _FEWEST_FOR_A_TREND = 300, 30  # From the first on, dots overlap. A trend needs ten to a bin.
_MOST_PREDICTORS, _MOST_ADDED = 6, 9  # A screenful of panels.
_LABEL_LENGTH = 28  # Letters along an axis.
_ROWS = Series("rows", COLOURS[0], kind="dot")
_TREND = Series("mean of neighbouring rows", COLOURS[1])


def linear_residuals(fit: LinearFit) -> Plot:
    fitted, r = ("fitted value", fit.fitted), ("studentized residual", fit.residuals("internal"))
    panels = [
        _panel("Linearity", fitted, ("residual", fit.residuals("pearson")), lines=(0,), trend=True),
        _panel("Constant variance", fitted, r, lines=(-3, 0, 3)),
        _panel("Independence", ("row order", np.arange(1, fit.n + 1)), r, lines=(0,), trend=True),
        Panel("Normal Q-Q", partial(_quantiles, r[1]), "normal quantile", r[0]),
        Panel("Histogram, and the normal density", partial(_histogram, r[1]), r[0], "density"),
        _panel("Influence", ("leverage", fit.leverage), r, lines=(-3, 0, 3)),
    ]
    caption = "Look for a curve, a funnel, a drift, points beyond 3, and Q-Q points that leave the line."
    return _residual_plot(caption, panels, fit.n)


def deviance_residuals(fit: Any) -> Plot:
    mean, pearson = ("fitted mean", fit.fitted), ("Pearson residual", fit.residuals("pearson"))
    panels = [
        _panel("Observed against fitted", mean, ("response", fit.data.y), slope=1, trend=True),
        _panel("The link", ("linear predictor", fit.predict(scale="link")), pearson, lines=(0,), trend=True),
        _panel("Independence", ("row order", np.arange(1, fit.n + 1)), pearson, lines=(0,), trend=True),
    ]
    caption = "The means of neighbouring rows should follow the grey lines."
    if not (fit.is_ungrouped or fit.data.zero_design):  # Those are far from normal under the right model.
        draw = partial(_quantiles, fit.residuals("deviance"))
        panels.append(Panel("Normal Q-Q", draw, "normal quantile", "deviance residual"))
        if fit.data.family.quasi_of or not fit.data.family.has_dispersion:
            caption += " Small counts bend the Q-Q plot of a right model too."
    return _residual_plot(caption, panels, fit.n)


def against_predictors(fit: LinearFit) -> Plot:
    design, e = fit.data.design, ("residual", fit.residuals("pearson"))
    terms = zip(design.encoder.predictors.terms, design.terms.values(), strict=True)
    single = [j for term, places in terms if len(term.factors) == 1 for j in places]
    varied = [j for j in single if len(np.unique(design.columns[j, :: fit.n // 5000 + 1])) > 2]
    shown = [(_label(design.names[j]), design.columns[j]) for j in varied[:_MOST_PREDICTORS]]
    y = _label(fit.data.response.expr), fit.data.y
    panels = [_panel(f"Response against {x[0]}", x, y, trend=True) for x in shown]
    panels += [_panel(f"Residuals against {x[0]}", x, e, lines=(0,), trend=True) for x in shown]
    caption = "The residuals should be shapeless around 0." + _first_of(_MOST_PREDICTORS, len(varied))
    return Plot("predictors", "Each predictor", caption, panels, [_ROWS, _TREND], dense=True)


def simple_line(fit: LinearFit, level: float) -> Plot | None:
    """For one numeric predictor: the line with both intervals."""
    design = fit.data.design
    if len(design.columns) - design.intercept != 1 or design.offset.any() or (fit.data.weights != 1).any():
        return None
    x, response = design.columns[-1], _label(fit.data.response.expr)
    if len(np.unique(x)) < 3:
        return None
    outer, inner = Series("a new observation", PALE, kind="area"), Series("the mean", "#f3c9a8", kind="area")

    def draw(axes: "Axes") -> None:
        order = np.argsort(x)[np.unique(np.linspace(0, fit.n - 1, 400).astype(int))]
        for kind, series in (("prediction", outer), ("confidence", inner)):
            band = fit.predict(None, kind, level).iloc[order]
            axes.fill_between(x[order], band["low"], band["high"], color=series.colour, linewidth=0)
        axes.plot(x[order], band["mean"], color=COLOURS[1])
        _scatter(x, fit.data.y, axes)

    panel = Panel("", draw, _label(design.names[-1]), response)
    caption = f"The bands are {100 * level:g}% intervals at each point."
    return Plot("line", "The fitted line", caption, [panel], [outer, inner], (4.5, 3.0), dense=True)


def added_variables(fit: LinearFit) -> Plot:
    names = [name for name in fit.names[fit.data.design.intercept :] if name not in fit.aliased]

    def draw(name: str, axes: "Axes") -> None:
        left = fit.added_variable(name)
        _scatter(left["x"], left["y"], axes, slope=fit.coef[name], trend=True)

    caption = (
        "What the other columns leave of the response, against what they leave of this one. The grey line's "
        "slope is the coefficient: a shapeless cloud adds nothing, and a curve acts non-linearly."
    ) + _first_of(_MOST_ADDED, len(names))
    y_label = f"{_label(fit.data.response.expr, 16)} | others"
    panels = [Panel(x, partial(draw, x), f"{_label(x)} | others", y_label) for x in names[:_MOST_ADDED]]
    return Plot("added_variable", "Added-variable plots", caption, panels, [_ROWS, _TREND], dense=True)


def _residual_plot(caption: str, panels: list[Panel], rows: int) -> Plot:
    if rows > _MOST_POINTS:
        caption += f" Dots show about {_MOST_POINTS:,} rows, with the extremes."
    return Plot("residuals", "Residuals", caption, panels, [_ROWS, _TREND], dense=True)


def _panel(title: str, x: Axis, y: Axis, **marks: Any) -> Panel:
    return Panel(title, partial(_scatter, x[1], y[1], **marks), x[0], y[0])


def _scatter(x: Any, y: Any, axes: "Axes", lines: Any = (), slope: Any = None, trend: bool = False) -> None:
    """With level `lines` at these heights, a line of this `slope` through 0, and the `trend` of the dots."""
    for at in lines:
        axes.axhline(at, color=FAILURE if at else GREY, linewidth=0.8, linestyle=":" if at else "-")
    points = np.array([x, y], dtype=float)
    x, y = points[:, np.isfinite(points).all(axis=0)]
    if not len(x):
        return
    shown, (size, alpha) = _shown(x, y), (2, 0.4) if len(x) > _MANY_POINTS else (3.2, 0.7)
    axes.plot(x[shown], y[shown], "o", color=_ROWS.colour, ms=size, mew=0, alpha=alpha)
    if slope is not None:
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, slope * ends, color=GREY, linewidth=1)
    if trend and len(x) >= _FEWEST_FOR_A_TREND:
        axes.plot(*_local_means(x, y), **_TREND.line)


def _shown(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A random sample, and the extremes of both axes: those are the rows that a reader looks for."""
    if len(x) <= _MOST_POINTS:
        return np.arange(len(x))
    extremes = [np.argpartition(values, _EXTREMES)[:_EXTREMES] for values in (x, -x, y, -y)]
    return np.unique(np.concatenate([np.random.default_rng(0).choice(len(x), _MOST_POINTS), *extremes]))


def _local_means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over bins of about equal counts. Equal x share a bin, so a factor's levels are not split."""
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 3, 20))
    edges = np.quantile(x[:: len(x) // 20_000 + 1], np.arange(1, count) / count)
    bins = np.searchsorted(edges + 1e-9 * np.ptp(x), x)
    filled = (sizes := np.bincount(bins)) > 0
    return np.bincount(bins, x)[filled] / sizes[filled], np.bincount(bins, y)[filled] / sizes[filled]


def _quantiles(residuals: Any, axes: "Axes") -> None:
    ordered = np.sort(residuals[np.isfinite(residuals)])
    if n := len(ordered):
        shift = 0.375 if n <= 10 else 0.5  # R's plotting positions.
        normal = special.ndtri((np.arange(1, n + 1) - shift) / (n + 1 - 2 * shift))
        _scatter(normal, ordered, axes)
        low, high = np.quantile(ordered, [0.25, 0.75])  # Through the quartiles, as R's qqline.
        ends = normal[[0, -1]]
        axes.plot(ends, (low + high) / 2 + (high - low) / (2 * special.ndtri(0.75)) * ends, color=GREY, lw=1)


def _histogram(residuals: Any, axes: "Axes") -> None:
    if n := len(finite := residuals[np.isfinite(residuals)]):
        reach = float(np.clip(np.abs(finite).max(), 3, 8))
        counts, edges = np.histogram(finite, int(np.clip(np.sqrt(n) * 1.3, 8, 50)), (-reach, reach))
        axes.stairs(counts / n / np.diff(edges), edges, fill=True, color=_ROWS.colour, alpha=0.5)
        grid = np.linspace(-reach, reach, 101)
        axes.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=GREY)


def _label(name: object, length: int = _LABEL_LENGTH) -> str:
    return shortened(str(name), length)


def _first_of(shown: int, total: int) -> str:
    return f" These are the first {shown} of {total:,} columns." if total > shown else ""
