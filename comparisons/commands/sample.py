"""`ppl-mixture sample`"""

import inspect
from pathlib import Path
from typing import Any

import click

import handwritten
import ppl_mixture
from comparisons.commands.common import EXISTING_FILE, json_option, print_json, seed_option
from comparisons.commands.mixture_data import chains_option, load_data, print_setting, warmup_option
from comparisons.commands.model_options import ModelOptions, Numbers, column_option, model_options
from comparisons.files.writing import check_destination
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import DRAWS
from ppl_mixture.support.seeds import resolve_seed

_PACKAGES = {"gibbs": handwritten, "metropolis": handwritten, "nuts": ppl_mixture, "smc": ppl_mixture}


@click.command()
@click.argument("data_file", metavar="[DATA]", type=EXISTING_FILE, required=False)
@click.option("--sampler", type=click.Choice(list(_PACKAGES), case_sensitive=False), default="metropolis")
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The netCDF file for the draws.")
@column_option
@model_options
@click.option("--draws", type=click.IntRange(min=1), default=DRAWS, help="Draws a chain.")
@warmup_option
@chains_option
@click.option(
    "--thin", type=click.IntRange(min=1), help="Iterations to a draw. Default: 1; metropolis chooses."
)
@click.option("--start", type=Numbers(), help="The means to start from. Default: around EM's fits.")
@click.option("--no-label-move", is_flag=True, help="The textbook sampler, with no moves between modes.")
@click.option(
    "--proposal-variance", type=float, help="metropolis: a plain random walk with this step variance."
)
@click.option("--target-acceptance", type=float, help="Tune a plain random walk, or NUTS, to this rate.")
@click.option("--power", type=float, help="metropolis: sample the posterior raised to this power.")
@click.option("--tempering", is_flag=True, help="metropolis: parallel tempering.")
@seed_option
@json_option
def sample(
    data_file: Path | None,
    sampler: str,
    out: Path,
    column: str | None,
    model_options: ModelOptions,
    no_label_move: bool,
    seed: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run one sampler on a mixture, and save its draws as netCDF.

    DATA is a table (CSV, text or .xlsx); without it, a built-in example is used.
    """
    inputs, seed, model = [data_file, *model_options.inputs], resolve_seed(seed), model_options.mixture()
    out = check_destination(out, inputs)
    if out.suffix.lower() not in (".nc", ".nc4", ".netcdf"):
        raise InputError(f"--out {out}: draws are saved as netCDF. Name a file such as draws.nc.")
    data = load_data(data_file, column)
    fit = getattr(_PACKAGES[sampler], sampler)
    # A sampler's own defaults stand, unless the option was typed.
    typed = click.get_current_context().get_parameter_source
    options = {
        name: value
        for name, value in options.items()
        if typed(name) is not click.core.ParameterSource.DEFAULT
    }
    options |= {"label_move": False} if no_label_move else {}
    for name in options.keys() - inspect.signature(fit).parameters.keys():
        raise InputError(
            f"--{name.replace('label', 'no_label').replace('_', '-')} does not apply to {sampler}."
        )

    from comparisons.analyses.comparing import diagnose
    from comparisons.files.netcdf import save_draws
    from comparisons.views.runs.printing import diagnosis_json, print_diagnosis
    from comparisons.views.terminal import say
    from ppl_mixture.spec.mixture import recorded_mixture
    from ppl_mixture.support.trees import record_of

    run = fit(model, data.x, seed=seed, **options)
    save_draws(run, out, inputs)
    model, diagnosis = recorded_mixture(record_of(run)) or model, diagnose(run)
    if as_json:
        print_json(
            diagnosis_json(diagnosis)
            | {"sampler": sampler, "seed": seed, "data": data.json(), "model": model.to_dict(), "draws": out}
        )
    else:
        print_setting(data, model, seed)
        print_diagnosis(diagnosis, sampler)
        say(f"Draws: {out}")
