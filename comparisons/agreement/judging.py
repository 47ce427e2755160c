"""From gates and differences to a verdict."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from comparisons.agreement.align import UNKNOWN, KnownModel, align
from comparisons.agreement.gate import sanity
from comparisons.agreement.gate.together import Evidence, Ruling, gather
from comparisons.agreement.limits import RHAT_LIMIT
from comparisons.agreement.match.digits import rounded_alike
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.agreement.test.joint import MAX_JOINT
from comparisons.agreement.verdict import rulings as faults
from comparisons.agreement.verdict.causes import spoken
from comparisons.agreement.verdict.words import for_more_precision, mend
from comparisons.draws.runs import LP, Run, with_derived
from comparisons.verdict import Verdict
from comparisons.wording import listing


def judge(
    runs: Sequence[Run],
    tolerance: float,
    level: float,
    notes: Sequence[str] = (),
    seed: int | None = None,
    model: KnownModel = UNKNOWN,
) -> Comparison:
    """The verdict on runs that hold the same variables, as `match.names` leaves them."""
    runs = align(rounded_alike(runs), model)
    evidence = gather(runs, tolerance, level)
    absurd, doubtful = faults.far_out(evidence)
    verdict, reason, advice = (
        faults.angle_convention(evidence)
        or faults.outside_support(evidence)
        or faults.mostly_not_finite(evidence)
        or faults.counts_from_one(evidence)
        or faults.differing(evidence, absurd)
        or _open_question(evidence)
        or _failed_own_gates(evidence)
        or _shared_fault(evidence)
        or doubtful
        or _not_independent(evidence)
        or _failed_pooled_gates(evidence)
        or _resolution(evidence)
    )
    notes = [*notes, *_shared_notes(evidence.diagnoses)]
    if evidence.fixed and evidence.names:
        notes.append(f"Left out, since every draw of every run has one value: {listing(evidence.fixed)}.")
    if len(evidence.names) > MAX_JOINT:
        notes.append(f"Ridges and dependence in scale were sought among at most {MAX_JOINT:,} quantities.")
    diagnoses = {
        name: replace(diagnosis, run=with_derived(diagnosis.run, evidence.combinations.get(name, {})))
        for name, diagnosis in evidence.diagnoses.items()
    }
    return Comparison(
        verdict,
        reason[0].upper() + reason[1:]
        if reason.startswith(("the ", "whitened ", "combination "))
        else reason,
        advice,
        diagnoses,
        evidence.pooled,
        evidence.differences,
        tolerance,
        tuple(notes),
        seed,
        doubted=any(run.doubt for run in runs),
    )


def _shared_notes(diagnoses: Mapping[str, Diagnosis]) -> list[str]:
    runs_with: dict[str, list[str]] = {}
    for name, diagnosis in diagnoses.items():
        for note in diagnosis.notes:
            runs_with.setdefault(note, []).append(name)
    return [
        note if len(names) == len(diagnoses) else f"{listing(names)}: {note}"
        for note, names in runs_with.items()
    ]


def _open_question(evidence: Evidence) -> Ruling | None:
    for run in evidence.runs.values():
        if run.question:
            return Verdict.INCONCLUSIVE, f"{run.question[0]}.", run.question[1]
    return None


def _failed_own_gates(evidence: Evidence) -> Ruling | None:
    reasons, advice = [], []
    for name, diagnosis in evidence.diagnoses.items():
        if frozen := evidence.frozen_in(name):
            reasons.append(f"{name} cannot be judged: {listing(frozen)} never moved (frozen).")
            advice.append(f"Check that {name} updates every variable, and stores a copy of each state.")
        elif diagnosis.problems:
            reasons.append(f"{name} cannot be judged yet: {' And '.join(diagnosis.problems[:2])}")
            advice.append(mend(evidence.runs[name], diagnosis, evidence.tolerance))
    return (Verdict.INCONCLUSIVE, " ".join(reasons), " ".join(advice)) if reasons else None


def _shared_fault(evidence: Evidence) -> Ruling | None:
    for run in evidence.runs.values():
        if run.doubt:
            reason = f"No test shows a difference, but {run.doubt}."
            return Verdict.INCONCLUSIVE, reason, "Do not use these draws: longer runs would not mend this."
    return None


def _not_independent(evidence: Evidence) -> Ruling | None:
    for (first, mine), (second, theirs) in itertools.combinations(evidence.quantities.items(), 2):
        if sanity.same_draws(mine, theirs):
            reason = f"{first} and {second} hold copies of the same draws, so their agreement shows nothing."
            return (
                Verdict.INCONCLUSIVE,
                reason,
                "Compare runs that were made separately, with different seeds.",
            )
    return None


def _failed_pooled_gates(evidence: Evidence) -> Ruling | None:
    failed = evidence.pooled[~evidence.pooled["passed"]]
    if failed.empty:
        return None
    worst = failed["rhat"].fillna(float("inf")).idxmax()
    rhat, ess, expected = failed.loc[worst, ["rhat", "ess_bulk", "ess_expected"]]
    finding = (
        f"R-hat is {rhat:.4f}"
        if not rhat <= RHAT_LIMIT
        else f"the ESS falls from {expected:,.0f} to {ess:,.0f}"
    )
    reason = (
        "Each run passes on its own, and no test shows a difference, "
        f"but with their chains pooled {finding} for {worst}."
    )
    return Verdict.INCONCLUSIVE, reason, for_more_precision(evidence)


def _resolution(evidence: Evidence) -> Ruling:
    table = evidence.differences
    if table.empty:
        return (
            Verdict.INCONCLUSIVE,
            "The runs share no quantity that varies.",
            "Store the parameters that are sampled.",
        )
    reach = table[["low", "high"]].abs().max(axis=1, skipna=False).fillna(float("inf"))
    row = table.loc[reach.idxmax()]
    bound = math.ceil(100 * min(reach.max(), 1e6)) / 100
    largest = f"{bound:.2f} posterior sd (the {row['statistic']} of {spoken(row['quantity'])})"
    if reach.max() <= evidence.tolerance:
        reason = (
            f"{listing(list(evidence.runs))} agree {_coverage(evidence, min(bound, evidence.tolerance))}. "
            f"They pass R-hat and ESS, alone and pooled, and none of {len(table):,} tests shows a "
            f"difference. The widest interval is that for the {row['statistic']} of "
            f"{spoken(row['quantity'])}."
        )
        return (
            Verdict.AGREE,
            reason,
            "A mistake that these data swamp, as in a prior, would not show here: "
            "`validate` looks for those.",
        )
    reason = (
        f"No test shows a difference, but one of up to {largest} cannot be ruled out, "
        f"and the tolerance is {evidence.tolerance:g}."
    )
    return Verdict.INCONCLUSIVE, reason, for_more_precision(evidence)


def _coverage(evidence: Evidence, bound: float) -> str:
    runs = list(evidence.runs.values())
    variables = list(runs[0].variables)
    every = "every element of " * any(values[0, 0].size > 1 for values in runs[0].variables.values())
    covered = f"to within {bound:g} posterior sd on {every}{listing(variables, 6)}"
    covered += ", and on the log posterior" * (LP in evidence.names)
    if left := list(dict.fromkeys(name for run in runs for name in run.uncompared)):
        return f"{covered}; {listing(left, 6)} {'was' if len(left) == 1 else 'were'} not compared"
    return covered
