"""Each sampler of a mixture, run for as long as a comparison needs and its budget allows."""

from dataclasses import dataclass
from functools import partial

import xarray as xr

from comparisons.agreement.extending import Fit, extend, good_enough
from comparisons.agreement.gates import own_gates, smallest_ess
from comparisons.agreement.judging import ess_to_resolve
from comparisons.agreement.mixture_view import view_as_mixture
from comparisons.agreement.results import Diagnosis
from comparisons.agreement.runs import as_run
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.labellings import TooManyLabellings, labellings
from ppl_mixture.spec.run_size import CHAINS, WARMUP
from ppl_mixture.spec.trees import record_of

# The budgets, in normal densities evaluated, with what an iteration costs besides in the same unit.
GIBBS_BUDGET, _SWEEP_OVERHEAD = 2e9, 150
METROPOLIS_BUDGET, _STEP_OVERHEAD = 3e10, 800
NUTS_BUDGET, _GRADIENT_OVERHEAD = 2e9, 300


@dataclass(frozen=True)
class Attempt:
    """A run, or None where a sampler could not give a useful one; and what a reader should know of it."""

    name: str
    run: xr.DataTree | None
    note: str | None = None


@dataclass(frozen=True)
class Fitter:
    problem: Problem
    goal: float
    """The ESS to aim for."""
    tolerance: float
    seed: int
    chains: int = CHAINS
    warmup: int = WARMUP

    def gibbs(self) -> Attempt:
        n, size = len(self.problem.x), self.problem.model.components
        longest = GIBBS_BUDGET / (size * (n + _SWEEP_OVERHEAD)) / self.chains
        shortest = self._least / self.chains + self.warmup
        budget = f"its budget of {int(longest * self.chains):,} sweeps over the {n:,} points"
        if longest < shortest:
            return Attempt(
                "gibbs", None, f"Gibbs was left out: {budget} is too few for an ESS of {self._least:,.0f}."
            )

        def fit(*, draws: int, thin: int, seed: int) -> xr.DataTree:
            warmup = max(self.warmup // thin, min(self.warmup, draws // 20))
            return gibbs(
                self.problem.model,
                self.problem.x,
                draws=draws,
                warmup=warmup,
                thin=thin,
                chains=self.chains,
                seed=seed,
            )

        pilot = fit(
            draws=int(min(self._draws, max(longest / 5, shortest - self.warmup))), thin=1, seed=self.seed
        )
        run, diagnosis = self._extend(pilot, fit, longest)
        if good_enough(diagnosis, self.tolerance):
            return Attempt("gibbs", run)
        return Attempt(
            "gibbs",
            None,
            f"Gibbs was left out: it mixes too slowly to reach an ESS of {self._least:,.0f} within "
            f"{budget} ({_state(diagnosis)}).",
        )

    def metropolis(self, tempering: bool = False) -> Attempt:
        fit = partial(
            metropolis,
            self.problem.model,
            self.problem.x,
            chains=self.chains,
            warmup=self.warmup,
            tempering=tempering,
        )
        pilot = fit(draws=self._draws, seed=self.seed)
        record = record_of(pilot)
        cost = record["compression"]["nodes"] * self.problem.model.components + _STEP_OVERHEAD
        rungs = len(record["settings"].get("powers", [1.0]))
        run, diagnosis = self._extend(
            pilot, fit, METROPOLIS_BUDGET * (1 + tempering) / (cost * rungs * self.chains)
        )
        if tempering:
            return Attempt("metropolis", run, f"Metropolis used parallel tempering, with {rungs} powers.")
        return (
            Attempt("metropolis", run)
            if good_enough(diagnosis, self.tolerance)
            else self.metropolis(tempering=True)
        )

    def reference(self, surest: bool = False) -> Attempt:
        """NUTS, or SMC where NUTS fails. `surest` goes straight to SMC if there are several modes."""
        from ppl_mixture.reference.mixture.nuts_fit import nuts

        try:
            terms = (
                len(labellings(self.problem))
                if self.problem.model.kinds(["weights", "variances"]).any()
                else 1
            )
        except TooManyLabellings:
            return self.smc("the components have too many labellings for NUTS")
        fit = partial(
            nuts,
            self.problem.model,
            self.problem.x,
            chains=self.chains,
            warmup=self.warmup,
            target_acceptance=0.95 if surest else 0.85,
        )
        pilot = fit(draws=self._draws, seed=self.seed)
        gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
        cost = (
            terms * record_of(pilot)["compression"]["nodes"] * self.problem.model.components
            + _GRADIENT_OVERHEAD
        )
        run, diagnosis = self._extend(pilot, fit, NUTS_BUDGET / (gradients * cost))
        if good_enough(diagnosis, self.tolerance):
            return Attempt("nuts", run)
        return self.smc(f"NUTS fell short ({_state(diagnosis)})", fallback=run)

    def smc(self, why: str, fallback: xr.DataTree | None = None) -> Attempt:
        return Attempt("nuts", fallback, f"{why}.")

    @property
    def _draws(self) -> int:
        return round(1.6 * self.goal / self.chains)

    @property
    def _least(self) -> float:
        return 0.75 * ess_to_resolve(self.tolerance)

    def _extend(self, pilot: xr.DataTree, fit: Fit, longest: float) -> tuple[xr.DataTree, Diagnosis]:
        return extend(pilot, fit, self._diagnose, self.goal, longest, self.seed, self._least)

    def _diagnose(self, tree: xr.DataTree) -> Diagnosis:
        run = as_run("run", tree)
        return own_gates(view_as_mixture([run], self.problem.model, self.problem, with_lp=False)[0])


def _state(diagnosis: Diagnosis) -> str:
    return (
        diagnosis.problems[0].rstrip(".")
        if diagnosis.problems
        else f"its ESS is {smallest_ess(diagnosis):,.0f}"
    )
