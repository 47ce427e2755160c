"""The allocations of rounded data: each point's exact value is one more unknown."""

import math

import numpy as np

from ppl_mixture.prepare.blocks import BLOCK
from ppl_mixture.prepare.normal.em_steps import COUNT, DEVIATION, SQUARE
from ppl_mixture.prepare.normal.likelihood import fill_block
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, MEAN
from ppl_mixture.support.compiling import hot, inlined, scratch

# Where the log density falls by less than this across an interval, a uniform proposal is accepted most often.
_NEARLY_FLAT = 1.5


@hot()
def draw_exact_values(
    values: np.ndarray,
    counts: np.ndarray,
    step: float,
    state: np.ndarray,
    sums: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """`draw_allocations`, for distinct `values` that were rounded to `step` and occur `counts` times."""
    size = state.shape[1]
    work = scratch(size + 2, min(len(values), BLOCK))
    log_likelihood = 0.0
    for start in range(0, len(values), BLOCK):
        block, block_counts = values[start : start + BLOCK], counts[start : start + BLOCK]
        log_likelihood += fill_block(block, block_counts, step, state, work)
        for i in range(len(block)):
            # A value's points go to the components multinomially: each takes a share of those that are left.
            left = int(block_counts[i])
            for k in range(size):
                rest = 0.0
                for j in range(k, size):
                    rest += work[j, i]
                held = rng.binomial(left, work[k, i] / rest) if left and work[k, i] < rest else left
                left -= held
                if held:
                    sd = math.exp(0.5 * state[LOG_VARIANCE, k])
                    total, squares = _sums_within(
                        (block[i] - state[MEAN, k]) / sd, 0.5 * step / sd, held, rng
                    )
                    sums[COUNT, k] += held
                    sums[DEVIATION, k] += sd * total
                    sums[SQUARE, k] += sd * sd * squares
    return log_likelihood


@inlined()
def _sums_within(centre: float, half: float, count: int, rng: np.random.Generator) -> tuple[float, float]:
    """The sum and the sum of squares of `count` standard normal draws, truncated to centre +- half."""
    total = squares = 0.0
    for _ in range(count):
        z = truncated_normal(abs(centre) - half, abs(centre) + half, rng)
        total += z
        squares += z * z
    return (total if centre > 0 else -total), squares


@inlined()
def truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """A standard normal draw between `low` and `high`, where |low| <= high, by rejection.

    The tests are written so that NaN ends the loop.
    """
    top = max(low, 0.0)
    flat = not 0.5 * (high - top) * (high + top) > _NEARLY_FLAT
    while True:
        if flat:
            z = low + (high - low) * rng.random()
            log_ratio = -0.5 * (z - top) * (z + top)
        elif low < 0:
            z, log_ratio = rng.standard_normal(), 0.0
        else:  # in the tail, from the exponential distribution that hugs it best
            rate = 0.5 * (low + math.sqrt(low * low + 4))
            z = low + rng.standard_exponential() / rate
            log_ratio = -0.5 * (z - rate) ** 2
        dart = rng.random()
        # exp(t) >= 1 + t, which spares most draws the exponential.
        if not (z < low or z > high or (dart > 1 + log_ratio and dart > math.exp(log_ratio))):
            return z
