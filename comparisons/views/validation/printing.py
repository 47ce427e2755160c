"""A validation as text, and as plain data for JSON."""

from dataclasses import fields
from typing import Any

import numpy as np

from comparisons.validation.results import Validation
from comparisons.verdict import Verdict
from comparisons.wording import show

_EVIDENCE_LINES = 3


def as_text(result: Validation) -> str:
    lines = [f"{result.verdict}: {result.reason}"]
    if result.verdict == Verdict.DISAGREE and result.method != "density" and len(result.evidence):
        lines.append("Evidence:")
        for row in result.evidence.head(_EVIDENCE_LINES).to_dict("records"):
            size = f"by {abs(row['size']):.2g} sd, z = {row['z']:.1f}"
            lines.append(f"  {row['quantity']}: {row['pattern']} ({size})")
    if result.blocks:
        lines += ["Each block on its own:", *(f"  {name}: {found}" for name, found in result.blocks.items())]
    lines.append(result.traceback or "")
    for title, values in (("From the state:", result.state), ("With the data:", result.data)):
        if values:
            lines += [title, *(f"  {name} = {show(value)}" for name, value in values.items())]
    work = ""
    if result.transitions:
        work = f"The verdict took {result.transitions:,} transitions in {result.replicates:,} replicates"
        more = result.locating_transitions
        work += f", and the explanation {more:,} more. " if more else ". "
    lines += [result.advice, *result.notes, f"{work}seed={result.seed} repeats this."]
    return "\n".join(line for line in lines if line)


def as_dict(result: Validation) -> dict[str, Any]:
    content = {field.name: getattr(result, field.name) for field in fields(result)}
    for name in ("state", "data"):
        if content[name] is not None:
            content[name] = {str(key): _plain(value) for key, value in content[name].items()}
    content |= {"evidence": result.evidence.to_dict("records"), "blocks": dict(result.blocks)}
    content["coverage"] = result.coverage.to_dict("records")
    return {name: value for name, value in content.items() if name not in ("scores", "ranks")}


def _plain(value: Any) -> Any:
    """A state may hold anything that the user put there."""
    numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    return value if numeric or isinstance(value, int | float | str) else repr(value)
