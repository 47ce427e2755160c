"""Generalized linear models, g(E y) = X beta + offset, by maximum likelihood."""

import warnings
from typing import Any

from handwritten.regression.exponential_family import Options, fit_exponential_family
from handwritten.regression.fits import FitWarning
from handwritten.regression.negative_binomial import fit_negative_binomial
from handwritten.regression.newton import Settings
from handwritten.regression.zero_inflated import fit_zero_inflated
from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.spec.regression.families import family_and_link
from ppl_mixture.support.errors import one_of, whole_number

MAX_ITERATIONS = 200

_OWN_FITS = {"negative_binomial": fit_negative_binomial, "zero_inflated_poisson": fit_zero_inflated}
_NEWTON = Settings(observed=True, max_iterations=MAX_ITERATIONS)


def glm(
    formula: Any,
    data: Any,
    family: str = "gaussian",
    link: str | None = None,
    *,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
    method: str = "newton",
    information: str = "expected",
    start: Any = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Any:
    """Fit `glm("y ~ x + offset(log(t))", frame, family="poisson")`, or `glm(X, y, ...)` from arrays.

    family: gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, zero_inflated_poisson
        (`y ~ x | z`; without the bar, one probability of an extra zero for all rows), quasibinomial or
        quasipoisson. The last two have no likelihood, so their `aic` and `bic` are NaN.
    link: identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt. The default is canonical.
    weights, trials, offset: column names or numbers.
    method: "newton" or "scoring". information: "expected", as in R, or "observed", for the standard errors.

    Separation, a fit on the boundary and a failure to converge raise a `FitWarning`, and are named in the
    result's `status` and `problems`. A formula is Python code: never take one from an untrusted source.
    """
    kind, link = family_and_link(family, link)
    observed = one_of("method", method, ("newton", "scoring")) == "newton"
    if max_iterations is not MAX_ITERATIONS:
        max_iterations = whole_number("max_iterations", max_iterations, 1, 100_000)
    observed_information = one_of("information", information, ("expected", "observed")) == "observed"
    dataset = make_dataset(
        formula, data, kind, weights=weights, trials=trials, offset=offset, intercept=intercept
    )
    fit = maximum_likelihood(dataset, link, Settings(observed, max_iterations), observed_information, start)
    for problem in fit.problems:
        warnings.warn(problem, FitWarning, stacklevel=2)
    return fit


def maximum_likelihood(
    data: Dataset,
    link: str,
    settings: Settings = _NEWTON,
    observed_information: bool = False,
    start: Any = None,
) -> Any:
    fit: Any = _OWN_FITS.get(data.family.name, fit_exponential_family)
    return fit(data, Options(link, settings, observed_information, start))
