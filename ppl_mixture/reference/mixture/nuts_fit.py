"""The reference fit: NUTS on the mixture's density, summed over its labellings.

Where labels matter, each labelling is a mode with its own mass, and NUTS does not cross between them.
The sum over labellings is the same in all of them, so it is enough to explore one. Each draw then
gets a labelling in proportion to its term. The means are not ordered while sampling: an order is a
wall, and where two means overlap it cuts the posterior into parts that NUTS cannot join.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike

from ppl_mixture.prepare.compression import Compressed, run_guarded
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, order_by_mean, to_states
from ppl_mixture.reference.mixture.declared_density import check_states
from ppl_mixture.reference.mixture.joint import Joint, Kind, Units
from ppl_mixture.reference.mixture.labellings import labellings
from ppl_mixture.reference.nutpie_model import NutpieModel, compile_model
from ppl_mixture.reference.nutpie_runs import run_nutpie
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.errors import number_between, whole_number
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

# With no more distinct values than this, compression saves less than checking it costs.
_COMPRESS_FROM = 300


class _Fit(NamedTuple):
    states: np.ndarray
    stats: dict[str, np.ndarray]


def nuts(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int = 1,
    start: Start | None = None,
    target_acceptance: float = 0.85,
    compress: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior with PyMC and nutpie.

    thin      iterations to a draw
    start     the means, or a dict of `mu`, `sigma2` and `weight`; None: dispersed around EM's fits
    compress  False uses every data point at every step
    """
    began, seed = cpu_seconds(), resolve_seed(seed)
    thin = whole_number("thin", thin, 1)
    target_acceptance = number_between("target_acceptance", target_acceptance, 0, 1)
    problem = Problem.of(model, x)
    model, orders, units = problem.model, labellings(problem), Units.of(problem)
    size = RunSize(draws, warmup, chains).require_room(thin * (6 * model.components + len(orders) + 20))
    rng = np.random.default_rng([seed, *b"nuts"])
    starts = problem.starts(size.chains, rng, start)

    compiling = cpu_seconds()
    sampler = _compiled(
        Kind.of(model),
        0 if model.exchangeable else len(orders),
        bool(model.kinds(["weights", "variances"]).any()),
    )
    began += cpu_seconds() - compiling

    def run(data: Compressed) -> _Fit:
        values = units.data(model, data.nodes, data.weights) | (
            {} if model.exchangeable else {"orders": orders}
        )
        vectors = [_unconstrained(model, state) for state in units.standardise(starts)]
        found = run_nutpie(
            sampler.with_data(**values),
            vectors,
            size.draws,
            size.warmup,
            rng,
            thin,
            target_accept=target_acceptance,
            adaptation="low_rank",  # overlapping components make long, slanted ridges
        )
        labelled, lp = _draw_labellings(model, found.variables, orders, rng)
        return _Fit(
            units.restore(to_states(model, labelled)),
            found.stats | {"lp": lp + units.log_density_change(problem)},
        )

    wanted = compress and len(problem.panels.values) > _COMPRESS_FROM
    probes = problem.probes(problem.modes, rng) if wanted else None
    fit, compression = run_guarded(
        problem.panels, probes, run, lambda fit: check_states(problem, fit.states, fit.stats["lp"])
    )
    return problem.to_tree(
        order_by_mean(fit.states, model.kinds()),
        fit.stats,
        size,
        sampler="nuts",
        seed=seed,
        settings={
            "thin": thin,
            "target_acceptance": target_acceptance,
            "start": problem.describe_start(start, starts),
        },
        compression=compression,
        modes=len(problem.modes),
        cpu_seconds=cpu_seconds() - began,
    )


def summed_model(kind: Kind, labellings: int, labels_change_likelihood: bool) -> pm.Model:
    """The variables have flat densities, and one potential carries the prior and the likelihood."""
    size = kind.components
    with pm.Model(check_bounds=False) as summed:
        joint = Joint(kind)
        unknowns = {"mu": pm.Flat("mu", shape=size)}
        if kind.unknown_variances:
            unknowns["sigma2"] = pm.HalfFlat("sigma2", shape=1 if kind.shared_variance else size)
        if kind.unknown_weights:
            unknowns["weight"] = pm.Flat(
                "weight", shape=size, default_transform=pm.distributions.transforms.simplex
            )

        relabelled = unknowns
        if labellings:
            orders = pt.specify_shape(
                pm.Data("orders", np.zeros((labellings, size), np.int64)), (labellings, size)
            )
            shared = {"sigma2"} if kind.shared_variance else set()
            relabelled = {
                name: value if name in shared else value[orders] for name, value in unknowns.items()
            }
        likelihood = joint.log_likelihood(**(relabelled if labels_change_likelihood else unknowns))
        terms = pm.Deterministic("terms", pt.atleast_1d(joint.log_prior(**relabelled) + likelihood))
        pm.Potential("posterior", pt.logsumexp(terms) if labellings else terms[0])
    return summed


@cache
def _compiled(kind: Kind, labellings: int, labels_change_likelihood: bool) -> NutpieModel:
    changing = ["orders"] * bool(labellings) + ["settings", "points"]
    return compile_model(summed_model(kind, labellings, labels_change_likelihood), changing)


def _unconstrained(model: Mixture, state: np.ndarray) -> np.ndarray:
    """A state on the scale of PyMC's log and simplex transforms."""
    parts = [state[MEAN]]
    if model.unknown_variances:
        parts.append(state[LOG_VARIANCE, : 1 if model.shared_variance else None])
    if model.unknown_weights:
        log_weight = np.maximum(state[LOG_WEIGHT], -30.0)
        parts.append(log_weight[:-1] - log_weight.mean())
    return np.concatenate(parts)


def _draw_labellings(
    model: Mixture, found: dict[str, np.ndarray], orders: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Label each draw in proportion to its terms. Also returns the log posterior under that labelling."""
    terms = found["terms"]
    chosen = np.argmax(terms + rng.gumbel(size=terms.shape), axis=-1)
    labelled = {
        name: np.take_along_axis(found[name], orders[chosen], -1) for name in model.component_unknowns
    }
    if model.shared_variance:
        labelled["sigma2"] = found["sigma2"][..., 0]
    return labelled, np.take_along_axis(terms, chosen[..., None], axis=-1)[..., 0]
