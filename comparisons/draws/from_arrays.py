"""Draws that come as arrays: in a tree, by name, or as one matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.draws.axes import axes_from
from comparisons.draws.chains import KEEP_REJECTIONS, check_axes, set_aside
from comparisons.draws.from_tables import from_table
from comparisons.draws.names import Shapes, distinct, flatten, split_name
from comparisons.draws.runs import Run, name_of
from comparisons.draws.vocabulary import CHAIN, is_reserved, named
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import record_of


def from_tree(tree: xr.DataTree, where: str, posterior: xr.Dataset | None = None) -> Run:
    """`posterior` stands in for the tree's own: a Dataset can hold names that a tree cannot."""
    if posterior is None and "posterior" not in tree.children:
        if not tree.data_vars:
            raise InputError(f"{where} has no posterior group, only {list(tree.children)}.")
        tree, posterior = xr.DataTree(), tree.to_dataset()
    posterior = tree["posterior"].to_dataset() if posterior is None else posterior
    variables = {name_of(variable): variable for variable in posterior.data_vars.values()}
    draws = {
        name: variable.transpose("chain", "draw", ...)
        for name, variable in variables.items()
        if {"chain", "draw"} <= set(variable.dims) and variable.size and variable.dtype.kind in "biuf"
    }
    if not draws:
        found = "".join(f" {name} has {v.dims}, of {v.dtype}." for name, v in list(variables.items())[:1])
        raise InputError(f"{where} holds no numbers with the dimensions chain and draw.{found}")

    tree = tree.drop_nodes("derived", errors="ignore")  # an earlier comparison's
    counters = {name: posterior[name].to_numpy() for name in ("chain", "draw") if name in posterior.coords}
    tree["posterior"] = xr.DataTree(xr.Dataset(coords=counters, attrs=posterior.attrs))
    ours, keeps_statistics_apart = bool(record_of(tree)), "sample_stats" in tree.children
    if keeps_statistics_apart:
        statistics = tree["sample_stats"].to_dataset()
        tree["sample_stats"] = xr.DataTree(statistics.transpose("chain", "draw", ..., missing_dims="ignore"))
    others = [name for name in variables if name not in draws]
    run = Run(
        where,
        {name: variable.to_numpy() for name, variable in draws.items()},
        tree,
        notes=set_aside(where, others, "not numbers by chain and draw"),
        axes=axes_from({name: list(map(str, v.dims[2:])) for name, v in draws.items()}, posterior.coords),
        parameters=frozenset(n for n in draws if ours or (keeps_statistics_apart and not is_reserved(n))),
    )
    # Only our own axes can be believed: `az.from_dict` names whatever it is given by position.
    return check_axes(run, np.inf if ours else 1)


def from_mapping(draws: Mapping[Any, Any], where: str, shapes: Shapes) -> Run:
    """Arrays shaped (chain, draw, ...), or those of one chain, shaped (draw, ...).

    `shapes`, the variables' shapes in a known model, tell one chain of vectors from several of numbers.
    """
    given = {str(name): values for name, values in draws.items()}
    for name in named(given, CHAIN):
        if np.iterable(given[name]) and all(isinstance(label, str) for label in given[name]):
            given[name] = np.unique(list(given[name]), return_inverse=True)[1]
    arrays = {name: _real(values, name, where) for name, values in given.items()}
    own_axes = {name: len(shapes.get(name, ())) for name in arrays if name in shapes or split_name(name)[1]}
    lacks_an_axis = any(x.ndim in (1, own_axes.get(name, 0) + 1) for name, x in arrays.items())
    are_columns = bool(shapes) and all(x.shape[1:] == (1,) for x in arrays.values())
    if not (lacks_an_axis or are_columns):
        return check_axes(Run(where, arrays))
    run = check_axes(Run(where, {name: values[None] for name, values in arrays.items()}))
    if not (columns := {name: values for name, values in arrays.items() if values.ndim == 1}):
        return run
    others = {name: values for name, values in arrays.items() if name not in columns}
    run = from_table(pd.DataFrame(columns), where, shapes, others)
    in_order = {name: run.variables[name] for name in arrays if name in run.variables}
    return replace(run, variables=in_order | run.variables)


def from_matrix(draws: Any, where: str, names: Sequence[str] | None, shapes: Shapes) -> Run:
    """A matrix shaped (draw, column) or (chain, draw, column), whose columns are called `names`."""
    matrix = _real(draws, "the matrix", where) if np.iterable(draws) and not isinstance(draws, str) else None
    if matrix is None or matrix.ndim > 3:
        raise InputError(
            f"{where} must be a DataTree, a DataFrame, a dict of arrays, or a matrix shaped (draw, column) "
            f"or (chain, draw, column), not a {type(draws).__name__} of shape {np.shape(draws)}."
        )
    if names is None:
        raise InputError(f"{where} is a matrix, so it needs names=[...], with a name for each column.")
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if len(names) != matrix.shape[-1]:  # a name may stand for all the elements of a model's variable
        elements = [list(flatten({name: np.empty((0, 0, *shapes.get(name, ())))})) for name in names]
        if sum(map(len, elements)) != matrix.shape[-1]:
            raise InputError(
                f"There are {len(names)} names, {names}, but the draws have shape {np.shape(draws)}. "
                "Give a row for each draw and a name for each column."
                + " These seem to have a row for each name: transpose them."
                * (len(names) == matrix.shape[-2])
            )
        names = [name for found in elements for name in found]
    columns = distinct([(name, matrix[..., column]) for column, name in enumerate(names)])
    return from_mapping(columns, where, shapes) if matrix.ndim == 2 else check_axes(Run(where, columns))


def _real(values: Any, name: str, where: str) -> np.ndarray:
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        lengths = list({len(chain): None for chain in values if np.ndim(np.array(chain, dtype=object))})
        if len(lengths) > 1:
            raise InputError(
                f"In {where}, the chains of {name} have different lengths: "
                f"{' and '.join(f'{n:,}' for n in lengths[:5])}. {KEEP_REJECTIONS}"
            )
        values = list(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"In {where}, the draws of {name} do not all have one shape.") from None
    try:
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array if array.dtype.kind in "iu" else np.asarray(array, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {where}, the draws of {name} are not real numbers: {error}.") from None
