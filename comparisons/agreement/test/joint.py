"""Quantities that show what no margin does: combinations across ridges, and along them.

Each is fitted to one half of every chain and evaluated on the other. Fitted to the same draws, it would
follow the noise of the less precise run, and invent a difference.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from comparisons.agreement.estimates import normal_scores
from comparisons.draws.precision import Precision, grid_of

type Series = list[np.ndarray]
"""One array for each run, shaped (chain, draw, ...)."""

# The joint tests cost the cube of the number of quantities.
MAX_JOINT = 1000
# A ridge narrower than this many rounding steps is an exact constraint, such as weights that sum to one.
_STEPS_TO_A_RIDGE = 3
# In sd: the narrowest ridge that double precision resolves, and that ranks do.
_NARROWEST, _NARROWEST_IN_RANKS = 1e-6, 1e-3
# A whitened coordinate that follows its own quantity more closely than this would repeat its tests.
_REDUNDANT = 0.9
# A covariance is fitted to at most so many draws of a run, without this share that lies furthest out.
_FITTING_DRAWS, _OUTLYING_SHARE = 20_000, 0.005
# In sd: wilder draws are clipped, so that their squares stay finite.
_WILDEST = 1e6
# A combination is named after a few of the quantities that have this share of its largest weight.
_LEADING, _MOST_NAMED = 1 / 3, 3


class Projection(NamedTuple):
    name: str
    draws: Series
    """All of them, for a plot."""
    scores: Series
    """The normal scores of those that may be tested."""


class _Space(NamedTuple):
    halves: tuple[Series, Series]
    """Shaped (chain, draw, quantity), with the bulk of each quantity within a few units of zero."""
    narrowest: np.ndarray
    """For each quantity, the width below which a ridge may be rounding."""


def joint_names(raw: Mapping[str, Series]) -> list[str]:
    """Those with more than two values. Of too many, the elements of the shortest variables are taken."""
    names = [
        name for name, runs in raw.items() if ((runs[0] > runs[0].min()) & (runs[0] < runs[0].max())).any()
    ]
    stems = [name.partition("[")[0] for name in names]
    lengths = dict(zip(*np.unique(stems, return_counts=True), strict=True))
    chosen = {names[i] for i in np.argsort([lengths[stem] for stem in stems], kind="stable")[:MAX_JOINT]}
    return [name for name in names if name in chosen]


def combinations(
    names: Sequence[str], raw: Mapping[str, Series], scores: Mapping[str, Series]
) -> tuple[list[Projection], list[Projection]]:
    """The whitened coordinates, and the combinations in which the runs' first halves differ most.

    Ranks straighten a ridge such as that of a product, and bend one such as that of a sum. So the second
    kind is sought both in ranks and in the values themselves.
    """
    if len(names) < 2:
        return [], []
    values, steps = zip(*(_standardised(raw[name]) for name in names), strict=True)
    widths = _STEPS_TO_A_RIDGE * np.array(steps)
    plain = _space(values, widths + _NARROWEST)
    ranked = _space([scores[name] for name in names], widths + _NARROWEST_IN_RANKS)
    sought = itertools.chain(_most_different(plain), _most_different(ranked))
    return list(_whitened(names, ranked)), [
        Projection(f"combination {number} of {_leading(names, weights)}", draws, normal_scores(tested))
        for number, (weights, draws, tested) in enumerate(sought, 1)
    ]


def _standardised(runs: Series) -> tuple[Series, float]:
    """Also the coarsest run's step, of rounding or of a grid, on the same scale."""
    low, centre, high = np.quantile(np.concatenate([run.ravel() for run in runs]), [0.16, 0.5, 0.84])
    unit = (high - low) / 2 or max(np.abs(run - centre).max() for run in runs)
    step = max(Precision.of(run).step(np.array([low, high])).max() for run in runs)
    if (runs[0] % 1).any() and (grid := grid_of(runs[0])) is not None:  # by now the others share it
        step = max(step, float(np.median(np.diff(grid))))
    with np.errstate(over="ignore"):
        return [((run - centre) / unit).clip(-_WILDEST, _WILDEST) for run in runs], step / unit


def _space(columns: Sequence[Series], narrowest: np.ndarray) -> _Space:
    runs = [np.array_split(np.stack(run, axis=-1), 2, axis=1) for run in zip(*columns, strict=True)]
    return _Space(([run[0] for run in runs], [run[1] for run in runs]), narrowest)


def _bulk(half: Series) -> list[np.ndarray]:
    """Each run's draws along one axis, without the few that would rule a covariance."""
    flat = [run.reshape(-1, run.shape[-1]) for run in half]
    flat = [run[:: 1 + len(run) // _FITTING_DRAWS] for run in flat]
    reaches = [np.abs(run).max(axis=1) for run in flat]
    return [run[x <= np.quantile(x, 1 - _OUTLYING_SHARE)] for run, x in zip(flat, reaches, strict=True)]


def _axes(bulk: list[np.ndarray], narrowest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes of all runs together, as columns, and the sd along each."""
    variances, axes = np.linalg.eigh(np.cov(np.concatenate(bulk).T))
    real = variances > narrowest**2 @ axes**2 + _NARROWEST**2 * variances.max()
    return axes[:, real], np.sqrt(variances[real])


def _whitened(names: Sequence[str], space: _Space) -> Iterator[Projection]:
    """Symmetric whitening keeps each coordinate near its quantity, so the two halves' coordinates match."""
    halves, closeness = [], []
    for fitting, tested in (space.halves[::-1], space.halves):
        axes, sds = _axes(_bulk(fitting), space.narrowest)
        halves.append([run @ ((axes / sds) @ axes.T) for run in tested])
        closeness.append(axes**2 @ sds / np.sqrt((axes**2 @ sds**2) * (axes**2).sum(axis=1) + 1e-300))
    for index in np.flatnonzero((np.max(closeness, axis=0) < _REDUNDANT) & (np.min(closeness, axis=0) > 0)):
        parts = [[run[..., index] for run in half] for half in halves]
        draws, scores = (
            [np.concatenate(pair, axis=1) for pair in zip(*series, strict=True)]
            for series in (parts, map(normal_scores, parts))
        )
        yield Projection(f"whitened {names[int(index)]}", draws, scores)


def _most_different(space: _Space) -> Iterator[tuple[np.ndarray, Series, Series]]:
    """For each pair of runs, the directions of the greatest shift, and of the extreme ratios of widths."""
    bulk = _bulk(space.halves[0])
    for pair in itertools.combinations(bulk, 2):
        axes, sds = _axes(list(pair), space.narrowest)
        if len(sds) < 2:
            continue
        first, second = (run @ (axes / sds) for run in pair)
        one, other = (np.cov(run.T) + _NARROWEST * np.eye(len(sds)) for run in (first, second))
        ratios = eigh(one, one + other)[1]
        for direction in (first.mean(axis=0) - second.mean(axis=0), ratios[:, 0], ratios[:, -1]):
            weights = (axes / sds) @ direction / (np.linalg.norm(direction) or 1.0)
            fitted, tested = ([run @ weights for run in half] for half in space.halves)
            yield weights, [np.concatenate(run, axis=1) for run in zip(fitted, tested, strict=True)], tested


def _leading(names: Sequence[str], weights: np.ndarray) -> str:
    sizes = np.abs(weights)
    count = max(int((sizes > _LEADING * sizes.max()).sum()), 2)
    shown = np.sort(np.argsort(-sizes)[: min(count, _MOST_NAMED)])
    return ", ".join(names[index] for index in shown.tolist()) + ", ..." * (count > _MOST_NAMED)
