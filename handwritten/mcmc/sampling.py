"""A whole Metropolis-Hastings run on any target."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from handwritten.mcmc.chain import ACCEPTED, TRIED, Trace, Tuning
from handwritten.mcmc.chains import RunningChains
from handwritten.mcmc.laplace import bumps_at
from handwritten.mcmc.method import Method
from handwritten.mcmc.student import Bumps
from handwritten.mcmc.target import Target
from handwritten.mcmc.warmup import first_tuning, warm_up
from ppl_mixture.support.run_size import RunSize

# Thinning that warm-up chooses keeps a run within this many evaluations of the density.
_AUTOMATIC_EVALUATIONS = 8_000_000
# Draws this share of the autocorrelation time apart lose little, and are cheap to store and diagnose.
_THIN_TO_MEMORY = 0.65
# So many distinct starts are climbed for a first guess.
_CLIMBED_STARTS = 8


class Sample(NamedTuple):
    trace: Trace
    """Each array is shaped (chain, draw, ...)."""
    tuning: Tuning
    settings: dict[str, Any]
    """For the run's record."""


def sample(
    target: Target,
    starts: np.ndarray,
    size: RunSize,
    method: Method,
    rng: np.random.Generator,
    guess: Bumps | None = None,
) -> Sample:
    """Warm up and draw, from a start per chain. `guess` says where the mass lies, if that is known."""
    size.require_room(starts.shape[1] + 3)
    guess = guess or _first_guess(target, starts, method)
    chains = RunningChains(target, starts, first_tuning(target, method, guess), rng)
    memory = warm_up(chains, method, guess, size.warmup, rng)
    tuning = chains.tuning
    affordable = _AUTOMATIC_EVALUATIONS // (size.draws * size.chains * len(tuning.powers))
    thin = method.thin or max(1, min(int(_THIN_TO_MEMORY * memory), affordable))
    trace, tally = chains.advance(size.draws, thin)

    settings = asdict(method) | {"thin": thin, "autocorrelation_time": memory}
    if not method.fitted:
        step_sd = np.exp(tuning.log_steps[0]) * np.linalg.norm(tuning.walk_root, axis=1)
        settings["step_sd"] = step_sd.tolist()
    if method.hottest is not None:
        swap_rates = tally.swaps[:-1, ACCEPTED] / np.maximum(tally.swaps[:-1, TRIED], 1)
        settings |= {"powers": tuning.powers.tolist(), "swap_rates": swap_rates.tolist()}
    return Sample(trace, tuning, settings)


def _first_guess(target: Target, starts: np.ndarray, method: Method) -> Bumps:
    if method.proposal_variance is not None:  # a fixed proposal needs none
        return Bumps(np.ones(1), np.zeros((1, target.dimension)), np.eye(target.dimension)[None])
    target.require_finite(starts)
    return bumps_at(target, np.unique(starts, axis=0)[:_CLIMBED_STARTS], method.power)
