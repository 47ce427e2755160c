"""`ppl-mixture validate`: a user's sampler against the model in the same file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from comparisons.commands.common import EXISTING_FILE, exit_with, json_option, print_json, seed_option
from comparisons.commands.reporting import ReportPlace, report_options, write_report
from ppl_mixture.support.errors import InputError

if TYPE_CHECKING:
    from comparisons.files.python_file import PythonFile
    from comparisons.validation.results import Validation

# What a file may call each thing, in the order in which we look for them.
_NAMES = {
    "step": "step",
    "blocks": "step",
    "run": "run",
    "log_density": "log_density",
    "conditionals": "conditionals",
}


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--model", metavar="NAME", help="The model to use. Default: `model`, or the only one.")
@click.option("--step", metavar="NAME", help="Check this transition, or dict of blocks.")
@click.option("--run", metavar="NAME", help="Check this loop.")
@click.option("--log-density", metavar="NAME", help="Check this log density.")
@click.option("--conditionals", metavar="NAME", help="Check this dict of full conditionals.")
@click.option("--names", metavar="A,B", help="What the loop's columns hold. Default: the file's `names`.")
@click.option("--warmup", type=int, help="Rows of the loop to pass over.")
@click.option(
    "--allocations", is_flag=True, help="For a Mixture: the state has each point's component, as z."
)
@click.option(
    "--reference",
    type=click.Path(exists=True, path_type=Path),
    help="Draws that you trust, in place of PyMC's own fit.",
)
@click.option("--inside-support", is_flag=True, help="The density is never called outside the support.")
@click.option("--false-alarm-rate", type=float, help="The most that a right sampler risks.  [default: 0.001]")
@click.option(
    "--tolerance", type=float, help="The error, in posterior sd, that 'agree' must rule out.  [default: 0.15]"
)
@click.option(
    "--max-transitions", type=int, help="The most to spend on each check.  [default: 500,000 or more]"
)
@click.option("--jobs", type=click.IntRange(1, 1024), default=1, help="Processes to run the sampler in.")
@click.option("--scheduler", metavar="ADDRESS", help="Run it on this Dask cluster instead.")
@seed_option
@report_options
@json_option
def validate(
    file: Path,
    model: str | None,
    names: str | None,
    jobs: int,
    scheduler: str | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Check the sampler in FILE.py against the PyMC `model` there.

    FILE defines `step` (or a dict `blocks`), `run`, `log_density` or `conditionals`; the first that is
    found is checked. It may also define a dict `quantities` to be tested.
    """
    place = ReportPlace(out, no_report, inputs=[file, *filter(None, [options["reference"]])])

    from comparisons.validation.workers import workers
    from comparisons.views.terminal import say

    # The cluster comes first, so that a wrong address costs no time.
    with workers(jobs, scheduler) as executor:
        result = _validated(file, model, options | {"names": names, "executor": executor})

    from comparisons.views.validation.printing import as_dict

    path = place.path
    write_report(result, path, seed=result.seed)
    if as_json:
        print_json(as_dict(result) | {"report": path})
    else:
        say(result if path is None else f"{result}\nReport: {path}")
    exit_with(result.verdict)


def _validated(file: Path, model: str | None, options: dict[str, Any]) -> "Validation":
    from comparisons.files.python_file import load_python
    from ppl_mixture.spec.mixture import Mixture

    source = load_python(file)
    declared = source.model(model, also=(Mixture,))
    asked = {kind: name for kind in set(_NAMES.values()) if (name := options.pop(kind))}
    options |= _subject(source, asked)
    if "run" in options and not options["names"] and isinstance(source.names.get("names"), list | tuple):
        options["names"] = source.names["names"]
    if isinstance(source.names.get("quantities"), dict):
        options["quantities"] = source.names["quantities"]

    if options["reference"]:
        from comparisons.draws.reading import read_draws

        options["reference"] = read_draws(options["reference"])

    from comparisons.analyses import validating

    return validating.validate(
        declared, **{key: value for key, value in options.items() if value is not None}
    )


def _subject(source: "PythonFile", asked: dict[str, str]) -> dict[str, Any]:
    if len(asked) > 1:
        raise InputError("Give only one of --step, --run, --log-density and --conditionals.")
    if asked:
        return {kind: source.pick(name) for kind, name in asked.items()}
    for name, kind in _NAMES.items():
        # In a script, `step` is as likely to be a step size.
        value = source.names.get(name)
        if callable(value) or (isinstance(value, dict) and value and all(map(callable, value.values()))):
            return {kind: value}
    raise InputError(
        f"{source.path} defines none of {', '.join(_NAMES)}. Add one, or name your function: "
        "--run NAME for a "
        "whole loop, --step NAME for step(state, data, rng)."
    )
