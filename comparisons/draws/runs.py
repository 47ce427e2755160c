"""One sampler's draws, as everything that judges or shows them sees them, and as a DataTree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from comparisons.draws.axes import Axes, Axis, arranged
from comparisons.draws.names import flatten
from comparisons.draws.precision import steadied
from comparisons.draws.vocabulary import DIVERGING, name_of_statistic
from comparisons.draws.vocabulary import LP as LP
from ppl_mixture.support.trees import record_of

type Arrays = dict[str, np.ndarray]
type Quantities = Mapping[str, np.ndarray]
"""By name, each shaped (chain, draw)."""

_AS_TYPED = "name_as_typed"
_DIVISION_SLASH = "\u2215"


class Leeway(NamedTuple):
    """How far a right run may be off beyond its Monte Carlo error."""

    size: float
    """In posterior sd. A smaller difference bars "agree", but convicts nobody."""
    why: str
    advice: str
    joint_size: float = 0.0
    """A larger allowance, for the log posterior and the tests of several quantities at once."""


@dataclass(frozen=True, eq=False)
class Run:
    """Every array is shaped (chain, draw, ...)."""

    name: str
    variables: dict[str, np.ndarray]
    source: xr.DataTree = field(default_factory=xr.DataTree)
    """The run as it came: its statistics, its data, and how it was made. Samplers differ in the constants and
    Jacobians of the log posterior that they record there, so runs are never compared by it."""
    paths: tuple[Path, ...] = ()
    parameters: frozenset[str] = frozenset()
    """Names that the source declares to be parameters, so that none is taken for a statistic."""
    derived: dict[str, np.ndarray] = field(default_factory=dict)
    """What we computed from the draws, with one function for all runs."""
    outside: str | None = None
    """How the draws leave the model's support, if they do."""
    notes: tuple[str, ...] = ()
    doubt: str | None = None
    """A clause on why the run may be wrong although all others match it. It bars "agree"."""
    question: tuple[str, str] | None = None
    """Something that only the user can settle, and how. It bars "agree" too."""
    axes: Axes = field(default_factory=dict)
    """Of the variables that came with names or labels for them."""
    uncompared: tuple[str, ...] = ()
    """Variables that this run or its counterpart has, and that no test reaches."""
    is_reference: bool = False
    """We fitted it, to judge the others by."""
    leeway: Leeway | None = None
    most_ess: float | None = None
    """If the draws were shuffled or resampled, the most that they can be worth."""

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.variables.values())).shape[:2]
        return chains, draws

    @property
    def record(self) -> dict[str, Any]:
        return record_of(self.source)

    @property
    def observed(self) -> dict[str, np.ndarray]:
        """The data that the run carries."""
        return arrays_in(self.source, "observed_data")

    @property
    def is_ours(self) -> bool:
        """Then we know that its rows are in the order in which they were made."""
        return self.is_reference or "sampler" in self.record

    @property
    def divergent_share(self) -> float:
        """Of all transitions, where the run says so, and otherwise of its draws."""
        shares = (self.stat(name) for name in ("divergent_share", DIVERGING))
        return next((float(share.mean()) for share in shares if share is not None), 0.0)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.variables.values())

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Each element of the variables and of what was derived, shaped (chain, draw)."""
        # Among quantities, `lp` is always the log posterior.
        own = {f"{LP} (parameter)" if name == LP else name: x for name, x in flatten(self.variables).items()}
        return own | flatten(self.derived)

    @cached_property
    def quantities(self) -> dict[str, np.ndarray]:
        """The `columns` as they are tested."""
        return {name: steadied(np.ascontiguousarray(x, dtype=float)) for name, x in self.columns.items()}

    def stat(self, name: str) -> np.ndarray | None:
        """The sampler's statistic that ArviZ calls `name`, under whatever name the run has it."""
        group = self.source.children.get("sample_stats")
        if group is None or (key := name_of_statistic(name, list(map(str, group.data_vars)))) is None:
            return None
        values = np.asarray(group[key])
        if name == DIVERGING and values.shape[:2] == self.shape:  # PyMC keeps one for each step method
            return np.asarray((values.reshape(*self.shape, -1) > 0).any(axis=-1))
        return values if values.shape == self.shape else None

    def only(self, names: Sequence[str]) -> "Run":
        return replace(self, variables={name: self.variables[name] for name in names})

    def arranged(self, axes: Axes, owner: str) -> "Run":
        """With its named axes and labelled elements in the order that `owner` has in `axes`."""
        variables, own = dict(self.variables), dict(self.axes)
        for name in (name for name in variables if name in own and name in axes):
            subject = f"In {self.name}, {name}"
            variables[name], own[name] = arranged(variables[name], own[name], axes[name], subject, owner)
        return replace(self, variables=variables, axes=own)

    def holding(self, name: str, values: np.ndarray) -> "Run":
        return replace(self, variables=self.variables | {name: values})

    def noted(self, *notes: str, **changes: Any) -> "Run":
        return replace(self, notes=(*self.notes, *notes), **changes)

    def questioned(self, finding: str, advice: str) -> "Run":
        return replace(self, question=self.question or (finding, advice))

    def tree(self) -> xr.DataTree:
        """The source, with the variables, what was derived and the log posterior as they are now."""
        tree = self.source.copy()
        old = tree.children.get("posterior", xr.DataTree())
        counters = {
            name: old[name].to_numpy() if name in old.coords else np.arange(size)
            for name, size in zip(("chain", "draw"), self.shape, strict=True)
        }
        posterior = _as_group(self.variables, self.axes).assign_coords(counters).assign_attrs(old.attrs)
        tree["posterior"] = xr.DataTree(posterior)
        tree = with_arrays(tree, "derived", {name: x for name, x in self.derived.items() if name != LP})
        lp = self.derived.get(LP, self.stat(LP))
        return with_arrays(tree, "sample_stats", {} if lp is None else {LP: lp})


def name_of(variable: xr.DataArray) -> str:
    return str(variable.attrs.get(_AS_TYPED, variable.name))


def arrays_in(tree: xr.DataTree, group: str) -> dict[str, np.ndarray]:
    """The group's variables under their own names. Empty if the tree has no such group."""
    variables = tree.children[group].data_vars.values() if group in tree.children else ()
    return {name_of(variable): variable.to_numpy() for variable in variables}


def _as_group(arrays: Mapping[str, np.ndarray], axes: Axes) -> xr.Dataset:
    """`arrays` are shaped (chain, draw, ...). `axes` has the further axes of those that name them.

    A tree cannot hold a variable with a slash in its name, or with the name of a dimension, such as `draw`.
    Such a one goes under a look-alike, and keeps its own name in an attribute, which netCDF stores too.
    """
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
    tree, new = tree.copy(), _as_group(arrays, {})
    tree[group] = xr.DataTree(tree[group].to_dataset().assign(new) if group in tree.children else new)
    return tree


def _without_slash(name: str) -> str:
    return name.replace("/", _DIVISION_SLASH)
