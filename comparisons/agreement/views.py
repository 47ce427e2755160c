"""Bringing runs to a common footing when no model is given, from what the runs themselves say."""

from collections.abc import Sequence

import numpy as np

from comparisons.agreement.labels import align_by_parameters, permuting
from comparisons.agreement.matching import in_common
from comparisons.agreement.mixture_view import shapes_of, view_as_mixture
from comparisons.agreement.rounding import rounded_alike
from comparisons.draws.runs import Run
from comparisons.wording import listing
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import recorded_mixture
from ppl_mixture.support.errors import InputError


def aligned(runs: Sequence[Run], exchangeable: Sequence[str] | None = None) -> tuple[list[Run], list[str]]:
    """The runs ready to be judged, and notes on them all."""
    runs = rounded_alike(in_common(runs))
    models = {run.name: model for run in runs if (model := recorded_mixture(run.record))}
    if exchangeable is not None or not models:
        return _aligned_by_names(
            runs, [exchangeable] if isinstance(exchangeable, str) else list(exchangeable or ())
        ), []

    model = next(iter(models.values()))
    notes: list[str] = []
    shapes = shapes_of(model)
    if any(values.shape[2:] != shapes.get(name) for name, values in runs[0].variables.items()):
        return runs, notes
    data = [x for run in runs if (x := _observed(run)) is not None]
    if any(other != model for other in models.values()):
        notes.append(
            "The runs record different models or priors; "
            f"the log posterior is that of {next(iter(models))}'s."
        )
        if any(not np.array_equal(other.kinds(), model.kinds()) for other in models.values()):
            # One may come ordered where the other's labels mean something: only the unlabelled parts compare.
            return _aligned_by_names(
                runs, [name for name in model.component_unknowns if name in runs[0].variables]
            ), notes
    if any(
        not np.array_equal(np.sort(x), np.sort(data[0])) for x in data[1:] if not np.array_equal(x, data[0])
    ):
        notes.append("The runs record different data.")
    return view_as_mixture(runs, model, Problem.of(model, data[0]) if data else None), notes


def _observed(run: Run) -> np.ndarray | None:
    if run.source is None or "mixture" not in run.record or "observed_data" not in run.source.children:
        return None
    return np.asarray(run.source["observed_data"]["x"].values)


def _aligned_by_names(runs: list[Run], names: list[str]) -> list[Run]:
    variables = runs[0].variables
    if (
        not all(name in variables and variables[name].ndim > 2 for name in names)
        or len({variables[name].shape[-1] for name in names}) > 1
    ):
        found = listing([f"{name} {values.shape[2:]}" for name, values in variables.items()], 12)
        raise InputError(
            f"exchangeable={names} must name variables whose last axis is the component. "
            f"The runs have {found}."
        )
    finite = [run for run in runs if run.finite]
    if not names or not finite:
        return runs

    def parameters(run: Run) -> list[np.ndarray]:
        arrays = [run.variables[name].reshape(*run.shape, -1, variables[name].shape[-1]) for name in names]
        return [array[:, :, row] for array in arrays for row in range(array.shape[2])]

    done = {run.name: run for run in align_by_parameters(finite, parameters, permuting(names))}
    return [done.get(run.name, run) for run in runs]
