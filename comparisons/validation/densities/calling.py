"""A user's log density or conditional, called at many points."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from comparisons.validation.densities.explaining import subject_of
from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.samplers.users_code import seeded_and_quiet
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import Point, Values, count, only, points_and_data, take
from comparisons.wording import show
from ppl_mixture.support.errors import InputError

# So many points are evaluated twice, to see whether it is a function of its arguments.
_REPEATED = 8
_CHANGES = "Usual causes: an argument is changed in place, as by `y -= mu`; a sum that is never reset."


@dataclass(frozen=True)
class UsersDensity:
    """The user's function, over many points."""

    target: TargetModel
    settings: CheckSettings
    block: str | None
    names: list[str]
    function: Callable[..., Any]

    def __call__(self, values: Values, may_underflow: np.ndarray | None) -> np.ndarray:
        """NaN where it raises and may: at the points that `may_underflow`, or with None at all of them."""
        results, states, data_sets = np.full(count(values), np.nan), *self._arguments(values)
        with seeded_and_quiet([self.function], self.settings.next_seed()):
            for index, (state, data) in enumerate(points_and_data(states, data_sets)):
                try:
                    returned = self.function(state, data)
                    again = self.function(state, data) if index < _REPEATED else returned
                except (Exception, SystemExit) as error:
                    fault = Fault.from_error(error)
                    if may_underflow is None or (may_underflow[index] and not fault.certain):
                        continue
                    raise fault.at(states, data_sets, index) from None
                if returned is not None or may_underflow is not None:
                    value = values[self.names[0]][index]
                    results[index], second = self._number(returned, value), self._number(again, value)
                    if not np.isclose(results[index], second, 1e-9, 1e-9, equal_nan=True):
                        raise Fault("gives another value when called again with the same arguments", _CHANGES)
        return results

    def _arguments(self, values: Values) -> tuple[Values, Values]:
        return only(values, self.target.variables), self.target.data(values)

    def given(self, values: Values, index: int | np.intp) -> tuple[Point, Point]:
        """The state and the data with which it is called at one point."""
        return next(points_and_data(*self._arguments(take(values, [index]))))

    def _number(self, returned: Any, value: np.ndarray) -> float:
        log_density = getattr(returned, "logpmf", None) or getattr(returned, "logpdf", None)
        with suppress(TypeError, ValueError):
            terms = log_density(value) if log_density and len(self.names) == 1 else returned
            numbers = np.asarray(terms, float)
            if returned is not None and numbers.size in (1, np.size(value)):
                return float(numbers.sum())
        raise InputError(
            f"{subject_of(self.block).capitalize()} returned {show(returned)}. It must return the log "
            "density at `state` as a number; a conditional may also return a frozen SciPy distribution."
        )

    def reads_only_the_log(self, points: Values, name: str) -> bool:
        """Is it a function of the unconstrained value, with the logarithm put in front?"""
        applied = []

        class Watched(np.ndarray):
            def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
                applied.append(ufunc)
                return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

        state, data = self.given(points, 0)
        with suppress(Exception), seeded_and_quiet([self.function], self.settings.next_seed()):
            self.function(state | {name: np.asarray(state[name]).view(Watched)}, data)
        return set(applied) == {np.log}
