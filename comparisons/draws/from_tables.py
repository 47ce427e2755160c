"""Draws in a table, a row per draw, as Stan, R, Julia and pandas write them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from comparisons.draws.chains import NAMED_CHAINS_PER_DRAW, check_axes, set_aside, stack_chains
from comparisons.draws.runs import Arrays, Run
from comparisons.draws.vocabulary import CHAIN, CHAIN_PREFIX, ITERATION, PARAMETER, VALUE, is_reserved, named
from comparisons.files.columns import is_meant_as_numbers, numbers_in
from comparisons.files.tables import stacked_tables
from ppl_mixture.support.errors import InputError, listed

_TRUTH = {"true": 1.0, "false": 0.0}
_ROW_NAMES = "Unnamed: 0"  # as pandas.read_csv calls them
# A count of iterations rises in all rows but the first of each chain. A parameter does in at most half.
_RISING_SHARE = 0.75
# Groups of fewer rows than this can be of one size by chance.
_LEAST_GROUP = 20
# A column counts rows only if it takes so many equal steps in each chain: fewer can be chance ...
_FEWEST_STEPS = 3
# ... and only below this size, beyond which adding one changes nothing.
_LARGEST_COUNT = 2**53


def from_frame(frame: pd.DataFrame, where: str, parameters: Collection[str] = ()) -> Run:
    """A DataFrame, with its columns typed as those of its file would be."""
    row_names = frame[_ROW_NAMES] if _ROW_NAMES in frame else frame.index.get_level_values(-1)
    levels = [level for level in frame.index.names if str(level).casefold() in CHAIN + ITERATION]
    frame = frame.reset_index([level for level in levels if level not in frame.columns])
    if _ROW_NAMES in frame and frame[_ROW_NAMES].dtype.kind != "f":
        frame = frame.drop(columns=_ROW_NAMES)
    names = pd.Index([str(name).strip() for name in frame.columns])
    if names.has_duplicates:
        raise InputError(f"In {where}, more than one column is named {names[names.duplicated()][0]!r}.")
    columns = {
        name: _typed(column, name, where) for name, (_, column) in zip(names, frame.items(), strict=True)
    }
    table = pd.DataFrame(columns, copy=False).reset_index(drop=True)
    table.attrs["stacked"] = stacked_tables(row_names)
    return from_table(table, where, parameters)


def from_table(
    table: pd.DataFrame, where: str, parameters: Collection[str] = (), arrays: Arrays | None = None
) -> Run:
    """Sort the rows into chains. The table's columns hold numbers or text.

    Columns among `parameters` are never taken to count chains or iterations. `arrays` are further variables,
    with an entry for each row.
    """
    if table.empty:
        raise InputError(f"{where} holds no draws.")
    table.attrs["source"] = where
    table = _widened(table, [name for name in table if name not in parameters], where)
    free = [name for name in table if name not in parameters]
    chains = [name for name in named(free, CHAIN) if _may_label_chains(table, name)]
    counts = [name for name in named(free, ITERATION) if _counts_iterations(table, name)]
    chains = chains[:1] + [name for name in chains[1:] if _same_groups(table[name], table[chains[0]])]
    if not chains + counts and 1 < (parts := table.attrs.get("stacked", 1)) <= len(table) / _LEAST_GROUP:
        table, chains = table.assign(chain__=np.arange(len(table)) * parts // len(table)), ["chain__"]
    rows = _rows_by_chain(table, next(iter(chains), None), next(iter(counts), None), where)

    values = {name: _numbers(table, name) for name in table if name not in chains + counts}
    numbers = {name: v for name, v in values.items() if v is not None and not _counts_rows(v, rows)}
    _refuse_stacked(table, [name for name in values if name in free], next(iter(rows.values())), where)
    notes = set_aside(where, [name for name in values if name not in numbers], "text or a count of rows")
    if not (numbers := numbers | (arrays or {})):
        raise InputError(f"{where} has no column of draws.")
    try:
        stacked = stack_chains({label: {n: v[at] for n, v in numbers.items()} for label, at in rows.items()})
    except InputError as error:
        raise InputError(f"{error}{_if_a_parameter((chains or counts)[0])}") from None
    run = Run(where, stacked, notes=notes)
    return check_axes(run if len(rows) > 1 else _side_by_side(run, parameters), NAMED_CHAINS_PER_DRAW)


def _typed(column: pd.Series, name: str, where: str) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column.astype(float) if column.hasnans else column
    cells = column.astype(object)
    if column.dtype.kind == "c" or any(np.ndim(cell) for cell in cells[:1]):
        raise InputError(f"In {where}, the cells of {name} are not real numbers. Give each number a column.")
    try:
        return pd.to_numeric(cells.where(cells.notna(), np.nan))
    except (TypeError, ValueError):
        return cells.astype("str")


def _widened(table: pd.DataFrame, names: list[str], where: str) -> pd.DataFrame:
    """A column per parameter, from the row per parameter that tidy R packages write."""
    iteration, parameter, value = (named(names, usual)[:1] for usual in (ITERATION, PARAMETER, VALUE))
    if not (parameter and value) or is_meant_as_numbers(table[parameter[0]]):
        return table
    if not iteration:
        raise InputError(f"{where} has a row for each draw and parameter, so it needs a column iteration.")
    keys, labels = named(names, CHAIN)[:1] + iteration, table[parameter[0]]
    _refuse_missing(table, keys, where)
    if (faulty := table.duplicated(keys + parameter) | labels.isna()).any():
        raise InputError(
            f"{where}, row {faulty.idxmax()}: its parameter is missing, or repeats in this draw."
        )
    # Under reserved names, the keys can neither be doubted nor clash with a parameter.
    index = [table[key].rename(CHAIN[0] if key.casefold() in CHAIN else ITERATION[0]) for key in keys]
    wide = pd.Series(numbers_in(table, value[0]), pd.MultiIndex.from_arrays([*index, labels])).unstack()
    return wide[[name for name in labels.unique() if name not in wide.index.names]].reset_index()


def _whole_numbers(table: pd.DataFrame, name: str) -> np.ndarray | None:
    values = numbers_in(table, name)
    values = values[~np.isnan(values)]
    return values if np.isfinite(values).all() and not (values % 1).any() else None


def _may_label_chains(table: pd.DataFrame, name: str) -> bool:
    is_text = not is_meant_as_numbers(table[name])
    return is_reserved(name) or is_text or _whole_numbers(table, name) is not None


def _same_groups(first: pd.Series, second: pd.Series) -> bool:
    return np.array_equal(first.factorize()[0], second.factorize()[0])


def _counts_iterations(table: pd.DataFrame, name: str) -> bool:
    """Whole numbers that rise from row to row, or that in any order are evenly spaced and equally common."""
    if not is_meant_as_numbers(table[name]) or (steps := _whole_numbers(table, name)) is None:
        return False
    distinct, times = np.unique(steps, return_counts=True)
    if is_reserved(name) or len(distinct) < 2 or (steps[1:] > steps[:-1]).mean() > _RISING_SHARE:
        return True
    # Chains in turn: then there are more iterations than chains.
    in_order = (steps[1:] >= steps[:-1]).all() and len(distinct) ** 2 > len(steps)
    return bool(in_order or (np.ptp(distinct[1:] - distinct[:-1]) == 0 and np.ptp(times) <= 1))


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray | None:
    if is_meant_as_numbers(table[name]):
        return numbers_in(table, name)
    cells = table[name].dropna().str.lower()
    if cells.empty or not cells.isin(_TRUTH).all():
        return None
    return table[name].str.lower().map(_TRUTH).to_numpy(dtype=float)


def _refuse_missing(table: pd.DataFrame, names: list[str], where: str) -> None:
    for name in names:
        if (missing := table[name].isna()).any():
            raise InputError(f"{where}, row {missing.idxmax()}: the column {name!r} has no value.")


def _if_a_parameter(name: str) -> str:
    hint = f" If {name} is a parameter, give it another name (--rename {name}=NEW)."
    return "" if is_reserved(name) else hint


def _rows_by_chain(
    table: pd.DataFrame, chain: str | None, iteration: str | None, where: str
) -> dict[str, np.ndarray]:
    """The positions of each chain's rows, in the order of sampling."""
    _refuse_missing(table, [name for name in (chain, iteration) if name], where)
    steps = numbers_in(table, iteration) if iteration else np.arange(len(table))
    # With no chain column, a count that starts again marks the next chain.
    labels = table[chain].to_numpy() if chain else np.cumsum(np.diff(steps == steps[0], prepend=0) > 0)
    rows = {}
    for label, index in table.groupby(labels).indices.items():
        index = index[np.argsort(steps[index], kind="stable")]
        if iteration and (repeats := steps[index[1:]] == steps[index[:-1]]).any():
            row = index[repeats.argmax() + 1]
            raise InputError(
                f"{where}, row {table.index[row]}: {iteration} {steps[row]:.0f} comes twice in one chain. "
                "Give one row per draw, and a column named chain if there are several chains."
                + _if_a_parameter(iteration)
            )
        rows[f"chain {label} of {where}"] = index
    return rows


def _refuse_stacked(table: pd.DataFrame, names: list[str], chain: np.ndarray, where: str) -> None:
    """A column that cuts a chain into equal groups labels chains or parameters, which must not be pooled."""
    for name in names:
        cells = table[name].to_numpy()[chain]
        if is_reserved(name) or cells.dtype.kind == "b":
            continue
        # Numbers count only as 1, 1, ..., 2, 2, ...: any others may be the draws of a chain that sticks.
        if cells.dtype.kind in "iuf" and not (cells[0] in (0, 1) and np.isin(np.diff(cells), (0, 1)).all()):
            continue
        sizes = pd.Series(cells).value_counts()
        if len(sizes) > 1 and sizes.max() == sizes.min() >= _LEAST_GROUP:
            raise InputError(
                f"In {where}, the column {name!r} sorts the rows into {len(sizes)} groups of one size. If "
                "they are chains, name it chain. If they are parameters, name the columns parameter, "
                "iteration and value. Otherwise, leave it out."
            )


def _counts_rows(values: np.ndarray, rows: dict[str, np.ndarray]) -> bool:
    """Does the column rise by one whole number from draw to draw? No parameter does."""
    if not np.abs(values).max() < _LARGEST_COUNT:
        return False
    steps = np.concatenate([np.diff(values[index]) for index in rows.values()])
    enough = len(steps) >= _FEWEST_STEPS * len(rows)
    return enough and bool((values % 1 == 0).all() and 0 < steps.min() == steps.max())


def _side_by_side(run: Run, parameters: Collection[str]) -> Run:
    """Several chains, if every name is a chain's number and a parameter."""
    matches = {
        name: m for name in run.variables if name not in parameters and (m := CHAIN_PREFIX.fullmatch(name))
    }
    chains: dict[str, Arrays] = {}
    for name, match in sorted(matches.items(), key=lambda item: int(item[1]["chain"])):
        chains.setdefault(f"chain {match['chain']} of {run.name}", {})[match["name"]] = run.variables[name][0]
    names = dict.fromkeys(name for chain in chains.values() for name in chain)
    if not matches or (len(chains) > 1 and len(names) == len(matches)):
        return run
    columns = f"In {run.name}, columns such as {next(iter(matches))!r}"
    if others := [name for name in run.variables if name not in matches]:
        note = f"were read as parameters. If they are chains side by side, leave out {listed(others)}."
        return run.noted(f"{columns} {note}") if len(chains) > 1 else run
    if sum(map(len, chains.values())) < len(matches):  # two spellings of one chain's number
        return run
    note = (
        f"{columns} were read as R writes chains side by side: {len(chains)} of {listed(names)}. If they are "
        "parameters, rename them."
    )
    return run.noted(note, variables=stack_chains(chains))
