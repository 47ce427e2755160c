"""A user's PyMC model as the reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from comparisons.agreement.extending import extend
from comparisons.agreement.gates import own_gates
from comparisons.agreement.labels import align_by_parameters
from comparisons.agreement.results import MINIMUM_ESS, Diagnosis
from comparisons.agreement.runs import LP, Run, as_run
from comparisons.agreement.wording import listing
from ppl_mixture.reference.any_model import WARMUP, ModelFitter
from ppl_mixture.spec.run_size import RunSize

# The longest run: for NUTS in gradients times the numbers that each must touch, and otherwise in iterations.
_NUTS_WORK, _GRADIENT_OVERHEAD = 4e9, 300
_COMPOUND_ITERATIONS = 15_000


class ModelReference:
    def __init__(self, model: pm.Model) -> None:
        self._fitter = ModelFitter(model)
        self.free: Sequence[str] = self._fitter.free
        variables = [*model.free_RVs, *model.deterministics, *model.observed_RVs]
        sizes = pytensor.function([], [variable.shape for variable in variables], mode="FAST_COMPILE")()
        shapes = {
            variable.name: tuple(size.tolist()) for variable, size in zip(variables, sizes, strict=True)
        }
        self.shapes = {name: shapes[name] for name in self._fitter.names}
        self._numbers = sum(int(np.prod(shape)) for shape in shapes.values())
        self._transforms = {
            rv.name: getattr(model.rvs_to_transforms[rv], "name", None) for rv in model.free_RVs
        }
        self._discrete = [value.name for value in model.discrete_value_vars]

    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        careful = again

        def fit(*, draws: int, thin: int, seed: int) -> xr.DataTree:
            size = RunSize(draws, WARMUP * (1 + careful))
            return self._fitter.fit(size, seed, thin, 0.97 if careful else 0.85, list(names))

        def diagnose(tree: xr.DataTree) -> Diagnosis:
            nonlocal careful
            run = as_run("reference", tree)
            diverging = run.stat("diverging")
            careful = careful or (diverging is not None and bool(diverging.mean() > 0.001))
            return own_gates(self._align([run.only([name for name in names if name in run.variables])])[0])

        if self._discrete:  # PyMC's steps for discrete variables run in Python, one element at a time
            elements = sum(int(np.prod(self.shapes[name])) for name in self._discrete)
            pilot, longest, goal = (
                fit(draws=1000, thin=1, seed=seed),
                _COMPOUND_ITERATIONS / (1 + elements / 100),
                goal / 3,
            )
        else:
            pilot = fit(draws=round(goal / 3), thin=1, seed=seed)
            gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
            longest = _NUTS_WORK / gradients / (self._numbers + _GRADIENT_OVERHEAD)
        return extend(pilot, fit, diagnose, goal, longest, seed, least=MINIMUM_ESS)[0]

    def view(self, runs: Sequence[Run]) -> list[Run]:
        checked = [self._with_density(run) if run.finite else run for run in runs]
        aligned = {
            run.name: run for run in self._align([run for run in checked if run.finite and not run.outside])
        }
        return [aligned.get(run.name, run) for run in checked]

    def _align(self, runs: list[Run]) -> list[Run]:
        symmetry = self._fitter.symmetry
        if (
            not runs
            or symmetry is None
            or not symmetry.exchangeable
            or not symmetry.parameters(runs[0].variables)
        ):
            return runs
        if dropped := [name for name in runs[0].variables if name in symmetry.unpredictable]:
            note = f"Not compared, since they depend on how the components are labelled: {listing(dropped)}."
            runs = [
                run.only([name for name in run.variables if name not in dropped]).noted(note) for run in runs
            ]
        return align_by_parameters(runs, lambda run: symmetry.parameters(run.variables), symmetry.permute)

    def _with_density(self, run: Run) -> Run:
        for name in run.variables.keys() & self._discrete:
            if (run.variables[name] % 1).any():
                return replace(
                    run,
                    outside=f"{name} takes values that are not whole numbers, outside the model's support",
                )
        if not all(name in run.variables for name in self.free):
            return replace(run, outside=self._out_of_bounds(run))
        flat = {
            name: _as_stored(run.variables[name], self._transforms[name]).reshape(-1, *self.shapes[name])
            for name in self.free
        }
        lp = self._fitter.log_density(flat).reshape(run.shape)
        if not (outside := ~(lp > -np.inf)).any():
            return replace(run, derived={LP: np.minimum(lp, 1e300)})
        chain, draw = np.argwhere(outside)[0]
        values = listing(
            [
                f"{name} = {np.array2string(run.variables[name][chain, draw], precision=4, threshold=6)}"
                for name in self.free
            ],
            6,
        )
        where = (
            f"{outside.sum():,} of its draws lie outside the model's support, first chain {chain}, "
            f"draw {draw}, with {values}"
        )
        return replace(run, outside=self._out_of_bounds(run) or where)

    def _out_of_bounds(self, run: Run) -> str | None:
        for name, values in run.variables.items():
            transform = self._transforms.get(name)
            if transform in ("log", "logodds", "simplex") and values.min() < 0:
                return f"{name} reaches {values.min():g}, outside the model's support, where it is positive"
            if transform in ("logodds", "simplex") and values.max() > 1:
                return f"{name} reaches {values.max():g}, outside the model's support, where it is at most 1"
        return None


def _as_stored(values: np.ndarray, transform: str | None) -> np.ndarray:
    """Undo what underflow, and writing few digits, do to values at the edge of their range."""
    if transform in ("log", "logodds", "simplex"):
        values = np.where(values == 0, 1e-300, values)
    if transform == "logodds":
        values = np.where(values == 1, 1 - 1e-16, values)
    if transform == "simplex":
        totals = values.sum(axis=-1, keepdims=True)
        values = values / np.where(np.abs(totals - 1) < 0.01, totals, 1.0)
    return values
