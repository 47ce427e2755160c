"""Judged runs, arranged for showing: each with its look, and the quantities worst first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.draws.runs import LP, Run, arrays_in
from comparisons.views.formatting import shortened
from comparisons.views.plots import Series, series_for
from ppl_mixture.support.trees import record_of


@dataclass(frozen=True, eq=False, kw_only=True)
class ShownRun(Run):
    series: Series
    diagnosis: Diagnosis


def runs_to_show(result: Comparison | Diagnosis) -> list[ShownRun]:
    diagnoses = result.diagnoses if isinstance(result, Comparison) else {_name_of(result): result}
    runs = []
    for series, diagnosis in zip(series_for(list(diagnoses)), diagnoses.values(), strict=True):
        tree = diagnosis.run
        variables, derived = arrays_in(tree, "posterior"), arrays_in(tree, "derived")
        runs.append(
            ShownRun(series.label, variables, tree, derived=derived, series=series, diagnosis=diagnosis)
        )
    return runs


def _name_of(diagnosis: Diagnosis) -> str:
    return diagnosis.name or str(record_of(diagnosis.run).get("sampler", "the draws"))


def quantities_worst_first(runs: list[ShownRun], comparison: Comparison | None) -> list[str]:
    """Those that differ between runs, then those that fail a check, then those nearest to failing."""
    table = pd.concat([run.diagnosis.table for run in runs])
    ess = np.minimum(table["ess_bulk"], table["ess_tail"])
    strain = np.maximum((table["rhat"] - 1) / (RHAT_LIMIT - 1), MINIMUM_ESS / ess)
    order = pd.DataFrame({"z": 0.0, "failed": ~table["passed"].astype(bool), "strain": strain})
    order["strain"] = order["strain"].mask(order["strain"].isna() & order["failed"], np.inf)
    order = order.groupby(level=0, sort=False).max()
    if comparison is not None:
        z: dict[str, float] = {}
        for row in comparison.differences.query("differs").to_dict("records"):
            # A dependence belongs to both of its quantities.
            for name in row["elements"] or [row["quantity"]]:
                z[name] = max(z.get(name, 0), abs(row["z"]))
        # Combinations of quantities have no estimates of their own, and are listed only if they differ.
        order = order.reindex(order.index.union([name for name in z if name in runs[0].columns], sort=False))
        pooled = comparison.pooled["passed"].reindex(order.index, fill_value=True)
        order["z"] = [z.get(name, 0) for name in order.index]
        order["failed"] = order["failed"].eq(True) | ~pooled
    return list(order.sort_values(["z", "failed", "strain"], ascending=False, kind="stable").index)


def label(names: Sequence[str], length: int = 80) -> str:
    """A quantity's name, or a pair's, for a reader who does not know `lp`."""
    return shortened(" and ".join("log posterior" if name == LP else name for name in names), length)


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
