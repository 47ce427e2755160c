"""The Gibbs sampler: sweeps, and the Metropolis moves that take it between modes."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from handwritten.mcmc.chain import acceptance_probability
from handwritten.mcmc.method import MAX_THIN
from handwritten.mcmc.threads import DONE, STOP, new_monitor, run_chains
from handwritten.mixture.conditionals import sweep
from handwritten.mixture.density import log_jacobian, log_prior, log_priors
from handwritten.mixture.proposals import Modes, jump_between_modes, modes_of, permute_labels
from handwritten.mixture.unrounding import rounded_sweep
from ppl_mixture.prepare.likelihood import log_likelihood
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.prepare.state import Prior, order_by_mean
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import cpu_seconds, hot
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.scratch import scratch
from ppl_mixture.support.seeds import resolve_seed

# A move between modes costs about as much as a sweep, so a thinned run makes one in this many sweeps.
_SWEEPS_TO_A_MOVE = 4


class ModeMoves(NamedTuple):
    """A sweep stays in the mode that it is in. These moves leave it."""

    label_moves: int
    labels_change_likelihood: bool
    jump: bool
    modes: Modes
    values: np.ndarray
    counts: np.ndarray
    step: float


def gibbs(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int = 1,
    start: Start | None = None,
    label_move: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior by Gibbs sweeps over all the data.

    thin        sweeps to a draw, in warm-up too
    start       the means, or a dict of `mu`, `sigma2` and `weight`; None: dispersed around EM's fits
    label_move  False gives the textbook sampler: nothing but sweeps, and labels as they fall
    """
    began, seed = cpu_seconds(), resolve_seed(seed)
    thin = whole_number("thin", thin, 1, MAX_THIN)
    problem = Problem.of(model, x)
    size = RunSize(draws, warmup, chains).require_room(3 * model.components + 2)
    rng = np.random.default_rng([seed, *b"gibbs"])
    starts, generators = problem.starts(size.chains, rng, start), rng.spawn(size.chains)
    moves = mode_moves(problem, label_move, None if start is None else starts)

    states = np.empty((size.chains, size.draws, *starts.shape[1:]))
    log_likelihoods = np.empty((size.chains, size.draws))

    def chain(c: int, monitor: np.ndarray) -> None:
        outputs = states[c], log_likelihoods[c]
        run_chain(
            starts[c].copy(),
            problem.x,
            problem.prior,
            moves,
            size.warmup,
            thin,
            *outputs,
            generators[c],
            monitor,
        )

    stopped = new_monitor()
    stopped[STOP] = 1
    chain(0, stopped)  # compiles here, where Ctrl-C can reach it
    run_chains(chain, size.chains, size.warmup + size.draws, "Gibbs")

    lp = log_likelihoods + log_priors(states.reshape(-1, *starts.shape[1:]), problem.prior).reshape(
        size.chains, -1
    )
    if label_move:
        order_by_mean(states, problem.model.kinds())
    return problem.to_tree(
        states,
        {"lp": lp, "acceptance_rate": np.ones_like(lp)},
        size,
        sampler="gibbs",
        seed=seed,
        settings={
            "thin": thin,
            "label_move": bool(label_move),
            "start": problem.describe_start(start, starts),
        },
        cpu_seconds=cpu_seconds() - began,
    )


def mode_moves(problem: Problem, wanted: bool = True, starts: np.ndarray | None = None) -> ModeMoves:
    model = problem.model
    label_moves = model.components - 1 if wanted and not model.exchangeable else 0
    modes = modes_of(problem, wanted, starts)
    in_likelihood = bool(model.kinds(["weights", "variances"]).any())
    return ModeMoves(
        label_moves, in_likelihood, len(modes.states) > 1, modes, *problem.panels[:2], model.step
    )


@hot()
def run_chain(
    state: np.ndarray,
    x: np.ndarray,
    prior: Prior,
    moves: ModeMoves,
    warmup: int,
    thin: int,
    states: np.ndarray,
    log_likelihoods: np.ndarray,
    rng: np.random.Generator,
    monitor: np.ndarray,
) -> None:
    for draw in range(-warmup, len(states)):
        for done in range(thin):
            if monitor[STOP]:
                return
            if moves.step:
                before = rounded_sweep(state, moves.values, moves.counts, moves.step, prior, rng)
            else:
                before = sweep(state, x, prior, rng)
            if done == 0 and draw > 0:  # a sweep finds the last draw's likelihood on its way
                log_likelihoods[draw - 1] = before
            if done % _SWEEPS_TO_A_MOVE == 0:
                move_between_modes(state, prior, moves, rng)
        if draw >= 0:
            _copy(state, states[draw])
        monitor[DONE] += 1
    log_likelihoods[-1] = log_likelihood(moves.values, moves.counts, moves.step, state)


@hot()
def move_between_modes(state: np.ndarray, prior: Prior, moves: ModeMoves, rng: np.random.Generator) -> None:
    """Metropolis-Hastings on the posterior with the allocations summed out. The next sweep redraws them."""
    if not moves.label_moves and not moves.jump:
        return
    candidate = scratch(3, state.shape[1])
    needs_likelihood = moves.jump or moves.labels_change_likelihood
    current = log_likelihood(moves.values, moves.counts, moves.step, state) if needs_likelihood else 0.0
    for attempt in range(moves.label_moves + moves.jump):
        _copy(state, candidate)
        jumping = attempt == moves.label_moves
        if jumping:
            log_ratio = jump_between_modes(candidate, prior, moves.modes, rng)
        else:
            log_ratio = permute_labels(candidate, prior, rng)
        proposed = current
        if log_ratio > -np.inf and (jumping or moves.labels_change_likelihood):
            proposed = log_likelihood(moves.values, moves.counts, moves.step, candidate)
        log_ratio += proposed + log_prior(candidate, prior) + log_jacobian(candidate, prior)
        log_ratio -= current + log_prior(state, prior) + log_jacobian(state, prior)
        if rng.random() < acceptance_probability(log_ratio):
            _copy(candidate, state)
            current = proposed


@hot()
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    for row in range(3):
        for k in range(source.shape[1]):
            destination[row, k] = source[row, k]
