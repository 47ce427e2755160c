"""`ppl-mixture choose`"""

from pathlib import Path

import click

from comparisons.commands.common import EXISTING_FILE, exit_with, json_option, print_json, seed_option
from comparisons.commands.mixture_data import load_data
from comparisons.commands.model_options import ModelOptions, column_option, model_options
from comparisons.commands.reporting import ReportPlace, report_options, write_report
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.seeds import resolve_seed


@click.command()
@click.argument("data_file", metavar="[DATA]", type=EXISTING_FILE, required=False)
@column_option
@click.option("--min-components", type=click.IntRange(min=1), default=1, help="The smallest K to try.")
@click.option("--max-components", type=click.IntRange(min=2), help="The largest K to try. Default: 6.")
@model_options
@click.option("--check", is_flag=True, help="Estimate each evidence again, by PyMC's SMC. Far slower.")
@seed_option
@report_options
@json_option
def choose(
    data_file: Path | None,
    column: str | None,
    min_components: int,
    max_components: int | None,
    model_options: ModelOptions,
    check: bool,
    seed: int | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
) -> None:
    """Choose a mixture's number of components, K.

    Tabulates and plots the evidence, LOO and BIC, and picks the smallest K whose log evidence is within
    2 of the best. DATA is a table (CSV, text or .xlsx); without it, a built-in example is used.
    """
    seed, place = resolve_seed(seed), ReportPlace(out, no_report, [data_file, *model_options.inputs])
    model, given = model_options.mixture(), model_options.given.get("components")
    if given and max_components and given != max_components:
        raise InputError(
            f"--components {given} and --max-components {max_components} differ. Give one of them."
        )
    data = load_data(data_file, column)

    from comparisons.analyses.choice import choosing
    from comparisons.views.choice import choice_json, prior_lines, shown_table
    from comparisons.views.terminal import print_table, say

    sizes = range(min_components, (max_components or given or choosing.LARGEST_K) + 1)
    result = choosing.choose(data.x, sizes, model=model, check=check, seed=seed)
    if not as_json:
        say(f"Data:  {len(data.x):,} values, {data.source}")
        for note in data.notes:
            say(f"       {note}")
        say(f"Model: {'; '.join(prior_lines(result))}")
        say(f"Seed:  {seed}\n")
        print_table(*shown_table(result))
        say(f"\nComponents: {result.components}", "bold")
        for sentence in (result.reason, *result.notes):
            say(sentence)
    page = place.path
    write_report(result, page, seed=seed, title=f"How many components has {data.source}?", notes=data.notes)
    if as_json:
        print_json(choice_json(result) | {"data": data.json(), "report": page})
    elif page:
        say(f"\nReport: {page}")
    if result.verdict:
        exit_with(result.verdict)


# Two of the model's options mean something else when K is open.
for option in choose.params:
    if isinstance(option, click.Option):
        option.hidden = option.name == "weights"
        option.help = "The same as --max-components." if option.name == "components" else option.help
