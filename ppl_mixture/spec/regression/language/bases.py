"""R's scale, poly, bs and ns. What each learns from the fitted rows stays in `memory`, for new ones."""

import itertools
from typing import Any

import numpy as np

from ppl_mixture.spec.regression.language.vectors import Vector, aligned, numbers, one, whole
from ppl_mixture.support.errors import InputError

type Memory = dict[Any, Any]

_MOST_DEGREE = 25  # Past this a polynomial is mostly rounding error.
_MOST_COLUMNS = 500  # Of one basis: more is a slip, and would fill the memory.


def scale(x: Vector, center: Vector = True, scale: Vector = True, *, memory: Memory) -> np.ndarray:
    """`center` and `scale` are TRUE, FALSE, or the number to use."""
    values = numbers(*aligned(x))
    if not memory:
        known = _known(values)
        shift = _setting(center, "center", known.mean(), 0.0)
        spread = np.sqrt(((known - shift) ** 2).sum() / max(1, len(known) - 1))
        memory.update(shift=shift, spread=_setting(scale, "scale", spread, 1.0))
    return (values - memory["shift"]) / memory["spread"]


def poly(*x: Vector, degree: Vector = 1, raw: Vector = False, memory: Memory) -> np.ndarray:
    """Orthonormal polynomials, or plain powers. Of several columns, every product up to the degree."""
    if len(x) > 1 and len(x[-1]) == 1 and len(x) > memory.get("inputs", 0):
        x, degree = x[:-1], x[-1]
    memory["inputs"] = len(x)  # With one new row, a column is as short as a degree.
    top = whole(degree, "the degree", 1, _MOST_DEGREE)
    if not x or (top + 1) ** len(x) > 10 * _MOST_COLUMNS or any(len(v) != len(x[0]) for v in x):
        raise InputError("write it as poly(x, 2), poly(x, 2, raw=TRUE) or poly(x, z, degree=2).")
    bases = [
        np.vander(values, top + 1, increasing=True).T
        if one(raw, "raw")
        else _orthonormal(values, top, memory.setdefault(place, []))
        for place, values in enumerate(map(numbers, aligned(*x)))
    ]
    powers = [p[::-1] for p in itertools.product(range(top + 1), repeat=len(x)) if 0 < sum(p) <= top]
    memory["columns"] = [".".join(map(str, power)) for power in powers]
    products = [np.prod([b[p] for b, p in zip(bases, power, strict=True) if p], axis=0) for power in powers]
    return np.array(products).T


def bs(
    x: Vector,
    df: Vector = None,
    knots: Vector = None,
    degree: Vector = 3,
    intercept: Vector = False,
    Boundary_knots: Vector = None,
    *,
    memory: Memory,
) -> np.ndarray:
    """B-splines. Beyond the boundary knots, the end pieces go on."""
    values, first = numbers(*aligned(x)), int(not one(intercept, "intercept"))
    order = whole(degree, "the degree", 1, _MOST_DEGREE) + 1
    if not memory:
        memory["splines"] = _splines(values, df, order - first, knots, Boundary_knots, order)
    return memory["splines"](values)[:, first:]


def ns(
    x: Vector,
    df: Vector = None,
    knots: Vector = None,
    intercept: Vector = False,
    Boundary_knots: Vector = None,
    *,
    memory: Memory,
) -> np.ndarray:
    """Natural cubic splines: those with no curvature at the boundary knots, and straight beyond them."""
    values, first = numbers(*aligned(x)), int(not one(intercept, "intercept"))
    if not memory:
        memory["splines"] = _splines(values, df, 2 - first, knots, Boundary_knots, 4)
    splines = memory["splines"]
    ends = splines.t[[0, -1]]
    inside = values.clip(*ends)
    basis = splines(inside) + (values - inside)[:, None] * splines(inside, nu=1)
    uncurved = np.linalg.qr(splines(ends, nu=2)[:, first:].T, mode="complete").Q[:, 2:]
    return basis[:, first:] @ uncurved


def _known(values: np.ndarray) -> np.ndarray:
    if not len(known := values[~np.isnan(values)]) or np.isinf(known).any():
        raise InputError("it needs finite values.")
    return known


def _setting(given: Vector, what: str, if_true: float, if_false: float) -> float:
    value = one(given, what)
    return value if isinstance(given, np.ndarray) else if_true if value else if_false


def _orthonormal(values: np.ndarray, degree: int, steps: list[tuple[float, float]]) -> list[np.ndarray]:
    """By the three-term recurrence, whose (centre, length) `steps` are found once."""
    learning, known = not steps, ~np.isnan(values)
    if learning:
        if len(np.unique(_known(values))) <= degree:
            raise InputError("the degree must be less than the number of distinct values.")
        steps.append((0.0, np.sqrt(known.sum())))
    basis = [np.zeros_like(values), np.full_like(values, 1 / steps[0][1])]
    for power in range(1, degree + 1):
        centre = (values * basis[-1] ** 2)[known].sum() if learning else steps[power][0]
        following = (values - centre) * basis[-1] - steps[power - 1][1] * basis[-2]
        if learning:
            steps.append((centre, float(np.linalg.norm(following[known]))))
        basis.append(following / steps[power][1])
    return basis[1:]


def _splines(values: np.ndarray, df: Vector, least: int, knots: Vector, boundary: Vector, order: int) -> Any:
    """Every B-spline of this order. Each of `df` above the `least` adds a knot, at a quantile."""
    from scipy.interpolate import BSpline  # Slow to import, and seldom needed.

    known = _known(values)
    ends = np.array([known.min(), known.max()]) if boundary is None else np.sort(numbers(boundary))
    if ends.shape != (2,):
        raise InputError("Boundary.knots must be two numbers.")
    if knots is None:
        count = 0 if df is None else max(0, whole(df, "df", 1, _MOST_COLUMNS) - least)
        within = _known(known[(ends[0] <= known) & (known <= ends[1])])
        knots = np.quantile(within, np.linspace(0, 1, count + 2)[1:-1])
    inner = np.sort(numbers(knots))
    if len(inner) > _MOST_COLUMNS or not (
        ends[0] < ends[1] and ((ends[0] < inner) & (inner < ends[1])).all()
    ):
        raise InputError(f"its knots must lie between {ends[0]:g} and {ends[1]:g}. Lower df, or give knots=.")
    every = np.concatenate([np.repeat(ends[0], order), inner, np.repeat(ends[1], order)])
    return BSpline(every, np.eye(len(inner) + order), order - 1)
