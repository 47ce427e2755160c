"""Findings in plain words, and what to do about a run that cannot be judged yet."""

from collections import defaultdict
from typing import Any

import numpy as np

from comparisons.agreement.estimates import ONE_SD
from comparisons.agreement.gate.together import Gated
from comparisons.agreement.limits import RHAT_APART, ess_to_resolve
from comparisons.agreement.results import Diagnosis, Gate
from comparisons.agreement.test.differences import (
    DEPENDENCE,
    FREQUENCY,
    SCALE_DEPENDENCE,
    SHARED_SCALE,
    Tested,
)
from comparisons.agreement.test.joint import MAX_JOINT
from comparisons.agreement.test.tails import FarDraws
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing, rounded_up, to_precision

_CORRELATIONS = {
    DEPENDENCE: "the correlation of {} and {}",
    SCALE_DEPENDENCE: "the correlation of {} with how far {} lies from its median",
    SHARED_SCALE: "the correlation of how far {} and {} lie from their medians",
}
_MENDS: dict[Gate, str] = {
    "not finite": "Find where {} divides by zero or overflows; `validate` shows the state that does it.",
    "frozen": "Check that {} accepts some proposals, and stores a copy of each state.",
    "copies": "Run {} again with a different seed for each chain.",
    "flattened": "Give {} the shape (walker, step, ...): from emcee, get_chain().swapaxes(0, 1). "
    "In a table, add a column chain.",
    "diverged": "Run {} with a higher target acceptance, or reparametrise the model.",
    "stuck": "More draws may not help: give {} better starts, or a move between modes such as a swap of "
    "labels.",
}
# In posterior sd. Runs that are further apart hardly overlap, and then ranks cannot show how far.
_NO_OVERLAP = 1.5
# The least growth worth advising: for a run that fails a gate, and for one that is only too imprecise.
_TO_PASS, _TO_RESOLVE = 1.5, 2.0


def spoken(quantity: str) -> str:
    return "the log posterior" if quantity == LP else quantity


def difference(row: Any, evidence: Tested) -> str:
    """A clause on a row of the table of differences."""
    first, second, quantity, statistic = row["first"], row["second"], row["quantity"], row["statistic"]
    a, b, size, name = row["value_first"], row["value_second"], abs(row["size"]), spoken(quantity)
    errors = f"{abs(row['z']):.1f} Monte Carlo errors"
    higher, more = ("higher", "more") if row["size"] > 0 else ("lower", "less")
    runs = f"in {first} than in {second}"
    if statistic in _CORRELATIONS:
        subject = _CORRELATIONS[statistic].format(*map(spoken, row["elements"]))
        return f"{subject} is {higher} {runs}: {a:.2f} against {b:.2f} ({size:.2f} sd; {errors})"
    if statistic.startswith(FREQUENCY):
        shares = f"in {a:.1%} of the draws of {first}, and in {b:.1%} of those of {second}"
        return f"{name} is {statistic.removeprefix(FREQUENCY)} {shares} ({size:.2f} sd; {errors})"
    if statistic == "spread":
        values = f"sd {a:.3g} against {b:.3g}"
        return f"{name} is {more} spread out {runs}, by {size:.2f} posterior sd ({values}; {errors})"

    draws = evidence.quantities if row["elements"] else evidence.combinations
    sd = np.mean([np.ptp(np.quantile(draws[run][quantity], ONE_SD)) / 2 for run in (first, second)])
    if size > _NO_OVERLAP and sd > 0:
        size = max(size, abs(a - b) / sd)
    subject, shown = (name, "median ") if statistic == "location" else (f"the {statistic} of {name}", "")
    values = f"{shown}{to_precision(a, sd / 10)} against {to_precision(b, sd / 10)}"
    return f"{subject} is {higher} {runs}, by {size:.2f} posterior sd ({values}; {errors})"


def far_beyond(far: FarDraws, gated: Gated) -> str:
    mine, theirs = (gated.quantities[run][far.quantity] for run in (far.run, far.other))
    return (
        f"{far.run} has {far.where.sum():,} of its {mine.size:,} draws far beyond all those of {far.other}: "
        f"at chain {far.furthest[0]}, draw {far.furthest[1]}, {spoken(far.quantity)} is "
        f"{mine[far.furthest]:.4g}, while in {far.other} it stays between {theirs.min():.4g} and "
        f"{theirs.max():.4g}."
    )


def coverage(gated: Gated, bound: float) -> str:
    """What "agree" covers, and what it leaves out."""
    variables = next(iter(gated.runs.values())).variables
    every = "every element of " * any(values[0, 0].size > 1 for values in variables.values())
    covered = f"to within {bound:g} posterior sd on {every}{listing(list(variables), 6)}"
    covered += ", and on the log posterior" * (LP in gated.names)
    if left := list(dict.fromkeys(name for run in gated.runs.values() for name in run.uncompared)):
        return f"{covered}; {listing(left, 6)} {'was' if len(left) == 1 else 'were'} not compared"
    return covered


def notes_on(gated: Gated) -> list[str]:
    """The runs' notes, each said once, and what was left out of the tests."""
    owners: dict[str, list[str]] = defaultdict(list)
    for name, diagnosis in gated.diagnoses.items():
        for note in diagnosis.notes:
            owners[note].append(name)
    notes = [note if len(of) == len(gated.runs) else f"{listing(of)}: {note}" for note, of in owners.items()]
    if gated.fixed and gated.names:
        notes.append(f"Left out, since every draw of every run has one value: {listing(gated.fixed)}.")
    if len(gated.names) > MAX_JOINT:
        notes.append(f"Ridges and dependence in scale were sought among at most {MAX_JOINT:,} quantities.")
    return notes


def mend(run: Run, diagnosis: Diagnosis, tolerance: float) -> str:
    """For a run that fails its own gates."""
    gravest = next(iter(diagnosis.failures))
    if run.is_reference or gravest == "unweighed":
        return about_reference(run)
    if gravest in _MENDS:
        return _MENDS[gravest].format(run.name)
    if diagnosis.table["rhat"].max() > RHAT_APART:
        return (
            f"The chains of {run.name} sit in different places. Drop a longer warm-up, look for several "
            "modes, and check that the first axis is the chain. If they differ only in a mixture's labels, "
            "pass the model, or name its variables in `exchangeable`."
        )
    return _more_draws(run, diagnosis.smallest_ess, tolerance, _TO_PASS)


def about_reference(run: Run) -> str:
    """For a reference that has spent its budget, and has tried what it can."""
    record, instead = run.record, "compare with draws that you trust"
    if record.get("unweighed_modes"):
        return f"Rule out all modes but one in the model, or {instead}."
    if record.get("divergent_share"):
        return f"This says nothing against your draws. Reparametrise the model, or {instead}."
    longer = (
        "The reference has spent its own budget. Fit it for longer with "
        f"`ppl_mixture.fit_model(model, draws=...)` and compare the two runs, or {instead}."
    )
    if record.get("sampler") == "pymc":
        return f"{longer} PyMC is far faster if the model sums its discrete variables out."
    return longer


def for_more_precision(gated: Gated, tolerance: float) -> str:
    """For runs that pass their gates, but are too short to rule out a difference of `tolerance`."""
    ess = {name: diagnosis.smallest_ess for name, diagnosis in gated.diagnoses.items()}
    ranked = sorted(gated.runs.values(), key=lambda run: ess[run.name])
    short = [run for run in ranked if ess[run.name] < ess_to_resolve(tolerance)] or ranked
    return " ".join(
        about_reference(run) if run.is_reference else _more_draws(run, ess[run.name], tolerance, _TO_RESOLVE)
        for run in short
        if not run.is_reference or run is ranked[0]
    )


def _more_draws(run: Run, ess: float, tolerance: float, least: float) -> str:
    if run.most_ess and run.leeway and run.most_ess < ess_to_resolve(tolerance):
        return f"Too few of its states are distinct: {run.leeway.why}. {run.leeway.advice}"
    chains, draws = run.shape
    factor = max(ess_to_resolve(tolerance) / (ess or chains * draws), least)
    longer = f"about {rounded_up(factor * draws):,} draws a chain"
    return f"Run {run.name} for {longer} ({factor:.1f} times as many)."
