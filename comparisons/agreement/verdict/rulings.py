"""From the evidence to a verdict. Each rule yields rulings, and the first of them all stands."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from comparisons.agreement.limits import RHAT_LIMIT
from comparisons.agreement.test.evidence import Tested
from comparisons.agreement.verdict import words
from comparisons.agreement.verdict.causes import angle_ranges
from comparisons.agreement.verdict.differing import differing, far_out
from comparisons.draws.names import flatten
from comparisons.verdict import Ruling, Verdict
from comparisons.wording import listing

# A few gaps may be a file's. With more than this share of a quantity's draws not finite, the run is wrong.
_MOSTLY = 0.5
# In posterior sd: an unbounded interval is quoted as this wide.
_WIDEST = 1e6


def rule(evidence: Tested, tolerance: float) -> Ruling:
    """Slips of storage must not end in "disagree", and only runs that leave no doubt can "agree"."""
    rulings = itertools.chain(
        _angle_convention(evidence),  # before the support, which an angle in another convention leaves
        _impossible(evidence),
        _counts_from_one(evidence),
        differing(evidence, tolerance),
        _not_judged(evidence, tolerance),
        _doubts(evidence, tolerance),
    )
    verdict, reason, advice = next(rulings, None) or _resolution(evidence, tolerance)
    # A user's name keeps its case at the start of a sentence.
    starts_with_ours = reason.startswith(("the ", "whitened ", "combination "))
    return Ruling(verdict, reason[0].upper() + reason[1:] if starts_with_ours else reason, advice)


def _angle_convention(evidence: Tested) -> Iterator[Ruling]:
    runs = sorted((run for run in evidence.runs.values() if run.finite), key=lambda run: run.is_reference)
    for run, other in itertools.combinations(runs, 2):
        mine, theirs = flatten(run.variables), flatten(other.variables)
        for name in (name for name in mine if name in theirs and (mine[name] % 1).any()):
            reverse = angle_ranges(theirs[name], mine[name])
            if ranges := angle_ranges(mine[name], theirs[name]) or (reverse and reverse[::-1]):
                stored = f"stored {ranges[0]} in {run.name} and {ranges[1]} in {other.name}"
                advice = f"Store it {ranges[1]} in {run.name}, and compare again."
                yield Ruling.inconclusive(f"{name} seems to be an angle, {stored}.", advice)


def _impossible(evidence: Tested) -> Iterator[Ruling]:
    for run in (run for run in evidence.runs.values() if run.outside):
        yield Ruling.disagree(
            f"{run.name} cannot be right: {run.outside}.",
            "Check that each variable is stored on the model's own scale, "
            "and that proposals out of bounds are rejected.",
        )
    broken = (run for run in evidence.runs.values() if not run.finite and not run.is_reference)
    for run in broken if evidence.quantities else ():
        for name, draws in run.quantities.items():
            if (bad := ~np.isfinite(draws)).mean() > _MOSTLY:
                count = f"{bad.sum():,} of its {bad.size:,} draws"
                yield Ruling.disagree(
                    f"{run.name} cannot be right: {name} is not finite in {count}.",
                    f"Find where {run.name} divides by zero or overflows, and check that it stores every "
                    "draw.",
                )


def _counts_from_one(evidence: Tested) -> Iterator[Ruling]:
    for run, other in itertools.permutations(evidence.runs.values(), 2):
        for name in (name for name in run.variables if name in other.variables):
            mine, theirs = run.variables[name], other.variables[name]
            shifted = (mine.min(), theirs.min()) == (1, 0) and mine.max() == theirs.max() + 1
            if shifted and not (mine % 1).any() and not (theirs % 1).any():
                yield Ruling.inconclusive(
                    f"{name} runs from 1 to {mine.max():g} in {run.name}, and from 0 to {theirs.max():g} in "
                    f"{other.name}: one seems to count its labels from 1, as JAGS, Stan and R do.",
                    f"Subtract 1 from {name} in {run.name}, and compare again.",
                )


def _not_judged(evidence: Tested, tolerance: float) -> Iterator[Ruling]:
    """A question that only the user can settle, or else each run that fails its own gates."""
    for question, answer in filter(None, (run.question for run in evidence.runs.values())):
        yield Ruling.inconclusive(f"{question}.", answer)
    reasons, advice = [], []
    for name, diagnosis in evidence.diagnoses.items():
        if frozen := evidence.frozen.get(name):
            reasons.append(f"{name} cannot be judged: {listing(frozen)} never moved (frozen).")
            advice.append(f"Check that {name} updates every variable, and stores a copy of each state.")
        elif not diagnosis.passed:
            reasons.append(f"{name} cannot be judged yet: {' And '.join(diagnosis.problems[:2])}")
            advice.append(words.mend(evidence.runs[name], diagnosis, tolerance))
    if reasons:
        yield Ruling.inconclusive(" ".join(reasons), " ".join(advice))


def _doubts(evidence: Tested, tolerance: float) -> Iterator[Ruling]:
    """Why runs that pass their gates, and that no test tells apart, may still be wrong."""
    for doubt in filter(None, (run.doubt for run in evidence.runs.values())):
        advice = "Do not use these draws: longer runs would not mend this."
        yield Ruling.inconclusive(f"No test shows a difference, but {doubt}.", advice)
    yield from (ruling for ruling, _ in far_out(evidence))
    for first, second in evidence.copies:
        reason = f"{first} and {second} hold copies of the same draws, so their agreement shows nothing."
        yield Ruling.inconclusive(reason, "Compare runs that were made separately, with different seeds.")
    if len(failed := evidence.pooled[~evidence.pooled["passed"]]):
        worst = failed["rhat"].fillna(math.inf).idxmax()
        rhat, ess, expected = failed.loc[worst, ["rhat", "ess_bulk", "ess_expected"]]
        falls = f"the ESS falls from {expected:,.0f} to {ess:,.0f}"
        yield Ruling.inconclusive(
            "Each run passes on its own, and no test shows a difference, but with their chains pooled "
            f"{falls if rhat <= RHAT_LIMIT else f'R-hat is {rhat:.4f}'} for {worst}.",
            words.for_more_precision(evidence, tolerance),
        )


def _resolution(evidence: Tested, tolerance: float) -> Ruling:
    """Nothing differs, but "agree" also needs every interval to lie within the tolerance."""
    if (table := evidence.differences).empty:
        reason = "The runs share no quantity that varies."
        return Ruling.inconclusive(reason, "Store the parameters that are sampled.")
    reach = table[["low", "high"]].abs().max(axis=1, skipna=False).fillna(math.inf)
    row, bound = table.loc[reach.idxmax()], math.ceil(100 * min(reach.max(), _WIDEST)) / 100
    widest = f"the {row['statistic']} of {words.spoken(row['quantity'])}"
    if reach.max() > tolerance:
        return Ruling.inconclusive(
            f"No test shows a difference, but one of up to {bound:.2f} posterior sd ({widest}) cannot be "
            f"ruled out, and the tolerance is {tolerance:g}.",
            words.for_more_precision(evidence, tolerance),
        )
    return Ruling(
        Verdict.AGREE,
        f"{listing(list(evidence.runs))} agree {words.coverage(evidence, min(bound, tolerance))}. "
        f"They pass R-hat and ESS, alone and pooled, and none of {len(table):,} tests shows a difference. "
        f"The widest interval is that for {widest}.",
        "A mistake that these data swamp, as in a prior, would not show here: `validate` looks for those.",
    )
