"""What `diagnose` and `compare` return."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd
import xarray as xr

from comparisons.result import Result
from comparisons.verdict import Verdict
from comparisons.wording import listing

type _Broken = Literal["outside", "short", "not finite", "frozen", "copies", "flattened"]
type Gate = _Broken | Literal["rhat", "stuck", "ess", "diverged", "unweighed"]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """One run, judged on its own. `diagnose` returns one, and a `Comparison` holds one for each run.

    Parameters
    ----------
    run
        The draws as judged: burn-in dropped, labels aligned, `lp` recomputed where the model is known.
    table
        A row per quantity (`mu[0]`): mean, sd, q05, q50, q95, mcse, rhat, ess_bulk, ess_tail, passed.
    failures
        The gates that failed, gravest first, each with a clause on how. `problems` has just the clauses.
    notes
        What was done to the draws, and what else a reader should know.
    name
        What a report calls a run that it shows alone.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import diagnose
    >>> found = diagnose({"mu": np.random.default_rng(1).normal(size=(4, 1000, 2))})
    >>> found.passed, list(found.table.index)
    (True, ['mu[0]', 'mu[1]'])
    """

    run: xr.DataTree
    table: pd.DataFrame
    failures: Mapping[Gate, str]
    notes: tuple[str, ...] = ()
    name: str | None = None

    @property
    def problems(self) -> tuple[str, ...]:
        """Such as 'its bulk ESS is 90 for mu[0], under 400.'."""
        return tuple(f"{clause}." for clause in self.failures.values())

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def constant(self) -> list[str]:
        """The quantities that have one value in every draw. R-hat and ESS say nothing of them."""
        return list(self.table.index[self.table["sd"] == 0])

    @property
    def smallest_ess(self) -> float:
        """Over the bulk and tails of all quantities that vary. Zero if there is none."""
        smallest = self.table[["ess_bulk", "ess_tail"]].min(axis=None)
        return float(smallest) if math.isfinite(smallest) else 0.0

    def summary(self) -> str:
        if self.passed:
            but = f", apart from what never moves: {listing(self.constant, 8)}" if self.constant else ""
            return f"The run passes R-hat and ESS{but}. That does not show that it has the right posterior."
        return f"The run fails its own checks: {' And '.join(self.problems)}"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Several runs, judged against each other. `compare` returns one.

    Parameters
    ----------
    verdict
        "agree", "disagree" or "inconclusive".
    reason
        What was found, in a sentence or two.
    advice
        What to do next.
    diagnoses
        Each run's own, by its name.
    pooled
        A row per quantity, over all runs' chains: rhat, ess_bulk, ess_expected, passed.
    differences
        A row per test, worst first: first, second, quantity, statistic, size, low, high, z, differs.
        `size` is the first run minus the second, in posterior sd; `low` and `high` bound it simultaneously.
        `value_first` and `value_second` are the two runs' median, sd, quantile, frequency or correlation.
        `elements` are what the quantity is made of: itself, a pair, or none for a combination of many.
    tolerance
        In posterior sd: the largest difference that "agree" may leave open.
    notes
        What was done to the draws, and what was left out.
    seed
        What repeats the runs that the comparison made itself, if it made any.
    efficiency
        From the twin test: the two walks' acceptance rates and ESS per draw, with p and differs.
    doubted
        A guard found a fault that all the runs may share, and that fresh runs would not mend.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import compare
    >>> mine, theirs = np.random.default_rng(1).normal(size=(2, 4, 1000))
    >>> result = compare({"mine": {"mu": 2 * mine}, "theirs": {"mu": theirs}})
    >>> result.verdict, result.differences["statistic"][0]
    ('disagree', 'spread')
    """

    verdict: Verdict
    reason: str
    advice: str
    diagnoses: Mapping[str, Diagnosis]
    pooled: pd.DataFrame
    differences: pd.DataFrame
    tolerance: float
    notes: tuple[str, ...] = ()
    seed: int | None = None
    efficiency: pd.DataFrame | None = None
    doubted: bool = False

    @property
    def largest_not_ruled_out(self) -> float:
        """In posterior standard deviations."""
        return float(self.differences[["low", "high"]].abs().max(axis=None))
