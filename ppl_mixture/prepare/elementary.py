"""exp, log and erfc as inline polynomials, right to about 1e-14.

The library versions are calls, which stop a loop over the data from using the processor's vector units.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from ppl_mixture.support.compiling import inlined

_LOG_2 = math.log(2)
_POWER_OF_TWO = tuple(Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef.tolist())
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_MANTISSA_BITS = 52
# Adding this rounds to a whole number, and leaves that number, plus the exponent bias, in the low bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS + 1023
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# (x + c) erfcx(x) is bounded and smooth in t = (x - c) / (x + c). Near this c, the fewest terms are needed.
_PIVOT = 3.75
_SCALED_ERFC = tuple(
    Chebyshev.interpolate(lambda t: 2 * _PIVOT / (1 - t) * erfcx(_PIVOT * (1 + t) / (1 - t)), 21)
    .convert(kind=Polynomial)
    .coef.tolist()
)


@inlined(fastmath={"contract"})
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, as 2^n 2^r with a small r. It never underflows to zero."""
    power = x * (1 / _LOG_2)
    power = -1000.0 if power < -1000.0 else power
    shifted = power + _ROUNDER
    r = power - (shifted - _ROUNDER)
    # The even and the odd terms apart, so that the processor can work on both at once.
    c, q = _POWER_OF_TWO, r * r
    even = (((c[8] * q + c[6]) * q + c[4]) * q + c[2]) * q + c[0]
    odd = (((c[9] * q + c[7]) * q + c[5]) * q + c[3]) * q + c[1]
    two_to_n = np.int64(np.float64(shifted).view(np.int64) << _MANTISSA_BITS).view(np.float64)
    return float((even + r * odd) * two_to_n)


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


@inlined(fastmath={"contract"})
def scaled_erfc(x: float) -> float:
    """exp(x^2) erfc(x) for x >= 0."""
    inverse = 1 / (x + _PIVOT)
    t = (x - _PIVOT) * inverse
    even = odd = 0.0
    for power in range(len(_SCALED_ERFC) - 2, -1, -2):
        even = even * (t * t) + _SCALED_ERFC[power]
        odd = odd * (t * t) + _SCALED_ERFC[power + 1]
    return float((even + t * odd) * inverse)
