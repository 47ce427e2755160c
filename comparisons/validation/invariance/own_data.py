"""A quick look at the sampler on the user's own data, with nothing to compile.

Real data have ties, zeros and outliers that simulated data lack. So chains are run on them, and a sampler
that we know to be right must leave the law of their rows unchanged. This can clear a sampler. What it does
not clear goes to the check against PyMC's fit, which alone can convict.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.validation.invariance.betting import MARGIN, suspicious_z
from comparisons.validation.invariance.forgetting import Memory
from comparisons.validation.invariance.power import PINNED
from comparisons.validation.invariance.reaching import CHAINS, candidates_for, memory_from
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.dispersed import NEGLIGIBLE, far_apart, settled
from comparisons.validation.model.moves import Moves
from comparisons.validation.model.scores import NormalScores
from comparisons.validation.model.values import Values, flat, row_count
from comparisons.validation.results import COVERAGE_COLUMNS

# It clears a sampler if a planted shift of this many times the tolerance would have shown.
TOLERANCES = 2
_TRANSITIONS = 50_000
_SWEEPS, _BATCHES = 8, 4
# Past this many numbers for the features of one point, PyMC's fit is the quicker way.
_MOST_WORK = 12_000


@dataclass(frozen=True)
class Look:
    clean: bool
    """Chains forget their start, and no fault showed."""
    coverage: pd.DataFrame

    @property
    def bound(self) -> float:
        return float(self.coverage["shift"].fillna(0).max()) if len(self.coverage) else math.inf

    def clears(self, tolerance: float) -> bool:
        return self.clean and self.bound <= TOLERANCES * tolerance


def is_quick(trial: Trial) -> bool:
    return trial.quantities.work <= _MOST_WORK and not trial.quantities.density.to_fill


def look_at_own_data(trial: Trial) -> Look:
    target, settings = trial.target, trial.settings
    candidates = target.with_observed(trial.draw(candidates_for(trial, CHAINS, 1)))
    candidates = settled(trial.starts.moves, candidates, settings.next_rng())
    starts = far_apart(target, candidates, CHAINS, target.log_density(candidates))
    # A loop that chooses its own start may never come near the best of these.
    highest = -np.inf if trial.sampler.takes_start else np.nanmax(trial.quantities.height(candidates))
    budget, shortest = settings.max_transitions or _TRANSITIONS, 0
    while True:
        memory = memory_from(trial, starts, budget, shortest=shortest)
        if memory.finding != "forgets" or memory.strays or memory.height < highest - NEGLIGIBLE:
            return Look(False, pd.DataFrame(columns=COVERAGE_COLUMNS))
        look = _against_the_density(trial, memory)
        if (
            shortest
            or not look.clean
            or look.clears(settings.tolerance)
            or 4 * CHAINS * memory.length > budget
        ):
            return look
        shortest = 4 * memory.length


def _against_the_density(trial: Trial, memory: Memory) -> Look:
    target, quantities = trial.target, trial.quantities
    if quantities.density.to_fill:
        return Look(True, pd.DataFrame(columns=COVERAGE_COLUMNS))
    variables = [variable for name, variable in target.variables.items() if name in memory.rows]
    before = target.with_observed({v.name: memory.rows[v.name].reshape(-1, *v.shape) for v in variables})
    moves = Moves(quantities.density, [v.name for v in variables], before)
    after = trial.in_order(moves.metropolis(before, trial.settings.next_rng(), _SWEEPS))

    if trial.labels:
        key = trial.labels.clearest_key(before)
        before, after = (trial.labels.sorted_by(key, side) if key else side for side in (before, after))

    def table(values: Values) -> np.ndarray:
        terms = quantities.density.terms(values).values()
        return np.column_stack([*(flat(values[v.name]) for v in variables), *terms])

    tables = table(before), table(after)
    first, second = map(NormalScores(tables[0]), tables)
    change = np.hstack([second - first, second**2 - first**2]).round(6)
    # Rows of one chain are not independent, and its batches nearly are.
    batches = change.reshape(CHAINS * _BATCHES, row_count(memory.rows) // _BATCHES, -1).mean(axis=1)
    error, critical = batches.std(axis=0, ddof=1) / math.sqrt(len(batches)), suspicious_z(change.shape[1])
    clean = bool((np.abs(batches.mean(axis=0)) <= critical * error).all())
    # Rows that were tilted by d sd would be pulled back by d times this.
    width = first.shape[1]
    pull = -(change[:, :width] * (first - first.mean(axis=0))).mean(axis=0) / (first.std(axis=0) + 1e-300)
    with np.errstate(all="ignore"):
        bounds = np.where(pull > 0, (critical + MARGIN) * error[:width] / pull, np.inf)
    changes, rows, ends = np.count_nonzero(change, axis=0), [], np.cumsum([v.size for v in variables])
    for variable, end in zip(variables, ends, strict=True):
        own = np.arange(end - variable.size, end)
        own = own[
            changes[own] >= PINNED * len(change)
            if variable.discrete
            else quantities.elements[variable.name].varies
        ]
        bound = bounds[own].max() if len(own) else math.nan
        rows.append(("your own data", variable.name, variable.size, memory.length, bound, math.nan))
    return Look(clean, pd.DataFrame(rows, columns=COVERAGE_COLUMNS))
