"""Which check to trust: the exact one on simulated data, or the approximate one on the observed data."""

from dataclasses import dataclass, replace

from comparisons.validation.checks.data_dependence import Doubt, data_dependence
from comparisons.validation.checks.explaining import explain_fault, result_of
from comparisons.validation.checks.faults import Fault, fault_of
from comparisons.validation.checks.stationarity import Stationarity, TooSlow
from comparisons.validation.checks.trial import LeftTransform, Trial
from comparisons.validation.model.quantities import points_and_data
from comparisons.validation.model.scattered import ScatteredStarts
from comparisons.validation.model.starts import (
    SimulatedStarts,
    Starts,
    Unavailable,
    overflowing_priors,
    placeholder_data,
)
from comparisons.validation.model.target import Target
from comparisons.validation.results import Validation
from comparisons.validation.settings import Settings
from comparisons.validation.user.loop import Loop
from comparisons.validation.user.sweep import Sweep
from comparisons.verdict import Verdict

_VAGUE = "vague priors give simulated data far more extreme than the observed"
_NARROW_THE_PRIORS = "Narrow the priors, in both the model and the sampler, and validate again."


@dataclass(frozen=True)
class Strategy:
    target: Target
    sampler: Sweep | Loop
    settings: Settings
    warmup: int | None

    def result(self) -> Validation:
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng())
        except Unavailable as why:
            return self._on_observed_data(str(why), simulable=False)
        trial = Trial(self.target, self.sampler, starts, self.settings)
        real_data = bool(self.target.observed) and not placeholder_data(self.target)
        try:
            result, fault = self._examine(trial, impatient=real_data)
        except LeftTransform:
            return self._without_transforms()
        except TooSlow:
            return self._on_observed_data("the sampler mixes too slowly on simulated data", earlier=trial)
        if result.verdict != Verdict.DISAGREE or (fault and fault.certain):
            return result
        doubt = data_dependence(self.target, self.sampler)
        extreme = bool(fault and fault.extreme_start)
        if doubt is None and (starts.vague or extreme):
            doubt = Doubt(_VAGUE, settled_by_observed_data=extreme)
        if doubt and real_data:
            return self._second_opinion(result, doubt)
        return _unsettled(result, _VAGUE, _NARROW_THE_PRIORS) if extreme else result

    @property
    def _calibrates(self) -> bool:
        return isinstance(self.sampler, Loop) and not self.sampler.takes_start

    def _examine(self, trial: Trial, *, impatient: bool = False) -> tuple[Validation, Fault | None]:
        try:
            if isinstance(self.sampler, Loop):
                self._try_out(self.sampler, trial.starts)
            if not self._calibrates:
                return Stationarity(trial, warmup=self.warmup or 0, impatient=impatient).result(), None
            # These two load ArviZ, which takes longer than most validations.
            if isinstance(trial.starts, SimulatedStarts):
                from comparisons.validation.checks.calibration import Calibration

                return Calibration(trial, warmup=self.warmup, impatient=impatient).result(), None
            from comparisons.validation.checks.comparison import compare_on_observed_data

            return compare_on_observed_data(trial, self.warmup), None
        except Fault as fault:
            return explain_fault(trial, fault), fault

    def _try_out(self, loop: Loop, starts: Starts) -> None:
        if stop := loop.try_out(self.target, starts.sample, self.settings.next_seed()):
            state = {name: starts.sample[name] for name in self.target.variables}
            raise fault_of(stop, *next(points_and_data(state, self.target.data(starts.sample))))

    def _on_observed_data(
        self, because: str, *, simulable: bool = True, earlier: Trial | None = None
    ) -> Validation:
        from comparisons.validation.model.posterior import PosteriorStarts

        rng = self.settings.next_rng()
        try:
            starts: Starts = (ScatteredStarts if self._calibrates else PosteriorStarts)(self.target, rng)
        except Unavailable as why:
            trial = earlier or Trial(
                self.target, self.sampler, ScatteredStarts(self.target, rng), self.settings
            )
            reason = f"the exact check is impossible because {because}, and {why}."
            return result_of(trial, Verdict.INCONCLUSIVE, reason, _NARROW_THE_PRIORS, approximate=True)
        trial = Trial(self.target, self.sampler, starts, self.settings, free=self._calibrates)
        trial.simulable = simulable
        try:
            result, fault = self._examine(trial)
        except LeftTransform:
            result, fault = result_of(trial, Verdict.INCONCLUSIVE, *self._transform_words()), None
        if fault and fault.numerical:
            # An empty group is drawn from its prior, however much data there is.
            wild = [
                name for name in overflowing_priors(self.target, rng) if self.target.variables[name].size > 1
            ]
            if wild or fault.extreme_start:
                excuse = "the priors are so vague that a right draw can overflow"
                result = _unsettled(result, excuse, _NARROW_THE_PRIORS)
        note = (
            f"This check is approximate: it ran on the observed data, against PyMC's fit, because {because}."
        )
        spent = round(earlier.transitions) if earlier else 0
        return replace(
            result, approximate=True, transitions=result.transitions + spent, notes=(note, *result.notes)
        )

    def _second_opinion(self, first: Validation, doubt: Doubt) -> Validation:
        second = self._on_observed_data(doubt.reason)
        transitions = first.transitions + second.transitions
        if second.verdict == Verdict.DISAGREE:
            # If the data went into the model, only the second describes the real mistake.
            return replace(second if doubt.settled_by_observed_data else first, transitions=transitions)
        if doubt.settled_by_observed_data:
            note = f"On simulated data it failed: {first.reason}"
            return replace(second, transitions=transitions, notes=(*second.notes, note))
        found = "finds no fault" if second.verdict == Verdict.AGREE else "settles nothing"
        advice = f"An approximate check on the observed data {found}. Give the priors narrow, fixed settings."
        return replace(_unsettled(first, doubt.reason, advice), transitions=transitions)

    def _without_transforms(self) -> Validation:
        """A sampler that is wrong for the model without its transforms too is simply wrong."""
        try:
            starts = SimulatedStarts(self.target, self.settings.next_rng(), within_transforms=False)
        except Unavailable as why:
            return self._on_observed_data(str(why), simulable=False)
        result, _ = self._examine(Trial(self.target, self.sampler, starts, self.settings, free=True))
        if result.verdict != Verdict.AGREE:
            return result
        reason, advice = self._transform_words()
        reason += " It is right for the model without that transform."
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)

    def _transform_words(self) -> tuple[str, str]:
        names = ", ".join(f"`{name}`" for name in self.target.constrained)
        return (
            f"{self.sampler.noun} leaves the region to which the model's transform confines {names}.",
            "Remove the transform from the model, or make the sampler reject such states.",
        )


def _unsettled(failure: Validation, because: str, advice: str) -> Validation:
    reason = f"{failure.reason} That may be no mistake, because {because}."
    return replace(failure, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=f"{advice} {failure.advice}")
