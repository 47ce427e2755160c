"""Proposals that change one or two components of every particle at once.

Each changes a population in place, and returns the log Hastings ratios. None evaluates the posterior.
A *population* is shaped (3, component, particle), with the rows of a state.

They share no Hastings term with `gibbs` or `metropolis`. SMC can be the reference that those are held to,
and a fault in a term that both had would end in a wrong "agree".
"""

import numpy as np
from scipy.special import log_expit

from handwritten.mixture.normal.density import log_jacobians, log_priors
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, prior_of
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.labels import orders_by

# Of a fresh pair of components: the scales of its log weight ratio, its gap in sd, its log variance ratio.
_PAIR_SCALES = np.array([[1.2], [1.2], [0.8]])
# Ranges of the logs of step lengths, which are drawn at random since no one length suits all particles.
_LOG_NUDGES, _LOG_RESHAPINGS = (-0.3, 1.0), (-2.0, 0.5)


def normalise_weights(population: np.ndarray) -> None:
    log_weight = population[LOG_WEIGHT]
    log_weight -= log_weight.max(axis=0)
    log_weight -= np.log(np.exp(log_weight).sum(axis=0))


def free_coordinates(population: np.ndarray, model: Mixture) -> np.ndarray:
    """The means, log variances and centred log weights that are unknown, shaped (coordinate, particle)."""
    parts = [population[MEAN]]
    if model.unknown_variances:
        parts.append(population[LOG_VARIANCE, : 1 if model.shared_variance else None])
    if model.unknown_weights:
        parts.append((population[LOG_WEIGHT] - population[LOG_WEIGHT].mean(axis=0))[:-1])
    return np.concatenate(parts)


def log_prior_of_logs(population: np.ndarray, problem: Problem) -> np.ndarray:
    """The density that `from_prior` draws from: of the means, log variances and log weights."""
    log_jacobian = log_jacobians(population.transpose(2, 0, 1), problem.prior)
    return np.asarray(log_priors(states_of(population), problem.prior) + log_jacobian)


def states_of(population: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(population.transpose(2, 0, 1))


def _log_normal(deviation: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return np.asarray(-0.5 * (deviation / sd) ** 2 - np.log(sd))


def _log_logistic(z: np.ndarray) -> np.ndarray:
    return np.asarray(2 * log_expit(z) - z)


class ComponentMoves:
    """`landmarks` are increasing places among the data, between which components are proposed."""

    def __init__(
        self, model: Mixture, landmarks: np.ndarray, rng: np.random.Generator, kinds: np.ndarray | None = None
    ) -> None:
        self.model, self.rng, self._landmarks = model, rng, landmarks
        self.kinds = model.kinds() if kinds is None else kinds
        self._parts = prior_of(model).components
        self._own_variances = model.unknown_variances and not model.shared_variance
        self.points = 0.0
        """How many points the tempered likelihood is worth."""

    def from_prior(self, count: int) -> np.ndarray:
        model, size = self.model, self.model.components
        k = np.repeat(np.arange(size)[:, None], count, axis=1)
        parts, population = self._parts[k], np.empty((3, size, count))
        population[LOG_VARIANCE], population[LOG_WEIGHT] = parts["log_variance"], parts["log_weight"]
        if model.unknown_variances:
            free = slice(1 if model.shared_variance else None)
            population[LOG_VARIANCE] = np.log(parts["beta"][free] / 2) - self.log_gamma(parts["nu"][free] / 2)
        if model.unknown_weights:
            population[LOG_WEIGHT] = self.log_gamma(parts["gamma"])
            normalise_weights(population)
        population[MEAN] = self.rng.normal(parts["alpha"], self._prior_sd(population[LOG_VARIANCE], k))
        return population

    def ordered(self, population: np.ndarray) -> np.ndarray:
        """Order like components by mean. It is no wall: a move may cross it, and is then renamed."""
        return np.take_along_axis(population, orders_by(population[MEAN].T, self.kinds).T[None], axis=1)

    def scales(self, components: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Rough posterior sds of the three rows of components with labels `k`, given the allocations."""
        held, gamma = self.points * np.exp(components[LOG_WEIGHT]), self._parts["gamma"][k]
        log_variance = components[LOG_VARIANCE]
        precisions = (
            held * np.exp(-log_variance) + self._prior_sd(log_variance, k) ** -2,
            ((self.points if self.model.shared_variance else held) + self._parts["nu"][k]) / 2,
            held + np.minimum(gamma, gamma**2),
        )
        return np.asarray(1 / np.sqrt(np.broadcast_arrays(*precisions)))

    def nudge(self, population: np.ndarray) -> np.ndarray:
        """A random walk for one component, in steps that suit its own width and weight."""
        k, each = self._any_component(population)
        moving = np.array([[True], [self.model.unknown_variances], [self.model.unknown_weights]])
        length = np.exp(self.rng.uniform(*_LOG_NUDGES, len(k)))
        forth = length * self.scales(population[:, k, each], k)
        steps = moving * forth * self.rng.standard_normal(forth.shape)
        population[:, k, each] += steps
        if self.model.shared_variance:
            population[LOG_VARIANCE] = population[LOG_VARIANCE, k, each]
        if self.model.unknown_weights:
            normalise_weights(population)
        back = length * self.scales(population[:, k, each], k)
        return np.asarray((moving * (_log_normal(steps, back) - _log_normal(steps, forth))).sum(axis=0))

    def redraw(self, population: np.ndarray) -> np.ndarray:
        """Draw one component afresh: its variance from the prior, its mean from there or among the data."""
        # Light components are the ones that can move. No weight changes, so the choice is symmetric.
        odds = np.cumsum((2 + self.points * np.exp(population[LOG_WEIGHT])) ** -1.5, axis=0)
        each = np.arange(population.shape[2])
        k = (odds < self.rng.random(len(each)) * odds[-1]).sum(axis=0)
        alpha, nu, beta = (self._parts[name][k] for name in ("alpha", "nu", "beta"))
        marks, count = self._landmarks, len(k)

        def log_proposal(mu: np.ndarray, log_variance: np.ndarray) -> np.ndarray:
            by_prior = _log_normal(mu - alpha, self._prior_sd(log_variance, k)) - np.log(2 * np.pi) / 2
            widths = np.diff(marks, prepend=-np.inf, append=np.inf)[np.searchsorted(marks, mu)]
            of_mean = np.logaddexp(by_prior, -np.log(widths * (len(marks) - 1)))
            if not self._own_variances:
                return np.asarray(of_mean)
            return np.asarray(of_mean - (nu * log_variance + beta * np.exp(-log_variance)) / 2)

        mu, log_variance = population[:LOG_WEIGHT, k, each]
        log_back = log_proposal(mu, log_variance)
        if self._own_variances:
            log_variance = np.log(beta / 2) - self.log_gamma(nu / 2)
        among_data = np.interp(self.rng.uniform(0, len(marks) - 1, count), np.arange(len(marks)), marks)
        by_prior = self.rng.normal(alpha, self._prior_sd(log_variance, k))
        mu = np.where(self.rng.random(count) < 0.5, among_data, by_prior)
        population[:LOG_WEIGHT, k, each] = mu, log_variance
        return np.asarray(log_back - log_proposal(mu, log_variance))

    def revive(self, population: np.ndarray) -> np.ndarray:
        """Draw one weight from its prior, against the rest: a sparse prior's weights span many decades."""
        k, each = self._any_component(population)
        log_weight, own = population[LOG_WEIGHT], self._parts["gamma"][k]
        rest = self._parts["gamma"].sum() - own
        old = log_weight[k, each]
        log_weight[k, each] = -np.inf
        old_odds = old - np.logaddexp.reduce(log_weight)
        normalise_weights(population)
        log_weight[k, each] = odds = self.log_gamma(own) - self.log_gamma(rest)
        normalise_weights(population)
        back, forth = (own * log_expit(z) + rest * log_expit(-z) for z in (old_odds, odds))
        return np.asarray(back - forth)

    def exchange(self, population: np.ndarray) -> np.ndarray:
        """Two components trade their unknowns. Known weights and variances stay with their labels."""
        i, each = self._any_component(population)
        j = (i + self.rng.integers(1, self.model.components, len(i))) % self.model.components
        for row in np.flatnonzero([True, self._own_variances, self.model.unknown_weights]):
            population[row, i, each], population[row, j, each] = population[row, [j, i], each]
        # Where labels hardly matter every swap is accepted, and odd and even labellings would only alternate.
        return np.where(self.rng.random(len(i)) < 0.5, 0.0, -np.inf)

    def reshape_pair(self, population: np.ndarray) -> np.ndarray:
        """Change how two neighbours divide their joint weight, mean and variance, by a random walk."""
        i, j, each = self._neighbours(population)
        shape, log_sd = self._merge(population, i, j, each)
        shape += np.exp(self.rng.uniform(*_LOG_RESHAPINGS, len(i))) * self.rng.standard_normal(shape.shape)
        log_jacobian = self._split(population, i, j, each, shape) - log_sd
        return np.where(self._adjacent(population, i, j, each), log_jacobian, -np.inf)

    def merge_and_split(self, population: np.ndarray) -> np.ndarray:
        """Merge two neighbours, and use the component that this frees to split any other, or the same."""
        i, j, each = self._neighbours(population)
        size = self.model.components
        old, log_sd = self._merge(population, i, j, each)
        target = (j + self.rng.integers(1, size, len(i))) % size
        new = _PAIR_SCALES * self.rng.logistic(size=old.shape)
        log_jacobian = self._split(population, target, j, each, new) - log_sd
        log_ratio = _log_logistic(old / _PAIR_SCALES) - _log_logistic(new / _PAIR_SCALES)
        log_hastings = log_jacobian + log_ratio[: 2 + self._own_variances].sum(axis=0)
        return np.where(self._adjacent(population, target, j, each), log_hastings, -np.inf)

    def _merge(
        self, population: np.ndarray, i: np.ndarray, j: np.ndarray, each: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give component i the moments of the pair. Returns the pair's shape, and the unit of its gap."""
        first, second = population[:, i, each], population[:, j, each]
        gap, variance_ratio, odds = second - first
        log_p, log_q = log_expit(-odds), log_expit(odds)
        population[MEAN, i, each] = first[MEAN] + np.exp(log_q) * gap
        population[LOG_WEIGHT, i, each] = first[LOG_WEIGHT] - log_p
        if self._own_variances:
            within = first[LOG_VARIANCE] + np.logaddexp(log_p, log_q + variance_ratio)
            population[LOG_VARIANCE, i, each] = within + np.log1p(np.exp(log_p + log_q - within) * gap**2)
        else:
            within = population[LOG_VARIANCE].mean(axis=0)
        return np.array([odds, gap * np.exp(-within / 2), variance_ratio]), within / 2

    def _split(
        self, population: np.ndarray, i: np.ndarray, j: np.ndarray, each: np.ndarray, shape: np.ndarray
    ) -> np.ndarray:
        """The reverse of `_merge`. The unit of the gap, whose log is returned, is its whole Jacobian."""
        (odds, gap, variance_ratio), (mu, log_variance, log_weight) = shape, population[:, i, each]
        log_p, log_q = log_expit(-odds), log_expit(odds)
        if self._own_variances:
            within = log_variance - np.log1p(np.exp(log_p + log_q) * gap**2)
            first = within - np.logaddexp(log_p, log_q + variance_ratio)
            population[LOG_VARIANCE, [i, j], each] = first, first + variance_ratio
        else:
            within = population[LOG_VARIANCE].mean(axis=0)
        gap = gap * np.exp(within / 2)
        population[MEAN, [i, j], each] = mu - np.exp(log_q) * gap, mu + np.exp(log_p) * gap
        population[LOG_WEIGHT, [i, j], each] = log_weight + log_p, log_weight + log_q
        return np.asarray(within / 2)

    def _any_component(self, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = population.shape[2]
        return np.asarray(self.rng.integers(self.model.components, size=count)), np.arange(count)

    def _neighbours(self, population: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = population.shape[2]
        place, side = np.divmod(self.rng.integers(2 * (self.model.components - 1), size=count), 2)
        order, each = np.argsort(population[MEAN], axis=0), np.arange(count)
        return order[place + side, each], order[place + 1 - side, each], each

    @staticmethod
    def _adjacent(population: np.ndarray, i: np.ndarray, j: np.ndarray, each: np.ndarray) -> np.ndarray:
        """Only neighbours are merged, so a move that parts the pair could not be undone."""
        mu = population[MEAN]
        return np.asarray(~((mu - mu[i, each]) * (mu - mu[j, each]) < 0).any(axis=0))

    def _prior_sd(self, log_variance: np.ndarray, k: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(self.model.conjugate * log_variance / 2) / np.sqrt(self._parts["lam"][k]))

    def log_gamma(self, shape: np.ndarray) -> np.ndarray:
        """Logs of Gamma(shape, 1) draws, which with a small shape would themselves be zero."""
        boosted = np.log(self.rng.standard_gamma(shape + 1))
        return np.asarray(boosted - self.rng.standard_exponential(shape.shape) / shape)
