"""Tests as results, and linear hypotheses as matrices."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ppl_mixture.spec.regression.design import by_coefficient
from ppl_mixture.spec.regression.language.syntax import Call, Constant, Name, Node, read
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
class CombinationTest(HypothesisTest):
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


def tests_of_falls(fall: Any, df: Any, dispersion: float, df_residual: int | None) -> dict[str, np.ndarray]:
    """The columns that test falls in SSE or deviance: F and p; or, if `df_residual` is None, p by chi2."""
    df, scaled = np.where(df > 0, df, np.nan), ratio(fall, dispersion)
    if df_residual is None:
        return {"p": special.chdtrc(df, scaled)}
    return {"F": scaled / df, "p": special.fdtrc(df, df_residual, scaled / df)}


def deviance_table(models: list[Any], dispersion: float, df_residual: int | None) -> pd.DataFrame:
    """Each of some growing models, given as (name, residual df, deviance), against the one before it."""
    names, dfs, deviances = zip(*models, strict=True)
    df, fall = -np.diff(dfs, prepend=np.nan), np.maximum(-np.diff(deviances, prepend=np.nan), 0)
    columns = {"df": df, "deviance": fall, "df_residual": dfs, "residual_deviance": deviances}
    return pd.DataFrame(columns | tests_of_falls(fall, df, dispersion, df_residual), list(names))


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
    is_list = isinstance(hypothesis, list | tuple | np.ndarray)
    several = is_list and not all(isinstance(part, Real) for part in hypothesis)
    rows = np.vstack([_equations(part, names) for part in (hypothesis if several else [hypothesis])])
    try:
        matrix, values = rows[:, :-1], np.broadcast_to(np.asarray(value, float), len(rows)) - rows[:, -1]
    except (TypeError, ValueError) as error:
        raise InputError(f"value must be a number, or one for each of the {len(rows)} hypotheses.") from error
    if not (np.isfinite(matrix).all() and np.isfinite(values).all() and matrix.any(axis=1).all()):
        raise InputError(f"{hypothesis!r} needs finite weights, not all 0, and a finite value.")
    return matrix, values


def _equations(part: Any, names: pd.Index) -> Any:
    """A row (c, a) for each equation c'beta + a = 0."""
    if not isinstance(part, str) or part in names:
        weights = {part: 1.0} if isinstance(part, str) else part
        return np.append(by_coefficient("A combination", weights, names, default=0.0), 0.0)
    # Names such as g[T.b] are no words of the grammar: their places stand in for them.
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({longest_first})(?!\w)`?")
    plain = pattern.sub(lambda name: f"`#{names.get_loc(name[1])}`", part)
    try:
        return [_linear(read(text.replace("=", "==")), len(names)) for text in plain.split(",")]
    except (IndexError, ValueError) as error:
        raise InputError(
            f"{part!r} is no linear hypothesis, such as 'a - 2 * b = 1', in the coefficients {listed(names)}."
        ) from error


def _linear(node: Node, count: int) -> np.ndarray:
    """An expression's weight on each of `count` coefficients, and then its constant."""
    match node:
        case Name(place) if place.startswith("#"):
            return np.eye(1, count + 1, range(count)[int(place[1:])])[0]
        case Constant(float(number)):
            return np.append(np.zeros(count), number)
        case Call("(" | "+" | "-" as sign, (inner,)):
            return _linear(inner, count) * (-1 if sign == "-" else 1)
        case Call("+" | "-" | "==" | "*" | "/" as operator, sides):
            left, right = (_linear(side, count) for side in sides)
            if operator not in ("*", "/"):
                return left + right if operator == "+" else left - right
            if not right[:-1].any():
                return left * right[-1] if operator == "*" else ratio(left, right[-1])
            if operator == "*" and not left[:-1].any():
                return right * left[-1]
    raise ValueError(f"{node} is not linear.")
