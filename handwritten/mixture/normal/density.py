"""The normal mixture's log posterior, at many states, and a sampler's states with it as a run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ppl_mixture.prepare.compression import Checked, Compressed, uncompressed
from ppl_mixture.prepare.normal.compressing import compressed_log_likelihood, draws_to_check
from ppl_mixture.prepare.normal.likelihood import log_prior
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, Prior, to_parameters, to_states
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.stamp import Stamp

# Weights that a program rounded when it wrote them may miss a sum of one by this much.
_ROUNDED_WEIGHTS = 0.01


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


def log_jacobians(states: np.ndarray, prior: Prior) -> np.ndarray:
    """What makes a density of variances and weights one of their logs."""
    of_variances = states[:, LOG_VARIANCE, : prior.free_variances].sum(axis=1)
    return np.asarray(of_variances + prior.unknown_weights * states[:, LOG_WEIGHT].sum(axis=1))


def check_against_all_data(problem: Problem, states: np.ndarray, seen: np.ndarray) -> Checked:
    """`seen` holds the log likelihoods of `states`, shaped (draw, 3, components), from compressed data."""
    chosen = draws_to_check(states)
    exact = log_likelihoods(states[chosen], uncompressed(problem.panels))
    return Checked(to_parameters(problem.model, states[chosen]), seen[chosen], exact)


def to_run(
    problem: Problem, draws: tuple[np.ndarray, ...], size: RunSize, ordered: bool, stamp: Stamp, **record: Any
) -> xr.DataTree:
    """A sampler's run, with like components `ordered` by mean or as they fell.

    `draws` are the states, their log likelihoods and the acceptance rates, each shaped (chain, draw, ...).
    """
    states, log_likelihoods, acceptance = draws
    of_prior = log_priors(states.reshape(-1, *states.shape[2:]), problem.prior).reshape(size.chains, -1)
    stats = {"lp": log_likelihoods + of_prior, "acceptance_rate": acceptance}
    unknowns = to_parameters(problem.model, states)
    unknowns = problem.model.ordered(unknowns) if ordered else unknowns
    return problem.tree_of(unknowns, stats, size, **stamp.record(**record))


def log_posterior(
    model: Mixture, x: ArrayLike, parameters: Mapping[str, ArrayLike], *, compress: bool = False
) -> np.ndarray:
    """Compute the log prior plus the log likelihood, with all constants and no Jacobian.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        One column of numbers.
    parameters : dict
        `mu` and, where unknown, `sigma2` and `weight`: one set, or draws of them.
    compress : bool
        True trades an error under 1e-4 for a cost per draw that does not grow with the data.

    Returns
    -------
    numpy.ndarray
        A value for each set of parameters: minus infinity outside the model's support.

    Examples
    --------
    >>> from handwritten import log_posterior
    >>> from ppl_mixture import Mixture
    >>> model = Mixture(1, variances=1, prior_mean=0, prior_precision=1)
    >>> log_posterior(model, [0.0], {"mu": [[0.0], [1.0]]}).round(3)
    array([-1.838, -2.838])
    """
    problem = Problem.of(model, x)
    states = to_states(problem.model, parameters)
    values, totals = np.full(states.shape[:-2], -np.inf), np.exp(states[..., LOG_WEIGHT, :]).sum(axis=-1)
    inside = np.isfinite(states).all(axis=(-2, -1)) & (np.abs(totals - 1) < _ROUNDED_WEIGHTS)
    states = states[inside]
    if len(states):
        near = to_parameters(problem.model, states[draws_to_check(states)]) if compress else None
        check = partial(check_against_all_data, problem, states)
        likelihoods, _ = problem.guarded(partial(log_likelihoods, states), check, near)
        values[inside] = log_priors(states, problem.prior) + likelihoods
    return values[()]
