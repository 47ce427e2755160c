"""The rulings that can end in "disagree", and the slips that must not."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd

from comparisons.agreement.gate.own import divergent_share
from comparisons.agreement.gate.repeats import LEAST_ESS
from comparisons.agreement.gate.together import Evidence, Ruling
from comparisons.agreement.test.differences import PAIRWISE
from comparisons.agreement.test.tails import FarDraws, far_draws
from comparisons.agreement.verdict.causes import angle_ranges, describe, mix_up, reordered, spoken
from comparisons.agreement.verdict.words import about_reference
from comparisons.draws.names import flatten
from comparisons.draws.runs import LP, Leeway, Run
from comparisons.verdict import Verdict
from comparisons.wording import listing

# A reference with a larger share of divergent transitions may be a little biased, though it passes its gate.
_TRUSTED_DIVERGENT_SHARE = 0.0005
# A difference of this many Monte Carlo errors is worth naming, however large another is.
_UNMISTAKABLE = 15
# In posterior sd: about what a few draws in a hundred can do to a test on ranks.
_SLIGHT = 0.15


def angle_convention(evidence: Evidence) -> Ruling | None:
    """It comes before the support, which an angle in another convention leaves."""
    runs = sorted((run for run in evidence.runs.values() if run.finite), key=lambda run: run.is_reference)
    for run, other in itertools.combinations(runs, 2):
        mine, theirs = flatten(run.variables), flatten(other.variables)
        for name in (name for name in mine if name in theirs and (mine[name] % 1).any()):
            reverse = angle_ranges(theirs[name], mine[name])
            if ranges := angle_ranges(mine[name], theirs[name]) or (reverse and reverse[::-1]):
                reason = (
                    f"{name} seems to be an angle, stored {ranges[0]} in {run.name} and {ranges[1]} in "
                    f"{other.name}."
                )
                return Verdict.INCONCLUSIVE, reason, f"Store it {ranges[1]} in {run.name}, and compare again."
    return None


def outside_support(evidence: Evidence) -> Ruling | None:
    for run in evidence.runs.values():
        if run.outside:
            advice = (
                "Check that each variable is stored on the model's own scale, "
                "and that proposals out of bounds are rejected."
            )
            return Verdict.DISAGREE, f"{run.name} cannot be right: {run.outside}.", advice
    return None


def mostly_not_finite(evidence: Evidence) -> Ruling | None:
    """A few gaps may be a file's, and leave the question open."""
    broken = (run for run in evidence.runs.values() if not run.finite and not run.is_reference)
    for run in broken if evidence.quantities else ():
        for name, draws in run.quantities().items():
            if (bad := ~np.isfinite(draws)).mean() > 0.5:
                return (
                    Verdict.DISAGREE,
                    f"{run.name} cannot be right: {name} is not finite in {bad.sum():,} of its {bad.size:,} "
                    "draws.",
                    f"Find where {run.name} divides by zero or overflows, and check that it stores every "
                    "draw.",
                )
    return None


def counts_from_one(evidence: Evidence) -> Ruling | None:
    for run, other in itertools.permutations(evidence.runs.values(), 2):
        for name in (name for name in run.variables if name in other.variables):
            mine, theirs = run.variables[name], other.variables[name]
            shifted = (mine.min(), theirs.min()) == (1, 0) and mine.max() == theirs.max() + 1
            if shifted and not (mine % 1).any() and not (theirs % 1).any():
                reason = (
                    f"{name} runs from 1 to {mine.max():g} in {run.name}, and from 0 to {theirs.max():g} in "
                    f"{other.name}: one seems to count its labels from 1, as JAGS, Stan and R do."
                )
                return (
                    Verdict.INCONCLUSIVE,
                    reason,
                    f"Subtract 1 from {name} in {run.name}, and compare again.",
                )
    return None


def differing(evidence: Evidence, far: Ruling | None) -> Ruling | None:
    """`far` is the first ruling of `far_out`. A difference in the bulk says more about the cause."""
    bulk = _real_difference(evidence)
    if far and bulk and far[0] == bulk[0] == Verdict.DISAGREE:
        # The far draws alone may account for a slight one.
        slight = evidence.differences.query("differs")["size"].abs().max() < _SLIGHT
        return Verdict.DISAGREE, f"{bulk[1]} Also, {far[1]}", far[2] if slight else bulk[2]
    return far or bulk


def far_out(evidence: Evidence) -> tuple[Ruling | None, Ruling | None]:
    """A ruling that comes before any other difference, and one that only bars "agree"."""
    doubt = None
    for name, other in itertools.permutations(evidence.sound, 2):
        run = evidence.runs[name]
        ess, quantities = evidence.diagnoses[other].smallest_ess, evidence.quantities
        ess = ess if evidence.runs[other].most_ess is None else min(ess, LEAST_ESS)
        for far in far_draws(
            quantities[name], quantities[other], ess, evidence.tails_level, run.most_ess is None
        ):
            reason = _far_reason(evidence, name, other, far)
            if run.is_reference:
                if far.proven:
                    return (Verdict.DISAGREE, reason, f"Find why {other} never reaches these values."), None
                continue
            if warmup := far.warmup:
                advice = (
                    f"They are the first draws of their chains: drop a warm-up of at least {2 * warmup:,}."
                )
                return (Verdict.INCONCLUSIVE, reason, advice), None
            if far.proven and not _may_be_off(evidence.runs[other]):
                return (Verdict.DISAGREE, reason, _far_advice(run, evidence.runs[other], far)), None
            advice = (
                f"Look at that draw. If it is a rare state that is real, run {other} until it gets there too."
            )
            doubt = doubt or (Verdict.INCONCLUSIVE, reason, advice)
    return None, doubt


def _far_advice(run: Run, other: Run, far: FarDraws) -> str:
    look = f"what {run.name} does at that draw: an overflow, or a proposal accepted on a NaN?"
    if far.quantity == LP or other.is_reference:
        return f"Look at {look}"
    return (
        f"These draws alone cannot tell which run is off. If such values are plausible, {other.name} misses "
        f"a rare mode or a tail: start it there, and see whether it comes back. If not, look at {look}"
    )


def _far_reason(evidence: Evidence, name: str, other: str, far: FarDraws) -> str:
    mine, theirs = (evidence.quantities[run][far.quantity] for run in (name, other))
    return (
        f"{name} has {far.where.sum():,} of its {mine.size:,} draws far beyond all those of {other}: at "
        f"chain {far.furthest[0]}, draw {far.furthest[1]}, {spoken(far.quantity)} is "
        f"{mine[far.furthest]:.4g}, while in {other} it stays between {theirs.min():.4g} and "
        f"{theirs.max():.4g}."
    )


def _may_be_off(run: Run) -> tuple[str, str] | None:
    """Why a run that passes its gates may still be a little biased, and what to do."""
    if run.record.get("sampler") == "nuts" and run.record.get("modes", 1) > 1:
        return (
            "this posterior has several modes, which NUTS seldom crosses",
            "Take smc as the reference instead.",
        )
    fitted = run.is_reference or "divergent_share" in run.record
    if fitted and (share := divergent_share(run)) > _TRUSTED_DIVERGENT_SHARE:
        return f"{share:.2%} of the transitions of {run.name} diverged", about_reference(run)
    return None


def _excuse(row: pd.Series, evidence: Evidence) -> Leeway | None:
    """The leeway of either run that covers this row of the table of differences."""
    joint = row["quantity"] == LP or row["quantity"] not in evidence.names
    for leeway in (evidence.runs[row[side]].leeway for side in ("first", "second")):
        if leeway and abs(row["size"]) <= max(leeway.size, joint * leeway.joint_size):
            return leeway
    return None


def _real_difference(evidence: Evidence) -> Ruling | None:
    sound, table = evidence.sound, evidence.differences
    found = table[table["differs"] & table["first"].isin(sound) & table["second"].isin(sound)]
    if found.empty:
        return None
    beyond = found[[_excuse(row, evidence) is None for _, row in found.iterrows()]]
    found = found if beyond.empty else beyond
    row = _most_telling(found, evidence)
    series = {name: {**evidence.quantities[name], **evidence.combinations[name]} for name in sound}
    reason = f"{describe(row, series)}."
    if leeway := _excuse(row, evidence):
        return Verdict.INCONCLUSIVE, f"{reason} But {leeway.why}.", leeway.advice

    pairs = set(zip(found["first"], found["second"], strict=True))
    suspects = [name for name, count in Counter(itertools.chain(*pairs)).items() if count == len(pairs)]
    for name in suspects if found["size"].abs().max() < 2 * evidence.tolerance else ():
        if excuse := _may_be_off(evidence.runs[name]):
            reason += f" But {excuse[0]}, so {name} may be the one that is off."
            return Verdict.INCONCLUSIVE, reason, excuse[1]

    own = found[found["quantity"].isin(evidence.names)]
    if others := [spoken(name) for name in own["quantity"].unique() if name != row["quantity"]]:
        reason += f" Also differing: {listing(others)}."
    if len(suspects) == 1:
        reason += f" {suspects[0]} is the odd one out."
    hints = (
        reordered(evidence.runs[row["first"]], evidence.runs[row["second"]], row["quantity"])
        or mix_up(row["first"], row["second"], row["quantity"], evidence.quantities)
        for _, row in own.drop_duplicates(["first", "second", "quantity"]).head(10).iterrows()
    )
    if set(own["quantity"]) <= {LP} and row["quantity"] != LP:
        advice = (
            "No variable differs on its own. Look for an update that uses a stale value of another, or for "
        )
        advice += "variables that were stored at different iterations; `validate` can find the faulty step."
    else:
        advice = "Check that both use the same prior and data; `validate` can then find the faulty step."
    return Verdict.DISAGREE, reason, next(filter(None, hints), advice)


def _most_telling(found: pd.DataFrame, evidence: Evidence) -> pd.Series:
    """A parameter points at the bug best, then a pair of them, and then the rest."""
    strong = found[found["z"].abs() > min(found["z"].abs().max() / 3, _UNMISTAKABLE)]
    plain = strong[strong["quantity"].isin(evidence.names) & (strong["quantity"] != LP)]
    if plain.empty:
        with_lp = strong["quantity"].map(lambda quantity: LP in quantity.split(" and "))
        pairs = strong[strong["statistic"].isin(PAIRWISE) & ~with_lp]
        return next(rows.iloc[0] for rows in (pairs, strong[~with_lp], found) if not rows.empty)
    # Runs that lie apart differ in every statistic.
    apart = plain[(plain["statistic"] == "location") & (plain["size"].abs() > 1)]
    return (apart if len(apart) and abs(plain.iloc[0]["size"]) > 1 else plain).iloc[0]
