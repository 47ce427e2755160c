"""The tables of a report on runs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison
from comparisons.views.formatting import NO_VALUE, count, estimate, number, shortened
from comparisons.views.page import Block, Cell, Folded, Table
from comparisons.views.runs.arranging import ShownRun, first_few, label

_OPEN_QUANTITIES = 20
_OPEN_DIFFERENCES = 10
_FOLDED_ROWS = 400

type _Row = list[str | Cell]


def estimates(runs: list[ShownRun], worst_first: list[str], comparison: Comparison | None) -> list[Block]:
    """One table with a row per quantity and sampler. Past a screenful, the rest is folded away."""
    header = ["quantity", "sampler", "mean", "sd", "5%", "95%", "MCSE", "R-hat", "bulk ESS", "tail ESS"]
    header += ["ESS per second", "acceptance", "divergences"]
    caption = (
        f"\u2717 marks a failure: an R-hat above {RHAT_LIMIT}, an ESS below {MINIMUM_ESS}, or many "
        "divergences. MCSE is the Monte Carlo error of the mean. ESS per second is bulk ESS over CPU time. "
        "Acceptance and divergences are those of the whole run."
    )
    if comparison is not None:
        caption += " A pooled row takes all runs' chains together, thinned to one length."
    totals = {run: _whole_run(run) for run in runs}
    folded = worst_first[_OPEN_QUANTITIES:][: _FOLDED_ROWS // (len(runs) + 1)]

    differing = set() if comparison is None else set(comparison.differences.query("differs")["quantity"])

    def rows_of(quantity: str) -> Iterator[_Row]:
        name = label(quantity)
        found = {
            run: run.diagnosis.table.loc[quantity] for run in runs if quantity in run.diagnosis.table.index
        }
        # One number of decimals for all samplers, so that their estimates line up.
        precision = np.fmin.reduce([(row["q95"] - row["q05"]) / 100 or np.nan for row in found.values()])
        for run, row in found.items():
            sampler = Cell(shortened(run.name, 40), not row["passed"])
            yield [name, sampler, *_estimate(row, precision, run.record.get("cpu_seconds")), *totals[run]]
        if comparison is not None and quantity in comparison.pooled.index:
            yield [name, *_pooled(comparison.pooled.loc[quantity], quantity in differing)]

    def table(quantities: list[str], caption: str = "") -> Table:
        rows = [row for quantity in quantities for row in rows_of(quantity)]
        return Table(header, rows, labels=2, caption=caption, grouped=True)

    blocks: list[Block] = [table(first_few(worst_first, runs, _OPEN_QUANTITIES), caption)]
    if folded:
        blocks.insert(0, f"The {_OPEN_QUANTITIES} worst of {len(worst_first):,} quantities, worst first.")
        blocks.append(
            Folded(_more(len(folded), len(worst_first) - _OPEN_QUANTITIES, "quantities"), [table(folded)])
        )
    return blocks


def difference_tables(comparison: Comparison) -> list[Block]:
    """Every difference: those that stand against "agree" in the open, and the rest folded away."""
    table = comparison.differences
    within = (table["low"] >= -comparison.tolerance) & (table["high"] <= comparison.tolerance)
    table = table.assign(within=within & ~table["differs"].astype(bool))
    shown = table[~table["within"]].head(_OPEN_DIFFERENCES)
    rest = table.drop(shown.index)
    header = ["quantity", "statistic", "finding", "runs", "difference", "interval", "z"]
    caption = (
        "Differences are in posterior standard deviations, measured on ranks. The intervals hold all at "
        "once. z is the difference over its Monte Carlo error."
    )
    if table["quantity"].str.startswith(("whitened ", "combination ")).any():
        caption += (
            " A whitened quantity has its correlation with the others taken out. A combination is the "
            "weighted sum in which the first halves of the runs differ most, tested on the second halves."
        )
    rows = [_difference(row) for row in rest.head(_FOLDED_ROWS).itertuples()]
    summary = (
        _more(len(rows), len(rest), "differences")
        if len(shown) or len(rows) < len(rest)
        else f"All {len(rows)} differences"
    )
    return [
        Table(header, [_difference(row) for row in shown.itertuples()], 4, caption),
        Folded(summary, [Table(header, rows, 4, caption)]) if rows else "",
    ]


def _more(shown: int, left: int, what: str) -> str:
    return (
        f"The other {left:,} {what}" if shown == left else f"The next {shown:,} of the other {left:,} {what}"
    )


def _rhat(value: float) -> Cell:
    # A failing 1.0104 must not read as 1.010.
    shown = math.ceil(value * 1000) / 1000 if RHAT_LIMIT < value < RHAT_LIMIT + 0.001 else value
    return Cell(number(shown, 4) if not shown < 10 else f"{shown:.3f}", not value <= RHAT_LIMIT)


def _estimate(row: pd.Series, precision: float, seconds: float | None) -> _Row:
    checks = [
        _rhat(row["rhat"]),
        *(Cell(count(row[ess]), not row[ess] >= MINIMUM_ESS) for ess in ("ess_bulk", "ess_tail")),
    ]
    return [
        estimate(row["mean"], precision),
        estimate(row["sd"], precision),
        estimate(row["q05"], precision),
        estimate(row["q95"], precision),
        number(row["mcse"], 2),
        *(check.text if row["passed"] else check for check in checks),
        number(float(f"{row['ess_bulk'] / seconds:.2g}"), 2) if seconds else NO_VALUE,
    ]


def _pooled(row: pd.Series, differs: bool) -> _Row:
    rhat = _rhat(row["rhat"])
    failed = not row["passed"]
    ess = Cell(count(row["ess_bulk"]), failed and not (rhat.failed and row["ess_bulk"] >= MINIMUM_ESS))
    return [
        Cell("pooled", failed or differs),
        Cell("differs", True) if differs else "",
        *[""] * 4,
        rhat if failed else rhat.text,
        ess,
        *[""] * 4,
    ]


def _whole_run(run: ShownRun) -> _Row:
    accepted, diverging = run.stat("acceptance_rate"), run.stat("diverging")
    too_many = "diverged" in run.diagnosis.failures
    return [
        NO_VALUE if accepted is None else number(accepted.mean(), 2),
        NO_VALUE if diverging is None else Cell(count(diverging.sum()), too_many),
    ]


def _difference(row: Any) -> _Row:
    finding = "differs" if row.differs else "within tolerance" if row.within else "too uncertain"
    return [
        label(str(row.quantity)),
        row.statistic,
        Cell(finding, bool(row.differs)),
        f"{shortened(row.first, 40)} \u2212 {shortened(row.second, 40)}",
        f"{row.size:+z.3f}",
        f"{row.low:+z.3f} to {row.high:+z.3f}",
        f"{row.z:+z.1f}",
    ]
