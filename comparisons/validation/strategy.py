"""Which check to trust: the exact one on simulated data, or the approximate one on the observed data."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from comparisons.validation.invariance.examining import examine
from comparisons.validation.invariance.excuses import Doubt, data_dependence, partial_state
from comparisons.validation.invariance.forgetting import memories_on_simulated_data, memory_on_the_reference
from comparisons.validation.invariance.own_data import (
    OWN_DATA_TOLERANCES,
    OwnDataLook,
    is_quick,
    look_at_own_data,
)
from comparisons.validation.invariance.passing import with_reach_on_own_data, with_reach_on_simulated_data
from comparisons.validation.invariance.trial import LeftTransform, Outcome, TooWeak, Trial
from comparisons.validation.model.rough_starts import RoughStarts
from comparisons.validation.model.starts import SimulatedStarts, Starts, Unavailable, overflowing_priors
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import OWN_DATA
from comparisons.validation.samplers.protocol import Fault, UserSampler
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import quoted
from comparisons.verdict import Verdict

_VAGUE = "vague priors give simulated data far more extreme than the observed"
_NARROW_THE_PRIORS = "Narrow the priors, in both the model and the sampler, and validate again."
_FIX_THE_PRIORS = (
    "Give the priors narrow, fixed settings, and let the sampler take any `data` that the model can give."
)
_GIVE_A_REFERENCE = "If you have draws of this posterior that you trust, pass them as reference=."
_KEEP_THE_TRANSFORM = "Remove the transform from the model, or make the sampler reject such states."
_ONLY_YOURS = (
    "Simulated data showed no fault, so look for what only yours have: ties, zeros, outliers, or values "
    "beyond a grid, a table or a floor in the code."
)
# After a failure, so many chains of this length show whether the sampler finds mass that the fit missed.
_VISITS, _VISIT_LENGTH = 32, 200


@dataclass(frozen=True)
class Strategy:
    target: TargetModel
    sampler: UserSampler
    settings: CheckSettings
    whole: bool = True
    """False: only faults are looked for, and an "agree" claims nothing about reaching the posterior."""

    def outcome(self) -> Outcome:
        real_data = bool(self.target.observed) and not self.target.placeholder_data
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng())
            trial = Trial(self.sampler, starts, self.settings, impatient=real_data and self.whole)
            first = self._examined(trial)
        except (Unavailable, TooWeak) as why:
            return self.on_observed_data(str(why))
        except LeftTransform:
            return self._without_transforms()
        if first.agrees and self.whole:
            first = with_reach_on_simulated_data(first, memories_on_simulated_data(first.trial))
            return first if self.target.placeholder_data else _on_own_data_too(first)
        if not first.disagrees or (first.fault and first.fault.certain):
            return first
        doubt = data_dependence(first.trial)
        extreme = bool(first.fault and first.fault.extreme_start)
        if extreme or (doubt is None and starts.vague):
            doubt = Doubt(_VAGUE, verified=extreme, spoils_the_diagnosis=extreme)
        if doubt and real_data:
            return self._second_opinion(first, doubt)
        return first.excused(_VAGUE, _NARROW_THE_PRIORS) if extreme else first

    def _examined(self, trial: Trial) -> Outcome:
        found = examine(trial)
        if found.method == "comparison":
            return found
        if len(found.coverage) and self.whole and trial.starts.one_data_set:
            return with_reach_on_own_data(found, memory_on_the_reference(found.trial))
        if not found.disagrees or not (part := partial_state(found.trial)):
            return found
        again = examine(replace(found.trial, sampler=part.sampler, view=part.view, impatient=False))
        if again.disagrees:
            return found if part.view else again
        return replace(again.undecided(part.reason, part.advice), notes=())

    def on_observed_data(self, because: str) -> Outcome:
        target, reference, rng = self.target, self.settings.reference, self.settings.next_rng()
        try:
            found = self._against_the_reference(self._starts_on_observed_data(rng))
        except Unavailable as why:
            trial = Trial(self.sampler, RoughStarts(target, rng), self.settings)
            reason = f"the observed data must decide, because {because}, but {why}."
            advice = f"{_GIVE_A_REFERENCE} Or else: {_NARROW_THE_PRIORS}"
            return trial.conclude(Verdict.INCONCLUSIVE, reason, advice, approximate=True, ran=False)
        if (fault := found.fault) and not fault.certain and fault.state is not None:
            # An empty group is drawn from its prior, however much data there is.
            wild = any(target.variables[name].size > 1 for name in overflowing_priors(target, rng))
            if wild or fault.extreme_start:
                found = found.excused(
                    "the priors are so vague that a right draw can overflow", _NARROW_THE_PRIORS
                )
        against = "PyMC's fit" if reference is None else "your reference"
        note = (
            f"This check is approximate: it ran on the observed data, against {against}, because {because}."
        )
        return replace(found, approximate=True, notes=(note, *found.notes))

    def _starts_on_observed_data(self, rng: np.random.Generator) -> Starts:
        """A loop that takes no start needs no fit. The user's own reference must pass as starts do."""
        if not self.sampler.takes_start and self.settings.reference is None:
            return RoughStarts(self.target, rng)
        from comparisons.validation.model.posterior import PosteriorStarts  # It loads ArviZ and nutpie.

        return PosteriorStarts(self.target, self.settings.next_rng(), self.settings.reference)

    def _against_the_reference(self, starts: Starts, *, doubt: bool = True) -> Outcome:
        trial = Trial(self.sampler, starts, self.settings, free=not self.sampler.takes_start)
        try:
            found = self._examined(trial)
        except LeftTransform:
            return trial.conclude(Verdict.INCONCLUSIVE, self._leaves_the_transform, _KEEP_THE_TRANSFORM)
        if doubt and found.disagrees and not found.fault and self.sampler.takes_start:
            # A reference that never went where the sampler finds more mass convicts nobody.
            with suppress(Fault, LeftTransform):
                with self.settings.effort.explaining():
                    _, ends = found.trial.pairs(trial.draw(_VISITS), _VISIT_LENGTH)
                if starts.mended_by({name: ends[name] for name in self.target.variables.keys() & ends}):
                    return self._against_the_reference(starts, doubt=False)
        return found

    def _second_opinion(self, first: Outcome, doubt: Doubt) -> Outcome:
        second = self.on_observed_data(doubt.reason)
        if second.disagrees:
            return second if doubt.spoils_the_diagnosis else first
        if doubt.verified:
            return second.noting(f"On simulated data it failed: {first.reason}")
        found = "finds no fault" if second.agrees else "settles nothing"
        advice = f"An approximate check on the observed data {found}. {_FIX_THE_PRIORS}"
        return first.excused(doubt.reason, advice)

    def _without_transforms(self) -> Outcome:
        """A sampler that is wrong for the model without its transforms too is simply wrong."""
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng(), free=True)
        except Unavailable as why:
            return self.on_observed_data(str(why))
        found = examine(Trial(self.sampler, starts, self.settings, free=True))
        reason = f"{self._leaves_the_transform} It is right for the model without that transform."
        return found.undecided(reason, _KEEP_THE_TRANSFORM) if found.agrees else found

    @property
    def _leaves_the_transform(self) -> str:
        names = quoted(self.target.constrained)
        return f"{self.sampler.noun} leaves the region to which the model's transform confines {names}."


def on_own_data(trial: Trial, because: str) -> tuple[OwnDataLook | None, Outcome | None]:
    """A quick look, where one can be had; and unless that clears the sampler, a check against a fit."""
    look = look_at_own_data(trial) if is_quick(trial) else None
    if look and look.clears(trial.settings.tolerance):
        return look, None
    coarse = replace(trial.settings, tolerance=OWN_DATA_TOLERANCES * trial.settings.tolerance)
    return look, Strategy(trial.target, trial.sampler, coarse).on_observed_data(because)


def _on_own_data_too(first: Outcome) -> Outcome:
    """Simulated data showed no fault. The observed may have what they lack."""
    look, second = on_own_data(first.trial, "they may have what simulated data lack")
    if second and second.disagrees:
        return replace(second, reason=f"on your data, {second.reason}", advice=_ONLY_YOURS)
    if second and second.ran:
        if not second.agrees:
            return second
        look = OwnDataLook(True, second.coverage.assign(check=OWN_DATA))
    look = look or look_at_own_data(first.trial)
    if second and not look.clean:
        return second
    shown = (
        f"a shift of {look.bound:.2g} sd would have shown"
        if look.bound < 1
        else "little else could be checked"
    )
    reason = f"on simulated data {first.reason} On your own data its chains forget their start, and {shown}."
    return replace(
        first.covering(look.coverage), reason=reason if first.trial.target.observed else first.reason
    )
