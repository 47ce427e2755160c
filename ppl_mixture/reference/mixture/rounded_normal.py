"""A normal variable that is seen only after rounding."""

import math
from typing import Any

import pymc as pm
import pytensor.tensor as pt

type Tensor = Any

# In standard deviations. The average density over an interval this narrow is that of any narrower one to
# 1e-11, whereas a narrower difference of tails would lose more than that.
_LEAST_HALF = 1e-5


def rounded_normal(origin: float) -> dict[str, Any]:
    """What `pm.CustomDist` needs for Normal(mu, sigma), rounded to `origin` plus a multiple of `step`."""

    def dist(mu: Tensor, sigma: Tensor, step: Tensor, size: Tensor) -> Tensor:
        return origin + step * pt.round((pm.Normal.dist(mu, sigma, size=size) - origin) / step)

    return {"dist": dist, "logp": interval_logp}


def interval_logp(value: Tensor, mu: Tensor, sigma: Tensor, step: Tensor) -> Tensor:
    """log(P(value - step/2 < X < value + step/2) / step), for X ~ Normal(mu, sigma).

    A difference of PyMC's `logcdf`s would vanish in the tails, and cost three times as much.
    """
    z, half = pt.abs(value - mu) / sigma, pt.maximum(step / (2 * sigma), _LEAST_HALF)
    near, far = z - half, z + half
    outside = near > 0  # the interval lies to one side of the mean
    # The tails beyond the two edges, each divided by exp(-near^2 / 2) / 2.
    near_tail = pt.erfcx(pt.switch(outside, near, -near) / math.sqrt(2))
    far_tail = pt.erfcx(far / math.sqrt(2)) * pt.exp(-2 * z * half)
    doubled = pt.switch(outside, near_tail - far_tail, 2 - pt.exp(-(near**2) / 2) * (near_tail + far_tail))
    return pt.log(doubled / (4 * half * sigma)) - pt.switch(outside, near**2 / 2, 0.0)
