"""Files of draws, from any program, as runs."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from comparisons.draws.chains import Arrays, Chains, refuse_swapped_axes, stack_chains, statistic_name
from comparisons.draws.coda import from_coda
from comparisons.draws.from_arrays import from_netcdf, from_npz
from comparisons.draws.from_tables import from_table
from comparisons.draws.names import assemble, split_name
from comparisons.draws.renaming import check_old_names, renamed
from comparisons.files.columns import listed
from comparisons.files.tables import read_table
from comparisons.files.text import check_file
from comparisons.files.writing import AnyPath
from ppl_mixture.spec.errors import InputError, whole_number
from ppl_mixture.spec.trees import record_of, to_tree

_NETCDF = {".nc", ".nc4", ".netcdf", ".cdf", ".h5"}
_HDF5_SIGNATURE = b"\x89HDF"
_NEVER_READ = {".pkl", ".pickle", ".rds", ".rda", ".rdata", ".npy"}


@dataclass(frozen=True, eq=False)
class SavedRuns:
    runs: dict[str, xr.DataTree]
    """Named after their files."""
    paths: tuple[Path, ...]
    """Every file that was read."""
    notes: tuple[str, ...]


def read_draws(*paths: AnyPath, warmup: int = 0, rename: Mapping[str, str] | None = None) -> xr.DataTree:
    """Read one run: netCDF, .npz, a table, JAGS's CODA files, or a file for each chain.

    `warmup` draws are dropped from the start of each chain. `rename` maps the file's names to others.
    """
    runs = read_runs(paths, warmup=warmup, rename=rename).runs
    if len(runs) > 1:
        raise InputError(f"These files hold several runs: {listed(runs)}. Read each by itself.")
    return next(iter(runs.values()))


def read_runs(
    paths: Sequence[AnyPath], *, warmup: int = 0, rename: Mapping[str, str] | None = None
) -> SavedRuns:
    """A file of several chains is a run. Files of one chain each form a run together."""
    warmup = whole_number("warmup", warmup, 0)
    files = _read_files([Path(path) for path in paths])
    check_old_names((file.arrays for file in files), rename or {})
    for file in files:
        # Here the axes have names, but `az.from_dict` gives those by position.
        refuse_swapped_axes(file, chains_per_draw=10)
    runs = _join_single_chains(files)
    trees = [_as_tree(run, warmup, rename or {}) for run in runs]
    notes = [note for run in runs for note in run.notes]
    if warmup:
        notes.append(
            f"The first {warmup:,} draws of each chain were dropped, in {listed(r.name for r in runs)}."
        )
    read = tuple(path for run in runs for path in run.paths)
    return SavedRuns(dict(zip(_distinct_names(runs), trees, strict=True)), read, tuple(notes))


def _read_files(paths: list[Path]) -> list[Chains]:
    if not paths:
        raise InputError("Name at least one file of draws.")
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{twice[0].name} is given twice. A copy of a chain is no second chain.")
    files, tables = [], {}
    for path in paths:
        check_file(path)
        if path.suffix.lower() in _NEVER_READ:
            raise InputError(
                f"{path}: {path.suffix} files are not read. Save the draws as CSV or netCDF, or by name "
                "with np.savez(path, mu=mu, ...)."
            )
        if path.suffix.lower() == ".npz":
            files.append(from_npz(path))
        elif _is_netcdf(path):
            files.append(from_netcdf(path))
        else:
            tables[path] = read_table(path)
    coda = from_coda(tables)
    in_coda = {path for run in coda for path in run.paths}
    files += coda + [from_table(table, path) for path, table in tables.items() if path not in in_coda]
    return sorted(files, key=lambda file: min(paths.index(path) for path in file.paths if path in paths))


def _is_netcdf(path: Path) -> bool:
    if path.suffix.lower() in _NETCDF or not path.is_file():  # A pipe can be read only once.
        return path.is_file()
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def _join_single_chains(files: list[Chains]) -> list[Chains]:
    groups: dict[object, list[Chains]] = defaultdict(list)
    for file in files:
        groups[record_of(file.tree).get("sampler") if file.shape[0] == 1 else file].append(file)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def _joined(files: list[Chains]) -> Chains:
    arrays = stack_chains({str(f.paths[-1]): {name: a[0] for name, a in f.arrays.items()} for f in files})
    stems = {re.sub(r"[-_. ]*(chain)?[-_. \d]*$", "", file.name, flags=re.IGNORECASE) for file in files}
    name = (stems.pop() if len(stems) == 1 else "") or "draws"
    note = f"{listed(file.paths[-1].name for file in files)} were read as chains of one run."
    notes = (note, *(note for file in files for note in file.notes))
    return Chains(
        name, tuple(path for file in files for path in file.paths), arrays, notes, _joined_tree(files)
    )


def _joined_tree(files: list[Chains]) -> xr.DataTree:
    """Keeps the divergences of netCDF files, which count against a run."""
    if not all("sample_stats" in file.tree.children for file in files):
        return xr.DataTree()
    groups = [file.tree["sample_stats"].to_dataset() for file in files]
    shared = [name for name in ("lp", "acceptance_rate", "diverging") if all(name in g for g in groups)]
    stats = {name: np.concatenate([group[name].to_numpy() for group in groups]) for name in shared}
    return to_tree({}, stats=stats, record={})


def _as_tree(run: Chains, warmup: int, rename: Mapping[str, str]) -> xr.DataTree:
    chains, draws = run.shape
    if warmup and warmup >= draws:
        raise InputError(
            f"A warm-up of {warmup:,} leaves nothing of {run.paths[-1]}, which has {chains:,} "
            f"{'chain' if chains == 1 else 'chains'} of {draws:,} draws."
        )
    columns = [(name, values[:, warmup:]) for name, values in renamed(run.arrays, rename)]
    columns = [(name, values) for name, values in columns if split_name(name)[0] not in ("chain", "draw")]
    _refuse_reserved_names([split_name(name)[0] for name, _ in columns], run.paths[-1])
    if run.tree.children:
        return _with_posterior(run.tree, assemble(columns), warmup)
    stats = {key: values for name, values in columns if (key := statistic_name(name, values))}
    posterior = assemble((name, values) for name, values in columns if not statistic_name(name, values))
    if not posterior:
        raise InputError(f"{run.paths[-1]} holds only a sampler's statistics, and no draws of parameters.")
    return to_tree(posterior, stats=stats, record={"files": [str(path) for path in run.paths]})


def _refuse_reserved_names(names: list[str], path: Path) -> None:
    for name in names:
        axis = re.fullmatch(r"(.*)_dim_\d+", name)
        if not name or "/" in name or (axis and axis[1] in names):
            raise InputError(
                f"{path}: ArviZ cannot hold a variable named {name!r}. Give it another name, as with "
                f"--rename {shlex.quote(f'{name}=NEW')}."
            )


def _with_posterior(saved: xr.DataTree, posterior: Arrays, warmup: int) -> xr.DataTree:
    """A netCDF file's tree, with its labels and its record, after the warm-up and the renaming."""
    tree = saved.copy()
    for name in {"posterior", "sample_stats", "log_likelihood", "posterior_predictive"} & set(saved.children):
        group = saved[name].to_dataset()
        if {"chain", "draw"} <= set(group.dims):
            kept = group.isel(draw=slice(warmup, None)).transpose("chain", "draw", ...)
            tree[name] = kept.assign_coords({axis: np.arange(kept.sizes[axis]) for axis in ("chain", "draw")})
    old = tree["posterior"].to_dataset()
    dims = {
        n: list(map(str, old[n].dims[2:]))
        for n, a in posterior.items()
        if n in old and old[n].shape == a.shape
    }
    coords = {axis: old[axis].to_numpy().tolist() for axes in dims.values() for axis in axes}
    new = to_tree(posterior, record={}, dims=dims, coords=coords)
    tree["posterior"] = new["posterior"].to_dataset().assign_attrs(old.attrs)
    return tree


def _distinct_names(runs: list[Chains]) -> list[str]:
    counts = Counter(run.name for run in runs)
    return [run.name if counts[run.name] == 1 else str(run.paths[0]) for run in runs]
