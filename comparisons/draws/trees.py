"""Arrays under any names, into and out of a DataTree.

A tree cannot hold a variable with a slash in its name, or with the name of a dimension, such as `draw`.
Such a one goes under a look-alike, and keeps its own name in an attribute, which netCDF stores too.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from comparisons.draws.axes import Axes, Axis

_AS_TYPED = "name_as_typed"
_DIVISION_SLASH = "\u2215"


def name_of(variable: xr.DataArray) -> str:
    return str(variable.attrs.get(_AS_TYPED, variable.name))


def arrays_in(tree: xr.DataTree, group: str) -> dict[str, np.ndarray]:
    """The group's variables under their own names. Empty if the tree has no such group."""
    variables = tree.children[group].data_vars.values() if group in tree.children else ()
    return {name_of(variable): variable.to_numpy() for variable in variables}


def as_group(arrays: Mapping[str, np.ndarray], axes: Axes) -> xr.Dataset:
    """`arrays` are shaped (chain, draw, ...). `axes` has the further axes of those that name them."""
    own_axes = {
        name: axes[name]
        if name in axes and len(axes[name]) == values.ndim - 2
        else tuple(Axis(f"{name}_dim_{i}", None) for i in range(values.ndim - 2))
        for name, values in arrays.items()
    }
    coords = {
        _without_slash(axis.name): np.arange(size) if axis.labels is None else axis.labels
        for name, found in own_axes.items()
        for axis, size in zip(found, arrays[name].shape[2:], strict=True)
    }
    taken = {"chain", "draw", "", ".", "..", *coords}
    variables: dict[str, Any] = {}
    for name, values in arrays.items():
        key = _without_slash(name)
        while key in taken or key in variables or (key != name and key in arrays):
            key += "_"
        dims = ("chain", "draw", *(_without_slash(axis.name) for axis in own_axes[name]))
        variables[key] = (dims, values, {} if key == name else {_AS_TYPED: name})
    return xr.Dataset(variables, coords)


def with_arrays(tree: xr.DataTree, group: str, arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
    """A copy of the tree, with `arrays` added to the group."""
    if not arrays:
        return tree
    tree, new = tree.copy(), as_group(arrays, {})
    tree[group] = xr.DataTree(tree[group].to_dataset().assign(new) if group in tree.children else new)
    return tree


def _without_slash(name: str) -> str:
    return name.replace("/", _DIVISION_SLASH)
