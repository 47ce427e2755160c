"""A mixture's parameters and prior, in the form that compiled code takes.

A *state* is an array of three rows (MEAN, LOG_VARIANCE, LOG_WEIGHT) with a column per component.
Known parameters have their row too. Logs keep weights such as 1e-400 apart from zero.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import inlined

MEAN, LOG_VARIANCE, LOG_WEIGHT = range(3)
# Stored weights stay above zero, so that their logs and densities are finite.
SMALLEST_WEIGHT = 1e-300
# An empty component's scales can be vast. On the log scale, noise with an sd of one is dispersed enough.
LARGEST_SDS = np.array([[np.inf], [1.0], [1.0]])

_SETTINGS = {
    "gamma": "concentration",
    "alpha": "prior_mean",
    "lam": "prior_precision",
    "nu": "variance_dof",
    "beta": "variance_scale",
}
_COMPONENT = np.dtype([(name, float) for name in (*_SETTINGS, "log_variance", "log_weight")], align=True)


class Prior(NamedTuple):
    components: np.ndarray
    """A record per component: gamma, alpha, lam, nu, beta, and the known log_variance and log_weight."""
    unknown_weights: bool
    free_variances: int
    """How many variances are unknown: none, one that all share, or one per component."""
    shared_variance: bool
    conjugate: bool
    log_constant: float
    """The sum of the normalising constants."""


def prior_of(model: Mixture) -> Prior:
    """Settings that the model leaves open, or has no use for, are 1."""
    size = model.components
    components = np.zeros(size, _COMPONENT)
    for symbol, setting in _SETTINGS.items():
        components[symbol] = getattr(model, setting) or 1.0
    components["log_variance"] = np.log(model.variances or 1.0)
    components["log_weight"] = np.log(model.weights or 1 / size)
    free_variances = (1 if model.shared_variance else size) * model.unknown_variances

    constant = 0.5 * np.log(components["lam"] / (2 * np.pi)).sum()
    for part in components[:free_variances]:
        constant += part["nu"] / 2 * math.log(part["beta"] / 2) - math.lgamma(part["nu"] / 2)
    if model.unknown_weights:
        constant += math.lgamma(components["gamma"].sum()) - sum(map(math.lgamma, components["gamma"]))
    flags = model.unknown_weights, free_variances, model.shared_variance, model.conjugate
    return Prior(components, *flags, float(constant))


def to_states(model: Mixture, parameters: Mapping[str, ArrayLike]) -> np.ndarray:
    """States shaped (..., 3, components), from `mu` and, where unknown, `sigma2` and `weight`."""
    full = model.in_full(parameters)
    states = np.empty((*full["mu"].shape[:-1], 3, model.components))
    states[..., MEAN, :] = full["mu"]
    with np.errstate(divide="ignore", invalid="ignore"):
        states[..., LOG_VARIANCE, :] = np.log(full["sigma2"])
        states[..., LOG_WEIGHT, :] = np.log(np.where(full["weight"] == 0, SMALLEST_WEIGHT, full["weight"]))
    return states


def to_parameters(model: Mixture, states: np.ndarray) -> dict[str, np.ndarray]:
    """The reverse of `to_states`."""
    parameters = {"mu": states[..., MEAN, :].copy()}
    if model.unknown_variances:
        columns = 0 if model.shared_variance else slice(None)
        parameters["sigma2"] = np.exp(states[..., LOG_VARIANCE, columns])
    if model.unknown_weights:
        parameters["weight"] = np.clip(np.exp(states[..., LOG_WEIGHT, :]), SMALLEST_WEIGHT, 1.0)
    return parameters


def merged(model: Mixture, state: np.ndarray, emptied: int, kept: int) -> np.ndarray:
    """The `kept` component takes the points of both. The `emptied` one is left as it was."""
    both, result = state[:, [emptied, kept]], state.copy()
    total = np.logaddexp(*both[LOG_WEIGHT])
    shares = np.exp(both[LOG_WEIGHT] - total)
    result[MEAN, kept] = shares @ both[MEAN]
    if model.unknown_variances:
        squares = np.exp(both[LOG_VARIANCE]) + (both[MEAN] - result[MEAN, kept]) ** 2
        result[LOG_VARIANCE, kept] = np.log(shares @ squares)
    if model.unknown_weights:
        result[LOG_WEIGHT, kept] = total
    return result


def relabelled(model: Mixture, state: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Component k takes the unknowns of component order[k]. Known weights and variances stay put."""
    moved = state.copy()
    for row, unknown in enumerate((True, model.unknown_variances, model.unknown_weights)):
        if unknown:
            moved[row] = state[row, order]
    return moved


@inlined()
def natural_scale(state: np.ndarray, row: int, k: int, prior: Prior, n: float) -> float:
    """Roughly the posterior sd of state[row, k], were the `n` allocations known. Zero for what is known."""
    part, weight = prior.components[k], math.exp(state[LOG_WEIGHT, k])
    if row == MEAN:
        precision = math.exp(-state[LOG_VARIANCE, k])
        return 1 / math.sqrt(n * weight * precision + part.lam * (precision if prior.conjugate else 1.0))
    if row == LOG_VARIANCE:
        count = n if prior.shared_variance else n * weight
        return math.sqrt(2 / (count + part.nu)) if prior.free_variances else 0.0
    return 1 / math.sqrt(n * weight + min(part.gamma, part.gamma**2)) if prior.unknown_weights else 0.0


def perturbed(states: np.ndarray, sds: np.ndarray, prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """The states plus normal noise, with a shared variance still shared, and weights that sum to one."""
    moved: np.ndarray = states + sds * rng.standard_normal(states.shape)
    if prior.shared_variance:
        moved[:, LOG_VARIANCE] = moved[:, LOG_VARIANCE, :1]
    if prior.unknown_weights:
        moved[:, LOG_WEIGHT] -= np.logaddexp.reduce(moved[:, LOG_WEIGHT], axis=1, keepdims=True)
    return moved
