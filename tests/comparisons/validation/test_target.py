"""Our evaluation of a model's graph on many points at once, against PyMC's on one point at a time."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

from comparisons.validation.model.batching import BatchedGraph
from comparisons.validation.model.target import TargetModel

X = np.linspace(-1, 1, 6)
Y = np.array([0.3, 1.2, -0.4, 2.2, 0.9, 0.1])
PAIRS = Y.reshape(3, 2)


def covariance():
    root, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    pm.MvNormal("y", pm.MvNormal("mu", np.zeros(2), [[1, 0.5], [0.5, 2]]), chol=root, observed=PAIRS)


def wishart():
    pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("w", nu=5, V=np.eye(2)), observed=PAIRS)


def rows_of_probabilities():
    p = pm.Dirichlet("p", np.array([[0.5, 1, 4], [3, 1, 0.5]]))
    pm.Categorical("y", p[np.array([0, 1, 0, 1])], observed=[0, 1, 2, 2])


def truncated():
    mu, sd = pm.TruncatedNormal("mu", 0, 1, lower=-0.5), pm.Truncated("sd", pm.Gamma.dist(2, 1), upper=3)
    pm.Normal("y", mu, sd, observed=Y)


def censored_on_one_side():
    pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 1), lower=0, upper=None, observed=np.maximum(Y, 0))


def groups():
    model = pm.modelcontext(None)
    model.add_coords({"group": list("abc"), "row": range(6)})
    effect = pm.Deterministic("effect", pm.ZeroSumNormal("z", dims="group") * pm.HalfCauchy("s", 1))
    group = pm.Data("of", np.arange(6) % 3, dims="row")
    pm.StudentT("y", 4, mu=effect[group], observed=pm.Data("values", Y, dims="row"), dims="row")


def walk():
    level = pm.GaussianRandomWalk("level", sigma=0.5, init_dist=pm.Normal.dist(0, 1), shape=6)
    pm.Poisson("y", pt.exp(level), observed=np.arange(6))


def selection():
    beta = pm.Bernoulli("on", 0.4, shape=2) * pm.Laplace("beta", 0, 1, shape=2)
    pm.Bernoulli("y", logit_p=np.column_stack([X, X**2]) @ beta, observed=Y > 0.5)


def mixture_of_counts():
    rates = pm.Poisson.dist(pm.Gamma("rate", 2, 0.5, shape=2))
    pm.Mixture("y", pm.Dirichlet("w", [1.0, 3.0]), rates, observed=np.arange(6))


def hidden_markov():
    moves, states = pt.as_tensor([[0.8, 0.2], [0.3, 0.7]]), [pm.Categorical("z0", [0.9, 0.1])]
    for time in (1, 2):
        states.append(pm.Categorical(f"z{time}", moves[states[-1]]))
    pm.Normal("y", pm.Normal("mu", [-1, 1], 1)[pt.stack(states)], 1, observed=Y[:3])


def gaussian_process():
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 4, 4)))
    process.marginal_likelihood("y", X[:, None], Y, sigma=0.5)


@pytest.mark.parametrize(
    "declare",
    [
        covariance,
        wishart,
        rows_of_probabilities,
        truncated,
        censored_on_one_side,
        groups,
        walk,
        selection,
        mixture_of_counts,
        hidden_markov,
        gaussian_process,
    ],
)
def test_density_and_simulation_are_pymcs(declare):
    with pm.Model() as model:
        declare()
    target = TargetModel(model)
    ours = target.simulate(2_000, np.random.default_rng(1))
    assert np.isfinite(target.log_density(ours)).all()

    log_density = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    expected = [log_density({name: ours[name][i] for name in target.variables}) for i in range(8)]
    np.testing.assert_allclose(target.log_density(target.with_observed(ours))[:8], expected, rtol=1e-6)

    theirs = pm.draw(model.basic_RVs, 300, random_seed=1, mode="FAST_COMPILE")
    for variable, drawn in zip(model.basic_RVs, theirs, strict=True):
        first, second = (x.reshape(len(x), -1)[:, -1] for x in (ours[variable.name], drawn))
        assert stats.ks_2samp(first, second).pvalue > 1e-5, variable.name


def test_a_point_out_of_range_spoils_only_itself():
    x, index = pt.dvector(), pt.lvector()
    graph = BatchedGraph({"x": x, "index": index}, {"picked": x[index]})
    picked = graph({"x": np.array([[1.0, 2], [3, 4], [5, 6]]), "index": np.array([[1], [2], [-2]])}, 3)
    np.testing.assert_array_equal(picked["picked"], [[2], [np.nan], [5]])


MATRIX = pt.dmatrix()
OPERATIONS = [
    lambda m: m.T,
    lambda m: m @ m.T / 9,
    lambda m: m[::-1],
    lambda m: m[np.array([2, 0, 0])],
    lambda m: m[pt.argmax(m, axis=1)],
    lambda m: m - m.mean(axis=0),
    lambda m: m + pt.diagonal(m),
    lambda m: pt.cumsum(m, axis=-1),
    lambda m: pt.clip(m, m[0], m[1]),
    lambda m: pt.sort(m, axis=0),
    lambda m: m[1].set(m[0] * 2),
    lambda m: m[np.array([0, 0]), np.array([1, 1])].inc(m[2, :2]),
    lambda m: pt.concatenate(pt.split(m, [1, 2], n_splits=2, axis=-1)[::-1], axis=-1),
    lambda m: pt.special.softmax(m, axis=0),
    lambda m: m.T.reshape((9,)).reshape((3, 3)),
]


@given(st.lists(st.sampled_from(OPERATIONS), min_size=1, max_size=4), st.integers(1, 4))
def test_any_chain_of_operations_matches_pytensor(operations, points):
    result = MATRIX
    for operation in operations:
        result = operation(result)
    values = np.random.default_rng(points).normal(size=(points, 3, 3))
    one_at_a_time = pytensor.function([MATRIX], result, mode=pytensor.compile.Mode("py", None))
    found = BatchedGraph({"m": MATRIX}, {"result": result})({"m": values}, points)["result"]
    np.testing.assert_allclose(found, [one_at_a_time(value) for value in values], atol=1e-9)
