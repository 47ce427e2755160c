"""Generalized linear models, g(E y) = X beta + offset, by maximum likelihood."""

import warnings
from typing import Any

from handwritten.regression.fits import FitWarning
from handwritten.regression.generalized_fit import fit_generalized
from handwritten.regression.negative_binomial import fit_negative_binomial
from handwritten.regression.newton import MAX_ITERATIONS, FitOptions
from handwritten.regression.zero_inflated import fit_zero_inflated
from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.spec.regression.families import family_and_link
from ppl_mixture.support.errors import one_of, whole_number

_OWN_FITS = {"negative_binomial": fit_negative_binomial, "zero_inflated_poisson": fit_zero_inflated}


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
    """Fit a generalized linear model by maximum likelihood.

    Separation, a fit on the boundary and a failure to converge raise a `FitWarning`, and are named in the
    result's `status` and `problems`.

    Parameters
    ----------
    formula, data
        A formula and a table, or the arrays X and y. In `y ~ x | z`, z predicts the extra zeros of a
        zero-inflated model; without the bar, their probability is the same in all rows.
    family
        gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, zero_inflated_poisson,
        quasibinomial or quasipoisson. The last two have no likelihood, so their `aic` and `bic` are NaN.
    link
        identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt. The default is canonical.
    weights, trials, offset
        Column names or numbers.
    intercept
        For arrays: whether to add a column of ones.
    method
        "newton", or Fisher's "scoring".
    information
        For the standard errors: "expected", as in R, or "observed".
    start
        Coefficients to start from, in order or by name.
    max_iterations
        After this many, the fit is "not converged".

    Returns
    -------
    GeneralizedFit
        It prints as R's summary does, and has the tests, residuals and predictions.

    Examples
    --------
    >>> from handwritten import glm
    >>> fit = glm("n ~ g", {"n": [1, 3, 5, 7], "g": list("aabb")}, "poisson")
    >>> fit.ratios()["ratio"].round(2).to_dict()
    {'Intercept': 2.0, 'g[T.b]': 3.0}
    """
    kind, link = family_and_link(family, link)
    observed = one_of("method", method, ("newton", "scoring")) == "newton"
    max_iterations = whole_number("max_iterations", max_iterations, 1, 100_000)
    observed_errors = one_of("information", information, ("expected", "observed")) == "observed"
    columns = {"weights": weights, "trials": trials, "offset": offset}
    rows = make_dataset(formula, data, kind, intercept=intercept, **columns)
    fit = maximum_likelihood(rows, FitOptions(link, observed, max_iterations, observed_errors, start))
    for problem in fit.problems:
        warnings.warn(problem, FitWarning, stacklevel=2)
    return fit


def maximum_likelihood(data: Dataset, options: FitOptions) -> Any:
    fit: Any = _OWN_FITS.get(data.family.name, fit_generalized)
    return fit(data, options)
