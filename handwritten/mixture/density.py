"""The normal mixture's log posterior, at many states."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.prepare.compression import (
    Checked,
    Compressed,
    compressed_log_likelihood,
    draws_to_check,
    run_guarded,
    uncompressed,
)
from ppl_mixture.prepare.likelihood import log_prior
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_WEIGHT, Prior, to_states
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import compiled


@compiled
def log_priors(states: np.ndarray, prior: Prior) -> np.ndarray:
    values = np.empty(len(states))
    for s in range(len(states)):
        values[s] = log_prior(states[s], prior)
    return values


@compiled
def log_likelihoods(states: np.ndarray, data: Compressed) -> np.ndarray:
    values = np.empty(len(states))
    for s in range(len(states)):
        values[s] = compressed_log_likelihood(data, states[s])
    return values


def check_against_all_data(problem: Problem, states: np.ndarray, seen: np.ndarray) -> Checked:
    """`seen` holds the log likelihoods of `states`, shaped (draw, 3, components), from compressed data."""
    chosen = draws_to_check(states)
    return Checked(
        states[chosen], seen[chosen], log_likelihoods(states[chosen], uncompressed(problem.panels))
    )


def log_posterior(
    model: Mixture, x: ArrayLike, parameters: Mapping[str, ArrayLike], *, compress: bool = False
) -> np.ndarray:
    """log prior + log likelihood, with no Jacobian: minus infinity outside the model's support.

    `parameters` holds `mu` and, where unknown, `sigma2` and `weight`: one set, or draws of them.
    `compress` trades an error under 1e-4 for a cost per draw that does not grow with the data.
    """
    return log_posterior_of(Problem.of(model, x), parameters, compress)


def log_posterior_of(
    problem: Problem, parameters: Mapping[str, ArrayLike], compress: bool, near: np.ndarray | None = None
) -> np.ndarray:
    """With `near`, compression need be accurate only around those states, where the posterior's mass lies."""
    states = to_states(problem.model, parameters)
    values = np.full(states.shape[:-2], -np.inf)
    # The allowance lets through weights that a program rounded when it wrote them.
    inside = np.isfinite(states).all(axis=(-2, -1)) & (
        np.abs(np.exp(states[..., LOG_WEIGHT, :]).sum(axis=-1) - 1) < 0.01
    )
    states = states[inside]
    if len(states):
        probes = (
            states[draws_to_check(states)] if near is None else problem.probes(near, np.random.default_rng(0))
        )

        def check(seen: np.ndarray) -> Checked:
            matters = slice(None) if near is None else seen > seen.max() - 20
            return check_against_all_data(problem, states[matters], seen[matters])

        likelihoods, _ = run_guarded(
            problem.panels, probes if compress else None, lambda data: log_likelihoods(states, data), check
        )
        values[inside] = log_priors(states, problem.prior) + likelihoods
    return values[()]
