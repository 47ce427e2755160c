"""Deciding which variables of the runs are to be compared, and which element goes with which."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.draws.axes import Axes, informative
from comparisons.draws.names import Shapes, gathered, split_name
from comparisons.draws.runs import Run
from comparisons.wording import listing, near_matches
from ppl_mixture.support.errors import InputError


def fit_to_shapes(run: Run, shapes: Shapes, owner: str, wanted: Sequence[str] | None = None) -> Run:
    """Keep the run's variables that `owner` has too.

    `wanted` are those of its names that the run should have.
    """
    run = _with_elements_gathered(run, shapes, owner)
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

    variables = {name: _in_shape(run, name, shapes[name], owner) for name in shapes if name in run.variables}
    run = replace(run, variables=variables, uncompared=(*run.uncompared, *strangers, *absent))
    if strangers and absent:
        return run.questioned(
            f"{run.name} has {listing(strangers, 8)} and lacks {listing(absent, 8)}, while for {owner} it is "
            "the other way round, so one may be the other under another name",
            f"If so, rename it (--rename {strangers[0]}={absent[0]}). If not, leave out "
            f"{listing(strangers, 8)}.",
        )
    if not strangers:
        return run
    return run.noted(f"Not compared, since {owner} lacks them: {listing(strangers, 8)}.")


def _in_shape(run: Run, name: str, shape: tuple[int, ...], owner: str) -> np.ndarray:
    """Only axes of length one may differ."""
    values, wanted = run.variables[name], [n for n in shape if n != 1]
    after, between = ([n for n in axes if n != 1] for axes in (values.shape[2:], values.shape[1:-1]))
    if after == wanted:
        return values.reshape(*run.shape, *shape)
    moved = sorted(wanted) in (sorted(after), sorted(between))
    raise InputError(
        f"In {run.name}, each draw of {name} has shape {values.shape[2:]}, but in {owner} it has "
        f"{shape}. The expected shape of the whole is {('chain', 'draw', *shape)}."
        + " Its axes seem to be in another order: transpose it."
        * moved
    )


def _with_elements_gathered(run: Run, shapes: Shapes, owner: str) -> Run:
    """Columns such as JAGS's m[2] to m[8] are an array only where `owner` has one of their shape."""
    absent = shapes.keys() - run.variables.keys()
    loose = [name for name in run.variables if name not in shapes and split_name(name)[0] in absent]
    if not loose:
        return run
    variables = gathered(run.variables, shapes, run.variables.keys() - set(loose))
    if left := [name for name in loose if name in variables]:
        whole = split_name(left[0])[0]
        raise InputError(
            f"{run.name} has {listing(left, 8)}, but in {owner} {whole} has the shape {shapes[whole]}. "
            f"Give every element of {whole}, rename these, or leave them out."
        )
    note = f"{listing(loose)} were matched in order to the elements that {owner} has, counted from 0."
    return run.noted(note, variables=variables)


def by_label(run: Run, axes: Axes, owner: str) -> Run:
    """The run, with its named axes and labelled elements in the order that `axes` has."""
    before, run = run.variables, run.arranged(axes, owner)
    labelled = {name: x for name, x in run.variables.items() if name in run.axes and name in axes}
    moved = [name for name, x in labelled.items() if not np.array_equal(x, before[name], equal_nan=True)]
    how = f"were matched by label, and are numbered as in {owner}"
    return run.noted(f"The elements of {listing(moved)} {how}.") if moved else run


def in_common(runs: Sequence[Run]) -> list[Run]:
    """The runs, with just the variables that all of them hold, and their elements in one order."""
    arrays = {name: x.shape[2:] for run in runs for name, x in run.variables.items() if x.ndim > 2}
    matched = runs = [_with_elements_gathered(run, arrays, "another run") for run in runs]
    for name in runs[0].variables:
        owner = max(runs, key=lambda run: informative(run.axes.get(name, ())))
        if name in owner.axes:
            matched = [by_label(run, {name: owner.axes[name]}, owner.name) for run in matched]
    for other in list(matched):
        shapes = {name: values.shape[2:] for name, values in other.variables.items()}
        matched = [
            run if run.name == other.name else fit_to_shapes(run, shapes, other.name) for run in matched
        ]
    return [run.only(list(matched[0].variables)) for run in matched]
