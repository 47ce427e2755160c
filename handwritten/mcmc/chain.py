"""One Metropolis-Hastings chain, with or without a ladder of tempered copies.

The chain holds a position for each *rung* of a ladder of powers. Rung r targets
prior * likelihood^powers[r], and rung 0 is the one recorded. Plain Metropolis has one rung.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from handwritten.mcmc.student import StudentMixture, add_correlated_noise, draw, log_pdf, pick
from handwritten.mcmc.target import LogDensity, Proposal
from handwritten.mcmc.threads import DONE, STOP
from ppl_mixture.support.compiling import hot, inlined, scratch

# The kinds of move. The target's own are numbered from OWN.
WALK, FITTED, OWN = range(3)
TRIED, ACCEPTED = range(2)


class Tuning(NamedTuple):
    """What warm-up learns. It is frozen while draws are kept, or the chain would not be Markov."""

    powers: np.ndarray
    shares: np.ndarray
    """For each rung, the probability of each kind of move."""
    walk_root: np.ndarray
    """The Cholesky factor of the random walk's covariance, before its step size."""
    log_steps: np.ndarray
    """For each rung, the log of the random walk's step size."""
    proposal: StudentMixture


class Trace(NamedTuple):
    """A row per draw."""

    positions: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray
    acceptance: np.ndarray
    """The acceptance probability, averaged over the iterations since the draw before."""


class Tally(NamedTuple):
    """How often each thing was TRIED, and the sum of the probabilities that it was ACCEPTED."""

    moves: np.ndarray
    swaps: np.ndarray


@inlined()
def acceptance_probability(log_ratio: float) -> float:
    """min(1, ratio). A ratio that is not a number, as where the density is undefined, is a rejection."""
    if log_ratio >= 0:
        return 1.0
    return math.exp(log_ratio) if log_ratio < 0 else 0.0


@inlined()
def adapted_step(log_step: float, probability: float, target: float, iteration: float) -> float:
    """Robbins-Monro: lengthen the step when too many moves are accepted, by less as time goes on."""
    return float(log_step + 2 * (probability - target) / (iteration + 4) ** 0.6)


@inlined()
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    for i in range(len(source)):
        destination[i] = source[i]


@hot()
def swap_neighbours(
    positions: np.ndarray,
    densities: np.ndarray,
    powers: np.ndarray,
    first: int,
    tally: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Offer every second pair of rungs an exchange. Alternating pairs carry a state along the ladder."""
    for cold in range(first, len(powers) - 1, 2):
        hot = cold + 1
        # The priors cancel, and of the likelihoods only the difference of the powers remains.
        probability = acceptance_probability(
            (powers[cold] - powers[hot]) * (densities[hot, 1] - densities[cold, 1])
        )
        tally[cold, TRIED] += 1
        tally[cold, ACCEPTED] += probability
        if rng.random() < probability:
            for table in (positions, densities):
                for i in range(table.shape[1]):
                    table[cold, i], table[hot, i] = table[hot, i], table[cold, i]


@hot()
def run_chain(
    log_density: LogDensity,
    propose: Proposal,
    context: Any,
    tuning: Tuning,
    positions: np.ndarray,
    thin: int,
    target_acceptance: float,
    trace: Trace,
    tally: Tally,
    rng: np.random.Generator,
    monitor: np.ndarray,
) -> None:
    """Fill the trace, with `thin` iterations to a draw. The step size adapts unless the target is NaN."""
    rungs = len(tuning.powers)
    candidate = scratch(1, positions.shape[1])[0]
    densities = scratch(rungs, 2)
    for rung in range(rungs):
        densities[rung, 0], densities[rung, 1] = log_density(positions[rung], context)
    # The fitted proposal's density at rung 0's position, while it is known.
    log_q = log_q_candidate = np.nan

    for row in range(len(trace.positions)):
        acceptance = 0.0
        for iteration in range(row * thin, (row + 1) * thin):
            if monitor[STOP]:
                return
            for rung in range(rungs):
                position, power = positions[rung], tuning.powers[rung]

                # Propose. The Hastings ratio is q(position | candidate) / q(candidate | position).
                move = pick(tuning.shares[rung], rng)
                _copy(position, candidate)
                if move == WALK:
                    add_correlated_noise(
                        position, tuning.walk_root, math.exp(tuning.log_steps[rung]), candidate, rng
                    )
                    log_hastings = 0.0
                elif move == FITTED:
                    draw(tuning.proposal, candidate, rng)
                    log_q = log_pdf(tuning.proposal, position) if math.isnan(log_q) else log_q
                    log_q_candidate = log_pdf(tuning.proposal, candidate)
                    log_hastings = log_q - log_q_candidate
                else:
                    log_hastings = propose(move - OWN, position, candidate, power, context, rng)

                # Accept or reject.
                probability = 0.0
                if log_hastings > -np.inf:
                    log_prior, log_likelihood = log_density(candidate, context)
                    log_ratio = log_prior - densities[rung, 0] + power * (log_likelihood - densities[rung, 1])
                    probability = acceptance_probability(log_ratio + log_hastings)
                    if rng.random() < probability:
                        _copy(candidate, position)
                        densities[rung, 0], densities[rung, 1] = log_prior, log_likelihood
                        log_q = log_q_candidate if move == FITTED else np.nan

                tally.moves[rung, move, TRIED] += 1
                tally.moves[rung, move, ACCEPTED] += probability
                acceptance += probability if rung == 0 else 0.0
                if move == WALK and not math.isnan(target_acceptance):
                    walks = tally.moves[rung, WALK, TRIED]
                    tuning.log_steps[rung] = adapted_step(
                        tuning.log_steps[rung], probability, target_acceptance, walks
                    )
            if rungs > 1:
                swap_neighbours(positions, densities, tuning.powers, iteration % 2, tally.swaps, rng)
                log_q = np.nan

        # A rejection records the current position again.
        _copy(positions[0], trace.positions[row])
        trace.log_prior[row], trace.log_likelihood[row] = densities[0, 0], densities[0, 1]
        trace.acceptance[row] = acceptance / thin
        monitor[DONE] += 1
