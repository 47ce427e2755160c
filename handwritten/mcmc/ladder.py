"""The ladder of powers for parallel tempering, and how it tunes itself."""

import math

import numpy as np

from handwritten.mcmc.chain import ACCEPTED, TRIED
from handwritten.mcmc.chains import RunningChains

# Fewer rungs than this bridge nothing, and more take too long to pass a state along.
_MIN_RUNGS, MAX_RUNGS = 4, 64
# Between neighbours. Near one half, states travel the ladder fastest for the work.
_REJECTION_RATE = 0.55


def first_ladder(coldest: float, hottest: float, dimension: int) -> np.ndarray:
    """Powers in a constant ratio, which suits a normal distribution of this dimension."""
    rungs = math.ceil(math.log(coldest / hottest) * math.sqrt(dimension) / 3) + 1
    return np.geomspace(coldest, hottest, min(max(rungs, _MIN_RUNGS), MAX_RUNGS))


def retune_ladder(chains: RunningChains, swaps: np.ndarray) -> None:
    """Space the rungs so that each pair of neighbours refuses the same share of exchanges.

    The running sum of the rejection rates measures how far apart the rungs' distributions are.
    """
    old = chains.tuning
    rejection = 1 - swaps[:-1, ACCEPTED] / np.maximum(swaps[:-1, TRIED], 1)
    distance = np.concatenate([[0.0], np.cumsum(rejection + 1e-3)])
    rungs = min(max(math.ceil(distance[-1] / _REJECTION_RATE) + 1, _MIN_RUNGS), MAX_RUNGS)
    # Each new rung's place among the old ones.
    place = np.interp(np.linspace(0, distance[-1], rungs), distance, np.arange(len(distance)))

    def between(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(place, np.arange(len(values)), values))

    powers = np.exp(between(np.log(old.powers)))
    powers[0] = old.powers[0]
    chains.positions = np.ascontiguousarray(chains.positions[:, np.round(place).astype(int)])
    # Only rung 0 has the fitted proposal among its moves.
    shares = old.shares[np.maximum(np.round(place).astype(int), np.arange(rungs) > 0)]
    chains.tuning = old._replace(powers=powers, log_steps=between(old.log_steps), shares=shares)
