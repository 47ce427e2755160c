"""Metropolis-Hastings for a regression of any family."""

import numpy as np
import xarray as xr

from handwritten.mcmc.laplace import bumps_at
from handwritten.mcmc.method import Method
from handwritten.mcmc.sampling import sample
from handwritten.regression.posterior import target_of
from ppl_mixture.spec.regression.model import Regression, require_regression
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

_DISPERSAL = 1.5


def regression_metropolis(
    model: Regression,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
) -> xr.DataTree:
    """Sample the hand-written density, by proposals from a fitted t distribution and a random walk.

    thin  iterations to a draw; None: what warm-up finds is needed
    """
    require_regression(model)
    began, seed = cpu_seconds(), resolve_seed(seed)
    size, rng = RunSize(draws, warmup, chains), np.random.default_rng([seed, *b"metropolis"])
    centre, root = model.whitening
    target, rough_starts = target_of(model, centre, root), model.starts(size.chains, rng)

    # With many rows the rough starts are hundreds of posterior sd out, too far for a walk. Climb first.
    guess = bumps_at(lambda positions, _: target.evaluate(positions), rough_starts[:1])
    noise = rng.standard_normal(rough_starts.shape) @ np.linalg.cholesky(guess.covariances[0]).T
    near = guess.centres + _DISPERSAL * noise
    starts = np.where((target.evaluate(near) > target.evaluate(rough_starts))[:, None], near, rough_starts)

    run = sample(target, starts, size, Method(thin=thin), rng, guess)
    positions = run.trace.positions
    return model.to_tree(
        centre + positions[..., : len(centre)] @ root.T,
        np.exp(positions[..., -1]) if model.extra else None,
        size,
        {"acceptance_rate": run.trace.acceptance},
        run.settings,
        sampler="metropolis",
        seed=seed,
        cpu_seconds=cpu_seconds() - began,
    )
