"""Simulated annealing: a walk on ever higher powers of a density settles on its highest mode."""

from typing import NamedTuple

import numpy as np

from handwritten.mcmc.chains import Chains
from handwritten.mcmc.method import Method
from handwritten.mcmc.student import Bumps
from handwritten.mcmc.target import Target
from handwritten.mcmc.warmup import first_tuning

FINAL_POWER = 1e4


class Cooling(NamedTuple):
    best: np.ndarray
    """The highest position that any chain visited."""
    powers: np.ndarray
    heights: np.ndarray
    """The untempered log density at the end of each stage, shaped (chain, stage)."""


def cool(
    target: Target,
    starts: np.ndarray,
    guess: Bumps,
    hottest: float,
    stages: int,
    iterations: int,
    rng: np.random.Generator,
) -> Cooling:
    """Raise the power geometrically, with `iterations` at each stage.

    Nothing is being sampled, so the step size may keep adapting.
    """
    powers, method = np.geomspace(hottest, FINAL_POWER, stages), Method(fitted=False)
    tuning = first_tuning(target, method, guess)
    chains = Chains(target, starts, tuning._replace(log_steps=tuning.log_steps - 0.5 * np.log(hottest)), rng)
    best, highest = starts.copy(), target.evaluate(starts)
    heights = np.empty((len(starts), stages))
    for stage, power in enumerate(powers):
        if stage and powers[stage - 1] < 1 <= power:
            # From here on no chain changes mode, so each goes back to the best place that it has seen.
            chains.positions = best[:, None].copy()
        chains.tuning = chains.tuning._replace(powers=np.array([power]))
        trace, _ = chains.advance(iterations, 1, method.acceptance_goal(target.dimension), "Annealing")
        visited = trace.log_prior + trace.log_likelihood
        for chain in np.flatnonzero(visited.max(axis=1) > highest):
            best[chain], highest[chain] = (
                trace.positions[chain, visited[chain].argmax()],
                visited[chain].max(),
            )
        heights[:, stage] = visited[:, -1]
    return Cooling(best[highest.argmax()], powers, heights)
