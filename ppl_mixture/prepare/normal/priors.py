"""Weak default priors for normal components, which follow the data's units."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl_mixture.prepare.normal.modes import HEALTHY_COUNT, Landscape, rounding_variance
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT
from ppl_mixture.prepare.panels import Panels, moments
from ppl_mixture.prepare.rounding import find_step
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import require_spread

# Under the prior, a mean varies this many times as much as the data do.
_MEAN_VARIANCE_RATIO = 10
# The fewest whole degrees of freedom that give a variance a finite prior mean.
_VARIANCE_DOF = 3.0
# In squared steps of the rounding: it puts the prior's median sd at half a step. Narrower components can
# hardly be told apart, so a spare one would take any such width that the prior suggests.
_LEAST_SCALE = 0.6


def fill_priors(model: Mixture, x: np.ndarray, panels: Panels) -> Mixture:
    missing = model.missing_priors
    if set(missing) <= {"concentration", "variance_dof"}:
        mean = variance = 1.0  # not used
    else:
        require_spread(panels.values)
        mean, variance = moments(panels)
    needs_width = "variance_scale" in missing or (model.conjugate and "prior_precision" in missing)
    width = 1.0
    if needs_width:
        # The data's own step counts for rounding=0 too, so that a sampler of either kind gets one prior.
        least = _LEAST_SCALE * max(model.step, find_step(x)) ** 2
        width = max(_narrowest_variance(model, panels, variance), least)
    defaults: dict[str, Any] = {
        "concentration": 1.0,
        "prior_mean": mean,
        "prior_precision": (width if model.conjugate else 1.0) / (_MEAN_VARIANCE_RATIO * variance),
        "variance_dof": _VARIANCE_DOF,
        # More degrees of freedom make the prior sharper. They must not also move it toward zero.
        "variance_scale": width * np.maximum(np.divide(model.variance_dof or 0, _VARIANCE_DOF), 1),
    }
    return replace(model, **{name: defaults[name] for name in missing})


def _narrowest_variance(model: Mixture, panels: Panels, variance: float) -> float:
    """How wide a component is, which the variance of all the data overstates when clusters lie far apart."""
    # The values count as exact here, so that the rounding does not change the prior.
    panels = panels._replace(step=0.0)
    free = Mixture(model.components, shared_variance=model.shared_variance)
    state = Landscape(free, panels, "likelihood").peaks(within=0.0)[0].state
    variances = np.exp(state[LOG_VARIANCE])
    healthy = panels.tree["count"][0] * np.exp(state[LOG_WEIGHT]) >= HEALTHY_COUNT
    narrowest = variances[healthy].min() if healthy.any() else variance / model.components**2
    return float(max(narrowest, rounding_variance(panels)))
