"""`ppl-mixture compare`"""

from pathlib import Path
from typing import Any

import click

import comparisons
from comparisons.commands.draws_options import show_runs
from comparisons.commands.job import Job, beside, job_options
from comparisons.commands.mixture_options import MixtureOptions, data_argument, fitted_model, mixture_options
from comparisons.commands.options import chains_option, draws_option, tolerance_option, warmup_option
from comparisons.files.writing import check_destination
from ppl_mixture.support.errors import InputError

_RUNS = ("gibbs", "metropolis", "nuts", "handwritten.smc", "random walk", "pm.Metropolis")


@click.command()
@data_argument
@mixture_options
@draws_option
@warmup_option
@chains_option
@tolerance_option
@click.option("--twin", is_flag=True, help="Instead, test our plain random walk against pm.Metropolis.")
@click.option("--proposal-variance", type=float, help="Of both twins' steps. Default: tuned by a pilot run.")
@job_options
def compare(
    data_file: Path | None,
    mixture: MixtureOptions,
    chains: int,
    twin: bool,
    proposal_variance: float | None,
    job: Job,
    **options: Any,
) -> None:
    """Fit a mixture by hand and on PyMC's density, and judge the fits.

    DATA is a table (CSV, text or .xlsx); without it, a built-in example is used. Each sampler's draws
    are saved as netCDF beside the report.
    """
    if proposal_variance is not None and not twin:
        raise InputError(
            "--proposal-variance goes with --twin. For a plain walk alone, use `ppl-mixture sample`."
        )
    job.start(data_file, mixture.file)
    model, data = mixture.model(), mixture.data(data_file)
    if job.out:
        for name in _RUNS:
            check_destination(beside(job.out, f"{name}.nc"), job.inputs)
    if twin:
        result = comparisons.twin_test(
            model, data.x, proposal_variance=proposal_variance, seed=job.seed, **options
        )
    else:
        result = comparisons.compare_samplers(model, data.x, chains=chains, seed=job.seed, **options)
    runs = {name: diagnosis.run for name, diagnosis in result.diagnoses.items()}
    model = fitted_model(next(iter(runs.values())))
    if not job.as_json:
        data.print_with(model.describe(), job.seed)
    content = show_runs(job, result) | {"data": data.json(), "model": model.to_dict()}

    saved = {name: beside(job.path, f"{name}.nc") for name in runs} if job.path else {}
    for name, path in saved.items():
        comparisons.save_draws(runs[name], path, job.inputs)
    page = job.report(result, title=f"A mixture fitted to {data.source}", notes=data.notes)
    listed = ", ".join(map(str, saved.values()))
    job.end(content | {"report": page, "draws": saved}, result.verdict, report=page, draws=listed)
