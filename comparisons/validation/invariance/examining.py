"""One trial from its first call to its verdict: the checks that suit the sampler's form, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from comparisons.validation.invariance.early_and_late import InvarianceCheck, NeedsTuning, TooWeak
from comparisons.validation.invariance.explaining import claim, explain_fault
from comparisons.validation.invariance.impossible_values import Fault, fault_of
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.values import Values, points_and_data
from comparisons.validation.results import Validation
from comparisons.validation.samplers.loop import Loop
from comparisons.verdict import Verdict

# Calibration evaluates the density on some 200,000 rows. Past this size a fit is quicker.
_LARGEST_CALIBRATED = 1_000


@dataclass(frozen=True)
class Outcome:
    result: Validation
    trial: Trial
    fault: Fault | None = None
    ran: bool = True
    """False: there were no starts to run from."""


def examine(
    trial: Trial,
    warmup: int | None,
    *,
    impatient: bool = False,
    reference: Callable[[], Values | None] = lambda: None,
) -> Outcome:
    """`impatient`: raise TooWeak rather than end without the power. `reference` gives the user's own."""
    try:
        return Outcome(_checked(trial, warmup, impatient, reference), trial)
    except NeedsTuning:
        pass
    except Fault as fault:
        if trial.sampler.as_tuned() is trial.sampler:
            return Outcome(explain_fault(trial, fault), trial, fault)
    # Nobody runs their loop without its warm-up, so only what it does with one counts.
    return examine(
        trial.with_sampler(trial.sampler.as_tuned()), warmup, impatient=impatient, reference=reference
    )


def _checked(
    trial: Trial, warmup: int | None, impatient: bool, reference: Callable[[], Values | None]
) -> Validation:
    sampler, sample = trial.sampler, trial.starts.sample
    if isinstance(sampler, Loop) and (
        stop := sampler.try_out(trial.target, sample, trial.settings.next_seed())
    ):
        state = {name: sample[name] for name in trial.target.variables}
        raise fault_of(stop, *next(points_and_data(state, trial.target.data(sample))))
    if sampler.takes_start:
        return InvarianceCheck(trial, warmup=warmup or 0, impatient=impatient).result()
    # These two load ArviZ, which takes longer than most validations.
    if trial.starts.one_data_set:
        from comparisons.validation.invariance.comparison import compare_on_observed_data

        return compare_on_observed_data(trial, warmup, reference())
    if impatient and trial.target.size > _LARGEST_CALIBRATED:
        raise TooWeak("calibration would take long on data of this size")
    return _calibrated(trial, warmup, impatient)


def _calibrated(trial: Trial, warmup: int | None, impatient: bool) -> Validation:
    """Calibration sees only a loop's first rows, so the later ones are checked after it."""
    from comparisons.validation.invariance.calibration import Calibration

    calibration = Calibration(trial, warmup=warmup, impatient=impatient)
    first = calibration.result()
    if first.verdict != Verdict.AGREE:
        return first
    late = InvarianceCheck(trial, warmup=warmup or 0, impatient=impatient).result()
    if late.verdict == Verdict.DISAGREE and not calibration.converged_at_once:
        if impatient:
            raise TooWeak("the loop does not converge on every simulated data set")
        reason = (
            f"{late.reason} That may be no mistake, because the loop does not converge on every data set."
        )
        return replace(late, verdict=Verdict.INCONCLUSIVE, reason=reason, ranks=first.ranks)
    if late.verdict != Verdict.AGREE:
        return replace(late, ranks=first.ranks)
    coverage = pd.concat([first.coverage, late.coverage], ignore_index=True)
    return replace(
        first,
        reason=claim(trial.sampler.noun, coverage),
        coverage=coverage,
        detectable=float(coverage["shift"].max()),
        transitions=late.transitions,
    )
