"""Draws on a grid. Ranks see its ties, so the other runs are moved to the same points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comparisons.agreement.estimates import normal_scores
from comparisons.draws.names import flatten
from comparisons.draws.precision import MOST_STEP_CHANGE, SAME_POINT, grid_of
from comparisons.draws.runs import Leeway, Run

# The fullest cell of a normal law holds this share of it, for each sd of the cell's width.
_SHARE_TO_AN_SD = 0.4
# In posterior sd. A coarser step hides what the tests look for.
COARSE_STEP = 0.5
# A grid weighs a point by its density, and not by its cell's mass. In sd, that moves a test by less than
# these multiples of the squared step, and of the share of a cell at the end, which a bound may cut in half.
_FROM_CURVATURE, _FROM_AN_END = 1 / 8, 3
# A variance, in units of a margin's. The tests take a thinner ridge for an exact constraint.
_THINNEST_RIDGE = 1e-3
# In posterior sd. A larger difference stands, however coarse the grid.
_MOST_BLUR = 1.0
_FINER = "Use a finer grid, or store the draws with more digits."


def on_one_grid(runs: Sequence[Run]) -> list[Run]:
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
        runs[i] = replace(run, variables=run.variables | {name: snapped})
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
    size = _FROM_CURVATURE * step**2 + _FROM_AN_END * min(at_an_end, _SHARE_TO_AN_SD * COARSE_STEP)
    if run.leeway is None or run.leeway.size < size:
        why = f"{run.name} holds {name} on a grid, whose step may explain a difference of this size"
        run = replace(run, leeway=Leeway(size, why, _FINER))
    return too_coarse(run, name) if step > COARSE_STEP else run


def too_coarse(run: Run, name: str) -> Run:
    """The run, with the question that its variable `name` has too few distinct values to be judged."""
    held = f"{run.name} holds {name} on so coarse a grid, or with so few digits,"
    return run.questioned(f"{held} that much of its spread is lost", _FINER)
