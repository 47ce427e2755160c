"""What the commands that read saved draws share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from comparisons.commands.common import exit_with, print_json
from comparisons.commands.reporting import write_report
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError

if TYPE_CHECKING:
    from comparisons.agreement.results import Comparison, Diagnosis
    from comparisons.draws.chains import Chains


def draws_options[F: Callable[..., Any]](command: F) -> F:
    """Adds the arguments `draws`, `warmup`, `rename`, `exchangeable` and `tolerance`."""
    for option in (
        click.option(
            "--tolerance",
            type=float,
            default=0.25,
            help='"Agree" rules out differences above this many posterior sd.',
        ),
        click.option(
            "--exchangeable",
            metavar="NAMES",
            callback=lambda _, __, names: names and [name.strip() for name in names.split(",")],
            help="With no model: the variables whose last axis is a mixture's component, as in mu,sigma,w.",
        ),
        click.option(
            "--rename",
            multiple=True,
            metavar="OLD=NEW",
            help="Give a variable or a column of DRAWS another name, such as w=weight. May be repeated.",
        ),
        click.option(
            "--warmup",
            "--burn-in",
            type=click.IntRange(min=0),
            default=0,
            help="Draws to drop from the start of each chain of DRAWS.",
        ),
        click.argument("draws", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)),
    ):
        command = option(command)
    return command


def new_names(pairs: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            raise InputError(f"--rename {pair}: write OLD=NEW, such as w=weight.")
        if names.setdefault(old, new) != new:
            raise InputError(f"--rename gives {old!r} two names, {names[old]!r} and {new!r}.")
    return names


def paths_of(runs: "Mapping[str, Chains]") -> tuple[Path, ...]:
    return tuple(path for run in runs.values() for path in run.paths)


def conclude(
    result: "Comparison | Diagnosis",
    notes: Sequence[str],
    path: Path | None,
    as_json: bool,
    *,
    seed: int | None = None,
    name: str = "draws",
) -> NoReturn:
    """Print the result, write the report, and exit with its status. `name` is that of a single run."""
    from dataclasses import replace

    from comparisons.agreement.results import Comparison
    from comparisons.views.runs import printing
    from comparisons.views.terminal import say

    result = replace(result, notes=(*notes, *result.notes))
    if isinstance(result, Comparison):
        verdict, content = result.verdict, printing.comparison_json(result)
        if not as_json:
            printing.print_comparison(result)
    else:
        verdict = Verdict.AGREE if result.passed else Verdict.INCONCLUSIVE
        content = printing.diagnosis_json(result)
        if not as_json:
            printing.print_diagnosis(result, name)
    write_report(result, path, seed=seed, name=name)  # After the verdict, which a full disk must not cost.
    if as_json:
        print_json(content | {"seed": seed, "report": path})
    elif path is not None:
        say(f"Report: {path}")
    exit_with(verdict)
