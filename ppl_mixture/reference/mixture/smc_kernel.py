"""A kernel for PyMC's SMC that moves all particles at once, with moves that suit a mixture.

PyMC chooses the powers, weighs and resamples the particles, and sums the evidence. Its own kernels
propose from one normal distribution, which fits no mixture's posterior, one particle at a time.
"""

from collections.abc import Callable

import numpy as np
from pymc.smc.kernels import SMC_KERNEL
from scipy.stats import rankdata

from ppl_mixture.prepare.state import MEAN
from ppl_mixture.reference.mixture.allocation_move import move_by_allocations
from ppl_mixture.reference.mixture.particle_density import ParticleDensity
from ppl_mixture.reference.mixture.particle_moves import ComponentMoves
from ppl_mixture.reference.mixture.population_moves import PopulationMoves, free_coordinates

type Move = Callable[[np.ndarray], np.ndarray]

# Rounds of moves go on until no coordinate's rank correlation with its start is above the first number,
# or there have been as many as the second.
_ON_THE_WAY, _AT_THE_END = (0.6, 5), (0.4, 8)
MAX_ROUNDS = 60
# Allocating all the points pays only if they are not many more than the nodes that stand for them.
_POINTS_TO_A_NODE = 6


class MixtureKernel(SMC_KERNEL):
    """One run. `modes` is a population of EM's fits, and `thin` multiplies the number of moves."""

    beta: float

    def __init__(
        self,
        density: ParticleDensity,
        moves: ComponentMoves,
        modes: np.ndarray,
        x: np.ndarray,
        draws: int,
        thin: int,
    ) -> None:
        # Not the base class's set-up, which compiles a density for one particle of one model.
        self.draws, self.threshold, self.rng = draws, 0.5, moves.rng
        self._reset_state()
        self._density, self._moves, self._x, self._thin = density, moves, x, thin
        self._kinds = moves.model.kinds()
        self._modes = self._ordered(modes.copy())
        self._jump_rate, self._rounds, self._needed = 0.5, 0, 0
        self.accepted = np.zeros(draws)
        self.moves_made, self.least_variance = 0, 0.0
        """The variance that the log evidence would have, were the particles independent at each stage."""

        population = self._ordered(moves.from_prior(draws))
        self.tempered_posterior = population.transpose(2, 0, 1)
        self.prior_logp = density.log_prior(population)
        self.likelihood_logp = np.nan_to_num(density.log_likelihood(population), nan=-1e300, neginf=-1e300)

    def update_beta_and_weights(self) -> None:
        """PyMC finds a power to within 1e-6, so let it choose within a span that suits the likelihoods."""
        beta, likelihoods = self.beta, self.likelihood_logp
        best, middle = likelihoods.max(), np.median(likelihoods)
        span = min(1 - beta, 1000 / max(best - middle, 1.0))
        self.beta, self.likelihood_logp = 0.0, span * (likelihoods - best)
        super().update_beta_and_weights()
        self.log_marginal_likelihood += self.beta * span * best
        self.beta = 1.0 if self.beta == 1 and span == 1 - beta else beta + self.beta * span
        self.likelihood_logp = likelihoods
        self.least_variance += float(self.weights @ self.weights) - 1 / self.draws

    def tune(self) -> None:
        self._moves.points = self.beta * len(self._x)
        self.accepted = self.accepted[self.resampling_indexes]
        self._population = np.ascontiguousarray(self.tempered_posterior.transpose(1, 2, 0))
        self.tempered_posterior = self._population.transpose(2, 0, 1)
        self._refit()

    def mutate(self) -> None:
        correlation, most = _AT_THE_END if self.beta == 1 else _ON_THE_WAY
        start, self._rounds = self.ranks(), 0
        # By chance alone, the largest of the correlations is about this far above its true value.
        allowance = 1 / np.sqrt(self.draws)
        while self._rounds < most:
            self._round()
            if (start * self.ranks()).mean(axis=1).max() < correlation + allowance:
                break
        self._needed = self._rounds
        for _ in range(self._needed * (self._thin - 1)):
            self._round()

    def settle(self) -> None:
        """Move on for as long again as the last stage took, within a limit."""
        for _ in range(min(self._needed * self._thin, MAX_ROUNDS * self._thin - self._rounds)):
            self._round()

    def features(self) -> np.ndarray:
        """Each free coordinate and the likelihood, shaped (feature, particle)."""
        return np.vstack([free_coordinates(self._population, self._moves), self.likelihood_logp])

    def ranks(self) -> np.ndarray:
        """Of the features, with a mean of 0 and a variance of 1."""
        return np.asarray(
            (rankdata(self.features(), axis=1) - (self.draws + 1) / 2) * np.sqrt(12) / self.draws
        )

    def sample_stats(self) -> dict[str, float]:
        return {"beta": self.beta, "log_marginal_likelihood": self.log_marginal_likelihood}

    def sample_settings(self) -> dict[str, float]:
        return {"_n_draws": self.draws, "threshold": self.threshold}

    def _refit(self) -> None:
        """Each half moves by a fit to the other: a fit to a particle itself would bias the evidence.

        Resampling keeps the particles' order, so relatives stand together, and the halves share few.
        """
        first, second = np.array_split(self._population, 2, axis=2)
        self._fits = [PopulationMoves(half, self._modes, self._moves) for half in (second, first)]

    def _by_halves(self, move: Callable[[PopulationMoves, np.ndarray], np.ndarray]) -> Move:
        return lambda population: np.concatenate(
            list(map(move, self._fits, np.array_split(population, 2, axis=2)))
        )

    def _round(self) -> None:
        moves, model = self._moves, self._moves.model
        self._rounds += 1
        if self._rounds in (3, 10) or (self._rounds == 2 and self._jump_rate > 0.1):
            self._refit()
        jump = self._by_halves(PopulationMoves.jump)
        if self._jump_rate > 0.02 or self._rounds % 4 == 1:
            self._jump_rate = self._try(jump)
        plan: list[Move] = [jump] * int(min(8 * self._jump_rate, 2))
        # Where most jumps are accepted, the posterior is simple and local moves add little.
        for _ in range(1 if self._jump_rate > 0.3 else (model.components + 1) // 2):
            plan += [moves.nudge, moves.redraw]
            plan += [moves.merge_and_split, moves.reshape_pair] * model.unknown_weights
            plan += [moves.exchange] * (not model.exchangeable)
        plan += [self._by_halves(PopulationMoves.walk)] * (self._jump_rate < 0.3)
        plan += [moves.revive] * bool(model.unknown_weights and model.array("concentration").min() < 1)
        for move in plan:
            self._try(move)
        if (
            self.beta == 1
            and not model.rounded  # its proposal needs the points' exact values
            and self._jump_rate < 0.3
            and len(self._x) <= _POINTS_TO_A_NODE * self._density.nodes
        ):
            self._sweep(3 * model.components)

    def _sweep(self, times: int) -> None:
        for _ in range(times):
            self.accepted += move_by_allocations(self._population, self._x, self._density, self._moves)
        self.moves_made += times
        self._ordered(self._population)
        self.prior_logp = self._density.log_prior(self._population)
        self.likelihood_logp = self._density.log_likelihood(self._population)

    def _try(self, move: Move) -> float:
        """A Metropolis-Hastings step for every particle. Returns the share accepted."""
        candidates = self._population.copy()
        log_hastings = move(candidates)
        priors = self._density.log_prior(candidates)
        # Most of the time goes to likelihoods, which a move that is already refused does not need.
        possible = np.flatnonzero(np.isfinite(log_hastings + priors))
        likelihoods = np.full(self.draws, -np.inf)
        likelihoods[possible] = self._density.log_likelihood(candidates.take(possible, axis=2))
        log_ratio = log_hastings + priors - self.prior_logp + self.beta * (likelihoods - self.likelihood_logp)
        accepted = np.flatnonzero(log_ratio > -self.rng.standard_exponential(self.draws))
        self._population[..., accepted] = self._ordered(candidates.take(accepted, axis=2))
        self.prior_logp[accepted], self.likelihood_logp[accepted] = priors[accepted], likelihoods[accepted]
        self.accepted[accepted] += 1
        self.moves_made += 1
        return len(accepted) / self.draws

    def _ordered(self, population: np.ndarray) -> np.ndarray:
        """Order like components by mean. It is no wall: a move may cross it, and is then renamed."""
        for kind in set(self._kinds.tolist()):
            if len(like := np.flatnonzero(self._kinds == kind)) > 1:
                order = like[np.argsort(population[MEAN, like], axis=0)]
                population[:, like] = population[:, order, np.arange(population.shape[2])]
        return population
