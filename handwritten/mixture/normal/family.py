"""The one-column normal as a `Family`: its log density, sufficient statistics and conditional draws."""

import math
from typing import NamedTuple

import numpy as np

from handwritten.mcmc.chain import acceptance_probability
from handwritten.mixture.gibbs_engine import copy_state, draw_allocations, log_gamma_variate
from handwritten.mixture.normal.proposals import NO_MODES, Modes, jump_between_modes, modes_of, permute_labels
from handwritten.mixture.normal.unrounding import draw_exact_values
from ppl_mixture.prepare.normal.em_steps import COUNT, DEVIATION, SQUARE
from ppl_mixture.prepare.normal.likelihood import log_jacobian, log_likelihood, log_prior, log_terms
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, MEAN, Prior, prior_of
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import REORDER_SUMS, hot, inlined, scratch


class Normal(NamedTuple):
    """The sums of a component are its COUNT, and its points' DEVIATION and SQUARE deviation from its mean."""

    x: np.ndarray
    concentration: np.ndarray
    prior: Prior
    step: float
    values: np.ndarray = np.empty(0)
    """The distinct values of `x`. Rounded data and the moves between modes need them, and their `counts`."""
    counts: np.ndarray = np.empty(0)
    label_moves: int = 0
    labels_change_likelihood: bool = False
    modes: Modes = NO_MODES
    statistics: int = 3

    @classmethod
    def of(cls, model: Mixture, x: np.ndarray) -> "Normal":
        """With no moves between modes."""
        prior = prior_of(model)
        concentration = prior.components["gamma"].copy() if model.unknown_weights else np.empty(0)
        return cls(x, concentration, prior, model.step)

    @classmethod
    def of_problem(cls, problem: Problem, moves: bool, starts: np.ndarray | None = None) -> "Normal":
        """With the `moves` between modes, if they are wanted. `starts` are a user's own."""
        model = problem.model
        return cls.of(model, problem.x)._replace(
            values=problem.panels.values,
            counts=problem.panels.counts,
            label_moves=model.components - 1 if moves and not model.exchangeable else 0,
            labels_change_likelihood=bool(model.kinds(["weights", "variances"]).any()),
            modes=modes_of(problem, starts) if moves else NO_MODES,
        )

    @inlined()
    def log_terms(self, points: np.ndarray, state: np.ndarray, work: np.ndarray) -> None:
        log_terms(points, self.step, state, work)

    @inlined(fastmath=REORDER_SUMS)
    def add_statistics(
        self, points: np.ndarray, held: np.ndarray, state: np.ndarray, k: int, sums: np.ndarray
    ) -> None:
        mu, deviation, square = state[MEAN, k], 0.0, 0.0
        for i in range(len(points)):
            point = points[i]  # read whether it is held or not, so that the loop has no branch
            distance = point - mu if held[i] else 0.0
            deviation += distance
            square += distance * distance
        sums[DEVIATION, k] += deviation
        sums[SQUARE, k] += square

    @inlined()
    def draw_components(self, state: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> None:
        # The variances are drawn with the means integrated out, so the means must be drawn after them.
        if self.prior.free_variances:
            draw_variances(state, sums, self.prior, rng)
        draw_means(state, sums, self.prior, rng)

    def simulate(self, states: np.ndarray, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sds = np.take_along_axis(np.exp(states[:, LOG_VARIANCE] / 2), z, axis=1)
        return np.asarray(np.take_along_axis(states[:, MEAN], z, axis=1) + sds * rng.standard_normal(z.shape))

    @inlined()
    def allocate(self, state: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> float:
        if self.step:
            return draw_exact_values(self.values, self.counts, self.step, state, sums, rng)
        return draw_allocations(self, state, sums, rng)

    @hot()
    def change_mode(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Metropolis-Hastings: the label moves, and then a jump between EM's modes if there are several."""
        prior, jump = self.prior, len(self.modes.states) > 1
        if not self.label_moves and not jump:
            return
        candidate = scratch(3, state.shape[1])
        needs_likelihood = jump or self.labels_change_likelihood
        current = log_likelihood(self.values, self.counts, self.step, state) if needs_likelihood else 0.0
        for attempt in range(self.label_moves + jump):
            copy_state(state, candidate)
            jumping = attempt == self.label_moves
            if jumping:
                log_ratio = jump_between_modes(candidate, prior, self.modes, rng)
            else:
                log_ratio = permute_labels(candidate, prior, rng)
            proposed = current
            if log_ratio > -np.inf and (jumping or self.labels_change_likelihood):
                proposed = log_likelihood(self.values, self.counts, self.step, candidate)
            log_ratio += proposed + log_prior(candidate, prior) + log_jacobian(candidate, prior)
            log_ratio -= current + log_prior(state, prior) + log_jacobian(state, prior)
            if rng.random() < acceptance_probability(log_ratio):
                copy_state(candidate, state)
                current = proposed


@hot()
def draw_variances(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """sigma2_k ~ InverseGamma((nu_k + n_k) / 2, (beta_k + squares_k) / 2); a shared one pools all points."""
    components = state.shape[1]
    sharing = components // prior.free_variances
    for first in range(0, components, sharing):
        dof, squares = prior.components[first].nu, prior.components[first].beta
        for k in range(first, first + sharing):
            dof += sums[COUNT, k]
            squares += _squares(state, sums, prior, k)
        log_sigma2 = math.log(squares / 2) - log_gamma_variate(dof / 2, rng)
        for k in range(first, first + sharing):
            state[LOG_VARIANCE, k] = log_sigma2


@inlined()
def _squares(state: np.ndarray, sums: np.ndarray, prior: Prior, k: int) -> float:
    n, part = sums[COUNT, k], prior.components[k]
    if n == 0 or not prior.conjugate:
        return float(sums[SQUARE, k])  # about mu_k, which is held fixed
    # With mu_k integrated out: the squares about the points' own mean, and that mean's distance from alpha.
    offset = sums[DEVIATION, k] / n
    centred = max(sums[SQUARE, k] - n * offset**2, 0.0)
    return float(centred + part.lam * n * (state[MEAN, k] - part.alpha + offset) ** 2 / (part.lam + n))


@hot()
def draw_means(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """mu_k is normal. Its precision is the prior's plus the points', and each pulls in proportion."""
    for k in range(state.shape[1]):
        part, n = prior.components[k], sums[COUNT, k]
        point_precision = math.exp(-state[LOG_VARIANCE, k])
        prior_precision = part.lam * point_precision if prior.conjugate else part.lam
        precision = prior_precision + n * point_precision
        points_from_alpha = n * (state[MEAN, k] - part.alpha) + sums[DEVIATION, k]
        centre = part.alpha + point_precision * points_from_alpha / precision
        state[MEAN, k] = centre + rng.standard_normal() / math.sqrt(precision)
