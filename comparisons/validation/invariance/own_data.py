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
from comparisons.validation.invariance.forgetting import FAR_CHAINS, Memory, candidates_for, memory_of
from comparisons.validation.invariance.power import PINNED
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.moves import Moves
from comparisons.validation.model.rough_starts import NEGLIGIBLE, far_apart, settled
from comparisons.validation.model.scores import score_changes
from comparisons.validation.results import OWN_DATA, coverage_table
from comparisons.validation.values import row_count

# It clears a sampler if a planted shift of this many times the tolerance would have shown.
OWN_DATA_TOLERANCES = 2
# Its budget; the sweeps of our own sampler on each row; and the batches into which a chain is cut.
_TRANSITIONS, _SWEEPS, _BATCHES = 50_000, 8, 4
# Past this many numbers for the features of one point, PyMC's fit is the quicker way.
_MOST_WORK = 12_000


@dataclass(frozen=True)
class OwnDataLook:
    clean: bool
    """Chains forget their start, and no fault showed."""
    coverage: pd.DataFrame

    @property
    def bound(self) -> float:
        return float(self.coverage["shift"].fillna(0).max()) if len(self.coverage) else math.inf

    def clears(self, tolerance: float) -> bool:
        return self.clean and self.bound <= OWN_DATA_TOLERANCES * tolerance


def is_quick(trial: Trial) -> bool:
    return trial.quantities.work <= _MOST_WORK and not trial.quantities.density.to_fill


def look_at_own_data(trial: Trial) -> OwnDataLook:
    target, settings = trial.target, trial.settings
    candidates = target.with_observed(trial.draw(candidates_for(trial, FAR_CHAINS, 1)))
    candidates = settled(trial.starts.moves, candidates, settings.next_rng())
    starts = far_apart(target, candidates, FAR_CHAINS, target.log_density(candidates))
    # A loop that chooses its own start may never come near the best of these.
    highest = -np.inf if trial.sampler.takes_start else np.nanmax(trial.quantities.height(candidates))
    budget, shortest = settings.max_transitions or _TRANSITIONS, 0
    while True:
        memory = memory_of(trial, starts, budget, least=shortest)
        if memory.finding != "forgets" or memory.strays or memory.height < highest - NEGLIGIBLE:
            return OwnDataLook(False, coverage_table())
        look = _against_the_density(trial, memory)
        can_grow = not shortest and 4 * FAR_CHAINS * memory.length <= budget
        if not (look.clean and can_grow) or look.clears(settings.tolerance):
            return look
        shortest = 4 * memory.length


def _against_the_density(trial: Trial, memory: Memory) -> OwnDataLook:
    target, quantities = trial.target, trial.quantities
    if quantities.density.to_fill:
        return OwnDataLook(True, coverage_table())
    variables = [variable for name, variable in target.variables.items() if name in memory.rows]
    before = target.with_observed({v.name: memory.rows[v.name].reshape(-1, *v.shape) for v in variables})
    moves = Moves(quantities.density, [v.name for v in variables], before)
    after = trial.in_order(moves.metropolis(before, trial.settings.next_rng(), _SWEEPS))
    if trial.labels and (key := trial.labels.clearest_key(before)):
        before, after = trial.labels.sorted_by(key, before), trial.labels.sorted_by(key, after)
    first, change = score_changes(quantities.density, before, after)
    # Rows of one chain are not independent, and its batches nearly are.
    batches = change.reshape(FAR_CHAINS * _BATCHES, row_count(memory.rows) // _BATCHES, -1).mean(axis=1)
    error, critical = batches.std(axis=0, ddof=1) / math.sqrt(len(batches)), suspicious_z(change.shape[1])
    clean = bool((np.abs(batches.mean(axis=0)) <= critical * error).all())
    # Rows that were tilted by d sd would be pulled back by d times this.
    width = first.shape[1]
    pull = -(change[:, :width] * (first - first.mean(axis=0))).mean(axis=0) / (first.std(axis=0) + 1e-300)
    bounds = np.where(pull > 0, (critical + MARGIN) * error[:width] / pull, np.inf)
    changes, rows, ends = np.count_nonzero(change, axis=0), [], np.cumsum([v.size for v in variables])
    for variable, end in zip(variables, ends, strict=True):
        own = np.arange(end - variable.size, end)
        varies = quantities.elements[variable.name].varies
        own = own[changes[own] >= PINNED * len(change) if variable.discrete else varies]
        bound = bounds[own].max() if len(own) else math.nan
        rows.append((OWN_DATA, variable.name, variable.size, memory.length, bound, math.nan))
    return OwnDataLook(clean, coverage_table(rows))
