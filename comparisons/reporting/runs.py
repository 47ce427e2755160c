"""Judged runs, arranged for showing: each with its look, and the quantities worst first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from comparisons.agreement.results import MINIMUM_ESS, RHAT_LIMIT, Comparison, Diagnosis
from comparisons.draws.names import flatten
from comparisons.draws.runs import LP
from comparisons.reporting.formatting import shortened
from comparisons.reporting.plots import Series, series_for
from ppl_mixture.spec.trees import record_of

# What `pm.sample` records by default.
_NUTPIE_NAMES = {"acceptance_rate": "mean_tree_accept", LP: "logp"}


@dataclass(frozen=True, eq=False)
class Run:
    series: Series
    diagnosis: Diagnosis

    @property
    def name(self) -> str:
        return self.series.label

    @property
    def shape(self) -> tuple[int, int]:
        sizes = self.diagnosis.run["posterior"].sizes
        return sizes["chain"], sizes["draw"]

    @cached_property
    def record(self) -> dict[str, Any]:
        return record_of(self.diagnosis.run)

    @cached_property
    def variables(self) -> dict[str, np.ndarray]:
        return {str(name): a.to_numpy() for name, a in self.diagnosis.run["posterior"].data_vars.items()}

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, shaped (chain, draw)."""
        derived = self.diagnosis.run.children.get("derived")
        extra = {} if derived is None else {str(name): a.to_numpy() for name, a in derived.data_vars.items()}
        return flatten(self.variables | extra)

    def statistic(self, name: str) -> np.ndarray | None:
        stats = self.diagnosis.run.children.get("sample_stats")
        for key in (name, _NUTPIE_NAMES.get(name, name)):
            if stats is not None and key in stats.data_vars:
                return stats[key].to_numpy().astype(float)
        return None


def runs_to_show(diagnoses: Mapping[str, Diagnosis]) -> list[Run]:
    return list(map(Run, series_for(list(diagnoses)), diagnoses.values()))


def quantities_worst_first(runs: list[Run], comparison: Comparison | None) -> list[str]:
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


def first_few(worst_first: list[str], runs: list[Run], limit: int) -> list[str]:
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
