"""An analysis for a terminal, and as JSON."""

from typing import Any

import pandas as pd

from comparisons.analyses.regression.analysis import Analysis
from comparisons.views.regression import exhibits
from comparisons.views.regression.cells import cells_of
from comparisons.views.regression.exhibits import Exhibit
from comparisons.views.terminal import print_table, say


def print_analysis(analysis: Analysis, everything: bool, iterations: bool, predictions: int | None) -> None:
    """`predictions` is the most rows of them to print; None: all."""
    fit = analysis.fit
    say(f"{exhibits.title_of(fit)}: {fit.data.formula}", "bold")
    say(f"{len(fit.data.y):,} rows")
    for note in analysis.notes:
        say(f"Note: {note}")
    for problem in fit.problems:
        say(f"WARNING: {problem}", "bold yellow")
    shown = list(exhibits.main_exhibits(analysis))
    if everything:
        shown += exhibits.further_exhibits(analysis)
    elif iterations:
        shown.append(exhibits.iterations(fit))
    if analysis.predictions is not None:
        shown.append(exhibits.predictions(analysis, predictions))
    for exhibit in shown:
        _print_exhibit(exhibit)
    if check := analysis.cross_check:
        from comparisons.views.runs.printing import print_runs

        say()
        say("Prior", "bold")
        for line in check.model.describe()[1:]:
            say(line)
        caption = "A posterior's estimate is its median."
        _print_exhibit(
            Exhibit("posterior", "The fit beside the posterior", check.table(analysis.level), caption=caption)
        )
        say()
        print_runs(check.comparison)


def _print_exhibit(exhibit: Exhibit) -> None:
    if exhibit.table is None and not (exhibit.facts or exhibit.caption):
        return
    say()
    if exhibit.table is not None or exhibit.caption or exhibit.key == "tests":
        say(exhibit.title, "bold")
    if exhibit.table is not None and len(exhibit.table):
        print_table(*cells_of(exhibit.table))
    for name, text in exhibit.facts:
        say(f"{name}: {text}")
    if exhibit.caption:
        say(exhibit.caption, "dim")


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    fit, data = analysis.fit, analysis.fit.data
    content: dict[str, Any] = {
        "formula": data.formula,
        "family": data.family.name,
        "link": getattr(fit, "link", "identity"),
        "n": len(data.y),
        "left_out": data.left_out,
        "status": analysis.status,
        "problems": fit.problems,
        "aliased": getattr(fit, "aliased", ()),
        "notes": analysis.notes,
        "level": analysis.level,
    }
    for exhibit in (*exhibits.main_exhibits(analysis), *exhibits.further_exhibits(analysis)):
        table = None if exhibit.table is None else _by_label(exhibit.table)
        beside = {} if table is None else {"table": table}
        content[exhibit.key] = {**exhibit.values, **beside} if exhibit.values else table
    if analysis.predictions is not None:
        content["predictions"] = analysis.predictions.reset_index().to_dict("records")
    if check := analysis.cross_check:
        from comparisons.views.runs.printing import runs_json

        details = {"model": check.model.describe(), "table": _by_label(check.table(analysis.level))}
        content |= {"verdict": str(check.verdict), "cross_check": runs_json(check.comparison) | details}
    return content


def _by_label(table: pd.DataFrame) -> Any:
    """An object by row name; or a list, where the rows are numbered or their names repeat."""
    if table.index.nlevels > 1 or table.index.dtype.kind in "iu" or table.index.has_duplicates:
        flat = table.reset_index(allow_duplicates=True)
        return [dict(zip(flat.columns, row, strict=True)) for row in flat.itertuples(index=False)]
    return table.to_dict("index")
