"""Do chains forget their start? Keeping a sign, an energy or a mode leaves the posterior unchanged too.

Chains run on one data set from starts that lie far apart. Up to the model's exact symmetries they must end
alike, unless they stay where the posterior has no mass to speak of.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import stats

from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.model.rough_starts import NEGLIGIBLE, far_apart, set_off, settled
from comparisons.validation.model.scores import ranked
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.values import Values, count, flat, only, row_count, take

FAR_CHAINS = 16
"""On the observed data: enough to start in each of several modes."""
# On simulated data many data sets say more than many chains. Starts are chosen among so many for each.
_DATA_SETS, _CHAINS_EACH, _CANDIDATES_A_CHAIN = 8, 4, 6
# The most transitions on the observed data, and on one simulated data set.
_TRANSITIONS, _ON_SIMULATED = 1_000_000, 4_000
# Each chain's second half is cut into batches. Chains differ if their means vary more than batches explain.
_BATCHES = 4
# The rows that are looked at, as far as they hold no more than so many numbers.
_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS = 128, 512, 200_000
# A false alarm here costs only a longer run, or at worst an "inconclusive".
_FALSE_ALARMS = 0.002
# A start that explains less of a quantity's variance than this moves it by under 0.15 sd.
_HARMLESS_SHARE = 0.15**2
# Chains pass only once a planted memory of this share would have shown, with this much to spare.
_PLANTED_SHARE, _TO_SPARE = 0.2, 1.5
# A chain is so many times as long as its memory, so that its batches are nearly independent.
# Each further try is longer by the last factor.
_LAGS_A_CHAIN, _SHORTEST, _GROWTH = 48, 128, 4
# Chains that are still far apart after this many times their usual memory are not run again.
_LONG = 2_000
# A label that never changes still fills a cell of width 1, as does a normal law of this sd.
_SD_OF_A_LABEL = 0.4
# A sum that varies by less than this share of its size varies only by rounding.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Memory:
    finding: Literal["forgets", "keeps", "unknown"]
    length: int
    quantity: str = ""
    """What shows the memory most, as in "the sum of `x`"."""
    share: float = 0.0
    """Of that quantity's variance, what the start explains."""
    strays: int = 0
    """Chains that stayed where the posterior has no mass."""
    height: float = -np.inf
    """The highest log density that the chains met."""
    rows: Values = field(default_factory=dict)


def memory_on_the_reference(trial: Trial) -> Memory:
    starts = far_apart(trial.target, trial.starts.sample, FAR_CHAINS)
    return memory_of(trial, starts, trial.settings.max_transitions or _TRANSITIONS)


def memories_on_simulated_data(trial: Trial) -> list[Memory]:
    """The data sets on which it could be judged. Half of the candidates begin at the true parameters."""
    target, each = trial.target, candidates_for(trial, _CHAINS_EACH, _DATA_SETS)
    if not (target.observed and trial.sampler.takes_start):  # Without a start, calibration has seen to it.
        return [Memory("forgets", 0)]
    points, index = trial.draw(_DATA_SETS * each), np.arange(_DATA_SETS * each)
    truths = index // each * each
    points = take(points, np.where(index % 2, index, truths)) | take(only(points, target.observed), truths)
    points = settled(trial.starts.moves, points, trial.settings.next_rng())
    heights, data_sets = target.log_density(points), index.reshape(_DATA_SETS, each)
    budget = min(_ON_SIMULATED, (trial.settings.max_transitions or _TRANSITIONS) / _DATA_SETS)
    starts = (far_apart(target, take(points, own), _CHAINS_EACH, heights[own]) for own in data_sets)
    memories = (memory_of(trial, own, budget, thorough=False) for own in starts)
    return [memory for memory in memories if memory.finding != "unknown"]


def candidates_for(trial: Trial, chains: int, data_sets: int) -> int:
    return min(max(_MOST_NUMBERS // (data_sets * trial.target.size), chains), _CANDIDATES_A_CHAIN * chains)


def memory_of(
    trial: Trial, starts: Values, budget: float, *, thorough: bool = True, least: int = 0
) -> Memory:
    """`starts` share one data set. Chains that have not shown that they forget are run again, for longer.

    `budget` is in transitions, and `least` is a length.
    """
    sampler, chains, missing = trial.sampler.as_tuned(), count(starts), trial.quantities.density.missing
    starts = trial.target.typed(set_off(trial.starts.moves, starts, missing, trial.settings.next_rng()))
    length = max(least, (1 + thorough) * max(_SHORTEST, _LAGS_A_CHAIN * trial.lag))
    if thorough and (1 + _GROWTH) * chains * sampler.cost(length) > budget:  # No second try is left.
        length = max(length, int(length * budget / (chains * sampler.cost(length))))
    kept = int(np.clip(thorough * _MOST_NUMBERS // (chains * trial.target.size), _FEWEST_ROWS, _MOST_ROWS))
    while True:
        try:
            _, rows = trial.chains(starts, length, sampler, kept=kept)
        except (Fault, LeftTransform):  # These starts are no posterior draws, and convict nobody.
            return Memory("unknown", length)
        memory = _judge(trial, starts, rows, length, thorough)
        budget -= chains * sampler.cost(length)
        if memory.finding == "forgets" or (length >= _LONG * trial.lag and memory.share > _PLANTED_SHARE / 2):
            return memory
        if (longer := sampler.cost(_GROWTH * length)) == sampler.cost(length) or chains * longer > budget:
            return memory
        length *= _GROWTH


def _judge(trial: Trial, starts: Values, rows: Values, length: int, thorough: bool) -> Memory:
    chains, kept = count(rows), row_count(rows) // _BATCHES * _BATCHES
    if not kept:
        return Memory("unknown", length)
    rows = take(rows, np.s_[:, -kept:])
    states = trial.row_by_row(starts, rows)
    states = trial.labels.set_aside(states) if trial.labels else states
    terms = trial.quantities.density.terms(trial.quantities.completed(states))
    table = _Table(trial, states, terms, chains)
    heights = np.sum(list(terms.values()), axis=0).reshape(chains, kept)
    memory = table.memory(np.ones(chains, dtype=bool), length, thorough)
    if memory.finding != "forgets" and not (heavy := _hold_mass(heights, table)).all():
        enough = heavy.sum() >= max(2, chains // 3)
        memory = table.memory(heavy, length, thorough) if enough else Memory("unknown", length)
    return replace(memory, height=float(np.nan_to_num(heights, nan=-np.inf).max()), rows=rows)


def _hold_mass(heights: np.ndarray, table: "_Table") -> np.ndarray:
    """A region's log mass is its mean log density plus its entropy."""
    masses = np.nan_to_num(heights.mean(axis=1) + table.entropies, nan=-np.inf)
    return np.asarray(masses >= masses.max() - NEGLIGIBLE - np.nan_to_num(heights[masses.argmax()].std()))


class _Table:
    """Everything that a chain might keep, shaped (chain, row, quantity)."""

    def __init__(self, trial: Trial, states: Values, terms: Values, chains: int) -> None:
        self._names: list[str] = []
        self._parts: list[np.ndarray] = []
        self._smooth: list[bool] = []
        self.entropies = np.zeros(chains)
        for name, elements in trial.quantities.elements.items():
            x = flat(states[name]).reshape(chains, -1, elements.variable.size)
            discrete, scale = elements.variable.discrete, np.abs(x).max() or 1.0
            labels, total = [f"`{label}`" for label in elements.names], f"the sum of `{name}`"
            self._add(labels, x, not discrete)
            if elements.near:
                sds = x[..., elements.varies].std(axis=1) + _SD_OF_A_LABEL * discrete
                self.entropies += np.log(sds + 1e-300).sum(axis=1)
            if x.shape[2] > 1:
                sums = np.stack([x.sum(axis=2), (x**2).sum(axis=2) / scale], axis=2)
                self._add([total, f"the length of `{name}`"], (sums / scale).round(10), not discrete)
            if discrete:  # Moves that are all even keep a parity.
                whole = np.concatenate([x, x.sum(axis=2, keepdims=True)], axis=2).astype(np.int64)
                strides = np.gcd.reduce(np.diff(whole, axis=1), axis=(0, 1))
                remainders = [f"the remainder of {label}" for label in (*labels, total)]
                self._add(remainders, whole % np.maximum(strides, 1), smooth=False)
        for name, term in terms.items():
            self._add([f"the log density of `{name}`"], term.reshape(chains, -1, 1), smooth=True)

    def _add(self, names: list[str], values: np.ndarray, smooth: bool) -> None:
        values = np.nan_to_num(values)
        varies = np.ptp(values, axis=(0, 1)) > _ROUNDING * np.abs(values).max(axis=(0, 1))
        self._names += np.array(names)[varies].tolist()
        self._parts.append(values[..., varies])
        self._smooth += [smooth] * varies.sum()

    def memory(self, chosen: np.ndarray, length: int, thorough: bool) -> Memory:
        values = np.concatenate(self._parts, axis=2)[chosen]
        chains, _, width = values.shape
        strays = len(chosen) - chains
        if not width:  # The data leave one state, and every chain found it.
            return Memory("forgets", length, strays=strays)
        scores = ranked(values.reshape(-1, width), axis=0)
        scores = np.hstack([scores, np.abs(scores)])
        scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9)
        batches = scores.reshape(chains, _BATCHES, -1, 2 * width).mean(axis=2)
        noise = batches.var(axis=1, ddof=1).mean(axis=0) / _BATCHES
        between = batches.mean(axis=1).var(axis=0, ddof=1)
        critical = stats.f.isf(_FALSE_ALARMS / (2 * width), chains - 1, chains * (_BATCHES - 1))
        shares = np.where(between > critical * noise, between - noise, 0)
        if shares.max() > (_HARMLESS_SHARE if thorough else _PLANTED_SHARE):
            worst = int(shares.argmax())
            return Memory("keeps", length, self._names[worst % width], min(1.0, float(shares[worst])), strays)
        smooth = np.tile(self._smooth, 2)
        slowest = max(noise[smooth].max(initial=0), float(np.median(noise)))
        shown = _PLANTED_SHARE + slowest > _TO_SPARE * critical * slowest
        return Memory("forgets" if shown or not thorough else "unknown", length, strays=strays)
