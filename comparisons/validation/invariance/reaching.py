"""On which data, and from which starts, the sampler is asked to forget."""

from dataclasses import replace

import numpy as np

from comparisons.validation.invariance.forgetting import Memory, memory_of
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.dispersed import far_apart, settled, with_unreturned_set_off
from comparisons.validation.model.starts import placeholder_data
from comparisons.validation.model.values import Values, count, take
from comparisons.validation.results import Validation
from comparisons.verdict import Verdict

CHAINS = 16
_DATA_SETS, _CHAINS_EACH = 8, 4
_CANDIDATES_A_CHAIN, _MOST_NUMBERS = 6, 200_000
# The most transitions on the observed data, and on one simulated data set.
_TRANSITIONS, _ON_SIMULATED = 1_000_000, 4_000
_ADVICE = (
    "Usual causes: a move that keeps a sign, a length, a count or a parity; a momentum or another variable "
    "that is never drawn afresh; modes or labellings with no move between them."
)


def reaching_the_reference(trial: Trial, result: Validation) -> Validation:
    """`result` found no fault on the observed data. It stands if chains forget PyMC's farthest draws."""
    began, starts = trial.transitions, far_apart(trial.target, trial.starts.sample, CHAINS)
    memory = memory_from(trial, starts, trial.settings.max_transitions or _TRANSITIONS)
    result = replace(result, transitions=result.transitions + round(trial.transitions - began))
    if memory.finding == "keeps":
        reason = (
            f"{trial.sampler.noun} leaves the posterior unchanged, but does not reach all of it: "
            f"on your data, after {memory.length:,} transitions, the start still explains "
            f"{memory.share:.0%} of the variance of {_quoted(memory)}."
        )
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=_ADVICE)
    if result.verdict != Verdict.AGREE:
        return result
    if memory.finding == "unknown":
        reason = f"no fault showed, but in {memory.length:,} transitions its chains were not seen to meet."
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice="Make it mix faster.")
    strays = f"From {memory.strays} of {CHAINS} starts it stayed where the posterior has next to no mass."
    notes = result.notes + (strays,) * bool(memory.strays)
    return replace(result, reason=f"{result.reason} Its chains forget their start.", notes=notes)


def reaching_on_simulated_data(trial: Trial, result: Validation) -> Validation:
    """Says how often chains were stuck. That decides only where the model has no data of its own."""
    began, decides = trial.transitions, placeholder_data(trial.target)
    judged = _on_simulated_data(trial) if trial.target.observed else []
    result = replace(result, transitions=result.transitions + round(trial.transitions - began))
    kept = [memory for memory in judged if memory.finding == "keeps"]
    how_often = "Its chains forget their start." * decides
    if kept:
        how_often = (
            f"On {len(kept)} of {len(judged)} simulated data sets its chains kept their start for "
            f"{kept[0].length:,} transitions, as {_quoted(kept[0])} shows."
        )
    if decides and 2 * len(kept) >= len(judged):
        reason = f"no fault showed, but {trial.sampler.noun} was not seen to reach the whole posterior."
        reason = f"{reason} {how_often}" if kept else reason
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=_ADVICE)
    return replace(result, reason=f"{result.reason} {how_often}".strip())


def _quoted(memory: Memory) -> str:
    words, _, name = memory.quantity.rpartition(" of ")
    return f"{words} of `{name}`" if words else f"`{name}`"


def _on_simulated_data(trial: Trial) -> list[Memory]:
    """The data sets on which it could be judged. Half of the candidates begin at the true parameters."""
    if not trial.sampler.takes_start:  # Calibration has seen to it.
        return [Memory("forgets", 0)] * _DATA_SETS
    target, each = trial.target, candidates_for(trial, _CHAINS_EACH, _DATA_SETS)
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
        memory_from(
            trial, far_apart(target, take(points, own), _CHAINS_EACH, heights[own]), budget, thorough=False
        )
        for own in index.reshape(_DATA_SETS, each)
    ]
    return [memory for memory in memories if memory.finding != "unknown"]


def candidates_for(trial: Trial, chains: int, data_sets: int) -> int:
    return int(
        np.clip(_MOST_NUMBERS // (data_sets * trial.target.size), chains, _CANDIDATES_A_CHAIN * chains)
    )


def memory_from(
    trial: Trial, starts: Values, transitions: float, *, thorough: bool = True, shortest: int = 0
) -> Memory:
    missing = trial.quantities.density.missing
    starts = with_unreturned_set_off(trial.starts.moves, starts, missing, trial.settings.next_rng())
    return memory_of(trial, trial.target.typed(starts), transitions, thorough=thorough, shortest=shortest)
