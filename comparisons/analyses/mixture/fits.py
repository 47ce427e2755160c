"""Each sampler of a mixture, run for as long as a comparison needs and its budget allows."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import xarray as xr

from comparisons.agreement.align import align
from comparisons.agreement.extending import Fit, derived_seed, extend, good_enough, least_for
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.limits import MAX_DIVERGENT_SHARE
from comparisons.agreement.results import Diagnosis
from comparisons.analyses.mixture.known_mixture import KnownMixture
from comparisons.draws.reading import as_run
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.compression import compress
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.prepare.spare_components import has_spare_component
from ppl_mixture.reference.mixture.labellings import TooManyLabellings, labellings
from ppl_mixture.support.run_size import CHAINS, WARMUP
from ppl_mixture.support.trees import record_of

# The budgets, in normal densities evaluated, with what an iteration costs besides in the same unit.
GIBBS_BUDGET, _SWEEP_OVERHEAD = 2e9, 150
METROPOLIS_BUDGET, _STEP_OVERHEAD = 3e10, 800
NUTS_BUDGET, _GRADIENT_OVERHEAD = 2e9, 300
# SMC spends its budget on precision, and up to its limit on a run that is good enough at all.
SMC_BUDGET, SMC_LIMIT, _MOVE_OVERHEAD = 1e9, 2e10, 200
_SMC_PARTICLES = 4000
# For rounded data, in the same unit: an interval's probability; and in a sweep, drawing a point's exact
# value, and a component's share of the points on one value.
_INTERVAL, _EXACT_VALUE, _SPLIT_OF_TIES = 4, 4, 20
# NUTS is given up if its ESS is under this share of its draws.
_HOPELESS_SHARE, _SCOUT_DRAWS = 0.04, 300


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
        longest = GIBBS_BUDGET / (terms + size * _SWEEP_OVERHEAD) / self.chains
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
                self.problem,
                draws=draws,
                warmup=warmup,
                thin=thin,
                chains=self.chains,
                seed=seed,
                start=self.start,
            )

        pilot = fit(
            draws=int(min(self._draws, max(longest / 5, shortest - self.warmup))), thin=1, seed=self.seed
        )
        # Only a part of the budget goes on precision beyond what "agree" needs.
        run, diagnosis = self._extend(pilot, fit, 0.4 * longest)
        if not good_enough(diagnosis, self.tolerance):
            seed = derived_seed(self.seed, "gibbs")
            run, diagnosis = extend(run, fit, self.diagnose, 2 * self._least, longest, seed, self._least)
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
            self.problem,
            chains=self.chains,
            warmup=self.warmup,
            tempering=tempering,
            start=self.start,
        )
        pilot = fit(draws=self._draws, seed=self.seed)
        record = record_of(pilot)
        cost = self._terms(record["compression"]["nodes"]) + _STEP_OVERHEAD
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
        """NUTS, or SMC where NUTS fails. `surest` asks for a second opinion, after a doubt."""
        model, modes = self.problem.model, len(self.problem.modes)
        try:
            orders = labellings(self.problem)
        except TooManyLabellings:
            return self.smc("the components have too many labellings for NUTS")
        # NUTS can pass every gate and miss a minor mode. It does sum over those that are only labellings.
        if self._smc_cost < SMC_LIMIT:
            if modes > 1 and model.exchangeable:
                return self.smc(f"the posterior has at least {modes} modes, which NUTS seldom crosses")
            if has_spare_component(self.problem):
                return self.smc("a component may be empty, a state that NUTS seldom finds")
            if surest:
                return self.smc("it starts from the prior, and so finds modes by itself")
        run, diagnosis = self._nuts(len(orders) if model.kinds(["weights", "variances"]).any() else 1, surest)
        if good_enough(diagnosis, self.tolerance):
            return Attempt("nuts", run)
        why = f"NUTS fell short ({_state(diagnosis)})"
        if self._smc_cost < SMC_LIMIT:
            return self.smc(why)
        return Attempt(
            "nuts", run, f"{why}, and SMC would take too long. `ppl_mixture.smc` has no such limit."
        )

    def smc(self, why: str) -> Attempt:
        from ppl_mixture.reference.mixture.smc_fit import MIN_PARTICLES, smc

        chains = max(self.chains, CHAINS)
        fit = partial(smc, self.problem.model, self.problem, chains=chains)
        particles = min(self.goal, _SMC_PARTICLES * min(1.0, SMC_LIMIT / self._smc_cost))
        draws = max(int(particles / chains), MIN_PARTICLES)
        run = fit(draws=draws, seed=self.seed)
        diagnosis, record = self.diagnose(run), record_of(run)
        spent = draws * sum(record["moves"]) * self._move_cost(record["compression"]["nodes"])
        ess, seed = max(diagnosis.smallest_ess, 1.0), derived_seed(self.seed, "smc")
        if not diagnosis.passed or ess < 1.7 * self._least:
            if 2 * spent < SMC_LIMIT:
                # Particles that are still alike need more moves, and others more company.
                thin = 2 if ess < draws * chains / 2 else 1
                factor = min(4 * self._least / ess, 4.0, SMC_LIMIT / spent) / thin
                run = fit(draws=int(draws * max(factor, 1.0)), thin=thin, seed=seed)
        elif (factor := min(self.goal / ess, SMC_BUDGET / spent)) > 1.5:
            run = fit(draws=int(draws * factor), seed=seed)
        return Attempt("smc", run, f"The reference is PyMC's SMC, because {why}.")

    def _nuts(self, terms: int, surest: bool) -> tuple[xr.DataTree, Diagnosis]:
        from ppl_mixture.reference.mixture.nuts_fit import nuts

        model = self.problem.model
        fit = partial(
            nuts,
            model,
            self.problem,
            chains=self.chains,
            warmup=self.warmup,
            target_acceptance=0.95 if surest else 0.85,
        )
        fallback = self._smc_cost < SMC_LIMIT
        # With components to spare NUTS is slow as well as hopeless, which a short run shows.
        for draws in [_SCOUT_DRAWS] * (fallback and model.components > 2) + [self._draws]:
            pilot = fit(draws=draws, seed=self.seed)
            diagnosis = self.diagnose(pilot)
            diverged = float(pilot["sample_stats"]["diverging"].mean()) > MAX_DIVERGENT_SHARE
            if fallback and (diverged or diagnosis.smallest_ess < _HOPELESS_SHARE * draws * self.chains):
                return pilot, diagnosis
        gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
        cost = terms * self._terms(record_of(pilot)["compression"]["nodes"]) + _GRADIENT_OVERHEAD
        longest = NUTS_BUDGET / (gradients * cost)
        return extend(pilot, fit, self.diagnose, self.goal, longest, self.seed, self._least)

    @cached_property
    def _smc_cost(self) -> float:
        """A guess at the cost of a first run. The number of stages grows with the log of the data's size."""
        problem = self.problem
        moves = problem.model.components * (40 + 20 * math.log(len(problem.x)))
        return _SMC_PARTICLES * moves * self._move_cost(len(compress(problem.panels, problem.modes).nodes))

    def _move_cost(self, nodes: int) -> float:
        return self._terms(nodes) + _MOVE_OVERHEAD

    def _terms(self, nodes: int) -> float:
        """The cost of one likelihood."""
        model = self.problem.model
        return nodes * model.components * (_INTERVAL if model.rounded else 1)

    @property
    def _draws(self) -> int:
        return round(1.6 * self.goal / self.chains)

    @property
    def _least(self) -> float:
        return least_for(self.tolerance)

    def _extend(self, pilot: xr.DataTree, fit: Fit, longest: float) -> tuple[xr.DataTree, Diagnosis]:
        return extend(pilot, fit, self.diagnose, self.goal, longest, self.seed, self._least)

    def diagnose(self, tree: xr.DataTree) -> Diagnosis:
        run = as_run("run", tree)
        return own_gates(align([run], KnownMixture(self.problem.model, self.problem, with_lp=False))[0])


def _state(diagnosis: Diagnosis) -> str:
    return (
        diagnosis.problems[0].rstrip(".")
        if diagnosis.problems
        else f"its ESS is {diagnosis.smallest_ess:,.0f}"
    )
