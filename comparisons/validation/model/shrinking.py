"""The same model for fewer observations. Mistakes that many observations swamp show there."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.type import TensorType

from comparisons.validation.model.target import TargetModel
from comparisons.validation.values import Values, spread_out, take

# Few enough for a prior to weigh, and enough for right code that needs a full-rank design.
_FEWEST_ROWS, _ROWS_AN_UNKNOWN = 10, 2
# A column of whole numbers with at most this share of different values names groups. Each keeps a row.
_GROUP_SHARE = 0.25
# A longer vector of whole numbers is data, and no shape.
_MOST_AXES = 4


def row_count_of(target: TargetModel) -> int:
    return max((len(y) for y in target.observed.values() if y.ndim), default=0)


def few_rows(target: TargetModel) -> int:
    """Enough to identify the unknowns that do not belong to single rows."""
    n = row_count_of(target)
    shared = sum(variable.size for variable in target.variables.values() if n not in variable.shape)
    return _FEWEST_ROWS + _ROWS_AN_UNKNOWN * shared


def shrunk(target: TargetModel, size: int, points: Values) -> TargetModel | None:
    """None unless, at `points`, its terms are the whole model's terms for the rows that it keeps."""
    n = row_count_of(target)
    rows = _kept_rows(target, n, size)
    try:
        small = TargetModel(_rebuilt(target.model, n, rows))
    except Exception:  # PyMC cannot rebuild every distribution at another size.
        return None
    points = take(points, slice(8))
    ours = small.elementwise_terms({name: _cut(x, n, rows, 1) for name, x in points.items()}, small.depends)
    for name, term in target.elementwise_terms(points, target.depends).items():
        expected = _cut(term, n, rows, 1)
        if expected.shape != ours[name].shape or not np.allclose(ours[name], expected, 1e-9, 1e-9):
            return None
    return small


def _cut(array: np.ndarray, n: int, rows: np.ndarray, first_axis: int = 0) -> np.ndarray:
    for axis in range(first_axis, array.ndim):
        array = array.take(rows, axis) if array.shape[axis] == n else array
    return array


def _leaves(model: pm.Model) -> dict[Any, np.ndarray]:
    return {
        leaf: np.asarray(leaf.data if isinstance(leaf, Constant) else leaf.get_value())
        for leaf in ancestors(_outputs(model))
        if isinstance(leaf, Constant | SharedVariable) and isinstance(leaf.type, TensorType)
    }


def _outputs(model: pm.Model) -> list[Any]:
    return [*model.named_vars.values(), *(model.rvs_to_values[rv] for rv in model.observed_RVs)]


def _kept_rows(target: TargetModel, n: int, size: int) -> np.ndarray:
    kept = [spread_out(n, size)]
    for column in _leaves(target.model).values():
        if column.shape == (n,) and column.dtype.kind in "iub":
            firsts = np.unique(column, return_index=True)[1]
            counted = any(np.array_equal(column, y) for y in target.observed.values())
            kept += [firsts] if len(firsts) <= _GROUP_SHARE * n and not counted else []
    return np.unique(np.concatenate(kept))


def _rebuilt(model: pm.Model, n: int, rows: np.ndarray) -> pm.Model:
    new: dict[Any, Any] = {}
    with pm.Model(model=None) as small:
        for leaf, value in _leaves(model).items():
            is_a_shape = value.dtype.kind in "iu" and value.ndim <= 1 and value.size <= _MOST_AXES
            value = np.where(value == n, len(rows), value) if is_a_shape else _cut(value, n, rows)
            is_data = any(leaf is data for data in model.data_vars)
            new[leaf] = pm.Data(leaf.name, value) if is_data else pt.constant(value, dtype=leaf.dtype)
        for node in toposort(_outputs(model)):
            new.update(zip(node.outputs, _remade(node, new), strict=True))
        for rv in model.free_RVs:
            small.register_rv(new[rv], rv.name, default_transform=model.rvs_to_transforms[rv])
        for rv in model.observed_RVs:
            small.register_rv(new[rv], rv.name, observed=new[model.rvs_to_values[rv]])
        for value in model.deterministics:
            pm.Deterministic(value.name, new[value])
        for value in model.potentials:
            pm.Potential(value.name, new[value])
    return small


def _remade(node: Any, new: dict[Any, Any]) -> list[Any]:
    op, inputs = node.op, [new.get(value, value) for value in node.inputs]
    resized = any(old.type != now.type for old, now in zip(node.inputs, inputs, strict=True))
    if isinstance(op, SymbolicRandomVariable) and (resized or op.size_param(node) is not None):
        parameters = [new.get(value, value) for value in op.dist_params(node)]
        size = op.size_param(node)
        return list(op.rebuild_rv(*parameters, size=new.get(size, size)).owner.outputs)
    return list(op.make_node(*inputs).outputs)
