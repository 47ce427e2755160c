"""`pm.Metropolis` on the mixture, set up as the twin of the hand-written random walk."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.general.compound_sampler import sample_quietly
from ppl_mixture.reference.mixture.formula import Standardised
from ppl_mixture.reference.mixture.posterior import DeclaredPosterior, Draws, posterior_of
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import RunSize


def pymc_metropolis(
    problem: Problem, starts: Draws, proposal_variance: float, size: RunSize, seed: int
) -> xr.DataTree:
    """Steps of N(0, proposal_variance I) on the means, log variances and unnormalised log weights."""
    posterior, rng = posterior_of(problem), np.random.default_rng([seed, *b"pm.Metropolis"])
    free = {
        f"free_{name}": values if isinstance(posterior.transforms[name], Standardised) else np.log(values)
        for name, values in starts.items()
    }

    def run(data: Compressed) -> tuple[Draws, Draws, float]:
        with _walk_model(posterior, data):
            step, began = _joint_step(proposal_variance), cpu_seconds()
            points = [{name: values[chain] for name, values in free.items()} for chain in range(size.chains)]
            tree = sample_quietly("pm.Metropolis", points, size.draws, size.warmup, rng, step=step)
        accept = np.minimum(tree["sample_stats"]["accept"].values, 1.0)
        stats = {"lp": tree["posterior"]["lp"].values, "acceptance_rate": accept}
        return {name: tree["posterior"][name].values for name in starts}, stats, cpu_seconds() - began

    (found, stats, seconds), compression = problem.guarded(
        run, lambda fit: posterior.check(fit[0], fit[1]["lp"]), problem.probes(rng)
    )
    return problem.tree_of(
        found,
        stats,
        size,
        sampler="pm.Metropolis",
        seed=seed,
        settings={"thin": 1, "proposal_variance": proposal_variance},
        compression=compression,
        cpu_seconds=seconds,
    )


def _walk_model(posterior: DeclaredPosterior, data: Compressed) -> pm.Model:
    """The declared density, in the coordinates of the hand-written walk."""
    formula, values = posterior.formula, {}
    with pm.Model() as model:
        for name, own in formula.values.items():
            value = free = pm.Flat(f"free_{name}", shape=own.type.shape)
            if name in posterior.simplexes:
                # Not PyMC's simplex transform, on whose K - 1 coordinates a round step is another proposal.
                spare = pt.logsumexp(free)
                value = pt.exp(free - spare)
                pm.Potential(f"jacobian_{name}", (free - spare).sum() + pm.Normal.logp(spare, 0.0, 1.0))
            elif not isinstance(posterior.transforms[name], Standardised):
                value = pt.exp(free)
                pm.Potential(f"jacobian_{name}", free.sum())
            values[name] = pm.Deterministic(name, value)
        lp = sum(posterior.graphs(values, data))
        pm.Deterministic("lp", lp)
        pm.Potential("posterior", lp)
    return model


def _joint_step(proposal_variance: float) -> pm.Metropolis:
    variables = pm.modelcontext(None).value_vars
    step = pm.Metropolis(variables, blocked=True, scaling=np.sqrt(proposal_variance), tune_interval=np.inf)
    # Even when blocked, it would accept or reject one element at a time.
    step.elemwise_update = False
    for name in ("enum_dims", "accept_rate_iter", "accepted_iter", "accepted_sum"):
        setattr(step, name, getattr(step, name)[:1])
    return step
