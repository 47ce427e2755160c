"""The mixture that runs record about themselves, for a comparison that is given no model."""

from collections.abc import Sequence

import numpy as np

from comparisons.agreement.align import Exchangeable, KnownModel
from comparisons.analyses.mixture.known_mixture import KnownMixture, shapes_of
from comparisons.draws.runs import Run
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import recorded_mixture


def recorded_model(runs: Sequence[Run]) -> tuple[KnownModel, list[str]]:
    """What matched runs say of their model, and notes on where they contradict each other."""
    models = {run.name: model for run in runs if (model := recorded_mixture(run.record))}
    if not models:
        return KnownModel(), []
    (owner, model), variables, notes = next(iter(models.items())), runs[0].variables, []
    if any(values.shape[2:] != shapes_of(model).get(name) for name, values in variables.items()):
        return KnownModel(), []
    if any(other != model for other in models.values()):
        notes.append(f"The runs record different models or priors; the log posterior is that of {owner}'s.")
        if any(not np.array_equal(other.kinds(), model.kinds()) for other in models.values()):
            # One may come ordered where the other's labels mean something: only the unlabelled parts compare.
            return Exchangeable([name for name in model.component_unknowns if name in variables]), notes
    data = [run.observed["x"] for run in runs if run.name in models and run.observed]
    if any(
        not np.array_equal(np.sort(x), np.sort(data[0])) for x in data[1:] if not np.array_equal(x, data[0])
    ):
        notes.append("The runs record different data.")
    return KnownMixture(model, Problem.of(model, data[0]) if data else None), notes
