"""Every function and constant that a formula can name, and R's way of matching arguments to them."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ppl_mixture.spec.regression.language import bases, factors, vectors
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.language.vectors import Vector, aligned, elementwise, logical, numbers, one
from ppl_mixture.spec.regression.tidying import days_of
from ppl_mixture.support.errors import InputError

type Function = Callable[..., Any]

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "T", "True"), pd.array([True], dtype="boolean")),
    **dict.fromkeys(("FALSE", "F", "False"), pd.array([False], dtype="boolean")),
    **dict.fromkeys(("NA", "NaN", "np.nan"), pd.array([None], dtype="boolean")),
    **dict.fromkeys(("Inf", "np.inf"), np.array([np.inf])),
    **dict.fromkeys(("pi", "np.pi"), np.array([np.pi])),
    **factors.CONTRASTS,
}
LABELLING = ("C", "factor", "as.factor", "ordered", "as.ordered", "as.character", "interaction")
"""These take a column as labels, whatever it looks like."""

_INSTEAD = {
    "Error": "Error strata are not supported. For the tests within blocks, add the block as a term.",
    "offset": "Add offset(...) to the formula as a term of its own.",
    **dict.fromkeys(("s", "te", "lo", "cr", "cs", "rcs"), "For a smooth curve, write ns(x, 4)."),
    **dict.fromkeys(("int", "float"), "Write as.integer(x) or as.numeric(x)."),
    "standardize": "Write scale(x).",
}


def _log(x: Vector, base: Vector = None) -> np.ndarray:
    return elementwise(np.log, x) if base is None else elementwise(np.divide, _log(x), _log(base))


def _round(x: Vector, digits: Vector = 0) -> np.ndarray:
    """The nearer of the two candidates as they are stored, which NumPy's is not; at a tie, the even one."""
    values, power = numbers(x), 10.0 ** vectors.whole(digits, "digits", -22, 22)
    steps = np.floor(values * power)
    below, above = steps / power, np.ceil(values * power) / power
    down, up = values - below, above - values
    return np.where((down < up) | ((down == up) & (steps % 2 == 0)), below, above)


def _ifelse(test: Vector, yes: Vector, no: Vector) -> Vector:
    test, yes, no = aligned(logical(test), *vectors.alike(yes, no))
    chosen, unknown = no.copy(), test.isna()
    holds = test.to_numpy(bool, na_value=False)
    chosen[holds] = yes[holds]
    chosen[unknown] = None
    return chosen


def _each(function: Function) -> Function:
    return lambda x: elementwise(function, x)


def _across(function: Function, skipping_gaps: Function) -> Function:
    def across(*x: Vector, na_rm: Vector = False) -> np.ndarray:
        return reduce(skipping_gaps if one(na_rm, "na.rm") else function, map(numbers, aligned(*x)))

    return across


def _summary(statistic: Function, x: Vector, na_rm: Vector = False, *, memory: Memory) -> np.ndarray:
    """Of the fitted rows, also when new rows ask for it."""
    if not memory:
        values = numbers(x)
        if (gaps := np.isnan(values)).all() or (gaps.any() and not one(na_rm, "na.rm")):
            raise InputError("a value is missing, so its summary is too. Write mean(x, na.rm=TRUE), say.")
        memory["value"] = np.atleast_1d(statistic(values[~gaps])).astype(np.float64)
    return memory["value"]


def _of_one(statistic: Function) -> Function:
    return lambda x, *, na_rm=False, memory: _summary(statistic, x, na_rm, memory=memory)


def _of_all(statistic: Function) -> Function:
    return lambda *x, na_rm=False, memory: _summary(statistic, vectors.combine(*x), na_rm, memory=memory)


def _quantile(x: Vector, probs: Vector = None, na_rm: Vector = False, *, memory: Memory) -> np.ndarray:
    shares = np.linspace(0, 1, 5) if probs is None else numbers(probs)
    return _summary(lambda values: np.quantile(values, shares), x, na_rm, memory=memory)


_SAME_IN_NUMPY = ("abs", "sqrt", "exp", "expm1", "exp2", "log2", "log10", "log1p", "sign", "floor", "trunc")
_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTWISE: dict[str, Function] = {
    **{name: getattr(np, name) for name in (*_SAME_IN_NUMPY, *_TRIGONOMETRY)},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRY},
    "ceiling": np.ceil,
    "exp10": special.exp10,
    "lgamma": special.gammaln,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}
_STATISTICS: dict[str, Function] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda values: np.sqrt(pd.Series(values).var()),
    "var": lambda values: pd.Series(values).var(),
    "IQR": lambda values: np.diff(np.quantile(values, [0.25, 0.75])),
}
_POOLED: dict[str, Function] = {
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "range": lambda v: [v.min(), v.max()],
}

FUNCTIONS: dict[str, Function] = {
    **{name: _each(function) for name, function in _ELEMENTWISE.items()},
    **{name: _of_one(statistic) for name, statistic in _STATISTICS.items()},
    **{name: _of_all(statistic) for name, statistic in _POOLED.items()},
    **{f"np.{name}": _of_one(getattr(np, name)) for name in ("mean", "median", "sum", "min", "max")},
    **dict.fromkeys(("factor", "as.factor"), factors.factor),
    **dict.fromkeys(("ordered", "as.ordered"), factors.ordered),
    **dict.fromkeys(("Treatment", "contr.treatment"), factors.treatment),
    **dict.fromkeys(("as.numeric", "as.double", "unclass"), factors.level_numbers),
    **dict.fromkeys(("ifelse", "np.where"), _ifelse),
    "I": lambda x: x,
    "c": vectors.combine,
    "cbind": lambda *x: np.column_stack([factors.level_numbers(column) for column in aligned(*x)]),
    "seq": vectors.sequence,
    "log": _log,
    "round": _round,
    "np.round": lambda x, decimals=0: np.round(numbers(x), vectors.whole(decimals, "decimals", -22, 22)),
    "np.clip": lambda x, a_min, a_max: elementwise(np.clip, x, a_min, a_max),
    "pmin": _across(np.minimum, np.fmin),
    "pmax": _across(np.maximum, np.fmax),
    "quantile": _quantile,
    "is.na": lambda x: pd.array(pd.isna(*aligned(x)), dtype="boolean"),
    "xor": lambda x, y: vectors.BINARY["!="](logical(x), logical(y)),
    "as.integer": lambda x: np.trunc(factors.level_numbers(x)),
    "as.Date": lambda x: np.floor(
        days_of(pd.Series(vectors.texts(x)), "x") if vectors.is_text(x) else numbers(x)
    ),
    "as.logical": lambda x: logical(x),
    "as.character": lambda x: vectors.texts(x),
    "C": factors.with_contrast,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "cut": factors.cut,
    "scale": bases.scale,
    "center": lambda x, *, memory: bases.scale(x, scale=False, memory=memory),
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
}
METHODS = {"std": "sd"} | {name: name for name in ("mean", "median", "var", "sum", "min", "max")}
"""pandas' x.mean() and its like, by their names in R."""


def find_function(name: str) -> Function:
    """The function of this name, or an InputError with what to write instead."""
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    ufunc = vars(np).get(name.removeprefix("np.")) if name.startswith("np.") else None
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
        return _each(ufunc) if ufunc.nin == 1 else lambda x1, x2: elementwise(ufunc, x1, x2)
    near = difflib.get_close_matches(name, FUNCTIONS, n=1, cutoff=0.75)
    guess = f"Did you mean {near[0]}? If not, compute" if near else "Compute"
    advice = _INSTEAD.get(name, f"{guess} that term as a column of the data.")
    raise InputError(f"A formula has no function {name}. {advice}")


def apply(name: str, keywords: Sequence[str], arguments: Sequence[Any], memory: Memory) -> Any:
    """Call a function as R would: keywords first, whole or abbreviated, then the rest in the free places."""
    function = find_function(name)
    signature, spellings = _signature(function)
    named, unnamed = {}, []
    usage = InputError(f"{name} takes ({', '.join(spellings)}).")
    takes_many = "..." in spellings
    for keyword, argument in zip(keywords, arguments, strict=True):
        matches = [keyword] if keyword in spellings else [s for s in spellings if s.startswith(keyword)]
        if not keyword or (name in ("c", "cbind")):
            unnamed.append(argument)
        elif len(matches) != 1 or matches == ["..."] or spellings[matches[0]] in named:
            raise usage
        else:
            named[spellings[matches[0]]] = argument
    if not takes_many:
        free = [k for k, p in signature.parameters.items() if p.kind < p.KEYWORD_ONLY and k not in named]
        named |= dict(zip(free, unnamed, strict=False))
        unnamed = unnamed[len(free) :]
    if "memory" in signature.parameters:
        named["memory"] = memory
    try:
        signature.bind(*unnamed, **named)
    except TypeError:
        raise usage from None
    return function(*unnamed, **named)


@lru_cache(maxsize=256)
def _signature(function: Function) -> tuple[inspect.Signature, dict[str, str]]:
    """Also each parameter by R's spelling of it."""
    signature = inspect.signature(function)
    spellings = {
        "..." if p.kind is p.VAR_POSITIONAL else _in_r(name): name
        for name, p in signature.parameters.items()
        if name != "memory"
    }
    return signature, spellings


def _in_r(parameter: str) -> str:
    keeps_underscore = parameter in ("ordered_result", "a_min", "a_max")
    return parameter if keeps_underscore else parameter.rstrip("_").replace("_", ".")
