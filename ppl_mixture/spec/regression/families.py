"""The families and links by name, and the responses that each family can have."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ppl_mixture.spec.regression.variables import as_numbers, is_labels, refuse_rows
from ppl_mixture.support.errors import InputError, listed

REAL, POSITIVE, SHARES = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)


class Link(NamedTuple):
    of: Callable[[Any], Any]
    """g, in g(mu) = eta. Each side of a comparison has its own inverse."""
    means: tuple[float, float]
    """The means that it can reach."""


LINKS = {
    "identity": Link(np.positive, REAL),
    "log": Link(np.log, POSITIVE),
    "logit": Link(special.logit, SHARES),
    "probit": Link(special.ndtri, SHARES),
    "cloglog": Link(lambda mu: np.log(-np.log1p(-mu)), SHARES),
    "inverse": Link(lambda mu: np.divide(1.0, mu), REAL),
    "inverse_squared": Link(lambda mu: np.divide(1.0, np.square(mu)), POSITIVE),
    "sqrt": Link(np.sqrt, POSITIVE),
}


class ResponseFamily(NamedTuple):
    name: str
    default_link: str
    means: tuple[float, float]
    has_dispersion: bool = False
    counts: bool = False
    links: tuple[str, ...] = tuple(LINKS)
    quasi_of: str | None = None
    """A quasi family has the mean of this one and a multiple of its variance, but no likelihood."""

    @property
    def fitted_as(self) -> str:
        """The family whose likelihood the coefficients maximise."""
        return self.quasi_of or self.name

    def means_under(self, link: Link) -> tuple[float, float]:
        """The range of the means that both the family and the link allow."""
        return max(self.means[0], link.means[0]), min(self.means[1], link.means[1])

    def edges(self, link: Link) -> dict[float, float]:
        """For each end of that range, the linear predictor at which the mean reaches it."""
        with np.errstate(divide="ignore"):
            return {mean: float(link.of(mean)) for mean in self.means_under(link)}

    def require_likelihood(self, what: str, instead: str) -> None:
        if self.quasi_of:
            raise InputError(f"{what} needs a likelihood, and the {self.name} family has none. {instead}")


FAMILIES = {
    family.name: family
    for family in (
        ResponseFamily("gaussian", "identity", REAL, has_dispersion=True),
        ResponseFamily("binomial", "logit", SHARES),
        ResponseFamily("poisson", "log", POSITIVE, counts=True),
        ResponseFamily("gamma", "inverse", POSITIVE, has_dispersion=True),
        ResponseFamily("inverse_gaussian", "inverse_squared", POSITIVE, has_dispersion=True),
        ResponseFamily("negative_binomial", "log", POSITIVE, counts=True, links=("log", "sqrt", "identity")),
        ResponseFamily("zero_inflated_poisson", "log", POSITIVE, counts=True, links=("log",)),
        ResponseFamily("quasibinomial", "logit", SHARES, has_dispersion=True, quasi_of="binomial"),
        ResponseFamily("quasipoisson", "log", POSITIVE, has_dispersion=True, quasi_of="poisson"),
    )
}
GAUSSIAN = FAMILIES["gaussian"]

_OTHER_NAMES = {
    "normal": "gaussian",
    "bernoulli": "binomial",
    "logistic": "binomial",
    "negbin": "negative_binomial",
    "nb": "negative_binomial",
    "zip": "zero_inflated_poisson",
    "zeroinflated": "zero_inflated_poisson",
    "1mu2": "inverse_squared",
    "1mu": "inverse",
}
_WHOLE = 1e-7  # R's allowance for a count that was computed in floating point.
_ROUNDED_SHARE = 1e-3  # Shares are often saved to a few decimals, so their successes are whole only roughly.


def family_and_link(family: object, link: object = None) -> tuple[ResponseFamily, str]:
    """Names in any letter case and punctuation: R's inverse.gaussian and 1/mu^2 work."""
    if not isinstance(family, str) or not isinstance(link, str | None):
        raise InputError(
            f"family and link are given by name, such as 'poisson', not {family!r} and {link!r}."
        )
    found = FAMILIES[_name_among(family, tuple(FAMILIES), "The family")]
    return found, _name_among(link or found.default_link, found.links, f"The link of the {found.name} family")


@cache
def _name_among(written: str, names: tuple[str, ...], what: str) -> str:
    letters = re.sub(r"[^a-z0-9]", "", written.lower())
    for name in names:
        if name.replace("_", "") == letters or name == _OTHER_NAMES.get(letters):
            return name
    raise InputError(f"{what} must be one of {listed(names)}, not {written!r}.")


class Response(NamedTuple):
    y: np.ndarray
    """For the binomial family, the share of successes."""
    trials: np.ndarray | None = None
    labels: tuple[str, str] | None = None
    """What 0 and 1 stand for."""
    weights_are_trials: bool = False


def read_response(
    values: Any,
    name: str,
    family: ResponseFamily,
    rows: pd.Index,
    weights: np.ndarray | None = None,
    trials: np.ndarray | None = None,
) -> Response:
    """The response as numbers, once it is sure to lie in the family's range."""
    what = f"The response {name}"
    if family.fitted_as == "binomial":
        return _binomial(values, what, rows, weights, trials, whole=not family.quasi_of)
    if trials is not None or np.ndim(values) == 2:
        raise InputError(
            "Trials, or cbind(successes, failures), need family='binomial'. Fit several responses one by one."
        )
    if is_labels(values):
        raise InputError(
            f"{what} holds labels, not numbers. Two labels can be fitted with family='binomial'."
        )
    y = as_numbers(values, what, rows)
    if family.counts:
        rule = f"The {family.name} family needs counts: 0, 1, 2, ... The quasipoisson family takes fractions."
        return Response(_counts(y, what, rows, rule))
    if family.quasi_of:
        refuse_rows(y < 0, y, what, rows, f"The {family.name} family needs values of 0 or more.")
    elif family is not GAUSSIAN:
        refuse_rows(y <= 0, y, what, rows, f"The {family.name} family needs values above 0.")
    return Response(y)


def _counts(values: np.ndarray, what: str, rows: pd.Index, rule: str, slack: float = _WHOLE) -> np.ndarray:
    whole = np.rint(values)
    if np.count_nonzero(whole != np.abs(values)):
        refuse_rows((whole < 0) | (np.abs(values - whole) > slack), values, what, rows, rule)
    return whole


def _binomial(
    values: Any, what: str, rows: pd.Index, weights: np.ndarray | None, trials: np.ndarray | None, whole: bool
) -> Response:
    """Only a likelihood needs `whole` successes and trials."""

    def amounts(numbers: np.ndarray, name: str) -> np.ndarray:
        if whole:
            return _counts(numbers, name, rows, "Successes, failures and trials are counts: 0, 1, 2, ...")
        refuse_rows(numbers < 0, numbers, name, rows, "It cannot be negative.")
        return numbers

    if np.ndim(values) == 2:
        if np.shape(values)[1] != 2 or trials is not None:
            raise InputError(f"{what} must be cbind(successes, failures), with no trials beside it.")
        values, failures = (as_numbers(column, what, rows) for column in np.asarray(values).T)
        trials = values + amounts(failures, "The number of failures")
    elif is_labels(values):
        return _two_labels(values, what, rows, trials)
    y = as_numbers(values, what, rows)
    if trials is not None:
        successes, trials = amounts(y, what), amounts(trials, "The number of trials")
        refuse_rows(successes > trials, successes, what, rows, "That is more successes than trials.")
        return Response(successes / np.where(trials > 0, trials, 1), trials)
    if not whole:
        refuse_rows((y < 0) | (y > 1), y, what, rows, "It must be a share from 0 to 1, or come with trials=.")
    if not (whole and np.count_nonzero(y * y != y)):
        return Response(y)
    rule = (
        "The binomial family needs 0 or 1, two labels, successes with trials=, or shares with weights=. "
        "The quasibinomial family takes any shares."
    )
    refuse_rows((y < 0) | (y > 1) if weights is not None else y * y != y, y, what, rows, rule)
    assert weights is not None
    rule = "The weights of shares are their trials, so it must be a whole number."
    _counts(y * weights, f"{what} times its weight", rows, rule, _ROUNDED_SHARE * max(1, weights.max() / 10))
    return Response(y, _counts(weights, "The weight", rows, rule), weights_are_trials=True)


def _two_labels(labels: pd.Categorical, what: str, rows: pd.Index, trials: np.ndarray | None) -> Response:
    labels = labels.remove_unused_categories()
    if trials is not None:
        raise InputError(f"{what} holds labels, so each row is one trial. Use weights= for repeats.")
    if len(labels.categories) < 2:
        raise InputError(f"{what} is {str(labels[0])!r} in every row. The binomial family needs two labels.")
    commonest = np.argsort(-np.bincount(labels.codes), kind="stable")[:2]
    rule = (
        f"The binomial family needs two labels, and the commonest are {listed(labels.categories[commonest])}."
    )
    refuse_rows(~np.isin(labels.codes, commonest), labels, what, rows, rule)
    failure, success = map(str, labels.categories)
    return Response(labels.codes.astype(np.float64), labels=(failure, success))
