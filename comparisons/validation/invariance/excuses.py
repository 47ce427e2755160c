"""Why a sampler that fails may yet be right. These are guesses, unless a `Doubt` says that it is verified.

The observed data may have gone into the model's constants, or into the sampler. `pm.Normal("mu", y.mean())`
reaches us as a plain number, and a right sampler for it may well compute `y.mean()` itself.

Or its state is not quite the model's: collapsed, label-free, or with unused values at zero. What it does not
mean is then set aside, and the check is made again. Failing that too is "disagree", and passing no "agree".
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from comparisons.validation.invariance.probes import blind_to_the_data, first_rows, minds_the_order, same_rows
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.model.labels import by_first_appearance
from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault, UserSampler
from comparisons.validation.samplers.users_code import reachable
from comparisons.validation.values import Values, flat, quoted, take

# What people multiply, or divide, a scale of their data by.
_MULTIPLES = np.array([1, 2, 2.5, 3, 4, 5, 10, 25, 50, 100, 1000])
# A constant with more values than this is a covariate, and matches a statistic only by chance.
_MOST_SETTINGS = 5
# A match that this share of so many simulated data sets has too is no sign of anything.
_BY_CHANCE, _DATA_SETS = 0.15, 200
# A form that this share of them has is the model's own.
_MOSTLY = 0.99
# The relative error of a computed statistic, of a typed number in single precision, and of a ratio of two.
_COMPUTED, _TYPED, _PROPORTIONAL = 1e-9, 1e-7, 1e-6
# People round by up to this share, or one digit to a whole number; and type no larger logarithm than this.
_ROUNDED_BY, _LARGEST_LOG = 0.1, 20
# Finding the unused elements of a variable takes one density for each.
_MOST_ELEMENTS = 200
# Below this, a person may round to a whole number, however large a share of the value that is.
_ONE_DIGIT = 10
_NEEDS_NO_LABELS = (
    "Labels that mean nothing, as in a Dirichlet process, cannot be checked. Return what needs none, such "
    "as which points share a cluster, and declare that as a Deterministic."
)


@dataclass(frozen=True)
class Doubt:
    reason: str
    """Completes "because ..."."""
    verified: bool = False
    """Passing on the observed data is then all that can be asked. A guess leads to "inconclusive" at best."""
    spoils_the_diagnosis: bool = False
    """If it fails on the observed data too, only that failure describes the real mistake."""


def data_dependence(trial: Trial) -> Doubt | None:
    if trial.target.placeholder_data:
        return None
    doubts = [*in_the_model(trial), *_in_the_sampler(trial), *_in_their_form(trial)]
    return max(doubts, key=lambda doubt: doubt.verified, default=None)


def in_the_model(trial: Trial) -> Iterator[Doubt]:
    target = trial.target
    constants = {name: target.constants(name) for name in (*target.variables, *target.observed)}
    for name, y in target.observed.items():
        if y.size < 2:
            continue
        simulated = trial.starts.sample[name][: 0 if trial.starts.one_data_set else _DATA_SETS]
        plain, of_the_mean, scaled = _statistics(np.vstack([y.ravel(), flat(simulated)], dtype=float))
        for owner, arrays in constants.items():
            certain = Doubt(f"the distribution of `{owner}` is computed from `{name}`", True, True)
            if any(_is_a_function_of(array, y) for array in arrays):
                yield Doubt(f"the distribution of `{owner}` may be computed from `{name}`")
            if any(_is_a_lag(array, y) for array in arrays):
                yield certain
            for value in (x for few in map(np.unique, arrays) if len(few) <= _MOST_SETTINGS for x in few):
                if not _could_be_typed(value, 2) and _rare(np.isclose(scaled, value, _COMPUTED, 0)):
                    yield certain
                elif owner in target.variables and _rare(_rounded_from(plain, of_the_mean, value)):
                    yield Doubt(f"the {value:g} in the prior of `{owner}` may come from `{name}`")
    for name in target.variables:
        settings = constants[name] if target.depends[name] == {name} else []
        numbers = (x for array in settings for x in np.unique(array)[:100])
        if not all(_could_be_typed(x, 4) for x in numbers):
            yield Doubt(f"the prior of `{name}` has settings that may come from the data")


def _in_the_sampler(trial: Trial) -> list[Doubt]:
    target = trial.target
    blind, informed = blind_to_the_data(trial)
    outside = reachable(trial.sampler.functions)
    held = any(_holds(value, y) for value in outside for y in target.observed.values())
    if blind:
        reason = f"its draws of `{blind[0]}` do not read `data`, and may have the observations from elsewhere"
        return [Doubt(reason, held or blind == informed, held)]
    return [Doubt("the sampler may read the observations from outside its arguments")] * held


def _in_their_form(trial: Trial) -> Iterator[Doubt]:
    """A sampler may rely on how its user's data were prepared, which the model does not say."""
    for name, y in trial.target.observed.items():
        data_sets = np.vstack([y.ravel(), flat(trial.starts.sample[name][:_DATA_SETS])]).astype(float)
        centred = np.abs(data_sets.mean(axis=1)) < _COMPUTED
        forms = {
            "only 0 and 1": np.isin(data_sets, (0, 1)).all(axis=1),
            "standardised": centred & np.isclose(data_sets.std(axis=1), 1, 1 / y.size),
            "sorted": (np.diff(data_sets) >= 0).all(axis=1),
        }
        for form, holds in forms.items():
            only_yours = y.size > 2 and holds[0] and holds[1:].mean() < _MOSTLY
            if only_yours and (form != "sorted" or minds_the_order(trial, name)):
                yield Doubt(f"your `{name}` is {form}, and the simulated data are not")


def _statistics(data_sets: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row per data set: what people round, what they make of a mean, and all that they put into priors."""
    mean, sd, span = data_sets.mean(axis=1), data_sets.std(axis=1), np.ptp(data_sets, axis=1)
    quantiles = np.quantile(data_sets, [0.5, 0, 1, 0.25, 1 / 3, 2 / 3, 0.75], axis=1)
    spreads = np.array([sd, data_sets.std(axis=1, ddof=1), span])
    scales = np.vstack([np.abs(mean), np.abs(data_sets).max(axis=1), spreads, spreads**2])
    scales = np.vstack([factor * scales for factor in (*_MULTIPLES, *1 / _MULTIPLES, *np.sqrt(_MULTIPLES))])
    of_the_mean = np.vstack([1 / mean, np.log(mean), np.log(mean / (1 - mean))])
    everything = np.vstack([mean, quantiles[1] + span / 2, quantiles, scales, 1 / scales, of_the_mean])
    return np.vstack([mean, quantiles[0]]).T, of_the_mean.T, everything.T


def _rare(matches: np.ndarray) -> bool:
    """The observed data, in the first row, match in some column, and simulated data seldom do."""
    found = matches.any(axis=1)
    return bool(found[0] and found[1:].sum() <= _BY_CHANCE * (len(found) - 1))


def _rounded_from(plain: np.ndarray, of_the_mean: np.ndarray, value: float) -> np.ndarray:
    """Which statistics would a person type as `value`? A 0 or a 1 needs no data."""
    rounds = np.any([np.isclose(plain.round(digits), value, _TYPED, 0) for digits in range(-3, 4)], axis=0)
    close = np.abs(plain - value) <= _ROUNDED_BY * abs(value) + 0.5 * (abs(value) < _ONE_DIGIT)
    return np.c_[rounds & close, np.isclose(of_the_mean, value, _TYPED, 0)] & (abs(value) not in (0, 1))


def _holds(value: object, y: np.ndarray) -> bool:
    arraylike = isinstance(value, list) or (hasattr(value, "__array__") and not isinstance(value, type))
    try:
        return arraylike and y.size > 2 and np.array_equal(np.asarray(value), y)
    except (TypeError, ValueError):
        return False


def _is_a_lag(constant: np.ndarray, y: np.ndarray) -> bool:
    """As in an autoregression, which has the series itself as a covariate."""
    columns = constant.reshape(len(constant), -1).T if constant.ndim else ()
    return any(
        len(column) >= max(4, y.size // 2) and np.ptp(column[3:]) > 0 and np.array_equal(column[3:], part)
        for column in columns
        for part in (y.ravel()[first : first + len(column) - 3] for first in range(6))
    )


def _is_a_function_of(constant: np.ndarray, y: np.ndarray) -> bool:
    """As error bars that are the root of each count."""
    if constant.shape != y.shape or len(np.unique(y)) < 3:
        return False
    ratios = [constant / np.abs(y) ** float(power) for power in (1, 2, 0.5, -0.5, -1, -2)]
    return any(np.ptp(ratio[y != 0]) <= _PROPORTIONAL * np.abs(ratio[y != 0]).min() for ratio in ratios)


def _could_be_typed(value: float, digits: int) -> bool:
    """Has it so few digits, perhaps as 1 / 3, sqrt(10) or log(5)?"""
    x = np.float64(value)
    forms = (x, 1 / x, x**2, x**-2, 3 * x, np.exp(x) if abs(x) < _LARGEST_LOG else x)
    return any(not np.isfinite(x) or np.isclose(float(f"{x:.{digits}g}"), x, _TYPED, 0) for x in forms)


@dataclass(frozen=True)
class PartialState:
    sampler: UserSampler
    reason: str
    advice: str
    view: Callable[[Values], Values] | None = None


def partial_state(trial: Trial) -> PartialState | None:
    with suppress(Fault, LeftTransform), trial.effort.explaining():
        starts, rows = trial.chains(take(trial.starts.sample, slice(16)), 16)
        return _collapsed(trial, starts, rows) or _unused_at_zero(trial, starts, rows) or _label_free(trial)
    return None


def _collapsed(trial: Trial, starts: Values, rows: Values) -> PartialState | None:
    """The step neither changes some variables nor reads them."""
    still = [name for name, x in rows.items() if (x == starts[name][:, None]).all()]
    if trial.sampler.stores_rows or len(still) in (0, len(rows)):
        return None
    part, task = copy.copy(trial.sampler), first_rows(trial, 8, 8)
    part.stored = [name for name in rows if name not in still]
    others = {name: np.roll(task.starts[name], 1, axis=0) for name in still}
    if not same_rows(part.attempt(task), part.attempt(replace(task, starts=task.starts | others))):
        return None
    reason = f"the step neither reads nor changes {quoted(still)}, like a collapsed sampler."
    advice = "If they are integrated out, hand it over as a loop that returns only what it draws: run=."
    return PartialState(part, f"{reason} What it does draw showed no fault.", advice)


def _unused_at_zero(trial: Trial, starts: Values, rows: Values) -> PartialState | None:
    """Continuous values are exactly 0 wherever nothing else depends on them."""
    target = trial.target
    if trial.quantities.density.missing:
        return None
    last = starts | take(rows, np.s_[:, -1])
    names = [
        name
        for name, variable in target.variables.items()
        if variable.kind == "real"
        and variable.size <= _MOST_ELEMENTS
        and (zero := flat(last[name]) == 0).any()
        and _unused(target, name, last)[zero].all()
    ]

    if not names:
        return None

    def view(values: Values) -> Values:
        zeroed = {name: np.where(_unused(target, name, values), 0, flat(values[name])) for name in names}
        return values | {name: x.reshape(values[name].shape) for name, x in zeroed.items()}

    reason = f"{quoted(names)} is left at 0 where it is unused, as in a reversible jump."
    advice = "The model gives an unused value its prior. Draw it from that, after everything else."
    return PartialState(trial.sampler, f"{reason} The rest showed no fault.", advice, view)


def _unused(target: TargetModel, name: str, values: Values) -> np.ndarray:
    children = [term for term, needs in target.depends.items() if name in needs and term != name]
    here, x = target.terms(values, children), values[name]
    steps = np.eye(x[0].size).reshape(-1, *x.shape[1:])
    moved = (target.terms(values | {name: x + step}, children) for step in steps)
    return np.column_stack([sum(abs(there[term] - here[term]) for term in children) == 0 for there in moved])


def _label_free(trial: Trial) -> PartialState | None:
    """Allocations come back without the components that they point to."""
    target, stored = trial.target, set(trial.sampler.stored)
    for name in stored & target.variables.keys():
        if target.model[name].owner.op.name != "categorical" or not target.variables[name].shape:
            continue
        met = {other for needs in target.depends.values() if name in needs for other in needs}
        components = met & target.variables.keys() - {name}
        if components and components.isdisjoint(stored):
            reason = f"the partition that `{name}` makes showed no fault, but its labels are not the model's."
            return PartialState(trial.sampler, reason, _NEEDS_NO_LABELS, partial(by_first_appearance, [name]))
    return None
