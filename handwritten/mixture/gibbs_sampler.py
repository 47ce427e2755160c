"""`gibbs`: a model's family on the Gibbs engine."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from handwritten.mcmc.method import MAX_THIN
from handwritten.mixture.gibbs_engine import run_gibbs
from handwritten.mixture.normal.density import to_run
from handwritten.mixture.normal.family import Normal
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp


def gibbs(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int = 1,
    start: Start | None = None,
    label_move: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior by Gibbs sweeps over all the data.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        One column of numbers.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws` draws, after `warmup` that it does not keep.
    seed : int, optional
        Repeats a run. Without it a fresh seed is drawn, and recorded.
    thin : int
        Sweeps to a draw, in warm-up too.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`; for all chains, or for each. By default the
        chains are dispersed around EM's fits.
    label_move : bool
        False gives nothing but sweeps: no moves between modes, and labels as they fall.

    Returns
    -------
    xarray.DataTree
        `posterior` holds `mu` and, where unknown, `sigma2` and `weight`, with like components ordered by
        mean. `sample_stats` holds `lp` and `acceptance_rate`.

    Examples
    --------
    >>> from handwritten import gibbs
    >>> from ppl_mixture import Mixture, example_data
    >>> run = gibbs(Mixture(2), example_data(), draws=200, seed=1)
    >>> run["posterior"]["mu"].shape
    (4, 200, 2)
    """
    stamp, thin = Stamp("gibbs", seed), whole_number("thin", thin, 1, MAX_THIN)
    problem = Problem.of(model, x)
    size = RunSize(draws, warmup, chains).require_room(3 * model.components + 2)
    starts = problem.starts(size.chains, stamp.rng, start)
    family = Normal.of_problem(problem, label_move, None if start is None else starts)

    states, log_likelihoods = run_gibbs(family, starts, size, thin, stamp.rng)

    settings = {"thin": thin, "label_move": bool(label_move), "start": problem.describe_start(start, starts)}
    sampled = states, log_likelihoods, np.ones_like(log_likelihoods)
    return to_run(problem, sampled, size, label_move, stamp, settings=settings)
