"""R's functions that make factors, and the contrasts that turn a factor into columns."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.language import vectors
from ppl_mixture.spec.regression.language.bases import Memory, poly
from ppl_mixture.spec.regression.language.vectors import Vector, is_text, numbers, one, texts, whole
from ppl_mixture.spec.regression.tidying import renamed
from ppl_mixture.support.errors import InputError, listed

_MOST_LEVELS = 100_000  # Far more than a fit can take, but few enough to name before it says so.


@dataclass(frozen=True)
class Contrast:
    """How k levels become k - 1 columns."""

    kind: str = "treatment"
    base: str | None = None
    """The reference level of treatment contrasts, if it is not the first."""

    def __call__(self, levels: list[str]) -> tuple[np.ndarray, list[str]]:
        """A row for each column, with its value at each level; and the columns' names."""
        count, unit = len(levels), np.eye(len(levels))
        if self.kind == "sum":
            return unit[:-1] - unit[-1], [f"S.{level}" for level in levels[:-1]]
        if self.kind == "helmert":
            steps = np.arange(count)[:, None] * unit - np.tri(count, k=-1)
            return steps[1:], [f"H.{level}" for level in levels[1:]]
        if self.kind == "poly":
            names = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))]
            return poly(np.arange(float(count)), degree=count - 1, memory={}).T, names[: count - 1]
        base = count - 1 if self.kind == "SAS" else 0 if self.base is None else _place(self.base, levels)
        return np.delete(unit, base, axis=0), [f"T.{level}" for level in levels if level != levels[base]]


CONTRASTS = {
    spelling: Contrast(kind)
    for kind in ("treatment", "sum", "helmert", "poly", "SAS")
    for spelling in (kind, f"contr.{kind}", kind.capitalize())
}


def factor(
    x: Vector, levels: Vector = None, labels: Vector = None, *, ordered: Vector = None, memory: Memory
) -> pd.Categorical:
    """A value that is not among the given `levels` is missing."""
    found = vectors.labels(x).remove_unused_categories()
    if levels is not None:
        wanted = pd.Index(texts(levels)).dropna()
        if wanted.has_duplicates or not (memory or wanted.isin(found.categories).any()):
            raise InputError(
                f"levels= must name values of the column, each once: {listed(found.categories)}."
            )
        memory["levels"] = wanted
    else:
        wanted = pd.Index(memory.setdefault("levels", found.categories))
        if len(unseen := found.categories.difference(wanted)):
            raise InputError(f"the fit has no such level as {unseen[0]!r}, only {listed(wanted)}.")
    result = found.set_categories(
        wanted, ordered=found.ordered if ordered is None else bool(one(ordered, "ordered"))
    )
    return result if labels is None else _labelled(result, labels)


def ordered(x: Vector, levels: Vector = None, labels: Vector = None, *, memory: Memory) -> pd.Categorical:
    return factor(x, levels, labels, ordered=True, memory=memory)


def with_contrast(
    object: Vector,
    contr: Contrast | None = None,
    *,
    base: Vector = None,
    levels: Vector = None,
    memory: Memory,
) -> pd.Categorical:
    """R's C, which here also makes a factor of numbers."""
    result = factor(object, levels, ordered=False, memory=memory.setdefault("factor", {}))
    if base is not None:
        contr = Contrast(base=_chosen(base, result))
    if contr is not None:
        if not isinstance(contr, Contrast):
            raise InputError(
                "the contrasts are contr.treatment, contr.sum, contr.helmert, contr.poly, contr.SAS."
            )
        memory["contrast"] = contr
    return result


def treatment(reference: Vector = None, *, base: Vector = None) -> Contrast:
    """Python's Treatment("b") and contr.treatment(base="b")."""
    level = base if reference is None else reference
    return Contrast(base=None if level is None else texts(level).item())


def relevel(x: Vector, ref: Vector) -> pd.Categorical:
    if not is_text(x):
        raise InputError("it needs a factor. Write relevel(factor(x), ref='2').")
    result = vectors.labels(x)
    first = _chosen(ref, result)
    return result.reorder_categories([first, *result.categories.drop(first)], ordered=False)


def interaction(*parts: Vector, drop: Vector = False, sep: Vector = None, memory: Memory) -> pd.Categorical:
    """A level for each combination. Whatever `drop` says, a fit leaves out the levels that no row has."""
    factors = [factor(part, memory=memory.setdefault(place, {})) for place, part in enumerate(parts)]
    sizes = [len(part.categories) for part in factors]
    if not factors or math.prod(sizes) > _MOST_LEVELS:
        raise InputError(f"it must have from 1 to {_MOST_LEVELS:,} levels.")
    codes = np.array([part.codes for part in vectors.aligned(*factors)], dtype=np.intp)
    cells = np.where((codes < 0).any(axis=0), -1, np.ravel_multi_index(tuple(codes), sizes, "clip", "F"))
    glue = "." if sep is None else texts(sep).item()
    names = [glue.join(cell[::-1]) for cell in itertools.product(*(p.categories for p in factors[::-1]))]
    result = renamed(pd.Categorical.from_codes(cells, range(len(names))), names)
    return factor(result, memory=memory.setdefault("used", {})) if one(drop, "drop") else result


def cut(
    x: Vector,
    breaks: Vector,
    labels: Vector = None,
    include_lowest: Vector = False,
    right: Vector = True,
    dig_lab: Vector = 3,
    ordered_result: Vector = False,
    *,
    memory: Memory,
) -> Vector:
    """The interval of each value; missing outside them all. One number of `breaks` counts equal intervals."""
    values, closed_right = numbers(*vectors.aligned(x)), bool(one(right, "right"))
    if not memory:
        memory["edges"] = _edges(values, breaks)
    edges = memory["edges"]
    codes = np.searchsorted(edges, values, "left" if closed_right else "right") - 1
    codes[codes == len(edges) - 1] = -1
    for digits in range(whole(dig_lab, "dig.lab", 1, 17), 18):
        if len(set(ends := [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges])) == len(edges):
            break
    names = [
        f"({low},{high}]" if closed_right else f"[{low},{high})" for low, high in itertools.pairwise(ends)
    ]
    if one(include_lowest, "include.lowest"):
        end = 0 if closed_right else -1
        codes[values == edges[end]] = end % len(names)
        names[end] = f"[{names[end][1:-1]}]"
    result = pd.Categorical.from_codes(codes, names, ordered=bool(one(ordered_result, "ordered_result")))
    if labels is not None and list(texts(labels)) == ["FALSE"]:
        return level_numbers(result)
    return result if labels is None else _labelled(result, labels)


def level_numbers(x: Vector) -> np.ndarray:
    """R's as.numeric: of a factor, each level's place from 1; of text, the number that it spells."""
    if isinstance(x, pd.Categorical):
        return np.where(x.codes < 0, np.nan, x.codes + 1.0)
    return vectors.spelt_numbers(x) if is_text(x) else numbers(x)


def _edges(values: np.ndarray, breaks: Vector) -> np.ndarray:
    if len(breaks) > 1:
        edges = np.sort(numbers(*vectors.aligned(breaks)))
    else:
        low, high = pd.Series(values).agg(["min", "max"])
        edges = np.linspace(low, high, whole(breaks, "the number of intervals", 2, _MOST_LEVELS) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000  # R widens the range by this much.
    if not (np.diff(edges) > 0).all():
        raise InputError("its breaks must all differ.")
    return edges


def _labelled(result: pd.Categorical, labels: Vector) -> pd.Categorical:
    if len(labels) != len(result.categories):
        raise InputError(f"labels= needs one label for each of {listed(result.categories)}.")
    return renamed(result, texts(labels))


def _chosen(reference: Vector, among: pd.Categorical) -> str:
    """As in R, text names a level and a number counts to it."""
    levels = list(among.categories)
    if is_text(reference):
        return levels[_place(texts(reference).item(), levels)]
    return levels[whole(reference, "a level's number (quote a level's name)", 1, len(levels)) - 1]


def _place(level: str, levels: list[str]) -> int:
    if level not in levels:
        raise InputError(f"there is no level {level!r}, only {listed(levels)}.")
    return levels.index(level)
