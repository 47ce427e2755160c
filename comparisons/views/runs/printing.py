"""A comparison or a diagnosis, for a terminal and as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.verdict import Verdict
from comparisons.views.terminal import print_table, say
from comparisons.wording import to_precision
from ppl_mixture.support.trees import record_of

_MAX_QUANTITIES = 25
_STYLES = {Verdict.AGREE: "bold green", Verdict.DISAGREE: "bold red", Verdict.INCONCLUSIVE: "bold yellow"}


def comparison_text(result: Comparison) -> str:
    return "\n".join([f"{result.verdict}: {result.reason}", result.advice, *result.notes]).strip()


def diagnosis_text(diagnosis: Diagnosis) -> str:
    return "\n".join([diagnosis.summary(), *diagnosis.notes])


def print_comparison(result: Comparison) -> None:
    _print_estimates(result.diagnoses, result)
    for note in result.notes:
        say(f"Note: {note}")
    say()
    say(f"Verdict: {result.verdict}", _STYLES[result.verdict])
    say(result.reason)
    say(result.advice)


def print_diagnosis(diagnosis: Diagnosis, name: str = "draws") -> None:
    _print_estimates({name: diagnosis})
    for note in diagnosis.notes:
        say(f"Note: {note}")
    say()
    say(diagnosis.summary(), _STYLES[Verdict.AGREE if diagnosis.passed else Verdict.INCONCLUSIVE])


def _print_estimates(diagnoses: Mapping[str, Diagnosis], result: Comparison | None = None) -> None:
    quantities = list(
        dict.fromkeys(name for diagnosis in diagnoses.values() for name in diagnosis.table.index)
    )
    differing = (
        set() if result is None else set(result.differences["quantity"][result.differences["differs"]])
    )

    def trouble(quantity: str) -> tuple[bool, bool, float]:
        tables = [diagnosis.table for diagnosis in diagnoses.values() if quantity in diagnosis.table.index]
        failed = not all(table["passed"][quantity] for table in tables)
        return quantity in differing, failed, max(np.nan_to_num(table["rhat"][quantity]) for table in tables)

    hidden = len(quantities) - _MAX_QUANTITIES
    if hidden > 0:
        quantities = sorted(quantities, key=trouble, reverse=True)[:_MAX_QUANTITIES]
    rows = []
    for quantity in quantities:
        label = quantity
        for name, diagnosis in diagnoses.items():
            if quantity in diagnosis.table.index:
                row = diagnosis.table.loc[quantity]
                estimates = [
                    to_precision(row["mean"], row["sd"] / 10),
                    f"{row['sd']:.3g}",
                    f"{row['mcse']:.2g}",
                ]
                gates = [
                    _number(row["rhat"], ".3f"),
                    _number(row["ess_bulk"], ",.0f"),
                    _number(row["ess_tail"], ",.0f"),
                ]
                rows.append([label, name, *estimates, *gates, "" if row["passed"] else "FAILS"])
                label = ""
        if result is not None and quantity in result.pooled.index:
            row = result.pooled.loc[quantity]
            mark = "DIFFERS" if quantity in differing else "" if row["passed"] else "FAILS"
            rows.append(
                [
                    "",
                    "(pooled)",
                    "",
                    "",
                    "",
                    _number(row["rhat"], ".3f"),
                    _number(row["ess_bulk"], ",.0f"),
                    "",
                    mark,
                ]
            )
    print_table(
        ["quantity", "run", "mean", "sd", "MCSE", "R-hat", "bulk ESS", "tail ESS", ""], rows, labels=2
    )
    if hidden > 0:
        say(f"These are the worst {_MAX_QUANTITIES} quantities; {hidden:,} more are not shown.")
    say()


def _number(value: float, layout: str) -> str:
    return "-" if np.isnan(value) else format(value, layout if value < 1e7 else ".1e")


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "passed": diagnosis.passed,
        "problems": diagnosis.problems,
        "notes": diagnosis.notes,
        "record": record_of(diagnosis.run),
        "quantities": diagnosis.table.to_dict("index"),
    }


def comparison_json(result: Comparison) -> dict[str, Any]:
    return {
        "verdict": str(result.verdict),
        "reason": result.reason,
        "advice": result.advice,
        "notes": result.notes,
        "seed": result.seed,
        "tolerance": result.tolerance,
        "largest_not_ruled_out": result.largest_not_ruled_out,
        "runs": {name: diagnosis_json(diagnosis) for name, diagnosis in result.diagnoses.items()},
        "pooled": result.pooled.to_dict("index"),
        "differences": result.differences.to_dict("records"),
    } | ({} if result.efficiency is None else {"efficiency": result.efficiency.to_dict("index")})
