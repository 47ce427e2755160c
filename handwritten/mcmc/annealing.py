"""Simulated annealing: a walk on ever higher powers of a density settles on its highest mode."""

import numpy as np

from handwritten.mcmc.chains import RunningChains
from handwritten.mcmc.method import Method
from handwritten.mcmc.student import Bumps
from handwritten.mcmc.target import Target
from handwritten.mcmc.warmup import first_tuning


def cool(
    target: Target,
    starts: np.ndarray,
    guess: Bumps,
    powers: np.ndarray,
    iterations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Make `iterations` at each of the `powers`. Nothing is being sampled, so the step size keeps adapting.

    Returns the highest position that any chain visited, and the untempered log density at the end of each
    stage, shaped (chain, stage).
    """
    method = Method(fitted=False)
    tuning = first_tuning(target, method, guess)
    chains = RunningChains(
        target, starts, tuning._replace(log_steps=tuning.log_steps - 0.5 * np.log(powers[0])), rng
    )
    best, highest = starts.copy(), target.evaluate(starts)
    heights = np.empty((len(starts), len(powers)))
    for stage, power in enumerate(powers):
        if stage and powers[stage - 1] < 1 <= power:
            # From here on no chain changes mode, so each goes back to the best place that it has seen.
            chains.positions = best[:, None].copy()
        chains.tuning = chains.tuning._replace(powers=np.array([power]))
        trace, _ = chains.advance(iterations, 1, method.acceptance_goal(target.dimension), "Annealing")
        visited = trace.log_prior + trace.log_likelihood
        for chain in np.flatnonzero(visited.max(axis=1) > highest):
            top = visited[chain].argmax()
            best[chain], highest[chain] = trace.positions[chain, top], visited[chain, top]
        heights[:, stage] = visited[:, -1]
    return best[highest.argmax()], heights
