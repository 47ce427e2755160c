"""Draws from any source, sorted into chains, before their names are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xarray as xr

from comparisons.draws.axes import Axes, arranged
from comparisons.draws.trees import with_arrays
from comparisons.draws.vocabulary import DIVERGING
from ppl_mixture.support.errors import InputError, listed, whole_number

type Arrays = dict[str, np.ndarray]

KEEP_REJECTIONS = "Rejections may have been dropped: a rejected proposal must record the current state again."
# Chains that are named as such can be believed further than the order of an array's axes.
NAMED_CHAINS_PER_DRAW = 10


@dataclass(frozen=True, eq=False)
class RawRun:
    where: str
    """For messages: a file's path, or a run's name in quotes."""
    arrays: Arrays
    """Shaped (chain, draw, ...), under the source's own names."""
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()
    tree: xr.DataTree = field(default_factory=xr.DataTree)
    """What else the source holds: its statistics, its data, and how it was made."""
    axes: Axes = field(default_factory=dict)
    parameters: frozenset[str] = frozenset()
    """Names that the source declares to be parameters, so that none is taken for a statistic."""

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape[:2]

    def noted(self, *notes: str) -> "RawRun":
        return replace(self, notes=(*self.notes, *notes))

    def after(self, warmup: int) -> "RawRun":
        """Without the first `warmup` draws of each chain."""
        chains, draws = self.shape
        if not whole_number("warmup", warmup, 0):
            return self
        if warmup >= draws:
            raise InputError(
                f"A warm-up of {warmup:,} leaves nothing of {self.where}, which has {chains:,} "
                f"{'chain' if chains == 1 else 'chains'} of only {draws:,} draws."
            )
        tree = self.tree.map_over_datasets(
            lambda group: group.isel(draw=slice(warmup, None)) if group.sizes.get("draw") == draws else group
        )
        return replace(self, arrays={name: a[:, warmup:] for name, a in self.arrays.items()}, tree=tree)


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


def joined(parts: Sequence[RawRun], where: str) -> RawRun:
    """The chains of all `parts` as one run, with their elements in the first part's order."""
    first, chains = parts[0], {}
    for part in parts:
        arrays = dict(part.arrays)
        for name in arrays.keys() & part.axes.keys() & first.axes.keys():
            subject = f"In {part.where}, {name}"
            arrays[name], _ = arranged(arrays[name], part.axes[name], first.axes[name], subject, first.where)
        for chain in range(part.shape[0]):
            label = part.where if part.shape[0] == 1 else f"chain {chain} of {part.where}"
            chains[label] = {name: values[chain] for name, values in arrays.items()}
    arrays = stack_chains(chains)
    # Divergences count against a run, so they are kept even if only some parts record them.
    groups = [part.tree.children.get("sample_stats", xr.DataTree()).to_dataset() for part in parts]
    statistics = {}
    for name in dict.fromkeys(str(name) for group in groups for name in group):
        found = [g.get(name, np.zeros(p.shape)) for g, p in zip(groups, parts, strict=True)]
        by_draw = [x.shape for x in found] == [part.shape for part in parts]
        if by_draw and (name == DIVERGING or all(name in group for group in groups)):
            statistics[name] = np.concatenate(found)
    tree = with_arrays(xr.DataTree(), "sample_stats", statistics)
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    paths = tuple(path for part in parts for path in part.paths)
    return RawRun(where, arrays, notes, paths, tree, first.axes, first.parameters)


def check_axes(run: RawRun, chains_per_draw: float = 1) -> RawRun:
    """Read as (chain, draw), draws saved as (draw, chain) would look perfectly mixed."""
    if not run.arrays or any(values.size == 0 for values in run.arrays.values()):
        raise InputError(f"{run.where} holds no draws.")
    for name, values in run.arrays.items():
        if values.ndim < 2 or values.shape[0] > chains_per_draw * values.shape[1]:
            means = "" if values.ndim < 2 else ", which means {:,} chains of {:,} draws".format(*values.shape)
            example = (*values.shape[1::-1], *values.shape[2:]) if means else (4, 1000)
            raise InputError(
                f"In {run.where}, {name} has shape {values.shape}{means}. The expected shape is "
                f"(chain, draw, ...), such as {example}. Swap the first two axes, or add a first axis if "
                "this is one chain."
            )
        if values.shape[:2] != run.shape:
            raise InputError(
                f"In {run.where}, {next(iter(run.arrays))} has (chain, draw) = {run.shape}, but {name} has "
                f"{values.shape[:2]}. Store every variable at every iteration, after a rejection too."
            )
    return run


def set_aside(where: str, names: Sequence[str], why: str) -> tuple[str, ...]:
    return (f"Set aside in {where}, as {why}: {listed(names)}.",) if names else ()
