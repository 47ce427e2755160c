"""Tied values, on each of which the posterior can have a mode: a narrow component that holds them alone."""

import math

import numpy as np

from ppl_mixture.prepare.likelihood import log_likelihood
from ppl_mixture.prepare.panels import Panels
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, merged
from ppl_mixture.spec.mixture import Mixture

# A spike gains with its count, so only so many more values than there are components are worth a try.
_SPARE_VALUES = 4


def most_tied(panels: Panels, components: int) -> np.ndarray:
    """The indices of the values that occur most often, and more than once. The most frequent comes first."""
    tied = np.flatnonzero(panels.counts > 1)
    return tied[np.argsort(-panels.counts[tied], kind="stable")[: components + _SPARE_VALUES]]


def spike_states(model: Mixture, panels: Panels, state: np.ndarray) -> list[np.ndarray]:
    """Starts for EM: `state`, with one of its components moved onto a tied value that it underrates."""
    n, states = panels.tree["count"][0], []
    alpha, lam, nu, beta = (
        model.array(name) for name in ("prior_mean", "prior_precision", "variance_dof", "variance_scale")
    )
    for index in most_tied(panels, model.components) if model.components > 1 else ():
        value, count = panels.values[index], panels.counts[index]
        variances = (beta + model.conjugate * lam * (value - alpha) ** 2) / (nu + count)
        heights = count / n / np.maximum(np.sqrt(2 * np.pi * variances), panels.step)
        fitted = log_likelihood(np.array([value]), np.ones(1), panels.step, state)
        for k in np.flatnonzero(np.log(heights) > fitted).tolist():
            moved = _without(model, state, k)
            moved[MEAN, k], moved[LOG_VARIANCE, k] = value, math.log(variances[k])
            if model.unknown_weights:
                moved[LOG_WEIGHT, k] = math.log(count / n)
                moved[LOG_WEIGHT] -= np.logaddexp.reduce(moved[LOG_WEIGHT])
            states.append(moved)
    return states


def _without(model: Mixture, state: np.ndarray, k: int) -> np.ndarray:
    """The component that explains k's place best takes over its points."""
    log_terms = state[LOG_WEIGHT] - state[LOG_VARIANCE] / 2
    log_terms -= (state[MEAN] - state[MEAN, k]) ** 2 * np.exp(-state[LOG_VARIANCE]) / 2
    log_terms[k] = -np.inf
    return merged(model, state, k, int(log_terms.argmax()))
