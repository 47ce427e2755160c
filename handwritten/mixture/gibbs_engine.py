"""Gibbs sampling for a mixture of any family: the allocations, the weights, and the chains."""

import math

import numpy as np

from handwritten.mcmc.threads import DONE, STOP, new_monitor, run_chains
from handwritten.mixture.family import COUNT, WEIGHTS, Family, fill_workspace
from ppl_mixture.prepare.blocks import BLOCK, PEAK, TOTAL, unweighted_log_likelihood
from ppl_mixture.support.compiling import (
    REORDER_SUMS,
    compiled_method,
    fill_uniform,
    generic,
    hot,
    inlined,
    scratch,
)
from ppl_mixture.support.run_size import RunSize

# A move between modes costs about as much as a sweep, so a thinned run makes one in this many sweeps.
_SWEEPS_TO_A_MOVE = 4


@generic()
def sweep(family: Family, state: np.ndarray, rng: np.random.Generator) -> float:
    """Draw each unknown given all the others, in place. Returns the log likelihood of the state before."""
    sums = scratch(family.statistics, state.shape[1])
    sums.fill(0.0)
    log_likelihood = family.allocate(state, sums, rng)
    if len(family.concentration):
        draw_weights(state, sums, family.concentration, rng)
    family.draw_components(state, sums, rng)
    return log_likelihood


@generic(fastmath=REORDER_SUMS, forceinline=True)
def draw_allocations(family: Family, state: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> float:
    """P(z_i = k) is proportional to w_k f(x_i | component k). Returns the state's log likelihood.

    The allocations are never stored. All that the other steps need of them is added to the `sums`.
    """
    work = scratch(state.shape[1] + 2, min(len(family.x), BLOCK))
    log_likelihood = 0.0
    for start in range(0, len(family.x), BLOCK):
        points = family.x[start : start + BLOCK]
        fill_workspace(family, points, state, work)
        log_likelihood += unweighted_log_likelihood(len(points), work)

        # Lay the components' terms end to end, and throw a dart for each point.
        dart, total = work[PEAK, : len(points)], work[TOTAL]
        fill_uniform(dart, rng)
        for i in range(len(points)):
            dart[i] *= total[i]
        for k in range(state.shape[1]):
            term, count = work[k], 0.0
            for i in range(len(points)):
                hit = 1.0 if (dart[i] >= 0) & (dart[i] < term[i]) else 0.0
                dart[i] -= term[i]  # measured from where the next component begins
                term[i] = hit
                count += hit
            sums[COUNT, k] += count
            family.add_statistics(points, term, state, k, sums)
    return log_likelihood


@hot()
def draw_weights(state: np.ndarray, sums: np.ndarray, gamma: np.ndarray, rng: np.random.Generator) -> None:
    """w ~ Dirichlet(gamma + n): independent gamma variables, divided by their sum."""
    for k in range(state.shape[1]):
        state[WEIGHTS, k] = log_gamma_variate(gamma[k] + sums[COUNT, k], rng)
    normalise_weights(state)


@hot()
def log_gamma_variate(shape: float, rng: np.random.Generator) -> float:
    """The log of a Gamma(shape, 1) draw. With a small shape the draw itself is often exactly zero."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + math.log1p(-rng.random()) / shape


@inlined()
def normalise_weights(state: np.ndarray) -> float:
    """Make the weights sum to one. Returns the log of the sum that they had."""
    largest, total = -np.inf, 0.0
    for k in range(state.shape[1]):
        largest = max(largest, state[WEIGHTS, k])
    for k in range(state.shape[1]):
        total += math.exp(state[WEIGHTS, k] - largest)
    log_total = largest + math.log(total)
    for k in range(state.shape[1]):
        state[WEIGHTS, k] -= log_total
    return log_total


@hot()
def copy_state(source: np.ndarray, destination: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for k in range(source.shape[1]):
            destination[row, k] = source[row, k]


@generic()
def _stay(family: Family, state: np.ndarray, rng: np.random.Generator) -> None:
    """The move between modes of a family that has none."""


compiled_method("allocate", default=draw_allocations)
compiled_method("change_mode", default=_stay)


def run_gibbs(
    family: Family, starts: np.ndarray, size: RunSize, thin: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Run a chain from each start. Returns the states, shaped (chain, draw, ...), and log likelihoods."""
    states = np.empty((size.chains, size.draws, *starts.shape[1:]))
    log_likelihoods, generators = np.empty((size.chains, size.draws)), rng.spawn(size.chains)

    def chain(c: int, monitor: np.ndarray) -> None:
        outputs = states[c], log_likelihoods[c]
        _run_chain(family, starts[c].copy(), size.warmup, thin, outputs, generators[c], monitor)

    stopped = new_monitor()
    stopped[STOP] = 1
    chain(0, stopped)  # compiles here, where Ctrl-C can reach it
    run_chains(chain, size.chains, size.warmup + size.draws, "Gibbs")
    return states, log_likelihoods


@generic()
def _run_chain(
    family: Family,
    state: np.ndarray,
    warmup: int,
    thin: int,
    outputs: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
    monitor: np.ndarray,
) -> None:
    states, log_likelihoods = outputs
    for draw in range(-warmup, len(states)):
        for done in range(thin):
            if monitor[STOP]:
                return
            before = sweep(family, state, rng)
            if done == 0 and draw > 0:  # a sweep finds the last draw's likelihood on its way
                log_likelihoods[draw - 1] = before
            if done % _SWEEPS_TO_A_MOVE == 0:
                family.change_mode(state, rng)
        if draw >= 0:
            copy_state(state, states[draw])
        monitor[DONE] += 1
    log_likelihoods[-1] = sweep(family, state, rng)
