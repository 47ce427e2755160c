"""From gates and differences to a verdict."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.agreement import sanity
from comparisons.agreement.differences import COLUMNS, find_differences
from comparisons.agreement.explaining import describe, mix_up, spoken
from comparisons.agreement.gates import own_gates, pooled_gates, smallest_ess
from comparisons.agreement.results import RHAT_LIMIT, Comparison, Diagnosis
from comparisons.agreement.runs import LP, Run
from comparisons.agreement.wording import listing, rounded_up
from comparisons.verdict import Verdict

TOLERANCE = 0.25
# A difference and its simultaneous interval together stay within about this many Monte Carlo errors.
_ERRORS_TO_FIT = 6.6

type Ruling = tuple[Verdict, str, str]


def ess_to_resolve(tolerance: float) -> float:
    """The ESS that each of two right runs needs for all their intervals to lie within `tolerance`."""
    return 2 * (_ERRORS_TO_FIT / tolerance) ** 2


@dataclass(frozen=True)
class _Evidence:
    runs: Mapping[str, Run]
    quantities: Mapping[str, Mapping[str, np.ndarray]]
    diagnoses: Mapping[str, Diagnosis]
    pooled: pd.DataFrame
    differences: pd.DataFrame
    tolerance: float


def judge(
    runs: Sequence[Run], tolerance: float, level: float, notes: Sequence[str] = (), seed: int | None = None
) -> Comparison:
    """The runs hold the same variables, with their labels aligned."""
    diagnoses = {run.name: own_gates(run) for run in runs}
    quantities = {run.name: run.quantities() for run in runs if run.finite and not run.outside}
    usable = {
        name: found
        for name, found in quantities.items()
        if not (sanity.too_short(found) or sanity.not_finite(found))
    }
    names = [
        name for name in next(iter(usable.values()), ()) if all(name in found for found in usable.values())
    ]
    fixed = [
        name
        for name in names
        if len({bound for found in usable.values() for bound in (found[name].min(), found[name].max())}) == 1
    ]
    names = [name for name in names if name not in fixed] if len(usable) > 1 else []

    differences = (
        find_differences(usable, names, level)
        if names
        else pd.DataFrame(columns=COLUMNS).astype({"differs": bool})
    )
    pooled = pooled_gates(list(usable.values()), [diagnoses[name] for name in usable], names)
    evidence = _Evidence({run.name: run for run in runs}, usable, diagnoses, pooled, differences, tolerance)
    verdict, reason, advice = (
        _outside_support(evidence)
        or _real_difference(evidence)
        or _failed_own_gates(evidence)
        or _shared_fault(evidence)
        or _not_independent(evidence)
        or _failed_pooled_gates(evidence)
        or _resolution(evidence)
    )
    notes = [*notes, *_shared_notes(diagnoses)]
    if fixed and names:
        notes.append(f"Left out, since every draw of every run has one value: {listing(fixed)}.")
    return Comparison(
        verdict,
        reason[0].upper() + reason[1:] if reason.startswith("the ") else reason,
        advice,
        diagnoses,
        pooled,
        differences,
        tolerance,
        tuple(notes),
        seed,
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


def _outside_support(evidence: _Evidence) -> Ruling | None:
    for run in evidence.runs.values():
        if run.outside:
            advice = (
                "Check that each variable is stored on the model's own scale, "
                "and that proposals out of bounds are rejected."
            )
            return Verdict.DISAGREE, f"{run.name} cannot be right: {run.outside}.", advice
    return None


def _frozen_in(evidence: _Evidence, name: str) -> list[str]:
    """The quantities that are constant in this run, although another run shows that they are not."""
    others = [found for other, found in evidence.quantities.items() if other != name]
    return [
        quantity
        for quantity, draws in evidence.quantities.get(name, {}).items()
        if sanity.is_constant(draws)
        and any(quantity in found and (found[quantity] != draws.flat[0]).mean() > 0.02 for found in others)
    ]


def _real_difference(evidence: _Evidence) -> Ruling | None:
    sound = [
        name
        for name, diagnosis in evidence.diagnoses.items()
        if diagnosis.passed and not _frozen_in(evidence, name)
    ]
    table = evidence.differences
    found = table[table["differs"] & table["first"].isin(sound) & table["second"].isin(sound)]
    if found.empty:
        return None
    # A parameter points at the bug better than the log posterior or a pair does.
    plain = found[
        (found["quantity"] != LP)
        & (found["statistic"] != "dependence")
        & (found["z"].abs() > found["z"].abs().max() / 3)
    ]
    row = (found if plain.empty else plain).iloc[0]
    if abs(row["size"]) > 1:
        row = next(
            (
                other
                for _, other in plain.iterrows()
                if other["statistic"] == "location" and abs(other["size"]) > 1
            ),
            row,
        )
    reason = f"{describe(row, evidence.quantities)}."

    pairs = set(zip(found["first"], found["second"], strict=True))
    suspects = [name for name, count in Counter(itertools.chain(*pairs)).items() if count == len(pairs)]
    for name in suspects:
        record = evidence.runs[name].record
        if (
            record.get("sampler") == "nuts"
            and record.get("modes", 1) > 1
            and found["size"].abs().max() < 2 * evidence.tolerance
        ):
            reason += (
                " But this posterior has several modes, which NUTS seldom crosses, "
                f"so {name} may be the one that is off."
            )
            return Verdict.INCONCLUSIVE, reason, "Take smc as the reference instead."

    if (others := found["quantity"][found["statistic"] != "dependence"].unique().tolist()) and others != [
        row["quantity"]
    ]:
        reason += f" Also differing: {listing([spoken(name) for name in others if name != row['quantity']])}."
    if len(suspects) == 1:
        reason += f" {suspects[0]} is the odd one out."
    candidates = found.drop_duplicates(["first", "second", "quantity"]).head(10)
    hints = (
        mix_up(row["first"], row["second"], row["quantity"], evidence.quantities)
        for _, row in candidates.iterrows()
    )
    advice = "Check that both use the same prior and data; `validate` can then find the faulty step."
    return Verdict.DISAGREE, reason, next(filter(None, hints), advice)


def _failed_own_gates(evidence: _Evidence) -> Ruling | None:
    reasons, advice = [], []
    for name, diagnosis in evidence.diagnoses.items():
        if frozen := _frozen_in(evidence, name):
            reasons.append(f"{name} cannot be judged: {listing(frozen)} never moved (frozen).")
            advice.append(f"Check that {name} updates every variable, and stores a copy of each state.")
        elif diagnosis.problems:
            reasons.append(f"{name} cannot be judged yet: {' And '.join(diagnosis.problems[:2])}")
            advice.append(_mend(evidence.runs[name], diagnosis, evidence.tolerance))
    return (Verdict.INCONCLUSIVE, " ".join(reasons), " ".join(advice)) if reasons else None


def _mend(run: Run, diagnosis: Diagnosis, tolerance: float) -> str:
    problem = diagnosis.problems[0]
    mends = {
        "not finite": (
            f"Find where {run.name} divides by zero or overflows; `validate` shows the state that does it."
        ),
        "frozen": f"Check that {run.name} accepts some proposals, and stores a copy of each state.",
        "copies": f"Run {run.name} again with a different seed for each chain.",
        "diverged": f"Run {run.name} with a higher target acceptance, or reparametrise the model.",
        "another mode": (
            f"More draws may not help: give {run.name} better starts, "
            "or a move between modes such as a swap of labels."
        ),
    }
    if mend := next((mend for sign, mend in mends.items() if sign in problem), None):
        return mend
    if diagnosis.table["rhat"].max() > 1.3:
        return (
            f"The chains of {run.name} sit in different places. Drop a longer warm-up, "
            "look for several modes, "
            "and if they differ only in a mixture's labels, pass the model so that they can be aligned."
        )
    return _more_draws(run, diagnosis, tolerance)


def _more_draws(run: Run, diagnosis: Diagnosis, tolerance: float, least: float = 1.5) -> str:
    chains, draws = run.shape
    ess = smallest_ess(diagnosis) or chains * draws
    factor = max(ess_to_resolve(tolerance) / ess, least)
    return (
        f"Run {run.name} for about {rounded_up(factor * draws):,} draws a chain ({factor:.1f} times as many)."
    )


def _shared_fault(evidence: _Evidence) -> Ruling | None:
    for run in evidence.runs.values():
        if run.doubt:
            reason = f"No test shows a difference, but {run.doubt}."
            return Verdict.INCONCLUSIVE, reason, "Do not use these draws: longer runs would not mend this."
    return None


def _not_independent(evidence: _Evidence) -> Ruling | None:
    for (first, mine), (second, theirs) in itertools.combinations(evidence.quantities.items(), 2):
        if sanity.same_draws(mine, theirs):
            reason = f"{first} and {second} hold copies of the same draws, so their agreement shows nothing."
            return (
                Verdict.INCONCLUSIVE,
                reason,
                "Compare runs that were made separately, with different seeds.",
            )
    return None


def _least_precise(evidence: _Evidence) -> str:
    goal = ess_to_resolve(evidence.tolerance)
    ranked = sorted(evidence.diagnoses, key=lambda name: smallest_ess(evidence.diagnoses[name]))
    short = [name for name in ranked if smallest_ess(evidence.diagnoses[name]) < goal] or ranked
    return " ".join(
        _more_draws(evidence.runs[name], evidence.diagnoses[name], evidence.tolerance, 2.0) for name in short
    )


def _failed_pooled_gates(evidence: _Evidence) -> Ruling | None:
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
    return Verdict.INCONCLUSIVE, reason, _least_precise(evidence)


def _resolution(evidence: _Evidence) -> Ruling:
    table = evidence.differences
    if table.empty:
        return (
            Verdict.INCONCLUSIVE,
            "The runs share no quantity that varies.",
            "Store the parameters that are sampled.",
        )
    reach = table[["low", "high"]].abs().max(axis=1, skipna=False).fillna(float("inf"))
    row = table.loc[reach.idxmax()]
    largest = f"{reach.max():.2f} posterior sd (the {row['statistic']} of {spoken(row['quantity'])})"
    if reach.max() <= evidence.tolerance:
        reason = (
            f"{listing(list(evidence.runs))} pass R-hat and ESS, alone and pooled, "
            f"and none of {len(table):,} tests shows "
            f"a difference. The largest difference that cannot be ruled out is {largest}."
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
    return Verdict.INCONCLUSIVE, reason, _least_precise(evidence)
