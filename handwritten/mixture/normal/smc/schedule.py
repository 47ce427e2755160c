"""One run of SMC on a mixture: which moves it makes at each stage, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata

from handwritten.mcmc.particles import Move, Particles
from handwritten.mixture.normal.smc.allocation_move import sweeps
from handwritten.mixture.normal.smc.component_moves import ComponentMoves, free_coordinates
from handwritten.mixture.normal.smc.population_moves import PopulationMoves
from ppl_mixture.prepare.problem import Problem

# Rounds of moves go on until no coordinate's rank correlation with its start is above the first number,
# or there have been as many as the second.
_ON_THE_WAY, _AT_THE_END = (0.6, 5), (0.4, 8)
MAX_ROUNDS = 60
# Acceptance rates of the jumps. Below the first they are tried in only one round of _RETRY; above the second
# an early refit pays; above the third the posterior is simple, and local moves add little.
_FUTILE, _PROMISING, _SIMPLE = 0.02, 0.1, 0.3
_RETRY = 4
# In these rounds of a stage the particles have moved enough for a better fit.
_REFIT_ROUNDS = 3, 10
# Each such share of accepted jumps earns one more in a round, up to the limit.
_EARNS_A_JUMP, _MORE_JUMPS = 0.125, 2
# A sweep moves the components' boundaries little, so more components need more of them.
_SWEEPS_TO_A_COMPONENT = 3


@dataclass(eq=False)
class Schedule:
    """`modes` is a population of EM's fits, `thin` multiplies the moves, and `sweeping` allows sweeps."""

    particles: Particles
    problem: Problem
    moves: ComponentMoves
    modes: np.ndarray
    thin: int
    sweeping: bool

    def __post_init__(self) -> None:
        self._jump_rate, self._rounds, self._needed = 0.5, 0, 0

    @np.errstate(all="ignore")  # wild proposals overflow, and are refused
    def advance(self) -> None:
        """Make the next stage. After the last, move on for as long again as that took, within a limit."""
        particles = self.particles
        if particles.power == 1:
            for _ in range(min(self._needed * self.thin, MAX_ROUNDS * self.thin - self._rounds)):
                self._round()
            return
        particles.temper()
        self.moves.points = particles.power * len(self.problem.x)
        self._refit()
        correlation, most = _AT_THE_END if particles.power == 1 else _ON_THE_WAY
        start, self._rounds = self._ranks(), 0
        # By chance alone, the largest of the correlations is about this far above its true value.
        allowance = 1 / np.sqrt(particles.count)
        while self._rounds < most:
            self._round()
            if (start * self._ranks()).mean(axis=1).max() < correlation + allowance:
                break
        self._needed = self._rounds
        for _ in range(self._needed * (self.thin - 1)):
            self._round()

    def features(self) -> np.ndarray:
        """Each free coordinate and the likelihood, shaped (feature, particle)."""
        coordinates = free_coordinates(self.particles.positions, self.problem.model)
        return np.vstack([coordinates, self.particles.log_likelihood])

    def _ranks(self) -> np.ndarray:
        """Of the features, with a mean of 0 and a variance of 1."""
        count = self.particles.count
        return np.asarray((rankdata(self.features(), axis=1) - (count + 1) / 2) * np.sqrt(12) / count)

    def _refit(self) -> None:
        """Each half moves by a fit to the other: a fit to a particle itself would bias the evidence.

        Resampling keeps the particles' order, so relatives stand together, and the halves share few.
        """
        first, second = np.array_split(self.particles.positions, 2, axis=2)
        self._fits = [PopulationMoves(half, self.modes, self.moves) for half in (second, first)]

    def _by_halves(self, move: Callable[[PopulationMoves, np.ndarray], np.ndarray]) -> Move:
        return lambda population: np.concatenate(
            list(map(move, self._fits, np.array_split(population, 2, axis=2)))
        )

    def _round(self) -> None:
        moves, model = self.moves, self.moves.model
        self._rounds += 1
        if self._rounds in _REFIT_ROUNDS or (self._rounds == 2 and self._jump_rate > _PROMISING):
            self._refit()
        jump = self._by_halves(PopulationMoves.jump)
        if self._jump_rate > _FUTILE or self._rounds % _RETRY == 1:
            self._jump_rate = self.particles.step(jump)
        simple = self._jump_rate > _SIMPLE
        plan: list[Move] = [jump] * int(min(self._jump_rate / _EARNS_A_JUMP, _MORE_JUMPS))
        for _ in range(1 if simple else (model.components + 1) // 2):
            plan += [moves.nudge, moves.redraw]
            plan += [moves.merge_and_split, moves.reshape_pair] * model.unknown_weights
            plan += [moves.exchange] * bool(moves.kinds.any())
        plan += [self._by_halves(PopulationMoves.walk)] * (not simple)
        plan += [moves.revive] * bool(model.unknown_weights and model.array("concentration").min() < 1)
        if self.sweeping and self.particles.power == 1 and not simple:
            times = _SWEEPS_TO_A_COMPONENT * model.components
            plan.append(partial(sweeps, problem=self.problem, moves=moves, times=times))
        for move in plan:
            self.particles.step(move)
