"""Do draws lie in a PyMC model's support, as far as their digits can tell, and at what density?"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from comparisons.draws.precision import SUM_TO_ONE, Precision
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing
from ppl_mixture.reference.any_model import ModelFitter
from ppl_mixture.reference.general.graph import Point
from ppl_mixture.reference.general.summing_out import bounds_of
from ppl_mixture.support.errors import InputError

# A repair may move an element by this many rounding steps, for each element that a constraint may sum over.
_STEPS = 4
# So many draws are repaired before the rest, which is not worth doing if one of them cannot be.
_FIRST_REPAIRS = 20


class Support:
    def __init__(self, fitter: ModelFitter) -> None:
        self._fitter, self._graph, model = fitter, fitter.graph, fitter.model
        self._transforms = {
            rv.name: getattr(model.rvs_to_transforms[rv], "name", None) for rv in model.free_RVs
        }
        self._bounds = {
            name: ends for name in self._graph.discrete if (ends := bounds_of(self._graph, name)) is not None
        }

    def refuse_labels_from_one(self, run: Run) -> None:
        for name, (low, high) in self._bounds.items():
            values = np.asarray(run.variables.get(name, low))
            if (values > high).any() and not low.any() and ((values >= 1) & (values <= high + 1)).all():
                raise InputError(
                    f"In {run.name}, {name} runs from {values.min():g} to {values.max():g}, but the model's "
                    f"runs from 0 to {high.max()}. JAGS, Stan and R count labels from 1, and PyMC from 0: "
                    "subtract 1."
                )

    def with_density(self, run: Run) -> Run:
        """The run with how it leaves the support, or, given every free variable, with its log posterior."""
        free = self._fitter.free
        if outside := self._out_of_bounds(run):
            return replace(run, outside=outside)
        if not all(name in run.variables for name in free):
            return run
        flat = {
            name: np.concatenate(_as_stored(run.variables[name], self._transforms[name])) for name in free
        }
        lp = self._fitter.log_density(flat)
        for rows in np.split(np.flatnonzero(~(lp > -np.inf)), [_FIRST_REPAIRS]):
            if len(rows):
                lp[rows] = self._fitter.log_density(self._repaired(run, flat, rows))
                if not (lp[rows] > -np.inf).all():
                    break
        if not (beyond := ~(lp > -np.inf).reshape(run.shape)).any():
            return replace(run, derived=run.derived | {LP: np.minimum(lp, 1e300).reshape(run.shape)})
        chain, draw = np.argwhere(beyond)[0]
        values = [
            f"{name} = {np.array2string(run.variables[name][chain, draw], precision=4, threshold=6)}"
            for name in free
        ]
        outside = (
            f"{beyond.sum():,} of its draws lie outside the model's support, first chain {chain}, "
            f"draw {draw}, with {listing(values, 6)}"
        )
        return replace(run, outside=outside)

    def _repaired(self, run: Run, flat: Point, rows: np.ndarray) -> Point:
        """The nearest draws that meet the model's bounds and sums, where rounding explains the gap.

        A step inwards undoes rounding across a bound, and a round trip through the model's transforms
        restores constraints such as a zero sum.
        """
        inwards, allowed = {}, {}
        for name, values in flat.items():
            steps = Precision.of(run.variables[name]).step(values[rows]) * (name not in self._graph.discrete)
            inwards[name] = values[rows] + steps * np.sign(np.median(values, axis=0) - values[rows])
            allowed[name] = _STEPS * steps.reshape(len(rows), -1).sum(axis=1)
        repaired = {name: values.copy() for name, values in inwards.items()}
        for row in range(len(rows)):
            point = self._graph.to_values({name: values[row] for name, values in inwards.items()})
            for name, values in zip(self._graph.natural, self._natural(point), strict=True):
                if np.abs(values - inwards[name][row]).max() <= allowed[name][row]:
                    repaired[name][row] = values
        return repaired

    @cached_property
    def _natural(self) -> Callable[[Point], list[np.ndarray]]:
        return self._graph.function(list(self._graph.natural.values()))

    def _out_of_bounds(self, run: Run) -> str | None:
        outside = "outside the model's support"
        for name, values in run.variables.items():
            if name in self._graph.discrete and (values % 1).any():
                return f"{name} takes values that are not whole numbers, {outside}"
            low, high = self._bounds.get(name, (-np.inf, np.inf))
            if (beyond := (values < low) | (values > high)).any():
                return f"{name} reaches {values[beyond][0]:g}, {outside}"
            transform = self._transforms.get(name)
            # The last weight is often one minus the others.
            slack = _STEPS * Precision.of(values).relative * (transform == "simplex")
            if transform in ("log", "logodds", "simplex") and values.min() < -slack:
                return f"{name} reaches {values.min():g}, {outside}, where it is positive"
            if transform in ("logodds", "simplex") and values.max() > 1 + slack:
                return f"{name} reaches {values.max():g}, {outside}, where it is at most 1"
        return None


def _as_stored(values: np.ndarray, transform: str | None) -> np.ndarray:
    """Undo what underflow, and writing few digits, do to values at the edge of their range."""
    if transform in ("log", "logodds", "simplex"):
        values = np.where(values <= 0, 1e-300, values)
    if transform == "logodds":
        values = np.where(values == 1, 1 - 1e-16, values)
    if transform == "simplex":
        totals = values.sum(axis=-1, keepdims=True)
        values = values / np.where(np.abs(totals - 1) < SUM_TO_ONE, totals, 1.0)
    return values
