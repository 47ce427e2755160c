"""`ppl-mixture compare`"""

from pathlib import Path

import click

from comparisons.commands.common import EXISTING_FILE, exit_with, json_option, print_json, seed_option
from comparisons.commands.mixture_data import chains_option, load_data, print_setting, warmup_option
from comparisons.commands.model_options import ModelOptions, column_option, model_options
from comparisons.commands.reporting import ReportPlace, report_options, write_report
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.seeds import resolve_seed

_RUNS = ("gibbs", "metropolis", "nuts", "smc", "random walk", "pm.Metropolis")


@click.command()
@click.argument("data_file", metavar="[DATA]", type=EXISTING_FILE, required=False)
@column_option
@model_options
@click.option(
    "--draws", type=click.IntRange(min=1), help="Draws a chain. Default: as many as the verdict needs."
)
@warmup_option
@chains_option
@click.option(
    "--tolerance",
    type=float,
    default=0.25,
    help='The largest difference, in posterior sd, that "agree" allows.',
)
@click.option("--twin", is_flag=True, help="Instead, test our plain random walk against pm.Metropolis.")
@click.option("--proposal-variance", type=float, help="Of both twins' steps. Default: tuned by a pilot run.")
@seed_option
@report_options
@json_option
def compare(
    data_file: Path | None,
    column: str | None,
    model_options: ModelOptions,
    draws: int | None,
    warmup: int,
    chains: int,
    tolerance: float,
    twin: bool,
    proposal_variance: float | None,
    seed: int | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
) -> None:
    """Fit a mixture by Gibbs, Metropolis and PyMC, and judge them.

    DATA is a table (CSV, text or .xlsx); without it, a built-in example is used. Each sampler's draws
    are saved as netCDF beside the report.
    """
    if proposal_variance is not None and not twin:
        raise InputError(
            "--proposal-variance goes with --twin. For a plain walk alone, use `ppl-mixture sample`."
        )
    inputs, seed, model = [data_file, *model_options.inputs], resolve_seed(seed), model_options.mixture()
    place = ReportPlace(out, no_report and out is None, inputs)
    data = load_data(data_file, column)

    from comparisons.analyses.mixture.main_job import compare_samplers
    from comparisons.files.netcdf import save_draws
    from comparisons.files.writing import check_destination
    from comparisons.views.runs.printing import comparison_json, print_comparison
    from comparisons.views.terminal import say
    from ppl_mixture.spec.mixture import recorded_mixture
    from ppl_mixture.support.trees import record_of

    for path in _beside(place.chosen).values():
        check_destination(path, inputs)
    if twin:
        from comparisons.analyses.mixture.twin import twin_test

        result = twin_test(
            model,
            data.x,
            proposal_variance=proposal_variance,
            draws=draws,
            warmup=warmup,
            tolerance=tolerance,
            seed=seed,
        )
    else:
        result = compare_samplers(
            model, data.x, draws=draws, warmup=warmup, chains=chains, tolerance=tolerance, seed=seed
        )
    model = recorded_mixture(record_of(next(iter(result.diagnoses.values())).run)) or model
    if not as_json:
        print_setting(data, model, seed)
        print_comparison(result)

    saved = {name: path for name, path in _beside(place.path).items() if name in result.diagnoses}
    for name, path in saved.items():
        save_draws(result.diagnoses[name].run, path, inputs)
    page = None if no_report else place.path
    write_report(result, page, seed=seed, title=f"A mixture fitted to {data.source}", notes=data.notes)
    if as_json:
        print_json(
            comparison_json(result)
            | {"data": data.json(), "model": model.to_dict(), "report": page, "draws": saved}
        )
    elif saved:
        say(f"\nReport: {page}" if page else "")
        say(f"Draws:  {', '.join(map(str, saved.values()))}")
    exit_with(result.verdict)


def _beside(page: Path | None) -> dict[str, Path]:
    """Where each run's draws go."""
    return (
        {name: page.with_name(f"{page.stem}-{name.replace(' ', '-')}.nc") for name in _RUNS} if page else {}
    )
