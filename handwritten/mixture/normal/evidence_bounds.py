"""Has a run missed the bulk of the posterior? All samplers start from EM's modes, and could miss it together.

For any distribution q, log Z >= E_q[log p] + entropy(q), with equality where q is the posterior p / Z.
So a normal q around a plain allocation of the points puts a floor under the evidence. And since no
distribution has more entropy than the normal with its covariance, a run's own draws put a ceiling on the
mass of all that it visited. A floor above that ceiling shows that the run is not the posterior.
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from handwritten.mixture.normal.allocations import allocated_states
from handwritten.mixture.normal.density import log_jacobians, log_likelihoods, log_priors
from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.normal.compressing import compress
from ppl_mixture.prepare.normal.state import (
    LARGEST_SDS,
    LOG_VARIANCE,
    LOG_WEIGHT,
    MEAN,
    perturbed,
    relabelled,
    to_states,
)
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.support.labels import log_like_labellings

# In nats: far above the Monte Carlo error of a ceiling, or of an evidence, from a run that passes its gates.
_MARGIN = 2.0
# The floor is a mean over so many draws, less so many of its standard errors.
_DRAWS, _ERRORS = 64, 4.0
# Where labels matter, up to this many labellings of each allocation are tried: all those of four components.
_LABELLINGS = 24
# The floor is sought around so many of the highest states, since the highest may be the narrowest.
_TRIED = 3
_ENTROPY_OF_NORMAL = 0.5 * math.log(2 * math.pi * math.e)


class Floor(NamedTuple):
    log_mass: float
    state: np.ndarray
    """Around which that mass lies."""


def missed_mass(problem: Problem, log_mass: float) -> str | None:
    """A clause on where the posterior has more mass than the `log_mass` that was found, or None."""
    floor = evidence_floor(problem)
    if not floor.log_mass > log_mass + _MARGIN:
        return None
    means = ", ".join(f"{mu:.4g}" for mu in floor.state[MEAN])
    sds = ", ".join(f"{sd:.4g}" for sd in np.exp(floor.state[LOG_VARIANCE] / 2))
    return (
        f"the fits near means of {means} and sds of {sds} were missed, and have at least "
        f"e^{floor.log_mass - log_mass:.0f} times the mass of all that were found"
    )


def evidence_floor(problem: Problem) -> Floor:
    """A lower bound on the log evidence, which does not start from EM."""
    model, states = problem.model, allocated_states(problem)
    data = compress(problem.panels, states)
    if not model.exchangeable:
        orders = list(itertools.islice(itertools.permutations(range(model.components)), _LABELLINGS))
        states = np.array([relabelled(model, state, np.array(order)) for state in states for order in orders])
    best = states[np.argsort(-_log_densities(problem, data, states))[:_TRIED]]
    data, rng = compress(problem.panels, best), np.random.default_rng(0)
    floors = [Floor(_floor_around(problem, data, state, rng), state) for state in best]
    return max(floors, key=lambda floor: floor.log_mass)


def mass_ceiling(problem: Problem, draws: Mapping[str, np.ndarray], lp: np.ndarray) -> float:
    """An upper bound on the log mass of what a run visited, from its draws and their log posterior `lp`."""
    states = to_states(problem.model, draws).reshape(lp.size, 3, -1)
    model, log_weight = problem.model, states[:, LOG_WEIGHT]
    ratios = (log_weight[:, 1:] - log_weight[:, :1])[:, : None if model.unknown_weights else 0]
    coordinates = np.hstack(
        [states[:, MEAN], states[:, LOG_VARIANCE, : problem.prior.free_variances], ratios]
    )
    with np.errstate(all="ignore"):
        log_volume = np.linalg.slogdet(np.atleast_2d(np.cov(coordinates, rowvar=False)))[1] / 2
    # The draws of like components stand for all their labellings.
    entropy = log_volume + coordinates.shape[1] * _ENTROPY_OF_NORMAL + log_like_labellings(model.kinds())
    return float((lp.ravel() + log_jacobians(states, problem.prior)).mean() + entropy)


def _floor_around(problem: Problem, data: Compressed, state: np.ndarray, rng: np.random.Generator) -> float:
    """With q a normal on the means, the log variances, and the logs of the weights over the largest."""
    sds = np.minimum(problem.scales(state), LARGEST_SDS)
    sds[LOG_VARIANCE, problem.prior.free_variances :] = 0.0
    sds[LOG_WEIGHT, state[LOG_WEIGHT].argmax()] = 0.0
    around = perturbed(np.tile(state, (_DRAWS, 1, 1)), sds, problem.prior, rng)
    heights = _log_densities(problem, data, around)
    entropy = (np.log(sds[sds > 0]) + _ENTROPY_OF_NORMAL).sum()
    return float(heights.mean() - _ERRORS * heights.std() / math.sqrt(_DRAWS) + entropy)


def _log_densities(problem: Problem, data: Compressed, states: np.ndarray) -> np.ndarray:
    posterior = log_priors(states, problem.prior) + log_likelihoods(states, data)
    return np.asarray(posterior + log_jacobians(states, problem.prior))
