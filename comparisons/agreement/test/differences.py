"""Tests of whether runs differ, each a difference divided by its Monte Carlo error.

All work on normal scores of pooled ranks, so that a posterior needs no moments. Each statistic is
the mean of some series over a run's draws, or is so to first order, and ArviZ gives that series' ESS.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from comparisons.agreement.estimates import mean_ess, normal_scores
from comparisons.agreement.gate.sanity import hardly_moves
from comparisons.agreement.test import joint
from comparisons.agreement.test.rare_events import rare_events
from comparisons.draws.runs import LP

QUANTILES = {"5% quantile": 0.05, "median": 0.5, "95% quantile": 0.95}
DEPENDENCE, SCALE_DEPENDENCE, SHARED_SCALE = PAIRWISE = "dependence", "dependence in scale", "shared scale"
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
_MAX_PAIRS = {DEPENDENCE: 120, SCALE_DEPENDENCE: 30, SHARED_SCALE: 15}
# If the sd of y grows by a small share for each sd of x, x and |y| have this many times that correlation.
_CORRELATION_TO_A_SLOPE = 1.32
_PLOTTED_COMBINATIONS = 9
# An ESS is itself an estimate, worth about one degree of freedom in this many effective draws.
_DRAWS_TO_A_DEGREE = 8
# Keeps Fisher's transform finite for quantities that are functions of one another.
_SHRINK = 0.995
# Of the error rate, this share goes to rare events, however many, so that they hardly widen other intervals.
_RARE_SHARE = 0.05
# No test finds a difference of fewer Monte Carlo errors than this, so its ESS is not worth computing.
_FEWEST_ERRORS = 2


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
    runs: Mapping[str, Mapping[str, np.ndarray]],
    names: Sequence[str],
    level: float,
    ess: Sequence[float],
    most_ess: Sequence[float],
) -> tuple[pd.DataFrame, dict[str, dict[str, np.ndarray]]]:
    """Test every pair of runs on the quantities `names`, with a family-wise error rate of `level`.

    `ess` is each run's smallest, which stands in where an event never happened in that run.
    `most_ess` caps each run's, whatever the order of its rows suggests.
    Returns the tests, worst first, and each run's draws of the worst combinations of quantities in them.
    """
    labels = list(runs)
    raw = {name: [run[name] for run in runs.values()] for name in names}
    scores = {name: normal_scores(draws) for name, draws in raw.items()}
    statistics = [statistic for name in names for statistic in _marginal(name, raw[name], scores[name], ess)]

    # Between events that are both rare, a correlation rests on a draw or two.
    moving = [name for name in names if not any(map(hardly_moves, raw[name]))]
    graded = joint.joint_names({name: raw[name] for name in moving if name != LP})
    whitened, sought = joint.combinations(graded, raw, scores)
    statistics += [statistic for combination in whitened for statistic in _place_and_width(combination, ess)]
    searches = [statistic for combination in sought for statistic in _place_and_width(combination, ess)]
    family = len(statistics) + len(searches) + math.comb(len(moving), 2) + 3 * math.comb(len(graded), 2)
    statistics += _dependence({name: scores[name] for name in moving}, graded)

    pairs = list(itertools.combinations(range(len(labels)), 2))
    tail = level * (1 - _RARE_SHARE) / (2 * max(family * len(pairs), 1))
    rows = [
        (labels[i], labels[j], *_test(s, i, j, tail, most_ess))
        for s in statistics + searches
        for i, j in pairs
    ]
    rare = [statistic for name in names for statistic in _rare(name, raw[name], ess)]
    rare_tail = level * _RARE_SHARE / (2 * max(len(rare) * len(pairs), 1))
    rare_rows = [(labels[i], labels[j], *_test(s, i, j, rare_tail, most_ess)) for s in rare for i, j in pairs]
    # Rare events bound nothing, so they are listed only if they differ.
    rare_rows = [row for row in rare_rows if row[COLUMNS.index("differs")]]
    table = pd.DataFrame(rows + rare_rows, columns=COLUMNS).astype({"differs": bool, "size": float})
    # The searches test half of the draws and bound nothing, so only their clearest finding is shown.
    searched = table.iloc[len(statistics) * len(pairs) : len(rows)]
    found = searched[searched["differs"]].sort_values("z", key=abs, ascending=False)
    table = table.drop(searched.index.difference(found.drop_duplicates(["first", "second"]).index))
    worst = table["z"].abs().where(table["differs"], table[["low", "high"]].abs().max(axis=1))
    table = table.iloc[np.lexsort((-worst.to_numpy(float), ~table["differs"]))].reset_index(drop=True)

    draws = {combination.name: combination.draws for combination in whitened + sought}
    shown = [name for name in table["quantity"].unique() if name in draws][:_PLOTTED_COMBINATIONS]
    return table, {label: {name: draws[name][i] for name in shown} for i, label in enumerate(labels)}


def _test(
    statistic: _Statistic, i: int, j: int, tail: float, most_ess: Sequence[float]
) -> tuple[object, ...]:
    estimates = statistic.estimates
    first, second = (estimates[k]._replace(ess=min(estimates[k].ess, most_ess[k])) for k in (i, j))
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


def _marginal(
    name: str, raw: list[np.ndarray], scores: list[np.ndarray], ess: Sequence[float]
) -> Iterator[_Statistic]:
    sd = float(np.sqrt(np.mean([z.var() for z in scores]))) or 1.0
    quantiles = [np.quantile(draws, [0.158655, 0.841345, *QUANTILES.values()]) for draws in raw]
    location = [_estimate(z.mean(), z, q[3], n) for z, q, n in zip(scores, quantiles, ess, strict=True)]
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


def _rare(name: str, raw: list[np.ndarray], ess: Sequence[float]) -> Iterator[_Statistic]:
    """A chain with few visits to an event cannot show how long they last, so its smallest ESS is a cap."""
    for event in rare_events(raw):
        unit = math.sqrt(event.share * (1 - event.share))
        estimates = [
            _Estimate(float(series.mean()), float(series.std()), cap, float(shown))
            for series, cap, shown in zip(event.happened, ess, event.shown, strict=True)
        ]
        if np.ptp([run.value for run in estimates]) > _FEWEST_ERRORS * unit / math.sqrt(max(ess)):
            estimates = [
                run._replace(ess=min(run.ess, mean_ess(series.astype(float)))) if run.sd else run
                for run, series in zip(estimates, event.happened, strict=True)
            ]
        yield _Statistic(name, event.name, estimates, unit, unit)


def _place_and_width(combination: joint.Combination, ess: Sequence[float]) -> Iterator[_Statistic]:
    return itertools.islice(_marginal(*combination, ess), 2)


def _dependence(scores: Mapping[str, list[np.ndarray]], graded: Sequence[str]) -> Iterator[_Statistic]:
    """Between quantities, between one and the size of another, as in a funnel, and between two sizes."""
    sizes = {name: [np.abs(z) for z in scores[name]] for name in graded}
    sizes = {name: runs for name, runs in sizes.items() if all(size.std() > 1e-9 for size in runs)}
    yield from _correlations(DEPENDENCE, scores, scores, 1.0)
    own = {name: scores[name] for name in sizes}
    yield from _correlations(SCALE_DEPENDENCE, own, sizes, _CORRELATION_TO_A_SLOPE)
    yield from _correlations(SHARED_SCALE, sizes, sizes, _CORRELATION_TO_A_SLOPE)


def _correlations(
    kind: str, left: Mapping[str, list[np.ndarray]], right: Mapping[str, list[np.ndarray]], unit: float
) -> Iterator[_Statistic]:
    """On Fisher's scale: the log of the ratio of the sds along the two diagonals."""
    names = list(left)
    if len(names) < 2:
        return

    def standard(series: Mapping[str, list[np.ndarray]]) -> list[np.ndarray]:
        return [
            np.array([(z - z.mean()) / z.std() for z in run]) for run in zip(*series.values(), strict=True)
        ]

    firsts = standard(left)
    seconds = firsts if right is left else standard(right)
    others = ~np.eye(len(names), dtype=bool)
    rows, columns = np.nonzero(np.triu(others) if right is left else others)
    correlations = np.array(
        [
            (x.reshape(len(names), -1) @ y.reshape(len(names), -1).T)[rows, columns] / x[0].size
            for x, y in zip(firsts, seconds, strict=True)
        ]
    )
    transformed = np.arctanh(_SHRINK * correlations)
    for pair in np.argsort(-np.ptp(transformed, axis=0))[: _MAX_PAIRS[kind]]:
        i, j = rows[pair], columns[pair]
        estimates = []
        for x, y, r, value in zip(firsts, seconds, correlations[:, pair], transformed[:, pair], strict=True):
            influence = (x[i] * y[j] - r * (x[i] ** 2 + y[j] ** 2) / 2) * _SHRINK / (1 - (_SHRINK * r) ** 2)
            estimates.append(_estimate(value, influence, r, x[i].size))
        # Plain correlation makes the series for sizes wilder, although it says nothing of scale.
        wildness = 1.0 if kind == DEPENDENCE else max(1.0, *(estimate.sd for estimate in estimates))
        yield _Statistic(f"{names[i]} and {names[j]}", kind, estimates, unit * wildness, 0.7)
