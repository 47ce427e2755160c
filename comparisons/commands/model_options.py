"""The options that name a mixture and its data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from comparisons.commands.common import EXISTING_FILE

if TYPE_CHECKING:
    from ppl_mixture.spec.mixture import Mixture


class Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        try:
            numbers = [float(part) for part in value.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            numbers = []
        if not numbers:
            self.fail(f"{value!r} is not a number, or a list such as 0.3,0.7.", param, ctx)
        return numbers[0] if len(numbers) == 1 else numbers


_NUMBER_OPTIONS = {
    "weights": "Known weights, such as 0.3,0.7. Default: unknown.",
    "variances": "Known variances. Default: unknown.",
    "concentration": "Of the weights' Dirichlet prior. Default: 1.",
    "prior_mean": "Of the means. Default: from the data.",
    "prior_precision": "Of the means; per unit of an unknown variance. Default: from the data.",
    "variance_dof": "Twice the shape of the variances' inverse-gamma prior. Default: 3.",
    "variance_scale": "Twice its scale. Default: from the data.",
}
_FLAGS = {
    "shared_variance": "One unknown variance for all components.",
    "independent_means": "A prior for the means that does not scale with the variances.",
}

column_option = click.option("--column", help="The data's column, by name. Needed if several hold numbers.")


@dataclass(frozen=True)
class ModelOptions:
    file: Path | None
    given: dict[str, Any]

    @property
    def inputs(self) -> list[Path]:
        return [self.file] if self.file else []

    @property
    def empty(self) -> bool:
        return not (self.file or self.given)

    def settings(self) -> dict[str, Any]:
        """The file's settings, overridden by the options."""
        from comparisons.files.model_file import read_model_settings

        return (read_model_settings(self.file) if self.file else {}) | self.given

    def mixture(self) -> "Mixture":
        from ppl_mixture.spec.mixture import Mixture

        return Mixture(**self.settings())


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to the command as one argument, `model_options`."""

    @functools.wraps(command)
    def gathered(*arguments: Any, model_file: Path | None, **options: Any) -> Any:
        values = {name: options.pop(name) for name in ("components", *_NUMBER_OPTIONS, *_FLAGS, "rounding")}
        given = {name: value for name, value in values.items() if value is not None and value is not False}
        return command(*arguments, model_options=ModelOptions(model_file, given), **options)

    options = [
        click.option(
            "--components", "-k", type=click.IntRange(min=1), help="The number of components. Default: 2."
        ),
        click.option("--model", "model_file", type=EXISTING_FILE, help="A TOML file of the settings below."),
        *(
            click.option(f"--{name.replace('_', '-')}", type=Numbers(), help=text)
            for name, text in _NUMBER_OPTIONS.items()
        ),
        *(
            click.option(f"--{name.replace('_', '-')}", is_flag=True, help=text)
            for name, text in _FLAGS.items()
        ),
        click.option(
            "--rounding",
            type=float,
            help="The step to which the data were rounded; 0 takes them as exact. Default: found from the "
            "data, but 0 for another program's draws.",
        ),
    ]
    return functools.reduce(lambda decorated, option: option(decorated), reversed(options), gathered)
