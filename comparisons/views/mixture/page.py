"""The report on runs, with what a `Mixture` adds to it where a run records one."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from comparisons.draws.runs import Run
from comparisons.exact.quadrature import Grid, grid_posterior
from comparisons.views.page import Block
from comparisons.views.plots import GREY, INK, PALE, Axes, Panel, Plot, Series
from comparisons.views.runs.arranging import ShownRun, finite_sample, plausible_range, thinned
from comparisons.views.runs.page import RunsReport
from comparisons.views.runs.posterior_plots import dots, scatter
from handwritten.mixture.predictive import log_densities
from ppl_mixture.prepare.rounding import find_step, on_grid_of
from ppl_mixture.spec.mixture import Mixture, recorded_mixture

_DENSITY_DRAWS = 400
_SAMPLED_DATA = 200_000
_GRID_POINTS = 260
_MASSES = (0.99, 0.9, 0.5)
# The least gap between values is taken for a rounding step if the data span more than so many of it ...
_FEWEST_STEPS = 8
# ... and a step combs the histogram if a bin holds fewer than so many.
_STEPS_TO_A_BIN = 10


class MixtureReport(RunsReport):
    def model_lines(self, run: ShownRun) -> list[str]:
        model = recorded_mixture(run.record)
        return model.describe() if model else super().model_lines(run)

    def model_plots(self) -> Sequence[Block]:
        for run in self.runs:
            if (model := recorded_mixture(run.record)) and (x := run.observed.get("x")) is not None:
                whole = [run for run in self.runs if all(name in run.variables for name in model.unknowns)]
                two_means = model.components == 2 and model.unknowns == ["mu"]
                plots = [_fitted_density, _contours] if two_means else [_fitted_density]
                return [plot(whole, model, x) for plot in plots if whole]
        return []

    def origins(self) -> list[tuple[str, str]]:
        settings = (run.record["mixture"].items() for run in self.runs if "mixture" in run.record)
        models = dict.fromkeys(", ".join(f"{name}={value}" for name, value in items) for items in settings)
        return [*super().origins(), *(("Exact model", f"Mixture({text})") for text in models)]


def _fitted_density(runs: list[ShownRun], model: Mixture, x: np.ndarray) -> Plot:
    caption = (
        "Each curve is a sampler's posterior mean density, inside its 90% band; where the histogram "
        "leaves the band by more than its own noise, the model misses something."
    )
    if model.rounded:
        caption += f" Like the histogram, the curves are averaged over the rounding's step of {model.step:g}."
    draw = partial(draw_fitted_density, {run: run.series for run in runs}, model, x)
    panels = [Panel("", draw, "x", "density")]
    legend = [*(run.series for run in runs), Series("data", PALE, kind="area")]
    return Plot("fitted_density", "Fitted density", caption, panels, legend, (4.4, 2.7), 0.7)


def _contours(runs: list[ShownRun], model: Mixture, x: np.ndarray) -> Plot:
    grid = cache(partial(grid_posterior, model, x, points=_GRID_POINTS))
    caption = (
        "The dark contours hold 50%, 90% and 99% of the exact posterior, and should hold as much of each "
        "sampler's draws; the pale ones show the lower ground, with any mode that can trap a chain."
    )
    panels = [
        Panel("Close up", partial(_close_up, runs, grid), "mu[0]", "mu[1]"),
        Panel("Over the range of the data", partial(_landscape, runs, grid, x), "mu[0]", "mu[1]"),
    ]
    legend = [*dots(runs), Series("exact posterior", INK)]
    title = "Draws on the exact posterior"
    return Plot("contours", title, caption, panels, legend, (4.2, 3.7), 0.75, dense=True)


def draw_fitted_density(runs: Mapping[Run, Series], model: Mixture, x: np.ndarray, axes: Axes) -> None:
    """Each run's posterior mean density, inside its 90% band, over the histogram of `x`."""
    sample = finite_sample(x, _SAMPLED_DATA)
    edges = _bin_edges(sample, *_with_margin([sample], 0.08))
    axes.stairs(np.histogram(sample, edges)[0] / len(sample) / np.diff(edges), edges, fill=True, color=PALE)
    # Quantiles put points on clusters that are too narrow for an even grid to meet.
    points = np.union1d(np.linspace(edges[0], edges[-1], 120), np.quantile(sample, np.linspace(0, 1, 60)))
    points = points[(edges[0] <= points) & (points <= edges[-1])]
    for run, series in runs.items():
        chain, draw = np.unravel_index(thinned(int(np.prod(run.shape)), _DENSITY_DRAWS), run.shape)
        draws = {name: run.variables[name][chain, draw] for name in model.unknowns}
        densities = np.exp(log_densities(model, draws, points))
        if len(densities := densities[np.isfinite(densities).all(axis=1)]):
            band = np.quantile(densities, [0.05, 0.95], axis=0)
            axes.fill_between(points, *band, color=series.colour, alpha=0.14, linewidth=0)
            axes.plot(points, densities.mean(axis=0), **series.line)
    axes.set_ylim(bottom=0)


def _bin_edges(sample: np.ndarray, low: float, high: float) -> np.ndarray:
    width = (high - low) / np.clip(2 * np.sqrt(len(sample)), 12, 80)
    # Rounded data need bins of whole rounding steps, or the histogram becomes a comb.
    gap = np.diff(np.unique(sample)).min(initial=np.inf)
    step = find_step(sample) or (gap if gap < (high - low) / _FEWEST_STEPS else 0.0)
    if step > width / _STEPS_TO_A_BIN:
        width, origin = step * np.ceil(width / step), on_grid_of(sample)
        low = origin - step / 2 - width * np.ceil((origin - step / 2 - low) / width)
    return np.asarray(low + width * np.arange(np.ceil((high - low) / width) + 1))


def _close_up(runs: list[ShownRun], grid: Callable[[], Grid], axes: Axes) -> None:
    """The labelling that holds most of the draws."""
    samples = [run.variables["mu"].reshape(-1, 2) for run in runs]
    samples = [mu[thinned(len(mu), 2000)] for mu in samples]
    in_order = np.mean([(mu[:, 0] < mu[:, 1]).mean() for mu in samples]) >= 0.5
    samples = [mu[((mu[:, 0] < mu[:, 1]) == in_order) & np.isfinite(mu).all(axis=1)] for mu in samples]
    _draws_on_contours(runs, grid(), axes, 0.9)
    xlim, ylim = (_with_margin([mu[:, k] for mu in samples], 0.15) for k in (0, 1))
    axes.set(xlim=xlim, ylim=ylim)


def _landscape(runs: list[ShownRun], grid: Callable[[], Grid], x: np.ndarray, axes: Axes) -> None:
    limits = _with_margin([finite_sample(a, 4000) for a in (x, *(run.variables["mu"] for run in runs))], 0.05)
    heights, edge = grid().log_posterior, _levels(grid())[0]
    seen = heights[np.ix_(*[(limits[0] <= axis) & (axis <= limits[1]) for axis in grid().axes])]
    if seen.size and (depth := edge - np.quantile(seen, 0.02)) > 0:
        lower = edge - depth * np.linspace(1, 0, 14, endpoint=False) ** 2
        axes.contour(*grid().axes, heights.T, lower, colors=GREY, alpha=0.5, linewidths=0.6, linestyles="-")
    _draws_on_contours(runs, grid(), axes, 0.5)
    axes.set(xlim=limits, ylim=limits)


def _draws_on_contours(runs: list[ShownRun], grid: Grid, axes: Axes, width: float) -> None:
    scatter(axes, [(run, run.variables["mu"][..., 0], run.variables["mu"][..., 1]) for run in runs])
    heights, levels = grid.log_posterior.T, np.unique(_levels(grid))
    axes.contour(*grid.axes, heights, levels, colors=INK, linewidths=width, linestyles="-", zorder=3)


def _levels(grid: Grid) -> np.ndarray:
    """The heights above which the posterior has each of the masses."""
    order = np.argsort(-grid.log_posterior, axis=None)
    last = order[np.searchsorted(np.cumsum(grid.mass.flat[order]), _MASSES)]
    return np.asarray(grid.log_posterior.flat[last])


def _with_margin(samples: list[np.ndarray], share: float) -> tuple[float, float]:
    low, high = plausible_range(samples)
    margin = share * (high - low) or 1.0
    return low - margin, high + margin
