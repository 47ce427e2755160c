"""Plots of a fit against its rows: residuals, each predictor, and added variables."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from comparisons.views.formatting import shortened
from comparisons.views.plots import COLOURS, FAILURE, GREY, PALE, Panel, Plot, Series
from handwritten.regression.linear import LinearFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Draw = Callable[["Axes"], None]

_MOST_POINTS, _EXTREMES = 2500, 25
_MOST_PREDICTORS, _MOST_ADDED = 6, 9
_LABEL_LENGTH = 28
_ROWS = Series("rows", COLOURS[0], kind="dot")
_TREND = Series("mean of neighbouring rows", COLOURS[1])


def linear_residuals(fit: LinearFit) -> Plot:
    fitted, r = fit.fitted.to_numpy(), fit.residuals("internal").to_numpy()
    e, name = fit.residuals("pearson").to_numpy(), "studentized residual"
    panels = [
        Panel("Linearity", _scatter(fitted, e, lines=(0,), trend=True), "fitted value", "residual"),
        Panel("Constant variance", _scatter(fitted, r, lines=(-3, 0, 3)), "fitted value", name),
        Panel(
            "Independence", _scatter(np.arange(1, fit.n + 1), r, lines=(0,), trend=True), "row order", name
        ),
        Panel("Normal Q-Q", _quantiles(r), "normal quantile", name),
        Panel("Histogram, and the normal density", _histogram(r), name, "density"),
        Panel("Influence", _scatter(fit.leverage.to_numpy(), r, lines=(-3, 0, 3)), "leverage", name),
    ]
    caption = "Look for a curve, a funnel, a drift, points beyond 3, and Q-Q points that leave the line."
    return Plot("residuals", "Residuals", _sampled(caption, fit.n), panels, [_ROWS, _TREND], dense=True)


def deviance_residuals(fit: Any) -> Plot:
    eta, r = fit.predict(scale="link").to_numpy(), fit.residuals("deviance").to_numpy()
    pearson, mean = fit.residuals("pearson").to_numpy(), fit.fitted.to_numpy()
    order, name = np.arange(1, fit.n + 1), "Pearson residual"
    panels = [
        Panel(
            "Observed against fitted",
            _scatter(mean, fit.data.y, slope=1, trend=True),
            "fitted mean",
            "response",
        ),
        Panel("The link", _scatter(eta, pearson, lines=(0,), trend=True), "linear predictor", name),
        Panel("Independence", _scatter(order, pearson, lines=(0,), trend=True), "row order", name),
    ]
    caption = "The means of neighbouring rows should follow the grey lines."
    if not (fit.is_ungrouped or fit.data.zero_design):  # Those are far from normal under the right model.
        panels.append(Panel("Normal Q-Q", _quantiles(r), "normal quantile", "deviance residual"))
        if fit.data.family.quasi_of or not fit.data.family.has_dispersion:
            caption += " Small counts bend the Q-Q plot of a right model too."
    return Plot("residuals", "Residuals", _sampled(caption, fit.n), panels, [_ROWS, _TREND], dense=True)


def against_predictors(fit: LinearFit) -> Plot:
    design, e = fit.data.design, fit.residuals("pearson").to_numpy()
    terms = zip(design.encoder.predictors.terms, design.terms.values(), strict=True)
    single = [j for term, places in terms if len(term.factors) == 1 for j in places]
    varied = [j for j in single if len(np.unique(design.columns[j, :: fit.n // 5000 + 1])) > 2]
    shown = [(_label(design.names[j]), design.columns[j]) for j in varied[:_MOST_PREDICTORS]]
    y, response = fit.data.y, _label(fit.data.response.expr)
    panels = [
        Panel(f"Response against {name}", _scatter(x, y, trend=True), name, response) for name, x in shown
    ]
    panels += [
        Panel(f"Residuals against {name}", _scatter(x, e, lines=(0,), trend=True), name, "residual")
        for name, x in shown
    ]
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
    bands = {"prediction": PALE, "confidence": "#f3c9a8"}

    def draw(axes: "Axes") -> None:
        order = np.argsort(x)[np.unique(np.linspace(0, fit.n - 1, 400).astype(int))]
        for kind, colour in bands.items():
            band = fit.predict(None, kind, level).iloc[order]
            axes.fill_between(x[order], band["low"], band["high"], color=colour, linewidth=0)
        axes.plot(x[order], band["mean"], color=COLOURS[1])
        _scatter(x, fit.data.y)(axes)

    legend = [
        Series("a new observation", PALE, kind="area"),
        Series("the mean", bands["confidence"], kind="area"),
    ]
    panel = Panel("", draw, _label(design.names[-1]), response)
    caption = f"The bands are {100 * level:g}% intervals at each point."
    return Plot("line", "The fitted line", caption, [panel], legend, (4.5, 3.0), dense=True)


def added_variables(fit: LinearFit) -> Plot:
    names = [name for name in fit.names[fit.data.design.intercept :] if name not in fit.aliased]

    def panel(name: str) -> Panel:
        def draw(axes: "Axes") -> None:
            left = fit.added_variable(name)
            _scatter(left["x"].to_numpy(), left["y"].to_numpy(), slope=fit.coef[name], trend=True)(axes)

        return Panel(name, draw, f"{_label(name)} | others", f"{_label(fit.data.response.expr, 16)} | others")

    caption = (
        "What the other columns leave of the response, against what they leave of this one. The grey line's "
        "slope is the coefficient: a shapeless cloud adds nothing, and a curve acts non-linearly."
    ) + _first_of(_MOST_ADDED, len(names))
    panels = [panel(name) for name in names[:_MOST_ADDED]]
    return Plot("added_variable", "Added-variable plots", caption, panels, [_ROWS, _TREND], dense=True)


def _scatter(
    x: np.ndarray,
    y: np.ndarray,
    lines: tuple[float, ...] = (),
    slope: float | None = None,
    trend: bool = False,
) -> Draw:
    def draw(axes: "Axes") -> None:
        finite = np.isfinite(x) & np.isfinite(y)
        xs, ys = x[finite], y[finite]
        for height in lines:
            axes.axhline(
                height, color=FAILURE if height else GREY, linewidth=0.8, linestyle=":" if height else "-"
            )
        if not len(xs):
            return
        shown, many = _shown(xs, ys), len(xs) > 300
        axes.plot(
            xs[shown],
            ys[shown],
            "o",
            color=_ROWS.colour,
            ms=2 if many else 3.2,
            mew=0,
            alpha=0.7 - 0.3 * many,
        )
        if slope is not None:
            ends = np.array([xs.min(), xs.max()])
            axes.plot(ends, slope * ends, color=GREY, linewidth=1)
        if trend and len(xs) >= 30:
            axes.plot(*_local_means(xs, ys), **_TREND.line)

    return draw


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
    sizes = np.bincount(bins)
    return np.bincount(bins, x)[sizes > 0] / sizes[sizes > 0], np.bincount(bins, y)[sizes > 0] / sizes[
        sizes > 0
    ]


def _quantiles(residuals: np.ndarray) -> Draw:
    def draw(axes: "Axes") -> None:
        ordered = np.sort(residuals[np.isfinite(residuals)])
        if n := len(ordered):
            shift = 0.375 if n <= 10 else 0.5  # R's plotting positions.
            normal = special.ndtri((np.arange(1, n + 1) - shift) / (n + 1 - 2 * shift))
            _scatter(normal, ordered)(axes)
            low, high = np.quantile(ordered, [0.25, 0.75])  # Through the quartiles, as R's qqline.
            ends = normal[[0, -1]]
            axes.plot(
                ends, (low + high) / 2 + (high - low) / (2 * special.ndtri(0.75)) * ends, color=GREY, lw=1
            )

    return draw


def _histogram(residuals: np.ndarray) -> Draw:
    def draw(axes: "Axes") -> None:
        if len(finite := residuals[np.isfinite(residuals)]):
            reach = float(np.clip(np.abs(finite).max(), 3, 8))
            counts, edges = np.histogram(
                finite, int(np.clip(np.sqrt(len(finite)) * 1.3, 8, 50)), (-reach, reach)
            )
            axes.stairs(
                counts / len(finite) / np.diff(edges), edges, fill=True, color=_ROWS.colour, alpha=0.5
            )
            grid = np.linspace(-reach, reach, 101)
            axes.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=GREY)

    return draw


def _label(name: object, length: int = _LABEL_LENGTH) -> str:
    return shortened(str(name), length)


def _sampled(caption: str, rows: int) -> str:
    return caption + (
        f" Dots show about {_MOST_POINTS:,} rows, with the extremes." if rows > _MOST_POINTS else ""
    )


def _first_of(shown: int, total: int) -> str:
    return f" These are the first {shown} of {total:,} columns." if total > shown else ""
