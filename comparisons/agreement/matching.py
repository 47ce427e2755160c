"""Deciding which variables of the runs are to be compared."""

from collections.abc import Sequence
from dataclasses import replace

from comparisons.agreement.names import near_matches
from comparisons.agreement.runs import Run, Shapes
from comparisons.agreement.wording import listing
from ppl_mixture.spec.errors import InputError


def fit_to_shapes(run: Run, shapes: Shapes, owner: str, wanted: Sequence[str] | None = None) -> Run:
    """Keep the run's variables that `owner` has too.

    `wanted` are those of its names that the run should have.
    """
    absent = [name for name in (shapes if wanted is None else wanted) if name not in run.variables]
    strangers = [name for name in run.variables if name not in shapes]
    for name in strangers:
        near = near_matches(name, [other for other in shapes if other not in run.variables])
        if absent and (near or len(strangers) == len(run.variables)):
            hint = f"Near matches: {', '.join(near)}." if near else f"It has {listing(list(shapes), 12)}."
            raise InputError(
                f"{run.name} has {name!r}, but {owner} has no such name. {hint} Rename it, or leave it out."
            )
    if len(strangers) == len(run.variables):
        raise InputError(f"{run.name} has {listing(strangers)}, but {owner} has {listing(list(shapes), 12)}.")

    variables = {}
    for name in (name for name in shapes if name in run.variables):
        values = run.variables[name]
        if [n for n in values.shape[2:] if n != 1] != [n for n in shapes[name] if n != 1]:
            raise InputError(
                f"In {run.name}, each draw of {name} has shape {values.shape[2:]}, but in {owner} it has "
                f"{shapes[name]}. The expected shape of the whole is {('chain', 'draw', *shapes[name])}."
            )
        variables[name] = values.reshape(*run.shape, *shapes[name])
    run = replace(run, variables=variables)
    return (
        run.noted(f"Not compared, since {owner} lacks them: {listing(strangers, 8)}.") if strangers else run
    )


def in_common(runs: Sequence[Run]) -> list[Run]:
    """The runs, with just the variables that all of them hold."""
    matched = list(runs)
    for other in runs:
        shapes = {name: values.shape[2:] for name, values in other.variables.items()}
        matched = [
            run if run.name == other.name else fit_to_shapes(run, shapes, other.name) for run in matched
        ]
    return [run.only(list(matched[0].variables)) for run in matched]
