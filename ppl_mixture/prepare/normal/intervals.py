"""A normal distribution within the interval that a rounded value stands for.

Everything is in the normal's standard deviations: the interval is z - half to z + half.
"""

import math

from ppl_mixture.prepare.elementary import exp_of_negative, log_of_positive, scaled_erfc
from ppl_mixture.support.compiling import inlined

# Below this `half`, a difference of two tails loses more digits (1e-11) than it costs to treat the error of
# rounding as normal, with its variance of step^2 / 12.
THIN = 1e-3
_ROOT_HALF, _ROOT_2_PI = math.sqrt(0.5), math.sqrt(2 * math.pi)


@inlined(fastmath={"contract"})
def _scaled(near: float, far: float) -> tuple[float, float, float]:
    """The probability between two edges with |near| <= far, and exp(-z^2 / 2) at each of them.

    All three are divided by the largest exp(-z^2 / 2) between the edges, so that none underflows.
    """
    at_near = 1.0 if near > 0 else exp_of_negative(-0.5 * near * near)
    at_far = at_near * exp_of_negative(-0.5 * (far - near) * (far + near))
    near_tail = 0.5 * at_near * scaled_erfc(abs(near) * _ROOT_HALF)
    far_tail = 0.5 * at_far * scaled_erfc(far * _ROOT_HALF)
    probability = (near_tail if near > 0 else 1 - near_tail) - far_tail
    # So far out that the two edges are one float, the exponent is all that counts.
    return (probability if probability > 1e-300 else 1e-300), at_near, at_far


@inlined(fastmath={"contract"})
def log_probability(z: float, half: float) -> float:
    """log P(z - half < Z < z + half)."""
    near = abs(z) - half
    return log_of_positive(_scaled(near, abs(z) + half)[0]) - (0.5 * near * near if near > 0 else 0.0)


@inlined(fastmath={"contract"})
def moments_within(z: float, half: float) -> tuple[float, float]:
    """The means of Z and of Z^2, given that Z lies in the interval."""
    if half < THIN:
        shrinkage = 1 / (1 + half * half / 3)
        return shrinkage * z, (shrinkage * z) ** 2 + 1 - shrinkage
    near, far = abs(z) - half, abs(z) + half
    probability, at_near, at_far = _scaled(near, far)
    scale = 1 / (_ROOT_2_PI * probability)
    mean = scale * (at_near - at_far)
    return (mean if z > 0 else -mean), 1 + scale * (near * at_near - far * at_far)
