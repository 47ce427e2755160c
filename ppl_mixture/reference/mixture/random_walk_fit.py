"""`pm.Metropolis` on the mixture, set up as the twin of the hand-written random walk."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ppl_mixture.prepare.compression import Compressed, run_guarded
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, to_states
from ppl_mixture.reference.general.compound_sampler import quiet_pymc, require_whole
from ppl_mixture.reference.mixture.declared_density import check_states
from ppl_mixture.reference.mixture.joint import Joint, Kind, Units
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.progress import progress
from ppl_mixture.support.run_size import RunSize


def pymc_metropolis(
    problem: Problem, starts: np.ndarray, proposal_variance: float, size: RunSize, seed: int
) -> xr.DataTree:
    """Steps of N(0, proposal_variance I) on the means, log variances and unnormalised log weights."""
    model, rng = problem.model, np.random.default_rng([seed, *b"pm.Metropolis"])
    variances = (1 if model.shared_variance else model.components) * model.unknown_variances
    initial = []
    for state in starts:
        values = {
            "mu": state[MEAN],
            "sigma2": np.exp(state[LOG_VARIANCE, :variances]),
            "log_weight": state[LOG_WEIGHT],
        }
        wanted = ["mu"] + ["sigma2"] * model.unknown_variances + ["log_weight"] * model.unknown_weights
        initial.append({name: values[name] for name in wanted})

    def run(data: Compressed) -> tuple[np.ndarray, dict[str, np.ndarray], float]:
        with _walk_model(Kind.of(model)) as walk, quiet_pymc(), progress("pm.Metropolis"):
            pm.set_data(Units(0.0, 1.0).data(model, data.nodes, data.weights))
            step = _joint_step(walk, proposal_variance)
            began = cpu_seconds()
            tree = pm.sample(
                size.draws,
                tune=size.warmup,
                chains=size.chains,
                cores=1,
                step=step,
                initvals=initial,
                random_seed=rng,
                progressbar=False,
                compute_convergence_checks=False,
            )
        require_whole(tree, size.chains, size.draws)
        found = {name: tree["posterior"][name].values for name in [*model.unknowns, "lp"]}
        if model.shared_variance:
            found["sigma2"] = found["sigma2"][..., 0]
        stats = {"lp": found["lp"], "acceptance_rate": np.minimum(tree["sample_stats"]["accept"].values, 1.0)}
        return to_states(model, found), stats, cpu_seconds() - began

    (states, stats, seconds), compression = run_guarded(
        problem.panels,
        problem.probes(starts[:1], rng),
        run,
        lambda result: check_states(problem, result[0], result[1]["lp"]),
    )
    settings = {"thin": 1, "proposal_variance": proposal_variance}
    return problem.to_tree(
        states,
        stats,
        size,
        sampler="pm.Metropolis",
        seed=seed,
        settings=settings,
        compression=compression,
        cpu_seconds=seconds,
    )


def _walk_model(kind: Kind) -> pm.Model:
    size = kind.components
    with pm.Model(check_bounds=False) as model:
        joint = Joint(kind)
        unknowns = {"mu": pm.Flat("mu", shape=size)}
        if kind.unknown_variances:
            unknowns["sigma2"] = pm.HalfFlat("sigma2", shape=1 if kind.shared_variance else size)
        if kind.unknown_weights:
            # Not PyMC's simplex transform, on whose K - 1 coordinates a round step is another proposal.
            free = pm.Flat("log_weight", shape=size)
            spare = pt.logsumexp(free)
            unknowns["weight"] = pm.Deterministic("weight", pt.exp(free - spare))
            pm.Potential("jacobian", (free - spare).sum() + pm.Normal.logp(spare, 0.0, 1.0))
        lp = joint.log_prior(**unknowns) + joint.log_likelihood(**unknowns)
        pm.Deterministic("lp", lp)
        pm.Potential("posterior", lp)
    return model


def _joint_step(model: pm.Model, proposal_variance: float) -> pm.Metropolis:
    step = pm.Metropolis(
        model.value_vars, blocked=True, scaling=np.sqrt(proposal_variance), tune_interval=np.inf
    )
    # Even when blocked, it would accept or reject one element at a time.
    step.elemwise_update = False
    for name in ("enum_dims", "accept_rate_iter", "accepted_iter", "accepted_sum"):
        setattr(step, name, getattr(step, name)[:1])
    return step
