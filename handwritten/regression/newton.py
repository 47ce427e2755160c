"""Newton-Raphson and Fisher scoring, with step halving: b <- b + J^-1 U until the deviance cannot fall."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handwritten.regression.normal_equations import newton_step, solve_positive

type Objective = Callable[[np.ndarray, bool], tuple[float, np.ndarray, np.ndarray]]
"""Given the parameters and whether the information is to be the observed one: deviance, score,
information."""

MAX_ITERATIONS = 200  # Newton needs ten, but scoring can crawl under a link that is not canonical.

_MAX_HALVINGS = 60  # By then a step is lost in rounding.
# Shares of the deviance: a predicted fall that is none, a rise that is rounding, and a fall too small
# to chase.
_CONVERGED, _ROUNDING, _STALLED = 1e-16, 1e-13, 1e-11
_CLEARLY_LOWER = 1e-9  # A share of the deviance too: two climbs to one peak differ by less.
_DAMPING = 1e-12  # Of the diagonal: just enough for Cholesky's factor to exist.
_LONGEST_STEP = 4.0  # In the linear predictor, whose exp then changes about 50 times.


class FitOptions(NamedTuple):
    link: str
    observed: bool = True
    """True for Newton-Raphson, False for Fisher scoring."""
    max_iterations: int = MAX_ITERATIONS
    observed_errors: bool = False
    """Whether standard errors come from the observed information, and not the expected."""
    start: Any = None


class Iteration(NamedTuple):
    theta: np.ndarray
    deviance: float
    decrement: float
    """U'J^-1 U: the squared norm of the score, in no units, and the fall in deviance that a step predicts."""
    halvings: int
    """Of the step that led here."""


class NewtonRun(NamedTuple):
    theta: np.ndarray
    deviance: float
    information: np.ndarray
    converged: bool
    last_step: np.ndarray
    singular: bool
    history: list[Iteration]


def maximise_likelihood(
    objective: Objective, theta: np.ndarray, options: FitOptions, floor: float, units: Any = None
) -> NewtonRun | None:
    """None if the start is outside the model's range. `floor` stands in for a deviance near 0.

    With `units`, no step is longer than a few of them: a likelihood with a plateau is easy to leap onto.
    """
    observed = options.observed
    deviance, score, information = objective(theta, observed)
    if not math.isfinite(deviance):
        return None
    history: list[Iteration] = []
    halvings, previous = 0, math.inf
    while True:
        (step, decrement), singular = newton_step(information, score), False
        if math.isnan(decrement):
            step, singular = _safe_step(objective(theta, False)[2] if observed else information, score)
            decrement = score.dot(step)
        history.append(Iteration(theta, deviance, decrement, halvings))
        size = abs(deviance) + floor
        if decrement <= _CONVERGED * size or previous <= decrement <= _STALLED * size:
            peak = theta if singular else theta + step
            return NewtonRun(peak, deviance, information, True, step, singular, history)
        if len(history) > options.max_iterations or not math.isfinite(decrement):
            return NewtonRun(theta, deviance, information, False, step, singular, history)

        move = step if units is None else step / max(np.linalg.norm(step * units) / _LONGEST_STEP, 1)
        for halvings in range(_MAX_HALVINGS):  # noqa: B007
            candidate = theta + move
            trial = objective(candidate, observed)
            if trial[0] <= deviance + _ROUNDING * size:  # NaN, for a mean out of range, fails this too.
                break
            move = move / 2
        else:
            return NewtonRun(
                theta, deviance, information, decrement <= _STALLED * size, step, singular, history
            )
        theta, (deviance, score, information), previous = candidate, trial, decrement


def _safe_step(expected: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, bool]:
    """Where the likelihood is not concave, a scoring step.

    Where it is flat in some direction, a damped one.
    """
    step = solve_positive(expected, score)
    if not np.isnan(step).any():
        return step, False
    return solve_positive(expected + np.diag(_DAMPING * np.abs(np.diag(expected)) + 1e-300), score), True


def best_of(*ascents: NewtonRun | None) -> NewtonRun | None:
    """The highest likelihood. A later ascent replaces one that converged only if it is clearly higher."""
    best = None
    for ascent in filter(None, ascents):
        margin = _CLEARLY_LOWER * abs(best.deviance) * (best.converged or -ascent.converged) if best else 0
        if best is None or ascent.deviance < best.deviance - margin:
            best = ascent
    return best
