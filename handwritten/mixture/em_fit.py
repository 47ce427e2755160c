"""Expectation-maximisation, for the maximum likelihood or the posterior mode."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.prepare.compression import compress, uncompressed
from ppl_mixture.prepare.defaults import fill_priors, with_rounding
from ppl_mixture.prepare.likelihood import log_likelihood
from ppl_mixture.prepare.modes import MAX_ITERATIONS, TOLERANCE, Ascent, Landscape
from ppl_mixture.prepare.panels import build_panels
from ppl_mixture.prepare.problem import Start, start_states
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, order_by_mean
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations, require_spread
from ppl_mixture.support.errors import InputError, number_between, whole_number


@dataclass(frozen=True, eq=False)
class EMFit:
    """Each parameter has an entry per component, known and shared ones too."""

    mu: np.ndarray
    sigma2: np.ndarray
    weight: np.ndarray
    log_likelihood: float
    """Of all the data."""
    bic: float
    trace: np.ndarray
    """The objective at the start and after each iteration: the log likelihood, or the log posterior."""
    converged: bool
    variance_floor: float | None
    """The limit that kept a variance from collapsing onto a few points, if one had to."""
    model: Mixture

    @property
    def iterations(self) -> int:
        return len(self.trace) - 1


def em(
    model: Mixture,
    x: ArrayLike,
    *,
    objective: Literal["likelihood", "posterior"] = "likelihood",
    start: Start | None = None,
    starts: int | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> EMFit:
    """The best fit that EM finds. It needs no seed: its starts depend on the data alone.

    start      the means, or a dict of `mu`, `sigma2` and `weight`: one run, from there, on all the data
    starts     otherwise, how many starts to try; None: 12 for each component past the first
    tolerance  stop when an iteration gains less than this
    """
    if objective not in ("likelihood", "posterior"):
        raise InputError(f"objective must be 'likelihood' or 'posterior', not {objective!r}.")
    limits = (
        whole_number("max_iterations", max_iterations, 1, 10**7),
        number_between("tolerance", tolerance, 0),
    )
    x = as_observations(x)
    model = with_rounding(model, x)
    require_spread(x)
    panels = build_panels(x, model.step)
    if objective == "posterior":
        model = fill_priors(model, x, panels)

    def highest(landscape: Landscape) -> Ascent:
        if start is not None:
            return landscape.ascend(
                uncompressed(panels), start_states(model, panels, start, 1)[0], 0.0, *limits
            )
        best = landscape.peaks(0.0, None if starts is None else whole_number("starts", starts, 1, 10_000))[0]
        # Climb again from the winning start, so that the trace is that of one run on one objective.
        again = landscape.ascend(compress(panels, best.state[None]), best.start, best.floor, *limits)
        in_full = max_iterations >= MAX_ITERATIONS and tolerance <= TOLERANCE
        return best if in_full and again.height < best.height - 1e-3 else again

    landscape = Landscape(model, panels, objective)
    ascent = highest(landscape)
    if model.rounded and landscape.can_collapse:
        # A component within one step is a chance excess of one value, unless it earns its price in BIC.
        narrow = highest(Landscape(model, panels, objective, narrow=True))
        if narrow.height > ascent.height + 1.5 * math.log(len(x)):
            ascent = narrow
    state = ascent.state if start is not None else order_by_mean(ascent.state[None].copy(), model.kinds())[0]

    fitted = log_likelihood(panels.values, panels.counts, panels.step, state)
    parameters = (
        model.components + landscape.prior.free_variances + (model.components - 1) * model.unknown_weights
    )
    sigma2 = np.exp(state[LOG_VARIANCE]) if model.unknown_variances else model.array("variances")
    return EMFit(
        mu=state[MEAN],
        sigma2=sigma2,
        weight=np.exp(state[LOG_WEIGHT]),
        log_likelihood=fitted,
        bic=parameters * math.log(len(x)) - 2 * fitted,
        trace=ascent.objective.copy(),
        converged=bool(ascent.objective[-1] - ascent.objective[-2] < tolerance),
        variance_floor=ascent.floor
        if landscape.can_collapse and sigma2.min() < 1.001 * ascent.floor
        else None,
        model=model,
    )
