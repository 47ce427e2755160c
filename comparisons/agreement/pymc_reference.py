"""A user's PyMC model as the reference."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from comparisons.agreement.align import KnownModel, Labelling, Variables, relabelled
from comparisons.agreement.extending import derived_seed, extend
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.limits import MINIMUM_ESS
from comparisons.agreement.pymc_support import Support
from comparisons.agreement.references import Reference
from comparisons.agreement.results import Diagnosis
from comparisons.draws.axes import axes_from
from comparisons.draws.reading import as_run
from comparisons.draws.runs import Run
from ppl_mixture.reference.any_model import WARMUP, ModelFitter, labels_of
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


class ModelReference(Reference, KnownModel):
    def __init__(self, model: pm.Model) -> None:
        self.model, self._fitter = self, ModelFitter(model)
        self.free = self._fitter.free
        variables = [*model.free_RVs, *model.deterministics, *model.observed_RVs]
        tensors = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in variables]
        sizes = pytensor.function([], [tensor.shape for tensor in tensors], mode="FAST_COMPILE")()
        shapes = {rv.name: tuple(size.tolist()) for rv, size in zip(variables, sizes, strict=True)}
        self.shapes = {name: shapes[name] for name in self._fitter.names}
        self._numbers = sum(int(np.prod(shape)) for shape in shapes.values())
        self.axes = axes_from(*labels_of(model, self.shapes))
        self._support = Support(self._fitter)

    def consider(self, runs: Sequence[Run], seed: int) -> None:
        for run in runs:
            self._support.refuse_labels_from_one(run)
        for run in (run for run in runs if run.finite):
            free = {name: np.concatenate(run.variables[name]) for name in self.free if name in run.variables}
            self._fitter.consider(free, derived_seed(seed, "consider"))

    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        def fit(*, draws: int, thin: int, seed: int) -> xr.DataTree:
            size = RunSize(draws, WARMUP * (1 + again))
            return self._fitter.fit(
                size, seed, thin, _SUREST_ACCEPTANCE if again else _ACCEPTANCE, list(names)
            )

        def diagnose(tree: xr.DataTree) -> Diagnosis:
            run = as_run("reference", tree)
            run = run.only([name for name in names if name in run.variables])
            return own_gates(relabelled([run], self, run.variables)[0])

        if self._fitter.sampler.name == "pymc":
            elements = sum(int(np.prod(self.shapes[name])) for name in self._fitter.graph.discrete)
            pilot, goal = fit(draws=_COMPOUND_PILOT, thin=1, seed=seed), _COMPOUND_SHARE * goal
            longest = _COMPOUND_ITERATIONS / (1 + elements / _ELEMENTS_TO_DOUBLE)
        else:
            pilot = fit(draws=round(goal / _NUTS_ESS_TO_A_DRAW), thin=1, seed=seed)
            gradients = float(pilot["sample_stats"]["n_steps"].sum("chain").mean())
            longest = _NUTS_WORK / gradients / (self._numbers + _GRADIENT_OVERHEAD)
        return extend(pilot, fit, diagnose, goal, longest, seed, least=MINIMUM_ESS)[0]

    def weighed(self, run: Run) -> Run:
        return self._support.with_density(run)

    def labelling(self, variables: Variables) -> Labelling | None:
        symmetry = self._fitter.symmetry
        if symmetry is None or not symmetry.parameters(variables):
            return None
        return Labelling(symmetry.parameters, symmetry.permute, unpredictable=list(symmetry.unpredictable))
