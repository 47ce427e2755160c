"""On which data, and from which starts, the sampler is asked to forget."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from comparisons.validation.checks.forgetting import Memory, memory_of
from comparisons.validation.checks.trial import Trial
from comparisons.validation.model.dispersed import NEGLIGIBLE, far_apart, settled, with_unreturned_set_off
from comparisons.validation.model.starts import Starts, Unavailable, placeholder_data
from comparisons.validation.model.values import Values, count, take
from comparisons.validation.results import Validation
from comparisons.verdict import Verdict

_CHAINS = 16
_DATA_SETS, _CHAINS_EACH = 8, 4
_CANDIDATES_A_CHAIN, _MOST_NUMBERS = 6, 200_000
# The most transitions: before PyMC is asked for better starts, with those, and on one simulated data set.
_FIRST_TRY, _TRANSITIONS, _ON_SIMULATED = 50_000, 1_000_000, 4_000
_ADVICE = (
    "Usual causes: a move that keeps a sign, a length, a count or a parity; a momentum or another variable "
    "that is never drawn afresh; modes or labellings with no move between them."
)


class NeedsComparison(Exception):
    """A loop that takes no start has not shown that it finds the posterior of the observed data."""


def with_reach(trial: Trial, result: Validation, reference: Callable[[], Starts]) -> Validation:
    """`result` found no fault. An "agree" stands only if chains forget their start too."""
    began, target = trial.transitions, trial.target
    own = None if placeholder_data(target) else _on_own_data(trial, reference)
    stuck = _on_simulated_data(trial) if target.observed and not trial.starts.one_data_set else []
    result = replace(result, transitions=result.transitions + round(trial.transitions - began))
    kept = [memory for memory in stuck if memory.finding == "keeps"]
    how_often = (
        f"On {len(kept)} of {len(stuck)} simulated data sets its chains kept their start for "
        f"{kept[0].length:,} transitions, as {_quoted(kept[0])} shows."
        if kept
        else ""
    )
    if own and own.finding == "keeps":
        reason = (
            f"{trial.sampler.noun} leaves the posterior unchanged, but does not reach all of it: "
            f"on your data, after {own.length:,} transitions, the start still explains "
            f"{own.share:.0%} of the variance of {_quoted(own)}."
        )
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=_ADVICE)
    if result.verdict != Verdict.AGREE:
        return result
    if own and own.finding == "unknown":
        reason = (
            f"no fault showed, but in {own.length:,} transitions chains from different starts did not meet."
        )
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice="Make it mix faster.")
    if not own and 2 * len(kept) >= len(stuck):
        reason = (
            f"no fault showed, but {trial.sampler.noun} was not seen to reach the "
            f"whole posterior. {how_often}"
        )
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason.strip(), advice=_ADVICE)
    where = "your data" if own else f"{len(stuck) - len(kept)} of {len(stuck)} simulated data sets"
    notes = result.notes
    if own and own.strays:
        notes += (
            f"From {own.strays} of {_CHAINS} starts it stayed where the posterior has next to no mass.",
        )
    reason = f"{result.reason} On {where}, chains forget their start. {how_often}"
    return replace(result, reason=reason.strip(), notes=notes)


def _quoted(memory: Memory) -> str:
    words, _, name = memory.quantity.rpartition(" of ")
    return f"{words} of `{name}`" if words else f"`{name}`"


def _on_own_data(trial: Trial, reference: Callable[[], Starts]) -> Memory:
    """Starts that we find ourselves can clear a sampler. Only PyMC's draws are held against it."""
    target, most = trial.target, trial.settings.max_transitions
    memory = Memory("unknown", 0)
    if not trial.starts.one_data_set:
        candidates = target.with_observed(trial.draw(_candidates(trial, _CHAINS, 1)))
        candidates = settled(trial.starts.moves, candidates, trial.settings.next_rng())
        heights = target.log_density(candidates)
        memory = _memory(trial, far_apart(target, candidates, _CHAINS, heights), most or _FIRST_TRY)
        if memory.finding == "forgets" and trial.sampler.takes_start:
            return memory
        if not trial.sampler.takes_start:
            typical = np.nanmax(trial.quantities.height(candidates))
            if memory.finding == "forgets" and memory.height >= typical - NEGLIGIBLE:
                return memory
            raise NeedsComparison
    try:
        return _memory(trial, far_apart(target, reference().sample, _CHAINS), most or _TRANSITIONS)
    except Unavailable:
        return memory


def _on_simulated_data(trial: Trial) -> list[Memory]:
    """The data sets on which it could be judged. Half of the candidates begin at the true parameters."""
    if not trial.sampler.takes_start:  # Calibration has seen to it.
        return [Memory("forgets", 0)] * _DATA_SETS
    target, each = trial.target, _candidates(trial, _CHAINS_EACH, _DATA_SETS)
    points = trial.draw(_DATA_SETS * each)
    index = np.arange(count(points))
    truths = index // each * each
    points = take(points, np.where(index % 2, index, truths)) | {
        y: points[y][truths] for y in target.observed
    }
    points = settled(trial.starts.moves, points, trial.settings.next_rng())
    heights = target.log_density(points)
    budget = min(_ON_SIMULATED, (trial.settings.max_transitions or _TRANSITIONS) / _DATA_SETS)
    memories = [
        _memory(
            trial, far_apart(target, take(points, own), _CHAINS_EACH, heights[own]), budget, thorough=False
        )
        for own in index.reshape(_DATA_SETS, each)
    ]
    return [memory for memory in memories if memory.finding != "unknown"]


def _candidates(trial: Trial, chains: int, data_sets: int) -> int:
    return int(
        np.clip(_MOST_NUMBERS // (data_sets * trial.target.size), chains, _CANDIDATES_A_CHAIN * chains)
    )


def _memory(trial: Trial, starts: Values, transitions: float, *, thorough: bool = True) -> Memory:
    missing = trial.quantities.density.missing
    starts = with_unreturned_set_off(trial.starts.moves, starts, missing, trial.settings.next_rng())
    return memory_of(trial, trial.target.typed(starts), transitions, thorough=thorough)
