"""The data of a mixture command, and the lines that say what was fitted to what."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import CHAINS, WARMUP

if TYPE_CHECKING:
    import numpy as np

    from comparisons.files.columns import Column
    from ppl_mixture.spec.mixture import Mixture

warmup_option = click.option(
    "--warmup", type=click.IntRange(min=0), default=WARMUP, help="Draws a chain to tune on and drop."
)
chains_option = click.option(
    "--chains", type=click.IntRange(min=1), default=CHAINS, help="Chains for each sampler."
)


@dataclass(frozen=True)
class Data:
    x: "np.ndarray"
    source: str
    notes: tuple[str, ...] = ()
    column: str | None = None
    left_out: int = 0

    @classmethod
    def of(cls, found: "Column", path: Path) -> "Data":
        return cls(
            found.values, f"column {found.name} of {path.name}", found.notes, found.name, found.left_out
        )

    def json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "column": self.column,
            "n": len(self.x),
            "left_out": self.left_out,
            "notes": self.notes,
        }


def load_data(path: Path | None, column: str | None) -> Data:
    """With no path, the built-in example."""
    if path is None:
        from ppl_mixture.spec.example import MU, SIGMA2, WEIGHT, example_data

        if column is not None:
            raise InputError(f"--column {column} needs a data file to take the column from.")
        parts = " + ".join(f"{w:.2f} N({m:.2f}, {v:.2f})" for w, m, v in zip(WEIGHT, MU, SIGMA2, strict=True))
        return Data(example_data(), f"the built-in example, simulated from {parts}")

    import pyarrow

    from comparisons.files.columns import read_column

    data = Data.of(read_column(path, column), path)
    # Arrow would keep the memory of the parsed file, several times that of the data, for the whole run.
    pyarrow.default_memory_pool().release_unused()
    return data


def print_setting(data: Data, model: "Mixture", seed: int) -> None:
    from comparisons.views.terminal import say

    say(f"Data:  {len(data.x):,} values, {data.source}")
    for note in data.notes:
        say(f"       {note}")
    for label, line in zip(["Model:", *[""] * 4], model.describe(), strict=False):
        say(f"{label:7}{line}")
    say(f"Seed:  {seed}\n")
