"""Sequential Monte Carlo, which carries particles from the prior to the posterior.

It needs no path between modes, and it gives the marginal likelihood. Each chain is an independent run,
so R-hat compares what separate runs found. Within a run, resampling makes copies. The last stage moves
them until they have forgotten it, and relatives stay side by side, so that any likeness that is left
shows in the ESS as autocorrelation.
"""

from collections.abc import Iterable
from functools import partial
from typing import Protocol

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike

from handwritten.mcmc.particles import Particles
from handwritten.mixture.normal.density import check_against_all_data, log_likelihoods, log_priors, to_run
from handwritten.mixture.normal.smc.component_moves import ComponentMoves, log_prior_of_logs, states_of
from handwritten.mixture.normal.smc.schedule import MAX_ROUNDS, Schedule
from ppl_mixture.prepare.compression import Checked, Compressed, Draws, FinerRows
from ppl_mixture.prepare.normal.compressing import finer_rows
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, to_parameters
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.cores import thread_pool
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.evidence import MIN_PARTICLES, PARTICLES, RUNS, pooled_evidence
from ppl_mixture.support.progress import progress
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.stamp import Stamp

# With no more distinct values than this, there would be as many nodes.
_COMPRESS_FROM = 120
# Components are proposed between this many quantiles of the data, and up to this share of their range beyond.
_LANDMARKS, _BEYOND = 17, 0.02
# With fewer terms in a likelihood, threads only wait for each other.
_THREADED_FROM = 200
# Allocating all the points pays only if they are not many more than the nodes that stand for them.
_POINTS_TO_A_NODE = 6
# The last stage goes on until the ESS is this share of the particles, or it has been repeated so often.
_INDEPENDENT_SHARE, _MAX_SETTLINGS = 0.75, 12
# A change in the mean log likelihood of this many standard errors shows that the particles have not settled.
_DRIFT = 3.0


class OtherDensity(Protocol):
    """A log posterior in place of the hand-written one, as `DeclaredPosterior` gives PyMC's."""

    @property
    def kinds(self) -> np.ndarray: ...

    def log_densities(
        self, draws: Draws, data: Compressed, finer: Iterable[FinerRows] = (), often: bool = False
    ) -> np.ndarray: ...

    def check(self, draws: Draws, lp: np.ndarray) -> Checked: ...


def smc(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = PARTICLES,
    chains: int = RUNS,
    seed: int | None = None,
    thin: int = 1,
    compress: bool = True,
    density: OtherDensity | None = None,
) -> xr.DataTree:
    """Sample a mixture's posterior by hand-written SMC, with moves that split, merge and redraw components.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        The observations.
    draws : int
        Particles in each run.
    chains : int
        Independent runs.
    seed : int, optional
        None takes a fresh one, which the result records.
    thin : int
        Multiplies the number of moves at each stage.
    compress : bool
        False uses every data point at every move.
    density : optional
        None is the hand-written density. Comparisons hand in PyMC's, where this sampler is their reference.

    Returns
    -------
    xarray.DataTree
        The draws. Its record holds `log_evidence`, `log_evidence_se`, and whose `density` was sampled.

    Examples
    --------
    >>> from handwritten import smc
    >>> from ppl_mixture import Mixture, record_of
    >>> run = smc(Mixture(2), [-2.1, -1.7, -2.4, 2.3, 3.1, 2.6], draws=200, chains=2, seed=1)
    >>> run["posterior"]["mu"].shape, record_of(run)["density"]
    ((2, 200, 2), 'handwritten')
    """
    stamp = Stamp("handwritten.smc", seed, "smc")
    thin, problem = whole_number("thin", thin, 1, 1000), Problem.of(model, x)
    model, size = problem.model, RunSize(whole_number("draws", draws, MIN_PARTICLES), 0, chains)
    size.require_room(30 * model.components)
    rng, landmarks = stamp.rng, _landmarks(problem)

    @np.errstate(all="ignore")
    def start(data: Compressed, generator: np.random.Generator) -> Schedule:
        moves = ComponentMoves(model, landmarks, generator, density.kinds if density else None)
        densities = partial(_densities, problem, data, density)
        particles = Particles(moves.from_prior(size.draws), densities, moves.ordered, generator)
        # A sweep needs the points' exact values.
        sweeping = not model.rounded and len(problem.x) <= _POINTS_TO_A_NODE * len(data.nodes)
        modes = moves.ordered(problem.modes.transpose(1, 2, 0))
        return Schedule(particles, problem, moves, modes, thin, sweeping)

    def run(data: Compressed) -> tuple[np.ndarray, np.ndarray, list[Particles]]:
        schedules = [start(data, generator) for generator in rng.spawn(size.chains)]
        _finish(schedules, threaded=len(data.nodes) * model.components >= _THREADED_FROM)
        runs = [schedule.particles for schedule in schedules]
        states = np.concatenate([states_of(run.positions) for run in runs])
        return states, np.concatenate([run.log_likelihood for run in runs]), runs

    def check(result: tuple[np.ndarray, np.ndarray, list[Particles]]) -> Checked:
        states, seen, _ = result
        if density is None:
            return check_against_all_data(problem, states, seen)
        lp = log_priors(states, problem.prior) + seen
        return density.check(to_parameters(model, states), lp)

    wanted = compress and len(problem.panels.values) > _COMPRESS_FROM
    (states, seen, runs), compression = problem.guarded(run, check, problem.probes(rng) if wanted else None)
    acceptance = np.array([run.accepted / run.moves for run in runs])
    sampled = states.reshape(*acceptance.shape, 3, -1), seen.reshape(acceptance.shape), acceptance
    record = pooled_evidence([run.log_evidence for run in runs], [run.least_variance for run in runs]) | {
        "density": "pymc_model" if density else "handwritten",
        "stages": [run.stages for run in runs],
        "moves": [run.moves for run in runs],
    }
    return to_run(
        problem, sampled, size, False, stamp, settings={"thin": thin}, compression=compression, **record
    )


def _densities(
    problem: Problem, data: Compressed, other: OtherDensity | None, population: np.ndarray
) -> np.ndarray:
    """The log prior that the particles start from, and the log of the posterior over it, which is tempered.

    So at power 1 the hand-written prior cancels, and `other` alone decides, even if its prior differs.
    """
    model, states = problem.model, states_of(population)
    if other is None:
        return np.array([log_prior_of_logs(population, problem), log_likelihoods(states, data)])
    draws = {"mu": states[:, MEAN]}
    if model.unknown_variances:
        draws["log_sigma2"] = states[:, LOG_VARIANCE, 0 if model.shared_variance else slice(None)]
    if model.unknown_weights:
        draws["log_weight"] = states[:, LOG_WEIGHT]
    log_prior, log_likelihood = other.log_densities(draws, data, finer_rows(data, states), often=True)
    tempered = log_likelihood + (log_prior - log_priors(states, problem.prior))
    return np.array([log_prior_of_logs(population, problem), tempered])


def _finish(schedules: list[Schedule], threaded: bool) -> None:
    """Take every run to the posterior, and move its particles until settled and nearly independent."""
    # A task is one stage, so that Ctrl-C has not long to wait.
    with progress("SMC"), thread_pool(len(schedules) if threaded else 1) as pool:
        while unfinished := [schedule for schedule in schedules if schedule.particles.power < 1]:
            list(pool.map(Schedule.advance, unfinished))
        features = np.array([schedule.features() for schedule in schedules])
        for settling in range(1, MAX_ROUNDS + 1):
            list(pool.map(Schedule.advance, schedules))
            before, features = features, np.array([schedule.features() for schedule in schedules])
            # A narrow mode can gain its mass all at once, and the particles take a while to flow there.
            gains = features[:, -1] - before[:, -1]
            if abs(gains.sum()) > _DRIFT * np.linalg.norm(gains):
                continue
            ess = array_stats.ess(features, method="bulk", chain_axis=0, draw_axis=2)
            if settling >= _MAX_SETTLINGS or ess.min() > _INDEPENDENT_SHARE * features[:, 0].size:
                break


def _landmarks(problem: Problem) -> np.ndarray:
    """The data's quantiles, and an even grid over their range for the gaps and the tails."""
    values, counts = problem.panels[:2]
    quantiles = values[np.searchsorted(np.cumsum(counts), np.linspace(0, counts.sum(), _LANDMARKS))]
    margin = _BEYOND * (np.ptp(values) or max(abs(values[0]), 1.0))
    return np.union1d(quantiles, np.linspace(values[0] - margin, values[-1] + margin, _LANDMARKS))
