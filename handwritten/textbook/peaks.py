"""The bookkeeping round EM: where to start, when to stop, and which peak to keep."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from handwritten.mixture.em_result import EMFit
from handwritten.textbook import inputs
from handwritten.textbook.em_climb import climb
from handwritten.textbook.posterior import Array, LabPrior, Theta, log_likelihood, log_posterior
from handwritten.textbook.unconstrained import to_point
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import require_spread
from ppl_mixture.spec.start import Start
from ppl_mixture.support.errors import InputError, number_between, one_of, whole_number

# In a search among many starts, a climb need only show which peak it is on.
_SEARCH_ITERATIONS, _SEARCH_TOLERANCE = 100, 1e-3
# Peaks this close in log density are taken for one. Those this far below the top hold too little to start in.
_SAME_HEIGHT, _STARTED_WITHIN = 0.1, 4.0
# A component that holds only one or two points, with a variance of its own, is a spike of the likelihood.
_FEWEST_POINTS = 2.5


def em(
    model: Mixture,
    x: ArrayLike,
    *,
    objective: Literal["likelihood", "posterior"] = "likelihood",
    start: Start | None = None,
    max_iterations: int = 3000,
    tolerance: float = 1e-7,
) -> EMFit:
    """Climb to a peak of a mixture's likelihood or posterior by EM. It needs no seed.

    Parameters
    ----------
    model, x
        As for `textbook.gibbs`.
    objective : {"likelihood", "posterior"}
        What to maximise.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`. None: the best of many starts, and like
        components come ordered by mean.
    max_iterations : int
        Stop after this many.
    tolerance : float
        Stop when an iteration gains less than this.

    Returns
    -------
    EMFit
        Its `mu`, `sigma2`, `weight`, `log_likelihood`, `bic`, `trace`, `iterations` and `converged`.

    Examples
    --------
    >>> from handwritten import textbook
    >>> from ppl_mixture import Mixture
    >>> textbook.em(Mixture(2, variances=1), [-5.5, -4.5, 4, 5, 6]).mu.round(3)
    array([-5.,  5.])
    """
    one_of("objective", objective, ("likelihood", "posterior"))
    max_iterations = whole_number("max_iterations", max_iterations, 1)
    tolerance = number_between("tolerance", tolerance, 0)
    model, x = inputs.covered(model, x, needs_prior=objective == "posterior")
    require_spread(x)
    prior = inputs.prior_in(model) if objective == "posterior" else inputs.flat_prior(model)
    if prior.gamma.min() < 1:
        raise InputError(
            "With a concentration under 1 the posterior has no mode: it is infinite at weight 0."
        )
    height = (
        partial(log_posterior, x, prior=prior) if objective == "posterior" else partial(log_likelihood, x)
    )

    if start is None:
        _, first, _ = _search(model, x, prior, height)[0]
    else:
        first = inputs.given_starts(model, x, start, 1)[0]
    theta, trace = _ascend(x, first, prior, height, max_iterations, tolerance)
    if not np.isfinite(trace[-1]):
        raise InputError(
            f"EM broke down at iteration {len(trace) - 1}: a component kept one point, or none. "
            "Give another start, or use objective='posterior' or handwritten.em."
        )
    found = dict(zip(inputs.NAMES, theta, strict=True))
    w, mu, sigma2 = (model.ordered(found) if start is None else found).values()
    fitted = float(log_likelihood(x, theta))
    bic = len(to_point(theta, prior)) * math.log(len(x)) - 2 * fitted
    converged = bool(trace[-1] - trace[-2] < tolerance)
    return EMFit(mu, sigma2, w, fitted, bic, np.array(trace), converged, None, model)


def _ascend(
    x: Array, theta: Theta, prior: LabPrior, height: Callable[[Theta], float], most: int, tolerance: float
) -> tuple[Theta, list[float]]:
    """Where EM stops, and its heights on the way. After a breakdown, the last is not finite."""
    with np.errstate(all="ignore"):
        trace, steps = [height(theta)], climb(x, theta, prior)
        for theta in islice(steps, most):
            trace.append(height(theta))
            if not trace[-1] - trace[-2] >= tolerance:
                break
    return theta, trace


def _search(
    model: Mixture, x: Array, prior: LabPrior, height: Callable[[Theta], float]
) -> list[tuple[float, Theta, Theta]]:
    """The height, start and end of many short climbs, best first. Spikes and breakdowns count as lowest."""
    climbs, can_spike = [], prior.unknown_variances and not prior.beta.any()
    for first in inputs.scattered_starts(model, x):
        end, trace = _ascend(x, first, prior, height, _SEARCH_ITERATIONS, _SEARCH_TOLERANCE)
        spike = can_spike and end.w.min() * len(x) < _FEWEST_POINTS
        climbs.append((trace[-1] if np.isfinite(trace[-1]) and not spike else -np.inf, first, end))
    return sorted(climbs, key=lambda found: -found[0])


def starts_at_peaks(model: Mixture, x: Array, prior: LabPrior, chains: int) -> list[Theta]:
    """Shared among the peaks that matter, so that R-hat shows it when chains cannot pass between them."""
    # With a weight of 0 the log odds are infinite, and a concentration of 2 keeps the peaks away from there.
    prior = prior._replace(gamma=np.maximum(prior.gamma, 2))
    (top, _, highest), *others = _search(model, x, prior, partial(log_posterior, x, prior=prior))
    peaks, last = [highest], top
    for height, _, end in others:
        if top - _STARTED_WITHIN < height < last - _SAME_HEIGHT:
            peaks, last = [*peaks, end], height
    return [peaks[chain % len(peaks)] for chain in range(chains)]
