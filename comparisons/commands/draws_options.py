"""The options that name saved draws, and the showing of runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import click

import comparisons
from comparisons.commands.job import Job
from comparisons.commands.options import COUNT, EXISTING_PATH, option_group, tolerance_option
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError


@dataclass(frozen=True)
class DrawsOptions:
    draws: tuple[Path, ...]
    warmup: int
    rename: tuple[str, ...]
    exchangeable: list[str] | None
    tolerance: float

    def runs(self) -> dict[str, Any]:
        """The runs in the files, by name."""
        from comparisons.draws.from_files import read_runs

        names: dict[str, str] = {}
        for pair in self.rename:
            old, _, new = (part.strip() for part in pair.rpartition("="))
            if not old or not new:
                raise InputError(f"--rename {pair}: write OLD=NEW, such as w=weight.")
            if names.setdefault(old, new) != new:
                raise InputError(f"--rename gives {old!r} two names, {names[old]!r} and {new!r}.")
        return read_runs(self.draws, warmup=self.warmup, rename=names)

    def compare(self, runs: Mapping[str, Any], **options: Any) -> Any:
        return comparisons.compare(runs, exchangeable=self.exchangeable, tolerance=self.tolerance, **options)


draws_options = option_group(
    "saved",
    DrawsOptions,
    click.argument("draws", nargs=-1, required=True, type=EXISTING_PATH),
    click.option(
        "--warmup", "--burn-in", type=COUNT, default=0, help="Draws to drop from each chain of DRAWS."
    ),
    click.option(
        "--rename",
        multiple=True,
        metavar="OLD=NEW",
        help="Give a variable or a column of DRAWS another name, such as w=weight. May be repeated.",
    ),
    click.option(
        "--exchangeable",
        metavar="NAMES",
        callback=lambda _, __, names: names and [name.strip() for name in names.split(",")],
        help="With no model: the variables whose last axis is a mixture's component, as in mu,sigma,w.",
    ),
    tolerance_option,
)


def paths_of(runs: Mapping[str, Any]) -> list[Path]:
    return [path for run in runs.values() for path in run.paths]


def show_runs(job: Job, result: Any, name: str = "draws") -> dict[str, Any]:
    """Print a `Comparison`, or the `Diagnosis` of the run `name`, unless JSON is wanted. Returns the JSON."""
    from comparisons.views.runs.printing import print_runs, runs_json

    if not job.as_json:
        print_runs(replace(result, name=name) if isinstance(result, comparisons.Diagnosis) else result)
    return runs_json(result)


def conclude(job: Job, result: Any, notes: Iterable[str] = (), name: str = "draws") -> NoReturn:
    """Show the result, write its report, and exit with its status."""
    result = replace(result, notes=(*notes, *result.notes))
    content = show_runs(
        job, result, name
    )  # Before the report, so that a full disk does not cost the verdict.
    page = job.report(result, name=name)
    if isinstance(result, comparisons.Comparison):
        verdict = result.verdict
    else:
        verdict = Verdict.AGREE if result.passed else Verdict.INCONCLUSIVE
    job.end(content | {"seed": job.seed, "report": page}, verdict, report=page)
