"""Arrays to an ArviZ DataTree, with a record of how the run was made."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from ppl_mixture.support.errors import InputError

FORMAT_VERSION = 2
_RECORD = "ppl_mixture"


@cache
def versions() -> dict[str, str]:
    """The versions of the packages that decide what a seed gives."""
    return {name: version(name) for name in ("ppl-mixture", "numpy", "numba", "pymc", "nutpie", "arviz")}


def to_tree(
    posterior: Mapping[str, np.ndarray],
    *,
    record: Mapping[str, Any],
    stats: Mapping[str, np.ndarray] | None = None,
    observed: Mapping[str, np.ndarray] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Sequence[Any]] | None = None,
) -> xr.DataTree:
    """Label arrays shaped (chain, draw, ...).

    `record` holds what repeats the run: `sampler`, `seed`, `settings`, `model`, and also its
    `cpu_seconds`. `stats` uses ArviZ's names: `lp`, `acceptance_rate`, `diverging`.
    """
    groups = {"posterior": _labelled(posterior, dims or {}, coords or {})}
    if stats:
        groups["sample_stats"] = _labelled(stats, dims or {}, coords or {})
    if observed:
        groups["observed_data"] = xr.Dataset({name: ("row", values) for name, values in observed.items()})
    tree = xr.DataTree.from_dict(groups)
    update_record(tree, format_version=FORMAT_VERSION, versions=versions(), **record)
    return tree


def record_of(tree: xr.DataTree) -> dict[str, Any]:
    """Read the record of how a run was made.

    Parameters
    ----------
    tree : xarray.DataTree
        A run, fresh or loaded from a file.

    Returns
    -------
    dict
        Its `sampler`, `seed`, `settings`, model and `versions`. Empty for draws from another program.

    Examples
    --------
    >>> from handwritten import gibbs
    >>> from ppl_mixture import Mixture, example_data, record_of
    >>> record = record_of(gibbs(Mixture(2), example_data(), draws=100, seed=7))
    >>> record["sampler"], record["seed"], record["settings"]["draws"]
    ('gibbs', 7, 100)
    """
    record: dict[str, Any] = json.loads(tree.attrs.get(_RECORD, "{}"))
    if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f"These draws have format version {record['format_version']}, but this ppl-mixture reads "
            f"only up to {FORMAT_VERSION}. Upgrade ppl-mixture."
        )
    if record.get("format_version") == 1 and "mixture" in record:  # which knew no rounding
        record["mixture"] = {"rounding": 0.0} | record["mixture"]
    return record


def update_record(tree: xr.DataTree, **entries: Any) -> None:
    # One JSON string, because netCDF attributes cannot hold None, bool, dict or a long seed.
    tree.attrs[_RECORD] = json.dumps(json.loads(tree.attrs.get(_RECORD, "{}")) | entries)


def _labelled(
    arrays: Mapping[str, np.ndarray], dims: Mapping[str, Sequence[str]], coords: Mapping[str, Sequence[Any]]
) -> xr.Dataset:
    # Plain xarray: importing ArviZ for this would take far longer than a typical run.
    variables = {}
    sizes: dict[str, int] = {}
    for name, values in arrays.items():
        axes = ("chain", "draw", *dims.get(name, [f"{name}_dim_{i}" for i in range(values.ndim - 2)]))
        variables[name] = (axes, values)
        sizes.update(zip(axes, values.shape, strict=True))
    labels = {axis: np.asarray(coords[axis]) if axis in coords else np.arange(n) for axis, n in sizes.items()}
    return xr.Dataset(variables, coords=labels)
