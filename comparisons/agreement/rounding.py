"""Bringing runs to one resolution, where some lie on a grid or were stored with few digits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.agreement.grids import COARSE_STEP, on_one_grid, too_coarse
from comparisons.agreement.precision import EXACT, Precision
from comparisons.agreement.runs import Run

# In posterior sd. No test can see a finer step.
_FINE_STEP = 1e-3
# Ranks can see it if this share of the draws has been rounded to one number, as near a bound.
_PILE = 0.002


def rounded_alike(runs: Sequence[Run]) -> list[Run]:
    """Where one run has a grid or few digits, give the others the same. They hold the same variables."""
    if len(runs) < 2 or not all(run.finite for run in runs):
        return list(runs)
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


def _piles_up(values: np.ndarray) -> bool:
    ordered = np.sort(np.concatenate(values), axis=0)
    count = 1 + int(_PILE * len(ordered))
    return bool((ordered[count:] == ordered[:-count]).any())
