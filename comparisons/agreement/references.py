"""A user's draws against a reference that we fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

import xarray as xr

from comparisons.agreement.align import KnownModel
from comparisons.agreement.extending import Look, derived_seed, in_two_looks
from comparisons.agreement.judging import judge
from comparisons.agreement.match.names import by_label, fit_to_shapes, in_common
from comparisons.agreement.results import Comparison
from comparisons.draws.axes import Axes
from comparisons.draws.names import Shapes
from comparisons.draws.reading import as_run
from comparisons.draws.runs import Run
from comparisons.wording import listing


class Reference(ABC):
    """A model that we can fit."""

    model: KnownModel
    free: Sequence[str]
    shapes: Shapes
    """Of every variable that draws may hold."""
    axes: Axes = MappingProxyType({})
    notes: Sequence[str] = ()
    label = "PyMC"
    """Who sampled the latest fit."""

    def consider(self, runs: Sequence[Run], seed: int) -> None:  # noqa: B027
        """Let the runs show the reference any mass that its own search has missed."""

    @abstractmethod
    def fit(self, names: Sequence[str], goal: float, tolerance: float, seed: int, again: bool) -> xr.DataTree:
        """A run with an ESS near `goal`. `again` asks for a second opinion, by the surest method there is."""


def against_reference(
    runs: Sequence[Run], reference: Reference, tolerance: float, level: float, seed: int
) -> Comparison:
    """The verdict on those of the runs' variables that the model has too."""
    runs = [by_label(run, reference.axes, "the model") for run in runs]
    runs = in_common([fit_to_shapes(run, reference.shapes, "the model", reference.free) for run in runs])
    reference.consider(runs, seed)
    names, notes = list(runs[0].variables), []
    if absent := [name for name in reference.free if name not in names]:
        notes.append(
            f"The draws lack the model's {listing(absent, 8)}, so only {listing(names, 8)} could be compared."
        )

    def judged(look: Look) -> Comparison:
        tree = reference.fit(names, look.goal, tolerance, derived_seed(seed, look.surest), look.surest)
        label = reference.label + " reference" * any(run.name == reference.label for run in runs)
        fitted = replace(as_run(label, tree), is_reference=True)
        shared = [name for name in names if name in fitted.variables]
        together = [run.only(shared) for run in (*runs, fitted)]
        return judge(together, tolerance, look.level, [*notes, *reference.notes], seed, reference.model)

    return in_two_looks(judged, tolerance, level, all_ours=False)
