"""One trial from its first call to its verdict: the checks that suit the sampler's form, in order."""

from dataclasses import replace

from comparisons.validation.invariance.early_and_late import InvarianceCheck, NeedsTuning
from comparisons.validation.invariance.explaining import explain_fault
from comparisons.validation.invariance.passing import claim
from comparisons.validation.invariance.trial import Outcome, TooWeak, Trial
from comparisons.validation.samplers.protocol import Fault

# Calibration evaluates the density on some 200,000 rows. Past this size a fit is quicker.
_LARGEST_CALIBRATED = 1_000


def examine(trial: Trial) -> Outcome:
    try:
        return _checked(trial)
    except NeedsTuning:
        pass
    except Fault as fault:
        if trial.sampler.as_tuned() is trial.sampler:
            return explain_fault(trial, fault)
    # Nobody runs their loop without its warm-up, so only what it does with one counts.
    return examine(replace(trial, sampler=trial.sampler.as_tuned()))


def _checked(trial: Trial) -> Outcome:
    trial.sampler.try_out(trial.target, trial.starts.sample, trial.settings)
    if trial.sampler.takes_start:
        return InvarianceCheck(trial).result()
    # The comparison and calibration load ArviZ, which takes longer than most validations.
    if trial.starts.one_data_set:
        from comparisons.validation.invariance.comparison import compare_on_observed_data

        return compare_on_observed_data(trial)
    if trial.impatient and trial.target.size > _LARGEST_CALIBRATED:
        raise TooWeak("calibration would take long on data of this size")
    return _calibrated(trial)


def _calibrated(trial: Trial) -> Outcome:
    """Calibration sees only a loop's first rows, so the later ones are checked after it."""
    from comparisons.validation.invariance.calibration import Calibration

    calibration = Calibration(trial)
    first = calibration.result()
    if not first.agrees:
        return first
    late = replace(InvarianceCheck(trial).result(), ranks=first.ranks)
    if late.disagrees and not calibration.converged_at_once:
        if trial.impatient:
            raise TooWeak("the loop does not converge on every simulated data set")
        return late.excused("the loop does not converge on every data set")
    if not late.agrees:
        return late
    both = first.covering(late.coverage)
    return replace(both, reason=claim(trial, both.coverage), detectable=float(both.coverage["shift"].max()))
