"""Judged runs, arranged for showing: each with its look, and the quantities worst first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.draws.runs import LP, Run
from comparisons.draws.trees import arrays_in
from comparisons.views.formatting import shortened
from comparisons.views.plots import Series, series_for


@dataclass(frozen=True, eq=False, kw_only=True)
class ShownRun(Run):
    series: Series
    diagnosis: Diagnosis

    @classmethod
    def of(cls, series: Series, diagnosis: Diagnosis) -> "ShownRun":
        tree = diagnosis.run
        variables, derived = arrays_in(tree, "posterior"), arrays_in(tree, "derived")
        return cls(series.label, variables, tree, derived=derived, series=series, diagnosis=diagnosis)


def runs_to_show(diagnoses: Mapping[str, Diagnosis]) -> list[ShownRun]:
    return list(map(ShownRun.of, series_for(list(diagnoses)), diagnoses.values()))


def quantities_worst_first(runs: list[ShownRun], comparison: Comparison | None) -> list[str]:
    """Those that differ between runs, then those that fail a check, then those nearest to failing."""
    table = pd.concat([run.diagnosis.table for run in runs])
    ess = np.minimum(table["ess_bulk"], table["ess_tail"])
    strain = np.maximum((table["rhat"] - 1) / (RHAT_LIMIT - 1), MINIMUM_ESS / ess)
    order = pd.DataFrame({"z": 0.0, "failed": ~table["passed"].astype(bool), "strain": strain})
    order["strain"] = order["strain"].mask(order["strain"].isna() & order["failed"], np.inf)
    order = order.groupby(level=0, sort=False).max()
    if comparison is not None and len(differences := comparison.differences):
        found = differences[differences["differs"].astype(bool)]
        # A dependence belongs to both of its quantities.
        names = [[q] if q in order.index else q.split(" and ") for q in found["quantity"]]
        z = found.assign(name=names).explode("name").set_index("name")["z"].abs().astype(float)
        # Combinations of quantities have no estimates of their own, and are listed only if they differ.
        combinations = [
            name for name in z.index.unique() if name not in order.index and name in runs[0].columns
        ]
        order = (
            order.reindex([*order.index, *combinations]).fillna({"failed": False}).astype({"failed": bool})
        )
        order["z"] = z.groupby(level=0).max().reindex(order.index).fillna(0)
        order["failed"] |= ~comparison.pooled["passed"].reindex(order.index, fill_value=True).astype(bool)
    return list(order.sort_values(["z", "failed", "strain"], ascending=False, kind="stable").index)


def label(quantity: str, length: int = 80) -> str:
    """A quantity's name, or a pair's, for a reader who does not know `lp`."""
    names = ("log posterior" if name == LP else name for name in quantity.split(" and "))
    return shortened(" and ".join(names), length)


def first_few(worst_first: list[str], runs: list[ShownRun], limit: int) -> list[str]:
    """All quantities in the model's order if they fit, and else the worst."""
    if len(worst_first) > limit:
        return worst_first[:limit]
    in_order = dict.fromkeys(name for run in runs for name in run.diagnosis.table.index)
    return [name for name in in_order | dict.fromkeys(worst_first) if name in worst_first]


def thinned(length: int, most: int) -> np.ndarray:
    """Evenly spread positions. Jitter keeps them from falling in step with a sampler that cycles."""
    if length <= most:
        return np.arange(length)
    return ((np.arange(most) + np.random.default_rng(0).random(most)) * (length / most)).astype(int)


def finite_sample(draws: np.ndarray, most: int) -> np.ndarray:
    sample = draws.flat[thinned(draws.size, most)].astype(float)
    return sample[np.isfinite(sample)]


def plausible_range(samples: list[np.ndarray]) -> tuple[float, float]:
    """Covers the bulk of every sample, without letting a heavy tail squeeze it into a corner."""
    lows, highs = [], []
    for sample in filter(len, samples):
        least, low, high, most = np.quantile(sample, [0.0005, 0.02, 0.98, 0.9995])
        reach = high - low or most - least
        lows.append(max(least, low - reach))
        highs.append(min(most, high + reach))
    return min(lows, default=0.0), max(highs, default=1.0)
