"""The entry point: the list of commands, and how errors end."""

import atexit
import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import click

from comparisons.commands.job import ARGUMENTS
from comparisons.views.terminal import say
from ppl_mixture.support.errors import InputError

_BAD_INPUT, _OUR_FAULT, _INTERRUPTED, _READER_GONE = 2, 70, 130, 141
# Each is the click command of that name in the module of that name.
_NAMES = ("compare", "validate", "check", "report", "sample", "choose", "classify", "regress", "lesson")


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeated_options(command, rest)
        ctx.meta[ARGUMENTS] = tuple(rest)
        return name, command, rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        return getattr(import_module(f"comparisons.commands.{cmd_name}"), cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _no_verdict_on_failure(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _no_verdict_on_failure(ctx):
            return super().invoke(ctx)


def _refuse_repeated_options(command: click.Command, args: list[str]) -> None:
    """Click would keep the last value. Its parser sees them all if each option is declared as multiple."""
    single = [p for p in command.params if isinstance(p, click.Option) and not (p.multiple or p.is_flag)]
    collecting = [
        click.Option([*p.opts, str(p.name)], multiple=True) if p in single else p for p in command.params
    ]
    twin = click.Command(command.name, params=collecting)
    given = twin.make_parser(click.Context(twin, resilient_parsing=True)).parse_args(list(args))[0]
    for option in single:
        if len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
            typed = " and ".join(map(repr, values))
            raise InputError(f"{option.opts[0]} takes one value, but was given {typed}.")


@contextmanager
def _no_verdict_on_failure(ctx: click.Context) -> Iterator[None]:
    """Python and click end most failures with status 1, which here means "disagree"."""
    try:
        yield
        return
    except (click.UsageError, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        message, status = "", _READER_GONE
    except (InputError, OSError, click.ClickException) as error:
        message, status = f"Error: {error}", _BAD_INPUT
    except (KeyboardInterrupt, click.Abort):
        message, status = "Interrupted.", _INTERRUPTED
    except BaseException:  # A library's panic or call of exit() is no Exception.
        message = f"{traceback.format_exc()}This is a fault of ppl-mixture, and no verdict."
        status = _OUR_FAULT
    with suppress(Exception):  # Whatever broke may have broken printing too.
        if message:
            say(message, error=True)
    ctx.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="ppl-mixture")
def main() -> None:
    """Is this hand-written MCMC sampler right?

    Exit status: 0 agree or done, 1 disagree, 2 bad input, 3 inconclusive, 70 a fault of our own.
    """


def program() -> None:
    """`main`, as a process of its own."""
    # The libraries make a million lasting objects. Searching them for garbage, as they load and again at
    # exit, would take a tenth of a typical run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
