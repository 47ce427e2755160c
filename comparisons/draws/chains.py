"""What one file of draws holds, before its names are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr

from comparisons.files.columns import listed
from ppl_mixture.spec.errors import InputError

type Arrays = dict[str, np.ndarray]

# What samplers record beside their parameters, and ArviZ's name for it.
_STATISTICS = {
    **dict.fromkeys(["lp", "lp__", "logp", "logpost", "log_post", "log.post", "log_posterior"], "lp"),
    **dict.fromkeys(["accept_stat__", "accept", "accepted", "acceptance_rate"], "acceptance_rate"),
    **dict.fromkeys(["divergent__", "diverging"], "diverging"),
}


@dataclass(frozen=True, eq=False)
class Chains:
    name: str
    paths: tuple[Path, ...]
    arrays: Arrays
    """Shaped (chain, draw, ...), under the file's own names."""
    notes: tuple[str, ...] = ()
    tree: xr.DataTree = field(default_factory=xr.DataTree)
    """All that a netCDF file holds: its labels, its data, and how it was made."""

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape[:2]


def statistic_name(name: str, values: np.ndarray) -> str | None:
    """None for a parameter. Stan ends its own columns with two underscores."""
    if values.ndim > 2:
        return None
    return _STATISTICS.get(name.casefold(), name if name.endswith("__") else None)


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
                    f"The chains differ in length: {first_label} has {len(first[name]):,} draws and {label} "
                    f"has {len(values):,}. Rejections may have been dropped: a rejected proposal must record "
                    "the current state again."
                )
            if values.shape != first[name].shape:
                raise InputError(
                    f"A draw of {name} has the shape {first[name].shape[1:]} in {first_label}, but "
                    f"{values.shape[1:]} in {label}."
                )
    return {name: np.stack([chain[name] for chain in chains.values()]) for name in first}


def refuse_swapped_axes(run: Chains, chains_per_draw: int) -> None:
    """Read as (chain, draw), draws saved as (draw, chain) would look perfectly mixed."""
    chains, draws = run.shape
    if chains > chains_per_draw * draws:
        name, values = next(iter(run.arrays.items()))
        raise InputError(
            f"In {run.paths[-1]}, {name} has shape {values.shape}, which means {chains:,} chains of "
            f"{draws:,} draws. The expected shape is (chain, draw, ...), such as "
            f"{(draws, chains, *values.shape[2:])}. Swap the first two axes, or add a first axis if this "
            "is one chain."
        )


def set_aside(path: Path, names: Sequence[str], why: str) -> tuple[str, ...]:
    return (f"Set aside in {path.name}, as {why}: {listed(names)}.",) if names else ()
