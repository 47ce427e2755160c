"""What a difference between runs amounts to: a conviction, or a doubt that something may excuse."""

import itertools
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from comparisons.agreement.limits import SMALL
from comparisons.agreement.test.evidence import Tested
from comparisons.agreement.verdict import causes, words
from comparisons.draws.runs import LP, Leeway, Run
from comparisons.verdict import Ruling, Verdict
from comparisons.wording import listing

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


def differing(evidence: Tested, tolerance: float) -> Iterator[Ruling]:
    """Far draws convict first, but a difference in the bulk says more about the cause."""
    far = next((ruling for ruling, decisive in far_out(evidence) if decisive), None)
    bulk = _in_the_bulk(evidence, tolerance)
    if far and bulk and far.verdict == bulk.verdict == Verdict.DISAGREE:
        # The far draws alone may account for a slight one.
        slight = evidence.differences.query("differs")["size"].abs().max() < _SLIGHT
        yield Ruling.disagree(f"{bulk.reason} Also, {far.reason}", far.advice if slight else bulk.advice)
    yield from filter(None, (far, bulk))


def far_out(evidence: Tested) -> Iterator[tuple[Ruling, bool]]:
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
            yield (
                Ruling.disagree(
                    reason, f"Look at {look}" if far.quantity == LP or other.is_reference else either
                ),
                True,
            )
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
    if (
        run.is_reference or "divergent_share" in run.record
    ) and run.divergent_share > _TRUSTED_DIVERGENT_SHARE:
        return f"{run.divergent_share:.2%} of the transitions of {run.name} diverged", words.about_reference(
            run
        )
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
