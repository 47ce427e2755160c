"""Metropolis-Hastings for the mixture, with the allocations summed out."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from handwritten.mcmc.method import Method
from handwritten.mcmc.sampling import Sample, sample
from handwritten.mixture.coordinates import Coordinates
from handwritten.mixture.density import check_against_all_data, log_priors
from ppl_mixture.prepare.compression import Checked, Compressed, run_guarded
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.prepare.state import order_by_mean
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

# On the hottest rung of a ladder, all the data together weigh as much as this share of one point.
_HOTTEST_POINTS = 0.05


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
    label_move: bool = True,
    proposal_variance: float | None = None,
    target_acceptance: float | None = None,
    power: float = 1.0,
    tempering: bool = False,
    compress: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior by Metropolis-Hastings.

    By default most proposals come from a t distribution that warm-up fits, and the rest are local
    moves and moves between modes. Either of the next two options gives a plain random walk instead.

    proposal_variance  steps of N(0, proposal_variance I) on the means, log variances and log weights
    target_acceptance  steps that warm-up tunes to this acceptance rate
    thin               iterations to a draw; None: what warm-up finds is needed, or 1 for a plain walk
    start              the means, or a dict of `mu`, `sigma2` and `weight`; None: around EM's fits
    label_move         False leaves out the moves between modes, and the labels as they fall
    power              sample the posterior to this power (the likelihood alone, if variances are
                       unknown). Unless it is 1, the draws are not the posterior's
    tempering          parallel tempering, for modes that nothing else connects
    compress           False uses every data point at every iteration
    """
    began, seed = cpu_seconds(), resolve_seed(seed)
    size, problem = RunSize(draws, warmup, chains), Problem.of(model, x)
    fitted = proposal_variance is None and target_acceptance is None
    hottest = _HOTTEST_POINTS / len(problem.x) if tempering else None
    method = Method(fitted, proposal_variance, target_acceptance, power, hottest, thin)
    rng = np.random.default_rng([seed, *b"metropolis"])
    starts = problem.starts(size.chains, rng, start)
    coordinates = Coordinates(problem, fitted, label_move, None if start is None else starts)

    run, states, compression = sample_mixture(
        coordinates, starts, size, method, rng, compress, start is None or label_move
    )

    lp = run.trace.log_likelihood + log_priors(states.reshape(-1, *starts.shape[1:]), problem.prior).reshape(
        size.chains, -1
    )
    if label_move:
        order_by_mean(states, problem.model.kinds())
    options = {"label_move": bool(label_move), "start": problem.describe_start(start, starts)}
    return problem.to_tree(
        states,
        {"lp": lp, "acceptance_rate": run.trace.acceptance},
        size,
        sampler="metropolis",
        seed=seed,
        settings=run.settings | options,
        compression=compression,
        cpu_seconds=cpu_seconds() - began,
    )


def sample_mixture(
    coordinates: Coordinates,
    starts: np.ndarray,
    size: RunSize,
    method: Method,
    rng: np.random.Generator,
    compress: bool = True,
    use_modes: bool = True,
) -> tuple[Sample, np.ndarray, dict[str, float]]:
    """Run on compressed data, under its guard.

    Also returns the draws as states, and the compression's record.
    """
    problem = coordinates.problem
    centres = problem.modes if use_modes else starts
    # An inverse-gamma prior raised to a small power is improper.
    prior_power = 1.0 if problem.model.unknown_variances else method.power

    def run(data: Compressed) -> tuple[Sample, np.ndarray]:
        guess = (
            None if method.proposal_variance else coordinates.guess(data, centres, method.power, prior_power)
        )
        result = sample(
            coordinates.target(data, prior_power), coordinates.positions(starts), size, method, rng, guess
        )
        return result, coordinates.states(result.trace.positions)

    def check(result: tuple[Sample, np.ndarray]) -> Checked:
        states = result[1].reshape(-1, *starts.shape[1:])
        return check_against_all_data(problem, states, result[0].trace.log_likelihood.ravel())

    probes = problem.probes(centres, rng) if compress else None
    (result, states), compression = run_guarded(problem.panels, probes, run, check)
    return result, states, compression
