"""`ppl-mixture report`."""

from pathlib import Path

import click

from comparisons.commands.common import json_option
from comparisons.commands.draws_options import conclude, draws_options, new_names, paths_of
from comparisons.commands.reporting import ReportPlace, out_option


@click.command()
@draws_options
@out_option
@json_option
def report(
    draws: tuple[Path, ...],
    warmup: int,
    rename: tuple[str, ...],
    exchangeable: list[str] | None,
    tolerance: float,
    out: Path | None,
    as_json: bool,
) -> None:
    """The diagnostic report of saved draws.

    DRAWS are netCDF, Zarr, .npz, CSV or CODA. Files of one chain each form one run. Several runs are
    compared with each other. One run alone exits with 0 if it passes R-hat and ESS, and with 3 if not.
    """
    from comparisons.draws.from_files import read_runs

    runs = read_runs(draws, warmup=warmup, rename=new_names(rename))
    place = ReportPlace(out, False, paths_of(runs))

    from comparisons.analyses.comparing import compare, diagnose

    if len(runs) > 1:
        conclude(
            compare(runs, exchangeable=exchangeable, tolerance=tolerance),
            (),
            place.path,
            as_json,
        )
    ((name, run),) = runs.items()
    conclude(diagnose(run, exchangeable=exchangeable), (), place.path, as_json, name=name)
