"""`ppl-mixture validate`: a user's sampler against the model in the same file."""

from pathlib import Path
from typing import Any

import click

import comparisons
from comparisons.commands.job import Job, job_options
from comparisons.commands.options import EXISTING_FILE, EXISTING_PATH
from comparisons.files.python_file import PythonFile, load_python
from comparisons.views.terminal import say
from ppl_mixture.support.errors import InputError

# What a file may call its sampler, in the order in which we look. `blocks` is given to `validate` as `step`.
_NAMES = ("step", "blocks", "run", "log_density", "conditionals")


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
@click.option("--reference", type=EXISTING_PATH, help="Draws that you trust, in place of PyMC's own fit.")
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
@job_options
def validate(
    file: Path, model: str | None, jobs: int, scheduler: str | None, job: Job, **options: Any
) -> None:
    """Check the sampler in FILE.py against the PyMC `model` there.

    FILE defines `step` (or a dict `blocks`), `run`, `log_density` or `conditionals`; the first that is
    found is checked. It may also define a dict `quantities` to be tested.
    """
    job.start(file, options["reference"])

    from comparisons.validation.workers import workers

    # The cluster comes first, so that a wrong address costs no time.
    with workers(jobs, scheduler) as executor:
        source = load_python(file)
        declared, options = source.model(model), _completed(source, options)
        result = comparisons.validate(declared, executor=executor, seed=job.seed, **options)

    from comparisons.views.validation.printing import as_dict

    if not job.as_json:
        say(result)
    page = job.report(result)
    job.end(as_dict(result) | {"report": page}, result.verdict, report=page)


def _completed(source: PythonFile, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `validate`: the options that were given, and what the file defines."""
    options = {name: value for name, value in options.items() if value is not None}
    options |= _sampler(source, {kind: options[kind] for kind in _NAMES if kind in options})
    if "run" in options and isinstance(source.names.get("names"), list | tuple):
        options.setdefault("names", source.names["names"])
    if isinstance(source.names.get("quantities"), dict):
        options["quantities"] = source.names["quantities"]
    if "reference" in options:
        options["reference"] = comparisons.read_draws(options["reference"])
    return options


def _sampler(source: PythonFile, asked: dict[str, str]) -> dict[str, Any]:
    if len(asked) > 1:
        raise InputError("Give only one of --step, --run, --log-density and --conditionals.")
    if asked:
        return {kind: source.pick(name) for kind, name in asked.items()}
    for name in _NAMES:
        # In a script, `step` is as likely to be a step size.
        value = source.names.get(name)
        if callable(value) or (isinstance(value, dict) and value and all(map(callable, value.values()))):
            return {"step" if name == "blocks" else name: value}
    raise InputError(
        f"{source.path} defines none of {', '.join(_NAMES)}. Add one, or name your function: "
        "--run NAME for a whole loop, --step NAME for step(state, data, rng)."
    )
