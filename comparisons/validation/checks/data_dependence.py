"""Signs that the observed data went into the model's constants, or into the sampler, behind our back.

`pm.Normal("mu", y.mean(), 10)` reaches us as two plain numbers. A right sampler for it may well compute
`y.mean()` itself, and would then seem wrong on every simulated data set.
"""

from dataclasses import dataclass

import numpy as np

from comparisons.validation.model.starts import placeholder_data
from comparisons.validation.model.target import Target
from comparisons.validation.user.surroundings import reachable
from comparisons.validation.user.tasks import Sampler

_MULTIPLES = np.array([1, 2, 2.5, 3, 4, 5, 10, 25, 50, 100, 1000])
# A constant with more values than this is a covariate, and matches a statistic only by chance.
_MOST_SETTINGS = 5


@dataclass(frozen=True)
class Doubt:
    reason: str
    """Completes "because ..."."""
    settled_by_observed_data: bool
    """Passing on the observed data is then all that can be asked."""


def data_dependence(target: Target, sampler: Sampler) -> Doubt | None:
    if placeholder_data(target):
        return None
    constants = {name: target.constants(name) for name in (*target.variables, *target.observed)}
    for name, y in target.observed.items():
        for owner, numbers in constants.items():
            if any(_is_made_from(number, y.astype(float)) for number in numbers):
                return Doubt(f"the distribution of `{owner}` seems to be computed from `{name}`", True)
        if any(_holds(value, y) for value in reachable(sampler.functions)):
            return Doubt(f"the sampler reads the observed `{name}` from outside its arguments", True)
    # A round number can equal a mean by chance, above all with counts, so that proves nothing.
    means = [y.mean() for y in target.observed.values() if y.size > 1 and y.mean() % 0.5 != 0]
    for name in target.variables:
        is_a_mean = any(np.isclose(number[..., None], means, 1e-9, 0).any() for number in constants[name])
        if is_a_mean or (target.depends[name] == {name} and not all(map(_is_round, constants[name]))):
            return Doubt(
                f"the prior of `{name}` has settings that may have been computed from the data", False
            )
    return None


def _holds(value: object, y: np.ndarray) -> bool:
    arraylike = isinstance(value, list) or (hasattr(value, "__array__") and not isinstance(value, type))
    try:
        return arraylike and y.size > 2 and np.array_equal(np.asarray(value), y)
    except (TypeError, ValueError):
        return False


def _is_made_from(constant: np.ndarray, y: np.ndarray) -> bool:
    if y.size < 2:
        return False
    values = np.unique(constant)
    lagged = constant.size >= max(4, y.size // 2) and any(
        np.array_equal(constant.ravel()[1:], y.ravel()[first : first + constant.size - 1])
        for first in range(3)
    )
    spreads = [y.std(), y.std(ddof=1), np.ptp(y)]
    centres = np.array(
        [y.mean(), (y.min() + y.max()) / 2, *np.quantile(y, [0, 0.25, 1 / 3, 0.5, 2 / 3, 0.75, 1])]
    )
    scales = np.abs([y.mean(), np.abs(y).max(), *spreads, *np.square(spreads)])
    scales = np.outer(scales[scales > 0], np.r_[_MULTIPLES, 1 / _MULTIPLES, np.sqrt(_MULTIPLES)]).ravel()
    if lagged or len(values) > _MOST_SETTINGS:
        return lagged
    odd = np.array([value for value in values if not _has_few_digits(value, 2)])
    return bool(np.isclose(odd[:, None], np.r_[centres, scales, 1 / scales], 1e-9, 0).any())


def _has_few_digits(value: float, digits: int) -> bool:
    return not np.isfinite(value) or bool(np.isclose(float(f"{value:.{digits}g}"), value, 1e-7, 0))


def _is_round(constant: np.ndarray) -> bool:
    """Could someone have typed these numbers, perhaps as 1 / 3, sqrt(2) or log(5)?"""
    with np.errstate(all="ignore"):
        return all(
            any(
                _has_few_digits(form, 4)
                for form in (x, 1 / x, x**2, x**-2, 3 * x, np.exp(np.clip(x, -20, 20)))
            )
            for x in np.unique(constant)[:100]
        )
