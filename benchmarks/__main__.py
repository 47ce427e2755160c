"""Every benchmark of speed, each in a process of its own: about 45 minutes. Run it on an idle machine."""

import subprocess
import sys

import click

from benchmarks.timing import machine

PARTS = (
    "samplers",
    "variance_example",
    "kernels",
    "em",
    "commands",
    "report",
    "regression",
    "formulas",
    "validation_overhead",
    "validation_scaling",
)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts):
    print(machine())
    for part in parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)


main()
