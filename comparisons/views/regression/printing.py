"""An analysis for a terminal, and as JSON."""

from typing import Any

import pandas as pd

from comparisons.analyses.regression.analysis import Analysis
from comparisons.views.regression import topics
from comparisons.views.regression.cells import cells_of
from comparisons.views.regression.topics import Topic
from comparisons.views.runs.printing import print_runs, runs_json
from comparisons.views.terminal import print_table, say


def print_analysis(analysis: Analysis, everything: bool, iterations: bool, predictions: int | None) -> None:
    """`predictions` is the most rows of them to print; None: all."""
    fit = analysis.fit
    say(f"{fit.title}: {fit.data.formula}", "bold")
    say(f"{len(fit.data.y):,} rows")
    for note in analysis.notes:
        say(f"Note: {note}")
    for problem in fit.problems:
        say(f"WARNING: {problem}", "bold yellow")
    shown = list(topics.main_topics(analysis))
    if everything:
        shown += topics.further_topics(analysis)
    elif iterations:
        shown.append(Topic("iterations", "Iterations", fit.iterations))
    if analysis.predictions is not None:
        shown.append(topics.predictions(analysis.predictions, analysis, predictions))
    for topic in shown:
        _print_topic(topic)
    if check := analysis.cross_check:
        say()
        say("Prior", "bold")
        say("\n".join(check.model.describe()[1:]))
        table, caption = check.table(analysis.level), "A posterior's estimate is its median."
        _print_topic(Topic("posterior", "The fit beside the posterior", table, caption))
        say()
        print_runs(check.comparison)


def _print_topic(topic: Topic) -> None:
    if topic.table is None and not (topic.facts or topic.caption):
        return
    say()
    if topic.table is not None or topic.caption or topic.key == "tests":
        say(topic.title, "bold")
    if topic.table is not None and len(topic.table):
        print_table(*cells_of(topic.table))
    for name, text in topic.facts:
        say(f"{name}: {text}")
    if topic.caption:
        say(topic.caption, "dim")


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    fit, data = analysis.fit, analysis.fit.data
    content: dict[str, Any] = {
        "formula": data.formula,
        "family": data.family.name,
        "link": fit.link,
        "n": len(data.y),
        "left_out": data.left_out,
        "status": fit.status,
        "problems": fit.problems,
        "aliased": fit.aliased,
        "notes": analysis.notes,
        "level": analysis.level,
    }
    for topic in (*topics.main_topics(analysis), *topics.further_topics(analysis)):
        table = None if topic.table is None else _by_label(topic.table)
        beside = {} if table is None else {"table": table}
        content[topic.key] = {**topic.values, **beside} if topic.values else table
    if analysis.predictions is not None:
        content["predictions"] = analysis.predictions.reset_index().to_dict("records")
    if check := analysis.cross_check:
        details = {"model": check.model.describe(), "table": _by_label(check.table(analysis.level))}
        content |= {"verdict": str(check.verdict), "cross_check": runs_json(check.comparison) | details}
    return content


def _by_label(table: pd.DataFrame) -> Any:
    """An object by row name; or a list, where the rows are numbered or their names repeat."""
    if table.index.nlevels > 1 or table.index.dtype.kind in "iu" or table.index.has_duplicates:
        flat = table.reset_index(allow_duplicates=True)
        return [dict(zip(flat.columns, row, strict=True)) for row in flat.itertuples(index=False)]
    return table.to_dict("index")
