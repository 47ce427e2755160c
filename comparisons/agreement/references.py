"""A user's draws against a reference that we fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import xarray as xr

from comparisons.agreement.extending import derived_seed, goal_for, good_enough
from comparisons.agreement.judging import judge
from comparisons.agreement.matching import fit_to_shapes, in_common
from comparisons.agreement.results import Comparison
from comparisons.agreement.runs import Run, Shapes, as_run
from comparisons.agreement.wording import listing
from comparisons.verdict import Verdict

REFERENCE = "PyMC"
_LONGER_REFERENCE = (
    "The reference has spent its own budget. For a longer one, fit it yourself with "
    "`ppl_mixture.fit_model(model, draws=...)`, and compare the two runs. PyMC is far faster with "
    "discrete variables summed out, as in pm.Mixture."
)


class Reference(Protocol):
    shapes: Shapes
    """Of every variable that draws may hold."""
    free: Sequence[str]

    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        """A run with an ESS near `goal`. `again` asks for a second opinion, by the surest method there is."""

    def view(self, runs: Sequence[Run]) -> list[Run]:
        """Check the support, align the labels, and recompute the log posterior."""


def _worth_another_look(result: Comparison) -> bool:
    """A small difference may be a rare state that the reference has not yet visited in due proportion."""
    found = result.differences[result.differences["differs"]]
    small = not found.empty and found["size"].abs().max() < 2 * result.tolerance
    return (
        small
        and result.verdict != Verdict.AGREE
        and all(diagnosis.passed for diagnosis in result.diagnoses.values())
    )


def against_reference(
    runs: Sequence[Run], reference: Reference, tolerance: float, level: float, seed: int
) -> Comparison:
    runs = in_common([fit_to_shapes(run, reference.shapes, "the model", reference.free) for run in runs])
    names = list(runs[0].variables)
    label = REFERENCE if all(run.name != REFERENCE for run in runs) else f"{REFERENCE} reference"
    notes = []
    if absent := [name for name in reference.free if name not in names]:
        notes.append(
            f"The draws lack the model's {listing(absent, 8)}, so only {listing(names, 8)} could be compared."
        )

    def look(goal: float, again: bool) -> Comparison:
        fitted = as_run(label, reference.fit(names, goal, tolerance, derived_seed(seed, again), again))
        fitted = fitted.only([name for name in names if name in fitted.variables])
        # Two looks are allowed, so each has half the error rate.
        return judge(
            reference.view([*(run.only(list(fitted.variables)) for run in runs), fitted]),
            tolerance,
            level / 2,
            notes,
            seed,
        )

    result = look(goal_for(tolerance), again=False)
    if _worth_another_look(result):
        result = look(2 * goal_for(tolerance), again=True)
    if result.verdict == Verdict.INCONCLUSIVE and not good_enough(result.diagnoses[label], tolerance / 1.3):
        result = replace(result, advice=f"{result.advice} {_LONGER_REFERENCE}")
    return result
