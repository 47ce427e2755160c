"""For a loop that takes no start, where calibration is impossible: compare its draws of the observed data."""

from dataclasses import replace

import numpy as np

from comparisons.agreement.estimates import bulk_ess
from comparisons.agreement.judging import judge
from comparisons.agreement.match.names import in_common
from comparisons.agreement.pymc_reference import ModelReference
from comparisons.agreement.references import against_reference
from comparisons.draws.reading import as_run
from comparisons.validation.invariance.passing import unmatched_beside_missing
from comparisons.validation.invariance.patterns import MOST_TESTS
from comparisons.validation.invariance.probes import late_length, refuse_a_fixed_seed
from comparisons.validation.invariance.trial import Outcome, Trial
from comparisons.validation.results import EVIDENCE_COLUMNS, coverage_table
from comparisons.validation.values import row_count, spread_out, take
from comparisons.verdict import Verdict

# Draws are added, within the budget, until their own error is small beside the reference's.
_CHAINS, _MOST_CHAINS, _FIRST_LENGTH = 4, 64, 4_000
_ENOUGH_ESS, _TRANSITIONS = 6_000, 1_000_000


def compare_on_observed_data(trial: Trial) -> Outcome:
    settings, cost, warmup = trial.settings, trial.sampler.cost, trial.settings.warmup
    limit = trial.effort.transitions + (settings.max_transitions or _TRANSITIONS)
    refuse_a_fixed_seed(trial)
    chains, length = _CHAINS, max(_FIRST_LENGTH, late_length(trial, 0, _CHAINS))
    # A loop of a fixed length gives more draws only as more chains.
    fixed = cost(length) == cost(2 * length)
    while True:
        _, rows = trial.chains(trial.draw(chains), length + (warmup or 0))
        draws = take(rows, np.s_[:, row_count(rows) // 2 if warmup is None else warmup :])
        can_grow = chains < _MOST_CHAINS and trial.effort.transitions + 4 * chains * cost(length) <= limit
        if not can_grow or _smallest_ess(draws) >= _ENOUGH_ESS:
            break
        chains, length = (4 * chains, length) if fixed else (chains, 4 * length)
    if question := unmatched_beside_missing(trial):
        return trial.conclude(Verdict.INCONCLUSIVE, *question)
    tolerance, rate = settings.tolerance, settings.false_alarm_rate
    if settings.reference is None:
        reference = ModelReference(trial.target.model)
        runs = [as_run("draws", draws, shapes=reference.shapes)]
        found = against_reference(runs, reference, tolerance, rate, settings.seed)
    else:
        runs = in_common([as_run("the loop", draws), as_run("reference", settings.reference)])
        found = judge(runs, tolerance, rate)
    tests = found.differences.head(MOST_TESTS)
    evidence = tests.assign(variable=None, pattern=tests["statistic"].astype(str))[EVIDENCE_COLUMNS]
    result = trial.conclude(found.verdict, found.reason, found.advice, method="comparison", replicates=chains)
    result = replace(result, evidence=evidence, notes=found.notes)
    bound = found.largest_not_ruled_out if result.agrees else None
    covered = [("comparison", name, x[0, 0].size, row_count(rows), bound, bound) for name, x in rows.items()]
    return replace(result, detectable=bound, coverage=coverage_table(covered if bound else []))


def _smallest_ess(draws: dict[str, np.ndarray]) -> float:
    tables = [array.reshape(*array.shape[:2], -1) for array in draws.values() if (array % 1).any()]
    columns = (table[..., index] for table in tables for index in spread_out(table.shape[2], 8))
    return min(map(bulk_ess, columns), default=0.0)
