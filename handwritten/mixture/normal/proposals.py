"""Metropolis-Hastings proposals that know the model is a mixture.

Each changes a state in place, and returns the log Hastings ratio, log q(old | new) - log q(new | old),
on the scale of the means, log variances and log weights.
"""

import math
from typing import NamedTuple

import numpy as np

from handwritten.mixture.gibbs_engine import log_gamma_variate, normalise_weights
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, Prior, natural_scale
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.support.compiling import hot, inlined, scratch

# The shares of label moves that swap two labels, and of those among them that swap neighbours in size.
# The rest shuffle all, which is seldom accepted but reaches every labelling.
_SWAPS, _SWAPS_OF_NEIGHBOURS = 0.8, 0.55
# A nudge is from 0.7 to 3.3 rough sds long, evenly on the log scale, since no one length suits all states.
_LOG_SHORTEST, _LOG_RANGE = -0.4, 1.6


@inlined()
def any_of(count: int, rng: np.random.Generator) -> int:
    # rng.integers would add seconds to the first run's compilation.
    return min(int(rng.random() * count), count - 1)


@inlined()
def _exchange(state: np.ndarray, prior: Prior, i: int, j: int) -> None:
    """Two components trade their unknowns. Known weights and variances stay with their labels."""
    for row, unknown in enumerate((True, prior.free_variances > 0, prior.unknown_weights)):
        if unknown:
            state[row, i], state[row, j] = state[row, j], state[row, i]


@hot()
def permute_labels(state: np.ndarray, prior: Prior, rng: np.random.Generator) -> float:
    """The label move: swap two labels, or shuffle them all. Either is as likely as its reverse."""
    components, style = state.shape[1], rng.random()
    if style < _SWAPS:
        i = any_of(components, rng)
        j = _next_in_size(i, prior) if style < _SWAPS_OF_NEIGHBOURS else i
        _exchange(state, prior, i, j if j != i else (i + 1 + any_of(components - 1, rng)) % components)
        return 0.0
    changed = False
    for i in range(components - 1, 0, -1):
        j = any_of(i + 1, rng)
        _exchange(state, prior, i, j)
        changed |= j != i
    # Refusing the shuffle that changes nothing saves a density, and keeps the acceptance rate honest.
    return 0.0 if changed else -np.inf


@inlined()
def _next_in_size(i: int, prior: Prior) -> int:
    """The label whose known weight and variance come next above i's, or i. Such swaps succeed most often."""

    def size(k: int) -> float:
        of_weight = 0.0 if prior.unknown_weights else prior.components[k].log_weight
        return float(of_weight + (0.0 if prior.free_variances else prior.components[k].log_variance))

    nearest = i
    for j in range(len(prior.components)):
        if size(j) > size(i) and (nearest == i or size(j) < size(nearest)):
            nearest = j
    return nearest


@hot()
def nudge_component(state: np.ndarray, prior: Prior, n: float, rng: np.random.Generator) -> float:
    """A random walk for one component, in steps that suit its own width and weight.

    A component that holds few points can take long steps. Since the step size depends on the state,
    the move is not symmetric.
    """
    k, length = any_of(state.shape[1], rng), math.exp(_LOG_SHORTEST + _LOG_RANGE * rng.random())
    rows = (True, prior.free_variances > 0 and not prior.shared_variance, prior.unknown_weights)
    scales, steps = scratch(1, 3)[0], scratch(1, 3)[0]
    for row in range(3):
        if rows[row]:
            scales[row] = length * natural_scale(state, row, k, prior, n)
            steps[row] = scales[row] * rng.standard_normal()
    for row in range(3):
        state[row, k] += steps[row] if rows[row] else 0.0
    if prior.unknown_weights:
        normalise_weights(state)

    log_hastings = 0.0
    for row in range(3):
        if rows[row]:
            back = length * natural_scale(state, row, k, prior, n)
            log_hastings += _log_normal(steps[row], back) - _log_normal(steps[row], scales[row])
    return log_hastings


@inlined()
def _log_normal(deviation: float, sd: float) -> float:
    return -0.5 * (deviation / sd) ** 2 - math.log(sd)


@hot()
def redraw_component(state: np.ndarray, prior: Prior, rng: np.random.Generator) -> float:
    """Draw one component's mean and variance from their prior. An empty component can go anywhere."""
    k = any_of(state.shape[1], rng)
    part, own_variance = prior.components[k], prior.free_variances > 0 and not prior.shared_variance

    def sd_of_mean() -> float:
        return math.sqrt((math.exp(state[LOG_VARIANCE, k]) if prior.conjugate else 1.0) / part.lam)

    def log_q() -> float:
        log_sigma2 = state[LOG_VARIANCE, k]
        of_variance = -(part.nu * log_sigma2 + part.beta * math.exp(-log_sigma2)) / 2 if own_variance else 0.0
        return float(of_variance + _log_normal(state[MEAN, k] - part.alpha, sd_of_mean()))

    log_q_old = log_q()
    if own_variance:
        state[LOG_VARIANCE, k] = math.log(part.beta / 2) - log_gamma_variate(part.nu / 2, rng)
    state[MEAN, k] = part.alpha + sd_of_mean() * rng.standard_normal()
    return log_q_old - log_q()


class Modes(NamedTuple):
    """The modes that EM found, each with its components in the order of `rank_of`."""

    states: np.ndarray
    scales: np.ndarray
    kinds: np.ndarray


NO_MODES = Modes(np.empty((0, 3, 0)), np.empty((0, 3, 0)), np.empty(0, int))


def modes_of(problem: Problem, starts: np.ndarray | None = None) -> Modes:
    """A user's `starts` may lie in modes of their own, from which the jump is the way out."""
    kinds = problem.model.kinds()
    modes = problem.modes if starts is None else problem.modes_and_traps(starts)
    orders = [np.lexsort((mode[MEAN], kinds)) for mode in modes]
    states = [mode[:, order] for mode, order in zip(modes, orders, strict=True)]
    scales = [problem.scales(mode)[:, order] for mode, order in zip(modes, orders, strict=True)]
    return Modes(np.array(states, order="C"), np.array(scales, order="C"), kinds)


@hot()
def jump_between_modes(state: np.ndarray, prior: Prior, modes: Modes, rng: np.random.Generator) -> float:
    """Carry the state from its nearest mode to the like place by another mode.

    The jump back must undo it, so it is refused unless it lands nearest to the mode that it aimed at.
    """
    count, components = len(modes.states), state.shape[1]
    ranks = scratch(1, components)[0]
    for k in range(components):
        ranks[k] = rank_of(k, state[MEAN], modes.kinds)
    here = _nearest_mode(state, ranks, modes)
    there = (here + 1 + any_of(count - 1, rng)) % count

    log_jacobian = 0.0
    for k in range(components):
        rank = int(ranks[k])
        stretch = modes.scales[there, MEAN, rank] / modes.scales[here, MEAN, rank]
        offset = state[MEAN, k] - modes.states[here, MEAN, rank]
        state[MEAN, k] = modes.states[there, MEAN, rank] + stretch * offset
        log_jacobian += math.log(stretch)
        for row in (LOG_VARIANCE, LOG_WEIGHT):
            state[row, k] += modes.states[there, row, rank] - modes.states[here, row, rank]
    if prior.unknown_weights:
        normalise_weights(state)

    for k in range(components):
        if rank_of(k, state[MEAN], modes.kinds) != ranks[k]:
            return -np.inf
    return log_jacobian if _nearest_mode(state, ranks, modes) == there else -np.inf


@inlined()
def rank_of(k: int, values: np.ndarray, kinds: np.ndarray | None) -> int:
    """Component k's place in the order by kind, if `kinds` count, and then by value."""
    rank = 0
    for j in range(len(values)):
        lower = values[j] < values[k] or (j < k and not values[k] < values[j])
        rank += lower if kinds is None or kinds[j] == kinds[k] else kinds[j] < kinds[k]
    return rank


@hot()
def _nearest_mode(state: np.ndarray, ranks: np.ndarray, modes: Modes) -> int:
    nearest, shortest = 0, np.inf
    for m in range(len(modes.states)):
        distance = 0.0
        for k in range(state.shape[1]):
            for row in range(3):
                centre, scale = modes.states[m, row, int(ranks[k])], modes.scales[m, row, int(ranks[k])]
                distance += ((state[row, k] - centre) / scale) ** 2 if scale > 0 else 0.0
        if distance < shortest:
            nearest, shortest = m, distance
    return nearest
