"""Fits that owe nothing to EM: each gives every point to one component outright."""

from typing import NamedTuple

import numpy as np

from ppl_mixture.prepare.normal.starts import most_tied
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.prepare.problem import Problem

# Long data are cut at this many quantiles, and at as many evenly spaced values.
_CUTS = 24


class _Groups(NamedTuple):
    """Sets of points: their number, and their summed distances and squared distances from one centre."""

    size: np.ndarray
    total: np.ndarray
    square: np.ndarray


def allocated_states(problem: Problem) -> np.ndarray:
    """A state for each of several allocations: tied values on their own, and the rest cut into runs."""
    size, tied = problem.model.components, most_tied(problem.panels, problem.model.components)
    centre = float(problem.panels.values[len(problem.panels.values) // 2])
    firsts, blocks = _blocks(problem, tied, centre)
    heaps = np.searchsorted(firsts, tied).tolist()
    choices = [heaps[:count] for count in range(min(size, len(heaps) + 1))]
    choices += [[heap] for heap in heaps[1:] if size > 1]
    states = []
    for alone in choices:
        runs = _best_runs(problem, np.delete(blocks, alone, axis=1), size - len(alone), centre)
        states.append(_state(problem, _Groups(*np.hstack([blocks[:, alone], runs])), centre))
    return np.array(states)


def _blocks(problem: Problem, tied: np.ndarray, centre: float) -> tuple[np.ndarray, np.ndarray]:
    """The first value's index in each block of neighbours, and the blocks as the rows of `_Groups`."""
    values, counts = problem.panels[:2]
    firsts = np.arange(len(values))
    if len(values) > 2 * _CUTS:
        shares = np.arange(_CUTS) / _CUTS
        by_count = np.searchsorted(np.cumsum(counts), shares * len(problem.x))
        by_value = np.searchsorted(values, values[0] + shares * (values[-1] - values[0]))
        firsts = np.unique(np.concatenate([by_count, by_value, tied, tied + 1]).clip(max=len(values) - 1))
    distances = values - centre
    terms = counts, counts * distances, counts * distances**2
    return firsts, np.array([np.add.reduceat(each, firsts) for each in terms])


def _best_runs(problem: Problem, blocks: np.ndarray, runs: int, centre: float) -> np.ndarray:
    """The cuts of the blocks into `runs` stretches that fit best, by dynamic programming."""
    sums = np.hstack([np.zeros((3, 1)), blocks.cumsum(axis=1)])
    between = _Groups(*(sums[:, None, :] - sums[:, :, None]))  # [i, j]: blocks i to j - 1
    count = np.maximum(between.size, 0)
    variance = _variances(problem, between._replace(size=count), centre) + problem.model.step**2 / 12
    scores = (
        count * np.log(np.maximum(count, 1)) - (count * np.log(variance) + _scatter(between) / variance) / 2
    )
    scores[between.size < 0] = -np.inf
    best, previous = scores[0], []
    for _ in range(runs - 1):
        totals = best[:, None] + scores
        previous.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    cuts = [blocks.shape[1]]
    for before in reversed(previous):
        cuts.append(before[cuts[-1]])
    return np.diff(sums[:, [0, *reversed(cuts)]], axis=1)


def _scatter(groups: _Groups) -> np.ndarray:
    return np.asarray(np.maximum(groups.square - groups.total**2 / np.maximum(groups.size, 1), 0))


def _variances(problem: Problem, groups: _Groups, centre: float) -> np.ndarray:
    """What each group's variance is likely to be, under the components' average prior."""
    model = problem.model
    if not model.unknown_variances:
        return np.full(groups.size.shape, model.array("variances").mean())
    alpha, lam, nu, beta = (problem.prior.components[name].mean() for name in ("alpha", "lam", "nu", "beta"))
    from_prior = centre + groups.total / np.maximum(groups.size, 1) - alpha
    pull = model.conjugate * lam * groups.size / (lam + groups.size)
    return np.asarray((beta + _scatter(groups) + pull * from_prior**2) / (nu + groups.size))


def _state(problem: Problem, groups: _Groups, centre: float) -> np.ndarray:
    """Typical parameters, given one group for each component."""
    model, parts = problem.model, problem.prior.components
    state = np.array([parts["alpha"], parts["log_variance"], parts["log_weight"]])
    if model.unknown_variances:
        variances = _variances(problem, groups, centre)
        pooled = variances @ groups.size / len(problem.x)
        state[LOG_VARIANCE] = np.log(pooled if model.shared_variance else variances)
    if model.unknown_weights:
        state[LOG_WEIGHT] = np.log((parts["gamma"] + groups.size) / (parts["gamma"].sum() + len(problem.x)))
    pull = parts["lam"] * (1.0 if model.conjugate else np.exp(state[LOG_VARIANCE]))
    state[MEAN] = centre + (groups.total + pull * (parts["alpha"] - centre)) / (groups.size + pull)
    return state
