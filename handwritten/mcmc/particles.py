"""Sequential Monte Carlo for any density: particles go from the prior to the posterior by tempering.

At power b they follow prior * likelihood^b. Raising the power weighs each by likelihood^(rise); the mean
weight is the ratio of the two normalising constants, and the product of these ratios is the evidence.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

type Move = Callable[[np.ndarray], np.ndarray]
"""Changes all positions in place, and returns the log Hastings ratios."""

# Each rise of the power leaves this share of the particles effective: the usual balance of stages and noise.
_EFFECTIVE_SHARE = 0.5
# Stands for a log likelihood of minus infinity, so that the smallest rise of the power still weighs it.
_HOPELESS, _LOG_SMALLEST_RISE = -1e300, -700.0


class Particles:
    """The last axis of `positions` is the particle. They start as draws from the prior.

    `densities` gives the log priors and the log likelihoods of positions. `tidy` may give them another
    form that has the same densities, such as an order of their components.
    """

    def __init__(
        self,
        positions: np.ndarray,
        densities: Callable[[np.ndarray], np.ndarray],
        tidy: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        self._densities, self._tidy, self._rng = densities, tidy, rng
        self.positions, self.count = tidy(positions), positions.shape[-1]
        self.log_prior, log_likelihood = densities(self.positions)
        self.log_likelihood = np.nan_to_num(log_likelihood, nan=_HOPELESS, neginf=_HOPELESS)
        self.power = self.log_evidence = 0.0
        self.least_variance = 0.0
        """The variance that the log evidence would have, were the particles independent at each stage."""
        self.stages, self.moves, self.accepted = 0, 0, np.zeros(self.count)

    def temper(self) -> None:
        """Raise the power, and resample by the weights. Copies of a particle stay side by side."""
        rise = self._largest_rise()
        weights = softmax(rise * self.log_likelihood)
        self.log_evidence += logsumexp(rise * self.log_likelihood) - math.log(self.count)
        self.least_variance += weights @ weights - 1 / self.count
        self.power, self.stages = 1.0 if rise == 1 - self.power else self.power + rise, self.stages + 1

        # Systematic resampling: evenly spaced darts, with one random offset.
        darts = (np.arange(self.count) + self._rng.random()) / self.count
        chosen = np.searchsorted(np.cumsum(weights)[:-1], darts)
        self.positions, self.accepted = self.positions.take(chosen, axis=-1), self.accepted[chosen]
        self.log_prior, self.log_likelihood = self.log_prior[chosen], self.log_likelihood[chosen]

    def _largest_rise(self) -> float:
        def spare_share(log_rise: float) -> float:
            weights = softmax(math.exp(log_rise) * self.log_likelihood)
            return float(1 / (weights @ weights) / self.count - _EFFECTIVE_SHARE)

        if spare_share(log_rest := math.log(1 - self.power)) >= 0:
            return 1 - self.power
        return min(math.exp(brentq(spare_share, _LOG_SMALLEST_RISE, log_rest, xtol=1e-3)), 1 - self.power)

    def step(self, move: Move) -> float:
        """A Metropolis-Hastings step for every particle. Returns the share accepted."""
        candidates = self.positions.copy()
        log_hastings = move(candidates)
        # Most of the time goes to likelihoods, which a move that is already refused does not need.
        tried = np.flatnonzero(np.isfinite(log_hastings))
        log_prior, log_likelihood = self._densities(candidates.take(tried, axis=-1))
        log_ratio = log_hastings[tried] + log_prior - self.log_prior[tried]
        log_ratio += self.power * (log_likelihood - self.log_likelihood[tried])
        passed = np.isfinite(log_likelihood) & (log_ratio > -self._rng.standard_exponential(len(tried)))
        moved = tried[passed]
        self.positions[..., moved] = self._tidy(candidates.take(moved, axis=-1))
        self.log_prior[moved], self.log_likelihood[moved] = log_prior[passed], log_likelihood[passed]
        self.accepted[moved] += 1
        self.moves += 1
        return len(moved) / self.count
