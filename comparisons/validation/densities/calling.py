"""A user's log density or conditional, called at many points."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from comparisons.validation.invariance.impossible_values import Fault, fault_of
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, points_and_data, take
from comparisons.validation.samplers.protocol import Stopped
from comparisons.validation.samplers.signatures import Adapted
from comparisons.validation.samplers.users_code import seeded_and_quiet
from comparisons.validation.settings import CheckSettings
from comparisons.wording import show
from ppl_mixture.support.errors import InputError

_REPEATED = 8
_NOT_A_FUNCTION = (
    "Usual causes: an array of theirs is changed in place, as by `y -= mu`; a sum that is never reset."
)


def subject_of(block: str | None) -> str:
    return "the log density" if block is None else f"the conditional of `{block}`"


@dataclass(frozen=True)
class UsersDensity:
    """The user's function, over many points."""

    target: TargetModel
    settings: CheckSettings
    block: str | None
    names: list[str]
    function: Adapted

    def __call__(self, values: Values, may_underflow: np.ndarray | None) -> np.ndarray:
        """NaN where it raises and may: at the points that `may_underflow`, or with None at all of them."""
        results = np.full(count(values), np.nan)
        with seeded_and_quiet([self.function.function], self.settings.next_seed()):
            for index, (state, data) in enumerate(as_given(self.target, values)):
                try:
                    returned = self.function(state, data)
                    again = self.function(state, data) if index < _REPEATED else returned
                except (Exception, SystemExit) as error:
                    stop = Stopped.by(error, index)
                    if may_underflow is None or (stop.numerical and may_underflow[index]):
                        continue
                    fault = fault_of(stop, *next(as_given(self.target, take(values, [index]))))
                    fault.block = self.block
                    raise fault from None
                if returned is not None or may_underflow is not None:
                    results[index], second = (
                        self._number(x, values[self.names[0]][index]) for x in (returned, again)
                    )
                    if not np.isclose(results[index], second, 1e-9, 1e-9, equal_nan=True):
                        problem = (
                            "gives another value when it is called again with the same `state` and `data`"
                        )
                        raise Fault(problem, _NOT_A_FUNCTION, block=self.block)
        return results

    def _number(self, returned: Any, value: np.ndarray) -> float:
        log_density = getattr(returned, "logpmf", None) or getattr(returned, "logpdf", None)
        try:
            numbers = np.asarray(
                log_density(value) if log_density and len(self.names) == 1 else returned, dtype=float
            )
        except (TypeError, ValueError):
            numbers = None
        if numbers is None or returned is None or numbers.size not in (1, np.size(value)):
            raise InputError(
                f"{subject_of(self.block).capitalize()} returned {show(returned)}. It must return the "
                "log density at "
                "`state` as a number; a conditional may also return a frozen SciPy distribution."
            )
        return float(numbers.sum())


def as_given(target: TargetModel, values: Values) -> Any:
    return points_and_data({name: values[name] for name in target.variables}, target.data(values))


def reads_only_the_log(mine: UsersDensity, points: Values, name: str) -> bool:
    """Is it a function of the unconstrained value, with the logarithm put in front?"""
    applied = []

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            applied.append(ufunc)
            return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    state, data = next(as_given(mine.target, points))
    with suppress(Exception), seeded_and_quiet([mine.function.function], mine.settings.next_seed()):
        mine.function(state | {name: np.asarray(state[name]).view(Watched)}, data)
    return set(applied) == {np.log}
