"""Between flat names, such as `mu[1]` or `beta.2.1`, and arrays."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from comparisons.wording import listing
from ppl_mixture.support.errors import InputError

type Shapes = Mapping[str, tuple[int, ...]]

_BRACKETS = re.compile(r"(.+?)\s*\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]")
# Stan writes S[1,2] as S.1.2. R's data.frame makes it S.1.2., and NIMBLE's S[1, 2] becomes S.1..2.
_DOTS = re.compile(r"(.+?)(\.\d+(?:\.\.?\d+)*)\.?")


def split_name(name: str) -> tuple[str, tuple[int, ...]]:
    """`mu[1]` and `mu.1` give ("mu", (1,)). A plain name has no indices."""
    match = _BRACKETS.fullmatch(name.strip()) or _DOTS.fullmatch(name.strip())
    if match is None:
        return name.strip(), ()
    return match[1], tuple(int(index) for index in re.findall(r"\d+", match[2]))


def element_name(variable: str, index: Sequence[int]) -> str:
    return f"{variable}[{', '.join(map(str, index))}]" if len(index) else variable


def distinct[T](columns: Iterable[tuple[str, T]]) -> dict[str, T]:
    arrays: dict[str, T] = {}
    for name, values in columns:
        if name in arrays:
            raise InputError(f"The name {name!r} stands for two columns of draws. Give each its own name.")
        arrays[name] = values
    return arrays


def assemble(columns: Iterable[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """`gathered`, for elements such as `mu[1]` that must make up whole arrays, counted from 0 or 1."""
    arrays = gathered(distinct(columns), {})
    if loose := [name for name in arrays if split_name(name)[1]]:
        whole = split_name(loose[0])[0]
        raise InputError(f"The draws have only {listing(loose, 8)}. Give every element of {whole}.")
    return arrays


def gathered(
    columns: Mapping[str, np.ndarray], shapes: Shapes, as_typed: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Assemble the columns that make up a whole array. Any other, such as a lone `sigma.2`, keeps its name.

    A variable with a known shape in `shapes` may also start at another index, as JAGS's often do. Names
    in `shapes` or `as_typed` are never taken for elements.
    """
    groups: dict[tuple[str, int], dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in columns:
        variable, index = (name, ()) if name in shapes or name in as_typed else split_name(name)
        groups[variable, len(index)][name] = index
    ranks = Counter(variable for variable, _ in groups)
    arrays = {}
    for (variable, rank), indices in groups.items():
        parts = {index: columns[name] for name, index in indices.items()}
        if len(parts) < len(indices):
            raise InputError(f"One name stands for two columns of draws, among {', '.join(indices)}.")
        if rank and ranks[variable] == 1 and (shape := _whole_shape(indices, shapes.get(variable))):
            stacked = np.stack([parts[index] for index in sorted(parts)], axis=-1)
            arrays[variable] = stacked.reshape(*stacked.shape[:-1], *shape)
        else:
            arrays |= {name: columns[name] for name in indices}
    return arrays


def _whole_shape(indices: Mapping[str, tuple[int, ...]], known: tuple[int, ...] | None) -> tuple[int, ...]:
    """The shape of the array that these elements fill. Empty if they fill none."""
    axes = list(zip(*indices.values(), strict=True))
    shape, starts = tuple(max(axis) - min(axis) + 1 for axis in axes), {min(axis) for axis in axes}
    # `rate.1` alone is as likely to be a name as a vector of one element.
    is_a_name = len(indices) == 1 and not next(iter(indices)).endswith(("]", "."))
    from_the_start = starts in ({0}, {1}) and (known is not None or not is_a_name)
    return shape if math.prod(shape) == len(indices) and (from_the_start or shape == known) else ()


def flatten(variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The reverse of `gathered`, counting from 0."""
    return {
        element_name(variable, index): values[(slice(None), slice(None), *index)]
        for variable, values in variables.items()
        for index in np.ndindex(values.shape[2:])
    }
