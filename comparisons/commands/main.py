"""The entry point: the list of commands, and how errors end."""

from typing import Any

import click

from comparisons.commands.common import BAD_INPUT
from comparisons.commands.compare import compare
from comparisons.commands.sample import sample
from ppl_mixture.spec.errors import InputError

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            message, status = f"Error: {error}", BAD_INPUT
        except KeyboardInterrupt:
            # Click would exit with 1, which here means "disagree".
            message, status = "Interrupted.", _INTERRUPTED
        from comparisons.terminal import say

        say(message, error=True)
        ctx.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="ppl-mixture")
def main() -> None:
    """Is this hand-written MCMC sampler right?

    Exit status: 0 agree or done, 1 disagree, 2 bad input, 3 inconclusive.
    """


for command in (compare, sample):
    main.add_command(command)
