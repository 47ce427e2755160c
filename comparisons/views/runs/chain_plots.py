"""ArviZ's plots of how chains mix, with the samplers overlaid.

ArviZ computes the statistics. The drawing is ours, from no more points than a panel can show.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from arviz_stats.base import array_stats

from comparisons.agreement.estimates import bulk_ess
from comparisons.agreement.limits import MINIMUM_ESS
from comparisons.draws.runs import LP
from comparisons.views.formatting import shortened
from comparisons.views.plots import GREY, PALE, Axes, Panel, Plot, Series
from comparisons.views.runs.arranging import ShownRun, finite_sample, thinned

type Draws = list[tuple[ShownRun, np.ndarray]]
"""One quantity, shaped (chain, draw), from each run that has it."""

CHANCE = Series("range expected by chance", PALE, kind="area")
# These caps keep a page small and quick to draw, whatever the number of draws.
_TRACE_POINTS = 480
_RANK_DRAWS = 10_000
_AUTOCORRELATION_DRAWS = 40_000
_GROWTH_DRAWS = 32_000
# With more lines than this, a PNG is smaller than an SVG.
_MOST_LINES = 24
# An autocorrelation below this has faded, and the plot ends at twice that lag.
_FADED = 0.05
# Shorter chains have no ESS worth plotting.
_FEWEST_DRAWS = 10


def panels_of(
    draw: Callable[[str, Draws, Axes], None], runs: list[ShownRun], quantities: list[str], *labels: str
) -> list[Panel]:
    found = {q: [(run, run.columns[q]) for run in runs if q in run.columns] for q in quantities}
    return [Panel(shortened(q, 80), partial(draw, q, draws), *labels) for q, draws in found.items() if draws]


def traces(runs: list[ShownRun], quantities: list[str]) -> Plot:
    caption = (
        "Each chain, thinned but with its extremes kept, should be one level, fuzzy band like its "
        "neighbours; a drift, a flat stretch or a chain at another height means poor mixing."
    )
    panels = panels_of(_trace, runs, quantities, "chain, from first draw to last")
    return Plot("traces", "Traces", caption, panels, _solid(runs), dense=True, alike=True)


def log_posterior(runs: list[ShownRun]) -> Plot:
    draws = [(run, lp) for run in runs if (lp := run.stat(LP)) is not None and lp.ndim == 2]
    caption = (
        "Chains that explore one posterior share one band: a chain below the rest sits in a worse mode, "
        "and a climb at the start is burn-in that should be dropped."
    )
    if len(draws) > 1 and not all(LP in run.diagnosis.table.index for run, _ in draws):
        caption = (
            "These are as each sampler recorded them, and samplers differ by constants, so compare only the "
            "chains of one: a chain below the rest sits in a worse mode."
        )
    panels = [Panel("", partial(_trace, LP, draws), "chain, from first draw to last")] if draws else []
    legend = _solid([run for run, _ in draws])
    return Plot("log_posterior", "Log posterior", caption, panels, legend, (4.4, 2.4), 0.75, dense=True)


def ranks(runs: list[ShownRun], quantities: list[str]) -> Plot:
    caption = (
        "Each line is one chain's share of draws below a rank, minus the share among all chains; a line "
        "that strays far from the grey band belongs to a chain that saw another distribution."
    )
    panels = panels_of(_ranks, runs, quantities, "rank among all draws")
    legend = [*(run.series for run in runs), CHANCE]
    dense = sum(run.shape[0] for run in runs) > _MOST_LINES
    return Plot("ranks", "Ranks", caption, panels, legend, dense=dense, alike=True)


def autocorrelation(runs: list[ShownRun], quantities: list[str]) -> Plot:
    caption = (
        "The sooner a line falls to zero, the more each draw is worth; slow decay costs time, but does "
        "not make a sampler wrong."
    )
    panels = panels_of(_autocorrelation, runs, quantities, "lag")
    return Plot("autocorrelation", "Autocorrelation", caption, panels, [r.series for r in runs], alike=True)


def ess_growth(runs: list[ShownRun], quantities: list[str]) -> Plot:
    caption = (
        "Bulk ESS should climb steadily past the minimum as draws are added; a line that levels off or "
        "falls means that the chains have not converged."
    )
    panels = panels_of(_ess_growth, runs, quantities, "draws, in all chains")
    legend = [*(run.series for run in runs), Series(f"minimum of {MINIMUM_ESS}", GREY)]
    title = "Growth of the effective sample size"
    return Plot("ess_growth", title, caption, panels, legend, left_margin=0.7, alike=True)


def chance_band(axes: Axes, draws: float) -> None:
    """Three standard errors of an empirical distribution function from this many independent draws."""
    share = (1 - np.cos(np.linspace(0, np.pi, 31))) / 2
    reach = 3 * np.sqrt(share * (1 - share) / draws)
    axes.fill_between(share, -reach, reach, color=PALE, linewidth=0)


def _solid(runs: list[ShownRun]) -> list[Series]:
    return [Series(run.name, run.series.colour) for run in runs]


def _joined(lines: list[np.ndarray]) -> np.ndarray:
    """Many lines as one, with gaps between: matplotlib's cost is per line."""
    return np.concatenate([np.append(line, np.nan) for line in lines])


def _trace(_: str, draws: Draws, axes: Axes) -> None:
    most_chains = max(len(chains) for _, chains in draws)
    for layer, (run, chains) in enumerate(draws):
        length = chains.shape[1]
        regular = thinned(length, max(_TRACE_POINTS // most_chains, 2))
        shown = [np.union1d(regular, [0, chain.argmin(), chain.argmax()]) for chain in chains]
        x = _joined([number - 0.47 + 0.94 * steps / length for number, steps in enumerate(shown)])
        y = _joined([chain[steps] for chain, steps in zip(chains, shown, strict=True)])
        # Each layer is fainter, so that those below it show through.
        axes.plot(x, y, color=run.series.colour, linewidth=0.55, alpha=max(0.9 / (1 + 0.55 * layer), 0.3))
    axes.set_xticks(np.arange(0, most_chains, -(-most_chains // 8)))


def _ranks(quantity: str, draws: Draws, axes: Axes) -> None:
    samples = [[np.sort(finite_sample(c, max(_RANK_DRAWS // len(a), 50))) for c in a] for _, a in draws]
    chains = [chain for run in samples for chain in run if len(chain)]
    if not chains:
        return
    pool = np.concatenate([chain[thinned(len(chain), 200)] for chain in chains])
    levels = np.quantile(pool, np.linspace(0, 1, 33)[1:-1])

    def shares(chain: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], np.searchsorted(chain, levels, side="right") / len(chain), [1]])

    overall = np.mean([shares(chain) for chain in chains], axis=0)
    worth = []
    for (run, values), sample in zip(draws, samples, strict=True):
        if lines := [shares(chain) - overall for chain in sample if len(chain)]:
            axes.plot(_joined([overall] * len(lines)), _joined(lines), linewidth=1, **run.series.line)
            ess = np.fmax(run.diagnosis.table["ess_bulk"].get(quantity, np.nan), MINIMUM_ESS) / len(values)
            # The ESS of chains that fail would widen the band until it hid them. Thinning adds noise.
            worth.append(1 / (1 / ess + 1 / max(map(len, sample)) - 1 / max(values.shape[1], ess)))
    chance_band(axes, min(worth))


def _autocorrelation(_: str, draws: Draws, axes: Axes) -> None:
    curves = []
    for run, chains in draws:
        part = chains[:8, -_AUTOCORRELATION_DRAWS // min(len(chains), 8) :].astype(float)
        part = part[np.isfinite(part).all(axis=1) & (part != part[:, :1]).any(axis=1)]
        if len(part):
            curves.append((run, array_stats.autocorr(part).mean(axis=0)[: max(part.shape[1] // 2, 2)]))
    faded = [np.append(curve < _FADED, True).argmax() for _, curve in curves]
    longest = int(np.clip(2 * max(faded, default=0), 20, 500))
    axes.plot([0, longest], [0, 0], color=PALE, linewidth=1)
    for run, curve in curves:
        lags = np.arange(0, min(longest + 1, len(curve)), longest // 50 + 1)
        axes.plot(lags, curve[lags], **run.series.line)


def _ess_growth(quantity: str, draws: Draws, axes: Axes) -> None:
    if axes.get_xscale() != "log":
        axes.set(xscale="log", yscale="log")
    totals = [chains.size for _, chains in draws]
    for run, chains in draws:
        # Ranking costs most on the longest stretches, and the whole run's ESS is known already.
        longest = min(chains.shape[1] // 2, _GROWTH_DRAWS // len(chains))
        lengths = [n for step in (3, 2, 1, 0) if (n := longest // 2**step) >= _FEWEST_DRAWS]
        with np.errstate(all="ignore"):
            ess = [bulk_ess(chains[:, :n]) for n in lengths]
        ess.append(run.diagnosis.table["ess_bulk"].get(quantity, np.nan))
        sizes = len(chains) * np.array([*lengths, chains.shape[1]])
        axes.plot(sizes, ess, marker="o", markersize=2.5, **run.series.line)
        totals.append(sizes[0])
    axes.plot([min(totals) / 1.2, max(totals) * 1.2], [MINIMUM_ESS] * 2, color=GREY, linewidth=1, zorder=1)
