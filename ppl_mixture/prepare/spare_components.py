"""Could the posterior leave a component empty? EM finds no mode there, and NUTS does not go there."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ppl_mixture.prepare.compression import compress
from ppl_mixture.prepare.likelihood import log_likelihood
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN


def has_spare_component(problem: Problem) -> bool:
    # The odds are rough, so they must be very low to be dismissed.
    return any(log_odds > -8 for _, log_odds in _emptyings(problem))


def has_hidden_spare_component(problem: Problem) -> bool:
    """The same, where the states between fit too badly for local moves to cross them."""
    return any(loss > 6 and log_odds > -4 for loss, log_odds in _emptyings(problem))


def _emptyings(problem: Problem) -> Iterator[tuple[float, float]]:
    """For each way to hand a component's points to its neighbour: the loss of fit, and the rough log odds.

    An empty component is free to lie anywhere under its prior, and that can outweigh the loss.
    """
    mode, parts = problem.modes[0], problem.prior.components
    data = compress(problem.panels, mode[None])
    fit = log_likelihood(data.nodes, data.weights, mode)
    prior_sd = np.sqrt((np.exp(mode[LOG_VARIANCE]) if problem.model.conjugate else 1.0) / parts["lam"])
    freedom = np.log(prior_sd / problem.scales(mode)[MEAN]) - np.log(np.minimum(parts["gamma"], 1.0))
    order = np.argsort(mode[MEAN])
    for emptied, kept in (*pairwise(order), *pairwise(order[::-1])):
        loss = fit - log_likelihood(data.nodes, data.weights, _merged(problem, mode, emptied, kept))
        yield loss, freedom[emptied] - loss


def _merged(problem: Problem, state: np.ndarray, emptied: int, kept: int) -> np.ndarray:
    """The `kept` component takes the points of both."""
    both, merged = state[:, [emptied, kept]], state.copy()
    total = np.logaddexp(*both[LOG_WEIGHT])
    shares = np.exp(both[LOG_WEIGHT] - total)
    merged[MEAN, kept] = shares @ both[MEAN]
    if problem.model.unknown_variances:
        squares = np.exp(both[LOG_VARIANCE]) + (both[MEAN] - merged[MEAN, kept]) ** 2
        merged[LOG_VARIANCE, kept] = np.log(shares @ squares)
    if problem.model.unknown_weights:
        merged[LOG_WEIGHT, kept] = total
    merged[LOG_WEIGHT, emptied] = -1e100
    return merged
