"""PyMC's log prior and log likelihood, for a whole population of particles in one call.

A *population* is shaped (3, component, particle), with the rows of a state. Its densities are those of
the means, the log variances and the logs of the weights' ratios. The model enters as plain arrays, so
one compilation serves every mixture.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.panels import NODES
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, SMALLEST_WEIGHT, prior_of
from ppl_mixture.reference.mixture.joint import Units
from ppl_mixture.reference.mixture.rounded_normal import interval_logp
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.progress import progress

# A panel's nodes cannot stand in for its points if it is wider than WIDTH and within REACH of a
# component, both in that component's sd.
_REACH, _WIDTH = 7.0, 4.0
# The terms of one call stay in the processor's cache.
_TERMS_AT_ONCE = 100_000


@cache
def compiled_densities(rounded: bool) -> tuple[Any, Any, Any]:
    """The log prior, the log likelihood and, for exact data, each component's share of each point."""
    population = pt.dtensor3("population")
    mu, log_sigma2, log_weight = (population[row] for row in (MEAN, LOG_VARIANCE, LOG_WEIGHT))

    settings = pt.dmatrix("settings")
    gamma, alpha, lam, nu, beta, conjugate, free_variance, free_weight = (
        settings[row][:, None] for row in range(8)
    )
    of_means = pm.Normal.logp(mu, alpha, pt.exp(conjugate * log_sigma2 / 2) / pt.sqrt(lam))
    of_variances = pm.InverseGamma.logp(pt.exp(log_sigma2), nu / 2, beta / 2) + log_sigma2
    # A sparse prior's weights underflow, so what lies below the smallest one is added on the log scale.
    stored = pt.clip(log_weight, np.log(SMALLEST_WEIGHT), 0.0)
    of_weights = pm.Dirichlet.logp(pt.exp(stored).T, gamma[:, 0])
    of_weights += (stored + gamma * (log_weight - stored)).sum(axis=0)
    log_prior = (of_means + pt.switch(free_variance, of_variances, 0.0)).sum(axis=0)
    log_prior += pt.switch(free_weight[0, 0], of_weights, 0.0)

    nodes, counts, step = pt.dmatrix("nodes"), pt.dmatrix("counts"), pt.dvector("step")
    normal = nodes, mu[..., None], pt.exp(log_sigma2 / 2)[..., None]
    terms = log_weight[..., None] + (interval_logp(*normal, step[0]) if rounded else pm.Normal.logp(*normal))
    peak = terms.max(axis=0)
    # logsumexp, without the terms that underflow, which would double its time.
    shares = pt.exp(pt.maximum(terms - peak, -50.0))
    log_likelihood = (counts * (peak + pt.log(shares.sum(axis=0)))).sum(axis=1)

    with pm.Model(check_bounds=False), progress("Compiling the PyMC model"):
        return (
            _compile([population, settings], log_prior, (3, 1, 1), (8, 1)),
            _compile([population, nodes, counts, step], log_likelihood, (3, 1, 1), (1, 1), (1, 1), (1,)),
            None if rounded else _compile([population, nodes], shares, (3, 1, 1), (1, 1)),
        )


def _compile(inputs: list[Any], output: Any, *shapes: tuple[int, ...]) -> Any:
    """PyTensor's own wrapper round its compiled code holds the GIL, and serves one thread at a time."""
    function = pm.compile(inputs, output, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    released = numba.njit(nogil=True)(lambda *arguments: function(*arguments)[0])
    released(*map(np.ones, shapes))
    return released


class ParticleDensity:
    """Populations are in standard `units`, and so is `model`."""

    def __init__(self, model: Mixture, data: Compressed, units: Units) -> None:
        self._prior, self._likelihood, self._shares = compiled_densities(model.rounded)
        self._step = np.array([model.step])
        self._data, self._units, self.nodes = data, units, len(data.nodes)
        prior, size = prior_of(model), model.components
        flags = prior.conjugate, np.arange(size) < prior.free_variances, prior.unknown_weights
        self._settings = np.array(
            [prior.components[name] for name in ("gamma", "alpha", "lam", "nu", "beta")]
            + [np.broadcast_to(flag, size) for flag in flags]
        )
        self._rows = max(_TERMS_AT_ONCE // (size * len(data.nodes)), 1)
        self._nodes = np.tile(self._standard(data.nodes), (self._rows, 1))
        self._counts = np.tile(data.weights, (self._rows, 1))
        self._low, self._high = (self._standard(data.panels.tree[edge]) for edge in ("low", "high"))

    def log_prior(self, population: np.ndarray) -> np.ndarray:
        return np.asarray(self._prior(np.ascontiguousarray(population), self._settings))

    def log_likelihood(self, population: np.ndarray) -> np.ndarray:
        values = np.empty(population.shape[2])
        for start in range(0, len(values), self._rows):
            part = np.ascontiguousarray(population[..., start : start + self._rows])
            rows = slice(part.shape[2])
            values[start : start + self._rows] = self._likelihood(
                part, self._nodes[rows], self._counts[rows], self._step
            )
        return values + self._refinement(population) if len(self._data.cut) else values

    def allocate(self, population: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each point's component. Returns the counts, means and centred squares, like a population."""
        size, rows = population.shape[1], max(_TERMS_AT_ONCE // (population.shape[1] * len(x)), 1)
        found, points = np.empty(population.shape), np.tile(x, (rows, 1))
        for start in range(0, population.shape[2], rows):
            part = np.ascontiguousarray(population[..., start : start + rows])
            count = part.shape[2]
            edges = self._shares(part, points[:count])
            for k in range(1, size):
                edges[k] += edges[k - 1]
            chosen = (edges < edges[-1] * rng.random(edges.shape[1:])).sum(axis=0, dtype=np.int8)
            cells = (chosen * np.intp(count) + np.arange(count)[:, None]).ravel()
            # About the current means, so that no digits cancel.
            deviations = points[:count].ravel() - part[MEAN].take(cells)
            held, total, squares = (
                np.bincount(cells, values, size * count).reshape(size, count)
                for values in (None, deviations, deviations**2)
            )
            offset = total / np.maximum(held, 1)
            found[..., start : start + rows] = (
                held,
                part[MEAN] + offset,
                np.maximum(squares - total * offset, 0),
            )
        return found

    def allocated_log_likelihood(
        self, population: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """Of the data and their allocations. Two nodes with the points' mean and variance give their sum."""
        nodes = mean.reshape(-1, 1) + np.sqrt(squares / np.maximum(count, 1)).reshape(-1, 1) * [-1, 1]
        alone = np.ascontiguousarray(population).reshape(3, 1, -1)
        sums = self._likelihood(alone, nodes, count.reshape(-1, 1) * [0.5, 0.5], self._step)
        return np.asarray(sums.reshape(count.shape).sum(axis=0))

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self._units.centre) / self._units.scale

    def _refinement(self, population: np.ndarray) -> np.ndarray:
        """What changes when each panel that a particle is too narrow for gives way to its halves.

        Otherwise a narrow component could sit on one heavy node, in a mode that the data do not have.
        """
        tree, cut = self._data.panels.tree, self._data.cut
        change = np.zeros(population.shape[2])
        safe = self._data.safe_log_variance - 2 * np.log(self._units.scale)
        narrow = np.flatnonzero(population[LOG_VARIANCE].min(axis=0) < safe)
        particles, panels = np.repeat(narrow, len(cut)), np.tile(cut, len(narrow))
        means, sds = population[MEAN], np.exp(population[LOG_VARIANCE] / 2)
        while len(panels):
            mu, sd, low, high = means[:, particles], sds[:, particles], self._low[panels], self._high[panels]
            reach = _REACH * sd + self._step / 2
            coarse = (high - low > _WIDTH * sd) & (low - reach < mu) & (mu < high + reach)
            coarse = coarse.any(axis=0) & (tree["stop"][panels] - tree["start"][panels] > NODES)
            particles, panels = particles[coarse], panels[coarse]
            halved = tree["child"][panels] > 0
            halves = (tree["child"][panels[halved]][:, None] + [0, 1]).ravel()
            parents = np.repeat(particles[halved], 2)
            change -= self._summed(population, particles, *self._nodes_of(panels))
            change += self._summed(population, parents, *self._nodes_of(halves))
            change += self._summed(population, particles[~halved], *self._points_of(panels[~halved]))
            particles, panels = parents, halves
        return change

    def _nodes_of(self, panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._data.panels.nodes[panels], self._data.panels.weights[panels]

    def _points_of(self, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row per leaf, filled out with weightless points."""
        values, counts, tree = self._data.panels[:3]
        start, stop = tree["start"][leaves, None], tree["stop"][leaves, None]
        index = start + np.arange((stop - start).max(initial=0))
        held = np.minimum(index, stop - 1)
        return values[held], counts[held] * (index < stop)

    def _summed(
        self, population: np.ndarray, particles: np.ndarray, nodes: np.ndarray, counts: np.ndarray
    ) -> np.ndarray | float:
        """Each particle's log likelihood of the rows that name it."""
        if not len(particles):
            return 0.0
        rows = self._likelihood(population.take(particles, axis=2), self._standard(nodes), counts, self._step)
        return np.bincount(particles, rows, population.shape[2])
