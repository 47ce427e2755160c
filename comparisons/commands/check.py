"""`ppl-mixture check`."""

import re
from pathlib import Path
from typing import Any, NoReturn

import click

import ppl_mixture
from comparisons.commands.draws_options import DrawsOptions, conclude, draws_options, paths_of
from comparisons.commands.job import Job, job_options
from comparisons.commands.mixture_options import MixtureOptions, mixture_options
from comparisons.commands.options import COUNT, EXISTING_FILE
from comparisons.files.python_file import load_python
from ppl_mixture.support.errors import InputError, listed

_PYTHON_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)
# More suggestions than this would bury the message.
_NAMES_MATCHED = 8


@click.command()
@draws_options
@click.option(
    "--against",
    multiple=True,
    required=True,
    metavar="REFERENCE",
    help="MODEL.py[:NAME], MODEL.toml, a mixture's data, or other draws (repeat it for a file per chain).",
)
@click.option("--against-warmup", type=COUNT, default=0, help="As --warmup, for reference draws.")
@click.option("--data", type=EXISTING_FILE, help="The data of a mixture in MODEL.toml or MODEL.py.")
@mixture_options
@job_options
def check(
    saved: DrawsOptions,
    against: tuple[str, ...],
    against_warmup: int,
    data: Path | None,
    mixture: MixtureOptions,
    job: Job,
) -> None:
    """Draws made by any program, against a model or other draws.

    DRAWS are netCDF, Zarr, .npz, CSV or CODA. The reference is one of:

    \b
      --against model.py                    a PyMC model, which we fit
      --against model.toml --data data.csv  a mixture, which we fit
      --against data.csv --components 2     the same, from the options below
      --against other.nc                    other draws
    """
    mine = saved.runs()
    names_a_model = any(_PYTHON_FILE.fullmatch(name) or name.lower().endswith(".toml") for name in against)
    if not (names_a_model or mixture.file or mixture.given or data or mixture.column is not None):
        _against_draws(job, saved, mine, against, against_warmup)
    if len(against) > 1:
        raise InputError(f"With a model, give --against once, not {len(against)} times.")
    if against_warmup:
        raise InputError("--against-warmup is for a reference of saved draws, not for a model.")

    if python := _PYTHON_FILE.fullmatch(against[0]):
        source = Path(python[1])
        if mixture.file or mixture.given:
            raise InputError(f"{source} is the whole model. Leave out the options that describe a mixture.")
        model = load_python(source).model(python[2])
    elif names_a_model:
        if mixture.file:
            raise InputError(
                f"Both --against {against[0]} and --model {mixture.file} name a model. Give one."
            )
        source = mixture.file = Path(against[0])
        model = mixture.model()
    elif data:
        raise InputError(f"--data goes with a model in a .toml or .py file, but --against is {against[0]}.")
    else:
        source = data = Path(against[0])
        model = mixture.model()
    _start(job, mine, [path for path in (source, data, mixture.file) if path])
    x, notes = _data_for(model, source, data, mixture)
    conclude(job, saved.compare(mine, model=model, data=x, seed=job.seed), notes)


def _data_for(model: Any, source: Path, path: Path | None, options: MixtureOptions) -> tuple[Any, list[str]]:
    """A mixture's data, and notes on them and on its prior. A PyMC model has neither."""
    if not isinstance(model, ppl_mixture.Mixture):
        if path or options.column is not None:
            raise InputError(f"The PyMC model in {source} holds its own data. Leave out --data and --column.")
        return None, []
    if path is None:
        raise InputError(f"The mixture in {source} needs its data. Add --data FILE.")
    data = options.data(path)
    notes = list(data.notes)
    if model.missing_priors:
        notes.append(
            f"No {', '.join(model.missing_priors)} was given, so the reference has our default. "
            "Draws made under another prior will differ from it."
        )
    return data.x, notes


def _against_draws(
    job: Job, saved: DrawsOptions, mine: dict[str, Any], against: tuple[str, ...], warmup: int
) -> NoReturn:
    from comparisons.draws.from_files import read_runs

    theirs = read_runs(against, warmup=warmup)
    _start(job, mine, paths_of(theirs))
    _require_a_shared_variable(mine, theirs)
    runs = dict(mine)
    for name, run in theirs.items():
        while name in runs:
            name += " (reference)"
        runs[name] = run
    job.seed = None  # Nothing is sampled.
    conclude(job, saved.compare(runs))


def _start(job: Job, mine: dict[str, Any], reference: list[Path]) -> None:
    """Start the job, unless the draws are their own reference."""
    if shared := {path.resolve() for path in paths_of(mine)} & {path.resolve() for path in reference}:
        raise InputError(f"{shared.pop().name} is both the draws and their reference. Name another file.")
    job.start(*paths_of(mine), *reference)


def _require_a_shared_variable(runs: dict[str, Any], reference: dict[str, Any]) -> None:
    from comparisons.draws.names import split_name
    from comparisons.wording import near_matches

    mine, theirs = (
        dict.fromkeys(split_name(name)[0] for run in side.values() for name in run.variables)
        for side in (runs, reference)
    )
    if mine.keys().isdisjoint(theirs):
        matches = {name: near_matches(name, theirs) for name in list(mine)[:_NAMES_MATCHED]}
        near = " ".join(f"--rename {name}={found[0]}" for name, found in matches.items() if found)
        raise InputError(
            f"The draws have {listed(mine)}, but {paths_of(reference)[0]} has {listed(theirs)}. "
            + (f"Near matches: {near}. " if near else "Match them with --rename OLD=NEW. ")
            + "If that file holds a mixture's data, and not draws, add --components."
        )
