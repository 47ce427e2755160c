"""The tables of a report on runs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison
from comparisons.views.formatting import NO_VALUE, count, estimate, number, shortened
from comparisons.views.page import Block, Cell, Folded, Table
from comparisons.views.runs.arranging import ShownRun, first_few, label

# A screenful of rows is open, and the folded ones are capped to keep a page small.
_OPEN_QUANTITIES = 20
_OPEN_DIFFERENCES = 10
_FOLDED_ROWS = 400
# Of an R-hat, as it is shown.
_LAST_DIGIT = 0.001

_ESTIMATES = {"mean": "mean", "sd": "sd", "5%": "q05", "95%": "q95"}
_CHECKS = ["MCSE", "R-hat", "bulk ESS", "tail ESS"]
PAGE_COLUMNS = ["quantity", "sampler", *_ESTIMATES, *_CHECKS, "ESS per second", "acceptance", "divergences"]
TERMINAL_COLUMNS = ["quantity", "sampler", "mean", "sd", *_CHECKS]
DIFFERS = Cell("differs", failed=True)

type _Row = dict[str, str | Cell]


def estimates_table(
    runs: list[ShownRun], quantities: list[str], comparison: Comparison | None, columns: list[str]
) -> Table:
    """A row for each quantity and sampler, and one for their chains pooled."""
    tables, totals = {run: run.diagnosis.table for run in runs}, {run: _whole_run(run) for run in runs}
    differing = set() if comparison is None else set(comparison.differences.query("differs")["quantity"])
    rows: list[_Row] = []
    for quantity in quantities:
        name: _Row = {"quantity": label([quantity])}
        found = {run: table.loc[quantity] for run, table in tables.items() if quantity in table.index}
        # One number of decimals for all samplers, so that their estimates line up.
        precision = np.fmin.reduce([(row["q95"] - row["q05"]) / 100 or np.nan for row in found.values()])
        rows += [name | _estimate(run, row, precision) | totals[run] for run, row in found.items()]
        if comparison is not None and quantity in comparison.pooled.index:
            rows.append(name | _pooled(comparison.pooled.loc[quantity], quantity in differing))
    return Table(columns, [[row.get(column, "") for column in columns] for row in rows], 2, grouped=True)


def estimates(runs: list[ShownRun], worst_first: list[str], comparison: Comparison | None) -> list[Block]:
    """The table of estimates on a page. Past a screenful, the rest is folded away."""
    caption = (
        f"\u2717 marks a failure: an R-hat above {RHAT_LIMIT}, an ESS below {MINIMUM_ESS}, or many "
        "divergences. MCSE is the Monte Carlo error of the mean. ESS per second is bulk ESS over CPU time. "
        "Acceptance and divergences are those of the whole run."
    )
    if comparison is not None:
        caption += " A pooled row takes all runs' chains together, thinned to one length."
    tabled = estimated(worst_first, runs)
    shown = estimates_table(runs, first_few(tabled, runs, _OPEN_QUANTITIES), comparison, PAGE_COLUMNS)
    if not (folded := tabled[_OPEN_QUANTITIES:][: _FOLDED_ROWS // (len(runs) + 1)]):
        return [replace(shown, caption=caption)]
    summary = _more(len(folded), len(tabled) - _OPEN_QUANTITIES, "quantities")
    rest = Folded(summary, [estimates_table(runs, folded, comparison, PAGE_COLUMNS)])
    which = f"The {_OPEN_QUANTITIES} worst of {len(tabled):,} quantities, worst first."
    return [which, replace(shown, caption=caption), rest]


def estimated(quantities: list[str], runs: list[ShownRun]) -> list[str]:
    """Without the combinations, which have draws but no estimates."""
    return [name for name in quantities if any(name in run.diagnosis.table.index for run in runs)]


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
    if not all(table["elements"]):
        caption += (
            " A whitened quantity has its correlation with the others taken out. A combination is the "
            "weighted sum in which the first halves of the runs differ most, tested on the second halves."
        )
    rows = [_difference(row) for row in rest.head(_FOLDED_ROWS).itertuples()]
    is_all = len(rows) == len(table)
    summary = f"All {len(rows)} differences" if is_all else _more(len(rows), len(rest), "differences")
    return [
        Table(header, [_difference(row) for row in shown.itertuples()], 4, caption),
        Folded(summary, [Table(header, rows, 4, caption)]) if rows else "",
    ]


def _more(shown: int, left: int, what: str) -> str:
    others = f"other {left:,} {what}"
    return f"The {others}" if shown == left else f"The next {shown:,} of the {others}"


def _rhat(row: pd.Series) -> Cell:
    value = row["rhat"]
    failed = not (row["passed"] or value <= RHAT_LIMIT)
    # A failing 1.0104 must not read as 1.010.
    shown = max(value, RHAT_LIMIT + _LAST_DIGIT) if failed else value
    return Cell(f"{shown:.3f}" if shown < 1 else number(shown, 4), failed)


def _estimate(run: ShownRun, row: pd.Series, precision: float) -> _Row:
    seconds = run.record.get("cpu_seconds")
    ess = {f"{part} ESS": row[f"ess_{part}"] for part in ("bulk", "tail")}
    return {
        "sampler": Cell(shortened(run.name, 40), not row["passed"]),
        **{title: estimate(row[name], precision) for title, name in _ESTIMATES.items()},
        "MCSE": number(row["mcse"], 2),
        "R-hat": _rhat(row),
        **{title: Cell(count(n), not (row["passed"] or n >= MINIMUM_ESS)) for title, n in ess.items()},
        "ESS per second": number(float(f"{row['ess_bulk'] / seconds:.2g}"), 2) if seconds else NO_VALUE,
    }


def _pooled(row: pd.Series, differs: bool) -> _Row:
    rhat, failed = _rhat(row), not row["passed"]
    only_rhat = rhat.failed and row["ess_bulk"] >= MINIMUM_ESS
    return {
        "sampler": Cell("pooled", failed or differs),
        "mean": DIFFERS if differs else "",
        "R-hat": rhat,
        "bulk ESS": Cell(count(row["ess_bulk"]), failed and not only_rhat),
    }


def _whole_run(run: ShownRun) -> _Row:
    accepted, diverging = run.stat("acceptance_rate"), run.stat("diverging")
    too_many = "diverged" in run.diagnosis.failures
    return {
        "acceptance": NO_VALUE if accepted is None else number(accepted.mean(), 2),
        "divergences": NO_VALUE if diverging is None else Cell(count(diverging.sum()), too_many),
    }


def _difference(row: Any) -> list[str | Cell]:
    finding = "differs" if row.differs else "within tolerance" if row.within else "too uncertain"
    return [
        label(row.elements or [row.quantity]),
        row.statistic,
        Cell(finding, bool(row.differs)),
        f"{shortened(row.first, 40)} \u2212 {shortened(row.second, 40)}",
        f"{row.size:+z.3f}",
        f"{row.low:+z.3f} to {row.high:+z.3f}",
        f"{row.z:+z.1f}",
    ]
