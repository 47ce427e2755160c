"""The report of a validation: the verdict, and the evidence for it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from comparisons.validation.results import Validation
from comparisons.views.formatting import count, number, shortened
from comparisons.views.html import fragment
from comparisons.views.page import Banner, Block, Bullets, Code, Facts, Folded, Page, Section, Table
from comparisons.views.plots import COLOURS, GREY, PALE, Panel, Plot, Series
from comparisons.views.runs.chain_plots import CHANCE, chance_band
from comparisons.views.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIMULATED = "Parameters and data were drawn from the model, and the sampler"
_UNCHANGED = "A right sampler leaves their joint distribution unchanged."
_METHODS = {
    "transition": f"{_SIMULATED} was applied to them. {_UNCHANGED}",
    "loop": f"{_SIMULATED}'s own loop was started there. {_UNCHANGED}",
    "calibration": f"{_SIMULATED} was run on each data set. "
    "With a right sampler, the true parameter takes every rank among the draws equally often.",
    "comparison": "The sampler was run on the observed data, and compared with PyMC's fit of them.",
    "density": "The log density was compared with the model's, at many points.",
}
# What a reader can take in: tests that are shown, tests that are folded away, and panels of one figure.
_WORST, _FOLDED_ROWS, _MOST_PANELS = 10, 400, 6
_BEFORE = Series("drawn from the model", PALE, kind="area")
_AFTER = Series("after the sampler", COLOURS[1])


def validation_page(result: Validation) -> Page:
    title = f"Is this {'log density' if result.method == 'density' else 'sampler'} right?"
    return Page(title, _opening(result), _sections(result), [("Seed", str(result.seed))])


def validation_cell(result: Validation) -> str:
    return fragment([*_opening(result), *_evidence_tables(result)])


def _opening(result: Validation) -> list[Block]:
    return [Banner(result.verdict, result.reason, result.advice), Bullets(result.notes)]


def _evidence_tables(result: Validation) -> list[Block]:
    header = ["quantity", "pattern", "size", "z"]
    rows = [
        [shortened(str(row.quantity), 80), str(row.pattern), number(row.size, 2), number(row.z, 2)]
        for row in result.evidence.head(_WORST + _FOLDED_ROWS).itertuples()
    ]
    caption = "Worst first. The size is in standard deviations, and z is the size over its standard error."
    if result.method == "density":
        caption = "Worst first. The size is the largest error in the log density."
    rest = rows[_WORST:]
    return [
        Table(["block", "on its own"], [(b, s.replace("`", "")) for b, s in result.blocks.items()], labels=2),
        Table(header, rows[:_WORST], labels=2, caption=caption),
        Folded(f"The next {len(rest)} tests", [Table(header, rest, labels=2)]) if rest else "",
    ]


def _sections(result: Validation) -> list[Section]:
    model: Block = Code(result.model) if result.model else ""
    sections = [Section("What was checked", [_method(result), _effort(result), _coverage(result), model])]
    if result.traceback or result.state:
        blocks: list[Block] = [Code(result.traceback)] if result.traceback else []
        blocks += [Code(_assignment(n, v)) for n, v in (("state", result.state), ("data", result.data)) if v]
        sections.insert(0, Section("Where it failed", blocks))
    if len(result.evidence) or result.blocks:
        plots = [_strongest(result.evidence), _before_and_after(result.scores), _calibration(result)]
        sections.append(Section("Evidence", [*_evidence_tables(result), *plots]))
    return sections


def _method(result: Validation) -> str:
    if result.approximate and result.method in ("transition", "loop"):
        return f"The sampler was started at draws from the posterior of the observed data. {_UNCHANGED}"
    return _METHODS[result.method]


def _effort(result: Validation) -> Facts:
    facts = {
        "Replicates": result.replicates and count(result.replicates),
        "Transitions": result.transitions and count(result.transitions),
        "Transitions to explain a fault": result.locating_transitions and count(result.locating_transitions),
        "Chance of a false alarm": result.false_alarm_rate and f"at most {result.false_alarm_rate:g}",
        "Error that it would have found": result.detectable and f"{result.detectable:.2g} posterior sd",
        "Faulty block": result.block,
        "Clearest variable": result.variable,
    }
    return Facts([(name, str(value)) for name, value in facts.items() if value])


def _coverage(result: Validation) -> Block:
    rows = [
        [
            str(row.check),
            shortened(str(row.variable), 80),
            count(row.elements),
            count(row.iterations),
            "" if np.isnan(row.shift) else number(row.shift, 2),
            "" if np.isnan(row.spread) else f"{row.spread:.0%}",
        ]
        for row in result.coverage.itertuples()
    ]
    caption = (
        "The smallest planted faults that would very likely have shown, in the element where "
        "that is hardest: a shift in posterior standard deviations, and a change of spread."
    )
    return Table(list(result.coverage), rows, labels=2, caption=caption) if rows else ""


def _assignment(name: str, values: Mapping[str, Any]) -> str:
    show = partial(np.array2string, separator=", ", threshold=200, floatmode="unique")
    lines = [f"    {key!r}: {show(np.asarray(value))}," for key, value in values.items()]
    return "\n".join([f"{name} = {{", *lines, "}"])


def _strongest(evidence: pd.DataFrame) -> Plot:
    rows = evidence[np.isfinite(evidence["z"].astype(float))].head(_WORST)

    def draw(axes: "Axes") -> None:
        axes.axvspan(0, 3, color=PALE, linewidth=0)
        axes.barh(np.arange(len(rows)), rows["z"].abs(), height=0.55, color=COLOURS[0])
        texts = (rows[column].map(lambda x: shortened(str(x), 28)) for column in ("quantity", "pattern"))
        labels = [printable(f"{quantity}\n{how}") for quantity, how in zip(*texts, strict=True)]
        axes.set_yticks(np.arange(len(rows)), labels, fontsize=7.5, linespacing=1)
        axes.set(xlim=(0, 1.05 * max(rows["z"].abs().max(), 5)), ylim=(len(rows) - 0.4, -0.6))

    caption = "Chance alone seldom takes a bar far past the grey band; the longest bars point to the fault."
    panels = [Panel("", draw, "|z|, in standard errors")] if len(rows) else []
    return Plot("evidence", "Strongest tests", caption, panels, [CHANCE], (4.4, 0.9 + 0.3 * len(rows)), 1.8)


def _before_and_after(scores: Mapping[str, np.ndarray]) -> Plot:
    def draw(pairs: np.ndarray, axes: "Axes") -> None:
        edges = np.linspace(-3.5, 3.5, 29 if len(pairs) > 2000 else 15)
        before, after = (np.histogram(np.clip(side, -3.5, 3.5), edges)[0] for side in pairs.T)
        axes.stairs(before, edges, fill=True, color=_BEFORE.colour)
        axes.stairs(after, edges, color=_AFTER.colour, linewidth=1.5)

    caption = (
        "With a right sampler the outline follows the grey histogram; a shift or a change of width shows "
        "how the sampler distorts that quantity."
    )
    shown = list(scores.items())[:_MOST_PANELS]
    panels = [
        Panel(shortened(q, 80), partial(draw, pairs), "normal score", "replicates") for q, pairs in shown
    ]
    return Plot("before_and_after", "Before and after the sampler", caption, panels, [_BEFORE, _AFTER])


def _calibration(result: Validation) -> Plot:
    def draw(ranks: np.ndarray, axes: "Axes") -> None:
        levels = np.linspace(0, 1, 51)
        chance_band(axes, len(ranks))
        axes.plot([0, 1], [0, 0], color=GREY, linewidth=0.8)
        axes.plot(levels, np.searchsorted(np.sort(ranks), levels, side="right") / len(ranks) - levels)

    caption = (
        "The line is the share of ranks below each level, minus the share expected: a hump that leaves the "
        "grey band means a bias, and an S shape a wrong spread."
    )
    ranks = result.ranks if result.ranks is not None else pd.DataFrame()
    worst_first = [q for q in dict.fromkeys([*result.evidence["quantity"], *ranks]) if q in ranks]
    panels = [
        Panel(shortened(q, 80), partial(draw, ranks[q].to_numpy()), "rank of the true value")
        for q in worst_first[:_MOST_PANELS]
    ]
    return Plot("calibration", "Calibration of ranks", caption, panels, [CHANCE])
