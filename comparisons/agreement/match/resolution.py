"""Bringing runs to one resolution, where some lie on a grid or were stored with few digits.

Ranks see the ties of such a run, so the other runs are moved to the same points.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from comparisons.agreement.estimates import normal_scores
from comparisons.draws.names import flatten
from comparisons.draws.precision import EXACT, MOST_STEP_CHANGE, SAME_POINT, Precision, grid_of
from comparisons.draws.runs import Leeway, Run

# In posterior sd. No test can see a finer step.
_FINE_STEP = 1e-3
# In sd, for a normal law.
_QUARTILES_APART = 1.35
# Ranks can see it if this share of the draws has been rounded to one number, as near a bound.
_PILE = 0.002
# A subtraction, as of the other weights from one, blurs this many last places of a variable's scale ...
_LOST_PLACES = 16
# ... or this share of it, which allows for terms that are much larger than their difference.
_LOST_SHARE = 1e-12
# An element that is far smaller than the rest of its variable loses at most this share of its own scale.
_MOST_LOST = 1e-3
# A scale is this quantile of the sizes of the draws, which a few wild ones do not move.
_SCALE_QUANTILE = 0.99
# The fullest cell of a normal law holds this share of it, for each sd of the cell's width.
_SHARE_TO_AN_SD = 0.4
# In posterior sd. A coarser step hides what the tests look for.
_COARSE_STEP = 0.5
# A grid weighs a point by its density, and not by its cell's mass. In sd, that moves a test by less than
# these multiples of the squared step, and of the share of a cell at the end, which a bound may cut in half.
_FROM_CURVATURE, _FROM_AN_END = 1 / 8, 3
# A variance, in units of a margin's. The tests take a thinner ridge for an exact constraint.
_THINNEST_RIDGE = 1e-3
# In posterior sd. A larger difference stands, however coarse the grid.
_MOST_BLUR = 1.0
_FINER = "Use a finer grid, or store the draws with more digits."


def rounded_alike(runs: Sequence[Run]) -> list[Run]:
    """Where one run has a grid or few digits, give the others the same. They hold the same variables."""
    if len(runs) < 2 or not all(run.finite for run in runs):
        return list(runs)
    for name in runs[0].variables:
        runs = _zeroed_alike(runs, name)
    runs = _on_one_grid(runs)
    for name in runs[0].variables:
        runs = _with_fewest_digits(runs, name)
    return runs


def _with_fewest_digits(runs: list[Run], name: str) -> list[Run]:
    arrays = [run.variables[name] for run in runs]
    precisions = [Precision.of(values) for values in arrays]
    if all(precision == EXACT for precision in precisions):
        return runs
    low, middle, high = np.stack([np.quantile(x, [0.25, 0.5, 0.75], axis=(0, 1)) for x in arrays], axis=1)
    sds = (high - low).max(axis=0) / _QUARTILES_APART
    steps = [np.max(p.step(middle.mean(axis=0)) / np.where(sds > 0, sds, np.inf)) for p in precisions]
    coarsest = int(np.argmax(steps))
    if steps[coarsest] < _FINE_STEP and not _piles_up(arrays[coarsest]):
        return runs
    rounded = [precisions[coarsest].rounded(values) for values in arrays]
    runs = [run.holding(name, values) for run, values in zip(runs, rounded, strict=True)]
    same = all(map(partial(np.allclose, rtol=SAME_POINT, atol=0), rounded, arrays))
    if not same and steps[coarsest] > _COARSE_STEP:
        runs[coarsest] = _too_coarse(runs[coarsest], name)
    return runs


def _zeroed_alike(runs: Sequence[Run], name: str) -> Sequence[Run]:
    """If one run has lost the values that vanish beside the variable's scale, make them zero in all."""
    arrays = [run.variables[name] for run in runs]
    sizes = [np.abs(values.astype(float)) for values in arrays]
    scales = np.max([np.quantile(size, _SCALE_QUANTILE, axis=(0, 1)) for size in sizes], axis=0)
    share = max(_LOST_SHARE, *(_LOST_PLACES * Precision.of(values).relative for values in arrays))
    cut = np.minimum(share * scales.max(), _MOST_LOST * scales)
    smalls = [np.where(size < cut, size, np.nan) for size in sizes]
    if not any((small > 0).any() for small in smalls):
        return runs
    # The loss shows as zeros, or as a pile on the least value that the sampler allows.
    if not any((small == 0).any() or _piles_up(small) for small in smalls):
        return runs
    note = (
        f"Values of {name} below {share:.0e} of its scale count as zero, since a run does not resolve them."
    )
    zeroed = (np.where(np.isnan(small), values, 0.0) for small, values in zip(smalls, arrays, strict=True))
    return [run.holding(name, values).noted(note) for run, values in zip(runs, zeroed, strict=True)]


def _piles_up(values: np.ndarray) -> bool:
    ordered = np.sort(np.concatenate(values), axis=0)
    count = 1 + int(_PILE * len(ordered))
    return bool((ordered[count:] == ordered[:-count]).any())


def _on_one_grid(runs: Sequence[Run]) -> list[Run]:
    """`runs`, which hold the same variables, with each element moved to the coarsest grid that any is on."""
    moved = list(runs)
    for name, values in runs[0].variables.items():
        for index in np.ndindex(values.shape[2:]):
            moved = _element_on_one_grid(moved, name, (..., *index))
    if not any(run.leeway for run in moved):
        return moved
    blur = max(map(_blur, runs, moved))
    return [replace(run, leeway=run.leeway and run.leeway._replace(joint_size=blur)) for run in moved]


def _blur(before: Run, after: Run) -> float:
    """The variance that moving a run added, over that across its ridges, which may be very thin."""
    pairs = zip(flatten(before.variables).values(), flatten(after.variables).values(), strict=True)
    scores = [normal_scores([old.ravel(), new.ravel()]) for old, new in pairs]
    covariance = np.atleast_2d(np.cov([old for old, _ in scores])) + _THINNEST_RIDGE * np.eye(len(scores))
    added = np.array([np.var(new - old) for old, new in scores])
    return min(float(added @ np.diag(np.linalg.inv(covariance))), _MOST_BLUR)


def _element_on_one_grid(runs: list[Run], name: str, where: tuple[Any, ...]) -> list[Run]:
    draws = [run.variables[name][where] for run in runs]
    grids = [grid_of(values) for values in draws]
    steps = [0.0 if grid is None else float(np.median(np.diff(grid))) for grid in grids]
    owner = int(np.argmax(steps))
    if (points := grids[owner]) is None:
        return runs
    runs, fullest = list(runs), 0.0
    for i, (run, values, own) in enumerate(zip(runs, draws, grids, strict=True)):
        # A discrete quantity has no resolution: a run that skips some of its values is wrong.
        if not (values % 1).any() or (run.is_reference and own is not None):
            continue
        cells, inside = _cells(values, points)
        moved = inside & ~np.isclose(values, points[cells], rtol=0, atol=SAME_POINT * steps[owner])
        if own is not None and moved.any():
            # Unless its draws are first spread over their own cells, two grids beat against each other.
            widths = np.interp(values, own, np.gradient(own))
            spread = values + widths * np.random.default_rng(0).uniform(-0.5, 0.5, values.shape)
            cells, inside = _cells(spread, points)
        # A density without bound at an end fills that cell however fine the grid is.
        inner = np.bincount(cells[moved], minlength=len(points))[1:-1]
        fullest = max(fullest, inner.max() / values.size)
        snapped = run.variables[name].astype(float)
        snapped[where] = np.where(inside, points[cells], values)
        runs[i] = run.holding(name, snapped)
    if fullest:
        runs[owner] = _with_resolution(runs[owner], name, draws[owner], points, fullest / _SHARE_TO_AN_SD)
    return runs


def _cells(values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest point to each value, and whether it is in that point's cell, not in a hole or beyond."""
    cells = np.searchsorted((points[1:] + points[:-1]) / 2, values)
    gaps = np.pad(np.diff(points), 1, mode="edge")
    reach = np.minimum(gaps[1:], gaps[:-1]) / 2 * np.exp(MOST_STEP_CHANGE)
    return cells, np.abs(values - points[cells]) <= reach[cells]


def _with_resolution(run: Run, name: str, draws: np.ndarray, points: np.ndarray, step: float) -> Run:
    """`step` is in posterior sd."""
    shares = np.bincount(_cells(draws, points)[0].ravel()) / draws.size
    # A pile on the last point alone is no cell's mass: those draws were clipped.
    at_an_end = max(shares[:2].min(), shares[-2:].min())
    size = _FROM_CURVATURE * step**2 + _FROM_AN_END * min(at_an_end, _SHARE_TO_AN_SD * _COARSE_STEP)
    if run.leeway is None or run.leeway.size < size:
        why = f"{run.name} holds {name} on a grid, whose step may explain a difference of this size"
        run = replace(run, leeway=Leeway(size, why, _FINER))
    return _too_coarse(run, name) if step > _COARSE_STEP else run


def _too_coarse(run: Run, name: str) -> Run:
    """The run, with the question that its variable `name` has too few distinct values to be judged."""
    held = f"{run.name} holds {name} on so coarse a grid, or with so few digits,"
    return run.questioned(f"{held} that much of its spread is lost", _FINER)
