"""R's kinds of vector, the conversions between them, and its operators.

Numbers are an array of floats, logical values a pandas BooleanArray, text an array of objects, and a factor
a Categorical. As in R, a single value is a vector of length 1, and every kind can hold a missing value.
"""

import operator
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray

from ppl_mixture.spec.regression.tidying import composed, days_of, holds_dates, renamed
from ppl_mixture.support.errors import InputError, listed

type Vector = Any

_LONGEST_SEQUENCE = 100_000  # Sequences serve as levels, breaks and knots.
_SYMBOLS_FIRST = {ord(symbol): rank for rank, symbol in enumerate("\t _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}
_TRUTH = {"TRUE": True, "True": True, "true": True, "T": True}
_TRUTH |= {"FALSE": False, "False": False, "false": False, "F": False}


def is_text(vector: Vector) -> bool:
    """Text, or a factor."""
    return bool(vector.dtype.kind == "O")


def from_column(column: Vector) -> Vector:
    """Labels that R's read.csv takes for TRUE and FALSE are logical values. F alone may be a sex."""
    if not isinstance(column, pd.Categorical):
        return column
    levels = {text_of(level) for level in column.categories[: len(_TRUTH) + 1]}
    return logical(column) if levels <= _TRUTH.keys() and levels not in ({"F"}, {"T"}) else column


def numbers(vector: Vector) -> np.ndarray:
    """TRUE counts as 1. Labels are refused."""
    if isinstance(vector, BooleanArray):
        return vector.to_numpy(np.float64, na_value=np.nan)
    if is_text(vector):
        raise InputError(f"it needs numbers, not labels such as {listed(labels(vector).categories[:3])}.")
    return vector


def spelt_numbers(words: np.ndarray) -> np.ndarray:
    read = pd.to_numeric(words, errors="coerce").astype(np.float64)
    if len(strays := words[np.isnan(read) & pd.notna(words)]):
        raise InputError(f"{strays[0]!r} is not a number.")
    return read


def logical(vector: Vector) -> BooleanArray:
    """Any number but 0 is TRUE."""
    if isinstance(vector, BooleanArray):
        return vector
    if not is_text(vector):
        return BooleanArray(_flat(vector) != 0, np.isnan(vector))
    factor = labels(vector)
    if strays := [level for level in factor.categories if level not in _TRUTH]:
        raise InputError(f"it needs TRUE or FALSE, not {strays[0]!r}.")
    truths = np.array([*(_TRUTH[level] for level in factor.categories), False])
    return BooleanArray(truths[factor.codes], factor.codes < 0)


def labels(vector: Vector) -> pd.Categorical:
    """A factor whose levels are text: numbers in their order, words in the alphabet's."""
    if isinstance(vector, BooleanArray):
        return pd.Categorical.from_codes(vector.to_numpy(np.int8, na_value=-1), ["FALSE", "TRUE"])
    factor = vector if isinstance(vector, pd.Categorical) else pd.Categorical(_flat(vector))
    if factor is not vector and is_text(vector):
        factor = factor.reorder_categories(sorted(factor.categories, key=alphabetical))
    return renamed(factor, [text_of(level) for level in factor.categories])


def texts(vector: Vector) -> np.ndarray:
    factor = labels(vector)
    return np.array([*factor.categories, None], dtype=object)[factor.codes]


def text_of(level: Any) -> str:
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float):
        return str(int(level)) if level.is_integer() and abs(level) < 2**63 else f"{level:.15g}"
    return str(composed(level))


def alphabetical(word: str) -> tuple[Any, ...]:
    """The key that sorts levels as R does in an English locale, which decides the reference level:
    symbols, then digits, then letters; accents and then capitals only break ties."""
    spelt = unicodedata.normalize("NFD", word)
    plain = "".join(letter for letter in spelt if not unicodedata.combining(letter))
    return plain.casefold().translate(_SYMBOLS_FIRST), spelt.casefold(), word.swapcase()


def one(vector: Vector, what: str) -> float:
    """An argument that must be a single number, or TRUE or FALSE."""
    values = numbers(vector) if hasattr(vector, "dtype") else np.array([vector], dtype=float)
    if values.shape != (1,) or not np.isfinite(values[0]):
        raise InputError(f"{what} must be one finite value.")
    return float(values[0])


def whole(vector: Vector, what: str, least: int, most: int) -> int:
    if (value := one(vector, what)) % 1 or not least <= value <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value:g}.")
    return int(value)


def aligned(*vectors: Vector) -> list[Vector]:
    """Single values repeated. R would also recycle a short vector, which in a formula is a slip."""
    length = max(map(len, vectors))
    if any(len(vector) not in (1, length) for vector in vectors):
        lengths = " and ".join(str(len(vector)) for vector in vectors)
        raise InputError(f"its parts have {lengths} values. To match one of several, write x %in% c(1, 2).")
    return [_flat(v) if len(v) == length else _flat(v)[np.zeros(length, dtype=np.intp)] for v in vectors]


def alike(*vectors: Vector) -> list[Vector]:
    """All in the richest kind among them: text, then numbers, then logical values."""
    if any(map(is_text, vectors)):
        return [texts(vector) for vector in vectors]
    return list(vectors if all(isinstance(v, BooleanArray) for v in vectors) else map(numbers, vectors))


def combine(*parts: Vector) -> Vector:
    """R's c."""
    joined = alike(*parts)
    if joined and isinstance(joined[0], BooleanArray):
        return logical(np.concatenate([numbers(part) for part in joined]))
    return np.concatenate([np.empty(0), *map(_flat, joined)])


def elementwise(function: Callable[..., Any], *vectors: Vector) -> np.ndarray:
    return np.asarray(function(*map(numbers, aligned(*vectors))), dtype=np.float64)


def sequence(from_: Vector, to: Vector, by: Vector = None, length_out: Vector = None) -> np.ndarray:
    """R's seq, and a:b."""
    first, last = one(from_, "its start"), one(to, "its end")
    if length_out is not None:
        return np.linspace(first, last, whole(length_out, "length.out", 1, _LONGEST_SEQUENCE))
    step = (1.0 if last >= first else -1.0) if by is None else one(by, "by")
    if not step or not 0 <= (steps := (last - first) / step) < _LONGEST_SEQUENCE:
        raise InputError(f"it must reach its end within {_LONGEST_SEQUENCE:,} steps.")
    values = first + step * np.arange(int(steps + 1e-10) + 1)  # R's allowance for rounding.
    return values if by is None else values.clip(min(first, last), max(first, last))


def _flat(vector: Vector) -> Vector:
    if vector.ndim != 1:
        raise InputError("it needs a single column, not several.")
    return vector


def _comparable(left: Vector, right: Vector) -> list[Vector]:
    """Text that meets numbers or logical values is read as such, so that it cannot just never match."""
    return [_read_like(left, right), _read_like(right, left)]


def _read_like(words: Vector, other: Vector) -> Vector:
    if not (isinstance(words, np.ndarray) and is_text(words)) or is_text(other):
        return words
    if isinstance(other, BooleanArray):
        return logical(words)
    return days_of(pd.Series(words), "x") if holds_dates(pd.Series(words)) else spelt_numbers(words)


def _compare(test: Callable[[Any, Any], Any], left: Vector, right: Vector) -> BooleanArray:
    left, right = _comparable(left, right)
    if test not in (operator.eq, operator.ne) and (is_text(left) or is_text(right)):
        orders = [side.categories for side in map(labels, (left, right)) if side.ordered]
        if not orders:
            raise InputError("labels have no order. Write x %in% c('a', 'b'), or use ordered(x, levels=...).")
        ranks = [pd.Index(orders[0]).get_indexer(texts(side)) for side in (left, right)]
        left, right = (np.where(rank < 0, np.nan, rank) for rank in ranks)
    left, right = (v if is_text(v) else numbers(v) for v in aligned(*alike(left, right)))
    return BooleanArray(test(left, right), pd.isna(left) | pd.isna(right))


def _among(values: Vector, table: Vector) -> BooleanArray:
    values, table = (v if is_text(v) else numbers(v) for v in alike(*_comparable(values, table)))
    return pd.array(pd.Index(_flat(values)).isin(_flat(table)), dtype="boolean")


def _connect(connective: Callable[[Any, Any], Any], left: Vector, right: Vector) -> BooleanArray:
    return connective(*map(logical, aligned(left, right)))


_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
_ARITHMETIC |= {"%%": np.mod, "%/%": np.floor_divide}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

BINARY: dict[str, Callable[[Vector, Vector], Vector]] = {
    **{symbol: partial(elementwise, function) for symbol, function in _ARITHMETIC.items()},
    **{symbol: partial(_compare, getattr(operator, name)) for symbol, name in _COMPARISONS.items()},
    "&": partial(_connect, operator.and_),
    "|": partial(_connect, operator.or_),
    "%in%": _among,
    ":": sequence,
}
UNARY: dict[str, Callable[[Vector], Vector]] = {
    "(": lambda vector: vector,
    "+": numbers,
    "-": lambda vector: -numbers(vector),
    "!": lambda vector: ~logical(vector),
}
