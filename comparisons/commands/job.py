"""How every command opens and ends: its seed, where its results go, text or JSON, and its exit status."""

import itertools
import json
import math
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import click

import comparisons
from comparisons.commands import options
from comparisons.commands.options import RESULTS_FOLDER
from comparisons.files.writing import check_destination, cleaning_up_if_terminated
from comparisons.verdict import Verdict
from comparisons.views.terminal import say
from ppl_mixture.support.errors import InputError

# Under this key, click's `meta` holds the command's arguments as they were typed.
ARGUMENTS = "ppl_mixture.arguments"
_EXIT_STATUS = {None: 0, Verdict.AGREE: 0, Verdict.DISAGREE: 1, Verdict.INCONCLUSIVE: 3}
_SUFFIXES = {"a web page": (".html", ".htm"), "CSV": (".csv",), "netCDF": (".nc", ".nc4", ".netcdf")}


@dataclass
class Job:
    """One run of a command, which calls `start` before its work and `end` after it."""

    seed: int | None = None
    out: Path | None = None
    no_report: bool = False
    as_json: bool = False
    kind: str = "a web page"
    """The format of the main output, which `out` names."""

    def __post_init__(self) -> None:
        self._context = click.get_current_context()
        self._name = f"{self._context.command.name}{_SUFFIXES[self.kind][0]}"

    def start(self, *inputs: Path | None) -> None:
        """Note the files that must not be replaced, and refuse a bad `out` before it costs any time."""
        self.inputs = inputs
        if self.out:
            self.out = self.destination("--out", self.out, self.kind, self._name)
        elif not self.no_report:
            check_destination(RESULTS_FOLDER / f"{self._context.command.name}-0")

    def destination(self, option: str, path: Path, kind: str, name: str) -> Path:
        """The file that an option names, or the file `name` in the folder that it names."""
        path, suffixes = path.expanduser(), _SUFFIXES[kind]
        file = check_destination(path / name if path.is_dir() or not path.suffix else path, self.inputs)
        if file.suffix.lower() not in suffixes:
            raise InputError(f"{option} {path}: the output is {kind}. Give FILE{suffixes[0]}, or a folder.")
        return file

    @cached_property
    def path(self) -> Path | None:
        """Of the main output. Ask after the work: a run that is killed before then leaves no folder."""
        if self.no_report and not self.out:
            return None
        self._context.with_resource(cleaning_up_if_terminated())
        return self.out or _fresh_folder(self._context) / self._name

    def report(self, result: Any, **details: Any) -> Path | None:
        """Write the report, if one is wanted. `details` are options of `comparisons.report`."""
        if self.no_report:
            return None
        comparisons.report(result, self.path, command=self._command_line(), inputs=self.inputs, **details)
        return self.path

    def end(self, content: dict[str, Any], verdict: Verdict | None = None, **written: object) -> NoReturn:
        """Print `content` as JSON, or else list the files that were `written`, and exit."""
        if self.as_json:
            print_json(content)
        elif lines := [f"{label.capitalize()}: {path}" for label, path in written.items() if path]:
            say()
            say("\n".join(lines))
        self._context.exit(_EXIT_STATUS[verdict])

    def _command_line(self) -> str:
        """As it was typed, with the seed if that was fresh."""
        words = list(self._context.meta[ARGUMENTS])
        if self.seed is not None and not options.was_typed("seed"):
            end_of_options = words.index("--") if "--" in words else len(words)
            words[end_of_options:end_of_options] = "--seed", str(self.seed)
        return shlex.join(["ppl-mixture", str(self._context.command.name), *words])


job_options = options.option_group(
    "job", Job, options.seed_option, options.out_option, options.no_report_option, options.json_option
)


def beside(page: Path, ending: str) -> Path:
    """The name of a file that goes with a report."""
    return page.with_name(f"{page.stem}-{ending.replace(' ', '-')}")


def print_json(content: dict[str, Any]) -> None:
    click.echo(json.dumps(_plain(content), indent=2, allow_nan=False))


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
