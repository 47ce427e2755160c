"""`ppl-mixture sample`"""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import click

import comparisons
import handwritten
import ppl_mixture
from comparisons.commands import options as shared
from comparisons.commands.draws_options import show_runs
from comparisons.commands.job import Job
from comparisons.commands.mixture_options import (
    MixtureOptions,
    Numbers,
    data_argument,
    fitted_model,
    mixture_options,
)
from comparisons.commands.options import POSITIVE_COUNT
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import DRAWS

_SAMPLERS = {
    "gibbs": (handwritten, "gibbs"),
    "metropolis": (handwritten, "metropolis"),
    "handwritten.smc": (handwritten, "smc"),
    "nuts": (ppl_mixture, "nuts"),
    "smc": (ppl_mixture, "smc"),
}
_out_option = click.option("--out", type=shared.OUTPUT, required=True, help="The netCDF file for the draws.")


@click.command()
@data_argument
@click.option("--sampler", type=click.Choice(list(_SAMPLERS), case_sensitive=False), default="metropolis")
@mixture_options
@click.option("--draws", type=POSITIVE_COUNT, default=DRAWS, help="Draws a chain.")
@shared.warmup_option
@shared.chains_option
@click.option("--thin", type=POSITIVE_COUNT, help="Iterations to a draw. Default: 1; metropolis chooses.")
@click.option("--start", type=Numbers(), help="The means to start from. Default: around EM's fits.")
@click.option("--no-label-move", is_flag=True, help="Make no moves between modes.")
@click.option(
    "--proposal-variance", type=float, help="metropolis: a plain random walk with this step variance."
)
@click.option("--target-acceptance", type=float, help="Tune a plain random walk, or NUTS, to this rate.")
@click.option("--power", type=float, help="metropolis: sample the posterior raised to this power.")
@click.option("--tempering", is_flag=True, help="metropolis: parallel tempering.")
@shared.option_group("job", partial(Job, kind="netCDF"), _out_option, shared.seed_option, shared.json_option)
def sample(data_file: Path | None, sampler: str, mixture: MixtureOptions, job: Job, **options: Any) -> None:
    """Run one sampler on a mixture, and save its draws as netCDF.

    DATA is a table (CSV, text or .xlsx); without it, a built-in example is used.
    """
    job.start(data_file, mixture.file)
    model, data, fit = mixture.model(), mixture.data(data_file), getattr(*_SAMPLERS[sampler])
    # A sampler's own defaults stand, unless the option was typed.
    options = {name: value for name, value in options.items() if shared.was_typed(name)}
    if options.pop("no_label_move", False):
        options["label_move"] = False
    for name in options.keys() - inspect.signature(fit).parameters.keys():
        option = name.replace("label", "no_label").replace("_", "-")
        raise InputError(f"--{option} does not apply to {sampler}.")

    run = fit(model, data.x, seed=job.seed, **options)
    assert job.out is not None
    comparisons.save_draws(run, job.out, job.inputs)
    model = fitted_model(run)
    if not job.as_json:
        data.print_with(model.describe(), job.seed)
    content = show_runs(job, comparisons.diagnose(run), sampler) | {"sampler": sampler, "seed": job.seed}
    job.end(content | {"data": data.json(), "model": model.to_dict(), "draws": job.out}, draws=job.out)
