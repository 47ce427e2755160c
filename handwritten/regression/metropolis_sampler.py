"""Metropolis-Hastings for a regression of any family."""

import numpy as np
import xarray as xr

from handwritten.mcmc.laplace import bumps_at
from handwritten.mcmc.method import Method
from handwritten.mcmc.sampling import sample
from handwritten.regression.posterior import target_of
from ppl_mixture.spec.regression.model import DISPERSAL, Regression, require_regression
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed


def regression_metropolis(
    model: Regression,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
) -> xr.DataTree:
    """Sample a regression's hand-written density, by proposals from a fitted t and a random walk.

    Parameters
    ----------
    model
        A `Regression` of any family.
    draws, warmup, chains
        The draws kept from each chain, the iterations discarded before them, and the number of chains.
    seed
        None picks one, which the run records.
    thin
        Iterations to a draw. None: as many as the warm-up finds are needed.

    Returns
    -------
    xarray.DataTree
        The draws of `beta`, and of the family's `sigma2`, `phi` or `kappa`.

    Examples
    --------
    >>> from handwritten import regression_metropolis
    >>> from ppl_mixture import Regression
    >>> model = Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]}, "poisson")
    >>> regression_metropolis(model, draws=100, chains=2, seed=1)["posterior"]["beta"].shape
    (2, 100, 2)
    """
    require_regression(model)
    began, seed = cpu_seconds(), resolve_seed(seed)
    size, rng = RunSize(draws, warmup, chains), np.random.default_rng([seed, *b"metropolis"])
    centre, root = model.whitening
    target, rough_starts = target_of(model, centre, root), model.starts(size.chains, rng)

    # With many rows the rough starts are hundreds of posterior sd out, too far for a walk. Climb first.
    guess = bumps_at(target, rough_starts[:1])
    noise = rng.standard_normal(rough_starts.shape) @ np.linalg.cholesky(guess.covariances[0]).T
    near = guess.centres + DISPERSAL * noise
    starts = np.where((target.evaluate(near) > target.evaluate(rough_starts))[:, None], near, rough_starts)

    run = sample(target, starts, size, Method(thin=thin), rng, guess)
    positions, stats = run.trace.positions, {"acceptance_rate": run.trace.acceptance}
    beta = centre + positions[..., : len(centre)] @ root.T
    extra = np.exp(positions[..., -1]) if model.extra else None
    record = {"sampler": "metropolis", "seed": seed, "settings": run.settings}
    return model.to_tree(beta, extra, size, stats, **record, cpu_seconds=cpu_seconds() - began)
