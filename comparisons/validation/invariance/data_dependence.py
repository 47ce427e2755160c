"""Signs that the observed data went into the model's constants, or into the sampler, behind our back.

`pm.Normal("mu", y.mean(), 10)` reaches us as two plain numbers. A right sampler for it may well compute
`y.mean()` itself, and would then seem wrong on every simulated data set.
"""

from dataclasses import dataclass

import numpy as np

from comparisons.validation.invariance.probes import blind_to_the_data, minds_the_order
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.starts import placeholder_data
from comparisons.validation.model.values import flat
from comparisons.validation.samplers.users_code import reachable

_MULTIPLES = np.array([1, 2, 2.5, 3, 4, 5, 10, 25, 50, 100, 1000])
# A constant with more values than this is a covariate, and matches a statistic only by chance.
_MOST_SETTINGS = 5
_DATA_SETS = 200
# A match that this share of simulated data sets has too is no sign of anything.
_BY_CHANCE = 0.15
_MOSTLY = 0.99


@dataclass(frozen=True)
class Doubt:
    reason: str
    """Completes "because ..."."""
    verified: bool
    """Passing on the observed data is then all that can be asked. A guess leads to "inconclusive" at best."""
    spoils_the_diagnosis: bool = False
    """If it fails on the observed data too, only that failure describes the real mistake."""


def data_dependence(trial: Trial) -> Doubt | None:
    if placeholder_data(trial.target):
        return None
    doubts = [*in_the_model(trial), *_in_the_sampler(trial), *_in_their_form(trial)]
    return max(doubts, key=lambda doubt: doubt.verified, default=None)


def in_the_model(trial: Trial) -> list[Doubt]:
    target, doubts = trial.target, []
    constants = {name: target.constants(name) for name in (*target.variables, *target.observed)}
    for name, y in target.observed.items():
        if y.size < 2:
            continue
        simulated = trial.starts.sample[name][: 0 if trial.starts.one_data_set else _DATA_SETS]
        data_sets = np.vstack([y.ravel(), flat(simulated)]).astype(float)
        plain, of_the_mean, scaled = _statistics(data_sets)
        for owner, arrays in constants.items():
            made_from = f"the distribution of `{owner}` is computed from `{name}`"
            if any(_is_a_function_of(array, y) for array in arrays):
                doubts.append(Doubt(f"the distribution of `{owner}` may be computed from `{name}`", False))
            if any(_is_a_lag(array, y) for array in arrays):
                doubts.append(Doubt(made_from, True, True))
            settings = [
                x for array in arrays if len(values := np.unique(array)) <= _MOST_SETTINGS for x in values
            ]
            for value in settings:
                if not _could_be_typed(value, 2) and _rare(np.isclose(scaled, value, 1e-9, 0)):
                    doubts.append(Doubt(made_from, True, True))
                elif (
                    owner in target.variables
                    and abs(value) not in (0, 1)
                    and _rare(np.c_[_rounds_to(plain, value), np.isclose(of_the_mean, value, 1e-7, 0)])
                ):
                    doubts.append(
                        Doubt(f"the {value:g} in the prior of `{owner}` may come from `{name}`", False)
                    )
    for name in target.variables:
        settings = constants[name] if target.depends[name] == {name} else []
        numbers = (x for array in settings for x in np.unique(array)[:100])
        if not all(_could_be_typed(x, 4) for x in numbers):
            doubts.append(Doubt(f"the prior of `{name}` has settings that may come from the data", False))
    return doubts


def _in_the_sampler(trial: Trial) -> list[Doubt]:
    target = trial.target
    blind, informed = blind_to_the_data(trial)
    outside = reachable(trial.sampler.functions)
    held = any(_holds(value, y) for value in outside for y in target.observed.values())
    if blind:
        reason = f"its draws of `{blind[0]}` do not read `data`, and may have the observations from elsewhere"
        return [Doubt(reason, held or blind == informed, held)]
    return [Doubt("the sampler may read the observations from outside its arguments", False)] * held


def _in_their_form(trial: Trial) -> list[Doubt]:
    """A sampler may rely on how its user's data were prepared, which the model does not say."""
    doubts = []
    for name, y in trial.target.observed.items():
        data_sets = np.vstack([y.ravel(), flat(trial.starts.sample[name][:_DATA_SETS])]).astype(float)
        forms = {
            "only 0 and 1": np.isin(data_sets, (0, 1)).all(axis=1),
            "standardised": (np.abs(data_sets.mean(axis=1)) < 1e-9)
            & np.isclose(data_sets.std(axis=1), 1, 1 / y.size),
            "sorted": (np.diff(data_sets) >= 0).all(axis=1),
        }
        doubts += [
            Doubt(f"your `{name}` is {form}, and the simulated data are not", False)
            for form, holds in forms.items()
            if y.size > 2
            and holds[0]
            and holds[1:].mean() < _MOSTLY
            and (form != "sorted" or minds_the_order(trial, name))
        ]
    return doubts


def _statistics(data_sets: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row per data set: what people round, what they make of a mean, and all that they put into priors."""
    mean, sd, span = data_sets.mean(axis=1), data_sets.std(axis=1), np.ptp(data_sets, axis=1)
    quantiles = np.quantile(data_sets, [0.5, 0, 1, 0.25, 1 / 3, 2 / 3, 0.75], axis=1)
    spreads = np.array([sd, data_sets.std(axis=1, ddof=1), span])
    scales = np.vstack([np.abs(mean), np.abs(data_sets).max(axis=1), spreads, spreads**2])
    scales = np.multiply.outer(np.r_[_MULTIPLES, 1 / _MULTIPLES, np.sqrt(_MULTIPLES)], scales).reshape(
        -1, len(mean)
    )
    with np.errstate(all="ignore"):
        of_the_mean = np.vstack([1 / mean, np.log(mean), np.log(mean / (1 - mean))])
        everything = np.vstack([mean, quantiles[1] + span / 2, quantiles, scales, 1 / scales, of_the_mean])
    return np.vstack([mean, quantiles[0]]).T, of_the_mean.T, everything.T


def _rare(matches: np.ndarray) -> bool:
    """The observed data, in the first row, match in some column, and simulated data seldom do."""
    found = matches.any(axis=1)
    return bool(found[0] and found[1:].sum() <= _BY_CHANCE * (len(found) - 1))


def _rounds_to(statistics: np.ndarray, value: float) -> np.ndarray:
    return np.any(
        [np.isclose(statistics.round(digits), value, 1e-7, 0) for digits in range(-3, 4)], axis=0
    ) & (np.abs(statistics - value) <= 0.1 * np.abs(value) + 0.5 * (abs(value) < 10))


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
    with np.errstate(all="ignore"):
        ratios = [constant / np.abs(y) ** float(power) for power in (1, 2, 0.5, -0.5, -1, -2)]
    return any(np.ptp(ratio[y != 0]) <= 1e-6 * np.abs(ratio[y != 0]).min() for ratio in ratios)


def _could_be_typed(value: float, digits: int) -> bool:
    """Has it so few digits, perhaps as 1 / 3, sqrt(10) or log(5)?"""
    with np.errstate(all="ignore"):
        x = np.float64(value)
        forms = (x, 1 / x, x**2, x**-2, 3 * x, np.exp(np.clip(x, -20, 20)) if abs(x) < 20 else x)
    return any(
        not np.isfinite(form) or np.isclose(float(f"{form:.{digits}g}"), form, 1e-7, 0) for form in forms
    )
