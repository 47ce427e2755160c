"""Between flat names, such as `mu[1]` or `beta.2.1`, and arrays."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ppl_mixture.spec.errors import InputError

_BRACKETS = re.compile(r"(.+?)\s*\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]")
_DOTS = re.compile(r"(.+?)((?:\.\d+)+)\.?")


def split_name(name: str) -> tuple[str, tuple[int, ...]]:
    """`mu[1]` and `mu.1` give ("mu", (1,)). A plain name has no indices."""
    match = _BRACKETS.fullmatch(name.strip()) or _DOTS.fullmatch(name.strip())
    if match is None:
        return name.strip(), ()
    return match[1], tuple(int(index) for index in re.findall(r"\d+", match[2]))


def element_name(variable: str, index: Sequence[int]) -> str:
    return f"{variable}[{', '.join(map(str, index))}]" if len(index) else variable


def assemble(columns: Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Gather columns shaped (chain, draw) into variables shaped (chain, draw, ...).

    Indices count from 0 if the variable has an index 0, and otherwise from 1.
    """
    elements: dict[str, dict[tuple[int, ...], np.ndarray]] = defaultdict(dict)
    for name, values in columns.items() if isinstance(columns, Mapping) else columns:
        variable, index = split_name(str(name))
        if index in elements[variable]:
            raise InputError(f"The name {name!r} stands for two columns of draws. Give each its own name.")
        elements[variable][index] = np.asarray(values)
    return {variable: _stack(variable, parts) for variable, parts in elements.items()}


def flatten(variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The reverse of `assemble`, counting from 0."""
    return {
        element_name(variable, index): values[(slice(None), slice(None), *index)]
        for variable, values in variables.items()
        for index in np.ndindex(values.shape[2:])
    }


def _stack(variable: str, parts: dict[tuple[int, ...], np.ndarray]) -> np.ndarray:
    if len(Counter(map(len, parts))) > 1:
        examples = ", ".join(element_name(variable, index) for index in {len(i): i for i in parts}.values())
        raise InputError(f"The columns {examples} have different numbers of indices. Rename one of them.")
    if () in parts:
        return parts[()]
    first = 0 if any(0 in index for index in parts) else 1
    shape = tuple(max(axis) - first + 1 for axis in zip(*parts, strict=True))
    if math.prod(shape) != len(parts):
        # The first gap comes within len(parts) steps, however large the indices are.
        grid = np.ndindex(*(min(length, len(parts) + 1) for length in shape))
        gap = next(index for cell in grid if (index := tuple(i + first for i in cell)) not in parts)
        raise InputError(
            f"The draws have no column {element_name(variable, gap)}. Give every element of {variable}."
        )
    stacked = np.stack([parts[index] for index in sorted(parts)], axis=-1)
    return stacked.reshape(*stacked.shape[:-1], *shape)
