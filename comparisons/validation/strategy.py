"""Which check to trust: the exact one on simulated data, or the approximate one on the observed data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from comparisons.validation.invariance.data_dependence import Doubt, data_dependence
from comparisons.validation.invariance.early_and_late import TooWeak
from comparisons.validation.invariance.examining import Outcome, examine
from comparisons.validation.invariance.explaining import result_of
from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.own_data import TOLERANCES, Look, is_quick, look_at_own_data
from comparisons.validation.invariance.partial_states import other_reading
from comparisons.validation.invariance.reaching import reaching_on_simulated_data, reaching_the_reference
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.model.rough_starts import RoughStarts
from comparisons.validation.model.starts import (
    SimulatedStarts,
    Starts,
    Unavailable,
    overflowing_priors,
    placeholder_data,
)
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values
from comparisons.validation.samplers.protocol import Sampler
from comparisons.validation.settings import CheckSettings
from comparisons.verdict import Verdict

_VAGUE = "vague priors give simulated data far more extreme than the observed"
_NARROW_THE_PRIORS = "Narrow the priors, in both the model and the sampler, and validate again."
_GIVE_A_REFERENCE = "If you have draws of this posterior that you trust, pass them as reference=."
_VISITS, _VISIT_LENGTH = 32, 200


@dataclass(frozen=True)
class Strategy:
    target: TargetModel
    sampler: Sampler
    settings: CheckSettings
    warmup: int | None
    reference: Values | None = None
    """The user's own draws of the posterior, in place of PyMC's fit."""
    whole: bool = True
    """False: only faults are looked for, and an "agree" claims nothing about reaching the posterior."""

    def outcome(self) -> Outcome:
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng())
        except Unavailable as why:
            return self.on_observed_data(str(why))
        trial = Trial(self.target, self.sampler, starts, self.settings)
        real_data = bool(self.target.observed) and not placeholder_data(self.target)
        try:
            first = self._examined(trial, impatient=real_data and self.whole)
        except LeftTransform:
            return self._without_transforms()
        except TooWeak as why:
            return self.on_observed_data(str(why), trial.transitions)
        if first.result.verdict == Verdict.AGREE and self.whole:
            first = replace(first, result=reaching_on_simulated_data(first.trial, first.result))
            return first if placeholder_data(self.target) else self._on_own_data_too(first)
        if first.result.verdict != Verdict.DISAGREE or (first.fault and first.fault.certain):
            return first
        doubt = data_dependence(first.trial)
        extreme = bool(first.fault and first.fault.extreme_start)
        if extreme or (doubt is None and starts.vague):
            doubt = Doubt(_VAGUE, verified=extreme, spoils_the_diagnosis=extreme)
        if doubt and real_data:
            return self._second_opinion(first, doubt)
        return _unsettled(first, _VAGUE, _NARROW_THE_PRIORS) if extreme else first

    def _examined(self, trial: Trial, *, impatient: bool = False) -> Outcome:
        found = examine(trial, self.warmup, impatient=impatient, reference=self._own_reference)
        result, trial = found.result, found.trial
        if result.method == "comparison":
            return found
        if len(result.coverage) and self.whole and trial.starts.one_data_set:
            return replace(found, result=reaching_the_reference(trial, result))
        if result.verdict != Verdict.DISAGREE or not (reading := other_reading(trial)):
            return found
        again = examine(trial.with_sampler(reading.sampler, reading.view), self.warmup)
        if again.result.verdict == Verdict.DISAGREE:
            return found if reading.view else again
        reason, advice = reading.reason, reading.advice
        result = replace(again.result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice, notes=())
        return replace(again, result=result)

    def _on_own_data_too(self, first: Outcome) -> Outcome:
        """Simulated data showed no fault. The observed may have what they lack."""
        trial, result = first.trial, first.result
        look = look_at_own_data(trial) if is_quick(trial) else None
        if look is None or not look.clears(self.settings.tolerance):
            brief = replace(
                self,
                sampler=trial.sampler,
                settings=replace(self.settings, tolerance=TOLERANCES * self.settings.tolerance),
            )
            second = brief.on_observed_data("they may have what simulated data lack", trial.transitions)
            trial.transitions = second.result.transitions
            if second.result.verdict == Verdict.AGREE:
                look = Look(True, second.result.coverage.assign(check="your own data"))
            elif second.ran or not (look := look or look_at_own_data(trial)).clean:
                return _only_on_own_data(second)
        covered = (
            f"a shift of {look.bound:.2g} sd would have shown"
            if look.bound < 1
            else "little else could be checked"
        )
        own = f"On your own data its chains forget their start, and {covered}."
        result = replace(
            result,
            reason=f"on simulated data {result.reason} {own}" if self.target.observed else result.reason,
            coverage=pd.concat([result.coverage, look.coverage], ignore_index=True),
            transitions=round(trial.transitions),
        )
        return replace(first, result=result)

    @cached_property
    def _posterior(self) -> Callable[[], Any]:
        """Fits at the first call, and gives the same starts, or the same refusal, at the next."""
        found: list[Starts | Unavailable] = []

        def posterior() -> Starts:
            from comparisons.validation.model.posterior import PosteriorStarts

            try:
                found[:] = found or [PosteriorStarts(self.target, self.settings.next_rng(), self.reference)]
            except Unavailable as why:
                found.append(why)
            if isinstance(found[0], Unavailable):
                raise found[0]
            return found[0]

        return posterior

    def _own_reference(self) -> Values | None:
        if self.reference is not None:
            self._posterior()  # It must pass as starts do.
        return self.reference

    def on_observed_data(self, because: str, spent: float = 0) -> Outcome:
        rng, calibrates = self.settings.next_rng(), not self.sampler.takes_start
        try:
            starts = RoughStarts(self.target, rng) if calibrates else self._posterior()
            found = self._against_the_reference(starts, spent)
        except Unavailable as why:
            trial = Trial(self.target, self.sampler, RoughStarts(self.target, rng), self.settings)
            reason = f"the observed data must decide, because {because}, but {why}."
            advice, transitions = f"{_GIVE_A_REFERENCE} Or else: {_NARROW_THE_PRIORS}", round(spent)
            result = result_of(
                trial, Verdict.INCONCLUSIVE, reason, advice, approximate=True, transitions=transitions
            )
            return Outcome(result, trial, ran=False)
        if found.fault and found.fault.numerical:
            # An empty group is drawn from its prior, however much data there is.
            wild = [
                name for name in overflowing_priors(self.target, rng) if self.target.variables[name].size > 1
            ]
            if wild or found.fault.extreme_start:
                found = _unsettled(
                    found, "the priors are so vague that a right draw can overflow", _NARROW_THE_PRIORS
                )
        against = "PyMC's fit" if self.reference is None else "your reference"
        note = (
            f"This check is approximate: it ran on the observed data, against {against}, because {because}."
        )
        return replace(
            found, result=replace(found.result, approximate=True, notes=(note, *found.result.notes))
        )

    def _against_the_reference(self, starts: Starts, spent: float, *, doubt: bool = True) -> Outcome:
        trial = Trial(self.target, self.sampler, starts, self.settings, free=not self.sampler.takes_start)
        trial.transitions = spent
        try:
            found = self._examined(trial)
        except LeftTransform:
            return Outcome(result_of(trial, Verdict.INCONCLUSIVE, *self._transform_words()), trial)
        if (
            found.result.verdict == Verdict.DISAGREE
            and not found.fault
            and doubt
            and self.sampler.takes_start
        ):
            # A reference that never went where the sampler finds more mass convicts nobody.
            with suppress(Fault, LeftTransform):
                _, ends = found.trial.pairs(trial.draw(_VISITS), _VISIT_LENGTH)
                if self._posterior().mended_by(
                    {name: ends[name] for name in self.target.variables.keys() & ends}
                ):
                    return self._against_the_reference(starts, found.trial.transitions, doubt=False)
        return found

    def _second_opinion(self, first: Outcome, doubt: Doubt) -> Outcome:
        second = self.on_observed_data(doubt.reason, first.result.transitions)
        verdict = second.result.verdict
        first = replace(first, result=replace(first.result, transitions=second.result.transitions))
        if verdict == Verdict.DISAGREE:
            return second if doubt.spoils_the_diagnosis else first
        if doubt.verified:
            notes = (*second.result.notes, f"On simulated data it failed: {first.result.reason}")
            return replace(second, result=replace(second.result, notes=notes))
        found = "finds no fault" if verdict == Verdict.AGREE else "settles nothing"
        advice = (
            f"An approximate check on the observed data {found}. Give the priors narrow, fixed "
            "settings, and let the sampler take any `data` that the model can give."
        )
        return _unsettled(first, doubt.reason, advice)

    def _without_transforms(self) -> Outcome:
        """A sampler that is wrong for the model without its transforms too is simply wrong."""
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng(), within_transforms=False)
        except Unavailable as why:
            return self.on_observed_data(str(why))
        found = examine(Trial(self.target, self.sampler, starts, self.settings, free=True), self.warmup)
        if found.result.verdict != Verdict.AGREE:
            return found
        reason, advice = self._transform_words()
        reason += " It is right for the model without that transform."
        return replace(
            found, result=replace(found.result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)
        )

    def _transform_words(self) -> tuple[str, str]:
        names = ", ".join(f"`{name}`" for name in self.target.constrained)
        return (
            f"{self.sampler.noun} leaves the region to which the model's transform confines {names}.",
            "Remove the transform from the model, or make the sampler reject such states.",
        )


def _only_on_own_data(found: Outcome) -> Outcome:
    if found.result.verdict != Verdict.DISAGREE:
        return found
    advice = (
        "Simulated data showed no fault, so look for what only yours have: ties, zeros, outliers, or values "
        "beyond a grid, a table or a floor in the code."
    )
    return replace(
        found, result=replace(found.result, reason=f"on your data, {found.result.reason}", advice=advice)
    )


def _unsettled(failure: Outcome, because: str, advice: str) -> Outcome:
    result = failure.result
    reason, advice = (
        f"{result.reason} That may be no mistake, because {because}.",
        f"{advice} {result.advice}",
    )
    return replace(
        failure, result=replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)
    )
