"""Draws in any of the accepted forms, as one kind of object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.draws.axes import Axes, axes_of
from comparisons.draws.names import assemble, flatten, split_name
from comparisons.draws.precision import steadied
from ppl_mixture.spec.errors import InputError, whole_number
from ppl_mixture.spec.run_size import MAX_STORED_NUMBERS
from ppl_mixture.spec.trees import record_of, to_tree

MAX_QUANTITIES = 5000
LP = "lp"
_LP_NAMES = {"lp", "lp__", "logp"}
_CHAIN_COLUMNS = {"chain", ".chain"}
_COUNTER_COLUMNS = {"draw", ".draw", "iteration", ".iteration", "iter"}

type Shapes = Mapping[str, tuple[int, ...]]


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
    source: xr.DataTree | None = None
    recorded_lp: np.ndarray | None = None
    """The sampler's own. Samplers differ in its constants and Jacobians, so runs are never compared by it."""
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
        return {} if self.source is None else record_of(self.source)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.variables.values())

    def quantities(self) -> dict[str, np.ndarray]:
        return {
            name: steadied(np.ascontiguousarray(values, dtype=float))
            for name, values in flatten(self.variables | self.derived).items()
        }

    def stat(self, name: str) -> np.ndarray | None:
        if self.source is None or name not in self.source.children.get("sample_stats", ()):
            return None
        values = np.asarray(self.source["sample_stats"][name])
        return values if values.shape == self.shape else None

    def only(self, names: Sequence[str]) -> "Run":
        return replace(self, variables={name: self.variables[name] for name in names})

    def noted(self, note: str, **changes: Any) -> "Run":
        return replace(self, notes=(*self.notes, note), **changes)

    def questioned(self, finding: str, advice: str) -> "Run":
        return replace(self, question=self.question or (finding, advice))

    def tree(self) -> xr.DataTree:
        """The source, with the variables, what was derived and the log posterior as they are now."""
        axes = {
            name: self.axes[name]
            for name, values in self.variables.items()
            if name in self.axes and len(self.axes[name]) == values.ndim - 2
        }
        dims = {name: [axis.name for axis in found] for name, found in axes.items()}
        coords: dict[str, Any] = {
            a.name: a.labels for found in axes.values() for a in found if a.labels is not None
        }
        posterior = to_tree(self.variables, record={}, dims=dims, coords=coords)["posterior"].to_dataset()
        tree = xr.DataTree() if self.source is None else self.source.copy()
        if self.source is not None:
            old = self.source["posterior"]
            counters = {name: old[name] for name in ("chain", "draw") if name in old.coords}
            posterior = posterior.assign_coords(counters).assign_attrs(old.attrs)
        tree["posterior"] = xr.DataTree(posterior)
        tree = with_derived(tree, {name: values for name, values in self.derived.items() if name != LP})
        lp = self.derived.get(LP, self.recorded_lp)
        if lp is not None:
            stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree.children else xr.Dataset()
            tree["sample_stats"] = xr.DataTree(stats.assign(lp=(("chain", "draw"), lp)))
        return tree


def with_derived(tree: xr.DataTree, arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
    """With `arrays` in the group `derived`, where a report finds them."""
    if not arrays:
        return tree
    tree, new = tree.copy(), to_tree(arrays, record={})["posterior"].to_dataset().drop_vars(["chain", "draw"])
    tree["derived"] = xr.DataTree(
        tree["derived"].to_dataset().assign(new) if "derived" in tree.children else new
    )
    return tree


def as_run(
    name: str, draws: Any, names: Sequence[str] | None = None, warmup: int = 0, shapes: Shapes | None = None
) -> Run:
    """`shapes`, the variables' shapes in a known model, tell one chain of vectors from several of numbers."""
    source = None
    if (
        type(draws) is dict
        and draws
        and all({"chain", "draw"} <= set(getattr(x, "dims", ())) for x in draws.values())
    ):
        draws = xr.Dataset(draws)
    if isinstance(draws, xr.Dataset):
        draws = xr.DataTree.from_dict({"posterior": draws})
    if isinstance(draws, xr.DataTree):
        source = _ordered_tree(name, draws)
        variables = {str(key): values.values for key, values in source["posterior"].data_vars.items()}
    elif isinstance(draws, Mapping):
        variables = _from_mapping(name, draws, shapes or {})
    elif isinstance(draws, pd.DataFrame):
        variables = _from_frames(name, [draws], names)
    elif (
        isinstance(draws, list | tuple)
        and draws
        and all(isinstance(part, pd.DataFrame | Mapping) for part in draws)
    ):
        variables = _join_chains(name, [as_run(name, part, names, 0, shapes).variables for part in draws])
    else:
        variables = _from_matrix(name, draws, names, shapes or {})
    variables = {key: _numbers(name, key, values) for key, values in variables.items()}
    _check_shapes(name, variables, ours=source is not None and bool(record_of(source)))

    length = next(iter(variables.values())).shape[1]
    if whole_number("warmup", warmup, 0) >= length:
        raise InputError(f"warmup is {warmup:,}, but the chains of {name!r} have only {length:,} draws.")
    variables = {key: values[:, warmup:] for key, values in variables.items()}
    if source is not None and warmup:
        source = source.map_over_datasets(
            lambda group: group.isel(draw=slice(warmup, None)) if group.sizes.get("draw") == length else group
        )
    recorded = [
        variables.pop(key)
        for key in list(variables)
        if key in _LP_NAMES and key not in (shapes or {}) and variables[key].ndim == 2
    ]
    if not variables:
        raise InputError(f"{name!r} holds a log posterior but no parameters.")
    run = Run(name, variables, source, axes={} if source is None else axes_of(source["posterior"].dataset))
    recorded += [values for key in sorted(_LP_NAMES) if (values := run.stat(key)) is not None]
    return replace(run, recorded_lp=recorded[0] if recorded else None)


def _ordered_tree(name: str, tree: xr.DataTree) -> xr.DataTree:
    if "posterior" not in tree.children:
        if not tree.data_vars:
            raise InputError(f"{name!r} has no posterior group, only {list(tree.children)}.")
        tree = xr.DataTree.from_dict({"posterior": tree.to_dataset()})
    for key, values in tree["posterior"].data_vars.items():
        if not {"chain", "draw"} <= set(values.dims):
            raise InputError(f"{key} in {name!r} has the dimensions {values.dims}, but needs chain and draw.")
    tree = tree.drop_nodes("derived", errors="ignore")  # an earlier comparison's
    tree["posterior"] = xr.DataTree(tree["posterior"].to_dataset().transpose("chain", "draw", ...))
    return tree


def _from_mapping(name: str, draws: Mapping[str, Any], shapes: Shapes) -> dict[str, np.ndarray]:
    arrays = {str(key): _rectangular(name, str(key), values) for key, values in draws.items()}
    own_axes = {
        key: 0 if split_name(key)[1] else len(shapes[key])
        for key in arrays
        if key in shapes or split_name(key)[1]
    }
    single = any(values.ndim == 1 for values in arrays.values())
    single = single or any(arrays[key].ndim == axes + 1 for key, axes in own_axes.items())
    single = single or (
        bool(shapes) and all(values.ndim == 2 and values.shape[1] == 1 for values in arrays.values())
    )
    arrays = {key: values[None] if single else values for key, values in arrays.items()}
    if any(split_name(key)[1] for key in arrays if key not in shapes):
        _check_shapes(name, arrays)
        return assemble(arrays)
    return arrays


def _from_frames(name: str, frames: list[pd.DataFrame], names: Sequence[str] | None) -> dict[str, np.ndarray]:
    frame = frames[0]
    if any(str(level).casefold() in _CHAIN_COLUMNS for level in frame.index.names):
        frame = frame.reset_index()
    chain = [column for column in frame.columns if str(column).casefold() in _CHAIN_COLUMNS]
    frames = [rows for _, rows in frame.groupby(chain[0], dropna=False)] if chain else [frame]
    kept = [str(column).casefold() not in _CHAIN_COLUMNS | _COUNTER_COLUMNS for column in frame.columns]
    labels = [str(column) for column in frame.columns[kept]] if names is None else names
    return _from_matrix(name, [rows.loc[:, kept].to_numpy() for rows in frames], labels, {})


def _join_chains(name: str, parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if any(part.keys() != parts[0].keys() for part in parts):
        raise InputError(
            f"The chains of {name!r} hold different variables: {[list(part) for part in parts]}."
        )
    return {
        key: _rectangular(name, key, [chain for part in parts for chain in part[key]]) for key in parts[0]
    }


def _from_matrix(name: str, draws: Any, names: Sequence[str] | None, shapes: Shapes) -> dict[str, np.ndarray]:
    matrix = _rectangular(name, "the draws", draws)
    if matrix.ndim not in (1, 2, 3):
        raise InputError(
            f"{name!r} must be a DataTree, a DataFrame, a dict of arrays, or a matrix shaped (draw, column) "
            f"or (chain, draw, column), not a {type(draws).__name__} of shape {matrix.shape}."
        )
    if names is None:
        raise InputError(f"{name!r} is a matrix, so it needs names=[...], with a name for each column.")
    names = [names] if isinstance(names, str) else [str(label) for label in names]
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    matrix = matrix[None] if matrix.ndim == 2 else matrix
    if len(names) != matrix.shape[2]:  # a name may stand for all the elements of a model's variable
        elements = [list(flatten({label: np.empty((0, 0, *shapes.get(label, ())))})) for label in names]
        if sum(map(len, elements)) != matrix.shape[2]:
            raise InputError(
                f"There are {len(names)} names, {names}, but the draws have shape {np.shape(draws)}. "
                "Give a row for each draw and a name for each column."
                + " These seem to have a row for each name: transpose them."
                * (len(names) == matrix.shape[1])
            )
        names = [label for labels in elements for label in labels]
    return assemble([(label, matrix[:, :, column]) for column, label in enumerate(names)])


def _rectangular(name: str, key: str, values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        lengths = list(
            dict.fromkeys(len(chain) for chain in values if np.ndim(np.array(chain, dtype=object)))
        )
        if len(lengths) > 1:
            raise InputError(
                f"In {name!r}, the chains of {key} have different lengths: "
                f"{' and '.join(f'{n:,}' for n in lengths[:5])}. "
                "Rejections may have been dropped: a rejected proposal must record the current state again."
            )
        values = list(values)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"In {name!r}, the draws of {key} do not all have one shape.") from None


def _numbers(name: str, key: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "iu":
        return values
    try:
        if values.dtype.kind == "c":
            raise TypeError("they are complex")
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {name!r}, the draws of {key} are not real numbers: {error}.") from None


def _check_shapes(name: str, variables: Mapping[str, np.ndarray], ours: bool = False) -> None:
    """Only in runs that are `ours` can the axes be believed: `az.from_dict` labels whatever it is given."""
    if not variables or any(values.size == 0 for values in variables.values()):
        raise InputError(f"{name!r} holds no draws.")
    first, shape = next((key, values.shape[:2]) for key, values in variables.items())
    for key, values in variables.items():
        if values.ndim < 2 or (values.shape[0] > values.shape[1] and not ours):
            raise InputError(
                f"In {name!r}, {key} has shape {values.shape}, but the expected shape is (chain, draw, ...), "
                f"such as {(*values.shape[1::-1], *values.shape[2:]) if values.ndim > 1 else (4, 1000)}. "
                "Swap the first two axes, or add a first axis if this is one chain."
            )
        if values.shape[:2] != shape:
            raise InputError(
                f"In {name!r}, {first} has (chain, draw) = {shape}, but {key} has {values.shape[:2]}. "
                "Store every variable at every iteration, after a rejection too."
            )
    numbers = sum(values.size for values in variables.values())
    if (count := numbers // (shape[0] * shape[1])) > MAX_QUANTITIES or numbers > MAX_STORED_NUMBERS:
        raise InputError(
            f"{name!r} has {count:,} quantities and {numbers:,} numbers; "
            f"the limits are {MAX_QUANTITIES:,} and "
            f"{MAX_STORED_NUMBERS:,}. Leave out some variables, or thin the draws."
        )
