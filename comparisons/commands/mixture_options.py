"""The options that name a mixture and its data, and the lines that say what was fitted to what."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import comparisons
import ppl_mixture
from comparisons.commands.options import EXISTING_FILE, POSITIVE_COUNT, option_group
from comparisons.views.terminal import say
from ppl_mixture.support.errors import InputError

data_argument = click.argument("data_file", metavar="[DATA]", type=EXISTING_FILE, required=False)


class Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = [float(part) for part in value.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            numbers = []
        if not numbers:
            self.fail(f"{value!r} is not a number, or a list such as 0.3,0.7.", param, ctx)
        return numbers[0] if len(numbers) == 1 else numbers


@dataclass(frozen=True)
class Data:
    x: Any
    source: str
    notes: tuple[str, ...] = ()
    column: str | None = None
    left_out: int = 0

    @classmethod
    def of(cls, read: Any, path: Path) -> "Data":
        """Of a `Column`, without the rest of its table."""
        return cls(read.values, f"column {read.name} of {path.name}", read.notes, read.name, read.left_out)

    def json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "x"} | {"n": len(self.x)}

    def print_with(self, model: Sequence[str], seed: int | None) -> None:
        """The opening lines of a command's text. `model` describes the model."""
        say("\n       ".join([f"Data:  {len(self.x):,} values, {self.source}", *self.notes]))
        say("Model: " + "\n       ".join(model))
        say(f"Seed:  {seed}\n")


class MixtureOptions:
    def __init__(self, column: str | None, model_file: Path | None, **settings: Any) -> None:
        self.column, self.file = column, model_file
        self.given = {
            name: value for name, value in settings.items() if value is not None and value is not False
        }

    def model(self) -> Any:
        """The `Mixture` of the file's settings, overridden by the options."""
        from comparisons.files.model_file import read_model_settings

        return ppl_mixture.Mixture(**(read_model_settings(self.file) if self.file else {}) | self.given)

    def data(self, path: Path | None) -> Data:
        """With no path, the built-in example."""
        if path is not None:
            import pyarrow

            data = Data.of(comparisons.read_column(path, self.column), path)
            # Arrow would keep the parsed file's memory, several times that of the data, for the whole run.
            pyarrow.default_memory_pool().release_unused()
            return data
        if self.column is not None:
            raise InputError(f"--column {self.column} needs a data file to take the column from.")

        from ppl_mixture.spec.example import MU, SIGMA2, WEIGHT, example_data

        parts = " + ".join(f"{w:.2f} N({m:.2f}, {v:.2f})" for w, m, v in zip(WEIGHT, MU, SIGMA2, strict=True))
        return Data(example_data(), f"the built-in example, simulated from {parts}")


def fitted_model(run: Any) -> Any:
    """The `Mixture` that a run records, with the priors that the data supplied."""
    return ppl_mixture.Mixture(**ppl_mixture.record_of(run)["mixture"])


mixture_options = option_group(
    "mixture",
    MixtureOptions,
    click.option("--column", help="The data's column, by name. Needed if several hold numbers."),
    click.option("--components", "-k", type=POSITIVE_COUNT, help="The number of components. Default: 2."),
    click.option("--model", "model_file", type=EXISTING_FILE, help="A TOML file of the settings below."),
    click.option("--weights", type=Numbers(), help="Known weights, such as 0.3,0.7. Default: unknown."),
    click.option("--variances", type=Numbers(), help="Known variances. Default: unknown."),
    click.option("--concentration", type=Numbers(), help="Of the weights' Dirichlet prior. Default: 1."),
    click.option("--prior-mean", type=Numbers(), help="Of the means. Default: from the data."),
    click.option(
        "--prior-precision",
        type=Numbers(),
        help="Of the means; per unit of an unknown variance. Default: from the data.",
    ),
    click.option("--variance-dof", type=Numbers(), help="sigma2 ~ IG(dof / 2, scale / 2). Default: 3."),
    click.option("--variance-scale", type=Numbers(), help="See --variance-dof. Default: from the data."),
    click.option("--shared-variance", is_flag=True, help="One unknown variance for all components."),
    click.option("--independent-means", is_flag=True, help="The means' prior does not scale with sigma2."),
    click.option(
        "--rounding",
        type=float,
        help="The step to which the data were rounded; 0 takes them as exact. Default: found from the "
        "data, but 0 for another program's draws.",
    ),
)
