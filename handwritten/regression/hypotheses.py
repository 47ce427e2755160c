"""Tests as results, and linear hypotheses as matrices."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from scipy import special

from ppl_mixture.support.errors import InputError, listed, number_between


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    name: str
    """The statistic: t, z, F, chi2 or d."""
    statistic: float
    df: tuple[int, ...]
    p: float

    def __repr__(self) -> str:
        df = f" on {' and '.join(f'{df:,}' for df in self.df)} df" if self.df else ""
        return f"{self.name} = {self.statistic:.5g}{df}, p = {self.p:.4g}"


@dataclass(frozen=True, repr=False)
class Combination(HypothesisTest):
    """c'b, its interval, and the two-sided test of c'beta = value."""

    estimate: float
    se: float
    low: float
    high: float
    value: float

    def __repr__(self) -> str:
        estimate = f"{self.estimate:.6g} (se {self.se:.4g}, interval {self.low:.6g} to {self.high:.6g})"
        return f"{estimate} against {self.value:g}: {super().__repr__()}"


def f_test(statistic: float, numerator: int, denominator: int) -> HypothesisTest:
    p = special.fdtrc(numerator, denominator, statistic)
    return HypothesisTest("F", float(statistic), (numerator, denominator), float(p))


def chi2_test(statistic: float, df: int) -> HypothesisTest:
    p = special.chdtrc(df, max(statistic, 0.0)) if df else math.nan
    return HypothesisTest("chi2", float(statistic), (df,), float(p))


def two_sided_p(statistic: Any, df: int | None) -> Any:
    """From Student's t, or from the normal if `df` is None."""
    return 2 * (special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic)))


def critical_value(level: float, df: int | None) -> float:
    tail = (1 - number_between("level", level, 0, 1)) / 2
    return -float(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def ratio(top: Any, bottom: Any) -> Any:
    """Division in which 0 / 0 is NaN, as for an exact fit, without an exception or a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)


def constraints(hypothesis: Any, value: Any, names: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """C and v of C beta = v: from a name, 'a - b = 1', weights by name, numbers, or a list of those."""
    several = isinstance(hypothesis, list | tuple | np.ndarray) and not all(
        isinstance(h, Real) for h in hypothesis
    )
    parts = [_constraint(part, names) for part in (hypothesis if several else [hypothesis])]
    matrix, values = np.vstack([rows for rows, _ in parts]), np.concatenate([values for _, values in parts])
    try:
        values = values + np.broadcast_to(np.asarray(value, dtype=float), values.shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"value must be a number, or one for each of the {len(values)} hypotheses."
        ) from error
    if not (np.isfinite(matrix).all() and np.isfinite(values).all() and matrix.any(axis=1).all()):
        raise InputError(
            f"The hypothesis {hypothesis!r} needs finite weights, not all 0, and a finite value."
        )
    return matrix, values


def _constraint(part: Any, names: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(part, str) and part in names:
        part = {part: 1.0}
    if isinstance(part, str):
        return _from_text(part, names)
    if isinstance(part, Mapping | pd.Series):
        weights = dict(part)
        for name in weights.keys() - set(names):
            raise InputError(f"There is no coefficient {name!r}, only {listed(names)}.")
        part = [weights.get(name, 0.0) for name in names]
    row = np.asarray(part, dtype=float)
    if row.shape != (len(names),):
        raise InputError(
            f"A combination needs a weight for each of the {len(names)} coefficients, not {row.shape}."
        )
    return row[None], np.zeros(1)


def _from_text(text: str, names: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    # Names such as g[T.b] are no words to formulaic's parser: stand-ins take their place.
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = re.sub(
        rf"`?(?<![\w.])({longest_first})(?!\w)`?", lambda name: f"_b{names.get_loc(name[1])}", text
    )
    try:
        parsed = LinearConstraints.from_spec(plain, [f"_b{place}" for place in range(len(names))])
    except (
        FormulaicError,
        KeyError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
        ZeroDivisionError,
    ) as error:
        raise InputError(
            f"{text!r} is no linear hypothesis, such as 'a - 2 * b = 1', in the coefficients {listed(names)}."
        ) from error
    return np.asarray(parsed.constraint_matrix, dtype=float), np.asarray(
        parsed.constraint_values, dtype=float
    )
