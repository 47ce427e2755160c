"""PyMC's log prior and log likelihood, for a whole population of particles in one call.

A *population* is shaped (3, component, particle), with the rows of a state. Its densities are those of
the means, the log variances and the logs of the weights' ratios. The model enters as plain arrays, so
two compilations serve every mixture.
"""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.panels import NODES
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, SMALLEST_WEIGHT, prior_of
from ppl_mixture.reference.mixture.joint import Units
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.progress import progress

# A panel's nodes cannot stand in for its points if it is wider than WIDTH and within REACH of a
# component, both in that component's sd.
_REACH, _WIDTH = 7.0, 4.0
# The terms of one call stay in the processor's cache.
_TERMS_AT_ONCE = 100_000


@cache
def compiled_densities() -> tuple[Any, Any]:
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

    nodes, counts = pt.dmatrix("nodes"), pt.dmatrix("counts")
    terms = log_weight[..., None] + pm.Normal.logp(nodes, mu[..., None], pt.exp(log_sigma2 / 2)[..., None])
    peak = terms.max(axis=0)
    # logsumexp, without the terms that underflow, which would double its time.
    pointwise = peak + pt.log(pt.exp(pt.maximum(terms - peak, -50.0)).sum(axis=0))

    with pm.Model(check_bounds=False), progress("Compiling the PyMC model"):
        return (
            pm.compile([population, settings], log_prior, mode="NUMBA", trust_input=True),
            pm.compile(
                [population, nodes, counts], (counts * pointwise).sum(axis=1), mode="NUMBA", trust_input=True
            ),
        )


class ParticleDensity:
    """Populations are in standard `units`, and so is `model`."""

    def __init__(self, model: Mixture, data: Compressed, units: Units) -> None:
        self._prior, self._likelihood = compiled_densities()
        self._data, self._units = data, units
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
            values[start : start + self._rows] = self._likelihood(part, self._nodes[rows], self._counts[rows])
        return values + self._refinement(population) if len(self._data.cut) else values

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
            coarse = (high - low > _WIDTH * sd) & (low - _REACH * sd < mu) & (mu < high + _REACH * sd)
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
        rows = self._likelihood(population.take(particles, axis=2), self._standard(nodes), counts)
        return np.bincount(particles, rows, population.shape[2])
