"""The hand-written samplers of a mixture, run for as long as a comparison needs and its budget allows."""

from dataclasses import dataclass
from functools import partial

import xarray as xr

from comparisons.agreement.align import align
from comparisons.agreement.extending import Fit, derived_seed, extend, good_enough, least_for
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.results import Diagnosis
from comparisons.analyses.mixture.known_mixture import KnownMixture
from comparisons.draws.reading import as_run
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.support.run_size import CHAINS, WARMUP
from ppl_mixture.support.trees import record_of

# The budgets, in normal densities evaluated, with what an iteration costs besides in the same unit.
# A sampler spends its budget on precision, and up to its limit on a run that is good enough at all.
GIBBS_BUDGET, GIBBS_LIMIT, _SWEEP_OVERHEAD = 8e8, 2e9, 150
METROPOLIS_BUDGET, _STEP_OVERHEAD = 3e10, 800
# A first run has this many draws to each effective one wanted; Gibbs's has at most this share of its limit.
_DRAWS_TO_AN_EFFECTIVE, _PILOT_SHARE = 1.6, 0.2
# A long run's warm-up is at least this share of its draws, unless that is more than was asked for.
_WARMUP_SHARE = 0.05
# For rounded data, in the same unit: an interval's probability; and in a sweep, drawing a point's exact
# value, and a component's share of the points on one value.
_INTERVAL, _EXACT_VALUE, _SPLIT_OF_TIES = 4, 4, 20


@dataclass(frozen=True)
class Attempt:
    """A run, or None where a sampler could not give a useful one; and what a reader should know of it."""

    name: str
    run: xr.DataTree | None
    note: str | None = None
    doubt: str | None = None
    """Why the other runs' agreement would mean nothing."""


@dataclass(frozen=True)
class Fitter:
    problem: Problem
    goal: float
    """The ESS to aim for."""
    tolerance: float
    seed: int
    chains: int = CHAINS
    warmup: int = WARMUP
    start: Start | None = None
    """For the hand-written samplers."""

    def gibbs(self) -> Attempt:
        n, size = len(self.problem.x), self.problem.model.components
        terms = size * n
        if self.problem.model.rounded:
            terms = _EXACT_VALUE * n + _SPLIT_OF_TIES * size * len(self.problem.panels.values)
        longest = GIBBS_LIMIT / (terms + size * _SWEEP_OVERHEAD) / self.chains
        shortest = self._least / self.chains + self.warmup
        budget = f"its budget of {int(longest * self.chains):,} sweeps over the {n:,} points"
        goal = f"an ESS of {self._least:,.0f}"
        if longest < shortest:
            return Attempt("gibbs", None, f"Gibbs was left out: {budget} is too few for {goal}.")

        def fit(*, draws: int, thin: int, seed: int) -> xr.DataTree:
            warmup = max(self.warmup // thin, min(self.warmup, int(_WARMUP_SHARE * draws)))
            return self._bound(gibbs, start=self.start)(draws=draws, warmup=warmup, thin=thin, seed=seed)

        draws = int(min(self._draws, max(_PILOT_SHARE * longest, shortest - self.warmup)))
        pilot = fit(draws=draws, thin=1, seed=self.seed)
        run, diagnosis = self._extend(pilot, fit, longest * GIBBS_BUDGET / GIBBS_LIMIT, longest)
        if good_enough(diagnosis, self.tolerance):
            return Attempt("gibbs", run)
        why = f"it mixes too slowly to reach {goal} within {budget} ({shortfall(diagnosis)})"
        return Attempt("gibbs", None, f"Gibbs was left out: {why}.")

    def metropolis(self, tempering: bool = False) -> Attempt:
        fit = self._bound(metropolis, warmup=self.warmup, tempering=tempering, start=self.start)
        pilot = fit(draws=self._draws, seed=self.seed)
        record = record_of(pilot)
        cost = self._terms(record["compression"]["nodes"]) + _STEP_OVERHEAD
        rungs = len(record["settings"].get("powers", [1.0]))
        budget = METROPOLIS_BUDGET * (1 + tempering) / (cost * rungs * self.chains)
        run, diagnosis = self._extend(pilot, fit, budget)
        if tempering:
            return Attempt("metropolis", run, f"Metropolis used parallel tempering, with {rungs} powers.")
        if good_enough(diagnosis, self.tolerance):
            return Attempt("metropolis", run)
        return self.metropolis(tempering=True)

    def _bound(self, sampler: Fit, **options: object) -> Fit:
        """The sampler on this problem, with these chains unless the `options` give others."""
        return partial(sampler, self.problem.model, self.problem, **{"chains": self.chains} | options)

    def _terms(self, nodes: int) -> float:
        """The cost of one likelihood."""
        model = self.problem.model
        return nodes * model.components * (_INTERVAL if model.rounded else 1)

    @property
    def _draws(self) -> int:
        return round(_DRAWS_TO_AN_EFFECTIVE * self.goal / self.chains)

    @property
    def _least(self) -> float:
        return least_for(self.tolerance)

    def _extend(
        self, pilot: xr.DataTree, fit: Fit, budget: float, limit: float = 0.0, margin: float = 1.0
    ) -> tuple[xr.DataTree, Diagnosis]:
        """Toward the goal for `budget` iterations; short of `margin` times the least ESS, on to `limit`."""
        run, diagnosis = extend(pilot, fit, self.diagnose, self.goal, budget, self.seed, self._least)
        if limit <= budget or (diagnosis.passed and diagnosis.smallest_ess >= margin * self._least):
            return run, diagnosis
        seed = derived_seed(self.seed, "limit")
        return extend(run, fit, self.diagnose, 2 * margin * self._least, limit, seed, self._least)

    def diagnose(self, tree: xr.DataTree) -> Diagnosis:
        run = as_run("run", tree)
        return own_gates(align([run], KnownMixture(self.problem.model, self.problem, with_lp=False))[0])


def shortfall(diagnosis: Diagnosis) -> str:
    """Why a run is not good enough, for a note."""
    if diagnosis.problems:
        return diagnosis.problems[0].rstrip(".")
    return f"its ESS is {diagnosis.smallest_ess:,.0f}"
