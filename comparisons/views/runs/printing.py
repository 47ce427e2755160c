"""A comparison or a diagnosis as text, for a terminal, and as JSON."""

from typing import Any

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.verdict import Verdict
from comparisons.views.page import Cell, Table
from comparisons.views.runs.arranging import first_few
from comparisons.views.runs.page import RunsReport
from comparisons.views.runs.tables import DIFFERS, TERMINAL_COLUMNS, estimated, estimates_table
from comparisons.views.terminal import print_table, say
from ppl_mixture.support.trees import record_of

# About a screenful.
_MAX_QUANTITIES = 25
_STYLES = {Verdict.AGREE: "bold green", Verdict.DISAGREE: "bold red", Verdict.INCONCLUSIVE: "bold yellow"}


def runs_text(result: Comparison | Diagnosis) -> str:
    if isinstance(result, Diagnosis):
        return "\n".join([result.summary(), *result.notes])
    return "\n".join([f"{result.verdict}: {result.reason}", result.advice, *result.notes]).strip()


def print_runs(result: Comparison | Diagnosis) -> None:
    """The page's table of estimates in fewer columns, then the notes and the verdict."""
    shown = RunsReport(result)
    quantities = estimated(shown.worst_first, shown.runs)
    worst = first_few(quantities, shown.runs, _MAX_QUANTITIES)
    _print_marked(estimates_table(shown.runs, worst, shown.comparison, TERMINAL_COLUMNS))
    if hidden := len(quantities) - len(worst):
        say(f"These are the worst {len(worst)} quantities; {hidden:,} more are not shown.")
    say("".join(f"\nNote: {note}" for note in result.notes) + "\n")
    if isinstance(result, Diagnosis):
        say(result.summary(), _STYLES[Verdict.AGREE if result.passed else Verdict.INCONCLUSIVE])
    else:
        say(f"Verdict: {result.verdict}", _STYLES[result.verdict])
        say(f"{result.reason}\n{result.advice}")


def _print_marked(table: Table) -> None:
    """A row with a failed cell ends in a word, which any terminal can show and a pipe can find."""
    rows, group = [], None
    for name, *cells in table.rows:
        texts = ["" if cell == DIFFERS else cell.text if isinstance(cell, Cell) else cell for cell in cells]
        failed = any(isinstance(cell, Cell) and cell.failed for cell in cells[1:])
        mark = "DIFFERS" if DIFFERS in cells else "FAILS" * failed
        rows.append(["" if name == group else name, *texts, mark])
        group = name
    print_table([*table.header, ""], rows, table.labels)


def runs_json(result: Comparison | Diagnosis) -> dict[str, Any]:
    if isinstance(result, Diagnosis):
        content = {name: getattr(result, name) for name in ("passed", "problems", "notes")}
        return content | {"record": record_of(result.run), "quantities": result.table.to_dict("index")}
    plain = ("verdict", "reason", "advice", "notes", "seed", "tolerance", "largest_not_ruled_out")
    content = {name: getattr(result, name) for name in plain}
    content["runs"] = {name: runs_json(diagnosis) for name, diagnosis in result.diagnoses.items()}
    content["pooled"] = result.pooled.to_dict("index")
    content["differences"] = result.differences.to_dict("records")
    if result.efficiency is not None:
        content["efficiency"] = result.efficiency.to_dict("index")
    return content
