"""Tests of whether runs differ, each a difference divided by its Monte Carlo error.

All work on normal scores of pooled ranks, so that a posterior needs no moments. Each statistic is
the mean of some series over a run's draws, or is so to first order, and ArviZ gives that series' ESS.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from comparisons.agreement.estimates import ONE_SD, hardly_moves, mean_ess, normal_scores
from comparisons.agreement.gate.together import Gated
from comparisons.agreement.test import joint
from comparisons.agreement.test.tails import FarDraws, far_draws
from comparisons.draws.runs import LP, Quantities

QUANTILES = {"5% quantile": 0.05, "median": 0.5, "95% quantile": 0.95}
DEPENDENCE, SCALE_DEPENDENCE, SHARED_SCALE = "dependence", "dependence in scale", "shared scale"
FREQUENCY = "frequency of "
# Of more pairs than this, those whose correlations differ most are tested. All count toward the correction.
_MAX_PAIRS = {DEPENDENCE: 120, SCALE_DEPENDENCE: 30, SHARED_SCALE: 15}
# If the sd of y grows by a small share for each sd of x, x and |y| have this many times that correlation.
_CORRELATION_TO_A_SLOPE = 1.32
# Draws are kept of no more combinations than a report can plot.
_PLOTTED_COMBINATIONS = 9
# An ESS is itself an estimate, worth about one degree of freedom in this many effective draws.
_DRAWS_TO_A_DEGREE, _FEWEST_DEGREES = 8, 3.0
# A series that is much wilder than a normal posterior would give sets its own unit, this share of its sd.
_OWN_UNIT = 0.7
# A series with a smaller sd is constant.
_NO_SPREAD = 1e-9
# The series of a correlation has an sd of 1 for normal draws, and is never taken to have less than this.
_LEAST_CORRELATION_SD = 0.7
# Ties can leave next to nothing on one side of a quantile. It is tested if each side has this share.
_LEAST_SIDE = 0.01
# Keeps Fisher's transform finite for quantities that are functions of one another.
_SHRINK = 0.995
# Of the error rate, this share goes to rare events, however many, so that they hardly widen other intervals.
_RARE_SHARE = 0.05
# No test finds a difference of fewer Monte Carlo errors than this, so its ESS is not worth computing.
_FEWEST_ERRORS = 2
# Where a minor mode shows.
_FAR_QUANTILES = (0.01, 0.025, 0.975, 0.99)
# Of an event that is rarer than this, a run of ordinary length holds too few to be tested.
_RAREST = 0.005
# Numbers that are not whole are taken for categories if there are at most this many.
_FEW_VALUES = 20
# Values that match to this many decimals of their range are one, reached by different arithmetic.
_DECIMALS = 9
# Of the error rate, this share goes to the test of far draws.
_TAILS_SHARE = 0.05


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
    least_sd: float = _NO_SPREAD
    pair: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tested(Gated):
    """Runs that are gated and tested: all that was found, before any verdict."""

    differences: pd.DataFrame
    combinations: Mapping[str, Quantities]
    """By run, what the joint tests derived from the quantities."""
    far: Sequence[FarDraws]


def run_tests(gated: Gated, level: float) -> Tested:
    """`level` is the chance that any test finds a difference between right runs."""
    differences, combinations = _find_differences(gated, level * (1 - _TAILS_SHARE))
    pairs = itertools.permutations(gated.sound, 2)
    far = [found for pair in pairs for found in far_draws(gated, *pair, level * _TAILS_SHARE)]
    return Tested(**vars(gated), differences=differences, combinations=combinations, far=far)


def _find_differences(gated: Gated, level: float) -> tuple[pd.DataFrame, dict[str, Quantities]]:
    """Test every pair of runs, with a family-wise error rate of `level`.

    Returns the tests, worst first, and each run's draws of the worst combinations of quantities in them.
    """
    runs, names = gated.quantities, gated.names
    # A run's smallest ESS stands in where an event never happened in it.
    ess = [max(gated.diagnoses[name].smallest_ess, 1.0) for name in runs]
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
    rare = [statistic for name in names for statistic in _rare(name, raw[name], ess)]

    common_level = level * (1 - _RARE_SHARE) / max(family, 1)
    # The searches test half of the draws and bound nothing, so only their clearest finding is shown.
    found = _tests(searches, gated, common_level).query("differs").sort_values("z", key=abs, ascending=False)
    # Rare events bound nothing either, so they are listed only if they differ.
    events = _tests(rare, gated, level * _RARE_SHARE / max(len(rare), 1)).query("differs")
    clearest = found.drop_duplicates(["first", "second"])
    table = pd.concat([_tests(statistics, gated, common_level), clearest, events])
    worst = table["z"].abs().where(table["differs"], table[["low", "high"]].abs().max(axis=1))
    table = table.iloc[np.lexsort((-worst.to_numpy(float), ~table["differs"]))].reset_index(drop=True)

    draws = {combination.name: combination.draws for combination in whitened + sought}
    shown = [name for name in table["quantity"].unique() if name in draws][:_PLOTTED_COMBINATIONS]
    return table, {label: {name: draws[name][i] for name in shown} for i, label in enumerate(runs)}


def _tests(statistics: Sequence[_Statistic], gated: Gated, level: float) -> pd.DataFrame:
    """A row for each statistic and pair of runs. `level` is the error rate of one statistic."""
    labels = list(gated.quantities)
    pairs = np.array(list(itertools.combinations(range(len(labels)), 2)), int).reshape(-1, 2)
    estimates = np.array([s.estimates for s in statistics]).reshape(len(statistics), len(labels), 4)
    value, sd, ess, shown = estimates[:, pairs].reshape(-1, 2, 4).T  # each shaped (run of the pair, row)
    most_ess = np.array([gated.runs[name].most_ess or np.inf for name in labels])
    ess = np.minimum(ess, np.tile(most_ess[pairs].T, len(statistics)))
    unit = np.repeat([s.unit for s in statistics], len(pairs))
    least_sd = np.repeat([s.least_sd for s in statistics], len(pairs))

    # If the runs agree their series have one sd, and a run that missed a rare event understates it.
    common = np.maximum(np.hypot(*sd) / np.sqrt(2), least_sd)
    variances = np.maximum(sd, common) ** 2 / ess
    difference, error = value[0] - value[1], np.sqrt(variances.sum(axis=0))
    degrees = error**4 / (variances**2 * _DRAWS_TO_A_DEGREE / ess).sum(axis=0)  # Welch's
    margin = -stdtrit(np.maximum(degrees, _FEWEST_DEGREES), level / (2 * max(len(pairs), 1))) * error
    unit = np.maximum(unit, _OWN_UNIT * common)

    rows = [(labels[i], labels[j], s.quantity, s.name) for s in statistics for i, j in pairs]
    single = set(gated.names)
    return pd.DataFrame(rows, columns=["first", "second", "quantity", "statistic"], dtype=str).assign(
        size=difference / unit,
        low=(difference - margin) / unit,
        high=(difference + margin) / unit,
        z=difference / error,
        differs=np.abs(difference) > margin,
        value_first=shown[0],
        value_second=shown[1],
        elements=[s.pair or (s.quantity,) * (s.quantity in single) for s in statistics for _ in pairs],
    )


def _estimate(value: float, series: np.ndarray, shown: float, fallback_ess: float) -> _Estimate:
    sd = float(series.std())
    return _Estimate(float(value), sd, mean_ess(series) if sd > _NO_SPREAD else fallback_ess, float(shown))


def _marginal(
    name: str, raw: list[np.ndarray], scores: list[np.ndarray], ess: Sequence[float]
) -> Iterator[_Statistic]:
    sd = float(np.sqrt(np.mean([z.var() for z in scores]))) or 1.0
    quantiles = [np.quantile(draws, [*ONE_SD, *QUANTILES.values()]) for draws in raw]
    location = [_estimate(z.mean(), z, q[3], n) for z, q, n in zip(scores, quantiles, ess, strict=True)]
    yield _Statistic(name, "location", location, sd)

    pooled = np.concatenate([z.ravel() for z in scores])
    if _has_two_values(pooled):
        return
    squares = [(z - z.mean()) ** 2 for z in scores]
    # From here on, each run's ESS for its location stands in.
    runs = list(zip(quantiles, (run.ess for run in location), strict=True))
    spread = [_estimate(s.mean(), s, (q[1] - q[0]) / 2, n) for s, (q, n) in zip(squares, runs, strict=True)]
    yield _Statistic(name, "spread", spread, 2 * sd**2)

    cuts = np.quantile(pooled, list(QUANTILES.values()))
    for index, (label, cut) in enumerate(zip(QUANTILES, cuts, strict=True), 2):
        if _LEAST_SIDE < (share := float((pooled > cut).mean())) < 1 - _LEAST_SIDE:
            above = [(z > cut).astype(float) for z in scores]
            tails = [_estimate(a.mean(), a, q[index], n) for a, (q, n) in zip(above, runs, strict=True)]
            unit = math.sqrt(share * (1 - share))
            yield _Statistic(name, label, tails, unit, unit)


def _has_two_values(pooled: np.ndarray) -> bool:
    """Then the mean says all there is to say."""
    return bool(((pooled == pooled.min()) | (pooled == pooled.max())).all())


def _rare(name: str, raw: list[np.ndarray], ess: Sequence[float]) -> Iterator[_Statistic]:
    """Events that hardly move the location, spread or quantiles: passing a far quantile, and each value."""
    pooled = np.concatenate([run.ravel() for run in raw])
    if _has_two_values(pooled):
        return
    own = np.array([np.quantile(run, _FAR_QUANTILES) for run in raw]).T
    for level, cut, shown in zip(_FAR_QUANTILES, np.quantile(pooled, _FAR_QUANTILES), own, strict=True):
        if _RAREST < (share := float((pooled > cut).mean())) < 1 - _RAREST:
            yield _event(name, f"{100 * level:g}% quantile", [run > cut for run in raw], share, shown, ess)

    def category(draws: np.ndarray) -> np.ndarray:
        return np.asarray(np.round((draws - pooled.min()) / np.ptp(pooled), _DECIMALS))

    categories, firsts, counts = np.unique(category(pooled), return_index=True, return_counts=True)
    if len(categories) > _FEW_VALUES and (pooled % 1).any():
        return
    for value, first, share in zip(categories, firsts, counts / len(pooled), strict=True):
        if _RAREST < share < 1 - _RAREST:
            happened = [category(run) == value for run in raw]
            yield _event(name, f"{FREQUENCY}{pooled[first]:g}", happened, share, map(np.mean, happened), ess)


def _event(
    name: str, event: str, happened: joint.Series, share: float, shown: Iterable[Any], ess: Sequence[float]
) -> _Statistic:
    """A chain with few visits to an event cannot show how long they last, so its smallest ESS is a cap."""
    unit = math.sqrt(share * (1 - share))
    may_differ = np.ptp([run.mean() for run in happened]) > _FEWEST_ERRORS * unit / math.sqrt(max(ess))
    estimates = []
    for run, cap, value in zip(happened, ess, shown, strict=True):
        own = mean_ess(run.astype(float)) if may_differ and run.std() else cap
        estimates.append(_Estimate(run.mean(), run.std(), min(cap, own), value))
    return _Statistic(name, event, estimates, unit, unit)


def _place_and_width(combination: joint.Projection, ess: Sequence[float]) -> Iterator[_Statistic]:
    return itertools.islice(_marginal(*combination, ess), 2)


def _dependence(scores: Mapping[str, list[np.ndarray]], graded: Sequence[str]) -> Iterator[_Statistic]:
    """Between quantities, between one and the size of another, as in a funnel, and between two sizes."""
    sizes = {name: [np.abs(z) for z in scores[name]] for name in graded}
    sizes = {name: runs for name, runs in sizes.items() if all(size.std() > _NO_SPREAD for size in runs)}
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
        runs = zip(*series.values(), strict=True)
        return [np.array([(z - z.mean()) / z.std() for z in run]) for run in runs]

    firsts = standard(left)
    seconds = firsts if right is left else standard(right)
    others = ~np.eye(len(names), dtype=bool)
    rows, columns = np.nonzero(np.triu(others) if right is left else others)
    tables = [[run.reshape(len(names), -1) for run in pair] for pair in zip(firsts, seconds, strict=True)]
    correlations = np.array([(x @ y.T)[rows, columns] / x.shape[1] for x, y in tables])
    transformed = np.arctanh(_SHRINK * correlations)
    for pair in np.argsort(-np.ptp(transformed, axis=0))[: _MAX_PAIRS[kind]]:
        i, j = rows[pair], columns[pair]
        estimates = []
        for x, y, r, value in zip(firsts, seconds, correlations[:, pair], transformed[:, pair], strict=True):
            influence = (x[i] * y[j] - r * (x[i] ** 2 + y[j] ** 2) / 2) * _SHRINK / (1 - (_SHRINK * r) ** 2)
            estimates.append(_estimate(value, influence, r, x[i].size))
        # Plain correlation makes the series for sizes wilder, although it says nothing of scale.
        wildness = 1.0 if kind == DEPENDENCE else max(1.0, *(estimate.sd for estimate in estimates))
        both = names[i], names[j]
        yield _Statistic(" and ".join(both), kind, estimates, unit * wildness, _LEAST_CORRELATION_SD, both)
