"""A regression as one would declare it in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppl_mixture.spec.regression.model import Regression, require_regression

_INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": pt.exp,
    "logit": pt.sigmoid,
    "probit": lambda eta: pt.erfc(-eta / np.sqrt(2)) / 2,
    "cloglog": lambda eta: -pt.expm1(-pt.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: pt.abs(eta) ** -0.5,
    "sqrt": lambda eta: eta**2,
}


def regression_model(model: Regression) -> pm.Model:
    """Declare a regression in PyMC. This is the model that `regression_nuts` samples.

    Parameters
    ----------
    model
        The regression, with its data and prior.

    Returns
    -------
    pymc.Model
        With `beta`, the family's `sigma2`, `phi` or `kappa`, and the data `y`.

    Examples
    --------
    >>> from ppl_mixture import Regression, regression_model
    >>> model = Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]})
    >>> [variable.name for variable in regression_model(model).free_RVs]
    ['sigma2', 'beta']
    """
    require_regression(model)
    data, prior, k = model.data, model.prior, len(model.columns)

    with pm.Model(coords={"coefficient": list(model.names)}) as declared:
        extra = None
        if model.extra == "kappa":
            extra = pm.LogNormal("kappa", prior.log_kappa_mean, prior.log_kappa_sd)
        elif model.extra:
            extra = pm.InverseGamma(model.extra, prior.dof / 2, pm.Data("half_scale", prior.scale / 2))
        phi = extra if data.family.has_dispersion else 1.0
        sd = pt.sqrt(phi / pm.Data("prior_precision", prior.precision))
        beta = pm.Normal("beta", pm.Data("prior_mean", prior.mean), sd, dims="coefficient")

        eta = pm.Data("X", model.columns.T.copy()) @ beta[:k] + pm.Data("offset", data.design.offset)
        if model.link in ("sqrt", "inverse_squared"):
            pm.Potential("positive_predictor", pt.switch(pt.all(eta > 0), 0.0, -np.inf))
        if data.zero_design:
            zero_offset = pm.Data("zero_offset", data.zero_design.offset)
            extra = pm.Data("Z", model.zero_columns.T.copy()) @ beta[k:] + zero_offset

        distribution, parameters = _likelihood(model, eta, extra)
        y = pm.Data("response", model.observed.astype(float if data.family.has_dispersion else np.int64))
        repeats = data.weights if data.trials is None else data.weights / data.trials
        if data.family.has_dispersion or (repeats == 1).all():
            distribution("y", **parameters, observed=y)
        else:  # A weight on a count or an outcome says how often its row occurs.
            pm.Potential("y", pm.Data("weights", repeats) * pm.logp(distribution.dist(**parameters), y))
    return declared


def _likelihood(model: Regression, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
    """`extra` is the dispersion, kappa, or the log odds of an extra zero."""
    data, mu = model.data, _INVERSE_LINKS[model.link](eta)
    if data.family.has_dispersion:
        precision = (1.0 if (data.weights == 1).all() else pm.Data("weights", data.weights)) / extra
    match model.family:
        case "gaussian":
            return pm.Normal, {"mu": mu, "sigma": precision**-0.5}
        case "gamma":
            return pm.Gamma, {"alpha": precision, "beta": precision / mu}
        case "inverse_gaussian":
            return pm.Wald, {"mu": mu, "lam": precision}
        case "binomial" if data.trials is None:
            return pm.Bernoulli, {"p": mu}
        case "binomial":
            return pm.Binomial, {"n": pm.Data("trials", np.asarray(data.trials, dtype=np.int64)), "p": mu}
        case "poisson":
            return pm.Poisson, {"mu": mu}
        case "negative_binomial":
            return pm.NegativeBinomial, {"mu": mu, "alpha": extra}
    # PyMC's psi is the probability of a Poisson count, not of an extra zero.
    return pm.ZeroInflatedPoisson, {"psi": pt.sigmoid(-extra), "mu": mu}
