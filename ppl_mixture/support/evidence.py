"""One estimate of the evidence from several independent runs of SMC."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

PARTICLES, RUNS, MIN_PARTICLES = 1000, 8, 100
# Particles that are copies of each other about double the variance that independent ones would give.
_RELATEDNESS = 2


def pooled_evidence(log_evidences: Sequence[float], least_variances: Sequence[float]) -> dict[str, Any]:
    """For a run's record. The spread of a few runs can be small by chance, so the error has a floor."""
    runs = len(log_evidences)
    pooled = float(logsumexp(log_evidences) - math.log(runs))
    spread = np.exp(np.subtract(log_evidences, pooled)).var(ddof=runs > 1)
    return {
        "log_evidence": pooled,
        "log_evidence_se": math.sqrt(max(spread, _RELATEDNESS * np.mean(least_variances)) / runs),
        "log_evidence_by_run": [float(value) for value in log_evidences],
    }
