"""Tests of whether runs differ, each a difference divided by its Monte Carlo error.

All work on normal scores of pooled ranks, so that a posterior needs no moments. Each statistic is
the mean of some series over a run's draws, or is so to first order, and ArviZ gives that series' ESS.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from comparisons.agreement.estimates import mean_ess, normal_scores

LEVEL = 0.002
QUANTILES = {"5% quantile": 0.05, "median": 0.5, "95% quantile": 0.95}
COLUMNS = [
    "first",
    "second",
    "quantity",
    "statistic",
    "size",
    "low",
    "high",
    "z",
    "differs",
    "value_first",
    "value_second",
]
# Of more pairs than this, those whose correlations differ most are tested. All count toward the correction.
_MAX_PAIRS = 120
# An ESS is itself an estimate, worth about one degree of freedom in this many effective draws.
_DRAWS_TO_A_DEGREE = 8
# Keeps Fisher's transform finite for quantities that are functions of one another.
_SHRINK = 0.995


class _Estimate(NamedTuple):
    value: float
    sd: float
    """Of the series whose mean it is."""
    ess: float
    shown: float
    """The same thing on a scale that people read."""


class _Statistic(NamedTuple):
    quantity: str
    name: str
    estimates: list[_Estimate]
    """One per run."""
    unit: float
    """A difference of this much counts as one posterior sd."""
    least_sd: float = 0.0


def find_differences(
    runs: Mapping[str, Mapping[str, np.ndarray]], names: Sequence[str], level: float
) -> pd.DataFrame:
    """Test every pair of runs on the quantities `names`, with a family-wise error rate of `level`."""
    labels = list(runs)
    raw = {name: [run[name] for run in runs.values()] for name in names}
    scores = {name: normal_scores(draws) for name, draws in raw.items()}
    statistics = [statistic for name in names for statistic in _marginal(name, raw[name], scores[name])]
    family = len(statistics) + len(names) * (len(names) - 1) // 2
    statistics += _dependence(scores)

    pairs = list(itertools.combinations(range(len(labels)), 2))
    tail = level / (2 * max(family * len(pairs), 1))
    rows = [
        (labels[i], labels[j], *_test(statistic, i, j, tail)) for statistic in statistics for i, j in pairs
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"differs": bool})
    worst = table["z"].abs().where(table["differs"], table[["low", "high"]].abs().max(axis=1))
    return table.iloc[np.lexsort((-worst.to_numpy(float), ~table["differs"]))].reset_index(drop=True)


def _test(statistic: _Statistic, i: int, j: int, tail: float) -> tuple[object, ...]:
    first, second = statistic.estimates[i], statistic.estimates[j]
    # If the runs agree their series have one sd, and a run that missed a rare event understates it.
    common = max(np.hypot(first.sd, second.sd) / np.sqrt(2), statistic.least_sd)
    variances = np.array([max(run.sd, common) ** 2 / run.ess for run in (first, second)])
    error = np.sqrt(variances.sum())
    degrees = variances.sum() ** 2 / (variances**2 * _DRAWS_TO_A_DEGREE / [first.ess, second.ess]).sum()
    margin = -stdtrit(max(degrees, 3.0), tail) * error
    difference = first.value - second.value
    # A series much wilder than a normal posterior would give sets its own unit.
    unit = max(statistic.unit, 0.7 * common)
    size, low, high = difference / unit, (difference - margin) / unit, (difference + margin) / unit
    return (
        statistic.quantity,
        statistic.name,
        size,
        low,
        high,
        difference / error,
        abs(difference) > margin,
        first.shown,
        second.shown,
    )


def _estimate(value: float, series: np.ndarray, shown: float, fallback_ess: float) -> _Estimate:
    sd = float(series.std())
    return _Estimate(float(value), sd, mean_ess(series) if sd > 1e-9 else fallback_ess, float(shown))


def _marginal(name: str, raw: list[np.ndarray], scores: list[np.ndarray]) -> Iterator[_Statistic]:
    sd = float(np.sqrt(np.mean([z.var() for z in scores]))) or 1.0
    quantiles = [np.quantile(draws, [0.158655, 0.841345, *QUANTILES.values()]) for draws in raw]
    location = [_estimate(z.mean(), z, q[3], 400.0) for z, q in zip(scores, quantiles, strict=True)]
    yield _Statistic(name, "location", location, sd, 1e-9)

    pooled = np.concatenate([z.ravel() for z in scores])
    if ((pooled == pooled.min()) | (pooled == pooled.max())).all():
        return  # the mean says all there is to say about two values
    squares = [(z - z.mean()) ** 2 for z in scores]
    widths = [(q[1] - q[0]) / 2 for q in quantiles]
    spread = [
        _estimate(s.mean(), s, width, run.ess)
        for s, width, run in zip(squares, widths, location, strict=True)
    ]
    yield _Statistic(name, "spread", spread, 2 * sd**2, 1e-9)

    for index, (label, cut) in enumerate(
        zip(QUANTILES, np.quantile(pooled, list(QUANTILES.values())), strict=True)
    ):
        share = float((pooled > cut).mean())
        if 0.01 < share < 0.99:  # ties can leave next to nothing on one side
            above = [(z > cut).astype(float) for z in scores]
            tails = [
                _estimate(a.mean(), a, q[2 + index], run.ess)
                for a, q, run in zip(above, quantiles, location, strict=True)
            ]
            unit = float(np.sqrt(share * (1 - share)))
            yield _Statistic(name, label, tails, unit, unit)


def _dependence(scores: Mapping[str, list[np.ndarray]]) -> Iterator[_Statistic]:
    """Correlations, on Fisher's scale: the log of the ratio of the sds along the two diagonals."""
    names = [name for name, runs in scores.items() if all(z.std() > 1e-9 for z in runs)]
    if len(names) < 2:
        return
    standard = [
        np.array([(z - z.mean()) / z.std() for z in run])
        for run in zip(*(scores[name] for name in names), strict=True)
    ]
    rows, columns = np.triu_indices(len(names), 1)
    flat = [run.reshape(len(names), -1) for run in standard]
    correlations = np.array([(run @ run.T / run.shape[1])[rows, columns] for run in flat])
    transformed = np.arctanh(_SHRINK * correlations)
    for pair in np.argsort(-np.ptp(transformed, axis=0))[:_MAX_PAIRS]:
        i, j = rows[pair], columns[pair]
        estimates = []
        for run, r, value in zip(standard, correlations[:, pair], transformed[:, pair], strict=True):
            influence = (
                (run[i] * run[j] - r * (run[i] ** 2 + run[j] ** 2) / 2) * _SHRINK / (1 - (_SHRINK * r) ** 2)
            )
            estimates.append(_estimate(value, influence, r, run[i].size))
        yield _Statistic(f"{names[i]} and {names[j]}", "dependence", estimates, 1.0, 0.7)
