"""Options, output and exit statuses that the commands share."""

import json
import math
from pathlib import Path
from typing import Any, NoReturn

import click

from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError

BAD_INPUT = 2
_EXIT_STATUS = {Verdict.AGREE: 0, Verdict.DISAGREE: 1, Verdict.INCONCLUSIVE: 3}

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

seed_option = click.option(
    "--seed", type=click.IntRange(min=0), help="Repeats a run. Default: a fresh seed, which is shown."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")


def refuse_repeated_options(command: click.Command, args: list[str]) -> None:
    """Click would keep the last value. Its parser sees them all if each option is declared as multiple."""
    single = [p for p in command.params if isinstance(p, click.Option) and not (p.multiple or p.is_flag)]
    collecting = [
        click.Option([*p.opts, str(p.name)], multiple=True) if p in single else p for p in command.params
    ]
    twin = click.Command(command.name, params=collecting)
    given = twin.make_parser(click.Context(twin, resilient_parsing=True)).parse_args(list(args))[0]
    for option in single:
        if len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
            raise InputError(
                f"{option.opts[0]} takes one value, but was given {' and '.join(map(repr, values))}."
            )


def print_json(content: dict[str, Any]) -> None:
    click.echo(json.dumps(_plain(content), indent=2, allow_nan=False))


def exit_with(verdict: Verdict) -> NoReturn:
    click.get_current_context().exit(_EXIT_STATUS[verdict])


def _plain(value: Any) -> Any:
    """NumPy values and paths as JSON has them. JSON has no NaN or infinity: they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
