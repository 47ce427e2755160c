"""The reference fit: NUTS on the declared density, summed over its labellings.

Where labels matter, each labelling is a mode with its own mass, and NUTS does not cross between them.
The sum over labellings is the same in all of them, so it is enough to explore one. Each draw then
gets a labelling in proportion to its term. The means are not ordered while sampling: an order is a
wall, and where two means overlap it cuts the posterior into parts that NUTS cannot join.
"""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike
from pytensor.compile import Mode

from ppl_mixture.prepare.compression import Compressed
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.reference.mixture.formula import Formula
from ppl_mixture.reference.mixture.labellings import labellings
from ppl_mixture.reference.mixture.posterior import DeclaredPosterior, Draws, posterior_of
from ppl_mixture.reference.nutpie_sampling import NutpieModel, compile_graph, run_nutpie
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.errors import number_between, whole_number
from ppl_mixture.support.labels import reordered
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp

# With no more distinct values than this, compression saves less than checking it costs.
_COMPRESS_FROM = 300
# A chain that starts at a smaller weight takes all its warm-up to come back.
_SMALLEST_START_WEIGHT = 1e-13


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
    """Sample a mixture's posterior by nutpie's NUTS, on the density that `pymc_model` declares.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        The observations.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws`, after `warmup` iterations.
    seed : int, optional
        None takes a fresh one, which the result records.
    thin : int
        Iterations to a draw.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`. None: dispersed around EM's fits.
    target_acceptance : float
        The rate to which warm-up tunes the step size.
    compress : bool
        False uses every data point at every step.

    Returns
    -------
    xarray.DataTree
        The draws, with like components ordered by mean.

    Examples
    --------
    >>> from ppl_mixture import Mixture, nuts
    >>> run = nuts(Mixture(2), [-2.1, -1.7, -2.4, 2.3, 3.1, 2.6], draws=100, chains=2, seed=1)
    >>> run["posterior"]["mu"].shape
    (2, 100, 2)
    """
    stamp, thin = Stamp("nuts", seed), whole_number("thin", thin, 1)
    target_acceptance = number_between("target_acceptance", target_acceptance, 0, 1)
    problem = Problem.of(model, x)
    model, posterior, orders = problem.model, posterior_of(problem), labellings(problem)
    size = RunSize(draws, warmup, chains).require_room(thin * (6 * model.components + len(orders) + 20))
    starts = problem.starts_by_name(size.chains, stamp.rng, start)

    compiling = cpu_seconds()
    labelled = tuple(model.component_unknowns)
    sampler = _compiled(posterior.formula, labelled, orders.shape, posterior.labels_change_likelihood)
    positions = _positions(posterior, starts)
    stamp.began += cpu_seconds() - compiling

    def run(data: Compressed) -> tuple[Draws, Draws]:
        found, stats = run_nutpie(
            sampler.with_data(numbers=posterior.numbers, rows=data.nodes, counts=data.weights, orders=orders),
            positions,
            size.draws,
            size.warmup,
            stamp.rng,
            thin,
            target_accept=target_acceptance,
            adaptation="low_rank",  # overlapping components make long, slanted ridges
        )
        terms = found.pop("terms")
        chosen = np.argmax(terms + stamp.rng.gumbel(size=terms.shape), axis=-1)
        stats["lp"] = np.take_along_axis(terms, chosen[..., None], axis=-1)[..., 0]
        return posterior.ordered(reordered(found, labelled, orders[chosen])), stats

    probes = problem.probes(stamp.rng) if compress and len(problem.panels.values) > _COMPRESS_FROM else None
    (found, stats), compression = problem.guarded(
        run, lambda fit: posterior.check(fit[0], fit[1]["lp"]), probes
    )
    described = None if start is None else {name: values.tolist() for name, values in starts.items()}
    settings = {"thin": thin, "target_acceptance": target_acceptance, "start": described}
    record = stamp.record(settings=settings, compression=compression, modes=len(problem.modes))
    return problem.tree_of(found, stats, size, **record)


@cache
def _compiled(
    formula: Formula, labelled: tuple[str, ...], shape: tuple[int, int], labels_change_likelihood: bool
) -> NutpieModel:
    """The density, summed over labellings in `orders` of this `shape`. Each draw keeps the sum's `terms`."""
    rows = pytensor.shared(np.ones((2, *formula.row.type.shape)))
    counts, orders = pytensor.shared(np.ones(2)), pytensor.shared(np.zeros(shape, int), shape=shape)
    natural = relabelled = dict(formula.natural)
    if shape[0] > 1:
        relabelled = natural | {name: pt.moveaxis(natural[name][..., orders], -2, 0) for name in labelled}
    likelihood = formula.log_likelihood(relabelled if labels_change_likelihood else natural, rows, counts)
    terms = pt.atleast_1d(formula.log_prior(relabelled) + likelihood)
    return compile_graph(
        [formula.position],
        {"position": np.zeros(formula.position.type.shape)},
        formula.log_jacobian + (pt.logsumexp(terms) if shape[0] > 1 else terms[0]),
        natural | {"terms": terms},
        {"numbers": formula.numbers, "rows": rows, "counts": counts, "orders": orders},
    )


def _positions(posterior: DeclaredPosterior, starts: Draws) -> list[np.ndarray]:
    formula = posterior.formula
    starts = {**starts} | {name: starts[name].clip(_SMALLEST_START_WEIGHT) for name in posterior.simplexes}
    position_of = pytensor.function(
        list(formula.values.values()),
        formula.position_of_values,
        Mode("py", None),
        givens={formula.numbers: pt.constant(posterior.numbers)},
    )
    return list(map(position_of, *(starts[name] for name in formula.values)))
