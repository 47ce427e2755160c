"""Every check of a sampler, in order. Each takes the outcome so far, and may overturn it."""

from collections.abc import Callable
from dataclasses import fields, replace

from comparisons.validation.default_start_and_types import whatever_the_types, with_its_default_start
from comparisons.validation.fewer_observations import with_fewer_observations
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import Validation
from comparisons.validation.samplers.protocol import Sampler
from comparisons.validation.settings import CheckSettings
from comparisons.validation.strategy import Strategy


def check_sampler(
    target: TargetModel, sampler_for: Callable[[TargetModel], Sampler], settings: CheckSettings
) -> Validation:
    """`sampler_for` adapts the user's code to a model: this one, or the same for fewer observations."""
    whole = Strategy(target, sampler_for(target), settings).outcome()
    outcome = with_fewer_observations(whole, sampler_for)
    outcome = with_its_default_start(outcome)
    outcome = whatever_the_types(outcome, whole.trial)
    result = Validation(**{field.name: getattr(outcome, field.name) for field in fields(Validation)})
    spent, to_explain = round(settings.effort.transitions), round(settings.effort.to_explain)
    return replace(result, transitions=spent - to_explain, locating_transitions=to_explain)
