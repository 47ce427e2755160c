"""What `diagnose` and `compare` return."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from comparisons.verdict import Verdict

RHAT_LIMIT = 1.01
MINIMUM_ESS = 400


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """One run, judged on its own."""

    run: xr.DataTree
    """The draws as judged: burn-in dropped, labels aligned, `lp` recomputed where the model is known."""
    table: pd.DataFrame
    """A row per quantity (`mu[0]`): mean, sd, q05, q50, q95, mcse, rhat, ess_bulk, ess_tail, passed."""
    problems: tuple[str, ...]
    """A sentence for each gate that failed."""
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.problems


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several runs, judged against each other."""

    verdict: Verdict
    reason: str
    advice: str
    """What to do next."""
    diagnoses: Mapping[str, Diagnosis]
    pooled: pd.DataFrame
    """A row per quantity, over all runs' chains: rhat, ess_bulk, passed."""
    differences: pd.DataFrame
    """A row per test, worst first: first, second, quantity, statistic, size, low, high, z, differs.

    `size` is the first run minus the second, in posterior sd; `low` and `high` bound it simultaneously.
    """
    tolerance: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([f"{self.verdict}: {self.reason}", self.advice, *self.notes]).strip()

    __repr__ = __str__
