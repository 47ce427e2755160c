"""exp and log as inline polynomials, right to about 1e-15.

The library versions are calls, which stop a loop over the data from using the processor's vector units.
"""

import math

import numpy as np

from ppl_mixture.prepare.compiling import inlined

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_MANTISSA_BITS = 52
# Adding this rounds to a whole number, and leaves that number, plus the exponent bias, in the low bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS + 1023
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined(fastmath={"contract"})
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, as 2^n exp(r) with a small r. It never underflows to zero."""
    x = max(x, -700.0)
    shifted = x * (1 / _LOG_2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LOG_2
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return float(series * np.int64(np.float64(shifted).view(np.int64) << _MANTISSA_BITS).view(np.float64))


@inlined(fastmath={"contract"})
def log_of_positive(x: float) -> float:
    """log(x) for an ordinary positive x, as n log 2 + 2 atanh((m - 1) / (m + 1)) with m near 1."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    m = np.int64(bits - (n << _MANTISSA_BITS)).view(np.float64)
    s = (m - 1) / (m + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return float(np.int32(n) * _LOG_2 + s * series)
