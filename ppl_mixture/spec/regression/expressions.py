"""The variables of a formula: which columns each reads, its value, and the rows that lack one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.language import vectors
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.language.factors import Contrast
from ppl_mixture.spec.regression.language.functions import CONSTANTS, apply
from ppl_mixture.spec.regression.language.syntax import Call, Constant, Name, Node, walk, written
from ppl_mixture.spec.regression.variables import Variables, has_gaps, is_labels
from ppl_mixture.support.errors import InputError

_MAKE_GAPS = {"NA", "NaN", "np.nan", "cut", "factor", "ordered"}


@dataclass(frozen=True)
class Factor:
    """A variable of a formula: a column as it stands, or an expression."""

    expr: str
    tree: Node | None = None
    """None for a column. In a tree, every name is a column or one of the `CONSTANTS`."""
    columns: tuple[str, ...] = ()
    """The columns that the tree reads."""

    @property
    def reads(self) -> tuple[str, ...]:
        return self.columns if self.tree else (self.expr,)

    @cached_property
    def makes_gaps(self) -> bool:
        """Whether it can be missing on purpose in a complete row. Otherwise NaN is a fault: log(-1)."""
        nodes = walk(self.tree) if self.tree else ()
        return any((n.function if isinstance(n, Call) else str(n)) in _MAKE_GAPS for n in nodes)

    def __str__(self) -> str:
        return self.expr if self.tree else written(self.expr)


def columns_read(factors: Iterable[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.reads))


def model_frame(
    factors: Collection[Factor], columns: Variables, rows: pd.Index, memory: Memory
) -> tuple[Variables, dict[str, np.ndarray]]:
    """Compute each factor on all the rows, as R does before it drops any.

    `memory` keeps what poly, mean and their like learn, so that a second call treats new rows alike.
    Returns the values by `Factor.expr`, and the rows without a value by the column or factor to blame.
    """
    complete = not sum([has_gaps(values, name, rows) for name, values in columns.items()])
    if complete and not any([factor.tree for factor in factors]):  # noqa: C419
        return dict(columns), {}
    values: Variables = {}
    gaps: dict[str, np.ndarray] = {}
    for factor in factors:
        value = values[factor.expr] = _evaluate(factor, columns, len(rows), memory)
        if (complete and not factor.tree) or not (lacking := pd.isna(value)).any():
            continue
        unexplained = lacking = lacking.reshape(len(rows), -1).any(axis=1)
        for name in factor.reads:
            if (blamed := lacking & pd.isna(columns[name])).any():
                gaps[name] = gaps.get(name, False) | blamed
                unexplained = unexplained & ~blamed
        if unexplained.any() and (is_labels(value) or factor.makes_gaps):
            gaps[factor.expr] = unexplained
    return values, gaps


def as_quantity(value: Any) -> Any:
    """TRUE and FALSE as 1 and 0, for a response, an offset or weights. Other labels stay labels."""
    if not is_labels(value):
        return value
    vector = vectors.from_column(value)
    return vector if vectors.is_text(vector) else vectors.numbers(vector)


def _evaluate(factor: Factor, columns: Variables, count: int, memory: Memory) -> Any:
    if factor.tree is None:
        return columns[factor.expr]
    read = {name: vectors.from_column(columns[name]) for name in factor.columns}
    try:
        with np.errstate(all="ignore"):  # Whoever asked names the first row that is not finite.
            value = _value(factor.tree, read, memory)
        if isinstance(value, Contrast):
            raise InputError("a contrast belongs in C(g, contr.sum).")
        if len(value) != count:
            raise InputError(f"it must give a value for each of the {count:,} rows, not {len(value):,}.")
        return value if value.dtype.kind == "f" else vectors.labels(value)
    except InputError as error:
        raise InputError(f"{factor.expr} cannot be computed: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        # Any function can be handed any kind of value, and NumPy and pandas refuse in their own words.
        raise InputError(
            f"{factor.expr} cannot be computed: an argument is of the wrong kind or length."
        ) from error


def _value(node: Node, columns: Variables, memory: Memory) -> Any:
    if isinstance(node, Constant):
        return np.array([node.value], dtype=object if isinstance(node.value, str) else np.float64)
    if isinstance(node, Name):
        return columns[node.text] if node.text in columns else CONSTANTS[node.text]
    arguments = [_value(argument, columns, memory) for argument in node.arguments]
    if node.keywords or not arguments:
        return apply(node.function, node.keywords, arguments, memory.setdefault(str(node), {}))
    if len(arguments) == 1:
        return vectors.UNARY[node.function](*arguments)
    if node.function not in vectors.BINARY:
        raise InputError(f"there is no operator {node.function}. Formulas have &, |, %%, %/% and %in%.")
    return vectors.BINARY[node.function](*arguments)
