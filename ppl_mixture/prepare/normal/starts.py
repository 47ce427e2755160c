"""Where searches and chains start: from the data, or on tied values.

EM's starts depend on the data alone, so a default prior never depends on a seed.
"""

import math

import numpy as np

from ppl_mixture.prepare.compression import outline
from ppl_mixture.prepare.normal.likelihood import log_likelihood
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, merged, prior_of
from ppl_mixture.prepare.panels import Panels
from ppl_mixture.spec.mixture import Mixture

# The powers of distance by which starts pick their means, in turn: k-means++ has 2, and more seeks outliers.
_LIKINGS = (2, 2, 1, 0.5, 1, 4)
# Starts for each component past the first, and in all: twelve bring every liking and most styles twice.
_STARTS_EACH, _MOST_STARTS = 12, 60
# A sharp prior may hold components away from the data, so these two starts put means at the prior's.
_ALL_AT_PRIOR, _ONE_AT_PRIOR = 4, 5
# Added to each starting weight, since a component that starts empty stays so.
_LEAST_WEIGHT = 0.02
# A spike gains with its count, so only so many more values than there are components are worth a try.
_SPARE_VALUES = 4


def starting_states(model: Mixture, panels: Panels, count: int | None = None) -> np.ndarray:
    """States of several styles, since each style finds maxima that the others miss."""
    size = model.components
    count = count or (1 if size == 1 else min(_STARTS_EACH * (size - 1), _MOST_STARTS))
    rng = np.random.default_rng(0)
    sketch = outline(panels, 16 + 2 * size)
    order = np.argsort(sketch.nodes)
    x, share = sketch.nodes[order], sketch.weights[order] / sketch.weights.sum()

    means = _scattered_means(x, share, count, size, rng)
    means[0] = x[np.searchsorted(np.cumsum(share), (np.arange(size) + 0.5) / size)]
    held, squares = _nearest_points(x, share, means)
    overall = share @ (x - share @ x) ** 2 or 1.0
    variances = np.where(squares > 0, squares / np.maximum(held, 1e-300), overall / size**2)
    weights = held + _LEAST_WEIGHT

    # A broad component under the others, for outliers and heavy tails.
    means[2::4, -1], variances[2::4, -1], weights[2::4, -1] = share @ x, 2 * overall, 0.1
    # A narrow component on top of a broad one.
    variances[3::4, 0] /= 30
    if size > 1:
        means[7::8, 1] = means[7::8, 0]
    if model.shared_variance:
        variances[:] = np.maximum(squares.sum(axis=1, keepdims=True), 1e-6 * overall)

    weights /= weights.sum(axis=1, keepdims=True)
    states = np.stack([means, np.log(variances), np.log(weights)], axis=1)
    if not model.exchangeable:
        shuffles = rng.permuted(np.tile(np.arange(size), (count, 1)), axis=1)
        states = np.take_along_axis(states, shuffles[:, None, :], axis=2)
    if model.prior_mean is not None and count > _ONE_AT_PRIOR:
        states[_ALL_AT_PRIOR, MEAN] = model.array("prior_mean")
        states[_ONE_AT_PRIOR, MEAN, -1] = model.array("prior_mean")[-1]
    known = prior_of(model).components
    if not model.unknown_variances:
        states[:, LOG_VARIANCE] = known["log_variance"]
    if not model.unknown_weights:
        states[:, LOG_WEIGHT] = known["log_weight"]
    return np.ascontiguousarray(states)


def _nearest_points(x: np.ndarray, share: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each mean of each start: the share of the points that are nearest to it, and their squares."""
    order = np.argsort(means, axis=1)
    ordered = np.take_along_axis(means, order, axis=1)
    # The points are in order, so each mean's are those between two midpoints.
    ends = np.searchsorted(x, (ordered[:, 1:] + ordered[:, :-1]) / 2, side="right")
    lengths = np.diff(ends, prepend=0, append=len(x)).ravel()
    nearest = np.repeat((order + means.shape[1] * np.arange(len(means))[:, None]).ravel(), lengths)
    shares, gaps = np.tile(share, len(means)), np.tile(x, len(means)) - means.ravel()[nearest]
    held, squares = (np.bincount(nearest, each, means.size) for each in (shares, shares * gaps**2))
    return held.reshape(means.shape), squares.reshape(means.shape)


def _scattered_means(
    x: np.ndarray, share: np.ndarray, count: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Pick each mean far from those before, as k-means++ does, with more or less liking for distance."""
    means, distance, liked = np.empty((count, size)), np.ones((count, len(x))), np.empty((count, len(x)))
    for k in range(size):
        for first, liking in enumerate(_LIKINGS):
            liked[first :: len(_LIKINGS)] = distance[first :: len(_LIKINGS)] ** liking
        odds = np.cumsum(share * (liked + 1e-30), axis=1)
        means[:, k] = x[(odds < rng.random((count, 1)) * odds[:, -1:]).sum(axis=1)]
        distance = np.minimum(distance, np.abs(x - means[:, k, None]) / (np.ptp(x) or 1.0))
    return means


def most_tied(panels: Panels, components: int) -> np.ndarray:
    """The indices of the values that occur most often, and more than once. The most frequent comes first."""
    tied = np.flatnonzero(panels.counts > 1)
    return tied[np.argsort(-panels.counts[tied], kind="stable")[: components + _SPARE_VALUES]]


def spike_states(model: Mixture, panels: Panels, state: np.ndarray) -> list[np.ndarray]:
    """`state`, with one of its components moved onto a tied value that it underrates.

    On each such value the posterior can have a mode: a narrow component that holds it alone.
    """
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
