"""From the log terms of any mixture to its shares and its likelihood, a block of points at a time.

A *workspace* has a column for each point of a block, and a row for each component, then PEAK and TOTAL.
Every loop over a block vectorises.
"""

import math

import numpy as np

from ppl_mixture.prepare.elementary import exp_of_negative, log_of_positive
from ppl_mixture.support.compiling import REORDER_SUMS, hot, inlined

# A workspace of so many points stays in the processor's fastest cache.
BLOCK = 256
PEAK, TOTAL = -2, -1
# So many totals, each at most the number of components, can be multiplied without overflow.
_SAFE_PRODUCT = 128


@inlined(fastmath={"contract"})
def exponentiate(points: int, work: np.ndarray) -> None:
    """Turn each log term work[k, i] into the term over exp(work[PEAK, i]), and sum these in work[TOTAL, i].

    Taking out the largest term means that no point underflows, however far away it lies.
    """
    # One pass takes in both the first and the last component, so that two need no other.
    peak, total, first, last = work[PEAK], work[TOTAL], work[0], work[PEAK - 1]
    for i in range(points):
        larger = first[i] if first[i] > last[i] else last[i]
        peak[i], total[i] = (larger if larger > -1e300 else -1e300), 0.0
    for k in range(1, len(work) - 3):
        term = work[k]
        for i in range(points):
            peak[i] = term[i] if term[i] > peak[i] else peak[i]
    for k in range(len(work) - 2):
        term = work[k]
        for i in range(points):
            term[i] = exp_of_negative(term[i] - peak[i])
            total[i] += term[i]


@hot(fastmath=REORDER_SUMS)
def block_log_likelihood(counts: np.ndarray, work: np.ndarray) -> float:
    """The log likelihood of a block whose points occur `counts` times, after `exponentiate`."""
    peak, total = work[PEAK], work[TOTAL]
    result = 0.0
    for i in range(len(counts)):
        result += counts[i] * (peak[i] + log_of_positive(total[i]))
    return result


@hot(fastmath=REORDER_SUMS)
def unweighted_log_likelihood(points: int, work: np.ndarray) -> float:
    """The same where every count is one. A total lies between 1 and K, so many can share one log."""
    result = 0.0
    for start in range(0, points, _SAFE_PRODUCT):
        peak, total = work[PEAK, start:points], work[TOTAL, start:points]
        product = 1.0
        for i in range(min(len(total), _SAFE_PRODUCT)):
            result += peak[i]
            product *= total[i]
        result += math.log(product)
    return result
