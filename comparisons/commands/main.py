"""The entry point: the list of commands, and how errors end."""

import atexit
import gc
import traceback
from importlib import import_module
from typing import Any

import click

from comparisons.commands.common import BAD_INPUT, refuse_repeated_options
from ppl_mixture.spec.errors import InputError

_OUR_FAULT, _INTERRUPTED = 70, 130
# Each is the click command of that name in the module of that name.
_NAMES = ("compare", "validate", "check", "report", "sample", "choose", "classify", "regress", "lesson")


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            refuse_repeated_options(command, rest)
        return name, command, rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        command: click.Command = getattr(import_module(f"comparisons.commands.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except (InputError, OSError) as error:
            message, status = f"Error: {error}", BAD_INPUT
        except KeyboardInterrupt:
            # Click would exit with 1, which here means "disagree".
            message, status = "Interrupted.", _INTERRUPTED
        except Exception:
            message, status = (
                f"{traceback.format_exc()}This is a fault of ppl-mixture, and no verdict.",
                _OUR_FAULT,
            )
        from comparisons.terminal import say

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
