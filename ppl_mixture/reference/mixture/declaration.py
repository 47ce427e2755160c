"""The mixture as one would declare it in PyMC."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppl_mixture.prepare.problem import with_defaults
from ppl_mixture.prepare.rounding import on_grid_of
from ppl_mixture.reference.mixture.rounded_normal import rounded_normal
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations


def pymc_model(model: Mixture, x: ArrayLike, *, allocations: bool = False) -> pm.Model:
    """Declare the mixture as an ordinary PyMC model. Every reference fit derives its density from this.

    Rounded data have the likelihood P(x - h/2 < X < x + h/2) / h, and are simulated on their own grid.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        The observations.
    allocations : bool
        Declare each point's component as a variable `z`, instead of summing it out.

    Returns
    -------
    pm.Model
        With the variables `mu`, `sigma2` and `weight`, where unknown, and the observed `x`.

    Examples
    --------
    >>> from ppl_mixture import Mixture, pymc_model
    >>> pymc_model(Mixture(2), [-2.1, -1.7, -2.4, 2.3, 3.1, 2.6]).free_RVs
    [weight, sigma2, mu]
    """
    x = as_observations(x)
    model = with_defaults(model, x)
    setting = model.array

    with pm.Model(coords={"component": range(model.components)}) as declared:
        if model.unknown_weights:
            weight = pm.Dirichlet("weight", a=setting("concentration"), dims="component")
        else:
            weight = np.array(model.weights or [1.0])

        if not model.unknown_variances:
            sigma2 = setting("variances")
        elif model.shared_variance:
            sigma2 = pm.InverseGamma(
                "sigma2", setting("variance_dof")[0] / 2, setting("variance_scale")[0] / 2
            )
        else:
            sigma2 = pm.InverseGamma(
                "sigma2", setting("variance_dof") / 2, setting("variance_scale") / 2, dims="component"
            )

        variance_of_mu = (sigma2 if model.conjugate else 1.0) / setting("prior_precision")
        mu = pm.Normal("mu", setting("prior_mean"), sigma=variance_of_mu**0.5, dims="component")

        sigma = pm.math.sqrt(sigma2) * np.ones(model.components)  # PyMC takes standard deviations
        step = np.float64(model.step)
        rounded = rounded_normal(on_grid_of(x)) if model.rounded else None
        if allocations:
            z = pm.Categorical("z", p=weight, shape=len(x))
            if rounded:
                pm.CustomDist("x", mu[z], sigma[z], step, **rounded, observed=x)
            else:
                pm.Normal("x", mu[z], sigma=sigma[z], observed=x)
        elif rounded:
            components = pm.CustomDist.dist(mu, sigma, step, **rounded, class_name="RoundedNormal")
            pm.Mixture("x", w=weight, comp_dists=components, observed=x)
        else:
            pm.NormalMixture("x", w=weight, mu=mu, sigma=sigma, observed=x)
    return declared
