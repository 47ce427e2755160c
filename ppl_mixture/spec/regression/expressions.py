"""The Python inside a formula: which functions it has, which columns it reads, and its value."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, C
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from ppl_mixture.spec.errors import InputError

_LABELLING_CALL = re.compile(r"(C|factor)\(")


def _categories(values: Any, *args: Any, **options: Any) -> Any:
    """formulaic's C. Numbers reach it as floats; whole ones are named 2, not 2.0."""
    values = pd.Series(values)
    if values.dtype.kind == "f" and (values % 1 == 0).all() and (values.abs() < 2**63).all():
        values = values.astype(np.int64)
    return C(values, *args, **options)


FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **{name: getattr(np, name) for name in ("abs", "sqrt", "log1p", "sin", "cos", "tan", "pi")},
    "C": _categories,
    "factor": _categories,
    "cbind": lambda *columns: np.column_stack(columns),
    "exp10": lambda x: 10.0**x,  # formulaic's own computes x**10.
}


class Names(NamedTuple):
    values: tuple[str, ...]
    functions: tuple[str, ...]


@lru_cache(maxsize=4096)
def _names_in_code(code: str) -> Names:
    aliases: dict[str, str] = {}
    nodes = list(ast.walk(ast.parse(sanitize_variable_names(code, {}, aliases), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    called = {call.func: ast.unparse(call.func) for call in calls}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    quoted = [
        str(argument.value)
        for call in calls
        for argument in call.args
        if called[call.func] == "Q" and isinstance(argument, ast.Constant)
    ]
    values = [aliases.get(node.id, node.id) for node in names if node.id not in local]
    return Names((*values, *quoted), tuple(called.values()))


def names_in(factor: Factor) -> Names:
    if factor.eval_method is Factor.EvalMethod.PYTHON:
        return _names_in_code(factor.expr)
    return Names((factor.expr,) if is_column(factor) else (), ())


def is_column(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.LOOKUP


def makes_labels(factor: Factor) -> bool:
    return not is_column(factor) and _LABELLING_CALL.match(factor.expr) is not None


def evaluate(factor: Factor, variables: Mapping[str, Any], state: dict[str, Any] | None = None) -> Any:
    """The factor's value in each row. `state` keeps what `center` and its like learn, for new rows."""
    if is_column(factor):
        return variables[factor.expr]
    read = {
        name: pd.Series(variables[name], copy=False) for name in names_in(factor).values if name in variables
    }
    try:
        with np.errstate(all="ignore"):  # Whoever asked names the first row that is not finite.
            scope = LayeredMapping(LayeredMapping(read, name="data"), FUNCTIONS)
            value = stateful_eval(factor.expr, scope, None, state, None)
    except Exception as error:  # The user's own code: it can raise anything.
        raise InputError(f"{factor.expr} cannot be computed: {error}") from error
    return getattr(value, "__wrapped__", value)
