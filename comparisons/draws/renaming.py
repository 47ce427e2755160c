"""The user's names for their draws, mapped to the reference's."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from comparisons.draws.chains import RawRun
from comparisons.draws.names import distinct, element_name, flatten, split_name
from comparisons.wording import near_matches
from ppl_mixture.support.errors import InputError, listed


class Renaming:
    """Renames whole variables (`w` to `weight`) or single columns (`mu1` to `mu[1]`), in any files."""

    def __init__(self, new_names: Mapping[str, str]) -> None:
        self._old_names = list(new_names)
        self._targets = {split_name(old): new for old, new in new_names.items()}
        self._seen: dict[str, None] = {}

    def of_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        names = distinct([(self._new(name), name) for name in table])
        return table.set_axis(list(names), axis="columns")

    def of_arrays(self, run: RawRun, done: Collection[str] = ()) -> RawRun:
        """Names among `done` are new ones already."""
        by_element = {variable for variable, index in self._targets if index}
        columns = []
        for name, values in run.arrays.items():
            parts = flatten({name: values}) if name in by_element else {name: values}
            columns += [(part if name in done else self._new(part), x) for part, x in parts.items()]
        axes = {self._new(name): found for name, found in run.axes.items() if name not in by_element}
        return replace(run, arrays=distinct(columns), axes=axes)

    def refuse_unused(self) -> None:
        """Refuse to rename what no file has."""
        variables = [split_name(name)[0] for name in self._seen]
        known = set(map(split_name, [*self._seen, *variables]))
        for old in (old for old in self._old_names if split_name(old) not in known):
            near = near_matches(old, dict.fromkeys([*variables, *self._seen]))
            guess = f" Near matches: {listed(near)}." if near else ""
            raise InputError(
                f"Cannot rename {old!r}: the draws have no such name.{guess} They have {listed(self._seen)}."
            )

    def _new(self, name: str) -> str:
        self._seen[name] = None
        variable, index = split_name(name)
        if (variable, index) in self._targets:
            return self._targets[variable, index]
        return element_name(self._targets[variable, ()], index) if (variable, ()) in self._targets else name
