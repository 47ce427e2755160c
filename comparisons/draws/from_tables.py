"""Draws in a table, a row per draw, as Stan, R and pandas write them."""

from pathlib import Path

import numpy as np
import pandas as pd

from comparisons.draws.chains import Chains, set_aside, stack_chains
from comparisons.files.columns import is_meant_as_numbers, numbers_in
from ppl_mixture.spec.errors import InputError

# Each in order of preference, and in lower case.
_CHAIN = (".chain", "chain", "chain__", "chain_id", "chain_no", "chains")
_ITERATION = (".iteration", "iteration", "iter", "iter__", "draw", ".draw", "draw__")
_PARAMETER = ("parameter", "variable", ".variable")
_VALUE = ("value", ".value")
_TRUTH = {"true": 1.0, "false": 0.0}
_END_OF_STAN_WARMUP = b"# Adaptation terminated"


def from_table(table: pd.DataFrame, path: Path) -> Chains:
    notes = tuple(f"In {path.name}: {note}" for note in table.attrs["notes"])
    if "lp__" in table and (warmup := int((table.index < _end_of_warmup(path)).sum())):
        notes += (f"The {warmup:,} warm-up draws that Stan saved in {path.name} were dropped.",)
        table = table.iloc[warmup:]
        if table.empty:
            raise InputError(f"{path} holds only Stan's warm-up, and no draws after it.")
    chain, iteration = _column(table, _CHAIN), _column(table, _ITERATION)
    for name in filter(None, (chain, iteration)):
        if (missing := table[name].isna()).any():
            raise InputError(f"{path}, row {missing.idxmax()}: the column {name!r} has no value.")
    if iteration:
        numbers_in(table, iteration)
        table = _widened(table, [name for name in (chain, iteration) if name], path)

    counters = [name for name in table if name.casefold() in _CHAIN + _ITERATION]
    values = {name: _numbers(table, name) for name in table if name not in counters}
    rows = _rows_by_chain(table, chain, iteration, path)
    numbers = {name: v for name, v in values.items() if v is not None and not _counts(v, rows)}
    if not numbers:
        raise InputError(f"{path} has no column of draws.")
    notes += set_aside(path, [name for name in values if name not in numbers], "text or a count of rows")
    chains = {label: {name: v[index] for name, v in numbers.items()} for label, index in rows.items()}
    return Chains(path.stem, (path,), stack_chains(chains), notes)


def _end_of_warmup(path: Path) -> int:
    with path.open("rb") as lines:
        return next((n for n, line in enumerate(lines, 1) if line.startswith(_END_OF_STAN_WARMUP)), 0)


def _column(table: pd.DataFrame, usual_names: tuple[str, ...]) -> str | None:
    names = {name.casefold(): name for name in table}
    return next((names[name] for name in usual_names if name in names), None)


def _widened(table: pd.DataFrame, keys: list[str], path: Path) -> pd.DataFrame:
    """A column per parameter, from the row per parameter that tidy R packages write."""
    parameter, value = _column(table, _PARAMETER), _column(table, _VALUE)
    if not parameter or not value or is_meant_as_numbers(table[parameter]):
        return table
    if (faulty := table.duplicated([*keys, parameter]) | table[parameter].isna()).any():
        raise InputError(f"{path}, row {faulty.idxmax()}: its parameter is missing, or repeats in this draw.")
    table = table.assign(**{value: numbers_in(table, value)})
    wide = table.pivot(index=keys, columns=parameter, values=value)
    return wide[table[parameter].unique()].reset_index()


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray | None:
    if is_meant_as_numbers(table[name]):
        return numbers_in(table, name)
    truths = table[name].str.lower().map(_TRUTH)
    return truths.to_numpy(dtype=float) if truths.notna().all() else None


def _rows_by_chain(
    table: pd.DataFrame, chain: str | None, iteration: str | None, path: Path
) -> dict[str, np.ndarray]:
    """The positions of each chain's rows, in the order of sampling."""
    steps = table[iteration].to_numpy() if iteration else np.arange(len(table))
    # With no chain column, a count that starts again marks the next chain.
    labels = table[chain].to_numpy() if chain else np.cumsum(steps == steps[0])
    rows = {}
    for label, index in table.groupby(labels).indices.items():
        index = index[np.argsort(steps[index], kind="stable")]
        if (repeats := steps[index[1:]] == steps[index[:-1]]).any():
            row = index[repeats.argmax() + 1]
            raise InputError(
                f"{path}, row {table.index[row]}: {iteration} {steps[row]} comes twice in one chain. "
                "Give one row per draw, and a column named chain if there are several chains."
            )
        rows[f"chain {label} of {path.name}"] = index
    return rows


def _counts(values: np.ndarray, rows: dict[str, np.ndarray]) -> bool:
    """Does the column rise by one from draw to draw? No parameter does."""
    if not np.abs(values).max() < 2**53:  # Beyond that, adding one changes nothing.
        return False
    return all(
        len(index) > 3 and (values[index[1:]] == values[index[:-1]] + 1).all() for index in rows.values()
    )
