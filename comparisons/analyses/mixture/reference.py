"""A `Mixture` as the reference for a user's draws."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from comparisons.agreement.references import Reference
from comparisons.analyses.mixture.known_mixture import KnownMixture, shapes_of
from comparisons.analyses.mixture.reference_fits import ReferenceFitter
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.rounding import find_step
from ppl_mixture.spec.mixture import Mixture, recorded_mixture
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import record_of


class MixtureReference(Reference):
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.shapes = shapes_of(problem.model)
        self.model, self.free = KnownMixture(problem.model, problem), problem.model.unknowns
        note = f"The model: {'; '.join(problem.model.describe())}."
        if not problem.model.rounded and (step := find_step(problem.x)):
            note += (
                f" The data lie on a grid, but count as exact here. If the sampler reads them as intervals, "
                f"give the model rounding={step:.6g}."
            )
        self.notes = [note]

    @classmethod
    def for_runs(cls, model: Mixture, data: ArrayLike | None, runs: Mapping[str, Any]) -> "MixtureReference":
        """Without `data`, take those that a run carries."""
        for run in runs.values():
            if data is None and isinstance(run, xr.DataTree) and "x" in run.children.get("observed_data", ()):
                data = np.asarray(run["observed_data"]["x"])
        if data is None:
            raise InputError("A Mixture needs its data: compare(draws, model, data=x).")
        if not model.rounding_is_given:
            # A run of ours says how it read the data. Any other sampler is taken to read them as exact.
            records = (record_of(run) for run in runs.values() if isinstance(run, xr.DataTree))
            steps = [ours.step for record in records if (ours := recorded_mixture(record))]
            model = replace(model, rounding=steps[0] if steps else 0.0)
        return cls(Problem.of(model, data))

    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        attempt = ReferenceFitter(self._problem, goal, tolerance, seed).reference(surest=again)
        assert attempt.run is not None
        self.label = Reference.label if attempt.name == "nuts" else attempt.name
        self.notes = [self.notes[0], *filter(None, [attempt.note])]
        return attempt.run
