"""Several chains on one target, advanced together between rounds of tuning."""

import numpy as np

from handwritten.mcmc.chain import Tally, Trace, Tuning, run_chain
from handwritten.mcmc.target import Target
from handwritten.mcmc.threads import new_monitor, run_chains

# Under this many iterations in all, starting threads costs more than it saves.
_THREADED_FROM = 400


class RunningChains:
    def __init__(self, target: Target, starts: np.ndarray, tuning: Tuning, rng: np.random.Generator) -> None:
        target.require_finite(starts)
        self.target, self.tuning = target, tuning
        self.positions = np.repeat(np.ascontiguousarray(starts, float)[:, None], len(tuning.powers), axis=1)
        """Shaped (chain, rung, coordinate)."""
        self._generators = rng.spawn(len(starts))

    def advance(
        self, draws: int, thin: int = 1, target_acceptance: float = np.nan, label: str = "Metropolis"
    ) -> tuple[Trace, Tally]:
        """Run on, and return a trace with the chains first, and a tally summed over them."""
        chains, rungs, size = self.positions.shape
        trace = Trace(np.empty((chains, draws, size)), *np.empty((3, chains, draws)))
        # Whatever a chain writes at every iteration is its own, and allocated apart from the others'.
        moves = (*self.tuning.shares.shape, 2)
        tallies = [Tally(np.zeros(moves), np.zeros((rungs, 2))) for _ in range(chains)]
        tunings = [self.tuning._replace(log_steps=self.tuning.log_steps.copy()) for _ in range(chains)]
        positions = [position.copy() for position in self.positions]

        def arguments(c: int, monitor: np.ndarray) -> tuple[object, ...]:
            rows, goal = Trace(*(column[c] for column in trace)), float(target_acceptance)
            return tunings[c], positions[c], thin, goal, rows, tallies[c], self._generators[c], monitor

        def chain(c: int, monitor: np.ndarray) -> None:
            kernel(*arguments(c, monitor))

        kernel = self.target.bind(run_chain, *arguments(0, new_monitor()))
        if chains * draws * thin * rungs < _THREADED_FROM:
            for c in range(chains):
                chain(c, new_monitor())
        else:
            run_chains(chain, chains, draws, label, self.target.thread_safe)

        self.positions = np.array(positions)
        if not np.isnan(target_acceptance):
            log_steps = np.mean([tuning.log_steps for tuning in tunings], axis=0)
            self.tuning = self.tuning._replace(log_steps=log_steps)
        return trace, Tally(*(np.sum(parts, axis=0) for parts in zip(*tallies, strict=True)))
