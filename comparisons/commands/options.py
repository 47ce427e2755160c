"""Options that several commands share, and the means to hand a group of them over as one argument."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ppl_mixture.support.run_size import CHAINS, WARMUP
from ppl_mixture.support.seeds import resolve_seed

type Decorator = Callable[[Any], Any]

RESULTS_FOLDER = Path("ppl-mixture-results")
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
COUNT, POSITIVE_COUNT = click.IntRange(min=0), click.IntRange(min=1)

seed_option = click.option(
    "--seed",
    type=COUNT,
    callback=lambda _context, _option, seed: resolve_seed(seed),
    help="Repeats a run. Default: a fresh seed, which is shown.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")
out_option = click.option(
    "--out",
    type=OUTPUT,
    help=f"The report: FILE.html, or a folder for it. Default: a new folder in {RESULTS_FOLDER}.",
)
no_report_option = click.option("--no-report", is_flag=True, help="Write no report.")
draws_option = click.option(
    "--draws", type=POSITIVE_COUNT, help="Draws a chain. Default: as many as the verdict needs."
)
warmup_option = click.option(
    "--warmup", type=COUNT, default=WARMUP, help="Draws a chain to tune on and drop."
)
chains_option = click.option("--chains", type=POSITIVE_COUNT, default=CHAINS, help="Chains for each sampler.")
tolerance_option = click.option(
    "--tolerance", default=0.25, help='"Agree" rules out differences above this many posterior sd.'
)


def option_group(name: str, make: Callable[..., Any], *options: Decorator) -> Decorator:
    """Adds the options to a command, which gets `make(**their_values)` as its argument `name`."""

    def with_options(function: Any) -> Any:
        return functools.reduce(lambda decorated, option: option(decorated), reversed(options), function)

    names = [str(parameter.name) for parameter in click.command(name)(with_options(lambda: None)).params]

    def decorate(command: Any) -> Any:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            group = make(**{own: values.pop(own) for own in names})
            return command(**values, **{name: group})

        return with_options(gathered)

    return decorate


def was_typed(name: str) -> bool:
    """Did the user give this option of the running command?"""
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
