"""Holding a run to the density of `pymc_model` itself, on all the data.

The samplers share their prior's arrays, their conversions and their compressed data, so a fault in one of
those would not set them apart. The declaration uses none of them.
"""

import math
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from pytensor.compile import Mode
from pytensor.graph import clone_replace

from ppl_mixture.prepare.compression import CHECKED_DRAWS, Checked, draws_to_check
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_VARIANCE, MEAN, SMALLEST_WEIGHT, to_parameters, to_states
from ppl_mixture.reference.mixture.declaration import pymc_model
from ppl_mixture.spec.mixture import Mixture

# So many points at a time stay in the processor's cache.
_CHUNK = 16_384
# Long data are checked at fewer draws: at as many as have this many terms in all, which takes 20 ms.
_TERMS = 500_000
_ONE_AT_A_TIME = threading.Lock()


def check_states(problem: Problem, states: np.ndarray, lp: np.ndarray) -> Checked:
    """`check_draws`, for a run's states shaped (chain, draw, 3, components)."""
    return check_draws(problem.model, problem.x, to_parameters(problem.model, states), lp, extremes=True)


def check_draws(
    model: Mixture, x: np.ndarray, draws: Mapping[str, np.ndarray], lp: np.ndarray, extremes: bool = False
) -> Checked:
    """Set a run's log posterior `lp` beside the declaration's, at some of its `draws`.

    The model has its whole prior and its rounding. The arrays are shaped (chain, draw, ...).
    `extremes` adds the draws at which compression is most likely to fail.
    """
    draws = {name: draws[name].reshape(lp.size, *draws[name].shape[2:]) for name in model.unknowns}
    # A weight that underflowed is stored as a larger one, and so with another density.
    rows = np.flatnonzero(
        np.reshape(draws.get("weight", np.ones(lp.size)), (lp.size, -1)).min(1) > SMALLEST_WEIGHT
    )
    states = to_states(model, draws)
    if len(rows):
        count = min(math.ceil(_TERMS / (len(x) * model.components)), CHECKED_DRAWS)
        rows = (
            rows[draws_to_check(states[rows], count)] if extremes else rows[:: math.ceil(len(rows) / count)]
        )
    exact = _log_posteriors(model, x, [[draws[name][row] for name in model.unknowns] for row in rows])
    return Checked(states[rows], lp.ravel()[rows], exact, _blur(model, len(x), states[rows], exact))


def _log_posteriors(model: Mixture, x: np.ndarray, points: list[list[np.ndarray]]) -> np.ndarray:
    log_prior, log_likelihoods = _functions(model)
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        try:
            totals = np.array([log_prior(*point) for point in points], dtype=float)
            for start in range(0, len(x), _CHUNK):
                values, counts = np.unique(x[start : start + _CHUNK], return_counts=True)
                totals += [log_likelihoods(values, *point) @ counts for point in points]
        except ParameterValueError:
            return np.full(len(points), -np.inf)
    return totals


@lru_cache(maxsize=8)
def _functions(model: Mixture) -> tuple[Any, Any]:
    """The log prior, and each value's log likelihood. Through NumPy: few calls repay no compiling."""
    declared, x = pymc_model(model, [0.0]), pt.dvector("x")
    unknowns = {declared[name]: declared[name].type(name) for name in model.unknowns}
    log_prior = sum(pm.logp(variable, value, warn_rvs=False).sum() for variable, value in unknowns.items())
    log_likelihoods = pm.logp(change_dist_size(declared["x"], x.shape), x, warn_rvs=False)
    prior, likelihood = (
        pytensor.function(
            [*data, *unknowns.values()],
            clone_replace(output, unknowns),
            mode=Mode("py", None),
            on_unused_input="ignore",
        )
        for data, output in (([], log_prior), ([x], log_likelihoods))
    )
    return prior, likelihood


def _blur(model: Mixture, n: int, states: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Sums lose their last digits, and so do the constants of a sharp prior, and means far from zero."""
    sharpness = sum(sum(getattr(model, name) or ()) for name in ("concentration", "variance_dof"))
    in_sds = (np.spacing(np.abs(states[:, MEAN])) * np.exp(-states[:, LOG_VARIANCE] / 2)).max(axis=1)
    return np.asarray(1e-10 * (np.abs(exact) + n) + 1e-13 * sharpness + 10 * np.sqrt(n) * in_sds)
