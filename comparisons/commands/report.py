"""`ppl-mixture report`."""

import click

import comparisons
from comparisons.commands.draws_options import DrawsOptions, conclude, draws_options, paths_of
from comparisons.commands.job import Job
from comparisons.commands.options import json_option, option_group, out_option


@click.command()
@draws_options
@option_group("job", Job, out_option, json_option)
def report(saved: DrawsOptions, job: Job) -> None:
    """The diagnostic report of saved draws.

    DRAWS are netCDF, Zarr, .npz, CSV or CODA. Files of one chain each form one run. Several runs are
    compared with each other. One run alone exits with 0 if it passes R-hat and ESS, and with 3 if not.
    """
    runs = saved.runs()
    job.start(*paths_of(runs))
    if len(runs) > 1:
        conclude(job, saved.compare(runs))
    ((name, run),) = runs.items()
    conclude(job, comparisons.diagnose(run, exchangeable=saved.exchangeable), name=name)
