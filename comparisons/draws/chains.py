"""Draws from any source, sorted into chains.

Until its names are read, a run holds counters and statistics among its variables, and is named after where it
was found, for messages: a file's path, or its own name in quotes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from comparisons.draws.runs import Arrays, Run, with_arrays
from comparisons.draws.vocabulary import DIVERGING
from ppl_mixture.support.errors import InputError, listed, whole_number

KEEP_REJECTIONS = "Rejections may have been dropped: a rejected proposal must record the current state again."
# Chains that are named as such can be believed further than the order of an array's axes.
NAMED_CHAINS_PER_DRAW = 10


def after_warmup(run: Run, warmup: int) -> Run:
    """Without the first `warmup` draws of each chain."""
    chains, draws = run.shape
    if not whole_number("warmup", warmup, 0):
        return run
    if warmup >= draws:
        raise InputError(
            f"A warm-up of {warmup:,} leaves nothing of {run.name}, which has {chains:,} "
            f"{'chain' if chains == 1 else 'chains'} of only {draws:,} draws."
        )
    source = run.source.map_over_datasets(
        lambda group: group.isel(draw=slice(warmup, None)) if group.sizes.get("draw") == draws else group
    )
    return replace(run, variables={name: x[:, warmup:] for name, x in run.variables.items()}, source=source)


def stack_chains(chains: Mapping[str, Arrays]) -> Arrays:
    """Stack single chains, each under a label that tells the user where it is."""
    (first_label, first), *others = chains.items()
    for label, chain in others:
        if odd := sorted(chain.keys() ^ first.keys()):
            raise InputError(
                f"{first_label} and {label} are read as chains of one run, but only one of them has "
                f"{listed(odd)}. Give every chain the same columns."
            )
        for name, values in chain.items():
            if len(values) != len(first[name]):
                raise InputError(
                    f"The chains have different lengths: {first_label} has {len(first[name]):,} draws and "
                    f"{label} has {len(values):,}. {KEEP_REJECTIONS}"
                )
            if values.shape != first[name].shape:
                raise InputError(
                    f"A draw of {name} has the shape {first[name].shape[1:]} in {first_label}, but "
                    f"{values.shape[1:]} in {label}."
                )
    return {name: np.stack([chain[name] for chain in chains.values()]) for name in first}


def joined(parts: Sequence[Run], where: str) -> Run:
    """The chains of all `parts` as one run, with their elements in the first part's order."""
    first, chains = parts[0], {}
    for part in parts:
        arrays = part.arranged(first.axes, first.name).variables
        for chain in range(part.shape[0]):
            label = part.name if part.shape[0] == 1 else f"chain {chain} of {part.name}"
            chains[label] = {name: values[chain] for name, values in arrays.items()}
    # Divergences count against a run, so they are kept even if only some parts record them.
    groups = [part.source.children.get("sample_stats", xr.DataTree()).to_dataset() for part in parts]
    statistics = {}
    for name in dict.fromkeys(str(name) for group in groups for name in group):
        found = [g.get(name, np.zeros(p.shape)) for g, p in zip(groups, parts, strict=True)]
        by_draw = [x.shape for x in found] == [part.shape for part in parts]
        if by_draw and (name == DIVERGING or all(name in group for group in groups)):
            statistics[name] = np.concatenate(found)
    tree = with_arrays(xr.DataTree(), "sample_stats", statistics)
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    paths = tuple(path for part in parts for path in part.paths)
    return replace(first, name=where, variables=stack_chains(chains), source=tree, notes=notes, paths=paths)


def check_axes(run: Run, chains_per_draw: float = 1) -> Run:
    """Read as (chain, draw), draws saved as (draw, chain) would look perfectly mixed."""
    if not run.variables or any(values.size == 0 for values in run.variables.values()):
        raise InputError(f"{run.name} holds no draws.")
    for name, values in run.variables.items():
        if values.ndim < 2 or values.shape[0] > chains_per_draw * values.shape[1]:
            means = "" if values.ndim < 2 else ", which means {:,} chains of {:,} draws".format(*values.shape)
            example = (*values.shape[1::-1], *values.shape[2:]) if means else (4, 1000)
            raise InputError(
                f"In {run.name}, {name} has shape {values.shape}{means}. The expected shape is "
                f"(chain, draw, ...), such as {example}. Swap the first two axes, or add a first axis if "
                "this is one chain."
            )
        if values.shape[:2] != run.shape:
            raise InputError(
                f"In {run.name}, {next(iter(run.variables))} has (chain, draw) = {run.shape}, but {name} has "
                f"{values.shape[:2]}. Store every variable at every iteration, after a rejection too."
            )
    return run


def set_aside(where: str, names: Sequence[str], why: str) -> tuple[str, ...]:
    return (f"Set aside in {where}, as {why}: {listed(names)}.",) if names else ()
