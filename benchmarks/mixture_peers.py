"""Other programs' samplers for one mixture and prior, each with every advantage that we could give it.

A peer runs one chain from the posterior mode, and is charged neither for compiling nor for warm-up. NUTS
gets a dense or low-rank mass matrix. Its length shrinks as the data grow, to keep the benchmark short.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import Workload
from ppl_mixture import pymc_model
from ppl_mixture.prepare.problem import Problem


class Timed(NamedTuple):
    draws: dict[str, np.ndarray]
    """Shaped (chain, draw, component)."""
    seconds: float


def _mode(job: Workload) -> dict[str, np.ndarray]:
    return {name: modes[0] for name, modes in Problem.of(job.model, job.x).modes_by_name.items()}


def _length(job: Workload, work: float, least: int = 150) -> int:
    return int(np.clip(work / (len(job.x) * job.model.components), least, 20_000))


def by_nutpie(job: Workload, seed: int, adaptation: str = "low_rank") -> Timed:
    import nutpie

    compiled = nutpie.compile_pymc_model(
        pymc_model(job.model, job.x), initial_points=_mode(job), jitter_rvs=set()
    )
    size = {"draws": _length(job, 3e6), "tune": min(400, _length(job, 3e6))}
    began = time.process_time()
    run = nutpie.sample(compiled, **size, chains=1, seed=seed, adaptation=adaptation, progress_bar=False)
    seconds = time.process_time() - began
    kept, spent = (float(run[group]["n_steps"].sum()) for group in ("sample_stats", "warmup_sample_stats"))
    return Timed(
        {name: run["posterior"][name].values for name in job.model.unknowns}, seconds * kept / (kept + spent)
    )


def by_pymc(job: Workload, seed: int) -> Timed:
    import pymc as pm

    run = pm.sample(
        _length(job, 2e6),
        tune=400,
        chains=1,
        model=pymc_model(job.model, job.x),
        nuts_sampler="pymc",
        init="adapt_full",
        initvals=_mode(job),
        random_seed=seed,
        quiet=True,
        compute_convergence_checks=False,
    )
    seconds = float(run["sample_stats"]["process_time_diff"].sum())
    return Timed({name: run["posterior"][name].values for name in job.model.unknowns}, seconds)


def by_numpyro(job: Workload, seed: int) -> Timed:
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import NUTS, init_to_value

    numpyro.enable_x64()
    model, setting = job.model, job.model.array

    def declared() -> None:
        weight, sigma2 = (
            None if known is None else np.array(known) for known in (model.weights, model.variances)
        )
        if weight is None:
            weight = numpyro.sample("weight", dist.Dirichlet(setting("concentration")))
        if sigma2 is None:
            sigma2 = numpyro.sample(
                "sigma2", dist.InverseGamma(setting("variance_dof") / 2, setting("variance_scale") / 2)
            )
        spread = ((sigma2 if model.conjugate else 1) / setting("prior_precision")) ** 0.5
        mu = numpyro.sample("mu", dist.Normal(setting("prior_mean"), spread))
        terms = (
            dist.Normal(mu[:, None], sigma2[:, None] ** 0.5).log_prob(job.x) + jax.numpy.log(weight)[:, None]
        )
        numpyro.factor("x", jax.nn.logsumexp(terms, axis=0).sum())

    # Through the kernel, since only that can be compiled apart from being run.
    kernel = NUTS(
        declared,
        dense_mass=True,
        regularize_mass_matrix=len(job.x) < 10_000,
        init_strategy=init_to_value(values=_mode(job)),
    )
    warmup, draws = min(400, _length(job, 3e6, 250)), _length(job, 3e6)
    state = kernel.init(jax.random.PRNGKey(seed), warmup, model_args=(), model_kwargs={})

    def advance(state, length):
        return jax.lax.scan(lambda old, _: (new := kernel.sample(old, (), {}), new.z), state, length=length)

    state = jax.block_until_ready(advance(state, warmup)[0])
    run = jax.jit(advance, static_argnums=1).lower(state, draws).compile()
    began = time.process_time()
    positions = jax.block_until_ready(run(state)[1])
    seconds = time.process_time() - began
    natural = jax.vmap(kernel.postprocess_fn((), {}))(positions)
    return Timed({name: np.asarray(natural[name])[None] for name in model.unknowns}, seconds)


def by_r(peer: str, job: Workload, seed: int, draws: int, thin: int = 1) -> Timed:
    start = {name: values.tolist() for name, values in _mode(job).items()}
    content = {"peer": peer, "x": job.x.tolist(), "start": start, "seed": seed + 1}
    content |= {"draws": draws, "warmup": min(draws, 500), "thin": thin} | job.model.to_dict()
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder) / "job.json", Path(folder) / "draws"
        given.write_text(json.dumps(content))
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given, made], check=True)
        numbers = np.fromfile(made)
    parts = np.split(numbers[1:].reshape(1, -1, 3 * job.model.components), 3, axis=2)
    found = dict(zip(("mu", "sigma2", "weight"), parts, strict=True))
    return Timed({name: found[name] for name in job.model.unknowns}, numbers[0])


def by_bayesm(job: Workload, seed: int) -> Timed | None:
    """It has no model with known weights or variances."""
    return by_r("bayesm", job, seed, _length(job, 3e7)) if job.known == "nothing" else None


def by_jags(job: Workload, seed: int) -> Timed:
    return by_r("JAGS", job, seed, _length(job, 4e6))


PEERS = {"nutpie": by_nutpie, "PyMC": by_pymc, "NumPyro": by_numpyro, "JAGS": by_jags, "bayesm": by_bayesm}
