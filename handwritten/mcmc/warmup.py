"""Warm-up: run, learn from the draws, and run again, for longer where the target proves hard."""

import math

import numpy as np

from handwritten.mcmc.chain import ACCEPTED, FITTED, OWN, TRIED, WALK, Trace, Tuning
from handwritten.mcmc.chains import RunningChains
from handwritten.mcmc.ladder import first_ladder, retune_ladder
from handwritten.mcmc.method import Method
from handwritten.mcmc.student import (
    Bumps,
    by_labelling,
    combined,
    halved,
    log_pdf_many,
    refit,
    student_mixture,
    with_new_bumps,
)
from handwritten.mcmc.target import Target

# Past these, more rounds, more bumps or more draws to a fit cost more than they gain.
_ROUNDS, _MAX_BUMPS, _MAX_FITTED_DRAWS = 5, 16, 6000
# A bump's covariance needs this many draws to a dimension, and halving one this many to a dimension squared.
_DRAWS_TO_A_BUMP, _DRAWS_TO_HALVE = 25, 20
# A target is easy if the fitted proposal is accepted this often, or the second number and the chain is quick.
_EASY, _EASY_IF_QUICK = 0.5, 0.3
# The share of the proposal that stays with the first guess.
_GUESS_SHARE = 0.05
# With fewer draws to learn from, the walk keeps the guess's covariance.
_FEWEST_TO_LEARN = 10
# A cut with less variance than this is hardly ever crossed, and its batch means are noise.
_LEAST_VARIANCE = 0.01
# A round of a hard warm-up takes at most this many iterations to a draw, over all its rungs.
_MAX_WARMUP_THIN = 256
# A chain that forgets its past within the first number needs no more tuning, and past the second is slow.
_QUICK, _SLOW = 5.0, 7.5
# The degrees of freedom of a proposal that fits well, and of one that needs heavier tails to be safe.
_CLOSE_DOF, _LOOSE_DOF = 18.0, 6.0
# The first proposal is accepted at least this often on a target that is close to normal.
_NEARLY_NORMAL = 0.72


def first_tuning(target: Target, method: Method, guess: Bumps) -> Tuning:
    d = target.dimension
    powers = np.array([method.power])
    if method.hottest is not None:
        powers = first_ladder(method.power, method.power * method.hottest, d)
    proposal = student_mixture(guess, dof=max(7.0, 0.7 * d))
    if method.proposal_variance is None:
        # 2.38 / sqrt(d) is the best step for a normal target.
        root, step = proposal.roots[guess.shares.argmax()].copy(), 2.38 / math.sqrt(d)
    else:
        root, step = np.eye(d), math.sqrt(method.proposal_variance)
    acceptance = np.full((len(powers), OWN + len(target.own_moves)), 0.5)
    log_steps = math.log(step) + 0.25 * np.log(method.power / powers)
    return Tuning(powers, _move_shares(target, method, acceptance), root, log_steps, proposal)


def warm_up(
    chains: RunningChains, method: Method, guess: Bumps, draws: int, rng: np.random.Generator
) -> float:
    """Tune the chains, and return how many iterations they take to forget their past."""
    goal = method.acceptance_goal(chains.target.dimension)
    if draws == 0:
        return 1.0
    if not method.fitted and method.hottest is None:
        _warm_up_walk(chains, method, guess, draws, goal)
        return 1.0

    bumps, thin, memory, easy, slow = guess, 1, 1.0, False, False
    for round_ in range(_ROUNDS):
        length = draws if round_ == 0 or easy else 3 * draws
        trace, tally = chains.advance(length, thin, goal, "Metropolis warm-up")
        settled = _settled(trace)
        memory = thin * autocorrelation_time(settled[..., : chains.target.watched])
        slow = slow or memory > _SLOW
        acceptance = (tally.moves[..., ACCEPTED] + 0.25) / (tally.moves[..., TRIED] + 0.5)
        easy = acceptance[0, FITTED] > _EASY or (memory < _QUICK and acceptance[0, FITTED] > _EASY_IF_QUICK)

        sample = _some_draws(settled, chains.target.dimension)
        room = min(_MAX_BUMPS, len(sample) // (_DRAWS_TO_A_BUMP * sample.shape[1])) - len(bumps.shares)
        if method.fitted and round_ > 0 and not easy and room > 0:
            bumps = with_new_bumps(bumps, sample, min(room, 2 * round_ + 1), rng)
        if easy and len(bumps.shares) == 1:
            bumps = _best_shape(bumps, sample, acceptance[0, FITTED])
        elif easy or round_ > 0:  # a first round that went badly says less than the guess
            bumps = refit(bumps, sample)
        # Modes that warm-up did not visit must still be proposed.
        proposed = bumps if easy and len(guess.shares) == 1 else combined(bumps, guess, _GUESS_SHARE)
        proposal = student_mixture(proposed, dof=_CLOSE_DOF if easy else _LOOSE_DOF)
        walk_root = (
            chains.tuning.walk_root if method.proposal_variance else proposal.roots[bumps.shares.argmax()]
        )
        labels_matter = method.fitted and chains.target.watched is None and settled.shape[2] > sample.shape[1]
        if labelled := labels_matter and by_labelling(proposed, _some_draws(settled, settled.shape[2])):
            proposal = student_mixture(labelled[0], proposal.dof, labelled[1])
        chains.tuning = chains.tuning._replace(
            proposal=proposal,
            walk_root=walk_root.copy(),
            shares=_move_shares(chains.target, method, acceptance, slow and not labelled),
        )
        if method.hottest is None and easy and (memory < _QUICK or round_ > 0):
            break
        if method.hottest is not None and round_ < _ROUNDS - 1:
            retune_ladder(chains, tally.swaps)
        rungs = len(chains.tuning.powers)
        thin = max(1, min(4 * thin, math.ceil(memory / 3), max(_MAX_WARMUP_THIN // rungs, 16)))
    return memory


def _best_shape(old: Bumps, sample: np.ndarray, acceptance: float) -> Bumps:
    """The proposal for a target with one mode, given how often the `old` one was accepted."""
    d = sample.shape[1]
    if acceptance < _NEARLY_NORMAL and len(sample) > _DRAWS_TO_HALVE * d**2:
        return refit(halved(refit(old, sample)), sample, 6)
    # In many dimensions a short warm-up knows the shape less well than the curvature at the mode does.
    seen, unseen = np.array_split(sample, 2)
    kept, refitted = (
        log_pdf_many(student_mixture(bumps, _CLOSE_DOF), unseen).mean() for bumps in (old, refit(old, seen))
    )
    return old if kept > refitted else refit(old, sample)


def _warm_up_walk(chains: RunningChains, method: Method, guess: Bumps, draws: int, goal: float) -> None:
    """Learn the covariance in the first half, so that the step size can settle in the second."""
    thin, learning = method.thin or 1, draws // 4 if method.proposal_variance is None else 0
    shape = Bumps(np.ones(1), guess.centres[:1], guess.covariances[:1])
    for _ in range(2 if learning > _FEWEST_TO_LEARN else 0):
        trace, _tally = chains.advance(learning, thin, goal, "Metropolis warm-up")
        settled = _settled(trace)
        # Chains may sit in different modes, and it is the shape within one that a step should follow.
        deviations = settled - settled.mean(axis=1, keepdims=True)
        shape = refit(shape, _some_draws(deviations, chains.target.dimension))
        chains.tuning = chains.tuning._replace(walk_root=student_mixture(shape, dof=100.0).roots[0])
        draws -= learning
    chains.advance(draws, thin, goal, "Metropolis warm-up")


def _settled(trace: Trace) -> np.ndarray:
    return trace.positions[:, trace.positions.shape[1] // 5 :]


def _some_draws(positions: np.ndarray, dimension: int) -> np.ndarray:
    stride = math.ceil(positions.shape[0] * positions.shape[1] / _MAX_FITTED_DRAWS)
    return np.ascontiguousarray(positions[:, ::stride, :dimension].reshape(-1, dimension))


def autocorrelation_time(draws: np.ndarray) -> float:
    """A rough figure for the slowest coordinate of draws shaped (chain, draw, coordinate), by batch means.

    It only chooses how to thin. Verdicts use ArviZ's estimate.
    """
    # Which side of a few cuts each draw falls on: one far excursion would swamp a plain variance.
    some = draws.reshape(-1, draws.shape[2])[:: 1 + draws[..., 0].size // 400]
    cuts = np.sort(some, axis=0)[[len(some) // 10, len(some) // 2, len(some) * 9 // 10]]
    draws = np.concatenate([draws > cut for cut in cuts] + [draws < cuts[0]], axis=2)
    chains, length, size = draws.shape
    batch = max(1, length // 12)
    means = (
        draws[:, : length // batch * batch].reshape(chains, -1, batch, size).mean(axis=2).reshape(-1, size)
    )
    share = means.mean(axis=0)
    variance = share * (1 - share)
    moving = variance > _LEAST_VARIANCE
    times = np.divide(batch * means.var(axis=0), variance, out=np.zeros(size), where=moving).reshape(4, -1)
    # The mean over a coordinate's cuts is steadier than the largest.
    by_coordinate = times.sum(axis=0) / np.maximum(moving.reshape(4, -1).sum(axis=0), 1)
    return float(max(1.0, by_coordinate.max()))


def _move_shares(target: Target, method: Method, acceptance: np.ndarray, slow: bool = False) -> np.ndarray:
    """How often to try each move on each rung, from how often it was accepted.

    A `slow` chain is mostly waiting to change modes, so it tries more of the moves that succeed in that.
    """
    shares = np.zeros_like(acceptance)
    if method.fitted:
        # Local moves always keep a share: alone, a badly fitted proposal can stick for ever.
        shares[0, FITTED] = min(0.2 + 1.2 * acceptance[0, FITTED], 0.9)
    local = [0.0 if move.between_modes else move.share for move in target.own_moves]
    left = (1 - shares[:, FITTED]) / (1 + sum(local))
    shares[:, WALK] = left
    for kind, move in enumerate(target.own_moves, OWN):
        worth = np.minimum(0.05 + 10 * acceptance[:, kind], 1.0) if move.between_modes else left
        shares[:, kind] = move.share * worth
        if slow and move.between_modes and move.share:
            shares[0, kind] = max(shares[0, kind], min(12 * acceptance[0, kind], 1.5))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
