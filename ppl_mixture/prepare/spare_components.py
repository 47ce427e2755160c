"""Could the posterior leave a component empty? EM finds no mode there, and NUTS does not go there."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ppl_mixture.prepare.normal.compressing import compress
from ppl_mixture.prepare.normal.likelihood import log_likelihood
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, merged
from ppl_mixture.prepare.problem import Problem

# The odds are rough, so they must be very low to be dismissed.
_LEAST_LOG_ODDS = -8.0
# In nats: local moves cross a loss of fit below this by themselves.
_EASILY_CROSSED = 3.0
# In sds: the mean of each half of a normal distribution.
_SIDES = (-0.8, 0.8)


def has_spare_component(problem: Problem) -> bool:
    return any(True for _ in _emptyings(problem))


def hidden_empty_states(problem: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    """States with an empty component that local moves would not reach, each with its rough sds.

    The empty one stands once on each side of its prior mean, since the sampler keeps components in order.
    """
    found = []
    for loss, emptied, fewer in _emptyings(problem):
        for side in _SIDES if loss > _EASILY_CROSSED else ():
            state, part = fewer.copy(), problem.prior.components[emptied]
            state[LOG_WEIGHT, emptied] = part["log_weight"]
            if problem.model.unknown_weights:
                state[LOG_WEIGHT, emptied] = np.log(part["gamma"] / (len(problem.x) + part["gamma"]))
                state[LOG_WEIGHT] -= np.logaddexp.reduce(state[LOG_WEIGHT])
            if "sigma2" in problem.model.component_unknowns:
                state[LOG_VARIANCE, emptied] = np.log(part["beta"] / part["nu"])
            scales = problem.scales(state)
            scales[:, emptied] = problem.scales(state, power=0.0)[:, emptied]
            state[MEAN, emptied] = part["alpha"] + side * scales[MEAN, emptied]
            found.append((state, scales))
    return found


def _emptyings(problem: Problem) -> Iterator[tuple[float, int, np.ndarray]]:
    """The likely ways to hand a component's points to its neighbour: the loss of fit, its label, the state.

    An empty component is free to lie anywhere under its prior, and that can outweigh the loss.
    """
    mode, parts = problem.modes[0], problem.prior.components
    data = compress(problem.panels, mode[None])
    fit = log_likelihood(data.nodes, data.weights, problem.panels.step, mode)
    prior_sd = np.sqrt((np.exp(mode[LOG_VARIANCE]) if problem.model.conjugate else 1.0) / parts["lam"])
    freedom = np.log(prior_sd / problem.scales(mode)[MEAN]) - np.log(np.minimum(parts["gamma"], 1.0))
    order = np.argsort(mode[MEAN])
    for emptied, kept in (*pairwise(order), *pairwise(order[::-1])):
        fewer = merged(problem.model, mode, emptied, kept)
        fewer[LOG_WEIGHT, emptied] = -1e100
        loss = fit - log_likelihood(data.nodes, data.weights, problem.panels.step, fewer)
        if freedom[emptied] - loss > _LEAST_LOG_ODDS:
            yield loss, emptied, fewer
