"""`ppl-mixture check`."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from comparisons.commands.common import EXISTING_FILE, json_option, seed_option
from comparisons.commands.draws_options import conclude, draws_options, new_names, paths_of
from comparisons.commands.model_options import ModelOptions, column_option, model_options
from comparisons.commands.reporting import ReportPlace, report_options
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.seeds import resolve_seed

if TYPE_CHECKING:
    import numpy as np

    from comparisons.draws.chains import Chains

_PYTHON_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)


@dataclass(frozen=True)
class _Reference:
    """Either saved runs, or a model that we fit."""

    paths: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    runs: "dict[str, Chains]" = field(default_factory=dict)
    model: Any = None
    data: "np.ndarray | None" = None


@click.command()
@draws_options
@click.option(
    "--against",
    multiple=True,
    required=True,
    metavar="REFERENCE",
    help="MODEL.py[:NAME], MODEL.toml, a mixture's data, or other draws (repeat it for a file per chain).",
)
@click.option(
    "--against-warmup", type=click.IntRange(min=0), default=0, help="As --warmup, for reference draws."
)
@click.option("--data", type=EXISTING_FILE, help="The data of a mixture in MODEL.toml or MODEL.py.")
@column_option
@model_options
@seed_option
@report_options
@json_option
def check(
    draws: tuple[Path, ...],
    warmup: int,
    rename: tuple[str, ...],
    exchangeable: list[str] | None,
    tolerance: float,
    against: tuple[str, ...],
    against_warmup: int,
    data: Path | None,
    column: str | None,
    model_options: ModelOptions,
    seed: int | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
) -> None:
    """Draws made by any program, against a model or other draws.

    DRAWS are netCDF, Zarr, .npz, CSV or CODA. The reference is one of:

    \b
      --against model.py                    a PyMC model, which we fit
      --against model.toml --data data.csv  a mixture, which we fit
      --against data.csv --components 2     the same, from the options below
      --against other.nc                    other draws
    """
    from comparisons.draws.from_files import read_runs

    mine = read_runs(draws, warmup=warmup, rename=new_names(rename))
    reference = _read_reference(against, against_warmup, data, column, model_options)
    if shared := {path.resolve() for path in paths_of(mine)} & {path.resolve() for path in reference.paths}:
        raise InputError(f"{shared.pop().name} is both the draws and their reference. Name another file.")
    place = ReportPlace(out, no_report, [*paths_of(mine), *reference.paths])

    from comparisons.analyses.comparing import compare

    if reference.runs and _variables(mine).keys().isdisjoint(_variables(reference.runs)):
        raise InputError(_nothing_in_common(mine, reference))
    runs = dict(mine)
    for name, run in reference.runs.items():
        while name in runs:
            name += " (reference)"
        runs[name] = run
    seed = None if reference.model is None else resolve_seed(seed)
    result = compare(
        runs, reference.model, data=reference.data, exchangeable=exchangeable, tolerance=tolerance, seed=seed
    )
    conclude(result, reference.notes, place.path, as_json, seed=seed)


def _variables(runs: "dict[str, Chains]") -> dict[str, None]:
    from comparisons.draws.names import split_name

    return dict.fromkeys(split_name(name)[0] for run in runs.values() for name in run.arrays)


def _nothing_in_common(runs: "dict[str, Chains]", reference: _Reference) -> str:
    from comparisons.files.columns import listed
    from comparisons.wording import near_matches

    mine, theirs = _variables(runs), _variables(reference.runs)
    near = [f"--rename {name}={found[0]}" for name in list(mine)[:8] if (found := near_matches(name, theirs))]
    return (
        f"The draws have {listed(mine)}, but {reference.paths[0]} has {listed(theirs)}. "
        + (f"Near matches: {' '.join(near)}. " if near else "Match them with --rename OLD=NEW. ")
        + "If that file holds a mixture's data, and not draws, add --components."
    )


def _read_reference(
    against: tuple[str, ...], warmup: int, data: Path | None, column: str | None, options: ModelOptions
) -> _Reference:
    from comparisons.draws.from_files import read_runs

    names_a_model = any(_PYTHON_FILE.fullmatch(name) or name.lower().endswith(".toml") for name in against)
    if not names_a_model and options.empty and data is None and column is None:
        saved = read_runs(against, warmup=warmup)
        return _Reference(paths_of(saved), runs=saved)

    if len(against) > 1:
        raise InputError(f"With a model, give --against once, not {len(against)} times.")
    if warmup:
        raise InputError("--against-warmup is for a reference of saved draws, not for a model.")
    if python := _PYTHON_FILE.fullmatch(against[0]):
        return _from_python(Path(python[1]), python[2], data, column, options)
    if names_a_model:
        if options.file:
            raise InputError(
                f"Both --against {against[0]} and --model {options.file} name a model. Give one."
            )
        options = replace(options, file=Path(against[0]))
    elif data is not None:
        raise InputError(f"--data goes with a model in a .toml or .py file, but --against is {against[0]}.")
    else:
        data = Path(against[0])
    return _with_data(options.mixture(), options.inputs, data, column)


def _from_python(
    path: Path, name: str | None, data: Path | None, column: str | None, options: ModelOptions
) -> _Reference:
    from comparisons.files.python_file import load_python
    from ppl_mixture.spec.mixture import Mixture

    if not options.empty:
        raise InputError(f"{path} is the whole model. Leave out the options that describe a mixture.")
    model = load_python(path).model(name, also=(Mixture,))
    if isinstance(model, Mixture):
        return _with_data(model, [path], data, column)
    if data is not None or column is not None:
        raise InputError(f"The PyMC model in {path} holds its own data. Leave out --data and --column.")
    return _Reference((path,), model=model)


def _with_data(model: Any, paths: list[Path], data: Path | None, column: str | None) -> _Reference:
    from comparisons.files.columns import read_column

    if data is None:
        raise InputError(f"The mixture in {paths[0]} needs its data. Add --data FILE.")
    x = read_column(data, column)
    notes = x.notes
    if model.missing_priors:
        notes += (
            f"No {', '.join(model.missing_priors)} was given, so the reference has our default. "
            "Draws made under another prior will differ from it.",
        )
    return _Reference((*paths, data), notes, model=model, data=x.values)
