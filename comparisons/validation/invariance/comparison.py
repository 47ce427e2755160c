"""For a loop that takes no start, where calibration is impossible: compare its draws of the observed data."""

import numpy as np
import pandas as pd

from comparisons.agreement.comparing import compare_draws
from comparisons.agreement.estimates import bulk_ess
from comparisons.validation.invariance.explaining import result_of, unmatched_beside_missing
from comparisons.validation.invariance.probes import late_length, refuse_a_fixed_seed
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.values import Values, row_count, spread_out
from comparisons.validation.results import COVERAGE_COLUMNS, EVIDENCE_COLUMNS, Validation
from comparisons.verdict import Verdict

_CHAINS, _FIRST_LENGTH = 4, 4_000
_ENOUGH_ESS = 6_000
_TRANSITIONS = 1_000_000


def compare_on_observed_data(trial: Trial, warmup: int | None, reference: Values | None = None) -> Validation:
    refuse_a_fixed_seed(trial)
    settings, length = trial.settings, max(_FIRST_LENGTH, late_length(trial, 0, _CHAINS))
    budget = settings.max_transitions or _TRANSITIONS
    # A loop of a fixed length gives more draws only as more chains.
    fixed = trial.sampler.cost(length) == trial.sampler.cost(2 * length)
    chains = _CHAINS
    while True:
        _, rows = trial.chains(trial.draw(chains), length + (warmup or 0))
        draws = {name: x[:, x.shape[1] // 2 if warmup is None else warmup :] for name, x in rows.items()}
        left = budget - trial.transitions
        if (
            _smallest_ess(draws) >= _ENOUGH_ESS
            or left < 4 * chains * trial.sampler.cost(length)
            or chains >= 64
        ):
            break
        chains, length = (4 * chains, length) if fixed else (chains, 4 * length)
    if question := unmatched_beside_missing(trial):
        return result_of(trial, Verdict.INCONCLUSIVE, *question)
    comparison = compare_draws(
        {"draws": draws} if reference is None else {"the loop": draws, "reference": reference},
        trial.target.model if reference is None else None,
        tolerance=settings.tolerance,
        level=settings.false_alarm_rate,
        seed=settings.seed,
    )
    tests = comparison.differences.head(12)
    evidence = tests.assign(variable=None, pattern=tests["statistic"].astype(str))[EVIDENCE_COLUMNS]
    bound = comparison.largest_not_ruled_out if comparison.verdict == Verdict.AGREE else None
    covered = [("comparison", name, x[0, 0].size, row_count(rows), bound, bound) for name, x in rows.items()]
    return settings.result(
        comparison.verdict,
        comparison.reason,
        comparison.advice,
        "comparison",
        replicates=chains,
        transitions=round(trial.transitions),
        evidence=evidence,
        detectable=bound,
        coverage=pd.DataFrame(covered if bound else [], columns=COVERAGE_COLUMNS),
        notes=comparison.notes,
    )


def _smallest_ess(draws: dict[str, np.ndarray]) -> float:
    tables = [array.reshape(*array.shape[:2], -1) for array in draws.values() if (array % 1).any()]
    return min(
        (bulk_ess(table[..., i]) for table in tables for i in spread_out(table.shape[2], 8)), default=0.0
    )
