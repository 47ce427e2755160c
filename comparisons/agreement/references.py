"""A user's draws against a reference that we fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import xarray as xr

from comparisons.agreement.extending import derived_seed, goal_for
from comparisons.agreement.judging import judge
from comparisons.agreement.matching import by_label, fit_to_shapes, in_common
from comparisons.agreement.results import Comparison
from comparisons.agreement.rounding import rounded_alike
from comparisons.draws.axes import Axes
from comparisons.draws.reading import as_run
from comparisons.draws.runs import LP, Run, Shapes
from comparisons.verdict import Verdict
from comparisons.wording import listing

REFERENCE = "PyMC"


class Reference(Protocol):
    free: Sequence[str]

    @property
    def shapes(self) -> Shapes:
        """Of every variable that draws may hold."""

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


def matched_to(runs: Sequence[Run], reference: Reference, axes: Axes) -> list[Run]:
    """The runs' variables that the model has too, with their elements in the order of the model's `axes`."""
    labelled = [by_label(run, axes, "the model") for run in runs]
    return in_common([fit_to_shapes(run, reference.shapes, "the model", reference.free) for run in labelled])


def against_reference(
    runs: Sequence[Run], reference: Reference, tolerance: float, level: float, seed: int
) -> Comparison:
    """`runs` are `matched_to` the reference."""
    names = list(runs[0].variables)
    label = REFERENCE if all(run.name != REFERENCE for run in runs) else f"{REFERENCE} reference"
    notes = []
    if absent := [name for name in reference.free if name not in names]:
        notes.append(
            f"The draws lack the model's {listing(absent, 8)}, so only {listing(names, 8)} could be compared."
        )

    def look(goal: float, again: bool) -> Comparison:
        fitted = as_run(label, reference.fit(names, goal, tolerance, derived_seed(seed, again), again))
        fitted = replace(fitted.only([name for name in names if name in fitted.variables]), is_reference=True)
        viewed = reference.view(rounded_alike([*(run.only(list(fitted.variables)) for run in runs), fitted]))
        if viewed[-1].outside:
            # The reference's own draws overflow or underflow there, so the density can convict nobody.
            viewed = [
                replace(run, outside=None, derived={k: v for k, v in run.derived.items() if k != LP})
                for run in viewed
            ]
        # Two looks are allowed, so each has half the error rate.
        return judge(viewed, tolerance, level / 2, notes, seed)

    result = look(goal_for(tolerance), again=False)
    if _worth_another_look(result):
        result = look(2 * goal_for(tolerance), again=True)
    return result
