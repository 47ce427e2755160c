"""Files of draws, in any format, as chains under the names that the user gives them."""

import json
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.draws.chains import NAMED_CHAINS_PER_DRAW, after_warmup, check_axes, joined, set_aside
from comparisons.draws.coda import from_coda
from comparisons.draws.from_arrays import from_mapping, from_tree
from comparisons.draws.from_tables import from_table
from comparisons.draws.names import distinct, element_name, flatten, split_name
from comparisons.draws.runs import Arrays, Run
from comparisons.draws.vocabulary import named
from comparisons.files.columns import refuse_stray_text
from comparisons.files.netcdf import load_draws
from comparisons.files.tables import read_table
from comparisons.files.text import MAX_FILE_BYTES, check_file, read_text
from comparisons.files.writing import AnyPath
from comparisons.wording import near_matches
from ppl_mixture.support.errors import InputError, listed

_NETCDF = {".nc", ".nc4", ".netcdf", ".cdf", ".h5"}
_HDF5_SIGNATURE = b"\x89HDF"
_NEVER_READ = {".pkl", ".pickle", ".rds", ".rda", ".rdata", ".npy"}
_ZARR_GROUPS = ("zarr.json", ".zgroup")  # Versions 3 and 2 of the format.
_ZARR_CODECS = {"zarr.json", ".zarray", ".zmetadata"}
_END_OF_STAN_WARMUP = b"# Adaptation terminated"


class _Renaming:
    """Renames whole variables (`w` to `weight`) or single columns (`mu1` to `mu[1]`), in any files."""

    def __init__(self, new_names: Mapping[str, str]) -> None:
        self._old_names = list(new_names)
        self._targets = {split_name(old): new for old, new in new_names.items()}
        self._seen: dict[str, None] = {}

    def of_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        names = distinct([(self._new(name), name) for name in table])
        return table.set_axis(list(names), axis="columns")

    def of_arrays(self, run: Run, done: Collection[str] = ()) -> Run:
        """Names among `done` are new ones already."""
        by_element = {variable for variable, index in self._targets if index}
        columns = []
        for name, values in run.variables.items():
            parts = flatten({name: values}) if name in by_element else {name: values}
            columns += [(part if name in done else self._new(part), x) for part, x in parts.items()]
        axes = {self._new(name): found for name, found in run.axes.items() if name not in by_element}
        return replace(run, variables=distinct(columns), axes=axes)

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


def read_runs(
    paths: Sequence[AnyPath], *, warmup: int = 0, rename: Mapping[str, str] | None = None
) -> dict[str, Run]:
    """The runs in these files, named after them.

    A file of several chains is a run. Files of one chain each form a run together.
    """
    renaming = _Renaming(rename or {})
    groups: dict[object, list[Run]] = defaultdict(list)
    for file in _read_files([Path(path) for path in paths], renaming):
        groups[file.record.get("sampler") if file.shape[0] == 1 else file].append(file)
    renaming.refuse_unused()
    names = [_name(files) for files in groups.values()]
    runs = {}
    for name, files in zip(names, groups.values(), strict=True):
        run, several = files[0], listed(file.paths[-1].name for file in files)
        if len(files) > 1:
            run = joined(files, several).noted(f"{several} were read as chains of one run.")
        run = after_warmup(run, warmup)
        if warmup:
            run = run.noted(f"The first {warmup:,} draws of each chain were dropped.")
        runs[name if names.count(name) == 1 else str(run.paths[0])] = run
    return runs


def _name(files: list[Run]) -> str:
    """What the files' names share, without a chain's number or CODA's "index"."""
    if len(files) == 1 and len(files[0].paths) == 1:
        return files[0].paths[0].stem
    ending = r"[-_. ]*index$" if len(files) == 1 else r"[-_. ]*(chain)?[-_. \d]*$"
    stems = {re.sub(ending, "", file.paths[0].stem, flags=re.IGNORECASE) for file in files}
    return (stems.pop() if len(stems) == 1 else "") or "draws"


def _read_files(paths: list[Path], renaming: _Renaming) -> list[Run]:
    if not paths:
        raise InputError("Name at least one file of draws.")
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{twice[0].name} is given twice. A copy of a chain is no second chain.")
    files, tables = [], {}
    for path in paths:
        if (run := _from_arrays(path)) is not None:
            files.append(renaming.of_arrays(replace(check_axes(run, NAMED_CHAINS_PER_DRAW), paths=(path,))))
        else:
            tables[path] = read_table(path)
    files += map(renaming.of_arrays, from_coda(tables))
    in_coda = {path for run in files for path in run.paths}
    files += [_from_table(table, path, renaming) for path, table in tables.items() if path not in in_coda]
    return sorted(files, key=lambda file: min(paths.index(path) for path in file.paths if path in paths))


def _from_arrays(path: Path) -> Run | None:
    """None for a table."""
    if any((path / name).is_file() for name in _ZARR_GROUPS):
        return from_tree(_load_zarr(path), str(path))
    check_file(path)
    if path.suffix.lower() in _NEVER_READ:
        raise InputError(
            f"{path}: {path.suffix} files are not read. Save the draws as CSV or netCDF, or by name "
            "with np.savez(path, mu=mu, ...)."
        )
    if path.suffix.lower() == ".npz":
        return _from_npz(path)
    return from_tree(load_draws(path), str(path)) if _is_netcdf(path) else None


def _is_netcdf(path: Path) -> bool:
    if path.suffix.lower() in _NETCDF or not path.is_file():  # A pipe can be read only once.
        return path.is_file()
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def _from_table(table: pd.DataFrame, path: Path, renaming: _Renaming) -> Run:
    notes = [f"In {path.name}: {note}" for note in table.attrs["notes"]]
    if named(table.columns, ("lp__",)) and (warmup := int((table.index < _end_of_warmup(path)).sum())):
        refuse_stray_text(table, table.columns)
        notes.append(f"The {warmup:,} warm-up draws that Stan saved in {path.name} were dropped.")
        table = table.iloc[warmup:]
        if table.empty:
            raise InputError(f"{path} holds only Stan's warm-up, and no draws after it.")
    # Columns are renamed first, so that a new name decides whether one counts chains or is a parameter.
    table = renaming.of_columns(table)
    run = renaming.of_arrays(from_table(table, str(path)), done=set(table))
    return replace(run, paths=(path,), notes=(*notes, *run.notes))


def _end_of_warmup(path: Path) -> int:
    """The line of Stan's comment, or 0."""
    content = read_text(path).content
    place = content.find(_END_OF_STAN_WARMUP)
    return 0 if place < 0 else content.count(b"\n", 0, place) + 1


def _load_zarr(path: Path) -> xr.DataTree:
    try:
        described = (file for file in path.rglob("*") if file.name in _ZARR_CODECS)
        settings = (json.dumps(json.loads(file.read_bytes())) for file in described)
        if not any(re.search(r'"(id|name)": "(numcodecs\.)?pickle"', text) for text in settings):
            return xr.load_datatree(path, engine="zarr", consolidated=False, decode_timedelta=False)
    except Exception as error:  # Each codec has its own type of error.
        raise InputError(f"{path} is not a Zarr store of draws, or is damaged: {error}") from error
    raise InputError(f"{path} holds pickled Python objects, which are never loaded, since they can run code.")


def _from_npz(path: Path) -> Run:
    """Such a file often holds a seed, data or a rate for each chain as well. Those are set aside."""
    saved = _load_npz(path)
    arrays = {name: a for name, a in saved.items() if a.ndim and a.size and a.dtype.kind in "biuf"}
    if not arrays:
        raise InputError(f"{path} holds no arrays of numbers. Save them as np.savez(path, mu=mu, ...).")
    length = len(max(arrays.values(), key=lambda array: array.size))
    is_one_chain = all(a.ndim == 1 or len(a) > a.shape[1] for a in arrays.values())
    kept = {name: a for name, a in arrays.items() if a.ndim > 1 or (is_one_chain and len(a) == length)}
    axes = 1 if any(a.ndim == 1 for a in kept.values()) else 2
    if len({array.shape[:axes] for array in kept.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in kept.items())
        raise InputError(
            f"In {path}, the arrays must all be shaped (chain, draw, ...), but they are {shapes}."
        )
    others = set_aside(str(path), [name for name in saved if name not in kept], "not shaped like the draws")
    return from_mapping(kept, str(path), {}).noted(*others)


def _load_npz(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_FILE_BYTES:
            with np.load(path, allow_pickle=False) as saved:
                return {name: np.asarray(saved[name]) for name in saved.files}
    except Exception as error:  # Damage surfaces as a dozen types, from zipfile, zlib and NumPy's parser.
        if "allow_pickle" not in str(error):
            raise InputError(f"{path} is not an .npz file, or is damaged: {error}") from error
        raise InputError(
            f"{path} holds something other than arrays of numbers. Python objects are never loaded, since "
            "they can run code. Chains of unequal length become such objects: were rejections dropped?"
        ) from error
    raise InputError(f"{path} unpacks to {size / 1e9:.1f} GB; the limit is {MAX_FILE_BYTES / 1e9:g} GB.")
