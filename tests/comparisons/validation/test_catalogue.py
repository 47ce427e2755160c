"""The planted bugs. The slowest to show, and the error rates, are left to the benchmarks."""

import pytest

from benchmarks.bugs import BUGS, RIGHT
from comparisons import validate
from tests.comparisons.validation.small_models import passes

SLOW = {
    "mixture: normalising constant dropped",
    "mixture: empty component skipped",
    "hierarchical: Jacobian missing",
    "hierarchical: proposal redrawn until in bounds",
    "hierarchical: tiny step with a wrong ratio",
    "hierarchical: density cached across sweeps",
    "Metropolis loop: only accepted draws kept",
    "Gibbs loop: sd stored as the variance",
}


@pytest.mark.parametrize("case", [case for case in BUGS if case.name not in SLOW], ids=lambda case: case.name)
def test_a_bug_is_found_and_its_block_named(case):
    result = validate(case.model(), **case.arguments(), seed=2)
    assert result.verdict == "disagree", result
    assert case.block in (None, result.block), result
    assert result.advice


@pytest.mark.parametrize("case", RIGHT, ids=lambda case: case.family)
def test_the_sampler_without_its_bugs_passes(case):
    budget = 30_000 if case.loop else 12_000
    result = passes(case.model(), **case.arguments(), seed=2, max_transitions=budget, tolerance=0.3)
    if case.family != "vague priors":  # These take the exact check where their simulated data allow it.
        assert result.approximate == ("prior" in case.family)
    assert result.approximate == ("approximate" in str(result))
