"""The names and labels of a variable's axes, by which its elements are matched between runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from comparisons.wording import listing
from ppl_mixture.support.errors import InputError


class Axis(NamedTuple):
    name: str
    labels: np.ndarray | None
    """None where the elements have only their positions."""

    @property
    def keys(self) -> list[str]:
        """Labels as text, since a file may hold 1 as 1.0, or a word as bytes."""
        labels = np.empty(0) if self.labels is None else self.labels
        if labels.dtype.kind in "fM":
            return [f"{x:.7g}" if labels.dtype.kind == "f" else str(x.astype("M8[ns]")) for x in labels]
        return [label.decode() if isinstance(label, bytes) else str(label) for label in labels]

    @property
    def only_counts(self) -> bool:
        return any(self.keys == [str(first + i) for i in range(len(self.keys))] for first in (0, 1))


type Axes = Mapping[str, tuple[Axis, ...]]


def axes_from(dims: Mapping[str, Sequence[str]], coords: Mapping[Any, Any]) -> dict[str, tuple[Axis, ...]]:
    """`dims` leaves out chain and draw. Numbers that ArviZ made up for an unnamed axis are no labels."""

    def axis(name: str) -> Axis:
        found = Axis(name, np.asarray(coords[name]) if name in coords else None)
        return Axis(name, None) if not _is_named(found) and found.only_counts else found

    return {variable: tuple(map(axis, names)) for variable, names in dims.items()}


def informative(axes: Sequence[Axis]) -> int:
    """How much these axes say beyond the elements' positions."""
    return sum(_is_named(axis) + 2 * (not axis.only_counts) for axis in axes)


def arranged(
    values: np.ndarray, mine: Sequence[Axis], theirs: Sequence[Axis], subject: str, owner: str
) -> tuple[np.ndarray, tuple[Axis, ...]]:
    """`values`, shaped (chain, draw, ...), with its axes and their elements in the order of `theirs`."""
    if len(mine) != len(theirs):
        return values, tuple(mine)
    partners: dict[int, int] = {}
    for same in (_same_name, _same_labels, lambda *_: True):
        for j, other in enumerate(theirs):
            free = [i for i, axis in enumerate(mine) if i not in partners.values() and same(axis, other)]
            if free and j not in partners:
                partners[j] = j if j in free else free[0]
    order = [partners[j] for j in range(len(theirs))]
    values, axes = values.transpose(0, 1, *(2 + i for i in order)), [mine[i] for i in order]
    for place, (axis, other) in enumerate(zip(axes, theirs, strict=True)):
        keys, wanted = axis.keys, other.keys
        if keys == wanted or axis.labels is None or not wanted:
            continue
        if sorted(keys) == sorted(wanted) and len(set(keys)) == len(keys):
            index = {key: i for i, key in enumerate(keys)}
            picked = [index[key] for key in wanted]
            values, axes[place] = values.take(picked, axis=2 + place), Axis(axis.name, axis.labels[picked])
        elif not (axis.only_counts or other.only_counts):
            raise InputError(
                f"{subject} has the labels {listing(keys, 6)} along {axis.name}, but in {owner} they are "
                f"{listing(wanted, 6)}. Elements are matched by label: give both the same ones."
            )
    return values, tuple(axes)


def _is_named(axis: Axis) -> bool:
    return not axis.name.rstrip("0123456789").endswith("dim_")


def _same_name(first: Axis, second: Axis) -> bool:
    return _is_named(first) and first.name == second.name


def _same_labels(first: Axis, second: Axis) -> bool:
    return not first.only_counts and sorted(first.keys) == sorted(second.keys)
