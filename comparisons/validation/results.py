"""What `validate` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.result import Result
from comparisons.verdict import Verdict

type Method = Literal["transition", "loop", "calibration", "comparison", "density"]

EVIDENCE_COLUMNS = ["quantity", "variable", "pattern", "size", "z"]
FIRST_TRANSITIONS, OWN_DATA = "first transitions", "your own data"
"""Two of the values of `check` in the coverage."""


def coverage_table(rows: Sequence[tuple[Any, ...]] = ()) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["check", "variable", "elements", "iterations", "shift", "spread"])


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """A sampler, or a density, judged against a model."""

    verdict: Verdict
    reason: str
    """Where and how it fails, or what it passed."""
    advice: str
    """The usual causes of that failure, or what to do next."""
    method: Method
    seed: int
    """Repeats the run."""
    false_alarm_rate: float
    approximate: bool = False
    """The check ran on the observed data against a reference fit, not on simulated data."""
    block: str | None = None
    """The faulty block, where one was found."""
    variable: str | None = None
    """The variable that shows the fault most clearly."""
    replicates: int = 0
    transitions: int = 0
    """Sweeps, or iterations of a loop, that the verdict took."""
    locating_transitions: int = 0
    """What describing a failure and finding its block took besides, in whole sweeps."""
    detectable: float | None = None
    """Without a failure: the shift, in posterior sd, that this run would very likely have found."""
    evidence: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=EVIDENCE_COLUMNS))
    """A row per test, worst first: quantity, variable, pattern ("too high"), size (in sd), z.

    A density has a row per variable: `size` is the largest error in the log density, and `z` is NaN.
    """
    blocks: Mapping[str, str] = field(default_factory=dict)
    """After a failure, what each block showed on its own, in a few words."""
    scores: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For the worst quantities, normal scores shaped (replicate, 2): at the start, and after the sampler.

    For a right sampler the two columns have one law.
    """
    ranks: pd.DataFrame | None = None
    """Calibration: a row per replicate and a column per quantity. Uniform on (0, 1) for a right sampler."""
    traceback: str | None = None
    """The user's own exception."""
    state: Mapping[str, Any] | None = None
    """The state that led to an exception or an impossible value."""
    data: Mapping[str, Any] | None = None
    """The data set that went with `state`."""
    notes: tuple[str, ...] = ()
    model: str = ""
    """The model, as PyMC prints it."""
    coverage: pd.DataFrame = field(default_factory=coverage_table)
    """Without a failure, a row per check and variable: check, variable, elements, iterations, shift, spread.

    `shift` (in posterior sd) and `spread` (as a share) are the smallest planted faults that would very likely
    have shown, in the element where that is hardest. NaN: that fault has no meaning for this variable.
    """

    def rank_tree(self) -> xr.DataTree:
        """The calibration ranks, as `arviz.plot_ecdf_pit` reads them."""
        if self.ranks is None:
            raise ValueError("Only calibration has ranks: validate a loop that takes no start.")
        columns = {name: (("chain", "draw"), column.to_numpy()[None]) for name, column in self.ranks.items()}
        return xr.DataTree.from_dict({"prior_sbc": xr.Dataset(columns)})
