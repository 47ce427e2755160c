"""PyMC's own sequential Monte Carlo, on the declaration."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.model.transform.conditioning import change_value_transforms

from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.general.compound_sampler import quiet_pymc
from ppl_mixture.reference.mixture.formula import Standardised
from ppl_mixture.reference.mixture.posterior import DeclaredPosterior, Draws, posterior_of
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.evidence import MIN_PARTICLES, PARTICLES, RUNS, pooled_evidence
from ppl_mixture.support.progress import progress
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.stamp import Stamp

# With no more distinct values than this, a call of the density takes longer than its sum over the data.
_COMPRESS_FROM = 300
# PyMC ends a stage once any tenth of the coordinates stops mixing, which for a mixture is far too soon: on
# nine points and three components, fewer repeats leave a bias that enumeration shows.
_REPEATS = 8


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
    """Sample a mixture's posterior by `pm.sample_smc`, on `pymc_model` with its components unordered.

    PyMC's moves know nothing of mixtures. For many points or components, `handwritten.smc` mixes far better.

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

    Returns
    -------
    xarray.DataTree
        The draws, with like components ordered by mean. `record_of` it holds the `log_evidence` and its
        standard error, `log_evidence_se`.

    Examples
    --------
    >>> from ppl_mixture import Mixture, record_of, smc
    >>> run = smc(Mixture(2), [-2.1, -1.7, -2.4, 2.3, 3.1, 2.6], draws=100, chains=2, seed=1)
    >>> run["posterior"]["mu"].shape, record_of(run)["log_evidence"] < 0
    ((2, 100, 2), True)
    """
    stamp = Stamp("smc", seed, "pm.sample_smc")
    thin, problem = whole_number("thin", thin, 1, 1000), Problem.of(model, x)
    size = RunSize(whole_number("draws", draws, MIN_PARTICLES), 0, chains)
    size.require_room(30 * problem.model.components)
    posterior, rng = posterior_of(problem), stamp.rng

    def run(data: Compressed) -> tuple[Draws, np.ndarray, xr.Dataset]:
        with progress("PyMC's SMC"), quiet_pymc():
            tree = pm.sample_smc(
                size.draws,
                _Repeating,
                model=_sampled_model(posterior, data),
                chains=size.chains,
                cores=1,  # worker processes would run a user's script again, where it has no main guard
                random_seed=rng,
                progressbar=False,
                compute_convergence_checks=False,
                times=_REPEATS * thin,
            )
        found = posterior.ordered({name: tree["posterior"][name].values for name in problem.model.unknowns})
        flat = {name: np.concatenate(values) for name, values in found.items()}
        lp = posterior.log_densities(flat, data).sum(axis=0).reshape(size.chains, -1)
        return found, lp, tree["sample_stats"].to_dataset()

    probes = problem.probes(rng) if compress and len(problem.panels.values) > _COMPRESS_FROM else None
    (found, lp, by_stage), compression = problem.guarded(
        run, lambda fit: posterior.check(fit[0], fit[1]), probes
    )
    # A row for each run, as long as that run had stages.
    evidences, rates, moves = (
        by_stage[name].values if size.chains > 1 else [by_stage[name].values.ravel()]
        for name in ("log_marginal_likelihood", "mean_accept_rate", "moves")
    )
    stages = [len(row) for row in moves]
    record = stamp.record(
        settings={"thin": thin},
        # Each stage halves the effective particles, which adds one over their number to the variance.
        **pooled_evidence([row[-1] for row in evidences], [count / size.draws for count in stages]),
        stages=stages,
        moves=[int(sum(row)) for row in moves],
        compression=compression,
    )
    stats = {"lp": lp, "acceptance_rate": np.array([np.full(size.draws, row[-1]) for row in rates])}
    return problem.tree_of(found, stats, size, **record)


def _sampled_model(posterior: DeclaredPosterior, data: Compressed) -> pm.Model:
    """The declaration in standard units. Compressed data take the place of its observed variable."""
    standardised = {name: way for name, way in posterior.transforms.items() if isinstance(way, Standardised)}
    model = change_value_transforms(posterior.declared, standardised)
    if len(data.cut):
        (observed,) = model.observed_RVs
        with pm.do(model, {observed: model.rvs_to_values[observed].data}) as model:
            values = {name: model[name] for name in posterior.transforms}
            pm.Potential("compressed", posterior.graphs(values, data)[1])
    return model


class _Repeating(pm.smc.kernels.MH):
    """PyMC's Metropolis kernel, which makes each stage's moves so many `times`, and counts them."""

    stats_dtypes_shapes: ClassVar = pm.smc.kernels.MH.stats_dtypes_shapes | {"moves": (int, [])}

    def __init__(self, times: int, **options: Any) -> None:
        super().__init__(**options)
        self._times = times

    def mutate(self) -> None:
        self._moves = 0
        for _ in range(self._times):
            super().mutate()
            self._moves += self.n_steps - 1

    def sample_stats(self) -> dict[str, Any]:
        return dict(super().sample_stats(), moves=self._moves)
