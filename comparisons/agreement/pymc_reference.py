"""A user's PyMC model as the reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from comparisons.agreement.align import KnownModel, Labelling, Variables, relabelled
from comparisons.agreement.extending import derived_seed, extend
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.limits import MINIMUM_ESS
from comparisons.agreement.references import Reference
from comparisons.agreement.results import Diagnosis
from comparisons.draws.axes import axes_from
from comparisons.draws.precision import SUM_TO_ONE, Precision
from comparisons.draws.reading import as_run
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing
from ppl_mixture.reference.any_model import WARMUP, ModelFitter, labels_of
from ppl_mixture.reference.general.graph import Point
from ppl_mixture.reference.general.summing_out import bounds_of
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import RunSize

# The longest run: for NUTS in gradients times the numbers that each must touch, and otherwise in iterations.
_NUTS_WORK, _GRADIENT_OVERHEAD = 4e9, 300
_COMPOUND_ITERATIONS = 15_000
# PyMC's own steps run in Python: so many discrete elements double the cost of an iteration ...
_ELEMENTS_TO_DOUBLE = 100
# ... and so a run starts at this length, and settles for this share of the goal.
_COMPOUND_PILOT, _COMPOUND_SHARE = 1000, 1 / 3
# Four chains of NUTS are worth about this many effective draws for each draw of one.
_NUTS_ESS_TO_A_DRAW = 3
# A second look takes smaller steps, which seldom diverge.
_ACCEPTANCE, _SUREST_ACCEPTANCE = 0.85, 0.97
# A repair may move an element by this many rounding steps, for each element that a constraint may sum over.
_STEPS = 4
# So many draws are repaired before the rest, which is not worth doing if one of them cannot be.
_FIRST_REPAIRS = 20


class ModelReference(Reference):
    model: "_KnownPyMC"

    def __init__(self, model: pm.Model) -> None:
        self._fitter = ModelFitter(model)
        self.model, self.free = _KnownPyMC(self._fitter), self._fitter.free
        variables = [*model.free_RVs, *model.deterministics, *model.observed_RVs]
        tensors = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in variables]
        sizes = pytensor.function([], [tensor.shape for tensor in tensors], mode="FAST_COMPILE")()
        shapes = {rv.name: tuple(size.tolist()) for rv, size in zip(variables, sizes, strict=True)}
        self.shapes = {name: shapes[name] for name in self._fitter.names}
        self._numbers = sum(int(np.prod(shape)) for shape in shapes.values())
        self.axes = axes_from(*labels_of(model, self.shapes))

    def consider(self, runs: Sequence[Run], seed: int) -> None:
        for run in runs:
            self.model.refuse_labels_from_one(run)
        for run in (run for run in runs if run.finite):
            free = {name: np.concatenate(run.variables[name]) for name in self.free if name in run.variables}
            self._fitter.consider(free, derived_seed(seed, "consider"))

    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        warmup, acceptance = (2 * WARMUP, _SUREST_ACCEPTANCE) if again else (WARMUP, _ACCEPTANCE)

        def fit(*, draws: int, thin: int, seed: int) -> xr.DataTree:
            return self._fitter.fit(RunSize(draws, warmup), seed, thin, acceptance, list(names))

        def diagnose(tree: xr.DataTree) -> Diagnosis:
            run = as_run("reference", tree)
            run = run.only([name for name in names if name in run.variables])
            return own_gates(relabelled([run], self.model, run.variables)[0])

        if self._fitter.sampler.name == "pymc":
            elements = sum(int(np.prod(self.shapes[name])) for name in self._fitter.graph.discrete)
            pilot, goal = fit(draws=_COMPOUND_PILOT, thin=1, seed=seed), _COMPOUND_SHARE * goal
            longest = _COMPOUND_ITERATIONS / (1 + elements / _ELEMENTS_TO_DOUBLE)
        else:
            pilot = fit(draws=round(goal / _NUTS_ESS_TO_A_DRAW), thin=1, seed=seed)
            gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
            longest = _NUTS_WORK / gradients / (self._numbers + _GRADIENT_OVERHEAD)
        return extend(pilot, fit, diagnose, goal, longest, seed, least=MINIMUM_ESS)[0]


class _KnownPyMC(KnownModel):
    """The model's symmetry, and whether draws lie in its support as far as their digits can tell."""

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

    def weighed(self, run: Run) -> Run:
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

    def labelling(self, variables: Variables) -> Labelling | None:
        symmetry = self._fitter.symmetry
        if symmetry is None or not symmetry.parameters(variables):
            return None
        return Labelling(symmetry.parameters, symmetry.permute, unpredictable=list(symmetry.unpredictable))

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
