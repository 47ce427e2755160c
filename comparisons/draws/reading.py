"""The one reader. Every source is first sorted into chains, and then its names are read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from comparisons.draws import vocabulary
from comparisons.draws.chains import after_warmup, joined
from comparisons.draws.from_arrays import from_mapping, from_matrix, from_tree
from comparisons.draws.from_files import read_runs
from comparisons.draws.from_tables import from_frame
from comparisons.draws.names import Shapes, distinct, gathered, split_name
from comparisons.draws.precision import SUM_TO_ONE
from comparisons.draws.runs import Arrays, Run, arrays_in, with_arrays
from comparisons.draws.vocabulary import is_reserved, named
from comparisons.files.writing import AnyPath
from ppl_mixture.support.errors import InputError, listed
from ppl_mixture.support.run_size import MAX_STORED_NUMBERS
from ppl_mixture.support.trees import FORMAT_VERSION, update_record, versions

# The diagnostics take some milliseconds for each quantity, so more than this would seem to hang.
MAX_QUANTITIES = 5000
_NOTES = "notes_on_reading"


def read_draws(*paths: AnyPath, warmup: int = 0, rename: Mapping[str, str] | None = None) -> xr.DataTree:
    """Read one run's draws from the files of any program.

    Parameters
    ----------
    *paths
        netCDF, Zarr, .npz, a table, JAGS's CODA files, or a file for each chain.
    warmup
        The number of draws to drop from the start of each chain.
    rename
        Maps the files' names, of whole variables or of single columns, to others.

    Returns
    -------
    xarray.DataTree
        In ArviZ's layout. Its record keeps the notes on how the files were read, which `compare`,
        `diagnose` and `report` show.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import read_draws
    >>> np.savez("mine.npz", m=np.random.default_rng(1).normal(size=(4, 1100)))
    >>> read_draws("mine.npz", warmup=100, rename={"m": "mu"})["posterior"]["mu"].shape
    (4, 1000)
    """
    runs = read_runs(paths, warmup=warmup, rename=rename)
    if len(runs) > 1:
        raise InputError(f"These files hold several runs: {listed(runs)}. Read each by itself.")
    run = _interpreted(*runs.popitem(), {})
    if run.notes:
        update_record(run.source, **{_NOTES: run.notes})
    return run.source


def as_run(
    name: str, draws: Any, names: Sequence[str] | None = None, warmup: int = 0, shapes: Shapes | None = None
) -> Run:
    """Read `draws`, in any accepted form, as the run called `name`.

    names   the columns of a matrix
    warmup  draws to drop from the start of each chain
    shapes  the variables of the model, if it is known. These are parameters, whatever their names
    """
    shapes = shapes or {}
    run = _interpreted(name, after_warmup(_as_chains(draws, repr(name), names, shapes), warmup), shapes)
    numbers = sum(values.size for values in run.variables.values())
    if (count := numbers // int(np.prod(run.shape))) > MAX_QUANTITIES or numbers > MAX_STORED_NUMBERS:
        raise InputError(
            f"{name!r} has {count:,} quantities and {numbers:,} numbers; the limits are {MAX_QUANTITIES:,} "
            f"and {MAX_STORED_NUMBERS:,}. Leave out some variables, or thin the draws."
        )
    return run


def tree_of(draws: Any) -> xr.DataTree | None:
    """The groups that come with `draws`, if it is a tree, a file's chains or ArviZ 0.x's InferenceData."""
    if isinstance(draws, Run | xr.DataTree):
        return draws.source if isinstance(draws, Run) else draws
    if not isinstance(getattr(draws, "posterior", None), xr.Dataset):
        return None
    groups = {name: getattr(draws, name, None) for name in ("sample_stats", "observed_data")}
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group is not None})


def is_whole_run(draws: Any) -> bool:
    """False for what could be the draws of one variable."""
    return isinstance(draws, Mapping | pd.DataFrame) or tree_of(draws) is not None


def are_several_runs(draws: Any) -> bool:
    """True for runs by name, and False for one run's variables by name."""
    return isinstance(draws, Mapping) and tree_of(draws) is None and any(map(is_whole_run, draws.values()))


def _as_chains(draws: Any, where: str, names: Sequence[str] | None, shapes: Shapes) -> Run:
    if isinstance(draws, Run):
        return draws
    if (tree := tree_of(draws)) is not None:
        return from_tree(tree, where, None if tree is draws else draws.posterior)
    if isinstance(draws, Mapping):
        if draws and all({"chain", "draw"} <= set(getattr(x, "dims", ())) for x in draws.values()):
            draws = draws if isinstance(draws, xr.Dataset) else xr.Dataset(draws)
        if isinstance(draws, xr.Dataset):
            return from_tree(xr.DataTree(), where, draws)
        return from_mapping(draws, where, shapes)
    if isinstance(draws, pd.DataFrame):
        run = from_frame(draws, where, shapes)
        if names is None:
            return run
        statistics = {name: x for name, x in run.variables.items() if is_reserved(name)}
        matrix = np.stack([x for name, x in run.variables.items() if name not in statistics], axis=-1)
        return replace(run, variables=from_matrix(matrix, where, names, shapes).variables | statistics)
    if isinstance(draws, list | tuple) and draws and all(map(is_whole_run, draws)):
        return joined([_as_chains(x, f"{where}[{i}]", names, shapes) for i, x in enumerate(draws)], where)
    return from_matrix(draws, where, names, shapes)


def _interpreted(name: str, chains: Run, shapes: Shapes) -> Run:
    """Tell parameters from counters, weights and statistics, and gather the elements of arrays."""
    record = chains.record
    declared = chains.parameters | shapes.keys()
    free = {key: x for key, x in chains.variables.items() if key not in declared}
    counters = [key for key in named(free, vocabulary.CHAIN + vocabulary.ITERATION) if _counts(free[key])]
    weights, notes = _equal_weights(free, chains.name)
    _equal_weights(arrays_in(chains.source, "sample_stats"), chains.name)
    statistics = vocabulary.statistics_among({key: x for key, x in free.items() if key not in counters})
    if guessed := [key for key in statistics if not is_reserved(key)]:
        notes.append(
            f"Read as the sampler's statistics, and not as parameters: {listed(guessed)}. If one is a "
            f"parameter, give it another name (--rename {guessed[0]}=NEW)."
        )
    others = {*counters, *weights, *statistics}
    columns = {
        key: x if x.dtype.kind in "iu" else np.asarray(x, dtype=float)
        for key, x in chains.variables.items()
        if key not in others
    }
    if not columns:
        raise InputError(f"{chains.name} holds only a sampler's statistics, and no parameters.")
    if chains.shape[0] == 1 and declared.isdisjoint(columns):
        _refuse_chains_as_suffixes([key for key in columns if split_name(key)[0] not in shapes], chains.name)

    by_arviz_name = distinct((usual, free[key]) for key, usual in statistics.items())
    source = with_arrays(chains.source.copy(), "sample_stats", by_arviz_name)
    if chains.paths and not record:
        files = [str(path) for path in chains.paths]
        update_record(source, format_version=FORMAT_VERSION, versions=versions(), files=files)
    variables = gathered(columns, {}, declared if record else shapes)
    notes = [*record.get(_NOTES, ()), *chains.notes, *notes]
    run = Run(name, variables, source, notes=tuple(notes), axes=chains.axes)
    return replace(run, source=run.tree())


def _counts(values: np.ndarray) -> bool:
    """Is this array, shaped (chain, draw), each draw's chain or iteration?"""
    if values.ndim > 2 or values.shape[1] < 2 or not np.isfinite(values).all() or (values % 1).any():
        return False
    return bool((values == values[:, :1]).all() or (values[:, 1:] > values[:, :-1]).all())


def _equal_weights(arrays: Arrays, where: str) -> tuple[list[str], list[str]]:
    """The names of weights that are all equal, and notes on what may be weights. Others are refused.

    R-hat, ESS and our tests hold only for draws that count alike.
    """
    scalars = {name: x for name, x in arrays.items() if x.ndim == 2 and x.dtype.kind in "iuf"}
    equal, notes = [], []
    for name in named(scalars, vocabulary.WEIGHTS + vocabulary.MAYBE_WEIGHTS + vocabulary.MAYBE_LOG_WEIGHTS):
        is_log = name.casefold() not in vocabulary.MAYBE_WEIGHTS
        with np.errstate(all="ignore"):
            logs = scalars[name] if is_log else np.log(scalars[name])
            totals = (logsumexp(logs), logsumexp(logs, axis=1))
        if not (is_reserved(name) or any((np.abs(total) < SUM_TO_ONE).all() for total in totals)):
            notes += [f"{name!r} was read as a parameter. If it weights the draws, resample them."] * is_log
        elif (logs == logs.flat[0]).all():
            equal.append(name)
        else:
            raise InputError(
                f"{where} holds weighted draws ({name!r}), but R-hat, ESS and our tests need draws that "
                "count alike. Resample them (in R, posterior::resample_draws), or give unweighted draws."
            )
    return equal, notes


def _refuse_chains_as_suffixes(names: Collection[str], where: str) -> None:
    """R writes coda's chains side by side as mu.1, tau.1, mu.2, tau.2, or as mu, tau, mu.1, tau.1."""
    names = list(names)
    for count in (count for count in range(2, len(names) + 1) if len(names) % count == 0):
        first = names[: len(names) // count]
        numbered = [name.removesuffix(".1") for name in first]
        # The elements of a single array come in that order too, but without R's dot for a bracket.
        is_one_array = len({split_name(name)[0] for name in numbered}) == 1 and not numbered[0].endswith(".")
        if names == first + [f"{name}.{chain}" for chain in range(1, count) for name in first] or (
            not is_one_array and names == [f"{name}.{c + 1}" for c in range(count) for name in numbered]
        ):
            raise InputError(
                f"In {where}, the columns {listed(names)} may be {count} chains side by side. If so, stack "
                "them with a column chain (in R, as.matrix(draws, chains = TRUE)). If not, name elements "
                "with brackets, as in mu[1], or put each variable's columns together."
            )
