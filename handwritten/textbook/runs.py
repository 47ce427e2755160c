"""The bookkeeping round the two samplers: chains, warm-up, thinning and the result."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from handwritten.textbook import inputs
from handwritten.textbook.gibbs_sweep import sweep
from handwritten.textbook.metropolis_walk import adapt, walk
from handwritten.textbook.peaks import starts_at_peaks
from handwritten.textbook.posterior import Array, Rng, Theta, log_posterior
from handwritten.textbook.unconstrained import log_density, rough_sd, to_point, to_theta
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.start import Start
from ppl_mixture.support.errors import InputError, number_between, whole_number
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed
from ppl_mixture.support.trees import to_tree

type Iterations = Iterator[tuple[Theta, float]]
"""The state after each iteration past warm-up, and that iteration's acceptance probability."""

# On a normal target in d dimensions, the best step is this many standard deviations over the root of d.
_BEST_STEP = 2.38
# Between the best rates in one dimension (0.44) and in many (0.234). The optimum is broad.
_ACCEPTANCE = 0.3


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
) -> xr.DataTree:
    """Sample a mixture's posterior by plain Gibbs sweeps, which seldom leave the mode that they are in.

    Parameters
    ----------
    model : Mixture
        Weights and variances may each be known or not. `shared_variance`, `independent_means` and
        `rounding` are refused: the data count as exact.
    x : array_like
        The observations.
    draws, warmup, chains : int
        Each of `chains` keeps `draws`, after `warmup` that it does not keep.
    seed : int, optional
        Repeats a run. None: a fresh one, which the run records.
    thin : int
        Sweeps to a draw, in warm-up too.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`, for all chains or a row for each. The labels
        then stay as they fall. None: EM's highest peaks, and like components come ordered by mean.

    Returns
    -------
    xarray.DataTree
        The draws, with `lp` and `acceptance_rate`, as `handwritten.gibbs` returns them.

    Examples
    --------
    >>> from handwritten import textbook
    >>> from ppl_mixture import Mixture
    >>> model = Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1)
    >>> x = model.simulate(500, mu=[-2, 3], seed=1).x
    >>> run = textbook.gibbs(model, x, draws=200, warmup=50, seed=1)
    >>> run["posterior"]["mu"].mean(["chain", "draw"]).round().values
    array([-2.,  3.])
    """
    model, x = inputs.covered(model, x)
    size, prior = RunSize(draws, warmup, chains), inputs.prior_in(model)

    def chain(theta: Theta, rng: Rng) -> Iterations:
        for _ in range(size.warmup * thin):
            theta = sweep(x, theta, prior, rng)
        while True:
            theta = sweep(x, theta, prior, rng)
            yield theta, 1.0

    return _sample("gibbs", chain, model, x, size, seed, thin, start, {})


def metropolis(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
    start: Start | None = None,
    proposal_variance: float | None = None,
    target_acceptance: float | None = None,
    power: float = 1.0,
) -> xr.DataTree:
    """Sample a mixture's posterior by a random walk that moves all the unknowns at once.

    Parameters
    ----------
    model, x, draws, warmup, chains, seed, start
        As for `textbook.gibbs`.
    thin : int, optional
        Iterations to a draw, in warm-up too. None: one for each unknown, since a walk slows as they are
        added; but 1 with either of the next two options.
    proposal_variance : float, optional
        Steps of N(0, proposal_variance I) on the means, log variances and log odds of the weights.
        None: steps in proportion to a rough posterior sd, whose length warm-up tunes.
    target_acceptance : float, optional
        The acceptance rate that warm-up tunes the step to. None: 0.3, or with a `proposal_variance`,
        no tuning.
    power : float
        Sample the posterior to this power, if only the means are unknown. Unless it is 1, the draws are
        not the posterior's.

    Returns
    -------
    xarray.DataTree
        The draws, with `lp` and `acceptance_rate`. The record's `step_sd` is the first chain's step.

    Examples
    --------
    >>> from handwritten import textbook
    >>> from ppl_mixture import Mixture
    >>> model = Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1)
    >>> x = model.simulate(500, mu=[-2, 3], seed=1).x
    >>> run = textbook.metropolis(model, x, draws=500, warmup=200, seed=1)
    >>> run["posterior"]["mu"].mean(["chain", "draw"]).round().values
    array([-2.,  3.])
    """
    model, x = inputs.covered(model, x)
    size, prior, rough = RunSize(draws, warmup, chains), inputs.prior_in(model), inputs.rough_theta(model, x)
    power = number_between("power", power, 0)
    if power != 1 and model.unknowns != ["mu"]:
        raise InputError(
            "The textbook code takes a power only where weights and variances are known: their priors "
            "can be improper at another. Use handwritten.metropolis."
        )
    if proposal_variance is not None:
        proposal_variance = number_between("proposal_variance", proposal_variance, 0)
    goal = _ACCEPTANCE if proposal_variance is None else None
    if target_acceptance is not None:
        goal = number_between("target_acceptance", target_acceptance, 0, 1)
    settings: dict[str, Any] = {
        "proposal_variance": proposal_variance,
        "target_acceptance": goal,
        "power": power,
    }
    if thin is None:
        thin = len(to_point(rough, prior)) if proposal_variance is None and target_acceptance is None else 1
    log_pi = partial(log_density, x=x, known=rough, prior=prior)

    def chain(theta: Theta, rng: Rng) -> Iterations:
        u = to_point(theta, prior)
        if proposal_variance is None:
            # A step that depended on the user's start would not leave the posterior invariant.
            zeta = rough_sd(len(x), theta if start is None else rough, prior) * _BEST_STEP / math.sqrt(len(u))
        else:
            zeta = np.full(len(u), math.sqrt(proposal_variance))
        if goal is None:
            burn_in = size.warmup * thin
        else:
            burn_in, tuning = 0, adapt(log_pi, u, zeta, goal, rng, power)
            for _ in range(size.warmup * thin):
                u, zeta = next(tuning)
        settings.setdefault("step_sd", zeta.tolist())
        for point, r in islice(walk(log_pi, u, zeta, rng, power), burn_in, None):
            yield to_theta(point, rough, prior), r

    return _sample("metropolis", chain, model, x, size, seed, thin, start, settings)


def _sample(
    name: str,
    chain: Callable[[Theta, Rng], Iterations],
    model: Mixture,
    x: Array,
    size: RunSize,
    seed: int | None,
    thin: int,
    start: Start | None,
    settings: dict[str, Any],
) -> xr.DataTree:
    """Run each chain from its start, and label the draws."""
    began, seed, thin = time.process_time(), resolve_seed(seed), whole_number("thin", thin, 1)
    size.require_room(3 * model.components + 2)
    prior = inputs.prior_in(model)
    if start is None:
        starts = starts_at_peaks(model, x, prior, size.chains)
    else:
        starts = inputs.given_starts(model, x, start, size.chains)
    thetas = np.empty((size.chains, size.draws, 3, model.components))
    lp, acceptance = np.empty((2, size.chains, size.draws))
    generators = np.random.default_rng([seed, *b"textbook", *name.encode()]).spawn(size.chains)
    # A wild proposal overflows, and is refused.
    with np.errstate(all="ignore"):
        for c, rng in enumerate(generators):
            for d, (theta, r) in enumerate(islice(chain(starts[c], rng), thin - 1, size.draws * thin, thin)):
                thetas[c, d], acceptance[c, d] = theta, r
                stayed = d > 0 and (thetas[c, d] == thetas[c, d - 1]).all()
                lp[c, d] = lp[c, d - 1] if stayed else log_posterior(x, theta, prior)

    def unknowns(values: Array) -> dict[str, Array]:
        return {name: values[..., inputs.NAMES.index(name), :] for name in model.unknowns}

    first = (
        None if start is None else {name: rows.tolist() for name, rows in unknowns(np.array(starts)).items()}
    )
    return to_tree(
        model.ordered(unknowns(thetas)) if start is None else unknowns(thetas),
        stats={"lp": lp, "acceptance_rate": acceptance},
        observed={"x": x},
        dims={name: ["component"] for name in model.unknowns},
        record={
            "sampler": f"textbook {name}",
            "seed": seed,
            "settings": asdict(size) | settings | {"thin": thin, "start": first, "label_move": False},
            "mixture": model.to_dict(),
            "cpu_seconds": time.process_time() - began,
        },
    )
