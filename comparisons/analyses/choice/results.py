"""The result of `choose`, and the rule that reads its table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.result import Result
from comparisons.verdict import Verdict
from comparisons.wording import listing
from ppl_mixture.spec.mixture import Mixture

# Log evidences this close count as a tie, which the smallest K wins.
TIE = 2.0
# Monte Carlo errors may have put a K on either side of a line that lies within this many of them.
ERRORS = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Result):
    components: int
    """The smallest K whose log evidence is within 2 of the best."""
    decided: bool
    """False if another K is as well supported, or a larger one than was tried may be."""
    reason: str
    table: pd.DataFrame
    """A row for each K."""
    runs: Mapping[int, xr.DataTree]
    """The posterior draws for each K."""
    model: Mixture
    """With the chosen K, and the prior that all K share."""
    verdict: Verdict | None
    """Whether SMC confirms the evidences, if it was asked to."""
    notes: tuple[str, ...]
    seed: int

    def __repr__(self) -> str:
        return f"<Choice: {self.reason}>"


def shortfalls(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """How far each log evidence lies below the best, and the standard error of that."""
    best = table["log_evidence"].idxmax()
    errors = np.hypot(table["se"], table["se"][best]).where(table.index != best, 0.0)
    return table["log_evidence"][best] - table["log_evidence"], errors


def decide(table: pd.DataFrame) -> tuple[int, bool, str]:
    """The chosen K, whether the data decide for it, and why."""
    behind, errors = shortfalls(table)
    tied = table.index[behind <= TIE].tolist()
    chosen, best = tied[0], behind.idxmin()
    # An evidence that could not be estimated rules nothing out.
    unclear = table.index[~(behind <= TIE) & ~(behind - ERRORS * errors > TIE)].tolist()
    doubts = []
    if len(tied) > 1:
        doubts.append(
            f"The data cannot decide between K = {listing(tied, 50)}, whose log evidences lie within "
            f"{TIE:g} of the best (K = {best}). {chosen} is the smallest of them."
        )
    if unclear:
        doubts.append(
            f"Monte Carlo error leaves it open whether K = {listing(unclear, 50)} ties with the best."
        )
    if best == table.index[-1]:
        doubts.append(
            f"The evidence is highest at the largest K tried, {best}, so a larger one may be better."
        )
    if doubts:
        return chosen, False, " ".join(doubts)
    next_best = behind.drop(best).idxmin()
    lead = f"Its log evidence is {behind[next_best]:,.1f} above the next best, K = {next_best}."
    return chosen, True, f"The data favour K = {chosen}. {lead}"
