"""`ppl-mixture choose`"""

from pathlib import Path

import click

from comparisons.commands.job import Job, job_options
from comparisons.commands.mixture_options import MixtureOptions, data_argument, mixture_options
from comparisons.commands.options import POSITIVE_COUNT
from comparisons.views.terminal import print_table, say
from ppl_mixture.support.errors import InputError


@click.command()
@data_argument
@click.option("--min-components", "least", type=POSITIVE_COUNT, default=1, help="The smallest K to try.")
@click.option("--max-components", "most", type=click.IntRange(min=2), help="The largest K. Default: 6.")
@mixture_options
@click.option("--check", is_flag=True, help="Check each evidence by our SMC on PyMC's density. Far slower.")
@job_options
def choose(
    data_file: Path | None, least: int, most: int | None, mixture: MixtureOptions, check: bool, job: Job
) -> None:
    """Choose a mixture's number of components, K.

    Tabulates and plots the evidence, LOO and BIC, and picks the smallest K whose log evidence is within
    2 of the best. DATA is a table (CSV, text or .xlsx); without it, a built-in example is used.
    """
    job.start(data_file, mixture.file)
    model, given = mixture.model(), mixture.given.get("components")
    if given and most and given != most:
        raise InputError(f"--components {given} and --max-components {most} differ. Give one of them.")
    data = mixture.data(data_file)

    from comparisons.analyses.choice import choosing
    from comparisons.views.mixture.choice import choice_json, prior_lines, shown_table

    sizes = range(least, (most or given or choosing.LARGEST_K) + 1)
    result = choosing.choose(data.x, sizes, model=model, check=check, seed=job.seed)
    if not job.as_json:
        data.print_with(prior_lines(result), job.seed)
        print_table(*shown_table(result))
        say(f"\nComponents: {result.components}", "bold")
        say("\n".join([result.reason, *result.notes]))
    page = job.report(result, title=f"How many components has {data.source}?", notes=data.notes)
    job.end(choice_json(result) | {"data": data.json(), "report": page}, result.verdict, report=page)


# Two of the model's options mean something else when K is open.
for option in choose.params:
    if isinstance(option, click.Option):
        option.hidden = option.name == "weights"
        option.help = "The same as --max-components." if option.name == "components" else option.help
