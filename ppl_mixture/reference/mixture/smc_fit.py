"""The surest reference: sequential Monte Carlo, which carries particles from the prior to the posterior.

It needs no path between modes, and it gives the marginal likelihood. Each chain is an independent run,
so R-hat compares what separate runs found. Within a run, resampling makes copies. The last stage moves
them until they have forgotten it, and relatives stay side by side, so that any likeness that is left
shows in the ESS as autocorrelation.
"""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from ppl_mixture.prepare.compression import Compressed, run_guarded
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.declared_density import check_states
from ppl_mixture.reference.mixture.joint import Units
from ppl_mixture.reference.mixture.particle_density import ParticleDensity, compiled_densities
from ppl_mixture.reference.mixture.particle_moves import ComponentMoves
from ppl_mixture.reference.mixture.smc_kernel import MAX_ROUNDS, MixtureKernel
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.cores import thread_pool
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.progress import progress
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.seeds import resolve_seed

PARTICLES, RUNS = 1000, 8
MIN_PARTICLES = 100
_COMPRESS_FROM = 120
_LANDMARKS = 17
# With fewer terms in a likelihood, threads only wait for each other.
_THREADED_FROM = 200
_MAX_SETTLINGS, _INDEPENDENT_SHARE = 12, 0.75
# A change in the mean log likelihood of this many standard errors shows that the particles have not settled.
_DRIFT = 3.0


class _Runs(NamedTuple):
    states: np.ndarray
    lp: np.ndarray
    kernels: list[MixtureKernel]


def smc(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = PARTICLES,
    chains: int = RUNS,
    seed: int | None = None,
    thin: int = 1,
    compress: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior by PyMC's SMC.

    draws     particles in each run
    chains    independent runs
    thin      multiplies the number of moves at each stage
    compress  False uses every data point at every move

    `record_of(result)` holds the `log_evidence` and its standard error, `log_evidence_se`.
    """
    began, seed = cpu_seconds(), resolve_seed(seed)
    thin, problem = whole_number("thin", thin, 1, 1000), Problem.of(model, x)
    compiling = cpu_seconds()
    compiled_densities(problem.model.rounded)
    began += cpu_seconds() - compiling
    size = RunSize(whole_number("draws", draws, MIN_PARTICLES), 0, chains)
    size.require_room(30 * problem.model.components)
    rng, units, n = np.random.default_rng([seed, *b"smc"]), Units.of(problem), len(problem.x)
    standard, modes = problem.model.rescaled(*units), units.standardise(problem.modes).transpose(1, 2, 0)
    landmarks, points = _landmarks(problem, units), (problem.x - units.centre) / units.scale

    def run(data: Compressed) -> _Runs:
        density = ParticleDensity(standard, data, units)
        with np.errstate(all="ignore"):
            kernels = [
                MixtureKernel(
                    density, ComponentMoves(standard, landmarks, generator), modes, points, size.draws, thin
                )
                for generator in rng.spawn(size.chains)
            ]
        _finish(kernels, threaded=len(data.nodes) * standard.components >= _THREADED_FROM)
        states = np.array([kernel.tempered_posterior for kernel in kernels])
        lp = np.array([kernel.prior_logp + kernel.likelihood_logp for kernel in kernels])
        lp += units.log_density_change(problem) - problem.log_jacobians(states)
        return _Runs(units.restore(states), lp, kernels)

    wanted = compress and len(problem.panels.values) > _COMPRESS_FROM
    (states, lp, kernels), compression = run_guarded(
        problem.panels,
        problem.probes(problem.modes, rng) if wanted else None,
        run,
        lambda runs: check_states(problem, runs.states, runs.lp),
    )
    log_evidences = np.array([kernel.log_marginal_likelihood for kernel in kernels]) - n * math.log(
        units.scale
    )
    log_evidence = float(logsumexp(log_evidences) - math.log(size.chains))
    # The spread of a few runs can be small by chance. Related particles about double the least variance.
    variance = max(
        float(np.exp(log_evidences - log_evidence).var(ddof=size.chains > 1)),
        2 * float(np.mean([kernel.least_variance for kernel in kernels])),
    )
    return problem.to_tree(
        states,
        {"lp": lp, "acceptance_rate": np.array([kernel.accepted / kernel.moves_made for kernel in kernels])},
        size,
        sampler="smc",
        seed=seed,
        settings={"thin": thin},
        log_evidence=log_evidence,
        log_evidence_se=math.sqrt(variance / size.chains),
        log_evidence_by_run=log_evidences.tolist(),
        stages=[kernel.iteration for kernel in kernels],
        moves=[kernel.moves_made for kernel in kernels],
        compression=compression,
        cpu_seconds=cpu_seconds() - began,
    )


def _finish(kernels: list[MixtureKernel], threaded: bool) -> None:
    """Take every run to the posterior, and move its particles until settled and nearly independent."""

    @np.errstate(all="ignore")  # wild proposals overflow, and are refused
    def advance(kernel: MixtureKernel) -> None:
        if kernel.beta == 1:
            kernel.settle()
        else:
            kernel.update_beta_and_weights()
            kernel.step()

    # A task is one stage, so that Ctrl-C has not long to wait.
    with progress("SMC"), thread_pool(len(kernels) if threaded else 1) as pool:
        while unfinished := [kernel for kernel in kernels if kernel.beta < 1]:
            list(pool.map(advance, unfinished))
        features = np.array([kernel.features() for kernel in kernels])
        for settling in range(1, MAX_ROUNDS + 1):
            list(pool.map(advance, kernels))
            before, features = features, np.array([kernel.features() for kernel in kernels])
            # A narrow mode can gain its mass all at once, and the particles take a while to flow there.
            gains = features[:, -1] - before[:, -1]
            if abs(gains.sum()) > _DRIFT * np.linalg.norm(gains):
                continue
            ess = array_stats.ess(features, method="bulk", chain_axis=0, draw_axis=2)
            if settling >= _MAX_SETTLINGS or ess.min() > _INDEPENDENT_SHARE * features[:, 0].size:
                break


def _landmarks(problem: Problem, units: Units) -> np.ndarray:
    """The data's quantiles, and an even grid over their range for the gaps and the tails."""
    values, counts = problem.panels[:2]
    quantiles = values[np.searchsorted(np.cumsum(counts), np.linspace(0, counts.sum(), _LANDMARKS))]
    quantiles = (quantiles - units.centre) / units.scale
    return np.union1d(quantiles, np.linspace(quantiles[0] - 0.1, quantiles[-1] + 0.1, _LANDMARKS))
