"""For a loop that takes no start, where calibration is impossible: compare its draws of the observed data."""

import numpy as np

from comparisons.agreement.comparing import compare
from comparisons.agreement.estimates import bulk_ess
from comparisons.validation.checks.probes import refuse_a_fixed_seed
from comparisons.validation.checks.trial import Trial
from comparisons.validation.model.quantities import spread_out
from comparisons.validation.results import EVIDENCE_COLUMNS, Validation

_CHAINS = 4
_ENOUGH_ESS = 6_000
_TRANSITIONS = 1_000_000


def compare_on_observed_data(trial: Trial, warmup: int | None) -> Validation:
    refuse_a_fixed_seed(trial)
    settings, length = trial.settings, 4_000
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
    comparison = compare(
        draws,
        trial.target.model,
        tolerance=settings.tolerance,
        level=settings.false_alarm_rate,
        seed=settings.seed,
    )
    tests = comparison.differences.head(12)
    evidence = tests.assign(variable=None, pattern=tests["statistic"].astype(str))[EVIDENCE_COLUMNS]
    return settings.result(
        comparison.verdict,
        comparison.reason,
        comparison.advice,
        "comparison",
        replicates=chains,
        transitions=round(trial.transitions),
        evidence=evidence,
        notes=comparison.notes,
    )


def _smallest_ess(draws: dict[str, np.ndarray]) -> float:
    tables = [array.reshape(*array.shape[:2], -1) for array in draws.values() if (array % 1).any()]
    return min(
        (bulk_ess(table[..., i]) for table in tables for i in spread_out(table.shape[2], 8)), default=0.0
    )
