"""CODA, which JAGS and BUGS write: an index of names, and a file of values for each chain."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from comparisons.draws.chains import stack_chains
from comparisons.draws.runs import Arrays, Run
from comparisons.files.columns import numbers_in
from comparisons.files.tables import read_table
from ppl_mixture.support.errors import InputError

_CHAIN_NAME = re.compile(r"(.*)chain(\d+)(\.\w+)")


def from_coda(tables: Mapping[Path, pd.DataFrame]) -> list[Run]:
    """The runs among these tables that are CODA. One half of a pair finds the other by JAGS's names."""
    indices = {path: table for path, table in tables.items() if _is_index(table)}
    members: dict[Path, list[Path]] = {path: [] for path in indices}
    for path in (path for path, table in tables.items() if _is_chain(table)):
        index = _index_named_for(path)
        if index not in indices and index is not None and index.is_file():
            indices[index] = read_table(index)
        elif index not in indices and len(indices) == 1:
            (index,) = indices
        if index in indices:
            members.setdefault(index, []).append(path)
        elif index is not None and path.name.startswith("CODA"):
            raise InputError(
                f"{path} is a CODA chain, but its index {index.name} is not beside it. Give both."
            )

    runs = []
    for index, paths in members.items():
        paths = paths or _chains_named_for(index)
        read = (tables[path] if path in tables else read_table(path) for path in paths)
        chains = {chain.attrs["source"]: _cut(chain, indices[index]) for chain in read}
        runs.append(Run(str(index), stack_chains(chains), paths=(index, *paths)))
    return runs


def _kinds(table: pd.DataFrame) -> str:
    """A letter for the type of each column, in a table without a header."""
    return "" if table.attrs["header_line"] else "".join(dtype.kind for dtype in table.dtypes)


def _is_index(table: pd.DataFrame) -> bool:
    return _kinds(table) == "Oii" and table.iloc[0, 1] == 1


def _is_chain(table: pd.DataFrame) -> bool:
    return len(_kinds(table)) == 2 and _kinds(table)[0] == "i"


def _index_named_for(chain: Path) -> Path | None:
    match = _CHAIN_NAME.fullmatch(chain.name)
    return chain.with_name(f"{match[1]}index{match[3]}") if match else None


def _chains_named_for(index: Path) -> list[Path]:
    chains = [path for path in index.parent.iterdir() if _index_named_for(path) == index]
    if not chains:
        raise InputError(f"{index} is a CODA index. Give its chain files too, such as CODAchain1.txt.")
    return sorted(chains, key=lambda path: (len(path.name), path.name))


def _cut(chain: pd.DataFrame, index: pd.DataFrame) -> Arrays:
    chain_file, index_file = chain.attrs["source"], index.attrs["source"]
    if not (_is_index(index) and _is_chain(chain)):
        raise InputError(
            f"{index_file} and {chain_file} are not a CODA pair. An index has rows of name, first line and "
            "last line; a chain has rows of iteration and value."
        )
    names, firsts, lasts = (index[column].to_numpy() for column in index)
    if lasts.max() != len(chain):
        raise InputError(
            f"{index_file} lists {lasts.max():,} values, but {chain_file} has {len(chain):,}. "
            "They are from different runs, or one was cut short."
        )
    lengths = lasts - firsts + 1
    if (odd := lengths != lengths[0]).any():
        raise InputError(
            f"{index_file}: {names[0]} has {lengths[0]:,} draws and {names[odd][0]} has {lengths[odd][0]:,}. "
            "Monitor every variable over the same iterations."
        )
    values: np.ndarray = numbers_in(chain, chain.columns[1])
    return {name: values[first - 1 : last] for name, first, last in zip(names, firsts, lasts, strict=True)}
