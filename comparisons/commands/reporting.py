"""The report that a command writes by default: where it goes, and how it says to repeat the run."""

import itertools
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from comparisons.files.writing import AnyPath, check_destination, cleaning_up_if_terminated
from ppl_mixture.support.errors import InputError

RESULTS_FOLDER = Path("ppl-mixture-results")


out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    help=f"The report: FILE.html, or a folder for it. Default: a new folder in {RESULTS_FOLDER}.",
)


def report_options[F: Callable[..., Any]](command: F) -> F:
    """Adds the arguments `out` and `no_report`."""
    return out_option(click.option("--no-report", is_flag=True, help="Write no report.")(command))


class ReportPlace:
    """Where the report will go. Make it before the work, so that a bad path costs no time."""

    def __init__(self, out: Path | None, no_report: bool, inputs: Iterable[AnyPath | None] = ()) -> None:
        self._context, self._wanted = click.get_current_context(), not no_report
        self._name = f"{self._context.command.name}.html"
        self.chosen: Path | None = None
        if self._wanted and out:
            out = out.expanduser()
            self.chosen = check_destination(
                out / self._name if out.is_dir() or not out.suffix else out, inputs
            )
            if self.chosen.suffix.lower() not in (".html", ".htm"):
                raise InputError(f"--out {out}: the report is a web page. Give FILE.html, or a folder.")
        elif self._wanted:
            check_destination(RESULTS_FOLDER / f"{self._context.command.name}-0")

    @cached_property
    def path(self) -> Path | None:
        """None for no report. Ask after the work: a run that is killed before then leaves no folder."""
        if not self._wanted:
            return None
        self._context.with_resource(cleaning_up_if_terminated())
        return self.chosen or _fresh_folder(self._context) / self._name


def _fresh_folder(context: click.Context) -> Path:
    """A folder that no earlier or simultaneous run has. It is removed again if it stays empty."""
    prefix = f"{context.command.name}-"
    taken = (path.name.removeprefix(prefix) for path in RESULTS_FOLDER.glob(f"{prefix}*"))
    for number in itertools.count(max((int(text) for text in taken if text.isdecimal()), default=0) + 1):
        folder = RESULTS_FOLDER / f"{prefix}{number}"
        RESULTS_FOLDER.resolve().mkdir(parents=True, exist_ok=True)
        # Another run may take the number first, or remove the empty folder above it.
        with suppress(FileExistsError, FileNotFoundError):
            folder.mkdir()
            break
    made = folder.absolute()

    @context.call_on_close
    def remove_if_empty() -> None:
        with suppress(OSError):
            made.rmdir()
            made.parent.rmdir()

    return folder


def write_report(result: Any, path: Path | None, *, seed: int | None = None, **options: Any) -> None:
    """Does nothing without a path. `options` are those of `report`: title, name and notes."""
    if path is not None:
        from comparisons.views.reports import report

        report(result, path, command=command_line(seed=seed), **options)


def command_line(**settled: object) -> str:
    """The running command as it was typed, with what it settled by itself, such as a fresh seed."""
    context = click.get_current_context()
    words = ["ppl-mixture", str(context.command.name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        value = settled.get(name)
        if value is None and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            value = context.params.get(name)
        if value is None:
            continue
        repeated = parameter.multiple or parameter.nargs == -1
        for item in value if repeated and isinstance(value, tuple) else [value]:
            words += _words(parameter, item)
    return shlex.join(words)


def _words(parameter: click.Parameter, value: object) -> list[str]:
    # A list of numbers is typed with commas.
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not isinstance(parameter, click.Option):
        return [text]
    if parameter.is_flag:
        return [parameter.opts[0] if value else parameter.secondary_opts[0]]
    return [f"{parameter.opts[0]}={text}"] if text.startswith("-") else [parameter.opts[0], text]
