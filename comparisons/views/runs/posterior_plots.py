"""Plots of what each sampler takes the posterior to be, and of how far they differ."""

import itertools
import math
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from comparisons.agreement.results import Comparison
from comparisons.views.formatting import shortened
from comparisons.views.plots import FAILURE, GREY, INK, Axes, Panel, Plot, Series
from comparisons.views.runs.arranging import ShownRun, finite_sample, label, plausible_range, thinned
from comparisons.views.runs.chain_plots import Draws, panels_of
from comparisons.views.terminal import printable

# These caps keep a page small and quick to draw, whatever the number of draws.
_DENSITY_DRAWS = 40_000
_MOST_DISCRETE_VALUES = 25
_SCATTERED_DRAWS = 400
_MOST_PAIRS = 6
# In choosing pairs, a difference in correlation between runs counts this many times its strength.
_DIFFERENCE_WEIGHT = 3
# With a higher correlation, one quantity is the other over again, as the second of two weights is.
_THE_SAME = 1 - 1e-6
_DIFFERENCES_PER_PANEL = 8
_LONGEST_LABEL = 27
_MARKERS = "os^Dv"
_TOLERANCE = "#dcefe3"


def densities(runs: list[ShownRun], quantities: list[str]) -> Plot:
    caption = (
        "Curves of one posterior lie on top of each other, apart from small wiggles of Monte Carlo noise."
    )
    if len(runs) == 1:
        caption = "Each curve is a posterior: its peak is the likeliest value, and its width the uncertainty."
    panels, legend = panels_of(_density, runs, quantities), [run.series for run in runs]
    return Plot("densities", "Posterior densities", caption, panels, legend, (3.3, 1.9), 0.2, alike=True)


def pairs(runs: list[ShownRun], quantities: list[str], comparison: Comparison | None) -> Plot:
    caption = (
        "Clouds of one posterior share their place, shape and tilt; a sampler that uses stale values can get "
        "each density right and the tilt wrong."
    )
    shared = [q for q in quantities if all(q in run.diagnosis.table.index for run in runs)]
    tested = [] if comparison is None else comparison.differences.query("differs")["elements"]
    differing = [pair for pair in tested if len(pair) == 2 and set(pair) <= set(shared)]
    chosen: dict[frozenset[str], tuple[str, str]] = {}
    for pair in [*differing, *_telling_pairs(runs, shared)]:
        chosen.setdefault(frozenset(pair), pair)
    panels = []
    for x, y in list(chosen.values())[:_MOST_PAIRS]:
        title = f"{shortened(y, 40)} against {shortened(x, 40)}"
        panels.append(Panel(title, partial(_pair, runs, x, y), shortened(x, 30), shortened(y, 22)))
    return Plot("pairs", "Pairs", caption, panels, dots(runs), (3.3, 2.6), 0.75, dense=True, alike=True)


def differences(comparison: Comparison) -> Plot:
    panels = []
    for (first, second), rows in comparison.differences.groupby(["first", "second"], sort=False):
        draw = partial(_intervals, rows.head(_DIFFERENCES_PER_PANEL), comparison.tolerance)
        panels.append(Panel(f"{first} minus {second}", draw, "posterior sd, on ranks"))
    caption = (
        "Each bar is a Monte Carlo interval for one of the worst differences: one that misses zero is a real "
        "difference, and one that crosses zero but leaves the green band needs more draws."
    )
    legend = [
        Series(f"tolerance, ±{comparison.tolerance:g} sd", _TOLERANCE, kind="area"),
        Series("within chance", INK, kind="dot"),
        Series("\u2717 differs", FAILURE),
    ]
    shown, size = panels[:_MOST_PAIRS], (3.6 if len(panels) > 2 else 4.4, 3.0)
    return Plot("differences", "Worst differences", caption, shown, legend, size, 1.65, alike=True)


def dots(runs: list[ShownRun]) -> list[Series]:
    return [Series(run.name, run.series.colour, kind="dot") for run in runs]


def scatter(axes: Axes, points: list[tuple[ShownRun, np.ndarray, np.ndarray]]) -> None:
    """A sample of each run's draws of two quantities."""
    for (run, x, y), marker in zip(points, itertools.cycle(_MARKERS)):
        shown = thinned(x.size, _SCATTERED_DRAWS)
        axes.plot(x.flat[shown], y.flat[shown], marker, color=run.series.colour, ms=2.4, mew=0, alpha=0.55)


def _density(_: str, draws: Draws, axes: Axes) -> None:
    samples = [finite_sample(values, _DENSITY_DRAWS) for _, values in draws]
    low, high = plausible_range(samples)
    for (run, _values), sample in zip(draws, samples, strict=True):
        inside = sample[(low <= sample) & (sample <= high)]
        if len(np.unique(inside[:: len(inside) // 1000 + 1])) <= _MOST_DISCRETE_VALUES:
            # Counts, labels and stuck chains have shares, not a density.
            values, counts = np.unique(inside, return_counts=True)
            shown = np.argsort(counts)[-4 * _MOST_DISCRETE_VALUES :]
            spikes = np.outer(counts[shown] / max(len(sample), 1), [0, 1, np.nan]).ravel()
            axes.plot(np.repeat(values[shown], 3), spikes, marker="o", markevery=(1, 3), **run.series.line)
            continue
        centre, scale = inside.mean(), np.ptp(inside)
        grid, density, _bandwidth = array_stats.kde((inside - centre) / scale, grid_len=200)
        axes.plot(centre + scale * grid, density / scale * len(inside) / len(sample), **run.series.line)
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _telling_pairs(runs: list[ShownRun], quantities: list[str]) -> list[tuple[str, str]]:
    """Those whose correlation is strongest, or differs most between runs."""
    if len(quantities) < 2:
        return []
    samples = [[run.columns[q].flat[thinned(math.prod(run.shape), 1000)] for q in quantities] for run in runs]
    with np.errstate(all="ignore"):
        correlations = np.nan_to_num([np.corrcoef(sample) for sample in samples])
    strength = np.abs(correlations).min(axis=0)
    interest = strength + _DIFFERENCE_WEIGHT * np.ptp(correlations, axis=0)
    distinct = [j for j in range(len(quantities)) if not (strength[j, :j] > _THE_SAME).any()]
    chosen = sorted(itertools.combinations(distinct, 2), key=lambda pair: -interest[pair])[:_MOST_PAIRS]
    return [(quantities[i], quantities[j]) for i, j in sorted(chosen) or [(0, 1)]]


def _pair(runs: list[ShownRun], x: str, y: str, axes: Axes) -> None:
    scatter(axes, [(run, run.columns[x], run.columns[y]) for run in runs])
    for quantity, set_limits in ((x, axes.set_xlim), (y, axes.set_ylim)):
        low, high = plausible_range([finite_sample(run.columns[quantity], _SCATTERED_DRAWS) for run in runs])
        if high > low:
            set_limits(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _intervals(rows: pd.DataFrame, tolerance: float, axes: Axes) -> None:
    ends, sizes = (np.nan_to_num(rows[keys].abs(), posinf=0).max() for keys in (["low", "high"], ["size"]))
    # A very wide interval runs off the panel, and does not squeeze the tolerance to a hair.
    reach = 1.12 * max(tolerance, min(ends, 4 * tolerance + sizes))
    axes.axvspan(-tolerance, tolerance, color=_TOLERANCE, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    places = np.arange(len(rows))
    for differs, colour, marker in ((False, INK, "o"), (True, FAILURE, "X")):
        chosen = rows["differs"].to_numpy() == differs
        low, size, high = rows[["low", "size", "high"]].to_numpy(float)[chosen].clip(-2 * reach, 2 * reach).T
        axes.hlines(places[chosen], low, high, color=colour, linewidth=1.4)
        axes.plot(np.append(low, high), np.tile(places[chosen], 2), "|", color=colour, markersize=6)
        axes.plot(size, places[chosen], marker, color=colour, markersize=5 if differs else 3.5)
    names = [
        f"{label(row['elements'] or [row['quantity']], _LONGEST_LABEL)}\n{row['statistic']}"
        for _, row in rows.iterrows()
    ]
    axes.set_yticks(places, [printable(name) for name in names], fontsize=7.5, linespacing=1)
    axes.set(xlim=(-reach, reach), ylim=(len(rows) - 0.4, -0.6))
