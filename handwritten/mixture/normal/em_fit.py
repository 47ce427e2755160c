"""Expectation-maximisation, for the maximum likelihood or the posterior mode."""

import math
from typing import Literal

from numpy.typing import ArrayLike

from handwritten.mixture.em_result import EMFit
from ppl_mixture.prepare.compression import uncompressed
from ppl_mixture.prepare.normal.compressing import compress
from ppl_mixture.prepare.normal.likelihood import log_likelihood
from ppl_mixture.prepare.normal.modes import AT_THE_FLOOR, MAX_ITERATIONS, TOLERANCE, Ascent, Landscape
from ppl_mixture.prepare.normal.priors import fill_priors
from ppl_mixture.prepare.normal.state import to_parameters, to_states
from ppl_mixture.prepare.panels import build_panels, moments
from ppl_mixture.prepare.problem import with_rounding
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations, require_spread
from ppl_mixture.spec.start import Start, read_start
from ppl_mixture.support.errors import number_between, one_of, whole_number

# Past these, a trace or the starts would take hundreds of megabytes.
_MOST_ITERATIONS, _MOST_STARTS = 10**7, 10_000
# In nats: ten times the error that compression may leave.
_SAME_HEIGHT = 1e-3
# BIC takes half of log n from the log likelihood for each of a component's three parameters.
_BIC_OF_A_COMPONENT = 1.5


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
    """Find the highest point of the likelihood or the posterior, by EM from many starts.

    It needs no seed: its starts depend on the data alone.

    Parameters
    ----------
    model : Mixture
        Its prior counts only for the posterior, and is set from the data where it is left open.
    x : array_like
        One column of numbers.
    objective : {"likelihood", "posterior"}
        What to maximise.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`: one run, from there, on all the data.
    starts : int, optional
        Otherwise, how many starts to try. By default 12 for each component past the first, up to 60.
    max_iterations : int
        The longest that a run may be.
    tolerance : float
        A run stops when an iteration gains less than this.

    Returns
    -------
    EMFit
        `mu`, `sigma2` and `weight`, with the `log_likelihood`, the `bic` and the objective's `trace`.

    Examples
    --------
    >>> from handwritten import em
    >>> from ppl_mixture import Mixture
    >>> em(Mixture(2), [-5.2, -4.9, -5.1, -4.8, 2.9, 3.3, 3.0, 2.8]).mu.round(3)
    array([-5.,  3.])
    """
    one_of("objective", objective, ("likelihood", "posterior"))
    max_iterations = whole_number("max_iterations", max_iterations, 1, _MOST_ITERATIONS)
    limits = max_iterations, number_between("tolerance", tolerance, 0)
    x = as_observations(x)
    model = with_rounding(model, x)
    require_spread(x)
    panels = build_panels(x, model.step)
    if objective == "posterior":
        model = fill_priors(model, x, panels)

    def highest(landscape: Landscape) -> Ascent:
        if start is not None:
            first = to_states(model, read_start(model, start, 1, moments(panels)[1]))[0]
            return landscape.ascend(uncompressed(panels), first, 0.0, *limits)
        count = None if starts is None else whole_number("starts", starts, 1, _MOST_STARTS)
        best = landscape.peaks(0.0, count)[0]
        # Climb again from the winning start, so that the trace is that of one run on one objective.
        again = landscape.ascend(compress(panels, best.state[None]), best.start, best.floor, *limits)
        in_full = max_iterations >= MAX_ITERATIONS and tolerance <= TOLERANCE
        return best if in_full and again.height < best.height - _SAME_HEIGHT else again

    landscape = Landscape(model, panels, objective)
    ascent = highest(landscape)
    if model.rounded and landscape.can_collapse:
        # A component within one step is a chance excess of one value, unless it earns its price in BIC.
        narrow = highest(Landscape(model, panels, objective, narrow=True))
        if narrow.height > ascent.height + _BIC_OF_A_COMPONENT * math.log(len(x)):
            ascent = narrow
    unknowns = to_parameters(model, ascent.state)

    fitted = log_likelihood(panels.values, panels.counts, panels.step, ascent.state)
    size = model.components
    parameters = size + landscape.prior.free_variances + (size - 1) * model.unknown_weights
    full = model.in_full(model.ordered(unknowns) if start is None else unknowns)
    floored = landscape.can_collapse and full["sigma2"].min() < AT_THE_FLOOR * ascent.floor
    return EMFit(
        **full,
        log_likelihood=fitted,
        bic=parameters * math.log(len(x)) - 2 * fitted,
        trace=ascent.objective.copy(),
        converged=bool(ascent.objective[-1] - ascent.objective[-2] < tolerance),
        variance_floor=ascent.floor if floored else None,
        model=model,
    )
