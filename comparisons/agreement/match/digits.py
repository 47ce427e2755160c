"""Bringing runs to one resolution, where some lie on a grid or were stored with few digits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.agreement.match.grids import COARSE_STEP, on_one_grid, too_coarse
from comparisons.draws.precision import EXACT, Precision
from comparisons.draws.runs import Run

# In posterior sd. No test can see a finer step.
_FINE_STEP = 1e-3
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


def rounded_alike(runs: Sequence[Run]) -> list[Run]:
    """Where one run has a grid or few digits, give the others the same. They hold the same variables."""
    if len(runs) < 2 or not all(run.finite for run in runs):
        return list(runs)
    for name in runs[0].variables:
        runs = _zeroed_alike(runs, name)
    runs = on_one_grid(runs)
    for name in runs[0].variables:
        arrays = [run.variables[name] for run in runs]
        precisions = [Precision.of(values) for values in arrays]
        if all(precision == EXACT for precision in precisions):
            continue
        quartiles = np.array([np.quantile(values, [0.25, 0.5, 0.75], axis=(0, 1)) for values in arrays])
        centres, sds = quartiles[:, 1].mean(axis=0), (quartiles[:, 2] - quartiles[:, 0]).max(axis=0) / 1.35
        steps = [np.max(p.step(centres) / np.where(sds > 0, sds, np.inf)) for p in precisions]
        coarsest = int(np.argmax(steps))
        if steps[coarsest] < _FINE_STEP and not _piles_up(arrays[coarsest]):
            continue
        rounded = [precisions[coarsest].rounded(values) for values in arrays]
        runs = [
            replace(run, variables=run.variables | {name: values})
            for run, values in zip(runs, rounded, strict=True)
        ]
        changed = not all(map(np.allclose, rounded, arrays, [1e-9] * len(runs), [0] * len(runs)))
        if changed and steps[coarsest] > COARSE_STEP:
            runs[coarsest] = too_coarse(runs[coarsest], name)
    return runs


def _zeroed_alike(runs: Sequence[Run], name: str) -> Sequence[Run]:
    """If one run has lost the values that vanish beside the variable's scale, make them zero in all."""
    arrays = [run.variables[name] for run in runs]
    sizes = [np.abs(values.astype(float)) for values in arrays]
    scales = np.max([np.quantile(size, _SCALE_QUANTILE, axis=(0, 1)) for size in sizes], axis=0)
    share = max(_LOST_SHARE, *(_LOST_PLACES * Precision.of(values).relative for values in arrays))
    tiny = [size < np.minimum(share * scales.max(), _MOST_LOST * scales) for size in sizes]
    if not any(size[where].any() for size, where in zip(sizes, tiny, strict=True)):
        return runs
    # The loss shows as zeros, or as a pile on the least value that the sampler allows.
    if not any(
        (size[where] == 0).any() or _piles_up(np.where(where, size, np.nan))
        for size, where in zip(sizes, tiny, strict=True)
    ):
        return runs
    note = (
        f"Values of {name} below {share:.0e} of its scale count as zero, since a run does not resolve them."
    )
    return [
        replace(run.noted(note), variables=run.variables | {name: np.where(where, 0.0, values)})
        for run, values, where in zip(runs, arrays, tiny, strict=True)
    ]


def _piles_up(values: np.ndarray) -> bool:
    ordered = np.sort(np.concatenate(values), axis=0)
    count = 1 + int(_PILE * len(ordered))
    return bool((ordered[count:] == ordered[:-count]).any())
