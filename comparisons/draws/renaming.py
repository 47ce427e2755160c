"""The user's names for their draws, mapped to the reference's."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from comparisons.draws.chains import Arrays
from comparisons.draws.names import element_name, flatten, split_name
from comparisons.files.columns import listed
from comparisons.wording import near_matches
from ppl_mixture.spec.errors import InputError


def renamed(arrays: Arrays, new_names: Mapping[str, str]) -> list[tuple[str, np.ndarray]]:
    """Rename whole variables (`w` to `weight`) or single columns (`mu1` to `mu[1]`)."""
    targets = {split_name(old): new for old, new in new_names.items()}
    columns = []
    for name, values in _taken_apart(arrays, new_names).items():
        variable, index = split_name(name)
        if (variable, index) in targets:
            name = targets[variable, index]
        elif (variable, ()) in targets:
            name = element_name(targets[variable, ()], index)
        columns.append((name, values))
    return columns


def check_old_names(files: Iterable[Arrays], new_names: Mapping[str, str]) -> None:
    """Refuse to rename what no file has."""
    names = list(dict.fromkeys(name for arrays in files for name in _taken_apart(arrays, new_names)))
    variables = list(dict.fromkeys(split_name(name)[0] for name in names))
    known = set(map(split_name, [*names, *variables]))
    for old in new_names:
        if split_name(old) not in known:
            near = near_matches(old, dict.fromkeys([*variables, *names]))
            guess = f" Near matches: {listed(near)}." if near else ""
            raise InputError(
                f"Cannot rename {old!r}: the draws have no such name.{guess} They have {listed(names)}."
            )


def _taken_apart(arrays: Arrays, old_names: Collection[str]) -> Arrays:
    """Split into columns the arrays whose single elements are renamed."""
    by_element = {variable for variable, index in map(split_name, old_names) if index}
    columns: Arrays = {}
    for name, values in arrays.items():
        columns |= flatten({name: values}) if name in by_element else {name: values}
    return columns
