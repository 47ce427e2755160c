"""The exact posterior of a small data set, by summing over every allocation of its points.

Given the allocations the priors are conjugate, so the posterior is a finite mixture of known
distributions. This uses SciPy alone, and none of the samplers' code.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

from ppl_mixture.prepare.problem import with_defaults
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.seeds import resolve_seed

# So many take a second or two, and a few hundred megabytes.
MAX_ALLOCATIONS = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Enumeration:
    """Arrays have a row per allocation and a column per component.

    Labels are the model's own, never ordered.
    """

    model: Mixture
    log_evidence: float
    """The log marginal likelihood."""
    probabilities: np.ndarray
    counts: np.ndarray
    centres: np.ndarray
    """Given the allocations and the variance, mu_k ~ N(centres, sigma2_k / strengths)."""
    strengths: np.ndarray
    dofs: np.ndarray
    """Where unknown, sigma2_k ~ InverseGamma(dofs / 2, squares / 2)."""
    squares: np.ndarray

    def cdf(self, name: str, component: int, value: float) -> float:
        """P(name[component] <= value), for `mu`, `sigma2` or `weight`."""
        if name not in self.model.unknowns:
            raise InputError(f"{name!r} is not among this model's unknowns, {self.model.unknowns}.")
        k = whole_number("component", component, 0, self.model.components - 1)
        centre, strength, dof, squares = (
            array[:, k] for array in (self.centres, self.strengths, self.dofs, self.squares)
        )
        if name == "weight":
            alphas = self.model.array("concentration") + self.counts
            given = stats.beta(alphas[:, k], alphas.sum(axis=1) - alphas[:, k])
        elif name == "sigma2":
            given = stats.invgamma(dof / 2, scale=squares / 2)
        elif self.model.unknown_variances:
            given = stats.t(dof, centre, np.sqrt(squares / dof / strength))
        else:
            given = stats.norm(centre, np.sqrt(self.model.array("variances")[k] / strength))
        return float(self.probabilities @ given.cdf(value))

    def sample(self, draws: int = 2000, chains: int = 4, seed: int | None = None) -> dict[str, np.ndarray]:
        """Independent draws from the posterior, in the form that `compare` takes."""
        model, rng = self.model, np.random.default_rng([resolve_seed(seed), *b"exact"])
        shape = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
        rows = rng.choice(len(self.probabilities), size=shape, p=self.probabilities)
        result = {}
        if model.unknown_variances:
            free = slice(1 if model.shared_variance else None)
            sigma2 = self.squares[rows, free] / rng.chisquare(self.dofs[rows, free])
            result["sigma2"] = sigma2[..., 0] if model.shared_variance else sigma2
        else:
            sigma2 = model.array("variances")
        if model.unknown_weights:
            gammas = rng.gamma(model.array("concentration") + self.counts[rows])
            result["weight"] = gammas / gammas.sum(axis=-1, keepdims=True)
        return {"mu": rng.normal(self.centres[rows], np.sqrt(sigma2 / self.strengths[rows]))} | result


def enumerate_posterior(model: Mixture, x: ArrayLike) -> Enumeration:
    """Compute the exact posterior and evidence, by summing over all K^n allocations of the points.

    Parameters
    ----------
    model : Mixture
        With neither `independent_means` nor a rounding. Priors that it leaves open are set from the data.
    x : array_like
        So few values that there are at most 2 million allocations.

    Returns
    -------
    Enumeration
        With `log_evidence`, `cdf`, and `sample` for draws to `compare` with.

    Examples
    --------
    >>> from comparisons import enumerate_posterior
    >>> from ppl_mixture import Mixture
    >>> exact = enumerate_posterior(Mixture(2), [-2.9, -2.1, -1.7, 2.3, 3.1])
    >>> round(exact.cdf("weight", 0, 0.5), 6)  # the two labels are alike
    0.5
    """
    x = as_observations(x)
    model = with_defaults(model, x)
    size, n = model.components, len(x)
    if model.unknown_variances and model.independent_means:
        raise InputError(
            "With independent_means the prior is not conjugate, so there is no exact posterior to enumerate."
        )
    if model.rounded:
        raise InputError(
            f"The data are rounded to steps of {model.step:g}, and no prior is conjugate to intervals, so "
            "there is no exact posterior to enumerate. Give the model rounding=0 to take the values as exact."
        )
    if n * np.log(size) > np.log(MAX_ALLOCATIONS):
        raise InputError(
            f"{n:,} points have {size}^{n} allocations, past the limit of {MAX_ALLOCATIONS:,}. "
            "Use fewer points."
        )

    # Start from the prior, and let each point in turn join each component.
    strength = model.array("prior_precision") * (1.0 if model.unknown_variances else model.array("variances"))
    counts, centres, squares = np.zeros((1, size)), model.array("prior_mean")[None], np.zeros((1, size))
    joins = np.eye(size)[:, None, :]
    for point in x:
        gain = joins / (strength + counts + 1)
        added = gain * (strength + counts) * (point - centres) ** 2
        updated = counts + joins, centres + gain * (point - centres), squares + added
        counts, centres, squares = (array.reshape(-1, size) for array in updated)

    log_terms = 0.5 * np.log(strength / (strength + counts)).sum(axis=1) - n / 2 * np.log(2 * np.pi)
    dofs = counts
    if model.unknown_variances:
        nu, beta = model.array("variance_dof"), model.array("variance_scale")
        if model.shared_variance:
            dofs, squares = (array.sum(axis=1, keepdims=True) for array in (counts, squares))
        dofs, squares = nu + dofs, beta + squares
        parts = _log_gamma_integral(dofs / 2, squares / 2) - _log_gamma_integral(nu / 2, beta / 2)
        log_terms += parts[:, 0] if model.shared_variance else parts.sum(axis=1)
    else:
        sigma2 = model.array("variances")
        log_terms -= 0.5 * (counts * np.log(sigma2) + squares / sigma2).sum(axis=1)
    if model.unknown_weights:
        gamma = model.array("concentration")
        log_terms += np.sum(gammaln(gamma + counts) - gammaln(gamma), axis=1)
        log_terms -= gammaln(gamma.sum() + n) - gammaln(gamma.sum())
    else:
        log_terms += counts @ np.log(model.weights or [1.0])
    log_evidence, probabilities = float(logsumexp(log_terms)), softmax(log_terms)
    return Enumeration(model, log_evidence, probabilities, counts, centres, strength + counts, dofs, squares)


def _log_gamma_integral(shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The log of the integral of t^(shape - 1) exp(-rate t)."""
    return np.asarray(gammaln(shape) - shape * np.log(rate))
