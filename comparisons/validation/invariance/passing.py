"""The words of a run that confirmed no fault: what "agree" claims, or what stands in its way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from comparisons.validation.invariance.forgetting import FAR_CHAINS, Memory
from comparisons.validation.invariance.mixing import Mixing
from comparisons.validation.invariance.patterns import Pattern
from comparisons.validation.invariance.power import Bound
from comparisons.validation.invariance.trial import Outcome, Trial
from comparisons.validation.results import FIRST_TRANSITIONS
from comparisons.validation.values import quoted
from comparisons.verdict import Verdict

GIVE_A_START = "A loop that takes a `start` needs no convergence, and is checked with far fewer transitions."
_STUCK = (
    "Usual causes: a move that keeps a sign, a length, a count or a parity; a momentum or another variable "
    "that is never drawn afresh; modes or labellings with no move between them."
)


@dataclass(frozen=True)
class Findings:
    """What a check knows when it ends without a rejection."""

    bounds: list[Bound]
    suspect: Pattern | None
    """What looks wrong, but was not confirmed."""
    mixing: Mixing | None = None
    early: Pattern | None = None
    """A fault of the first rows, of which the later ones were not cleared."""
    burn_in: int = 0
    """The first rows failed, and those after so many were cleared."""
    unmixed: tuple[int, int] | None = None
    """Too many chains gave too few effective draws: so many, out of so many."""


def passed(trial: Trial, found: Findings, **details: Any) -> Outcome:
    """It is "agree" only if the run would have seen the faults that were planted."""
    worst = max(found.bounds, key=lambda bound: (not bound.within(trial.settings.tolerance), bound.shift))
    coverage = pd.concat([bound.coverage for bound in found.bounds], ignore_index=True)
    details |= {"coverage": coverage, "detectable": worst.shift if math.isfinite(worst.shift) else None}
    if obstacle := _obstacle(trial, found, worst):
        advice = obstacle[1] if trial.sampler.takes_start else f"{obstacle[1]} {GIVE_A_START}"
        return trial.conclude(Verdict.INCONCLUSIVE, obstacle[0], advice, **details)
    if question := unmatched_beside_missing(trial):
        return trial.conclude(Verdict.INCONCLUSIVE, *question, **details)
    return trial.conclude(Verdict.AGREE, claim(trial, coverage), notes=tuple(_notes(trial, found)), **details)


def claim(trial: Trial, coverage: pd.DataFrame) -> str:
    """The sentence of an "agree": what was covered, and to what bound."""
    sizes = coverage.groupby("variable", sort=False)["elements"].max()
    spread, longest = coverage["spread"].max(), coverage["iterations"].max()
    elements = f"any one of {'its' if len(sizes) == 1 else 'their'} {sizes.sum():,} elements"
    return (
        f"{trial.sampler.noun} showed no fault in {quoted(sizes.index)}"
        + (f" over {longest:,} iterations" if (coverage["check"] != FIRST_TRANSITIONS).any() else "")
        + f", where a shift of {coverage['shift'].max():.2g} posterior sd in "
        + ("it" if sizes.sum() == 1 else elements)
        + (f", or a spread off by {spread:.0%}," if spread > 0 else "")
        + " would very likely have shown."
    )


def unmatched_beside_missing(trial: Trial) -> tuple[str, str] | None:
    """Draws that no check reached, and that may be one of the model's variables under another name."""
    for name, variable in trial.target.variables.items():
        others = [other for other, shape in trial.sampler.unmatched.items() if shape == variable.shape]
        if others and name not in trial.sampler.stored:
            reason = (
                f"the loop returns {quoted(others)}, which the model lacks, and not the model's `{name}`."
            )
            return reason, "Rename it, declare it as a Deterministic of the model, or leave it out."
    return None


def _notes(trial: Trial, found: Findings) -> Iterator[str]:
    """What an "agree" does not cover."""
    if found.burn_in:
        yield (
            f"Its first rows do not follow the posterior, but those after the first {found.burn_in:,} showed "
            "no fault. That happens when a loop sets part of its start, or adapts: drop them as a burn-in."
        )
    detectable = min(bound.shift for bound in found.bounds)
    if unseen := [name for name, pull in trial.prior_pull.items() if pull < detectable]:
        yield (
            f"With {trial.target.observations:,} observations the prior of {quoted(unseen)} "
            "moves the posterior by less than that, so a mistake in its term could hide."
        )
    if missing := trial.quantities.density.missing:
        yield f"The loop does not return {quoted(missing)}: that is checked only through its effects."
    if trial.sampler.unmatched:
        yield f"Not in the model, and so not checked: {quoted(trial.sampler.unmatched)}."
    if key := trial.sorted_by:
        yield f"The components' labels mean nothing, so they were compared in the order of `{key}`."


def _obstacle(trial: Trial, found: Findings, bound: Bound) -> tuple[str, str] | None:
    tolerance, mixing = trial.settings.tolerance, found.mixing
    if found.unmixed:
        reason = "on {:,} of {:,} data sets the loop gave too few effective draws.".format(*found.unmixed)
        return reason, "Make it mix faster, or run longer."
    if suspect := found.suspect:
        seen = f"it looks as if {suspect.words()} (z = {suspect.z:.1f})"
        advice = f"Raise max_transitions, or make the sampler mix faster. {suspect.causes}"
        return f"{seen}, but the run ended before that was confirmed.", advice
    if found.early:
        reason = f"in the first rows {found.early.words()}, and there were too few long runs to clear the"
        mend = "Start every variable of the loop at `start`"
        mend = mend if trial.sampler.stores_rows else "Compute afresh whatever it keeps in the state"
        return f"{reason} later ones.", f"{mend}, or raise max_transitions."
    if mixing and not mixing.mixes:
        reason = (
            f"no fault showed, but `{mixing.slowest}` moves too slowly for one to show: after {mixing.lag:,} "
            f"transitions its correlation with the start is still {mixing.correlation:.2f}."
        )
        smaller = (
            "Its steps may be far too large, so that nearly every proposal is rejected. Take smaller ones."
        )
        larger = "Take larger steps (or smaller ones, if few are accepted), or use 5 to 20 observations."
        return reason, smaller if mixing.seldom_moves else larger
    if bound.untied:
        reason = f"no fault showed, but none would have if `{bound.untied}` ignored the data."
        return reason, "Return more of the model's variables, or give the model real observations."
    if not bound.within(tolerance):
        missed = f"an error of up to {bound.shift:.2g} posterior sd"
        missed = missed if bound.shift > tolerance else f"a spread that is off by {bound.spread:.0%}"
        reason = f"no fault showed, but this run could miss {missed} in `{bound.weakest}`"
        steps = f", or take larger steps in `{mixing.slowest}`" if mixing else ""
        return f"{reason}, and the tolerance is {tolerance:g}.", f"Raise max_transitions{steps}."
    return None


def with_reach_on_own_data(result: Outcome, memory: Memory) -> Outcome:
    """`result` found no fault on the observed data. It stands if chains forget PyMC's farthest draws."""
    if memory.finding == "keeps":
        reason = (
            f"{result.trial.sampler.noun} leaves the posterior unchanged, but does not reach all of it: "
            f"on your data, after {memory.length:,} transitions, the start still explains "
            f"{memory.share:.0%} of the variance of {memory.quantity}."
        )
        return result.undecided(reason, _STUCK)
    if not result.agrees:
        return result
    if memory.finding == "unknown":
        reason = f"no fault showed, but in {memory.length:,} transitions its chains were not seen to meet."
        return result.undecided(reason, "Make it mix faster.")
    result = replace(result, reason=f"{result.reason} Its chains forget their start.")
    strays = f"From {memory.strays} of {FAR_CHAINS} starts it stayed where the posterior has next to no mass."
    return result.noting(strays) if memory.strays else result


def with_reach_on_simulated_data(result: Outcome, judged: list[Memory]) -> Outcome:
    """Says how often chains were stuck. That decides only where the model has no data of its own."""
    decides, noun = result.trial.target.placeholder_data, result.trial.sampler.noun
    kept = [memory for memory in judged if memory.finding == "keeps"]
    how_often = "Its chains forget their start." * decides
    if kept:
        how_often = (
            f"On {len(kept)} of {len(judged)} simulated data sets its chains kept their start for "
            f"{kept[0].length:,} transitions, as {kept[0].quantity} shows."
        )
    if decides and 2 * len(kept) >= len(judged):
        reason = f"no fault showed, but {noun} was not seen to reach the whole posterior."
        return result.undecided(f"{reason} {how_often}" if kept else reason, _STUCK)
    return replace(result, reason=f"{result.reason} {how_often}".strip())
