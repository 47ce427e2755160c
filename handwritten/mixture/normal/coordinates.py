"""The mixture as a target for Metropolis: a state as a vector that can move freely.

A position is [means | unknown log variances | unknown log weights + c | labels].

The weights sum to one, which leaves no room to move one of them alone. So the position holds
log w_k + c, and the spare c is given a standard normal distribution and then ignored.

The components stand in the order of a key, usually their means, with each one's label noted at the
end. All labellings of a fit then share one place, and one fitted proposal serves them all.
"""

from typing import NamedTuple

import numpy as np

from handwritten.mcmc.laplace import bumps_at
from handwritten.mcmc.student import Bumps, combined
from handwritten.mcmc.target import OwnMove, Target
from handwritten.mixture.gibbs_engine import normalise_weights
from handwritten.mixture.normal import proposals
from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.normal.compressing import compressed_log_likelihood
from ppl_mixture.prepare.normal.likelihood import log_jacobian, log_prior
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, Prior
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.spare_components import hidden_empty_states
from ppl_mixture.support.compiling import hot, inlined, scratch

PERMUTE, NUDGE, REDRAW, JUMP = range(4)
# How often each is tried. Nudges do most of the local mixing; the others are seldom needed, or accepted.
_PERMUTES, _NUDGES, _REDRAWS, _JUMPS = 0.4, 2.5, 0.5, 0.1
UNORDERED = -1
# Gaps between components, in sds: means closer than the first often tie, and past the second never do.
# Another parameter orders the components only where its gap is over twice a limit that the means' is under.
_CLEAR_GAPS = (1.5, 5.0)
# The first proposal's share for states with an empty component, until warm-up has measured it.
_EMPTY_SHARE = 0.3
_LOG_ROOT_2_PI = 0.5 * float(np.log(2 * np.pi))


class Posterior(NamedTuple):
    prior: Prior
    data: Compressed
    modes: proposals.Modes
    n: float
    key: int
    """The row of the state that orders the components, or UNORDERED."""
    prior_power: float


@inlined()
def unpack(position: np.ndarray, prior: Prior, state: np.ndarray) -> float:
    """Fill `state` from a position, and return its spare coordinate c."""
    size = state.shape[1]
    for slot in range(size):
        k = int(position[len(position) - size + slot])
        state[MEAN, k] = position[slot]
        state[LOG_VARIANCE, k] = prior.components[k].log_variance
        state[LOG_WEIGHT, k] = prior.components[k].log_weight
        if prior.free_variances:
            state[LOG_VARIANCE, k] = position[size + min(slot, prior.free_variances - 1)]
        if prior.unknown_weights:
            state[LOG_WEIGHT, k] = position[size + prior.free_variances + slot]
    return normalise_weights(state) if prior.unknown_weights else 0.0


@hot()
def pack(state: np.ndarray, spare: float, prior: Prior, key: int, position: np.ndarray) -> None:
    """The reverse of `unpack`."""
    size = state.shape[1]
    for k in range(size):
        slot = k if key == UNORDERED else proposals.rank_of(k, state[key], None)
        position[slot], position[len(position) - size + slot] = state[MEAN, k], k
        if prior.free_variances:
            position[size + min(slot, prior.free_variances - 1)] = state[LOG_VARIANCE, k]
        if prior.unknown_weights:
            position[size + prior.free_variances + slot] = state[LOG_WEIGHT, k] + spare


@inlined()
def _in_order(position: np.ndarray, posterior: Posterior) -> bool:
    size = len(posterior.prior.components)
    first = (0, size, size + posterior.prior.free_variances)[posterior.key]
    ordered = True
    for slot in range(first + 1, first + size):
        ordered &= position[slot - 1] <= position[slot]
    return ordered


@hot()
def log_density(position: np.ndarray, posterior: Posterior) -> tuple[float, float]:
    if posterior.key != UNORDERED and not _in_order(position, posterior):
        return -np.inf, 0.0
    prior = posterior.prior
    state = scratch(3, len(prior.components))
    spare = unpack(position, prior, state)
    of_prior = posterior.prior_power * log_prior(state, prior) + log_jacobian(state, prior)
    if prior.unknown_weights:
        of_prior -= 0.5 * spare**2 + _LOG_ROOT_2_PI
    return of_prior, compressed_log_likelihood(posterior.data, state)


@hot()
def propose(
    kind: int,
    position: np.ndarray,
    candidate: np.ndarray,
    power: float,
    posterior: Posterior,
    rng: np.random.Generator,
) -> float:
    prior = posterior.prior
    state = scratch(3, len(prior.components))
    spare = unpack(position, prior, state)
    if kind == PERMUTE:
        log_hastings = proposals.permute_labels(state, prior, rng)
    elif kind == NUDGE:
        log_hastings = proposals.nudge_component(state, prior, power * posterior.n, rng)
    elif kind == REDRAW:
        log_hastings = proposals.redraw_component(state, prior, rng)
    else:
        log_hastings = proposals.jump_between_modes(state, prior, posterior.modes, rng)
    pack(state, spare, prior, posterior.key, candidate)
    return log_hastings


@hot()
def _unpack_all(positions: np.ndarray, prior: Prior, states: np.ndarray) -> None:
    for row in range(len(positions)):
        unpack(positions[row], prior, states[row])


class Coordinates:
    """Positions for one problem.

    `fitted` and `label_move` choose the order and the moves, as in `metropolis`. `starts` are a user's own.
    """

    def __init__(
        self, problem: Problem, fitted: bool = True, label_move: bool = True, starts: np.ndarray | None = None
    ) -> None:
        model, self.problem = problem.model, problem
        size = model.components
        self.dimension = size * (1 + model.unknown_weights) + problem.prior.free_variances
        everything = fitted and label_move
        self.key = _best_key(problem) if everything and size > 1 else UNORDERED
        self.modes = proposals.modes_of(problem, starts) if everything else proposals.NO_MODES
        self.own_moves = (
            OwnMove(_PERMUTES if label_move and not model.exchangeable else 0.0, between_modes=True),
            OwnMove(_NUDGES if fitted else 0.0),
            OwnMove(_REDRAWS if everything else 0.0),
            OwnMove(_JUMPS if len(self.modes.states) > 1 else 0.0, between_modes=True),
        )

    def target(self, data: Compressed, prior_power: float = 1.0, key: int | None = None) -> Target:
        key = self.key if key is None else key
        n = float(len(self.problem.x))
        posterior = Posterior(self.problem.prior, data, self.modes, n, key, float(prior_power))
        watched = self.dimension if self.problem.model.exchangeable else None
        return Target(log_density, posterior, self.dimension, propose, self.own_moves, watched)

    def positions(self, states: np.ndarray, spares: np.ndarray | None = None) -> np.ndarray:
        positions = np.zeros((len(states), self.dimension + states.shape[2]))
        spares = np.zeros(len(states)) if spares is None else spares
        for state, spare, position in zip(states, spares, positions, strict=True):
            pack(np.ascontiguousarray(state), spare, self.problem.prior, self.key, position)
        return positions

    def states(self, positions: np.ndarray) -> np.ndarray:
        rows = positions.reshape(-1, positions.shape[-1])
        states = np.empty((len(rows), 3, self.problem.model.components))
        _unpack_all(rows, self.problem.prior, states)
        return states.reshape(*positions.shape[:-1], *states.shape[1:])

    def guess(
        self, data: Compressed, states: np.ndarray, power: float = 1.0, prior_power: float = 1.0
    ) -> Bumps:
        """A normal approximation near each state, and a rough one wherever a component may be empty."""
        target, d = self.target(data, prior_power, UNORDERED), self.dimension
        positions = self.positions(states)
        scales = self._scales(positions, [self.problem.scales(state, power) for state in states])
        bumps = bumps_at(target, positions, power, scales)
        if self.key == UNORDERED or not (empty := hidden_empty_states(self.problem)):
            return bumps
        positions = self.positions(np.array([state for state, _ in empty]))
        variances = self._scales(positions, [sds for _, sds in empty]) ** 2
        rough = Bumps(np.full(len(empty), 1 / len(empty)), positions[:, :d], variances[:, None] * np.eye(d))
        return combined(bumps, rough, _EMPTY_SHARE)

    def _scales(self, positions: np.ndarray, of_states: list[np.ndarray]) -> np.ndarray:
        """Standard deviations, from the layout of a state to that of its position."""
        rows, variances = [], self.problem.prior.free_variances
        for position, scales in zip(positions, of_states, strict=True):
            mean, variance, weight = scales[:, position[self.dimension :].astype(int)]
            rows.append(np.concatenate([mean, variance[:variances], np.minimum(weight, 1.0)]))
        return np.array(rows)[:, : self.dimension]


def _best_key(problem: Problem) -> int:
    """The parameter that tells the components apart best. Few draws then come near a tie."""
    mode, model = problem.modes[0], problem.model
    scales, gaps = problem.scales(mode), {}
    for row, name in ((MEAN, "mu"), (LOG_VARIANCE, "sigma2"), (LOG_WEIGHT, "weight")):
        if name in model.component_unknowns:
            order = np.argsort(mode[row])
            values, sds = mode[row, order], scales[row, order]
            gaps[row] = (np.diff(values) / np.hypot(sds[1:], sds[:-1])).min()
    best = max(gaps, key=lambda row: gaps[row])
    return best if any(gaps[MEAN] < clear < gaps[best] / 2 for clear in _CLEAR_GAPS) else MEAN
