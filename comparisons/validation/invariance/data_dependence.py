"""Signs that the observed data went into the model's constants, or into the sampler, behind our back.

`pm.Normal("mu", y.mean(), 10)` reaches us as two plain numbers. A right sampler for it may well compute
`y.mean()` itself, and would then seem wrong on every simulated data set.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from comparisons.validation.invariance.probes import blind_to_the_data, minds_the_order
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.samplers.users_code import reachable
from comparisons.validation.values import flat

# What people multiply, or divide, a scale of their data by.
_MULTIPLES = np.array([1, 2, 2.5, 3, 4, 5, 10, 25, 50, 100, 1000])
# A constant with more values than this is a covariate, and matches a statistic only by chance.
_MOST_SETTINGS = 5
# A match that this share of so many simulated data sets has too is no sign of anything.
_BY_CHANCE, _DATA_SETS = 0.15, 200
# A form that this share of them has is the model's own.
_MOSTLY = 0.99
# The relative error of a computed statistic, and of a typed number that PyMC kept in single precision.
_COMPUTED, _TYPED = 1e-9, 1e-7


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
        data_sets = np.vstack([y.ravel(), flat(simulated)]).astype(float)
        plain, of_the_mean, scaled = _statistics(data_sets)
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
    close = np.abs(plain - value) <= 0.1 * abs(value) + 0.5 * (abs(value) < 10)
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
    return any(np.ptp(ratio[y != 0]) <= 1e-6 * np.abs(ratio[y != 0]).min() for ratio in ratios)


def _could_be_typed(value: float, digits: int) -> bool:
    """Has it so few digits, perhaps as 1 / 3, sqrt(10) or log(5)?"""
    x = np.float64(value)
    forms = (x, 1 / x, x**2, x**-2, 3 * x, np.exp(np.clip(x, -20, 20)) if abs(x) < 20 else x)
    return any(not np.isfinite(x) or np.isclose(float(f"{x:.{digits}g}"), x, _TYPED, 0) for x in forms)
