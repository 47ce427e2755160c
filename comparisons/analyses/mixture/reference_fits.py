"""The reference fit of a mixture: which sampler runs on the declared density, and for how long."""

import math
from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from comparisons.agreement.extending import good_enough
from comparisons.agreement.limits import MAX_DIVERGENT_SHARE
from comparisons.agreement.results import Diagnosis
from comparisons.analyses.mixture.fits import Attempt, Fitter, shortfall
from handwritten.mixture.normal.smc.sampler import smc
from ppl_mixture.prepare.spare_components import has_spare_component
from ppl_mixture.reference.mixture.labellings import TooManyLabellings, labellings
from ppl_mixture.reference.mixture.nuts_fit import nuts
from ppl_mixture.reference.mixture.posterior import posterior_of
from ppl_mixture.support.evidence import MIN_PARTICLES
from ppl_mixture.support.run_size import CHAINS
from ppl_mixture.support.trees import record_of

# In the unit of the hand-written samplers' budgets.
NUTS_BUDGET, _GRADIENT_OVERHEAD = 2e9, 300
SMC_BUDGET, SMC_LIMIT, _MOVE_OVERHEAD = 1e9, 2e10, 200
# SMC's first runs have this many particles in all. If so many times the work is not enough, no more would be.
_SMC_PARTICLES, _SMC_GROWTH = 4000, 4
# The ESS of SMC's runs is rough, so it must be this many times the least.
_SMC_MARGIN = 1.6
# NUTS's usual target for its acceptance rate, and the one for a second opinion.
_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.85, 0.95
# NUTS is given up if its ESS is under this share of its draws.
_HOPELESS_SHARE, _SCOUT_DRAWS = 0.04, 300


@dataclass(frozen=True)
class ReferenceFitter(Fitter):
    def reference(self, surest: bool = False) -> Attempt:
        """On the declared density: NUTS, or our SMC where NUTS fails. `surest` asks for a second opinion."""
        modes = len(self.problem.modes)
        try:
            orders = labellings(self.problem)
        except TooManyLabellings:
            return self.smc("the components have too many labellings for NUTS")
        # NUTS can pass every gate and miss a minor mode. It does sum over those that are only labellings.
        if self._smc_cost < SMC_LIMIT:
            if modes > 1 and len(orders) == 1:
                return self.smc(f"the posterior has at least {modes} modes, which NUTS seldom crosses")
            if has_spare_component(self.problem):
                return self.smc("a component may be empty, a state that NUTS seldom finds")
            if surest:
                return self.smc("it starts from the prior, and so finds modes by itself")
        terms = len(orders) if posterior_of(self.problem).labels_change_likelihood else 1
        run, diagnosis = self._nuts(terms, surest)
        if good_enough(diagnosis, self.tolerance):
            return Attempt("nuts", run)
        why = f"NUTS fell short ({shortfall(diagnosis)})"
        if self._smc_cost < SMC_LIMIT:
            return self.smc(why)
        return Attempt(
            "nuts", run, f"{why}, and SMC would take too long. `handwritten.smc` has no such limit."
        )

    def smc(self, why: str) -> Attempt:
        chains = max(self.chains, CHAINS)
        fit = self._bound(smc, chains=chains, density=posterior_of(self.problem))
        particles = min(self.goal, _SMC_PARTICLES * min(1.0, SMC_LIMIT / self._smc_cost))
        draws = max(int(particles / chains), MIN_PARTICLES)
        record = record_of(pilot := fit(draws=draws, seed=self.seed))
        cost = sum(record["moves"]) * self._move_cost(record["compression"]["nodes"])
        limit = min(SMC_LIMIT / cost, _SMC_GROWTH * draws)
        run, _ = self._extend(pilot, fit, min(SMC_BUDGET / cost, limit), limit, _SMC_MARGIN)
        note = f"The reference is ppl-mixture's own SMC, run on PyMC's density of the model, because {why}."
        return Attempt(record["sampler"], run, note)

    def _nuts(self, terms: int, surest: bool) -> tuple[xr.DataTree, Diagnosis]:
        acceptance = _CAREFUL_ACCEPTANCE if surest else _ACCEPTANCE
        fit = self._bound(nuts, warmup=self.warmup, target_acceptance=acceptance)
        fallback = self._smc_cost < SMC_LIMIT
        # With components to spare NUTS is slow as well as hopeless, which a short run shows.
        for draws in [_SCOUT_DRAWS] * (fallback and self.problem.model.components > 2) + [self._draws]:
            pilot = fit(draws=draws, seed=self.seed)
            diagnosis = self.diagnose(pilot)
            diverged = float(pilot["sample_stats"]["diverging"].mean()) > MAX_DIVERGENT_SHARE
            if fallback and (diverged or diagnosis.smallest_ess < _HOPELESS_SHARE * draws * self.chains):
                return pilot, diagnosis
        gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
        cost = terms * self._terms(record_of(pilot)["compression"]["nodes"]) + _GRADIENT_OVERHEAD
        return self._extend(pilot, fit, NUTS_BUDGET / (gradients * cost))

    @cached_property
    def _smc_cost(self) -> float:
        """A guess at the cost of a first run. The number of stages grows with the log of the data's size."""
        problem = self.problem
        moves = problem.model.components * (40 + 20 * math.log(len(problem.x)))
        return _SMC_PARTICLES * moves * self._move_cost(len(problem.compressed(problem.modes_by_name).nodes))

    def _move_cost(self, nodes: int) -> float:
        return self._terms(nodes) + _MOVE_OVERHEAD
