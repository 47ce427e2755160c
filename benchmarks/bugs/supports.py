"""Small models with a support or a shape out of the ordinary, each with one bug."""

from functools import cache

import numpy as np
import pymc as pm
from scipy.special import ndtr, ndtri

from benchmarks.bugs.case import cases


def normal_between(mean, sd, low, high, u):
    return mean + sd * ndtri(ndtr((low - mean) / sd) * (1 - u) + ndtr((high - mean) / sd) * u)


@cache
def trials_model():
    with pm.Model() as declared:
        pm.Binomial("y", pm.Poisson("trials", 10), pm.Beta("p", 2, 2), observed=4)
    return declared


def trials_blocks(bug):
    def draw_trials(state, data, rng):
        return {"trials": data["y"] + rng.poisson(10 * (state["p"] if bug else 1 - state["p"]))}

    def draw_p(state, data, rng):
        return {"p": rng.beta(2 + data["y"], 2 + state["trials"] - data["y"])}

    return {"trials": draw_trials, "p": draw_p}


@cache
def table_model():
    with pm.Model(coords={"group": ["a", "b"], "answer": ["yes", "no", "unsure"]}) as declared:
        p = pm.Dirichlet("p", np.full((2, 3), 0.7), dims=("group", "answer"))
        counts = pm.Data("counts", np.array([[3, 1, 2], [0, 5, 1]]), dims=("group", "answer"))
        pm.Multinomial("y", 6, p, observed=counts, dims=("group", "answer"))
    return declared


def table_blocks(bug):
    def draw_p(state, data, rng):
        gammas = rng.gamma(0.7 + (data["counts"][[0, 0]] if bug else data["counts"]))
        return {"p": gammas / gammas.sum(axis=1, keepdims=True)}

    return {"p": draw_p}


@cache
def truncated_model():
    with pm.Model() as declared:
        pm.Normal("y", pm.TruncatedNormal("mu", 0, 1, lower=-0.5, upper=2), 1, observed=[0.3, 1.2, -0.4])
    return declared


def truncated_blocks(bug):
    def draw_mu(state, data, rng):
        mean = data["y"].sum() / 4
        if bug:
            return {"mu": min(max(rng.normal(mean, 0.5), -0.5), 2)}
        return {"mu": normal_between(mean, 0.5, -0.5, 2, rng.random())}

    return {"mu": draw_mu}


@cache
def censored_model():
    with pm.Model() as declared:
        latent = pm.Normal.dist(pm.Normal("mu", 0, 1), 1)
        pm.Censored("y", latent, lower=0, upper=None, observed=[0, 1.3, 0, 0.4, 2.1])
    return declared


def censored_blocks(bug):
    def draw_mu(state, data, rng):
        y = data["y"]
        hidden = normal_between(state["mu"], 1, -np.inf, 0, rng.random(len(y)))
        total = (y if bug else np.where(y > 0, y, hidden)).sum()
        return {"mu": rng.normal(total / 6, 6**-0.5)}

    return {"mu": draw_mu}


@cache
def ordered_model():
    with pm.Model() as declared:
        mu = pm.Normal("mu", [-0.3, 0.3], 1, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu, 1, observed=[0.2, 0.9])
    return declared


def ordered_blocks(bug):
    def draw_mu(state, data, rng):
        proposal = (data["y"] + [-0.3, 0.3]) / 2 + 0.5**0.5 * rng.normal(size=2)
        if bug:
            return {"mu": np.sort(proposal)}
        return {"mu": proposal if proposal[0] < proposal[1] else state["mu"]}

    return {"mu": draw_mu}


@cache
def wishart_model():
    with pm.Model() as declared:
        precision = pm.Wishart("precision", nu=5, V=np.eye(2) / 5)
        pm.MvNormal("y", np.zeros(2), tau=precision, observed=np.zeros((4, 2)))
    return declared


def wishart_blocks(bug):
    def draw_precision(state, data, rng):
        root = np.linalg.cholesky(np.linalg.inv(5 * np.eye(2) + data["y"].T @ data["y"]))
        normals = root @ rng.normal(size=(2, 5 + 4 - bool(bug)))
        return {"precision": normals @ normals.T}

    return {"precision": draw_precision}


@cache
def bound_model():
    with pm.Model() as declared:
        pm.Uniform("y", 0, pm.Pareto("bound", 1.5, 1), observed=[0.3, 1.5, 0.9])
    return declared


def bound_blocks(bug):
    def draw_bound(state, data, rng):
        return {"bound": max(1, data["y"].max()) * (1 + rng.pareto(3 if bug else 1.5 + 3))}

    return {"bound": draw_bound}


def _pair(family, bug, block, model, first_state, blocks):
    return cases(family, {bug: block}, model, lambda data, rng: first_state, blocks=blocks)


CASES = [
    *_pair("unknown trials", "p for 1 - p", "trials", trials_model, {"trials": 0, "p": 0.5}, trials_blocks),
    *_pair("table", "the first row for all", None, table_model, {"p": np.full((2, 3), 1 / 3)}, table_blocks),
    *_pair("truncated", "clipped, not truncated", None, truncated_model, {"mu": 0.0}, truncated_blocks),
    *_pair("censored", "censored values taken as exact", None, censored_model, {"mu": 0.0}, censored_blocks),
    *_pair("ordered", "sorted, not rejected", None, ordered_model, {"mu": np.arange(2.0)}, ordered_blocks),
    *_pair(
        "Wishart", "a degree of freedom short", None, wishart_model, {"precision": np.eye(2)}, wishart_blocks
    ),
    *_pair("unknown bound", "the prior's shape dropped", None, bound_model, {"bound": 1.0}, bound_blocks),
]
