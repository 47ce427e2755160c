"""Random-walk Metropolis, on any log density log_pi, with steps of N(0, zeta^2)."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from handwritten.textbook.posterior import Array, Pair, Rng

type LogPi = Callable[[Array], float]
type Walk = Iterator[tuple[Array, float]]


def acceptance_probability(log_new: float, log_old: float, a: float = 1) -> float:
    """min(1, (pi(new) / pi(old))^a). An undefined density is refused."""
    log_ratio = a * (log_new - log_old)
    return 0.0 if np.isnan(log_ratio) else np.exp(min(0.0, log_ratio))


def walk(log_pi: LogPi, theta: Array, zeta: Array, rng: Rng, a: float = 1) -> Walk:
    """After each iteration, yield where the chain is, and r."""
    log_old = log_pi(theta)
    while True:
        proposal = theta + zeta * rng.standard_normal(len(theta))
        log_new = log_pi(proposal)
        r = acceptance_probability(log_new, log_old, a)
        if rng.random() < r:
            theta, log_old = proposal, log_new
        yield theta, r  # after a refusal too: the same point again


def adapt(log_pi: LogPi, theta: Array, zeta: Array, goal: float, rng: Rng, a: float) -> Iterator[Pair]:
    """After each iteration of warm-up, yield where the chain is, and zeta."""
    for t in count(1):
        theta, r = next(walk(log_pi, theta, zeta, rng, a))
        gain = 2 / (t + 4) ** 0.6  # it dies away, but slowly enough to reach any zeta
        zeta = zeta * np.exp(gain * (r - goal))
        yield theta, zeta
