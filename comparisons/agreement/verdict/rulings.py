"""From the evidence to a verdict. Each rule yields rulings, and the first of them all stands."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from comparisons.agreement.limits import RHAT_LIMIT, SMALL
from comparisons.agreement.test.differences import Tested
from comparisons.agreement.verdict import causes, words
from comparisons.draws.names import flatten
from comparisons.draws.runs import LP, Leeway, Run
from comparisons.verdict import Ruling, Verdict
from comparisons.wording import listing

# A few gaps may be a file's. With more than this share of a quantity's draws not finite, the run is wrong.
_MOSTLY = 0.5
# In posterior sd: an unbounded interval is quoted as this wide.
_WIDEST = 1e6
# A reference with a larger share of divergent transitions may be a little biased, though it passes its gate.
_TRUSTED_DIVERGENT_SHARE = 0.0005
# A difference is worth naming if it has this share of the largest one's Monte Carlo errors, or this many.
_NOTABLE, _UNMISTAKABLE = 1 / 3, 15
# In posterior sd: about what a few draws in a hundred can do to a test on ranks.
_SLIGHT = 0.15
# In posterior sd. Runs that lie further apart differ in every statistic.
_APART = 1
# A likely cause is sought in so many of the worst quantities.
_SOUGHT = 10


def rule(evidence: Tested, tolerance: float) -> Ruling:
    """Slips of storage must not end in "disagree", and only runs that leave no doubt can "agree"."""
    rulings = itertools.chain(
        _angle_convention(evidence),  # before the support, which an angle in another convention leaves
        _impossible(evidence),
        _counts_from_one(evidence),
        _differing(evidence, tolerance),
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
            reverse = causes.angle_ranges(theirs[name], mine[name])
            if ranges := causes.angle_ranges(mine[name], theirs[name]) or (reverse and reverse[::-1]):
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
    yield from (ruling for ruling, _ in _far_out(evidence))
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


def _differing(evidence: Tested, tolerance: float) -> Iterator[Ruling]:
    """Far draws convict first, but a difference in the bulk says more about the cause."""
    far = next((ruling for ruling, decisive in _far_out(evidence) if decisive), None)
    bulk = _in_the_bulk(evidence, tolerance)
    if far and bulk and far.verdict == bulk.verdict == Verdict.DISAGREE:
        # The far draws alone may account for a slight one.
        slight = evidence.differences.query("differs")["size"].abs().max() < _SLIGHT
        yield Ruling.disagree(f"{bulk.reason} Also, {far.reason}", far.advice if slight else bulk.advice)
    yield from filter(None, (far, bulk))


def _far_out(evidence: Tested) -> Iterator[tuple[Ruling, bool]]:
    """Each ruling on far draws, and whether it is decisive. One that is not only bars "agree"."""
    for far in evidence.far:
        run, other, reason = evidence.runs[far.run], evidence.runs[far.other], words.far_beyond(far, evidence)
        if run.is_reference:
            if far.proven:
                yield Ruling.disagree(reason, f"Find why {far.other} never reaches these values."), True
        elif warmup := far.warmup:
            advice = f"They are the first draws of their chains: drop a warm-up of at least {2 * warmup:,}."
            yield Ruling.inconclusive(reason, advice), True
        elif far.proven and not _may_be_off(other):
            look = f"what {far.run} does at that draw: an overflow, or a proposal accepted on a NaN?"
            either = (
                "These draws alone cannot tell which run is off. If such values are plausible, "
                f"{far.other} misses a rare mode or a tail: start it there, and see whether it comes back. "
                f"If not, look at {look}"
            )
            advice = f"Look at {look}" if far.quantity == LP or other.is_reference else either
            yield Ruling.disagree(reason, advice), True
        else:
            advice = f"If it is a rare state that is real, run {far.other} until it gets there too."
            yield Ruling.inconclusive(reason, f"Look at that draw. {advice}"), False


def _in_the_bulk(evidence: Tested, tolerance: float) -> Ruling | None:
    sound, table = evidence.sound, evidence.differences
    found = table[table["differs"] & table["first"].isin(sound) & table["second"].isin(sound)]
    if found.empty:
        return None
    beyond = found[[_excuse(row, evidence) is None for _, row in found.iterrows()]]
    found = found if beyond.empty else beyond
    row = _most_telling(found)
    reason = f"{words.difference(row, evidence)}."
    if leeway := _excuse(row, evidence):
        return Ruling.inconclusive(f"{reason} But {leeway.why}.", leeway.advice)

    pairs = set(zip(found["first"], found["second"], strict=True))
    suspects = [name for name, count in Counter(itertools.chain(*pairs)).items() if count == len(pairs)]
    for name in suspects if found["size"].abs().max() < SMALL * tolerance else ():
        if excuse := _may_be_off(evidence.runs[name]):
            why, advice = excuse
            return Ruling.inconclusive(f"{reason} But {why}, so {name} may be the one that is off.", advice)

    own = found[found["quantity"].isin(evidence.names)]
    if others := [words.spoken(name) for name in own["quantity"].unique() if name != row["quantity"]]:
        reason += f" Also differing: {listing(others)}."
    if len(suspects) == 1:
        reason += f" {suspects[0]} is the odd one out."
    for first, second, name in own[["first", "second", "quantity"]].drop_duplicates().to_numpy()[:_SOUGHT]:
        hint = causes.reordered(evidence.runs[first], evidence.runs[second], name)
        if hint := hint or causes.mix_up(first, second, name, evidence.quantities):
            return Ruling.disagree(reason, hint)
    advice = "Check that both use the same prior and data; `validate` can then find the faulty step."
    if set(own["quantity"]) <= {LP} and row["quantity"] != LP:
        advice = (
            "No variable differs on its own. Look for an update that uses a stale value of another, or for "
            "variables that were stored at different iterations; `validate` can find the faulty step."
        )
    return Ruling.disagree(reason, advice)


def _may_be_off(run: Run) -> tuple[str, str] | None:
    """Why a run that passes its gates may still be a little biased, and what to do."""
    if run.record.get("sampler") == "nuts" and run.record.get("modes", 1) > 1:
        why = "this posterior has several modes, which NUTS seldom crosses"
        return why, "Take SMC as the reference instead: `compare(draws, model, data=x)` does."
    fitted = run.is_reference or "divergent_share" in run.record
    if fitted and run.divergent_share > _TRUSTED_DIVERGENT_SHARE:
        why = f"{run.divergent_share:.2%} of the transitions of {run.name} diverged"
        return why, words.about_reference(run)
    return None


def _excuse(row: pd.Series, evidence: Tested) -> Leeway | None:
    """The leeway of either run that covers this row of the table of differences."""
    joint = row["quantity"] == LP or row["quantity"] not in evidence.names
    for leeway in (evidence.runs[row[side]].leeway for side in ("first", "second")):
        if leeway and abs(row["size"]) <= max(leeway.size, joint * leeway.joint_size):
            return leeway
    return None


def _most_telling(found: pd.DataFrame) -> pd.Series:
    """A parameter points at the bug best, then a pair of them, and then the rest."""
    strong = found[found["z"].abs() > min(_NOTABLE * found["z"].abs().max(), _UNMISTAKABLE)]
    strong = strong.loc[[LP not in elements for elements in strong["elements"]]]
    plain, pairs = (strong[strong["elements"].map(len) == count] for count in (1, 2))
    if len(plain) and abs(plain.iloc[0]["size"]) > _APART:
        apart = plain[(plain["statistic"] == "location") & (plain["size"].abs() > _APART)]
        plain = apart if len(apart) else plain
    return next(rows.iloc[0] for rows in (plain, pairs, strong, found) if len(rows))
