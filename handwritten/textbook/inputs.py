"""A `Mixture`, its data and a start, checked and put in the formulas' symbols."""

import numpy as np
from numpy.typing import ArrayLike

import ppl_mixture
from handwritten.textbook.posterior import Array, LabPrior, Theta
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.spec.start import Start, read_start
from ppl_mixture.support.errors import InputError

# What draws and starts call the fields of a Theta.
NAMES = "weight", "mu", "sigma2"
# Below this, an empty component's weight can round to zero, which has no logarithm.
_LEAST_CONCENTRATION = 0.1
# As many starts as `handwritten.em` tries, for each component past the first.
_STARTS_PER_COMPONENT = 12


def covered(model: Mixture, x: ArrayLike, needs_prior: bool = True) -> tuple[Mixture, Array]:
    """The model with its default priors, and the data, which count as exact. Refuses other models."""
    if not isinstance(model, Mixture):
        raise InputError(f"The model must be a Mixture, such as Mixture(2), not a {type(model).__name__}.")
    model, x = model.for_own_sampler(), as_observations(x)
    beyond = {
        "shared_variance": model.shared_variance,
        "independent_means": model.unknown_variances and model.independent_means,
        "rounding": model.rounded,
        f"a concentration under {_LEAST_CONCENTRATION}": prior_in(model).gamma.min() < _LEAST_CONCENTRATION,
    }
    if used := [name for name, is_used in beyond.items() if is_used]:
        raise InputError(
            f"The textbook code does not cover {' or '.join(used)}. Use handwritten.gibbs, metropolis or em."
        )
    # Looked up only here, because the default priors load Numba.
    return (ppl_mixture.with_defaults(model, x) if needs_prior and model.missing_priors else model), x


def prior_in(model: Mixture) -> LabPrior:
    """The model's hyperparameters. Those that it has no use for are 1."""
    settings = "concentration", "prior_mean", "prior_precision", "variance_dof", "variance_scale"
    gamma, alpha, lam, nu, beta = (np.full(model.components, getattr(model, it) or 1.0) for it in settings)
    return LabPrior(gamma, alpha, lam, nu, beta, model.unknown_weights, model.unknown_variances)


def flat_prior(model: Mixture) -> LabPrior:
    """The improper prior under which the posterior mode is the maximum likelihood."""
    zero = np.zeros(model.components)
    return LabPrior(zero + 1, zero, zero, zero - 3, zero, model.unknown_weights, model.unknown_variances)


def rough_theta(model: Mixture, x: Array) -> Theta:
    """What the model knows, and otherwise equal components spread over the data."""
    size = model.components
    return Theta(
        np.full(size, model.weights or 1 / size),
        np.quantile(x, (np.arange(size) + 0.5) / size),
        np.full(size, model.variances or (x.var() or 1.0) / size**2),
    )


def scattered_starts(model: Mixture, x: Array) -> list[Theta]:
    """The rough guess, and others with their means on data points. They depend on the data alone."""
    rough, rng = rough_theta(model, x), np.random.default_rng(0)
    means = rng.choice(x, (_STARTS_PER_COMPONENT * (model.components - 1), model.components))
    return [rough, *(rough._replace(mu=mu) for mu in means)]


def given_starts(model: Mixture, x: Array, start: Start, chains: int) -> list[Theta]:
    """Read the means, or a dict of `mu`, `sigma2` and `weight`: for all chains, or a row for each."""
    full = model.in_full(read_start(model, start, chains, x.var()))
    return [Theta(*(full[name][chain] for name in NAMES)) for chain in range(chains)]
